"""Resize and its forerunner, Upsample."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, Numbers, choice, converts
from aio_armnn.parsers.onnx.operators.spatial import channels_first, channels_last, pairs
from aio_armnn.tensor import INT64

_METHODS = {"nearest": "nearest", "linear": "linear", "bilinear": "linear", "cubic": "cubic"}
_NEAREST = {
    "floor": "floor",
    "ceil": "ceil",
    "round_prefer_floor": "half_down",
    "round_prefer_ceil": "half_up",
}
_SAME_NAME = ("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric")
_COORDINATES = {name: name for name in _SAME_NAME} | {"tf_crop_and_resize": "crop"}


@converts("Upsample", quantized="computes")
def upsample(node: Node, x: Tensor, scales: Numbers, mode: str = "nearest") -> Tensor:
    options: dict[str, Any] = {"coordinate_transformation_mode": "asymmetric", "mode": mode}
    if isinstance(scales, Tensor) and _is_computed(node, x, scales):
        if mode == "nearest":
            enlarges = node.net.elementwise("greater_equal", scales, 1)
            node.net.check(enlarges, "expected computed scales of 1 or more: export with opset 11 or later")
        return _resize(node, x, None, scales, nearest_mode="floor", **options)
    factors = node.array(scales, "scales")
    if mode == "nearest" and (factors < 1).any():  # before opset 11, positions round up on axes that shrink
        x = _resize(node, x, None, np.minimum(factors, 1).tolist(), nearest_mode="ceil", **options)
        factors = np.maximum(factors, 1)
    return _resize(node, x, None, factors.tolist(), nearest_mode="floor", **options)


@converts("Resize", quantized="computes")
def resize(node: Node, *inputs: Any, **attributes: Any) -> Tensor:
    return (upsample if node.opset < 11 else _resize)(node, *inputs, **attributes)


def _resize(
    node: Node,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Numbers | None = None,
    sizes: Tensor | None = None,
    *,
    mode: str = "nearest",
    axes: Sequence[int] = (),
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    keep_aspect_ratio_policy: str = "stretch",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    net = node.net
    chosen = [as_axis(axis, x.rank) for axis in axes or range(x.rank)]
    old = [x.shape[axis] for axis in chosen]
    factors: list[float] | None = None
    computed: Tensor | None = None
    by_scales = sizes is None or 0 in sizes.shape
    if by_scales and isinstance(scales, Tensor) and _is_computed(node, x, scales) and not (axes or antialias):
        computed, new = _computed(node, x, scales)
    elif sizes is None or by_scales:
        factors = [] if scales is None else node.array(scales, "scales").tolist()
        fits = len(factors) == len(old) and min(factors) > 0
        require(fits, f"expected sizes or {len(old)} positive scales, got {factors}")
        new = list(map(_scaled, old, factors))
    elif keep_aspect_ratio_policy == "stretch":
        new = node.dims(sizes)
        require(len(new) == len(old), f"expected {len(old)} sizes, got {new}")
    else:
        factors, new = _keeping_aspect(node.ints(sizes, "sizes"), old, keep_aspect_ratio_policy)
    if coordinate_transformation_mode == "tf_half_pixel_for_nn":
        coordinate_transformation_mode, nearest_mode = _without_shift(mode, nearest_mode)
    coordinates = choice(coordinate_transformation_mode, _COORDINATES, "coordinate_transformation_mode")
    crops = pairs(node.array(roi, "roi").tolist()) if roi and coordinates == "crop" else [(0, 1)] * len(old)
    changed = [
        i
        for i in range(len(old))
        if new[i] != old[i]
        or crops[i] != (0, 1)
        or (computed and i >= 2)
        or (factors is not None and factors[i] != 1)
    ]
    by_corners = coordinates in ("align_corners", "crop")  # whose ends meet, whatever the scale
    # An image goes channels-last, like its neighbours.
    image = x.rank > 2 and all(chosen[i] >= 2 for i in changed)
    x, quantization = node.in_steps(x)
    y = net.resize(
        channels_last(node, x) if image else x,
        [new[i] for i in changed],
        choice(mode, _METHODS, "mode"),
        axes=[chosen[i] - image for i in changed],
        coordinates=coordinates,
        nearest=choice(nearest_mode, _NEAREST, "nearest_mode"),
        scales=None if by_corners else [factors[i] for i in changed] if factors else computed,
        roi=[crops[i] for i in changed] if coordinates == "crop" else None,
        cubic_a=cubic_coeff_a,
        antialias=bool(antialias),
        exclude_outside=bool(exclude_outside),
        outside=extrapolation_value,
        quantization=quantization,
    )
    y = y if y.dtype == x.dtype else net.cast(y, x.dtype)
    return channels_first(node, y) if image else y


def _is_computed(node: Node, x: Tensor, scales: Tensor) -> bool:
    """Whether layers make the scales of an image. Those that come as an input may be for any axes."""
    return (
        scales.value is None
        and scales.shape == (x.rank,)
        and x.rank > 2
        and scales not in node.net.inputs.values()
    )


def _computed(node: Node, x: Tensor, scales: Tensor) -> tuple[Tensor, list[Dim]]:
    """The scales of the spatial axes, and the new shape. Later weights need the channels to stay fixed."""
    net = node.net
    leading, spatial = net.split(scales, (2, -1))
    net.check(net.elementwise("equal", leading, 1), "expected scales of 1 for the batch and the channels")
    sizes = net.formula(
        lambda n, scale: (n.cast(scale.dtype) * scale).cast(INT64), node.sizes(x.shape[2:]), spatial
    )
    return spatial, [*x.shape[:2], *net.measure(sizes, "expected positive scales")]


def _scaled(size: Dim, scale: float) -> Dim:
    """Rounded down from a float32 product, so 10 times 0.7 is 7, although that scale is stored a bit less."""
    if isinstance(size, int):
        return int(np.float32(size) * np.float32(scale))
    ratio = Fraction(scale).limit_denominator(10_000)
    return size * ratio.numerator // ratio.denominator


def _keeping_aspect(bounds: list[int], old: list[Dim], policy: str) -> tuple[list[float], list[Dim]]:
    if not dims.is_fixed(old):
        raise UnsupportedError(f"expected fixed sizes to keep the aspect ratio of, got {old}: export them so")
    pick = choice(policy, {"not_larger": min, "not_smaller": max}, "keep_aspect_ratio_policy")
    sizes = dims.fixed(tuple(old))
    scale = pick(bound / size for bound, size in zip(bounds, sizes, strict=True))
    return [scale] * len(old), [int(scale * size + 0.5) for size in sizes]


def _without_shift(mode: str, nearest_mode: str) -> tuple[str, str]:
    """Rounding down half a pixel further on is rounding to the nearest."""
    if (mode, nearest_mode) != ("nearest", "floor"):
        raise UnsupportedError("tf_half_pixel_for_nn is supported with nearest and floor: use half_pixel")
    return "half_pixel", "round_prefer_ceil"
