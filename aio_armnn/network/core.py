"""Inputs, constants, outputs and the naming of layers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim, Open, Shape
from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Op
from aio_armnn.layers.base import require
from aio_armnn.tensor import FLOAT32, FLOAT64, DType, Quantization

TensorLike: TypeAlias = "Tensor | ArrayLike"


class Builder:
    def __init__(self) -> None:
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.aliases: dict[str, str] = {}  # other names by which a caller may pass an input
        self.layers: list[Layer] = []
        self._made: set[Tensor] = set()
        self._names: Counter[str] = Counter()
        self._name: str | None = None
        self._hint: str | None = None
        self._unnamed = 0

    def input(
        self,
        name: str,
        shape: Sequence[Dim | str | None],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> Tensor:
        """An open dimension is a name or `None`. Dimensions with one name have one size."""
        require(name not in self.inputs, f"there is already an input named {name!r}")
        tensor = _checked(Tensor(name, tuple(map(self._dimension, shape)), np.dtype(dtype), quantization))
        self.inputs[name] = tensor
        self._made.add(tensor)
        return tensor

    def _dimension(self, size: Dim | str | None) -> Dim:
        if size is None:
            self._unnamed += 1
            return dims.unnamed(self._unnamed)
        return dims.named(size) if isinstance(size, str) else as_dim(size)

    def constant(
        self, value: ArrayLike, dtype: DTypeLike | None = None, quantization: Quantization | None = None
    ) -> Tensor:
        """A copy of `value`, as it is stored. Floats become float32 unless `dtype` says otherwise."""
        array = np.array(value, dtype, order="C")
        narrow = dtype is None and array.dtype == FLOAT64
        array = array.astype(FLOAT32 if narrow else array.dtype.newbyteorder("="), copy=False)
        array.flags.writeable = False
        return _checked(Tensor.constant(self._name or "constant", array, quantization))

    def output(self, name: str, x: TensorLike) -> None:
        require(name not in self.outputs, f"there is already an output named {name!r}")
        self.outputs[name] = self.tensor(x)

    @contextmanager
    def scope(self, name: str | None = None, *, backend: str | None = None) -> Iterator[None]:
        """Name the layers built inside, or have them try `backend` first."""
        outer = self._name, self._hint
        self._name, self._hint = name or self._name, backend or self._hint
        try:
            yield
        finally:
            self._name, self._hint = outer

    def tensor(self, x: TensorLike, like: DType | None = None) -> Tensor:
        """`x` as a tensor. Python numbers and lists take the type `like` where that loses nothing."""
        if isinstance(x, Tensor):
            require(x.value is not None or x in self._made, f"tensor {x.name!r} belongs to another network")
            return x
        array = np.asarray(x)
        if like is not None and (array.dtype == FLOAT64 or not isinstance(x, np.ndarray | np.generic)):
            with np.errstate(all="ignore"):
                if like.kind == "f" or (like.kind != "b" and np.array_equal(array.astype(like), array)):
                    return self.constant(array, like)
        return self.constant(array)

    def add_layer(
        self, op: Op, *inputs: TensorLike, quantization: Quantization | None = None
    ) -> tuple[Tensor, ...]:
        """Add a layer of any kind. One that reads only constants is computed at once."""
        stem = self._name or op.kind.lower()
        name = f"{stem}#{self._names[stem]}" if self._names[stem] else stem
        layer = Layer.build(name, op, [self.tensor(x) for x in inputs], quantization, self._hint)
        _checked(layer.output)
        if all(tensor.value is not None for tensor in layer.inputs) and not op.is_open:
            values = layer.compute({}, {})
            return tuple(replace(t, value=v) for t, v in zip(layer.outputs, values, strict=True))
        self._names[stem] += 1
        self.layers.append(layer)
        self._made.update(layer.outputs)
        return layer.outputs

    def apply(self, op: Op, *inputs: TensorLike, quantization: Quantization | None = None) -> Tensor:
        """`add_layer`, for a kind with one output."""
        return self.add_layer(op, *inputs, quantization=quantization)[0]

    def graph(self) -> Graph:
        """What has been built so far. Inputs and outputs are in the order of their dictionaries."""
        require(self.outputs, "the network has no output: mark one with net.output(name, tensor)")
        return Graph(tuple(self.inputs.values()), tuple(self.layers), tuple(self.outputs.values()))


def as_dim(size: Dim | np.integer) -> Dim:
    if isinstance(size, Open):
        return size
    require(isinstance(size, int | np.integer), f"expected a whole number as a size, got {size!r}")
    return int(size)


def as_shape(sizes: Sequence[Dim]) -> Shape:
    return tuple(map(as_dim, sizes))


def as_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"expected an axis from {-rank} to {rank - 1}, got {axis}")
    return int(axis) % rank


def _checked(tensor: Tensor) -> Tensor:
    where = f"tensor {tensor.name!r}"
    if tensor.dtype.kind not in "bfiu" or tensor.dtype.itemsize > 8:
        raise UnsupportedError(f"{where}: expected numbers or booleans, got {tensor.dtype}")
    if any(dims.below(size, 0) for size in tensor.shape):
        raise ModelError(
            f"{where}: expected sizes of 0 or more, got {tensor.shape}; use None for an open one"
        )
    if (quantization := tensor.quantization) is None:
        return tensor
    require(tensor.dtype.kind in "iu", f"{where}: only integers can be quantized, got {tensor.dtype}")
    limits, zeros = np.iinfo(tensor.dtype), quantization.zero_points
    require(
        limits.min <= min(zeros) <= max(zeros) <= limits.max,
        f"{where}: a zero point is outside {tensor.dtype}",
    )
    if quantization.axis is None:
        return tensor
    axis = as_axis(quantization.axis, tensor.rank)
    require(
        tensor.shape[axis] == len(zeros),
        f"{where}: {len(zeros)} scales do not fit axis {axis} of {tensor.shape}",
    )
    return replace(tensor, quantization=quantization.along(axis))
