"""The `com.microsoft` operators that ONNX Runtime's quantizers write."""

from dataclasses import replace
from typing import Any

import numpy as np

from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.operators import spatial
from aio_armnn.parsers.onnx.operators.quantized import dequantize, integer_bias, stored_like
from aio_armnn.parsers.onnx.operators.recurrent import recurrent
from aio_armnn.tensor import FLOAT32, UINT8


def _named(*names: str) -> list[str]:
    return [f"com.microsoft.{name}" for name in names]


def _real(node: Node, *inputs: Any) -> list[Tensor]:
    """Inputs come in threes: integers, scale, zero point."""
    return [dequantize(node, *inputs[start : start + 3]) for start in range(0, len(inputs), 3)]


_UNARY = ("AveragePool", "GlobalAveragePool", "LeakyRelu", "ReduceMean", "Sigmoid", "Softmax")


@converts(*_named(*(f"QLinear{name}" for name in (*_UNARY, "Add", "Mul"))))
def qlinear(node: Node, *inputs: Any, channels_last: int = 0, opset: int = 13, **attributes: Any) -> Tensor:
    operator = node.operator.removeprefix("com.microsoft.QLinear")
    count = 3 if operator in _UNARY else 6
    operands, (scale, zero, *_) = _real(node, *inputs[:count]), (*inputs[count:], None)
    operands = [spatial.channels_first(node, x) if channels_last else x for x in operands]
    y = stored_like(
        node, replace(node, opset=opset).convert(operator, *operands, **attributes), scale, zero, inputs[0]
    )
    return spatial.channels_last(node, y) if channels_last else y


@converts(*_named("QLinearConcat"))
def qlinear_concat(node: Node, scale: Tensor, zero: Tensor, *inputs: Tensor, axis: int) -> Tensor:
    return stored_like(node, node.convert("Concat", *_real(node, *inputs), axis=axis), scale, zero, inputs[0])


@converts(*_named("QLinearWhere"))
def qlinear_where(node: Node, condition: Tensor, *inputs: Tensor) -> Tensor:
    y = node.convert("Where", condition, *_real(node, *inputs[:6]))
    return stored_like(node, y, inputs[6], inputs[7], inputs[0])


@converts(*_named("QGemm"))
def qgemm(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    c: Tensor | None = None,
    scale: Tensor | None = None,
    zero: Tensor | None = None,
    alpha: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    operands = (
        dequantize(node, a, a_scale, a_zero),
        dequantize(node, b, b_scale, b_zero, axis=0 if transB else 1),
    )
    if c is not None:
        c = node.net.broadcast_to(c, (*c.shape[:-1], b.shape[0 if transB else 1]))
    bias = integer_bias(node, c, a_scale, b_scale)
    y = node.convert("Gemm", *operands, bias, alpha=alpha, beta=alpha, transA=transA, transB=transB)
    return y if scale is None else stored_like(node, y, scale, zero, a)


@converts(*_named("MatMulIntegerToFloat"))
def matmul_to_float(
    node: Node,
    a: Tensor,
    b: Tensor,
    a_scale: Tensor,
    b_scale: Tensor,
    a_zero: Tensor | None = None,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    net = node.net
    sums = net.cast(node.convert("MatMulInteger", a, b, a_zero, b_zero), FLOAT32)
    y = net.mul(sums, net.mul(a_scale, b_scale))
    return y if bias is None else net.add(y, bias)


@converts(*_named("DynamicQuantizeMatMul"))
def dynamic_matmul(
    node: Node,
    a: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor | None = None,
    bias: Tensor | None = None,
) -> Tensor:
    steps, a_scale, a_zero = node.net.dynamic_quantize(a)
    return matmul_to_float(node, steps, b, a_scale, b_scale, a_zero, b_zero, bias)


@converts(*_named("DynamicQuantizeLSTM"))
def dynamic_lstm(node: Node, x: Tensor, *inputs: Any, **attributes: Any) -> list[Tensor]:
    """The weights are dequantized once, which is nearer the float result than quantizing each step."""
    net = node.net

    def matrices(weights: Tensor, *parameters: Tensor) -> Tensor:
        scale, zero = (net.reshape(p, (weights.shape[0], 1, -1)) for p in parameters)
        return net.transpose(net.dequantize(dequantize(node, weights, scale, zero)), (0, 2, 1))

    both = matrices(inputs[0], *inputs[7:9]), matrices(inputs[1], *inputs[9:11])
    return recurrent(replace(node, operator="LSTM"), x, *both, *inputs[2:7], **attributes)


@converts(*_named("MatMulNBits"))
def matmul_in_blocks(
    node: Node,
    a: Tensor,
    b: Tensor,
    scales: Tensor,
    zeros: Tensor | None = None,
    groups: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    K: int,
    N: int,
    block_size: int,
    bits: int = 4,
    accuracy_level: int = 0,
) -> Tensor:
    """Each column's weights are packed, low bits first, with a scale for each block of them."""
    if groups is not None:
        raise UnsupportedError("reordered groups are not supported: quantize without activation order")
    require(bits in (2, 4, 8), f"expected 2, 4 or 8 bits, got {bits}")

    def per_column(packed: Tensor) -> np.ndarray:
        values = node.array(packed, "weights").reshape(N, -1)
        if values.dtype == UINT8:
            values = (values[..., None] >> np.arange(0, 8, bits, dtype=UINT8)) & (2**bits - 1)
        return values.reshape(N, -1).astype(FLOAT32)

    block = np.arange(K) // block_size
    origin = 2 ** (bits - 1) if zeros is None else per_column(zeros)[:, block]
    return node.net.fully_connected(a, (per_column(b)[:, :K] - origin) * per_column(scales)[:, block], bias)


@converts(*_named("Gelu"))
def gelu(node: Node, x: Tensor) -> Tensor:
    return node.convert("Gelu", x)
