"""Formulas as layers: alone, or as the epilogue of another layer."""

from dataclasses import dataclass, replace
from typing import Self

from aio_armnn.dims import Shape
from aio_armnn.expressions import Formula
from aio_armnn.layers.base import Op, Rows, Spec, broadcast, broadcast_rows, require
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class Elementwise(Op):
    """A formula of its inputs, which broadcast as in NumPy."""

    formula: Formula

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        given = tuple(x.dtype for x in inputs)
        require(given == self.formula.parameters, f"expected types {self.formula.parameters}, got {given}")
        return (Spec(broadcast(*(x.shape for x in inputs)), self.formula.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return broadcast_rows(inputs, max(len(x.shape) for x in inputs))

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (self.formula.compute(*inputs),)


@dataclass(frozen=True)
class Fused(Op):
    """`head`, then `epilogue` on each value of its one result, before that is stored.

    The epilogue's first parameter is the result. The others are the layer's last inputs, which broadcast
    to the result's shape: scales per channel, a residual.
    """

    head: Op
    epilogue: Formula

    @property
    def kind(self) -> str:
        return self.head.kind

    def head_inputs(self, count: int) -> int:
        """How many of the layer's `count` inputs belong to the head."""
        return count - len(self.epilogue.parameters) + 1

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        split = self.head_inputs(len(inputs))
        (raw,) = self.head.infer(*inputs[:split])
        (result,) = Elementwise(self.epilogue).infer(raw, *inputs[split:])
        require(result.shape == raw.shape, f"expected operands that fit {raw.shape}, got {result.shape}")
        return (result,)

    def rows(self, *inputs: Spec) -> list[Rows]:
        split = self.head_inputs(len(inputs))
        operands = broadcast_rows(inputs[split:], len(self.head.infer(*inputs[:split])[0].shape))
        return [
            Rows((*axes, *operands[output].inputs), output, (*broadcasts, *range(split, len(inputs))))
            for axes, output, broadcasts in self.head.rows(*inputs[:split])
        ]

    def with_shape(self, shape: Shape) -> Self:
        return replace(self, head=self.head.with_shape(shape))

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        split = self.head_inputs(len(inputs))
        return (self.epilogue.compute(*self.head.compute(*inputs[:split]), *inputs[split:]),)
