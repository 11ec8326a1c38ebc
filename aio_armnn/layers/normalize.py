"""Layer and RMS normalisation. A scale and an offset follow as an epilogue."""

from dataclasses import dataclass

import numpy as np

from aio_armnn.layers.base import Op, Rows, Spec, require, rows_beside
from aio_armnn.tensor import FLOAT64, Array


@dataclass(frozen=True)
class Normalize(Op):
    """`y / sqrt(mean(y * y) + epsilon)` along the last axis, where `y` is `x - mean(x)` if `centred`."""

    epsilon: float
    centred: bool = True

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        require(x.shape and x.dtype.kind == "f", f"expected rows of floats, got {x.dtype} {x.shape}")
        require(self.epsilon >= 0, f"expected an epsilon of 0 or more, got {self.epsilon}")
        return (x,)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, len(inputs[0].shape) - 1)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        (x,) = inputs
        y = x.astype(FLOAT64)
        if self.centred:
            y = y - y.sum(-1, keepdims=True) / x.shape[-1]
        return ((y / np.sqrt((y * y).sum(-1, keepdims=True) / x.shape[-1] + self.epsilon)).astype(x.dtype),)
