"""Operators that read images at computed positions: one gather of all the taps, then a weighted sum."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import Expr, where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.onnx.node import Node, choice, converts
from aio_armnn.parsers.onnx.operators.spatial import channels_first, channels_last, window
from aio_armnn.tensor import INT64


class Taps(NamedTuple):
    """Along one axis of an image, what each sample reads. The last axis of both tensors is the taps."""

    places: Tensor
    weights: Tensor


def _cubic(distance: Expr, a: float = -0.75) -> Expr:
    near = (distance * (a + 2) - (a + 3)) * distance * distance + 1
    return where(distance <= 1, near, (((distance - 5) * distance + 8) * distance - 4) * a)


# The taps' offsets from the position before, and their weight at a distance.
_KERNELS: dict[str, tuple[range, Callable[[Expr], Expr]]] = {
    "nearest": (range(1), lambda distance: 1 - distance),
    "linear": (range(2), lambda distance: 1 - distance),
    "cubic": (range(-1, 3), _cubic),
}


def _taps(
    node: Node,
    position: Tensor,
    size: Dim,
    mode: str = "linear",
    fold: Callable[[Expr, Expr], Expr] | None = None,
) -> Taps:
    """`fold` brings a tap that is outside the image back in; without it such a tap counts as zero."""
    offsets, weight = _KERNELS[mode]

    def place(at: Expr, offset: Expr, n: Expr) -> Expr:
        unfolded = at.math("floor") + offset
        return fold(unfolded, n) if fold else unfolded

    def index(at: Expr, offset: Expr, n: Expr) -> Expr:
        return place(at, offset, n).cast(INT64).maximum(0).minimum(n.cast(INT64) - 1)

    def weigh(at: Expr, offset: Expr, n: Expr) -> Expr:
        inside = (place(at, offset, n) >= 0) & (place(at, offset, n) < n)
        return where(inside, weight(abs(at - at.math("floor") - offset)), 0)

    net = node.net
    position = net.elementwise("round", position) if mode == "nearest" else position
    operands = (
        net.expand_dims(position, -1),
        net.constant(offsets, position.dtype),
        node.sizes(size, position.dtype),
    )
    return Taps(net.elementwise(index, *operands), net.elementwise(weigh, *operands))


def _merge_last(node: Node, x: Tensor, count: int = 2) -> Tensor:
    return node.net.reshape(x, (*x.shape[:-count], dims.product(x.shape[-count:])))


def _weighted(node: Node, images: Tensor, which: Tensor, axes: Sequence[Taps]) -> Tensor:
    """(*samples, taps, channels), from channels-last images and `which` image each sample reads."""
    net = node.net
    places, weights = net.expand_dims(which, -1), net.constant([1], axes[0].weights.dtype)
    for size, taps in zip(images.shape[1:-1], axes, strict=True):
        rows = net.expand_dims(net.mul(places, node.sizes(size)), -1)
        places = _merge_last(node, net.add(rows, net.expand_dims(taps.places, -2)))
        weights = _merge_last(node, net.mul(net.expand_dims(weights, -1), net.expand_dims(taps.weights, -2)))
    pixels = net.reshape(images, (dims.product(images.shape[:-1]), images.shape[-1]))
    return net.mul(net.cast(net.gather(pixels, places), weights.dtype), net.expand_dims(weights, -1))


@converts("GridSample")
def grid_sample(
    node: Node,
    x: Tensor,
    grid: Tensor,
    mode: str = "linear",
    padding_mode: str = "zeros",
    align_corners: int = 0,
) -> Tensor:
    net = node.net
    mode = choice(mode.removeprefix("bi"), {name: name for name in _KERNELS}, "mode")
    margin = 0 if align_corners else 0.5  # from the middle of the outermost pixel to where -1 and 1 lie

    def clamp(at: Expr, n: Expr) -> Expr:
        return at.maximum(0).minimum(n - 1)

    def reflect(at: Expr, n: Expr) -> Expr:
        extent = n - 1 + 2 * margin
        phase = abs(at + margin).remainder(2 * extent)
        return clamp(where(extent > 0, phase.minimum(2 * extent - phase) - margin, 0), n)

    fold = choice(padding_mode, {"zeros": None, "border": clamp, "reflection": reflect}, "padding_mode")

    def pixel(unit: Expr, n: Expr) -> Expr:
        at = (unit + 1) / 2 * (n - 1) if align_corners else ((unit + 1) * n - 1) / 2
        return fold(at, n) if fold and mode != "cubic" else at

    axes = [
        _taps(node, net.elementwise(pixel, unit, node.sizes(size, grid.dtype)), size, mode, fold)
        for unit, size in zip(reversed(net.unstack(grid, -1)), x.shape[2:], strict=True)
    ]
    taps = _weighted(node, channels_last(node, x), node.positions(grid.shape[:-1], 0), axes)
    return channels_first(node, net.cast(net.reduce("sum", taps, -2), x.dtype))


@converts("AffineGrid")
def affine_grid(node: Node, theta: Tensor, size: Tensor, align_corners: int = 0) -> Tensor:
    net, sizes = node.net, node.dims(size)[2:]

    def unit(index: Expr, n: Expr) -> Expr:
        return 2 * index / (n - 1).maximum(1) - 1 if align_corners else (2 * index + 1) / n - 1

    *columns, grid = (net.expand_dims(column, range(1, len(sizes) + 1)) for column in net.unstack(theta, -1))
    for axis, (column, n) in enumerate(zip(reversed(columns), sizes, strict=True)):
        place = net.elementwise(unit, net.iota(n, theta.dtype), node.sizes(n, theta.dtype))
        grid = net.add(grid, net.mul(column, node.along(place, axis, len(sizes) + 1)))
    return grid


@converts("RoiAlign")
def roi_align(
    node: Node,
    x: Tensor,
    rois: Tensor,
    which: Tensor,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1.0,
    coordinate_transformation_mode: str | None = None,
) -> Tensor:
    net = node.net
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0, None: 0.5 if node.opset >= 16 else 0}
    shift = choice(coordinate_transformation_mode, shifts, "coordinate_transformation_mode")
    reduction = choice(mode, {"avg": "sum", "max": "max"}, "mode")
    corners = net.elementwise(lambda corner: corner * spatial_scale - shift, net.expand_dims(rois, (1, 2)))
    left, top, right, bottom = net.unstack(corners, -1)

    def axis(start: Tensor, end: Tensor, bins: int, size: Dim) -> Taps:
        """(regions, bins, samples * 2). Regions with fewer samples repeat their last one."""
        width = net.elementwise(lambda a, b: (b - a if shift else (b - a).maximum(1)) / bins, start, end)
        count = net.elementwise(lambda w: w.like(sampling_ratio or w.math("ceil").maximum(0)), width)
        most = sampling_ratio or dims.maximum(node.dim(net.relu(net.reduce("max", count))), 1)
        number, length = net.iota(most, x.dtype), node.sizes(size, x.dtype)
        position = net.elementwise(
            lambda a, w, n, b, i: a + b * w + (i.minimum(n - 1) + 0.5) * w / n.maximum(1),
            *(start, width, count, net.constant(np.arange(bins)[:, None], x.dtype), number),
        )

        def share(at: Expr, i: Expr, n: Expr, limit: Expr) -> Expr:
            part = where(i < n, 1 / n, 0) if mode == "avg" else n.minimum(1)
            return where((at >= -1) & (at <= limit), part, 0)

        taps = _taps(
            node, net.elementwise(lambda at, n: at.maximum(0).minimum(n - 1), position, length), size
        )
        shares = net.expand_dims(net.elementwise(share, position, number, count, length), -1)
        return Taps(_merge_last(node, taps.places), _merge_last(node, net.mul(taps.weights, shares)))

    rows, columns = axis(top, bottom, output_height, x.shape[2]), axis(left, right, output_width, x.shape[3])
    return _pool_regions(node, x, node.along(which, 0, 3), rows, columns, reduction)


@converts("MaxRoiPool")
def max_roi_pool(
    node: Node, x: Tensor, rois: Tensor, pooled_shape: Sequence[int], spatial_scale: float = 1.0
) -> Tensor:
    net = node.net
    which, *corners = net.unstack(net.expand_dims(rois, (1, 2)), -1)

    def pixel(corner: Expr) -> Expr:
        """Halves round away from zero."""
        steps = (abs(corner * spatial_scale) + 0.5).math("floor")
        return where(corner < 0, -steps, steps)

    def axis(start: Tensor, end: Tensor, bins: int, size: Dim) -> Taps:
        """(regions, bins, pixels). Smaller bins repeat their last pixel, and empty ones weigh nothing."""

        def edge(a: Expr, b: Expr, number: Expr, n: Expr, rounding: str) -> Expr:
            width = (pixel(b) - pixel(a) + 1).maximum(1) / bins
            return ((number * width).math(rounding) + pixel(a)).maximum(0).minimum(n).cast(INT64)

        numbers, length = np.arange(bins, dtype=x.dtype)[:, None], node.sizes(size, x.dtype)
        low = net.elementwise(edge, start, end, numbers, length, rounding="floor")
        high = net.elementwise(edge, start, end, numbers + 1, length, rounding="ceil")
        most = dims.maximum(node.dim(net.relu(net.reduce("max", net.sub(high, low)))), 1)
        places = net.elementwise(lambda a, b, i: (a + i).minimum(b - 1).maximum(0), low, high, net.iota(most))
        filled = net.cast(net.elementwise("less", low, high), x.dtype)
        return Taps(places, net.broadcast_to(filled, places.shape))

    left, top, right, bottom = corners
    rows, columns = (
        axis(top, bottom, pooled_shape[0], x.shape[2]),
        axis(left, right, pooled_shape[1], x.shape[3]),
    )
    return _pool_regions(node, x, net.cast(which, INT64), rows, columns, "max")


def _pool_regions(node: Node, x: Tensor, which: Tensor, rows: Taps, columns: Taps, reduction: Any) -> Tensor:
    net = node.net
    axes = [Taps(*(net.expand_dims(t, axis) for t in taps)) for taps, axis in ((rows, 2), (columns, 1))]
    return channels_first(
        node, net.reduce(reduction, _weighted(node, channels_last(node, x), which, axes), -2)
    )


@converts("DeformConv")
def deform_conv(
    node: Node,
    x: Tensor,
    weights: Tensor,
    offsets: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    group: int = 1,
    offset_group: int = 1,
    kernel_shape: Sequence[int] = (),
    **attributes: Any,
) -> Tensor:
    """Sample every tap of every window, then convolve those columns with a window of one."""
    net, (batch, channels, *sizes), rank = node.net, x.shape, x.rank - 2
    frame = window((batch, *sizes, channels), weights.shape[2:], **attributes)
    counts, area = frame.output((batch, *sizes, channels)), math.prod(frame.size)
    require(
        channels % offset_group == 0, f"expected {offset_group} offset groups to divide {channels} channels"
    )
    samples = (batch, *counts, offset_group, area)
    shifts = net.unstack(net.reshape(channels_last(node, offsets), (*samples, rank)), -1)
    axes = []
    for axis, taps in enumerate(np.indices(frame.size).reshape(rank, area)):
        corner = net.mul(node.positions(samples, axis + 1), frame.strides[axis])
        regular = net.add(corner, taps * frame.dilations[axis] - dims.fixed(frame.padding[axis])[0])
        axes.append(_taps(node, net.add(net.cast(regular, x.dtype), shifts[axis]), sizes[axis]))
    images = channels_last(node, net.reshape(x, (batch * offset_group, channels // offset_group, *sizes)))
    which = net.reshape(net.iota(batch * offset_group), (batch, *[1] * rank, offset_group, 1))
    seen = net.reduce("sum", _weighted(node, images, which, axes), -2)
    if mask is not None:
        seen = net.mul(seen, net.reshape(channels_last(node, mask), (*samples, 1)))
    columns = _merge_last(node, net.transpose(seen, (*range(rank + 2), -1, -2)), 3)
    kernel = net.reshape(weights, (weights.shape[0], *[1] * rank, weights.shape[1] * area))
    return channels_first(node, net.conv(columns, kernel, bias, groups=group))
