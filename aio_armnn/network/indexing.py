"""Layers that take or give positions."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.expressions import Expr, where
from aio_armnn.graph import Tensor
from aio_armnn.layers import ArgReduce, Cumulative, Gather, Iota, Scatter, TopK
from aio_armnn.layers.base import require, resized
from aio_armnn.layers.indexing import Combination
from aio_armnn.network.core import TensorLike, as_axis, as_dim
from aio_armnn.network.quantized import centred
from aio_armnn.network.rearrange import RearrangeLayers
from aio_armnn.network.reduction import ReductionLayers
from aio_armnn.tensor import INT32, INT64, UINT8

_NOWHERE = np.iinfo(INT64).max  # stands for a position of which one coordinate is outside its axis


class IndexingLayers(RearrangeLayers, ReductionLayers):
    """A negative index counts from the end. Any other index outside its axis raises `InputError`."""

    def iota(self, count: Dim, dtype: DTypeLike = np.int64) -> Tensor:
        """0, 1, ..., count - 1."""
        return self.cast(self.apply(Iota(as_dim(count))), dtype)

    def _indices(self, indices: TensorLike) -> Tensor:
        x = self.tensor(indices, INT64)
        require(x.dtype.kind in "iu", f"expected integers as indices, got {x.dtype}")
        if x.dtype == np.uint64:  # the largest ones must not wrap round to valid ones
            x = self.elementwise("minimum", x, _NOWHERE)
        return x if x.dtype in (INT32, INT64) else self.cast(x, INT64)

    def _coordinate(self, shape: Shape, axis: int) -> Tensor:
        """Each element's position along `axis`, shaped to broadcast to `shape`."""
        return self.reshape(self.iota(shape[axis]), resized((1,) * len(shape), axis, shape[axis]))

    def _flat_position(self, coordinates: Sequence[Tensor], shape: Shape) -> Tensor:
        """The row-major position in `shape`. It is out of range if any coordinate is."""

        def position(*arguments: Expr) -> Expr:
            flat, inside = arguments[-1].like(0), arguments[-1] >= 0
            for given, size in zip(arguments[: len(shape)], arguments[len(shape) :], strict=True):
                index = given.cast(INT64)
                index = where(index < 0, index + size, index)
                flat, inside = flat * size + index, inside & (index >= 0) & (index < size)
            return where(inside, flat, _NOWHERE)

        return self.formula(position, *coordinates, *map(self.scalar, shape))

    def gather(self, x: TensorLike, indices: TensorLike, axis: int = 0, *, batch_dims: int = 0) -> Tensor:
        """NumPy's `take`. Values with a scale for each index of `axis` come out as float32."""
        x, indices = self.tensor(x), self._indices(indices)
        op = Gather(as_axis(axis, x.rank), batch_dims + indices.rank if batch_dims < 0 else batch_dims)
        if x.quantization is None or x.quantization.axis is None:
            return self._move(op, x, indices)
        channels = x.quantization.axis % x.rank
        if channels != op.axis:
            moved = channels + indices.rank - op.batch_dims - 1 if channels > op.axis else channels
            return self._move(op, x, indices, axis=moved)
        if op.batch_dims:
            return self.apply(op, self.dequantize(x), indices)
        scales, zeros = (self.apply(Gather(0), array, indices) for array in x.quantization.arrays(x.rank))
        return self.formula(
            lambda q, s, zero: centred(q, zero) * s, self.apply(op, x, indices), scales, zeros
        )

    def gather_nd(self, x: TensorLike, indices: TensorLike, *, batch_dims: int = 0) -> Tensor:
        """The last axis of `indices` holds coordinates in the axes of `x` that follow the shared ones."""
        x, indices = self._whole(self.tensor(x)), self._indices(indices)
        coordinates = self.unstack(indices, -1)
        end = batch_dims + len(coordinates)
        require(0 <= batch_dims < end <= x.rank, f"indices of shape {indices.shape} do not fit {x.shape}")
        if len(coordinates) > 1:
            indexed = x.shape[batch_dims:end]
            coordinates = [self._flat_position(coordinates, indexed)]
            x = self.reshape(x, (*x.shape[:batch_dims], dims.product(indexed), *x.shape[end:]))
        return self.gather(x, coordinates[0], batch_dims, batch_dims=batch_dims)

    def _element_coordinates(self, x: Tensor, indices: Tensor, axis: int) -> list[Tensor]:
        require(indices.rank == x.rank, f"expected indices with the rank of {x.shape}, got {indices.shape}")
        axis = as_axis(axis, x.rank)
        return [indices if a == axis else self._coordinate(indices.shape, a) for a in range(x.rank)]

    def gather_elements(self, x: TensorLike, indices: TensorLike, axis: int = 0) -> Tensor:
        """NumPy's `take_along_axis`."""
        x, indices = self._whole(self.tensor(x)), self._indices(indices)
        if as_axis(axis, x.rank) == x.rank - 1 == indices.rank - 1 and x.shape[:-1] == indices.shape[:-1]:
            return self.gather(x, indices, -1, batch_dims=x.rank - 1)
        positions = self._flat_position(self._element_coordinates(x, indices, axis), x.shape)
        return self.gather(self.reshape(x, [dims.product(x.shape)]), positions)

    def scatter_nd(
        self,
        x: TensorLike,
        indices: TensorLike,
        updates: TensorLike,
        reduction: Combination | Literal["sub"] = "update",
    ) -> Tensor:
        """`x`, with `updates` combined into it in order. The last axis of `indices` holds coordinates."""
        x, indices = self._whole(self.tensor(x)), self._indices(indices)
        updates = self.tensor(updates, None if x.quantization else x.dtype)
        if x.quantization and reduction in ("update", "max", "min"):
            updates = self.quantize(updates, x.quantization, x.dtype)
        elif x.quantization:
            real = self.scatter_nd(self.dequantize(x), indices, updates, reduction)
            return self.quantize(real, x.quantization, x.dtype)
        elif x.dtype.kind == "b" and reduction != "update":
            flags, others = self.cast(x, UINT8), self.cast(updates, UINT8)
            logical: Combination = "min" if reduction in ("mul", "min") else "max"
            return self.cast(self.scatter_nd(flags, indices, others, logical), x.dtype)
        else:
            x, updates = self.dequantize(x), self.dequantize(updates)
        if reduction == "sub":
            reduction, updates = "add", self.elementwise("neg", updates)
        return self.apply(Scatter(reduction), x, indices, updates, quantization=x.quantization)

    def _scatter_at(
        self,
        x: Tensor,
        coordinates: Sequence[Tensor],
        updates: Tensor,
        reduction: Combination | Literal["sub"],
    ) -> Tensor:
        full = [self.broadcast_to(self.cast(c, INT64), updates.shape) for c in coordinates]
        return self.scatter_nd(x, self.stack(full, -1), updates, reduction)

    def scatter_elements(
        self,
        x: TensorLike,
        indices: TensorLike,
        updates: TensorLike,
        axis: int = 0,
        reduction: Combination | Literal["sub"] = "update",
    ) -> Tensor:
        """The inverse of `gather_elements`."""
        x = self.tensor(x)
        coordinates = self._element_coordinates(x, self._indices(indices), axis)
        return self._scatter_at(x, coordinates, self.tensor(updates), reduction)

    def update_slice(self, x: TensorLike, update: TensorLike, starts: TensorLike) -> Tensor:
        """`x`, with `update` written at the corner `starts`, which moves as needed to keep it inside."""
        x, update, starts = self.tensor(x), self.tensor(update), self.cast(self._indices(starts), INT64)
        fits = update.rank == x.rank and starts.shape == (x.rank,)
        require(
            fits and not any(map(dims.below, x.shape, update.shape)),
            f"expected a part of {x.shape} and a start for each axis, got {update.shape} and {starts.shape}",
        )
        # Whole axes at the end are copied as rows.
        depth = max((a + 1 for a in range(x.rank) if x.shape[a] != update.shape[a]), default=0)
        if not depth:
            return self.quantize(update, x.quantization, x.dtype) if x.quantization else update
        box = update.shape[:depth]
        room = self.sizes([x.shape[axis] - size for axis, size in enumerate(box)])
        corner = self.formula(
            lambda i, most: i.minimum(most).maximum(0), self.slice_axis(starts, 0, 0, depth), room
        )
        offsets = self.stack([self.broadcast_to(self._coordinate(box, a), box) for a in range(depth)], -1)
        return self.scatter_nd(x, self.add(offsets, corner), update)

    def one_hot(
        self, indices: TensorLike, depth: Dim, on: TensorLike = 1.0, off: TensorLike = 0.0, axis: int = -1
    ) -> Tensor:
        """An index outside 0 to depth - 1 gives only `off`."""
        column = self.expand_dims(self.cast(self._indices(indices), INT64), axis)
        axis = as_axis(axis, column.rank)
        choices = self._coordinate(resized(column.shape, axis, as_dim(depth)), axis)
        yes = self.scalar(on)
        no = self.scalar(off) if yes.quantization else self.scalar(off, yes.dtype)
        operands = column, choices, yes, no
        return self.formula(
            lambda i, j, a, b: where(i.equals(j), a, b), *operands, quantization=yes.quantization
        )

    def arg_reduce(
        self,
        reduction: Literal["max", "min"],
        x: TensorLike,
        axis: int = 0,
        *,
        keepdims: bool = False,
        last: bool = False,
        dtype: DTypeLike = np.int64,
    ) -> Tensor:
        """Where the largest or smallest value is: its first place, or its `last`."""
        x = self._computable(x)
        x = self.cast(x, UINT8) if x.dtype.kind == "b" else x
        y = self.cast(self.apply(ArgReduce(reduction, as_axis(axis, x.rank), bool(last)), x), dtype)
        return y if keepdims else self.squeeze(y, axis)

    def top_k(
        self, x: TensorLike, k: Dim, axis: int = -1, *, largest: bool = True, dtype: DTypeLike = np.int64
    ) -> tuple[Tensor, Tensor]:
        """The `k` largest or smallest values, sorted, and their indices. Equal values keep their order."""
        x = self._computable(x)
        op = TopK(as_axis(axis, x.rank), as_dim(k), bool(largest))
        values, indices = self.add_layer(op, x, quantization=x.quantization)
        return values, self.cast(indices, dtype)

    def cumulative(
        self,
        reduction: Literal["sum", "prod"],
        x: TensorLike,
        axis: int = 0,
        *,
        exclusive: bool = False,
        reverse: bool = False,
    ) -> Tensor:
        """Running sums or products. Quantized values give float32."""
        x = self.dequantize(x)
        return self.apply(Cumulative(reduction, as_axis(axis, x.rank), bool(exclusive), bool(reverse)), x)
