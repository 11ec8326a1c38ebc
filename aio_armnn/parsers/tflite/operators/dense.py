"""Convolutions and matrix products."""

from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.node import Converter, Node


def _convolve(node: Node, weights: Tensor, axes: str) -> Tensor:
    x = node[0]
    depth, channels = weights.shape[-1:], x.shape[-1:]
    require(depth and channels and depth != (0,), f"weights {weights.shape} do not fit the input {x.shape}")
    groups = channels[0] // depth[0]
    require(isinstance(groups, int), f"expected a fixed number of channels, got {x.shape}")
    assert isinstance(groups, int)
    return node.net.conv(
        x,
        weights,
        node.optional(2),
        strides=[node.option(f"Stride{axis}") for axis in axes],
        dilations=[node.option(f"Dilation{axis}Factor") for axis in axes],
        padding=node.padding,
        groups=groups,
        **node.stored,
    )


def fully_connected(node: Node) -> Tensor:
    x, weights = node[0], node[1]
    require(weights.rank == 2, f"expected weights (outputs, inputs), got {weights.shape}")
    if not node.option("KeepNumDims") and (x.rank, x.shape[-1:]) != (2, weights.shape[1:]):
        x = node.net.reshape(x, (-1, weights.shape[1]))
    return node.net.fully_connected(x, weights, node.optional(2), **node.stored)


CONVERTERS: dict[str, Converter] = {
    "CONV_2D": lambda node: _convolve(node, node[1], "HW"),
    "DEPTHWISE_CONV_2D": lambda node: _convolve(node, node.net.transpose(node[1], (3, 1, 2, 0)), "HW"),
    "CONV_3D": lambda node: _convolve(node, node.net.transpose(node[1], (4, 0, 1, 2, 3)), "DHW"),
    "FULLY_CONNECTED": fully_connected,
}
