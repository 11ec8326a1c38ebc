"""Normalisation and softmax."""

from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.operators.spatial import channels_first, channels_last


@converts("BatchNormalization")
def batch_norm(
    node: Node,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
) -> Tensor:
    y = node.net.batch_norm(channels_last(node, x), mean, variance, scale, offset, epsilon)
    return channels_first(node, y)
