"""Formulas as layers: alone, or as the epilogue of another layer."""

from dataclasses import dataclass

from aio_armnn.expressions import Formula
from aio_armnn.layers.base import Op, Spec, broadcast, require
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class Elementwise(Op):
    """A formula of its inputs, which broadcast as in NumPy."""

    formula: Formula

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        given = tuple(x.dtype for x in inputs)
        require(given == self.formula.parameters, f"expected types {self.formula.parameters}, got {given}")
        return (Spec(broadcast(*(x.shape for x in inputs)), self.formula.dtype),)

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

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        split = self.head_inputs(len(inputs))
        return (self.epilogue.compute(*self.head.compute(*inputs[:split]), *inputs[split:]),)
