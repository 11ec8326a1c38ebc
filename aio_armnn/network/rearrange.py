"""Compositions of reshapes, transposes, slices and broadcasts."""

import math
from collections.abc import Iterable, Sequence
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require, resized
from aio_armnn.layers.random import Distribution, Random
from aio_armnn.network.core import TensorLike, as_axes, as_axis, as_shape
from aio_armnn.network.movement import MovementLayers
from aio_armnn.network.windows import PerAxis, per_axis
from aio_armnn.tensor import Quantization

T = TypeVar("T")


def interleaved(first: Iterable[T], second: Iterable[T]) -> list[T]:
    return [item for pair in zip(first, second, strict=True) for item in pair]


class RearrangeLayers(MovementLayers):
    def squeeze(self, x: TensorLike, axes: int | Sequence[int] | None = None) -> Tensor:
        """Remove `axes`, by default all those that are known to have a size of 1."""
        x = self.tensor(x)
        chosen = [a for a in as_axes(axes, x.rank) if axes is not None or x.shape[a] == 1]
        wrong = any(dims.differ(x.shape[axis], 1) for axis in chosen)
        require(not wrong, f"expected a size of 1 in axes {chosen}, got {x.shape}")
        return self.reshape(x, [size for axis, size in enumerate(x.shape) if axis not in chosen])

    def expand_dims(self, x: TensorLike, axes: int | Sequence[int]) -> Tensor:
        """Add axes of size 1, at these positions of the result."""
        x = self.tensor(x)
        rank = x.rank + np.size(axes)
        chosen = as_axes(axes, rank)
        require(len(chosen) == np.size(axes), f"expected distinct axes, got {axes}")
        sizes = iter(x.shape)
        return self.reshape(x, [1 if axis in chosen else next(sizes) for axis in range(rank)])

    def random(self, distribution: Distribution, shape: Sequence[Dim], *, seed: int | None = None) -> Tensor:
        """float32 values, "uniform" from 0 to 1 or standard "normal": new in each call, unless seeded."""
        return self.apply(Random(distribution, as_shape(shape), seed))

    def stack(
        self, inputs: Sequence[TensorLike], axis: int = 0, *, quantization: Quantization | None = None
    ) -> Tensor:
        return self.concat([self.expand_dims(x, axis) for x in inputs], axis, quantization=quantization)

    def split(self, x: TensorLike, parts: int | Sequence[Dim], axis: int = 0) -> list[Tensor]:
        """Into a number of equal parts, or into parts of these sizes, of which one may be -1."""
        x = self.tensor(x)
        whole = x.shape[as_axis(axis, x.rank)]
        if isinstance(parts, int | np.integer):
            require(parts > 0, f"expected a positive number of parts, got {parts}")
            sizes = [whole // int(parts)] * int(parts)
        else:
            sizes = list(as_shape(parts))
        if sizes.count(-1) == 1:
            sizes[sizes.index(-1)] = whole - sum(sizes) - 1
        require(not dims.differ(sum(sizes), whole), f"cannot split axis {axis} of {x.shape} into {parts}")
        if sum(sizes) != whole:  # each call then checks that they are equal
            x = self.reshape(x, resized(x.shape, as_axis(axis, x.rank), sum(sizes)))
        return [self.slice_axis(x, axis, sum(sizes[:part]), size) for part, size in enumerate(sizes)]

    def unstack(self, x: TensorLike, axis: int = 0) -> list[Tensor]:
        x = self.tensor(x)
        count = x.shape[as_axis(axis, x.rank)]
        require(isinstance(count, int), f"expected a fixed size in axis {axis} to unstack, got {x.shape}")
        return [self.squeeze(self.slice_axis(x, axis, i, 1), axis) for i in range(dims.evaluate(count, {}))]

    def tile(self, x: TensorLike, repeats: Sequence[Dim]) -> Tensor:
        x, counts = self.tensor(x), as_shape(repeats)
        require(len(counts) == x.rank, f"expected a count for each axis of {x.shape}, got {counts}")
        spread = self.reshape(x, interleaved((1,) * x.rank, x.shape))
        copies = self.broadcast_to(spread, interleaved(counts, x.shape))
        return self.reshape(copies, [count * size for count, size in zip(counts, x.shape, strict=True)])

    def reverse(self, x: TensorLike, axes: int | Sequence[int]) -> Tensor:
        x = self.tensor(x)
        chosen = as_axes(axes, x.rank)
        return self._slice(x, [(n - 1, -1, n) if a in chosen else (0, 1, n) for a, n in enumerate(x.shape)])

    def fill(self, shape: Sequence[Dim], value: TensorLike, dtype: DTypeLike | None = None) -> Tensor:
        return self.broadcast_to(self.scalar(value, dtype), shape)

    def _regroup(self, x: Tensor, parts: Sequence[Dim], order: Sequence[int], shape: Sequence[Dim]) -> Tensor:
        """See `x` as having the shape `parts`, put those in `order`, and merge them into `shape`."""
        fits = not dims.differ(dims.product(parts), dims.product(x.shape))
        require(fits, f"expected sizes that the blocks or groups divide, got {x.shape} for {tuple(parts)}")
        return self.reshape(self.transpose(self.reshape(x, parts), order), shape)

    def channel_shuffle(self, x: TensorLike, groups: int, axis: int = -1) -> Tensor:
        """Take one channel from each group in turn."""
        x = self.tensor(x)
        axis = as_axis(axis, x.rank)
        require(groups > 0, f"expected a positive number of groups, got {groups}")
        before, after = dims.product(x.shape[:axis]), dims.product(x.shape[axis + 1 :])
        return self._regroup(x, (before, groups, x.shape[axis] // groups, after), (0, 2, 1, 3), x.shape)

    def space_to_depth(self, x: TensorLike, block: PerAxis) -> Tensor:
        """Each block of pixels becomes the channels of one pixel."""
        x = self.tensor(x)
        sides = per_axis(block, x.rank - 2)
        coarse, end = _coarse(x, sides), 1 + 2 * len(sides)
        parts = (x.shape[0], *interleaved(coarse, sides), x.shape[-1])
        order = (0, *range(1, end, 2), *range(2, end, 2), end)
        return self._regroup(x, parts, order, (x.shape[0], *coarse, x.shape[-1] * math.prod(sides)))

    def depth_to_space(self, x: TensorLike, block: PerAxis, order: Literal["dcr", "crd"] = "dcr") -> Tensor:
        """The inverse of `space_to_depth`. With "crd", a block's positions vary fastest in the channels."""
        x = self.tensor(x)
        require(order in ("dcr", "crd"), f"expected 'dcr' or 'crd', got {order!r}")
        sides = per_axis(block, x.rank - 2)
        channels = x.shape[-1] // math.prod(sides)
        return self._spread(x, sides, *((1, channels) if order == "dcr" else (channels, 1)))

    def _spread(self, x: Tensor, sides: Sequence[int], groups: Dim, width: Dim) -> Tensor:
        """Depth to space, for channels that are laid out as (groups, *sides, width)."""
        rank = len(sides)
        spatial = interleaved(range(1, rank + 1), range(rank + 2, 2 * rank + 2))
        order = (0, *spatial, rank + 1, 2 * rank + 2)
        shape = (x.shape[0], *_fine(x, sides), groups * width)
        return self._regroup(x, (*x.shape[:-1], groups, *sides, width), order, shape)

    def space_to_batch(self, x: TensorLike, block: Sequence[int], padding: Sequence[Sequence[Dim]]) -> Tensor:
        """Pad the axes after the batch, and make an image of each position in a block."""
        x, sides = self.tensor(x), per_axis(block, len(block))
        x = self.pad(x, _around(x, padding, len(sides)))
        coarse, rest, end = _coarse(x, sides), x.shape[1 + len(sides) :], 1 + 2 * len(sides)
        parts = (x.shape[0], *interleaved(coarse, sides), dims.product(rest))
        order = (*range(2, end, 2), 0, *range(1, end, 2), end)
        return self._regroup(x, parts, order, (x.shape[0] * math.prod(sides), *coarse, *rest))

    def batch_to_space(self, x: TensorLike, block: Sequence[int], crops: Sequence[Sequence[Dim]]) -> Tensor:
        """The inverse of `space_to_batch`."""
        x, sides = self.tensor(x), per_axis(block, len(block))
        cuts = _around(x, crops, len(sides))
        rank, batch, rest = len(sides), x.shape[0] // math.prod(sides), x.shape[1 + len(sides) :]
        parts = (*sides, batch, *x.shape[1 : 1 + rank], dims.product(rest))
        order = (rank, *interleaved(range(rank + 1, 2 * rank + 1), range(rank)), 2 * rank + 1)
        y = self._regroup(x, parts, order, (batch, *_fine(x, sides), *rest))
        return self._slice(y, [(a, 1, n - a - b) for n, (a, b) in zip(y.shape, cuts, strict=True)])


def _coarse(x: Tensor, sides: Sequence[int]) -> list[Dim]:
    return [size // side for size, side in zip(x.shape[1:], sides, strict=False)]


def _fine(x: Tensor, sides: Sequence[int]) -> list[Dim]:
    return [size * side for size, side in zip(x.shape[1:], sides, strict=False)]


def _around(x: Tensor, amounts: Sequence[Sequence[Dim]], rank: int) -> list[Sequence[Dim]]:
    """Amounts for every axis, given those for the `rank` axes after the batch."""
    fits = len(amounts) == rank < x.rank and all(len(sides) == 2 for sides in amounts)
    require(fits, f"expected (before, after) for {rank} axes after the batch of {x.shape}, got {amounts}")
    return [(0, 0), *map(as_shape, amounts), *[(0, 0)] * (x.rank - 1 - rank)]
