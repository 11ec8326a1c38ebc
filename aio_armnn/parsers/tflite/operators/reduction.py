"""Pooling, reductions and normalisation."""

from functools import partial
from typing import Any, Literal

from aio_armnn import dims
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import INT64

_Pooling = Literal["max", "mean", "l2"]


def pool(reduction: _Pooling, node: Node) -> Tensor:
    size = node.option("FilterHeight"), node.option("FilterWidth")
    strides = node.option("StrideH"), node.option("StrideW")
    return node.net.pool(
        reduction, node[0], size, strides=strides, padding=node.padding, activation=node.activation
    )


def pool_3d(reduction: _Pooling, node: Node) -> Tensor:
    """A custom operator, with TensorFlow's attributes."""
    options = node.operator.custom_options()
    complete = {"ksize", "strides", "padding"} <= set(options) and options.get("data_format") == "NDHWC"
    require(complete, f"expected ksize, strides, padding and the data_format NDHWC, got {options}")
    size, strides, padding = options["ksize"][1:-1], options["strides"][1:-1], str(options["padding"])
    return node.net.pool(reduction, node[0], size, strides=strides, padding=padding.lower())


def reduce(reduction: Any, node: Node) -> Tensor:
    axes, keepdims = node.integers(1), node.option("KeepDims")
    return node.net.reduce(reduction, node[0], axes, keepdims=keepdims, quantization=node.quantization)


def mean(node: Node) -> Tensor:
    """That of plain integers is rounded towards zero."""
    net, x = node.net, node[0]
    if x.dtype.kind == "f" or x.quantization:
        return reduce("mean", node)
    axes = list({as_axis(axis, x.rank) for axis in node.integers(1)})
    total = net.reduce("sum", net.cast(x, INT64), axes, keepdims=node.option("KeepDims"))
    count = node.conversion.sizes.tensor(dims.product(x.shape[axis] for axis in axes), INT64)
    return net.cast(net.div(total, count), x.dtype)


def cumulative_sum(node: Node) -> Tensor:
    exclusive, reverse = node.option("Exclusive"), node.option("Reverse")
    return node.net.cumulative("sum", node[0], node.integer(1), exclusive=exclusive, reverse=reverse)


def softmax(node: Node) -> Tensor:
    x, beta = node[0], node.option("Beta")
    if node.quantization is None or node.dtype == x.dtype:
        return node.net.softmax(x, beta=beta, quantization=node.quantization)
    return node.net.quantize(node.net.softmax(x, beta=beta), node.quantization, node.dtype)


def local_response_norm(node: Node) -> Tensor:
    radius, alpha, beta, bias = map(node.option, ("Radius", "Alpha", "Beta", "Bias"))
    return node.net.local_response_norm(node[0], 2 * radius + 1, alpha=alpha, beta=beta, bias=bias)


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": partial(pool, "mean"),
    "MAX_POOL_2D": partial(pool, "max"),
    "L2_POOL_2D": partial(pool, "l2"),
    "custom AveragePool3D": partial(pool_3d, "mean"),
    "custom MaxPool3D": partial(pool_3d, "max"),
    "MEAN": mean,
    "SUM": partial(reduce, "sum"),
    **{f"REDUCE_{name.upper()}": partial(reduce, name) for name in ("max", "min", "prod", "any", "all")},
    "CUMSUM": cumulative_sum,
    "SOFTMAX": softmax,
    "LOG_SOFTMAX": lambda node: node.net.log_softmax(node[0], quantization=node.quantization),
    "L2_NORMALIZATION": lambda node: node.net.l2_normalize(node[0], **node.stored),
    "LOCAL_RESPONSE_NORMALIZATION": local_response_norm,
}
