"""Resizing, one axis at a time. All its modes differ only in a table, which kernels merely read."""

from dataclasses import dataclass
from functools import reduce
from typing import Literal, get_args

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.base import Op, Spec, require, require_axis
from aio_armnn.layers.reduction import mean_type
from aio_armnn.tensor import FLOAT32, INT32, Array

Method = Literal["nearest", "linear"]
Coordinates = Literal["half_pixel", "align_corners", "asymmetric"]
Nearest = Literal["floor", "ceil", "half_up", "half_down"]


@dataclass(frozen=True)
class ResizeTaps(Op):
    """For each output position, the input positions that it reads, and their weights."""

    source: Dim
    target: Dim
    method: Method
    coordinates: Coordinates
    nearest: Nearest = "floor"

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        for value, known in ((self.method, Method), (self.coordinates, Coordinates), (self.nearest, Nearest)):
            require(value in get_args(known), f"expected one of {get_args(known)}, got {value!r}")
        empty = dims.below(self.source, 1) or dims.below(self.target, 1)
        require(not empty, f"cannot resize {self.source} values to {self.target}")
        shape = (self.target, 1 if self.method == "nearest" else 2)
        return Spec(shape, INT32), Spec(shape, FLOAT32)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        source, target = dims.fixed((self.source, self.target))
        index = np.arange(target)[:, None]
        position = {
            "half_pixel": (index + 0.5) * source / target - 0.5,
            "align_corners": index * (source - 1) / max(target - 1, 1),
            "asymmetric": index * source / target,
        }[self.coordinates]
        if self.method == "nearest":
            shift = {"half_up": 0.5, "half_down": -0.5}.get(self.nearest, 0)
            taps = (np.floor if self.nearest in ("floor", "half_up") else np.ceil)(position + shift)
            weights = np.ones_like(taps)
        else:
            taps = np.floor(position) + np.arange(2)
            weights = 1 - np.abs(taps - position)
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

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, taps, weights = inputs
        if taps.shape[1] == 1:
            return (x.take(taps[:, 0], self.axis),)
        along = (-1,) + (1,) * (x.ndim - 1 - self.axis)
        real = x.astype(mean_type(x.dtype))
        terms = (real.take(t, self.axis) * w.reshape(along) for t, w in zip(taps.T, weights.T, strict=True))
        return (reduce(np.add, terms),)
