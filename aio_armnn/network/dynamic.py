"""Integer products whose zero points or scales are known only at run time."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from aio_armnn.dims import Dim
from aio_armnn.expressions import Expr, Rounding, where
from aio_armnn.graph import Tensor
from aio_armnn.layers import Conv, MatMul
from aio_armnn.layers.base import require
from aio_armnn.layers.dense import sum_type
from aio_armnn.network.core import TensorLike
from aio_armnn.network.dense import DenseLayers
from aio_armnn.network.quantized import Activation
from aio_armnn.network.rearrange import RearrangeLayers
from aio_armnn.network.reduction import ReductionLayers
from aio_armnn.tensor import FLOAT32, INT16, INT32, UINT8, Quantization


def _fixed(zero: Tensor, most: Dim = 1) -> tuple[int, ...] | None:
    """Zero points that can be a layer's parameters: a constant with one, or a vector of `most`."""
    if zero.value is None:
        return None
    values = tuple(zero.value.ravel().tolist())
    return values[:1] if len(set(values)) == 1 else values if zero.shape == (most,) else None


class DynamicLayers(DenseLayers, RearrangeLayers, ReductionLayers):
    def dynamic_quantize(
        self, x: TensorLike, axes: int | Sequence[int] | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """uint8 values, and the scale and zero point that fit their range along `axes` and include 0."""
        x = self.dequantize(x)
        low, high = (self.reduce(end, x, axes, keepdims=axes is not None) for end in ("min", "max"))
        whole = Rounding(0, 0, 255)

        def step(least: Expr, most: Expr) -> Expr:
            reach = most.maximum(0) - least.minimum(0)
            return where(reach.equals(0), 1, reach / 255)

        scale = self.formula(step, low, high)
        zero = self.formula(lambda least, s: (-least / s).quantize(UINT8, whole), low, scale)
        offset = self.cast(zero, FLOAT32)
        stored = self.formula(
            lambda v, s, z: ((v / s).math("round") + z).quantize(UINT8, whole), x, scale, offset
        )
        return stored, scale, zero

    def _less_product(self, sums: Tensor, zero: Tensor, totals: Tensor) -> Tensor:
        return self.formula(lambda s, z, t: s - z.cast(s.dtype) * t, sums, zero, totals)

    def _centred_sums(self, x: Tensor, zero: TensorLike, axes: int | Sequence[int], like: Tensor) -> Tensor:
        steps = self.formula(lambda v, z: v.cast(like.dtype) - z.cast(like.dtype), x, self.tensor(zero))
        return self.reduce("sum", steps, axes, keepdims=True)

    def integer_matmul(
        self, a: TensorLike, b: TensorLike, a_zero: TensorLike = 0, b_zero: TensorLike = 0
    ) -> Tensor:
        """Exactly `(a - a_zero) @ (b - b_zero)`, with one zero point, or one per row or column."""
        a, b, a_zero, b_zero = map(self.tensor, (a, b, a_zero, b_zero))
        require(
            a.dtype.kind in "iu" and b.dtype.kind in "iu", f"expected integers, got {a.dtype} and {b.dtype}"
        )
        require(a.rank and b.rank, f"expected vectors or matrices, got {a.shape} and {b.shape}")
        if a.rank == 1:
            return self.squeeze(
                self.integer_matmul(self.expand_dims(a, 0), b, a_zero, b_zero), -min(b.rank, 2)
            )
        if b.rank == 1:
            return self.squeeze(self.integer_matmul(a, self.expand_dims(b, 1), a_zero, b_zero), -1)
        a_zero = self.expand_dims(a_zero, 1) if a_zero.rank == 1 else a_zero
        left, right = _fixed(a_zero), _fixed(b_zero, b.shape[-1])
        sums = self.apply(MatMul(input_zero=(left or (0,))[0], weight_zeros=right or (0,)), a, b)
        if left is None:
            sums = self._less_product(sums, a_zero, self._centred_sums(b, right or 0, -2, sums))
        if right is None:
            sums = self._less_product(sums, b_zero, self._centred_sums(a, a_zero, -1, sums))
        return sums

    def integer_conv(
        self,
        x: TensorLike,
        weights: TensorLike,
        x_zero: TensorLike = 0,
        weight_zero: TensorLike = 0,
        **window: Any,
    ) -> Tensor:
        """Exactly `conv(x - x_zero, weights - weight_zero)`. The weights may have a zero point per output."""
        x, weights, x_zero, weight_zero = map(self.tensor, (x, weights, x_zero, weight_zero))
        integers = x.dtype.kind in "iu" and weights.dtype.kind in "iu"
        require(integers, f"expected integers, got {x.dtype} and {weights.dtype}")
        op = self._convolution(x, weights, **window)
        if _fixed(x_zero) is None:
            x, op = self._padded_first(x, op, self.scalar(x_zero))
        return self._integer_conv(op, x, weights, x_zero, weight_zero)

    def _padded_first(self, x: Tensor, op: Conv, value: TensorLike) -> tuple[Tensor, Conv]:
        """The padded input, and the convolution that is then left to do."""
        bare = replace(op.window, padding=((0, 0),) * (x.rank - 2))
        if bare == op.window:
            return x, op
        return self.pad(x, ((0, 0), *op.window.padding, (0, 0)), value=value), replace(op, window=bare)

    def _integer_conv(self, op: Conv, x: Tensor, weights: Tensor, x_zero: Tensor, zeros: Tensor) -> Tensor:
        """If `x_zero` is not a constant, then `op` has no padding."""
        column = (-1, *(1,) * (weights.rank - 1))
        left, right = _fixed(x_zero), _fixed(zeros, weights.shape[0])
        if right is None:
            wide = INT16 if weights.dtype.itemsize == 1 else sum_type(weights.dtype)
            weights, right = (
                self.sub(self.cast(weights, wide), self.reshape(self.cast(zeros, wide), column)),
                (0,),
            )
        sums = self.apply(replace(op, input_zero=(left or (0,))[0], weight_zeros=right), x, weights)
        if left is not None:
            return sums
        totals = self._centred_sums(weights, np.reshape(right, column), range(1, weights.rank), sums)
        return self._less_product(sums, x_zero, self.reshape(totals, [-1]))

    def _rescaled(
        self,
        sums: Tensor,
        scale: Tensor,
        weights: Quantization,
        bias: "TensorLike | None",
        activation: Activation,
    ) -> Tensor:
        factors = self.constant(weights.scales, FLOAT32)
        y = self.formula(lambda total, a, b: total.cast(FLOAT32) * (a * b), sums, scale, factors)
        operands = [y] if bias is None else [y, bias]
        return self.elementwise("identity" if bias is None else "add", *operands, activation=activation)

    def dynamic_matmul(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        activation: Activation = None,
    ) -> Tensor:
        """`matmul` of floats and quantized weights, in integers: each row is quantized at run time."""
        x, weights = self.tensor(x), self.tensor(weights)
        given = weights.quantization
        if given is None or given.axis not in (None, weights.rank - 1) or min(x.rank, weights.rank) < 2:
            return self.matmul(x, weights, bias, activation=activation)
        stored, scale, zero = self.dynamic_quantize(x, -1)
        sums = self.integer_matmul(stored, weights, zero, given.zero_points)
        return self._rescaled(sums, scale, given, bias, activation)

    def dynamic_conv(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        activation: Activation = None,
        **window: Any,
    ) -> Tensor:
        """`conv` of floats and quantized weights, in integers: each image is quantized at run time."""
        x, weights = self.tensor(x), self.tensor(weights)
        given = weights.quantization
        if given is None or given.axis not in (None, 0):
            return self.conv(x, weights, bias, activation=activation, **window)
        x, op = self._padded_first(x, self._convolution(x, weights, **window), 0)
        stored, scale, zero = self.dynamic_quantize(x, range(1, x.rank))
        sums = self._integer_conv(op, stored, weights, zero, self.constant(given.zero_points, INT32))
        return self._rescaled(sums, scale, given, bias, activation)
