"""Convolution and pooling. ONNX has channels first; the optimizer cancels the transposes made here."""

from collections.abc import Sequence
from typing import Any

from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, choice, converts


def channels_last(node: Node, x: Tensor) -> Tensor:
    return node.net.transpose(x, (0, *range(2, x.rank), 1)) if x.rank > 2 else x


def channels_first(node: Node, x: Tensor) -> Tensor:
    return node.net.transpose(x, (0, x.rank - 1, *range(1, x.rank - 1))) if x.rank > 2 else x


def pairs(pads: Sequence[Any]) -> list[tuple[Any, Any]]:
    """ONNX lists all the beginnings, then all the ends."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def window(
    auto_pad: str = "NOTSET",
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
) -> dict[str, Any]:
    """The attributes of a sliding window, as `Network` takes them."""
    modes = {"NOTSET": pairs(pads) or 0, "VALID": 0, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
    padding = choice(auto_pad or "NOTSET", modes, "auto_pad")
    return {"padding": padding, "strides": strides or 1, "dilations": dilations or 1}


@converts("Conv")
def conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **frame: Any,
) -> Tensor:
    x, weights = channels_last(node, x), channels_last(node, weights)
    return channels_first(node, node.net.conv(x, weights, bias, groups=group, **window(**frame)))


@converts("MaxPool")
def max_pool(
    node: Node,
    x: Tensor,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    storage_order: int = 0,
    **frame: Any,
) -> Tensor:
    y = node.net.pool("max", channels_last(node, x), kernel_shape, ceil=bool(ceil_mode), **window(**frame))
    return channels_first(node, y)


@converts("GlobalAveragePool", "GlobalMaxPool")
def global_pool(node: Node, x: Tensor) -> Tensor:
    axes = range(1, x.rank - 1)
    if node.operator == "GlobalMaxPool":
        return channels_first(node, node.net.reduce("max", channels_last(node, x), axes, keepdims=True))
    return channels_first(node, node.net.reduce("mean", channels_last(node, x), axes, keepdims=True))
