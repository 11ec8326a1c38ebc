"""Sparse weights. Blocks add axes, the axes are reordered, and each is stored whole or as index lists."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import tflite

from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.tables import enum_names, integers, member, tables
from aio_armnn.tensor import INT64, Array

_VECTORS = enum_names(tflite.SparseIndexVector)


class Level(NamedTuple):
    size: int
    segments: Array | None  # for each entry of the level above, where its indices start; None if dense
    indices: Array | None


@dataclass(frozen=True)
class Sparsity:
    order: tuple[int, ...]
    blocked: tuple[int, ...]  # the axis that each block axis divides
    levels: tuple[Level, ...]

    @staticmethod
    def read(table: Any) -> "Sparsity":
        levels = tuple(map(_level, tables(table, "DimMetadata")))
        return Sparsity(integers(table, "TraversalOrder"), integers(table, "BlockMap"), levels)

    def positions(self, shape: tuple[int, ...]) -> tuple[Array, ...]:
        """Where each stored value belongs, as an index array for each axis."""
        rank = len(shape)
        complete = sorted(self.order) == list(range(rank + len(self.blocked)))
        fits = complete and len(self.levels) == len(self.order) and set(self.blocked) <= set(range(rank))
        require(fits and rank, f"its sparse layout does not fit {shape}")
        found: dict[int, Array] = {}
        count = 1
        for axis, (size, segments, indices) in zip(self.order, self.levels, strict=True):
            if segments is None or indices is None:
                require(0 < size <= max(shape), f"a sparse axis of {size} does not fit {shape}")
                children, indices = np.full(count, size), np.tile(np.arange(size), count)
            else:
                children = np.diff(segments)
                match = children.size == count and (children >= 0).all() and children.sum() == indices.size
                require(match, "its sparse segments do not match their indices")
            found = {outer: np.repeat(index, children) for outer, index in found.items()} | {axis: indices}
            count = indices.size
        for block, axis in enumerate(self.blocked, rank):
            found[axis] = found[axis] * self.levels[self.order.index(block)].size + found[block]
        inside = all(((found[axis] >= 0) & (found[axis] < size)).all() for axis, size in enumerate(shape))
        require(inside, f"a sparse index is outside {shape}")
        return tuple(found[axis] for axis in range(rank))


def _level(table: Any) -> Level:
    if table.Format() == tflite.DimensionType.DENSE:
        return Level(table.DenseSize(), None, None)
    segments = member(_VECTORS[table.ArraySegmentsType()], table.ArraySegments())
    indices = member(_VECTORS[table.ArrayIndicesType()], table.ArrayIndices())
    return Level(0, *(np.array(integers(vector, "Values"), INT64) for vector in (segments, indices)))
