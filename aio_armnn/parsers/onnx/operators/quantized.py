"""Quantization. A QLinear operator is its float namesake between DequantizeLinear and QuantizeLinear."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from aio_armnn.expressions import Expr
from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.network.quantized import centred
from aio_armnn.parsers.onnx.node import Node, Stored, converts
from aio_armnn.parsers.onnx.tensors import numpy_type
from aio_armnn.tensor import FLOAT32, INT32, UINT8, Quantization

_FOUR_BITS: dict[int, tuple[int, int]] = {
    TensorProto.INT4: (-8, 7),
    TensorProto.UINT4: (0, 15),
}  # held in bytes


def _constant(scale: Tensor, zero: Tensor | None, axis: int, block_size: int) -> Quantization | None:
    """The quantization that a tensor can be labelled with, if these are such."""
    zeros = 0 if zero is None else zero.value
    if scale.value is None or zeros is None or block_size or scale.rank > 1:
        return None
    return (
        Quantization(scale.value, zeros, axis) if ((scale.value > 0) & (scale.value < np.inf)).all() else None
    )


def _spread(node: Node, x: Tensor, parameter: Tensor | None, axis: int, block_size: int) -> Tensor:
    """Scales or zero points, shaped to broadcast over `x`."""
    net = node.net
    if parameter is None:
        return net.constant(0, INT32)
    if all(size == 1 for size in parameter.shape):
        return net.reshape(parameter, ())
    if block_size:
        return net.gather(parameter, net.div(net.iota(x.shape[axis]), block_size), axis)
    return node.along(parameter, as_axis(axis, x.rank), x.rank) if parameter.rank == 1 else parameter


@converts("DequantizeLinear", "com.microsoft.DequantizeLinear")
def dequantize(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Tensor:
    if quantization := _constant(scale, zero, axis, block_size):
        source = node.shared.labelled.get(x)
        return (
            source
            if source and source.quantization == quantization
            else node.net.reinterpret(x, quantization)
        )
    parameters = (_spread(node, x, parameter, axis, block_size) for parameter in (scale, zero))
    return node.net.formula(lambda q, step, origin: centred(q, origin) * step.cast(FLOAT32), x, *parameters)


@converts("QuantizeLinear", "com.microsoft.QuantizeLinear", quantized="computes")
def quantize(
    node: Node,
    x: Tensor,
    scale: Tensor,
    zero: Tensor | None = None,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    saturate: int = 1,
    precision: int = 0,
) -> Tensor:
    net = node.net
    dtype = zero.dtype if zero else numpy_type(output_dtype) if output_dtype else UINT8
    narrow = _FOUR_BITS.get(node.shared.declared.get(zero or scale, 0))
    quantization = _constant(scale, zero, axis, block_size)
    if quantization and quantization.axis is None and not narrow and dtype.itemsize <= 2 and x.value is None:
        rebuild = node.shared.rebuilders.get(x)
        y = net.quantize(rebuild(Stored(quantization, dtype)) if rebuild else x, quantization, dtype)
        bare = node.net.reinterpret(y, None)
        node.shared.labelled[bare] = y
        return bare
    low, high = narrow or (np.iinfo(dtype).min, np.iinfo(dtype).max)

    def store(real: Expr, step: Expr, origin: Expr) -> Expr:
        steps = (real.cast(FLOAT32) / step.cast(FLOAT32)).math("round") + origin.cast(FLOAT32)
        return steps.clip(low, high).cast(dtype)

    parameters = (_spread(node, x, parameter, axis, block_size) for parameter in (scale, zero))
    return net.formula(store, net.dequantize(x), *parameters)


@converts("DynamicQuantizeLinear")
def dynamic_quantize(node: Node, x: Tensor) -> Sequence[Tensor]:
    y, scale, zero = node.net.dynamic_quantize(x)
    return y, node.net.reshape(scale, ()), node.net.reshape(zero, ())


def stored_like(node: Node, y: Tensor, scale: Tensor, zero: Tensor | None, like: Tensor) -> Tensor:
    """The result of a QLinear operator; without a zero point it has its input's type."""
    return node.convert("QuantizeLinear", y, scale, zero or node.net.constant(0, like.dtype))


def integer_bias(node: Node, bias: Tensor | None, x_scale: Tensor, weight_scale: Tensor) -> Tensor | None:
    return bias and dequantize(node, bias, node.net.mul(x_scale, weight_scale), axis=-1)


@converts("QLinearConv")
def qlinear_conv(
    node: Node,
    x: Tensor,
    x_scale: Tensor,
    x_zero: Tensor,
    weights: Tensor,
    weight_scale: Tensor,
    weight_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
    bias: Tensor | None = None,
    **attributes: Any,
) -> Tensor:
    operands = (
        dequantize(node, x, x_scale, x_zero),
        dequantize(node, weights, weight_scale, weight_zero, axis=0),
    )
    y = node.convert("Conv", *operands, integer_bias(node, bias, x_scale, weight_scale), **attributes)
    return stored_like(node, y, scale, zero, x)


@converts("QLinearMatMul")
def qlinear_matmul(
    node: Node,
    a: Tensor,
    a_scale: Tensor,
    a_zero: Tensor,
    b: Tensor,
    b_scale: Tensor,
    b_zero: Tensor,
    scale: Tensor,
    zero: Tensor,
) -> Tensor:
    operands = dequantize(node, a, a_scale, a_zero, axis=-2), dequantize(node, b, b_scale, b_zero, axis=-1)
    return node.convert("QuantizeLinear", node.convert("MatMul", *operands), scale, zero, axis=-2)
