"""Convolution and pooling. ONNX has channels first; the optimizer cancels the transposes made here."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers import Window
from aio_armnn.layers.base import require
from aio_armnn.network import windows
from aio_armnn.parsers.onnx.node import Node, choice, converts
from aio_armnn.parsers.onnx.operators.dense import with_bias
from aio_armnn.parsers.onnx.operators.selection import flat

T = TypeVar("T")


def channels_last(node: Node, x: Tensor) -> Tensor:
    return node.net.transpose(x, (0, *range(2, x.rank), 1)) if x.rank > 2 else x


def channels_first(node: Node, x: Tensor) -> Tensor:
    return node.net.transpose(x, (0, x.rank - 1, *range(1, x.rank - 1))) if x.rank > 2 else x


def pairs(pads: Sequence[T]) -> list[tuple[T, T]]:
    """ONNX lists all the beginnings, then all the ends."""
    return list(zip(pads[: len(pads) // 2], pads[len(pads) // 2 :], strict=True))


def sliding(
    auto_pad: str = "NOTSET",
    pads: Sequence[int] = (),
    strides: Sequence[int] = (),
    dilations: Sequence[int] = (),
) -> dict[str, Any]:
    """The attributes of a sliding window, as `Network` takes them."""
    modes = {"NOTSET": pairs(pads) or 0, "VALID": 0, "SAME_UPPER": "same", "SAME_LOWER": "same_lower"}
    padding = choice(auto_pad or "NOTSET", modes, "auto_pad")
    return {"padding": padding, "strides": strides or 1, "dilations": dilations or 1}


def window(shape: Sequence[Dim], size: Sequence[Dim], **frame: Any) -> Window:
    """The window over a channels-last `shape`."""
    require(dims.is_fixed(size), f"expected a window of a fixed size, got {tuple(size)}")
    return windows.window(tuple(shape), dims.fixed(tuple(size)), **sliding(**frame))


@converts("Conv", quantized="computes")
def conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **frame: Any,
) -> Tensor:
    layer = partial(node.net.conv, groups=group, **sliding(**frame))
    return channels_first(
        node, with_bias(node, layer, channels_last(node, x), channels_last(node, weights), bias)
    )


@converts("ConvInteger")
def conv_integer(
    node: Node,
    x: Tensor,
    weights: Tensor,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    **frame: Any,
) -> Tensor:
    x, weights = channels_last(node, x), channels_last(node, weights)
    y = node.net.integer_conv(x, weights, x_zero or 0, weight_zero or 0, groups=group, **sliding(**frame))
    return channels_first(node, y)


@converts("ConvTranspose", quantized="computes")
def conv_transpose(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    group: int = 1,
    kernel_shape: Sequence[int] = (),
    auto_pad: str = "NOTSET",
    output_padding: Sequence[int] = (),
    output_shape: Sequence[int] = (),
    **frame: Any,
) -> Tensor:
    net, x, rank = node.net, channels_last(node, x), x.rank - 2
    inputs, outputs, *size = weights.shape
    if group == 1:
        weights = net.transpose(weights, (1, *range(2, rank + 2), 0))
    else:
        whole = (
            net.dequantize(weights)
            if weights.quantization and weights.quantization.axis is not None
            else weights
        )
        grouped = net.reshape(whole, (group, inputs // group, outputs, *size))
        moved = net.transpose(grouped, (0, *range(2, rank + 3), 1))
        weights = net.reshape(moved, (group * outputs, *size, inputs // group))
    shape = window(x.shape, size, **frame)
    padding = []
    for axis, (before, after) in enumerate(shape.padding):
        extra = output_padding[axis] if output_padding else 0
        if output_shape or auto_pad.startswith("SAME"):
            length, stride = x.shape[axis + 1], shape.strides[axis]
            wanted = output_shape[axis - rank] if output_shape else length * stride
            excess = (length - 1) * stride + shape.spans[axis] + extra - wanted
            before = (dims.maximum(excess, 0) + (auto_pad != "SAME_UPPER")) // 2
            after = excess - before
        padding.append((before, after - extra))
    options: dict[str, Any] = {"strides": shape.strides, "dilations": shape.dilations, "padding": padding}
    layer: Callable[..., Tensor] = partial(net.conv_transpose, groups=group, **options)
    return channels_first(node, with_bias(node, layer, x, weights, bias))


@converts("MaxPool", quantized="moves")
def max_pool(
    node: Node,
    x: Tensor,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    storage_order: int = 0,
    **frame: Any,
) -> list[Tensor]:
    net, image = node.net, channels_last(node, x)
    y = net.pool("max", image, kernel_shape, ceil=bool(ceil_mode), **sliding(**frame))
    if not node.wants(1):
        return [channels_first(node, y)]
    see = partial(_patches, node, window(image.shape, kernel_shape, **frame), y.shape[1:-1])
    count, taps = dims.product(x.shape), range(2, 2 * x.rank - 2, 2)
    places, nowhere = net.reshape(net.iota(count), x.shape), np.iinfo(np.int64).max
    hits = net.elementwise(
        lambda value, best, place: where(value.equals(best) | ~value.equals(value), place, nowhere),
        see(image, 0),
        net.expand_dims(y, taps),
        see(channels_last(node, places), nowhere),
    )
    first = net.reduce("min", hits, taps)
    if storage_order:  # the spatial axes count in column-major order
        backwards = net.reshape(places, (*x.shape[:2], *x.shape[:1:-1]))
        first = net.gather(flat(node, net.transpose(backwards, (0, 1, *range(x.rank - 1, 1, -1)))), first)
    return [channels_first(node, y), channels_first(node, first)]


def _patches(node: Node, frame: Window, counts: Sequence[Dim], x: Tensor, fill: Any) -> Tensor:
    """What each window sees: every spatial axis becomes two, the window's number and the place in it."""
    net = node.net
    # A last, partial window may reach up to a stride beyond the padding.
    sides = [
        (before, after + stride) for (before, after), stride in zip(frame.padding, frame.strides, strict=True)
    ]
    x = net.pad(x, [(0, 0), *sides, (0, 0)], value=fill)
    for axis in reversed(range(len(counts))):
        starts = net.expand_dims(net.mul(net.iota(counts[axis]), frame.strides[axis]), 1)
        x = net.gather(x, net.add(starts, np.arange(frame.size[axis]) * frame.dilations[axis]), axis + 1)
    return x


@converts("AveragePool", quantized="computes")
def average_pool(
    node: Node,
    x: Tensor,
    kernel_shape: Sequence[int],
    ceil_mode: int = 0,
    count_include_pad: int = 0,
    **frame: Any,
) -> Tensor:
    x, quantization = node.in_steps(x)
    options = {"ceil": bool(ceil_mode), "count_padding": bool(count_include_pad), **sliding(**frame)}
    y = node.net.pool("mean", channels_last(node, x), kernel_shape, quantization=quantization, **options)
    return channels_first(node, y)


def _lp_norm(node: Node, x: Tensor, p: float, total: Callable[[Tensor], Tensor]) -> Tensor:
    powers = node.net.elementwise(lambda value: abs(value) ** p, channels_last(node, x))
    return channels_first(node, node.net.elementwise(lambda value: value ** (1 / p), total(powers)))


@converts("LpPool")
def lp_pool(
    node: Node, x: Tensor, kernel_shape: Sequence[int], p: int = 2, ceil_mode: int = 0, **frame: Any
) -> Tensor:
    def total(powers: Tensor) -> Tensor:
        shape = node.net.pool("max", powers, kernel_shape, ceil=bool(ceil_mode), **sliding(**frame)).shape
        seen = _patches(node, window(powers.shape, kernel_shape, **frame), shape[1:-1], powers, 0)
        return node.net.reduce("sum", seen, range(2, seen.rank, 2))

    return _lp_norm(node, x, p, total)


@converts("GlobalLpPool")
def global_lp_pool(node: Node, x: Tensor, p: int = 2) -> Tensor:
    return _lp_norm(node, x, p, partial(node.net.reduce, "sum", axes=range(1, x.rank - 1), keepdims=True))


@converts("GlobalAveragePool", "GlobalMaxPool", quantized="computes")
def global_pool(node: Node, x: Tensor) -> Tensor:
    x, quantization = node.in_steps(x)
    reduction: Any = "max" if node.operator == "GlobalMaxPool" else "mean"
    axes = range(1, x.rank - 1)
    y = node.net.reduce(reduction, channels_last(node, x), axes, keepdims=True, quantization=quantization)
    return channels_first(node, y)


@converts("MaxUnpool")
def max_unpool(
    node: Node,
    x: Tensor,
    indices: Tensor,
    shape: Tensor | None = None,
    *,
    kernel_shape: Sequence[int],
    **frame: Any,
) -> Tensor:
    net = node.net
    pooled = window((1, *x.shape[2:], 1), kernel_shape, **frame)
    axes = zip(x.shape[2:], pooled.strides, pooled.size, pooled.padding, strict=True)
    natural = [*x.shape[:2], *((n - 1) * stride + size - sum(sides) for n, stride, size, sides in axes)]
    sizes = natural if shape is None else node.dims(shape)
    empty = net.fill((dims.product(sizes),), 0, x.dtype)
    return net.reshape(net.scatter_elements(empty, flat(node, indices), flat(node, x)), sizes)


@converts("Col2Im")
def col2im(node: Node, x: Tensor, image_shape: Tensor, block_shape: Tensor, **frame: Any) -> Tensor:
    net, sizes, block = node.net, node.dims(image_shape), node.ints(block_shape, "block_shape")
    pixels, image = dims.product(sizes), (1, *sizes, 1)
    shape = window(image, block, **frame)
    # What falls on the padding goes to one spare pixel at the end.
    seen = _patches(
        node, shape, shape.output(image), net.reshape(net.iota(pixels), image), node.sizes(pixels)
    )
    by_tap = net.transpose(seen, (*range(0, seen.rank, 2), *range(1, seen.rank, 2)))
    planes = (x.shape[0], x.shape[1] // math.prod(block))
    columns = net.reshape(x, (*planes, math.prod(block) * x.shape[2]))
    places = net.broadcast_to(flat(node, by_tap), columns.shape)
    total = net.scatter_elements(net.fill((*planes, pixels + 1), 0, x.dtype), places, columns, 2, "add")
    return net.reshape(net.slice_axis(total, 2, 0, pixels), (*planes, *sizes))
