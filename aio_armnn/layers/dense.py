"""Sums of products: convolution and matrix multiplication.

Floats give their own type. Integers give exact sums of (input - zero) * (weight - zero), plus the bias:
int32 for 8-bit inputs and int64 for wider ones. An epilogue then scales them.
"""

from dataclasses import dataclass

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.base import Op, Rows, Spec, broadcast, broadcast_rows, require
from aio_armnn.layers.window import Window
from aio_armnn.tensor import FLOAT32, FLOAT64, INT32, INT64, Array, DType

BLOCK = 1024  # products that a long float32 sum takes before it joins a second total


def is_long_sum(dtype: DType, terms: Dim) -> bool:
    """Whether one running total of so many products could drift beyond the float tolerance."""
    return dtype == FLOAT32 and not dims.below(terms, 8 * BLOCK)


def sum_type(dtype: DType) -> DType:
    """The type in which products of such inputs add up."""
    return dtype if dtype.kind == "f" else INT32 if dtype.itemsize == 1 else INT64


@dataclass(frozen=True, kw_only=True)
class Dense(Op):
    """Inputs: data, weights, and optionally a bias for each output channel."""

    input_zero: int = 0
    weight_zeros: tuple[int, ...] = (0,)  # one, or one for each output channel

    def _check(self, inputs: tuple[Spec, ...], channels: Dim) -> DType:
        x, weights, *bias = inputs
        integers = x.dtype.kind in "iu" and weights.dtype.kind in "iu"
        floats = x.dtype.kind == "f" and x.dtype == weights.dtype
        require(integers or floats, f"expected integers or one float type, got {x.dtype} and {weights.dtype}")
        zeros = len(self.weight_zeros)
        require(zeros in (1, channels), f"expected 1 or {channels} weight zero points, got {zeros}")
        dtype = sum_type(x.dtype)
        require(bias in ([], [((channels,), dtype)]), f"expected a bias of {channels} {dtype}, got {bias}")
        return dtype

    def _centre(self, x: Array, weights: Array) -> tuple[Array, Array]:
        """Both less their zero points, in a type that sums exactly. The weights' last axis is channels."""
        wide = INT64 if x.dtype.kind != "f" and max(x.itemsize, weights.itemsize) > 2 else FLOAT64
        return x.astype(wide) - self.input_zero, weights.astype(wide) - np.array(self.weight_zeros, wide)

    @staticmethod
    def _finish(total: Array, x: Array, bias: list[Array]) -> tuple[Array, ...]:
        total = total if x.dtype.kind == "f" else total.astype(INT64)
        return (np.asarray(sum(bias, total)).astype(sum_type(x.dtype)),)


@dataclass(frozen=True)
class Conv(Dense):
    """Data is (batch, *spatial, channels) and weights are (outputs, *window, channels / groups)."""

    window: Window
    groups: int = 1

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        require(len(inputs) in (2, 3), f"expected data, weights and perhaps a bias, got {len(inputs)} inputs")
        x, weights = inputs[0].shape, inputs[1].shape
        spatial = self.window.output(x)
        fits = dims.is_fixed(weights) and len(weights) == len(x) and weights[1:-1] == self.window.size
        require(fits, f"expected weights (outputs, *{self.window.size}, inputs), got {weights}")
        divides = self.groups > 0 and weights[0] % self.groups == 0
        require(divides, f"expected a number of groups that divides {weights[0]} outputs, got {self.groups}")
        channels = weights[-1] * self.groups
        require(not dims.differ(x[-1], channels), f"expected {channels} channels in the last axis, got {x}")
        return (Spec((x[0], *spatial, weights[0]), self._check(inputs, weights[0])),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return [Rows((0, *[None] * (len(inputs) - 1)), 0)]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, weights, *bias = inputs
        data, kernel = self._centre(x, np.moveaxis(weights, 0, -1))
        shape = dims.fixed(self.infer(*map(Spec.of, inputs))[0].shape)
        pixels, depth, width = int(np.prod(shape[:-1])), weights.shape[-1], shape[-1] // self.groups
        total = np.zeros((pixels, self.groups, width), data.dtype)
        for tap, seen in self.window.slide(data, 0):
            rows = seen.reshape(pixels, self.groups, depth)
            matrices = kernel[tap].reshape(depth, self.groups, width).swapaxes(0, 1)
            total += rows * matrices[:, 0] if depth == 1 else (rows.swapaxes(0, 1) @ matrices).swapaxes(0, 1)
        return self._finish(total.reshape(shape), x, bias)


@dataclass(frozen=True)
class MatMul(Dense):
    """(..., rows, depth) times (..., depth, columns); the leading axes broadcast."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        require(len(inputs) in (2, 3), f"expected two matrices and perhaps a bias, got {len(inputs)} inputs")
        a, b = inputs[0].shape, inputs[1].shape
        fits = min(len(a), len(b)) >= 2 and not dims.differ(a[-1], b[-2])
        require(fits, f"expected (..., rows, depth) and (..., depth, columns), got {a} and {b}")
        return (Spec((*broadcast(a[:-2], b[:-2]), a[-2], b[-1]), self._check(inputs, b[-1])),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        a, b, *bias = inputs
        rank, rest = max(len(a.shape), len(b.shape)), [None] * len(bias)
        batch = [way._replace(inputs=(*way.inputs, *rest)) for way in broadcast_rows((a, b), rank)[:-2]]
        return [*batch, Rows((len(a.shape) - 2, None, *rest), rank - 2)]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        a, b, *bias = inputs
        return self._finish(np.matmul(*self._centre(a, b)), a, bias)
