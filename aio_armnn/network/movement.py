"""Layers that move data. Quantization goes along, and so does its axis."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.errors import ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers import Broadcast, Concat, Gather, Op, Pad, Rank, Reshape, SizeValues, Slice, Transpose
from aio_armnn.layers.base import require, resized
from aio_armnn.network.core import TensorLike, as_axis, as_dim, as_shape, require_modest
from aio_armnn.network.elementwise import ElementwiseLayers
from aio_armnn.tensor import Quantization

PadMode = Literal["constant", "reflect", "symmetric", "edge", "wrap"]


class MovementLayers(ElementwiseLayers):
    def _move(self, op: Op, x: Tensor, *others: Tensor, axis: int | None = None) -> Tensor:
        """`axis` is where the scales per channel go; without one they cannot follow."""
        if x.quantization is None or x.quantization.axis is None:
            return self.apply(op, x, *others, quantization=x.quantization)
        require(
            axis is not None, f"{op.kind} would mix the channel scales of {x.name!r}: dequantize it first"
        )
        return self.apply(op, x, *others, quantization=x.quantization.along(axis))

    def reshape(self, x: TensorLike, shape: Sequence[Dim]) -> Tensor:
        """One size may be -1. Take open sizes from a tensor's `shape`."""
        x, sizes = self.tensor(x), list(as_shape(shape))
        if sizes.count(-1) == 1:
            known = dims.product(size for size in sizes if size != -1)
            require(known != 0, f"cannot tell the -1 of {tuple(sizes)} beside a size of 0")
            sizes[sizes.index(-1)] = dims.product(x.shape) // known
        axis = None
        if (old := _channel_axis(x)) is not None:
            place = x.shape[old], dims.product(x.shape[old + 1 :])
            axis = next((i for i, n in enumerate(sizes) if (n, dims.product(sizes[i + 1 :])) == place), None)
        return self._move(Reshape(tuple(sizes)), x, axis=axis)

    def transpose(self, x: TensorLike, axes: Sequence[int]) -> Tensor:
        """Output axis `i` comes from input axis `axes[i]`, as in NumPy."""
        x = self.tensor(x)
        order = tuple(as_axis(axis, x.rank) for axis in axes)
        old = _channel_axis(x)
        return self._move(Transpose(order), x, axis=order.index(old) if old in order else old)

    def permute(self, x: TensorLike, mapping: Sequence[int]) -> Tensor:
        """Input axis `i` goes to output axis `mapping[i]`, as in Arm NN."""
        require(
            sorted(mapping) == list(range(len(mapping))), f"expected each axis once, got {tuple(mapping)}"
        )
        return self.transpose(x, np.argsort(mapping).tolist())

    def slice(self, x: TensorLike, *ranges: slice) -> Tensor:
        """`x[ranges]`, with Python's rules. An open bound counts from the start of its axis."""
        x = self.tensor(x)
        require(len(ranges) <= x.rank, f"expected at most {x.rank} ranges for {x.shape}, got {len(ranges)}")
        whole = (*ranges, *[slice(None)] * (x.rank - len(ranges)))
        runs = [_run(part, size) for part, size in zip(whole, x.shape, strict=True)]
        return self._slice(x, runs)

    def slice_axis(self, x: TensorLike, axis: int, start: Dim, count: Dim, step: int = 1) -> Tensor:
        """`count` positions of one axis, which must all exist."""
        x = self.tensor(x)
        runs: list[tuple[Dim, int, Dim]] = [(0, 1, size) for size in x.shape]
        runs[as_axis(axis, x.rank)] = as_dim(start), int(step), as_dim(count)
        return self._slice(x, runs)

    def _slice(self, x: Tensor, runs: Sequence[tuple[Dim, int, Dim]]) -> Tensor:
        """`runs` are each axis's start, step and length."""
        op = Slice(tuple(r[0] for r in runs), tuple(r[1] for r in runs), tuple(r[2] for r in runs))
        quantization = x.quantization
        if quantization is not None and (axis := quantization.axis) is not None:
            require(dims.is_fixed(runs[axis]), f"an open range would mix the channel scales of {x.name!r}")
            op.infer(x.spec)
            start, step, count = dims.fixed(runs[axis])
            kept = start + step * np.arange(count)
            scales, zeros = np.take(quantization.scales, kept), np.take(quantization.zero_points, kept)
            quantization = Quantization(scales, zeros, axis)
        return self.apply(op, x, quantization=quantization)

    def broadcast_to(self, x: TensorLike, shape: Sequence[Dim]) -> Tensor:
        x = self.tensor(x)
        old = _channel_axis(x)
        return self._move(
            Broadcast(as_shape(shape)), x, axis=None if old is None else old + len(shape) - x.rank
        )

    def concat(
        self, inputs: Sequence[TensorLike], axis: int, *, quantization: Quantization | None = None
    ) -> Tensor:
        """Quantized inputs are brought to `quantization`, by default the first one's."""
        require(len(inputs), "expected at least one tensor to concatenate")
        tensors = [self.tensor(x) for x in inputs]
        first = tensors[0]
        if quantization := quantization or first.quantization:
            tensors = [self.quantize(x, quantization, first.dtype) for x in tensors]
        else:
            tensors = [self.dequantize(x) if x.quantization else x for x in tensors]
        return self.apply(Concat(as_axis(axis, first.rank)), *tensors, quantization=quantization)

    def pad(
        self,
        x: TensorLike,
        padding: Sequence[Sequence[Dim]],
        mode: PadMode = "constant",
        value: TensorLike = 0,
    ) -> Tensor:
        """`padding` is (before, after) for each axis, and a negative amount crops.

        The modes are NumPy's, and `value` is a real number.
        """
        x = self.tensor(x)
        pairs = len(padding) == x.rank and all(len(sides) == 2 for sides in padding)
        require(pairs, f"expected (before, after) for each axis of {x.shape}, got {padding}")
        amounts = tuple((as_dim(before), as_dim(after)) for before, after in padding)
        cuts = [[-side if dims.below(side, 0) else 0 for side in sides] for sides in amounts]
        for axis, (front, back) in enumerate(cuts):
            if (front, back) != (0, 0):
                x = self.slice_axis(x, axis, front, x.shape[axis] - front - back)
        amounts = tuple((a[0] + c[0], a[1] + c[1]) for a, c in zip(amounts, cuts, strict=True))
        if mode != "constant":
            for axis, sides in enumerate(amounts):
                x = self._extend(x, axis, *sides, mode)
            return x
        if x.quantization is None:
            fill = self.cast(self.tensor(value, x.dtype), x.dtype)
        else:
            require(
                x.quantization.axis is None, f"cannot pad {x.name!r}, scaled per channel: dequantize it first"
            )
            fill = self.quantize(value, x.quantization, x.dtype)
        return self._move(Pad(amounts), x, self.reshape(fill, ()))

    def _extend(self, x: Tensor, axis: int, before: Dim, after: Dim, mode: PadMode) -> Tensor:
        """Pad one axis with parts of the tensor itself."""
        size = x.shape[axis]
        skip = int(mode == "reflect")

        def part(start: Dim, step: int, count: Dim) -> Tensor:
            if mode == "edge":
                return self.broadcast_to(self.slice_axis(x, axis, start, 1), resized(x.shape, axis, count))
            return self.slice_axis(x, axis, start, count, step)

        sides: tuple[tuple[Dim, int, Dim], ...]
        match mode:
            case "edge":
                sides = (0, 1, before), (size - 1, 1, after)
            case "wrap":
                sides = (size - before, 1, before), (0, 1, after)
            case "reflect" | "symmetric":
                sides = (before - 1 + skip, -1, before), (size - 1 - skip, -1, after)
            case _:
                raise ModelError(f"expected a padding mode that NumPy has, such as 'reflect', got {mode!r}")
        too_wide = any(dims.below(size - skip, side) for side in (before, after))
        if too_wide and dims.is_fixed((size, before, after)):
            require(size != 0, f"cannot pad the empty axis {axis} of {x.shape} with its own values")
            length, *widths = dims.fixed((size, before, after))
            require_modest(f"padding {x.name!r}", sum(widths))
            return self._move(Gather(axis), x, self.constant(np.pad(np.arange(length), widths, mode)))
        left, right = ([part(*side)] if side[2] != 0 else [] for side in sides)
        return self.concat([*left, x, *right], axis) if left or right else x

    def rank(self, x: TensorLike) -> Tensor:
        return self.apply(Rank(), x)

    def sizes(self, values: Sequence[Dim]) -> Tensor:
        """Dimensions, such as a tensor's `shape`, as an int64 vector."""
        return self.apply(SizeValues(as_shape(values)))

    def scalar(self, value: "TensorLike | Dim", dtype: DTypeLike | None = None) -> Tensor:
        """A number, a dimension or a tensor of one element, as a tensor with no axes."""
        like = None if dtype is None else np.dtype(dtype)
        x = self.sizes([value]) if isinstance(value, Open) else self.tensor(value, like)
        x = self.reshape(x, ()) if x.rank else x
        return x if like is None else self.cast(self.dequantize(x), like)

    def reinterpret(self, x: TensorLike, quantization: Quantization | None) -> Tensor:
        """The same stored values, with another quantization or none."""
        x = self.tensor(x)
        return (
            x
            if x.quantization == quantization
            else self.apply(Reshape(x.shape), x, quantization=quantization)
        )


def _channel_axis(x: Tensor) -> int | None:
    return None if x.quantization is None or x.quantization.axis is None else x.quantization.axis % x.rank


_ENDLESS = 2**31 - 1  # files write "to the end" as their largest integer


def _run(part: slice, size: Dim) -> tuple[Dim, int, Dim]:
    """The start, step and length of a slice."""
    step = 1 if part.step is None else int(part.step)
    require(step != 0, "a slice cannot have a step of 0")
    low, high = (0, size) if step > 0 else (-1, size - 1)

    def place(bound: Dim | None, default: Dim) -> Dim:
        if bound is None:
            return default
        bound = as_dim(bound)
        if isinstance(bound, int) and abs(bound) >= _ENDLESS:
            return high if bound > 0 else low
        return dims.maximum(size + bound, low) if dims.below(bound, 0) else dims.minimum(bound, high)

    start, stop = place(part.start, low if step > 0 else high), place(part.stop, high if step > 0 else low)
    distance = stop - start if step > 0 else start - stop
    return start, step, dims.ceil_div(dims.maximum(distance, 0), abs(step))
