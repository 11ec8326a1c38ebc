"""The sliding window of convolution and pooling, over the axes between batch and channels."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.layers.base import Parameters, require
from aio_armnn.tensor import Array

Padding = tuple[tuple[Dim, Dim], ...]


@dataclass(frozen=True)
class Window(Parameters):
    size: tuple[int, ...]
    strides: tuple[int, ...]
    dilations: tuple[int, ...]
    padding: Padding  # before and after, for each axis

    @property
    def spans(self) -> tuple[int, ...]:
        return tuple((size - 1) * step + 1 for size, step in zip(self.size, self.dilations, strict=True))

    def output(self, shape: Shape) -> Shape:
        """The spatial size of the result, for an input of shape (batch, *spatial, channels)."""
        rank = len(self.size)
        require(len(shape) == rank + 2, f"expected (batch, {rank} spatial axes, channels), got {shape}")
        lengths = {len(self.strides), len(self.dilations), len(self.padding)}
        require(lengths == {rank}, f"expected {rank} strides, dilations and paddings, got {self}")
        positive = all(value > 0 for value in (*self.size, *self.strides, *self.dilations))
        require(positive, f"expected a positive size, stride and dilation, got {self}")
        negative = any(dims.below(side, 0) for sides in self.padding for side in sides)
        require(not negative, f"expected padding of 0 or more, got {self.padding}")
        result = []
        for size, span, stride, sides in zip(
            shape[1:-1], self.spans, self.strides, self.padding, strict=True
        ):
            padded = size + sides[0] + sides[1]
            require(not dims.below(padded, span), f"a window of {self.spans} does not fit the input {shape}")
            result.append((padded - span) // stride + 1)
        return tuple(result)

    def taps(self) -> Iterator[tuple[int, ...]]:
        return itertools.product(*map(range, self.size))

    def slide(self, x: Array, fill: float) -> Iterator[tuple[tuple[int, ...], Array]]:
        """Each position in the window, with the input that it sees from every output pixel."""
        padded = np.pad(
            x, [(0, 0), *map(dims.fixed, self.padding), (0, 0)], constant_values=x.dtype.type(fill)
        )
        counts = dims.fixed(self.output(x.shape))
        for tap in self.taps():
            axes = zip(tap, self.dilations, self.strides, counts, strict=True)
            yield tap, padded[:, *(slice(t * d, t * d + (n - 1) * s + 1, s) for t, d, s, n in axes)]


def same_padding(size: Dim, span: int, stride: int) -> tuple[Dim, Dim]:
    """The padding that gives ceil(size / stride) outputs, with an odd one at the end."""
    total = dims.maximum((dims.ceil_div(size, stride) - 1) * stride + span - size, 0)
    return total // 2, total - total // 2
