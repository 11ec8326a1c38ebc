"""Reading and writing at positions that the data chooses.

A negative index counts from the end. Any other index outside its axis is an `InputError`.
"""

import math
from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from aio_armnn import dims
from aio_armnn.errors import InputError
from aio_armnn.layers.base import Op, Rows, Spec, require, require_axis
from aio_armnn.tensor import INT32, INT64, Array

Combination = Literal["update", "add", "mul", "max", "min"]

_COMBINE: dict[str, np.ufunc] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _require_indices(indices: Spec) -> None:
    require(indices.dtype in (INT32, INT64), f"expected int32 or int64 indices, got {indices.dtype}")


def _positions(indices: Array, size: int) -> Array:
    wide = indices.astype(INT64)
    outside = (wide < -size) | (wide >= size)
    if outside.any():
        raise InputError(f"expected indices from {-size} to {size - 1}, got {wide[outside][0]}")
    return np.where(wide < 0, wide + size, wide)


@dataclass(frozen=True)
class Gather(Op):
    """Replaces `axis` of the data by the axes of the indices. The first `batch_dims` axes are shared."""

    axis: int
    batch_dims: int = 0

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        x, indices = inputs
        require_axis(self.axis, x.shape)
        _require_indices(indices)
        batch = self.batch_dims
        shared = 0 <= batch <= min(self.axis, len(indices.shape))
        require(
            shared and not any(map(dims.differ, x.shape[:batch], indices.shape)),
            f"expected {batch} shared axes before axis {self.axis}, got {x.shape} and {indices.shape}",
        )
        return (Spec((*x.shape[: self.axis], *indices.shape[batch:], *x.shape[self.axis + 1 :]), x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        x, indices = (len(spec.shape) for spec in inputs)
        batch, shift = self.batch_dims, indices - self.batch_dims - 1
        return [
            *(Rows((axis, axis), axis) for axis in range(batch)),
            *(Rows((axis, None), axis) for axis in range(batch, self.axis)),
            *(Rows((None, axis), self.axis + axis - batch) for axis in range(batch, indices)),
            *(Rows((axis, None), axis + shift) for axis in range(self.axis + 1, x)),
        ]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, indices = inputs
        positions = _positions(indices, x.shape[self.axis])
        result = np.empty(dims.fixed(self.infer(*map(Spec.of, inputs))[0].shape), x.dtype)
        for batch in np.ndindex(x.shape[: self.batch_dims]):
            result[batch] = x[batch].take(positions[batch], self.axis - self.batch_dims)
        return (result,)


@dataclass(frozen=True)
class Scatter(Op):
    """A copy of the data with each update combined into it, in order.

    Inputs: data, indices (..., depth) into its first `depth` axes, and updates (..., *its other axes).
    """

    combination: Combination = "update"

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        x, indices, updates = inputs
        known = get_args(Combination)
        require(self.combination in known, f"expected one of {known}, got {self.combination!r}")
        require(x.dtype.kind != "b" or self.combination == "update", f"cannot {self.combination} booleans")
        _require_indices(indices)
        depth = indices.shape[-1] if indices.shape else -1
        require(depth in range(len(x.shape) + 1), f"indices of shape {indices.shape} do not fit {x.shape}")
        shape = (*indices.shape[:-1], *x.shape[dims.evaluate(depth, {}) :])
        fits = len(shape) == len(updates.shape) and not any(map(dims.differ, shape, updates.shape))
        require(fits, f"expected updates of shape {shape}, got {updates.shape}")
        require(updates.dtype == x.dtype, f"expected {x.dtype} updates, got {updates.dtype}")
        return (x,)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, indices, updates = inputs
        depth = indices.shape[-1]
        rows = np.zeros(indices.shape[:-1], INT64)
        for axis, size in enumerate(x.shape[:depth]):
            rows = rows * size + _positions(indices[..., axis], size)
        width = math.prod(x.shape[depth:])
        result = x.reshape(math.prod(x.shape[:depth]), width).copy()
        if self.combination == "update":
            result[rows.ravel()] = updates.reshape(rows.size, width)
        else:
            _COMBINE[self.combination].at(result, rows.ravel(), updates.reshape(rows.size, width))
        return (result.reshape(x.shape),)
