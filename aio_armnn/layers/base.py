"""What every layer kind provides."""

from __future__ import annotations

import dataclasses
import math
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from aio_armnn import dims
from aio_armnn.dims import Dim, Open, Shape, Sizes
from aio_armnn.errors import ModelError
from aio_armnn.tensor import Array, DType


class Spec(NamedTuple):
    """The shape and stored type of a tensor: all that a shape rule sees."""

    shape: Shape
    dtype: DType

    @staticmethod
    def of(array: Array) -> Spec:
        return Spec(array.shape, array.dtype)


class Rows(NamedTuple):
    """A way for a layer to run several calls as one.

    If each input is the calls' own, joined along its axis, then so is each output along `output`. An input
    with no axis must be the same for all calls. So may one in `broadcasts` whose axis has size 1.
    """

    inputs: tuple[int | None, ...]
    output: int
    broadcasts: tuple[int, ...] = ()  # positions among the inputs


def rows_beside(inputs: Sequence[Spec], *busy: int, shared: int = 0) -> list[Rows]:
    """Any axis but those that a layer works along. The last `shared` inputs have no rows."""
    free = (axis for axis in range(len(inputs[0].shape)) if axis not in busy)
    return [Rows((*[axis] * (len(inputs) - shared), *[None] * shared), axis) for axis in free]


def broadcast_rows(inputs: Sequence[Spec], rank: int) -> list[Rows]:
    """Any axis of a result to which the inputs broadcast."""
    own = ([axis - rank + len(x.shape) for x in inputs] for axis in range(rank))
    everyone = tuple(range(len(inputs)))
    return [Rows(tuple(a if a >= 0 else None for a in axes), n, everyone) for n, axes in enumerate(own)]


@dataclasses.dataclass(frozen=True)
class Op(ABC):
    """A layer kind. Its fields are the layer's parameters, and may hold open dimensions.

    Kinds work on stored values. `Network` turns scales into parameters and formulas, so nothing after
    it needs to know about quantization.
    """

    @property
    def kind(self) -> str:
        return type(self).__name__

    @abstractmethod
    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        """Validate, raising `ModelError`, and give the outputs.

        This runs when the layer is built and again, with fixed sizes, for each new input shape.
        Generated code has no bounds checks: it relies on this.
        """

    @abstractmethod
    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        """The NumPy reference, for an op without open dimensions. It never writes to its inputs."""

    def rows(self, *inputs: Spec) -> list[Rows]:
        """The axes along which rows are independent, which is what `max_batch` needs to know."""
        return []

    def with_shape(self, shape: Shape) -> Self:
        """This op for a result of another shape, where it has that as a parameter."""
        return self

    @property
    def folds(self) -> bool:
        """Whether it may be computed once and for all, when its inputs are constants."""
        return not self.binds

    def bind(self, sizes: Sizes) -> Self:
        """This op with a size for each open dimension."""
        bound: Self = _bind(self, sizes)
        return bound

    @property
    def is_open(self) -> bool:
        return bool(symbols(self))

    @property
    def binds(self) -> tuple[str, ...]:
        """The open dimensions whose sizes are known only once this op has run."""
        return ()

    def measured(self, *outputs: Array) -> dict[str, int]:
        """The size of each dimension in `binds`, given the outputs."""
        return {}


def symbols(*values: Op | Dim | tuple[Any, ...]) -> frozenset[str]:
    """The names of the open dimensions in ops, sizes and shapes."""
    asked: defaultdict[str, int] = defaultdict(lambda: 1)
    _bind(values, asked)
    return frozenset(asked)


def _bind(value: Any, sizes: Sizes) -> Any:
    if isinstance(value, Open):
        return dims.evaluate(value, sizes)
    if type(value) is tuple:
        return tuple(_bind(item, sizes) for item in value)
    if isinstance(value, Op | Parameters):
        return type(value)(
            **{f.name: _bind(getattr(value, f.name), sizes) for f in dataclasses.fields(value)}
        )
    return value


@dataclasses.dataclass(frozen=True)
class Parameters:
    """A group of parameters that several kinds share, and that may hold open dimensions."""


def require(condition: object, message: str) -> None:
    if not condition:
        raise ModelError(message)


def require_axis(axis: int, shape: Shape) -> None:
    require(0 <= axis < len(shape), f"expected an axis of shape {shape}, got {axis}")


def resized(shape: Shape, axis: int, size: Dim) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def _arguments(size: Dim, function: str) -> list[tuple[Dim, Dim]]:
    """The arguments of each "min" or "max" among the factors of `size`."""
    terms = size.terms if isinstance(size, Open) else {}
    return [(atom[1], atom[2]) for atoms in terms for atom in atoms if atom[0] == function]


def _either(a: Dim, b: Dim) -> Dim:
    """Of two sizes that broadcast, the one that is not 1."""
    return dims.maximum(a, b) * dims.minimum(dims.minimum(a, b), 1)


def _absorbs(a: Dim, b: Dim) -> bool:
    """Whether broadcasting two open sizes can only give `a`. Seeing this keeps later shapes simple."""
    if isinstance(a, Open) and math.gcd(*a.terms.values()) > 1:  # a multiple is never 1
        return True
    for pair in _arguments(b, "min"):
        if any(dims.below(1, cap) and b == dims.minimum(a, cap) for cap in pair):
            return True
    joined = (pair for pair in _arguments(a, "max") if a == _either(*pair))
    return a == b or any(_absorbs(part, b) for pair in joined for part in pair)


def broadcast(*shapes: Shape) -> Shape:
    """NumPy's broadcasting. An open dimension may turn out to be 1."""

    def join(a: Dim, b: Dim) -> Dim:
        if a == 1 or a == b:
            return b
        if b == 1:
            return a
        if isinstance(a, Open) and isinstance(b, Open):
            return a if _absorbs(a, b) else b if _absorbs(b, a) else _either(a, b)
        require(isinstance(a, Open) or isinstance(b, Open), f"shapes {shapes} do not broadcast")
        return b if isinstance(a, Open) else a

    rank = max(map(len, shapes))
    result: Shape = (1,) * rank
    for shape in shapes:
        result = tuple(map(join, result, (1,) * (rank - len(shape)) + shape))
    return result


def broadcast_strides(shape: Shape, strides: Shape, target: Shape) -> Shape:
    """The strides that read a tensor of `shape` as if it had the shape `target`."""
    missing = len(target) - len(shape)
    return (0,) * missing + tuple(
        stride if size == wanted else stride * dims.minimum(size - 1, 1)
        for size, stride, wanted in zip(shape, strides, target[missing:], strict=True)
    )
