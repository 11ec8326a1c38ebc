"""Many values into one: pooling, reductions and softmax.

The mean of integers is float32: their exact sum times the float32 reciprocal of their number.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, get_args

import numpy as np

from aio_armnn import dims
from aio_armnn.expressions import Expr, Formula, constant
from aio_armnn.layers.base import Op, Rows, Spec, require, require_axis, rows_beside
from aio_armnn.layers.dense import sum_type
from aio_armnn.layers.window import Padding, Window
from aio_armnn.tensor import FLOAT32, FLOAT64, INT32, INT64, UINT8, Array, DType

Reduction = Literal["sum", "mean", "max", "min", "prod"]


def lowest(dtype: DType) -> float:
    return -np.inf if dtype.kind == "f" else int(np.iinfo(dtype).min)


def highest(dtype: DType) -> float:
    return np.inf if dtype.kind == "f" else int(np.iinfo(dtype).max)


def mean_type(dtype: DType) -> DType:
    return dtype if dtype.kind == "f" else FLOAT32


def widened(x: Array) -> Array:
    return x.astype(FLOAT64 if x.dtype.kind == "f" else INT64)


def _mean(total: Array, count: Array, dtype: DType) -> Array:
    if dtype.kind == "f":
        return np.asarray(total / count, dtype)
    return np.asarray(total.astype(FLOAT32) * (np.float32(1) / count.astype(FLOAT32)))


@dataclass(frozen=True)
class Pool(Op):
    """The maximum or mean of each window of (batch, *spatial, channels). Padding is never the maximum."""

    reduction: Literal["max", "mean"]
    window: Window
    counted: Padding  # the part of the padding that a mean counts, as zeros

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        require(self.reduction in ("max", "mean"), f"expected 'max' or 'mean', got {self.reduction!r}")
        require(x.dtype.kind in "fiu", f"expected numbers, got {x.dtype}")
        spatial = self.window.output(x.shape)
        sides = zip(sum(self.counted, ()), sum(self.window.padding, ()), strict=False)
        within = not any(dims.below(part, 0) or dims.below(whole, part) for part, whole in sides)
        fits = within and len(self.counted) == len(spatial)
        require(fits, f"expected to count a part of the padding {self.window.padding}, got {self.counted}")
        dtype = x.dtype if self.reduction == "max" else mean_type(x.dtype)
        return (Spec((x.shape[0], *spatial, x.shape[-1]), dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return [Rows((0,), 0)]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        if self.reduction == "max":
            return (reduce(np.maximum, (seen for _, seen in self.window.slide(x, lowest(x.dtype)))),)
        total = reduce(np.add, (seen for _, seen in self.window.slide(widened(x), 0)))
        rest = tuple(
            (p[0] - c[0], p[1] - c[1]) for p, c in zip(self.window.padding, self.counted, strict=True)
        )
        ones = np.ones((1, *np.add(x.shape[1:-1], np.sum(np.array(self.counted), axis=1)), 1))
        count = reduce(np.add, (seen for _, seen in replace(self.window, padding=rest).slide(ones, 0)))
        return (_mean(total, count, x.dtype),)


@dataclass(frozen=True)
class Reduce(Op):
    """Reduces `axes` to size 1. Sums and products of integers keep their type, and wrap."""

    reduction: Reduction
    axes: tuple[int, ...]  # ascending

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        known = get_args(Reduction)
        require(self.reduction in known, f"expected one of {known}, got {self.reduction!r}")
        require(x.dtype.kind in "fiu", f"expected numbers, got {x.dtype}")
        require(list(self.axes) == sorted(set(self.axes)), f"expected distinct axes, got {self.axes}")
        for axis in self.axes:
            require_axis(axis, x.shape)
        shape = tuple(1 if axis in self.axes else size for axis, size in enumerate(x.shape))
        return (Spec(shape, mean_type(x.dtype) if self.reduction == "mean" else x.dtype),)

    def total_type(self, dtype: DType) -> DType:
        """The type that holds the running result."""
        return sum_type(dtype) if self.reduction == "mean" else dtype

    def start(self, dtype: DType) -> float:
        """The result for no values."""
        return {"max": lowest(dtype), "min": highest(dtype), "prod": 1}.get(self.reduction, 0)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, *self.axes)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        if self.reduction in ("max", "min"):
            pick = np.max if self.reduction == "max" else np.min
            return (np.asarray(pick(x, self.axes, keepdims=True, initial=self.start(x.dtype))),)
        total = np.asarray(
            (np.prod if self.reduction == "prod" else np.sum)(widened(x), self.axes, keepdims=True)
        )
        if self.reduction == "mean":
            return (_mean(total, np.array(math.prod(x.shape[axis] for axis in self.axes)), x.dtype),)
        return (total.astype(x.dtype),)


_WEIGHT_BITS = 23
_RECIPROCAL_BITS = 62


@dataclass(frozen=True)
class Softmax(Op):
    """softmax(beta * x) along an axis, as `weight(x, max) * reciprocal(sum of the weights)`.

    8-bit values give float32 that is the same everywhere: weights are integers from a table, and the
    reciprocal is an integer division.
    """

    axis: int
    beta: float = 1.0

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        require_axis(self.axis, x.shape)
        require(
            x.dtype.kind == "f" or x.dtype.name.endswith("int8"), f"expected floats or 8 bits, got {x.dtype}"
        )
        require(self.beta > 0, f"expected a positive beta, got {self.beta}")
        return (Spec(x.shape, mean_type(x.dtype)),)

    def weights(self, count: int) -> Array:
        """The integer weight of a value that is 0, 1, ... steps below the largest."""
        return np.asarray(np.rint(np.exp(-self.beta * np.arange(count)) * 2**_WEIGHT_BITS), INT32)

    def weight(self, dtype: DType) -> Formula:
        """Of a value and the largest value on its axis. Integer weights are int32, and add up in int64."""
        if dtype.kind == "f":
            return Formula.trace(lambda x, top: ((x - top) * self.beta).math("exp"), dtype, dtype)
        table = self.weights(256)
        return Formula.trace(lambda x, top: (top - x).cast(UINT8).lookup(table), dtype, dtype)

    def reciprocal(self, dtype: DType) -> Formula:
        """Of the sum of the weights."""

        def exact(total: Expr) -> Expr:
            return (constant(2**_RECIPROCAL_BITS, INT64) / total).cast(FLOAT32) * 2.0**-_RECIPROCAL_BITS

        return (
            Formula.trace(lambda total: 1 / total, dtype)
            if dtype.kind == "f"
            else Formula.trace(exact, INT64)
        )

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        weights = self.weight(x.dtype).compute(x, x.max(self.axis, keepdims=True, initial=lowest(x.dtype)))
        reciprocal = self.reciprocal(x.dtype)
        total = widened(weights).sum(self.axis, keepdims=True).astype(reciprocal.parameters[0])
        return (weights.astype(reciprocal.dtype) * reciprocal.compute(total),)
