"""The graph that the optimizer and the backends work on. It is immutable: a pass makes a new one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Open, Shape, Sizes
from aio_armnn.errors import BackendError, ClosedError, InputError, ModelError
from aio_armnn.expressions import Formula
from aio_armnn.layers import Fused, Op, Spec
from aio_armnn.layers.base import symbols
from aio_armnn.tensor import Array, DType, Quantization, TensorInfo

# How the graphs inside a layer learn that the run around them should stop.
_stops: ContextVar[Callable[[], bool] | None] = ContextVar("stops", default=None)


@dataclass(frozen=True, eq=False)
class Tensor:
    """An edge of the graph, known by identity. A constant has a `value` and no layer that makes it."""

    name: str
    shape: Shape
    dtype: DType
    quantization: Quantization | None = None
    value: Array | None = field(default=None, repr=False)

    @staticmethod
    def constant(name: str, value: Array, quantization: Quantization | None = None) -> Tensor:
        return Tensor(name, value.shape, value.dtype, quantization, value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def spec(self) -> Spec:
        return Spec(self.shape, self.dtype)

    @property
    def info(self) -> TensorInfo:
        shape = tuple(size.name if isinstance(size, Open) else size for size in self.shape)
        return TensorInfo(shape, self.dtype, self.quantization)

    def sized(self, sizes: Sizes) -> TensorInfo:
        """What the tensor is in a call with those sizes."""
        return TensorInfo(dims.evaluate_shape(self.shape, sizes), self.dtype, self.quantization)


class Parts(NamedTuple):
    """Any layer with one output, seen as a head and an epilogue, which may do nothing."""

    op: Op
    inputs: tuple[Tensor, ...]
    epilogue: Formula
    operands: tuple[Tensor, ...]


@dataclass(frozen=True, eq=False)
class Layer:
    name: str
    op: Op
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    hint: str | None = None  # the backend to try first

    @staticmethod
    def build(
        name: str,
        op: Op,
        inputs: Sequence[Tensor],
        quantization: Quantization | Sequence[Quantization | None] | None = None,
        hint: str | None = None,
    ) -> Layer:
        """A validated layer with new output tensors; `quantization` is the first one's, or each one's."""
        try:
            specs = op.infer(*(tensor.spec for tensor in inputs))
        except ModelError as error:
            raise ModelError(f"layer {name!r} ({op.kind}): {error}") from None
        scales = dict(enumerate(quantization if isinstance(quantization, Sequence) else [quantization]))
        outputs = tuple(
            Tensor(f"{name}:{slot}" if slot else name, *spec, scales.get(slot))
            for slot, spec in enumerate(specs)
        )
        return Layer(name, op, tuple(inputs), outputs, hint)

    @property
    def output(self) -> Tensor:
        return self.outputs[0]

    @property
    def parts(self) -> Parts:
        if not isinstance(self.op, Fused):
            return Parts(self.op, self.inputs, Formula.identity(self.output.dtype), ())
        split = self.op.head_inputs(len(self.inputs))
        return Parts(self.op.head, self.inputs[:split], self.op.epilogue, self.inputs[split:])

    @property
    def binds(self) -> tuple[str, ...]:
        """The open dimensions that get their sizes here. Such a layer is never dropped or folded."""
        return self.op.binds

    @cached_property
    def uses(self) -> frozenset[str]:
        """The open dimensions that need a size before this layer can run."""
        return symbols(self.op, *(x.shape for x in (*self.inputs, *self.outputs))) - set(self.binds)

    def measured(self, outputs: Sequence[Array]) -> dict[str, int]:
        """The size of each dimension in `binds`, given the layer's results."""
        return self.op.measured(*outputs)

    def store(self, results: Sequence[Array], destinations: Mapping[Tensor, Array]) -> None:
        """Copy the results that have a destination. A user's layer is held to its own shape rule here."""
        if len(results) != len(self.outputs):
            raise BackendError(
                f"layer {self.name!r}: expected a tuple of {len(self.outputs)} arrays, got {len(results)}"
            )
        for y, result in zip(self.outputs, results, strict=True):
            if (place := destinations.get(y)) is not None:
                if np.shape(result) != place.shape:
                    raise BackendError(
                        f"layer {self.name!r}: expected shape {place.shape}, got {np.shape(result)}"
                    )
                place[...] = result

    def check(self, sizes: Sizes) -> None:
        """Run the shape rule with those sizes, and raise `InputError` if they do not fit."""
        if not self.uses:
            return
        try:
            self.op.bind(sizes).infer(
                *(Spec(dims.evaluate_shape(x.shape, sizes), x.dtype) for x in self.inputs)
            )
        except ModelError as error:
            raise InputError(f"layer {self.name!r} ({self.op.kind}): {error}") from None

    def compute(self, values: Mapping[Tensor, Array], sizes: Sizes) -> tuple[Array, ...]:
        """The reference's outputs, given the inputs that are not constants."""
        arrays = [values[tensor] if tensor.value is None else tensor.value for tensor in self.inputs]
        try:
            with np.errstate(all="ignore"):
                return tuple(map(np.asarray, self.op.bind(sizes).compute(*arrays)))
        except InputError as error:
            raise InputError(f"layer {self.name!r} ({self.op.kind}): {error}") from None


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: tuple[Tensor, ...]
    layers: tuple[Layer, ...]  # each comes after the layers that it reads
    outputs: tuple[Tensor, ...]

    @cached_property
    def producers(self) -> dict[Tensor, Layer]:
        return {tensor: layer for layer in self.layers for tensor in layer.outputs}

    @cached_property
    def consumers(self) -> Mapping[Tensor, list[Layer]]:
        """The layers that read each tensor, each once."""
        readers = defaultdict(list)
        for layer in self.layers:
            for tensor in dict.fromkeys(layer.inputs):
                readers[tensor].append(layer)
        return readers

    @cached_property
    def binds(self) -> frozenset[str]:
        """The open dimensions whose sizes depend on data."""
        return frozenset(symbol for layer in self.layers for symbol in layer.binds)

    @cached_property
    def uses(self) -> frozenset[str]:
        """The open dimensions that need a size before the graph can run."""
        edges = symbols(*(tensor.shape for tensor in (*self.inputs, *self.outputs)))
        return edges.union(*(layer.uses for layer in self.layers)) - self.binds

    def check(self, sizes: Sizes) -> None:
        """Check each layer for which `sizes` are enough."""
        for layer in self.layers:
            if layer.uses <= sizes.keys():
                layer.check(sizes)

    def run(
        self, inputs: Iterable[Array], sizes: Sizes, stops: Callable[[], bool] | None = None
    ) -> Iterator[tuple[Layer, dict[Tensor, Array]]]:
        """Step through the reference: each layer once it has run, with the values that are still needed.

        Once `stops()` is true, it raises `ClosedError` before the next layer, also inside a loop.
        """
        values = dict(zip(self.inputs, inputs, strict=True))
        kept = set(self.outputs)
        sizes, stops = dict(sizes), stops or _stops.get()
        for layer in self.layers:
            if stops is not None and stops():
                raise ClosedError("the model or its runtime was closed during the call")
            layer.check(sizes)
            outer = _stops.set(stops)
            try:
                results = layer.compute(values, sizes)
            finally:
                _stops.reset(outer)
            values.update(zip(layer.outputs, results, strict=True))
            sizes.update(layer.measured(results))
            yield layer, values
            for tensor in layer.inputs:
                if tensor not in kept and self.consumers[tensor][-1] is layer:
                    values.pop(tensor, None)

    def compute(self, inputs: Sequence[Array], sizes: Sizes) -> list[Array]:
        """The reference's outputs."""
        values = dict(zip(self.inputs, inputs, strict=True))
        for _, values in self.run(inputs, sizes):  # noqa: B007
            pass
        return [values[tensor] if tensor.value is None else tensor.value for tensor in self.outputs]
