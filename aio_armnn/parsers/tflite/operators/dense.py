"""Convolutions and matrix products."""

from typing import Any

import numpy as np
from tflite import FullyConnectedOptionsWeightsFormat

from aio_armnn import dims
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.layers.window import same_padding
from aio_armnn.network import Network
from aio_armnn.parsers.tflite.node import Converter, Node

_MEDIAPIPE_SAME = 1


def _is_dynamic_range(x: Tensor, weights: Tensor) -> bool:
    """Float data and integer weights: the data is quantized during the call."""
    return x.dtype.kind == "f" and weights.quantization is not None


def _steps(node: Node, axes: str) -> dict[str, Any]:
    return {
        "strides": [node.option(f"Stride{axis}") for axis in axes],
        "dilations": [node.option(f"Dilation{axis}Factor", 1) for axis in axes],
    }


def _convolve(node: Node, weights: Tensor, axes: str) -> Tensor:
    x, bias = node[0], node.optional(2)
    groups = x.shape[-1] // weights.shape[-1]
    require(isinstance(groups, int), f"expected a fixed number of channels, got {x.shape}")
    options: dict[str, Any] = {"padding": node.padding, "groups": groups, **_steps(node, axes)}
    # A depthwise layer has too few products for each value to repay quantizing it.
    if not _is_dynamic_range(x, weights) or groups != 1:
        return node.net.conv(x, weights, bias, **options, **node.stored)
    if {*weights.shape[1:-1], *options["strides"]} == {1}:
        # As a matrix product, each pixel gets a scale of its own, which is several times more accurate.
        matrix = node.net.reshape(weights, (weights.shape[0], weights.shape[-1]))
        return _product(node, x, _swapped(node.net, matrix))
    return node.net.dynamic_conv(x, weights, bias, activation=node.activation, **options)


def _conv(order: tuple[int, ...] | None, axes: str) -> Converter:
    """`order` brings the file's weights to (outputs, *window, inputs)."""
    return lambda node: _convolve(node, _reordered(node, order), axes)


def _reordered(node: Node, order: tuple[int, ...] | None) -> Tensor:
    return node.net.transpose(node.weights(1), order) if order else node.weights(1)


def _conv_transpose(order: tuple[int, ...] | None, axes: str) -> Converter:
    def convert(node: Node) -> Tensor:
        size, weights, steps = node.sizes(0)[1:-1], _reordered(node, order), _steps(node, axes)
        spans = [(n - 1) * step + 1 for n, step in zip(weights.shape[1:-1], steps["dilations"], strict=True)]
        # The padding is that of the forward convolution, from this output to this input.
        same = list(map(same_padding, size, spans, steps["strides"]))
        padding = same if node.padding == "same" else "valid"
        return node.net.conv_transpose(
            node[2], weights, node.optional(3), padding=padding, output_size=size, **steps, **node.stored
        )

    return convert


def mediapipe_conv_transpose(node: Node) -> Tensor:
    """Its options are a C struct, and it works out the output's size itself."""
    x, weights = node[0], node[1]
    mode, stride_w, stride_h = np.frombuffer(node.operator.custom, "<i4", 3).tolist()
    padding = []
    for size, span, stride in zip(x.shape[1:-1], weights.shape[1:-1], (stride_h, stride_w), strict=True):
        total = dims.maximum(span - (size - 1) % stride - 1, 0) if mode == _MEDIAPIPE_SAME else 0
        padding.append((total // 2, total - total // 2))
    return node.net.conv_transpose(x, weights, node[2], strides=(stride_h, stride_w), padding=padding)


def _product(node: Node, a: Tensor, b: Tensor) -> Tensor:
    if _is_dynamic_range(a, b):
        return node.net.dynamic_matmul(a, b, node.optional(2), activation=node.activation)
    return node.net.matmul(a, b, node.optional(2), **node.stored)


def fully_connected(node: Node) -> Tensor:
    x, weights = node[0], node.weights(1)
    require(weights.rank == 2, f"expected weights (outputs, inputs), got {weights.shape}")
    if node.option("WeightsFormat") != FullyConnectedOptionsWeightsFormat.DEFAULT:
        raise UnsupportedError("expected plain weights, got shuffled ones: convert the model again")
    if not node.option("KeepNumDims") and (x.rank, x.shape[-1:]) != (2, weights.shape[1:]):
        x = node.net.reshape(x, (-1, weights.shape[1]))
    return _product(node, x, _swapped(node.net, weights))


def _swapped(net: Network, x: Tensor) -> Tensor:
    return net.transpose(x, (*range(x.rank - 2), -1, -2))


def batch_matmul(node: Node) -> Tensor:
    a = _swapped(node.net, node[0]) if node.option("AdjX") else node[0]
    b = _swapped(node.net, node[1]) if node.option("AdjY") else node[1]
    return _product(node, a, b)


CONVERTERS: dict[str, Converter] = {
    "CONV_2D": _conv(None, "HW"),
    "DEPTHWISE_CONV_2D": _conv((3, 1, 2, 0), "HW"),
    "CONV_3D": _conv((4, 0, 1, 2, 3), "DHW"),
    "TRANSPOSE_CONV": _conv_transpose(None, "HW"),
    "CONV_3D_TRANSPOSE": _conv_transpose((3, 0, 1, 2, 4), "DHW"),
    "custom Convolution2DTransposeBias": mediapipe_conv_transpose,
    "FULLY_CONNECTED": fully_connected,
    "BATCH_MATMUL": batch_matmul,
}
