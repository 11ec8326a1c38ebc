"""Tensors in memory.

Between two kernels a tensor is stored as its consumer likes to read it: in the integer type of the dot
instruction, and inside a halo of padding. So a convolution has no edge cases and converts nothing.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.layers.base import broadcast_strides
from aio_armnn.tensor import Array, DType

SLACK = 64  # bytes after each buffer of the arena that kernels may read, and fills may write


class Region(NamedTuple):
    """Memory: one of the call's arrays, a buffer in the arena, a constant, or a kernel's own."""

    place: Literal["array", "arena", "constant", "stack"]
    number: int


class Address(NamedTuple):
    region: Region
    offset: Dim  # in bytes


@dataclass(frozen=True)
class Storage:
    dtype: DType
    shift: int = 0  # added to each value
    halo: Shape = ()  # how much padding surrounds each axis between the first and the last
    fill: int = 0  # what the halo holds, as stored
    overread: bool = False  # whether the reader may touch a few bytes after the end

    def serves(self, wish: Storage) -> bool:
        return self.joined(wish) == self

    def joined(self, other: Storage) -> Storage | None:
        """Storage that suits both readers, if there is one."""
        both = bool(self.halo and other.halo)
        if (self.dtype, self.shift) != (other.dtype, other.shift) or (both and self.fill != other.fill):
            return None
        halo = tuple(map(dims.maximum, self.halo, other.halo)) if both else self.halo or other.halo
        fill = self.fill if self.halo or not other.halo else other.fill
        return Storage(self.dtype, self.shift, halo, fill, self.overread or other.overread)

    def arrange(self, shape: Shape) -> tuple[Dim, Shape, Dim]:
        """The first element's offset, the strides and the size. Neighbouring rows share a halo."""
        halo = (0, *self.halo, 0) if self.halo else (0,) * len(shape)
        padded = tuple(size + extra for size, extra in zip(shape, halo, strict=True))
        strides = dims.dense_strides(padded)
        origin = sum(extra * stride for extra, stride in zip(halo, strides, strict=True))
        return origin, strides, origin + dims.product(padded)


@dataclass(frozen=True, eq=False)
class Buffer:
    """A view of a region. Offsets and strides count stored elements."""

    region: Region
    dtype: DType
    storage: Storage
    shape: Shape
    strides: Shape
    offset: Dim = 0
    value: Array | None = field(default=None, repr=False)  # of a constant

    @property
    def address(self) -> Address:
        return Address(self.region, self.offset * self.storage.dtype.itemsize)

    @property
    def is_dense(self) -> bool:
        return [stride for _, stride in merged(self.shape, self.strides)] in ([], [1])

    def around(self, axis: int) -> tuple[Dim, Dim, Dim]:
        """How many elements the axes before this one have, this one, and those after it."""
        return dims.product(self.shape[:axis]), self.shape[axis], dims.product(self.shape[axis + 1 :])

    def view(self, shape: Shape, strides: Shape, offset: Dim = 0) -> Buffer:
        return replace(self, shape=shape, strides=strides, offset=self.offset + offset)

    def reshape(self, shape: Shape) -> Buffer:
        """For a buffer without gaps."""
        return self.view(shape, dims.dense_strides(shape))

    def broadcast(self, shape: Shape) -> Buffer:
        return self.view(shape, broadcast_strides(self.shape, self.strides, shape))

    def transpose(self, axes: tuple[int, ...]) -> Buffer:
        return self.view(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes))


def arranged(shape: Shape, dtype: DType, storage: Storage) -> Buffer:
    """A buffer's layout, before it has a region of its own."""
    origin, strides, _ = storage.arrange(shape)
    return Buffer(Region("arena", -1), dtype, storage, shape, strides, origin)


def merged(shape: Shape, strides: Shape) -> list[tuple[Dim, Dim]]:
    """Sizes and strides of the fewest axes that visit the same elements in the same order."""
    axes: list[tuple[Dim, Dim]] = []
    for size, stride in zip(shape, strides, strict=True):
        if axes and axes[-1][1] == size * stride:
            axes[-1] = (axes[-1][0] * size, stride)
        elif size != 1:
            axes.append((size, stride))
    return axes
