"""Inputs, constants, outputs and the naming of layers."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim, Open, Shape
from aio_armnn.errors import InputError, ModelError, UnsupportedError
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Op, Reshape
from aio_armnn.layers.base import require
from aio_armnn.tensor import FLOAT32, FLOAT64, Array, DType, Quantization

TensorLike: TypeAlias = "Tensor | ArrayLike"

_MOST_MADE = 2**28


class Variable(NamedTuple):
    """State that a stream carries from call to call: to the graph, one more input and output."""

    initial: Array
    input: Tensor
    output: Tensor


class Builder:
    def __init__(self) -> None:
        self.inputs: dict[str, Tensor] = {}
        self.outputs: dict[str, Tensor] = {}
        self.aliases: dict[str, str] = {}  # other names by which a caller may pass an input
        self.variables: dict[str, Variable] = {}
        self.files: list[Path] = []  # those that a parser read besides the model's own
        self.layers: list[Layer] = []
        self._made: set[Tensor] = set()
        self._names: Counter[str] = Counter()
        self._name: str | None = None
        self._hint: str | None = None
        self._unnamed = 0
        self._depth = 0  # how many bodies of loops and branches are being built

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
        size = self._symbol() if size is None else size
        return dims.named(size) if isinstance(size, str) else as_dim(size)

    def _symbol(self) -> str:
        """The name of a new open dimension, which users see as `None`."""
        self._unnamed += 1
        return str(dims.unnamed(self._unnamed).symbol)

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

    def variable(self, name: str, initial: TensorLike, *, quantization: Quantization | None = None) -> Tensor:
        """The value that a variable has when a call starts: `initial`, or what a stream's last call left."""
        require(name not in self.variables, f"there is already a variable named {name!r}")
        require(not self._depth, f"create variable {name!r} outside any loop or branch")
        start = self.tensor(initial)
        if start.value is None:
            raise ModelError(f"expected a constant as the initial value of {name!r}, got {start.name!r}")
        tensor = _checked(Tensor(name, start.shape, start.dtype, quantization or start.quantization))
        self.variables[name] = Variable(start.value, tensor, tensor)
        self._made.add(tensor)
        return tensor

    def _variable(self, variable: Tensor) -> Variable:
        found = self.variables.get(variable.name)
        if found is None or found.input is not variable:
            raise ModelError(f"expected a tensor from net.variable, got {variable.name!r}")
        return found

    def read(self, variable: Tensor) -> Tensor:
        """The value that was last assigned."""
        return self._variable(variable).output

    def assign(self, variable: Tensor, value: TensorLike) -> None:
        """Set what `read` gives from here on, and what a stream's next call starts from."""
        if self._depth:
            raise UnsupportedError(f"cannot assign {variable.name!r} in a loop or branch: return the value")
        entry, value = self._variable(variable), self.tensor(value, variable.dtype)
        alike = (value.rank, value.dtype) == (variable.rank, variable.dtype)
        require(
            alike and not any(map(dims.differ, value.shape, variable.shape)),
            f"{variable.name!r} holds {variable.dtype} {variable.shape}, got {value.dtype} {value.shape}",
        )
        require(
            value.quantization in (None, variable.quantization),
            f"expected the scale of variable {variable.name!r}, got another: use net.quantize",
        )
        if value.info != variable.info:
            value = self.apply(Reshape(variable.shape), value, quantization=variable.quantization)
        self.variables[variable.name] = entry._replace(output=value)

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
            require(
                x.value is not None or x in self._made,
                f"tensor {x.name!r} belongs to another network or body",
            )
            return x
        array = np.asarray(x)
        if like is not None and (array.dtype == FLOAT64 or not isinstance(x, np.ndarray | np.generic)):
            with np.errstate(all="ignore"):
                if like.kind == "f" or (like.kind != "b" and np.array_equal(array.astype(like), array)):
                    return self.constant(array, like)
        return self.constant(array)

    def add_layer(
        self,
        op: Op,
        *inputs: TensorLike,
        quantization: Quantization | Sequence[Quantization | None] | None = None,
    ) -> tuple[Tensor, ...]:
        """Add a layer of any kind. One that reads only constants is computed at once."""
        stem = self._name or op.kind.lower()
        name = f"{stem}#{self._names[stem]}" if self._names[stem] else stem
        layer = Layer.build(name, op, [self.tensor(x) for x in inputs], quantization, self._hint)
        _checked(layer.output)
        if all(tensor.value is not None for tensor in layer.inputs) and not op.is_open and op.folds:
            given = sum(_elements(tensor) for tensor in layer.inputs)
            require_modest(f"layer {name!r}", max(map(_elements, layer.outputs), default=0) - given)
            try:
                values = layer.compute({}, {})
            except InputError as error:
                raise ModelError(str(error)) from None
            return tuple(replace(t, value=v) for t, v in zip(layer.outputs, values, strict=True))
        self._names[stem] += 1
        self.layers.append(layer)
        self._made.update(layer.outputs)
        return layer.outputs

    def apply(self, op: Op, *inputs: TensorLike, quantization: Quantization | None = None) -> Tensor:
        """`add_layer`, for a kind with one output."""
        return self.add_layer(op, *inputs, quantization=quantization)[0]

    def graph(self) -> Graph:
        """What has been built so far. Inputs and outputs are in order, with those of the variables last."""
        require(self.outputs, "the network has no output: mark one with net.output(name, tensor)")
        inputs = (*self.inputs.values(), *(variable.input for variable in self.variables.values()))
        outputs = (*self.outputs.values(), *(variable.output for variable in self.variables.values()))
        return Graph(inputs, tuple(self.layers), outputs)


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


def as_axes(axes: int | Sequence[int] | None, rank: int) -> list[int]:
    """Distinct and ascending; `None` is all of them."""
    chosen = range(rank) if axes is None else [axes] if isinstance(axes, int | np.integer) else axes
    return sorted({as_axis(axis, rank) for axis in chosen})


def _elements(tensor: Tensor) -> int:
    return math.prod(dims.fixed(tensor.shape))


def require_modest(what: str, elements: int) -> None:
    """One wrong number in a file must not use up the memory while the network is built."""
    message = (
        f"{what} would make {elements} constant values, and at most {_MOST_MADE} may be: check its sizes"
    )
    require(elements <= _MOST_MADE, message)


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
