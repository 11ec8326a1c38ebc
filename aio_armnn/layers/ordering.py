"""Layers for which the order along an axis matters."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.base import Op, Rows, Spec, require, require_axis, resized, rows_beside
from aio_armnn.layers.reduction import widened
from aio_armnn.tensor import INT64, Array


def _require_numbers_along(axis: int, x: Spec) -> None:
    require_axis(axis, x.shape)
    require(x.dtype.kind in "fiu", f"expected numbers, got {x.dtype}")


@dataclass(frozen=True)
class ArgReduce(Op):
    """Where the first (or `last`) extreme value is, as int64; the axis keeps a size of 1. NaN wins."""

    reduction: Literal["max", "min"]
    axis: int
    last: bool = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        _require_numbers_along(self.axis, x)
        require(self.reduction in ("max", "min"), f"expected 'max' or 'min', got {self.reduction!r}")
        require(x.shape[self.axis] != 0, f"expected values along axis {self.axis}, got {x.shape}")
        return (Spec(resized(x.shape, self.axis, 1), INT64),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        pick = np.argmax if self.reduction == "max" else np.argmin
        found = pick(np.flip(x, self.axis) if self.last else x, self.axis, keepdims=True).astype(INT64)
        return (x.shape[self.axis] - 1 - found if self.last else found,)


@dataclass(frozen=True)
class TopK(Op):
    """The `count` largest (or smallest) values, sorted, and their int64 indices.

    Equal values keep their order, and NaN is larger than any number.
    """

    axis: int
    count: Dim
    largest: bool = True

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        _require_numbers_along(self.axis, x)
        size = x.shape[self.axis]
        outside = dims.below(self.count, 0) or dims.below(size, self.count)
        require(not outside, f"expected to pick from 0 to {size} values, got {self.count}")
        shape = resized(x.shape, self.axis, self.count)
        return Spec(shape, x.dtype), Spec(shape, INT64)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        rows = np.moveaxis(inputs[0], self.axis, -1)
        if self.largest:
            order = rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]
        else:
            order = rows.argsort(kind="stable")
        indices = np.moveaxis(order[..., : dims.evaluate(self.count, {})], -1, self.axis).astype(INT64)
        return np.take_along_axis(inputs[0], indices, self.axis), indices


@dataclass(frozen=True)
class Cumulative(Op):
    """Running sums or products. `exclusive` leaves out a position's own value. Integers wrap."""

    reduction: Literal["sum", "prod"]
    axis: int
    exclusive: bool = False
    reverse: bool = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        _require_numbers_along(self.axis, x)
        require(self.reduction in ("sum", "prod"), f"expected 'sum' or 'prod', got {self.reduction!r}")
        return (x,)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        step = -1 if self.reverse else 1
        combine: np.ufunc = np.add if self.reduction == "sum" else np.multiply
        running = combine.accumulate(np.moveaxis(widened(x), self.axis, 0)[::step])
        if self.exclusive:
            running = np.roll(running, 1, 0)
            running[:1] = combine.identity
        return (np.moveaxis(running[::step], 0, self.axis).astype(x.dtype),)
