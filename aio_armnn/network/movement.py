"""Layers that move data. Quantization goes along, and so does its axis."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.errors import ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers import Broadcast, Concat, Op, Pad, Rank, Reshape, SizeValues, Slice, Transpose
from aio_armnn.layers.base import require
from aio_armnn.network.core import TensorLike, as_axis, as_dim, as_shape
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
        op = Slice(tuple(r[0] for r in runs), tuple(r[1] for r in runs), tuple(r[2] for r in runs))
        quantization = x.quantization
        if quantization is not None and (axis := quantization.axis) is not None:
            part = whole[axis]
            quantization = Quantization(quantization.scales[part], quantization.zero_points[part], axis)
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
        """`padding` is (before, after) for each axis, and the modes are NumPy's. `value` is a real number."""
        x = self.tensor(x)
        pairs = len(padding) == x.rank and all(len(sides) == 2 for sides in padding)
        require(pairs, f"expected (before, after) for each axis of {x.shape}, got {padding}")
        amounts = tuple((as_dim(before), as_dim(after)) for before, after in padding)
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

    def _extend(self, x: Tensor, axis: int, before: Dim, after: Dim, mode: str) -> Tensor:
        """Pad one axis with parts of the tensor itself."""
        size = x.shape[axis]
        skip = int(mode == "reflect")

        def part(start: Dim, step: int, count: Dim) -> Tensor:
            if mode == "edge":
                shape = (*x.shape[:axis], count, *x.shape[axis + 1 :])
                return self.broadcast_to(self.slice(x, *[slice(None)] * axis, slice(start, start + 1)), shape)
            starts = tuple(start if a == axis else 0 for a in range(x.rank))
            steps = tuple(step if a == axis else 1 for a in range(x.rank))
            return self._move(Slice(starts, steps, (*x.shape[:axis], count, *x.shape[axis + 1 :])), x)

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
        left, right = ([part(*side)] if side[2] != 0 else [] for side in sides)
        return self.concat([*left, x, *right], axis) if left or right else x

    def rank(self, x: TensorLike) -> Tensor:
        return self.apply(Rank(), x)

    def sizes(self, values: Sequence[Dim]) -> Tensor:
        """Dimensions, such as a tensor's `shape`, as an int64 vector."""
        return self.apply(SizeValues(as_shape(values)))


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
