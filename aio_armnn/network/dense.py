"""Convolutions and matrix products."""

from dataclasses import replace

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn.expressions import Expr, Formula
from aio_armnn.graph import Tensor
from aio_armnn.layers import Conv, Dense, Fused, MatMul
from aio_armnn.layers.base import require
from aio_armnn.layers.dense import sum_type
from aio_armnn.network.core import TensorLike
from aio_armnn.network.movement import MovementLayers
from aio_armnn.network.quantized import Activation, bounds, rounded
from aio_armnn.network.windows import PaddingLike, PerAxis, window
from aio_armnn.tensor import FLOAT32, Quantization


class DenseLayers(MovementLayers):
    def conv(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        strides: PerAxis = 1,
        padding: PaddingLike = "valid",
        dilations: PerAxis = 1,
        groups: int = 1,
        activation: Activation = None,
        quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """`x` is (batch, *spatial, channels) and `weights` are (outputs, *window, channels / groups).

        Depthwise convolution is `groups=channels`. With quantized operands, an integer bias counts in
        steps of the input's scale times the weights', and without `quantization` the result is float32.
        """
        x, weights = self.tensor(x), self.tensor(weights)
        op = self._convolution(x, weights, strides, padding, dilations, groups)
        return self._dense(op, x, weights, 0, bias, activation, quantization, dtype)

    def _convolution(
        self,
        x: Tensor,
        weights: Tensor,
        strides: PerAxis = 1,
        padding: PaddingLike = "valid",
        dilations: PerAxis = 1,
        groups: int = 1,
    ) -> Conv:
        size = [n for n in weights.shape[1:-1] if isinstance(n, int)]
        require(
            len(size) == x.rank - 2,
            f"expected weights (outputs, *window, inputs) for {x.shape}, got {weights.shape}",
        )
        return Conv(window(x.shape, size, strides, dilations, padding), int(groups))

    def matmul(
        self,
        a: TensorLike,
        b: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        activation: Activation = None,
        quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """`a @ b + bias`, as in NumPy."""
        a, b = self.tensor(a), self.tensor(b)
        left = self.reshape(a, (1, *a.shape)) if a.rank == 1 else a
        right = self.reshape(b, (*b.shape, 1)) if b.rank == 1 else b
        y = self._dense(MatMul(), left, right, right.rank - 1, bias, activation, quantization, dtype)
        if a.rank > 1 and b.rank > 1:
            return y
        return self.reshape(y, (*y.shape[:-2], *a.shape[-2:-1], *(y.shape[-1:] if b.rank > 1 else ())))

    def fully_connected(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        activation: Activation = None,
        quantization: Quantization | None = None,
        dtype: DTypeLike | None = None,
    ) -> Tensor:
        """`weights` are (outputs, inputs), and apply to the last axis of `x`."""
        matrix = self.transpose(weights, (1, 0))
        return self.matmul(x, matrix, bias, activation=activation, quantization=quantization, dtype=dtype)

    def _dense(
        self,
        op: Dense,
        x: Tensor,
        weights: Tensor,
        channel_axis: int,
        bias: "TensorLike | None",
        activation: Activation,
        quantization: Quantization | None,
        dtype: DTypeLike | None,
    ) -> Tensor:
        stored = np.dtype(dtype or (x.dtype if x.quantization else np.int8))
        xq, wq = x.quantization, weights.quantization
        if xq is None or wq is None or xq.axis is not None or wq.axis not in (None, channel_axis):
            x = self.dequantize(x)
            biases = [] if bias is None else [self.dequantize(self.tensor(bias, sum_type(x.dtype)))]
            y = self.apply(op, x, self.dequantize(weights), *biases)
            if activation is None and quantization is None:
                return y
            return self.elementwise(
                "identity", y, activation=activation, quantization=quantization, dtype=stored
            )

        total = sum_type(x.dtype)
        scales = np.float32(xq.scale) * np.array(wq.scales, FLOAT32)
        biases = [] if bias is None else [self._integer_bias(self.tensor(bias), scales, total)]
        factors = scales if quantization is None else scales / np.float32(quantization.scale)
        operands = [] if wq.axis is None else [self.constant(factors)]

        def epilogue(sums: Expr, factor: Expr | float = factors[0]) -> Expr:
            y = sums.cast(FLOAT32) * factor
            return (
                y.clip(*bounds(activation))
                if quantization is None
                else rounded(y, quantization, stored, activation)
            )

        zeros = wq.zero_points if len(set(wq.zero_points)) > 1 else wq.zero_points[:1]
        head = replace(op, input_zero=xq.zero_point, weight_zeros=zeros)
        fused = Fused(head, Formula.trace(epilogue, total, *(operand.dtype for operand in operands)))
        return self.apply(fused, x, weights, *biases, *operands, quantization=quantization)

    def _integer_bias(self, bias: Tensor, scales: np.ndarray, dtype: np.dtype) -> Tensor:
        if bias.dtype.kind != "f":
            return self.cast(bias, dtype)
        steps = self.elementwise(lambda real, scale: (real / scale).math("round"), bias, scales)
        return self.cast(steps, dtype)
