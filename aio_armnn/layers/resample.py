"""Resizing, one axis at a time. All its modes differ only in a table, which kernels merely read."""

import math
from dataclasses import dataclass, replace
from functools import reduce
from typing import Literal, get_args

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.base import Op, Rows, Spec, require, require_axis, rows_beside
from aio_armnn.layers.reduction import mean_type
from aio_armnn.tensor import FLOAT32, FLOAT64, INT32, Array

Method = Literal["nearest", "linear", "cubic"]
Coordinates = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric", "crop"
]
Nearest = Literal["floor", "ceil", "half_up", "half_down"]

SCALE_UNIT = 1 << 40  # times this, a float32 scale from 2**-17 up is a whole number
_LONGEST_ROUGH = 1 << 20  # on longer axes float32 would miss by more than a tie
_HALF = 0.5 + 1e-6  # ONNX Runtime takes a position this near to halfway for a tie


@dataclass(frozen=True)
class ResizeTaps(Op):
    """For each output position, the input positions that it reads, and their weights.

    Positions are always inside the source. Where a crop reaches beyond it, all the weights are 0.
    """

    source: Dim
    target: Dim
    method: Method
    coordinates: Coordinates
    nearest: Nearest = "floor"
    scale: float | None = None  # in place of target / source
    roi: tuple[float, float] = (0.0, 1.0)  # what "crop" covers, as fractions of the source
    cubic_a: float = -0.75
    antialias: bool = False  # when shrinking, widen the filter to match
    exclude_outside: bool = False  # ignore positions beyond the edge, which otherwise repeat it
    open_scale: Dim | None = None  # `scale` times SCALE_UNIT, where only the call tells it

    @property
    def reach(self) -> Dim:
        """How many taps there are on each side of a position."""
        radius = 2 if self.method == "cubic" else 1
        if not self.antialias:
            return radius
        if self.scale is not None:
            return math.ceil(radius / min(self.scale, 1))
        return dims.maximum(dims.ceil_div(self.source * radius, self.target), radius)

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        for value, known in ((self.method, Method), (self.coordinates, Coordinates), (self.nearest, Nearest)):
            require(value in get_args(known), f"expected one of {get_args(known)}, got {value!r}")
        empty = dims.below(self.source, 1) or dims.below(self.target, 1)
        require(not empty, f"cannot resize {self.source} values to {self.target}")
        require(
            self.scale is None or 0 < self.scale < math.inf, f"expected a positive scale, got {self.scale}"
        )
        require(len(self.roi) == 2 and np.isfinite(self.roi).all(), f"expected (start, end), got {self.roi}")
        require(self.open_scale is None or not self.antialias, "expected a constant scale to antialias with")
        shape = (self.target, 1 if self.method == "nearest" else 2 * self.reach)
        return Spec(shape, INT32), Spec(shape, FLOAT32)

    def _positions(self, source: int, target: int, length: float) -> Array:
        """Where each output lies in the source. `length` is the target before it was rounded."""
        index = np.arange(target)[:, None]
        centres = (index + 0.5) * source / length - 0.5
        start, end = self.roi
        fraction = index / (length - 1) if length > 1 else np.full(index.shape, 0.5)
        return {
            "half_pixel": centres,
            "half_pixel_symmetric": centres + source / 2 * (1 - target / length),
            "pytorch_half_pixel": centres * (target > 1),
            "align_corners": index * (source - 1) / (length - 1 if length > 1 else 1),
            "asymmetric": index * source / length,
            "crop": (start + fraction * (end - start)) * (source - 1),
        }[self.coordinates]

    def _rough_positions(self, source: int, target: int) -> Array:
        """The same in float32, whose rounding decides ties between two pixels as in ONNX Runtime."""
        index = np.arange(target, dtype=FLOAT32)[:, None]
        scale = np.float32(target) / np.float32(source) if self.scale is None else np.float32(self.scale)
        centres = (index + 0.5) / scale - 0.5
        offset = source / np.float32(2) * (1 - target / (scale * source))
        start, end = np.array(self.roi, FLOAT32)
        along = index * (end - start) * (source - 1) / max(target - 1, 1)
        positions: dict[str, Array] = {
            "half_pixel": centres,
            "half_pixel_symmetric": (offset + (index.astype(FLOAT64) + 0.5) / scale - 0.5).astype(FLOAT32),
            "pytorch_half_pixel": centres * (target > 1),
            "align_corners": index * (source - 1) / max(target - 1, 1),
            "asymmetric": index / scale,
            "crop": along + (start if target > 1 else (start + end) / 2) * (source - 1),
        }
        return positions[self.coordinates]

    def _filter(self, distance: Array) -> Array:
        if self.method == "linear":
            return np.asarray(np.maximum(1 - distance, 0))
        near = ((self.cubic_a + 2) * distance - (self.cubic_a + 3)) * distance**2 + 1
        far = self.cubic_a * (distance - 1) * (distance - 2) ** 2
        return np.where(distance <= 1, near, np.where(distance < 2, far, 0))

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        if self.open_scale is not None:
            scale = dims.evaluate(self.open_scale, {}) / SCALE_UNIT
            return replace(self, scale=scale, open_scale=None).compute()
        source, target, reach = dims.fixed((self.source, self.target, self.reach))
        length = target if self.scale is None else source * self.scale
        position = self._positions(source, target, length)
        if self.method == "nearest":
            if max(source, target) <= _LONGEST_ROUGH:
                position = self._rough_positions(source, target).astype(FLOAT64)
            shift = {"half_up": _HALF, "half_down": -_HALF}.get(self.nearest, 0)
            taps = (np.floor if self.nearest in ("floor", "half_up") else np.ceil)(position + shift)
            weights = np.ones_like(taps)
        else:
            taps = np.floor(position) + np.arange(1 - reach, 1 + reach)
            weights = self._filter(
                np.abs(taps - position) * (min(length / source, 1) if self.antialias else 1)
            )
            if self.exclude_outside:
                weights = weights * ((taps >= 0) & (taps < source))
            if self.antialias or self.exclude_outside:
                weights = weights / weights.sum(1, keepdims=True)
        if self.coordinates == "crop":
            weights = np.where((position < 0) | (position > source - 1), 0, weights)
        return taps.clip(0, source - 1).astype(INT32), weights.astype(FLOAT32)


@dataclass(frozen=True)
class Resample(Op):
    """Weighted sums along an axis. Inputs: data, and the two outputs of `ResizeTaps`.

    One tap copies. Several are multiplied and added in order, as floats, each step rounded.
    """

    axis: int

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        x, taps, weights = inputs
        require_axis(self.axis, x.shape)
        fits = len(taps.shape) == 2 and (taps.dtype, weights) == (INT32, (taps.shape, FLOAT32))
        require(fits, f"expected int32 taps and float32 weights of one shape, got {taps} and {weights}")
        shape = (*x.shape[: self.axis], taps.shape[0], *x.shape[self.axis + 1 :])
        return (Spec(shape, x.dtype if taps.shape[1] == 1 else mean_type(x.dtype)),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis, shared=2)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, taps, weights = inputs
        if taps.shape[1] == 1:
            return (x.take(taps[:, 0], self.axis),)
        along = (-1,) + (1,) * (x.ndim - 1 - self.axis)
        real = x.astype(mean_type(x.dtype))
        terms = (real.take(t, self.axis) * w.reshape(along) for t, w in zip(taps.T, weights.T, strict=True))
        return (reduce(np.add, terms),)
