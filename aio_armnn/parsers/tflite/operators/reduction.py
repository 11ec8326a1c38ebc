"""Pooling, reductions, softmax and resizing."""

from functools import partial
from typing import Literal

from aio_armnn.graph import Tensor
from aio_armnn.layers.reduction import Reduction
from aio_armnn.layers.resample import Coordinates
from aio_armnn.parsers.tflite.node import Converter, Node


def pool(reduction: Literal["max", "mean", "l2"], node: Node) -> Tensor:
    return node.net.pool(
        reduction,
        node[0],
        (node.option("FilterHeight"), node.option("FilterWidth")),
        strides=(node.option("StrideH"), node.option("StrideW")),
        padding=node.padding,
        activation=node.activation,
    )


def reduce(reduction: Reduction, node: Node) -> Tensor:
    keepdims = node.option("KeepDims")
    return node.net.reduce(
        reduction, node[0], node.integers(1), keepdims=keepdims, quantization=node.quantization
    )


def resize_bilinear(node: Node) -> Tensor:
    plain: Coordinates = "half_pixel" if node.option("HalfPixelCenters") else "asymmetric"
    return node.net.resize(
        node[0], node.sizes(1), coordinates="align_corners" if node.option("AlignCorners") else plain
    )


CONVERTERS: dict[str, Converter] = {
    "AVERAGE_POOL_2D": partial(pool, "mean"),
    "MAX_POOL_2D": partial(pool, "max"),
    "L2_POOL_2D": partial(pool, "l2"),
    "MEAN": partial(reduce, "mean"),
    "SOFTMAX": lambda node: node.net.softmax(
        node[0], beta=node.option("Beta"), quantization=node.quantization
    ),
    "RESIZE_BILINEAR": resize_bilinear,
}
