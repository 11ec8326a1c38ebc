"""Layers whose result depends on shapes alone."""

from dataclasses import dataclass

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Shape
from aio_armnn.layers.base import Op, Spec, require
from aio_armnn.tensor import INT32, INT64, Array


@dataclass(frozen=True)
class Rank(Op):
    """The input's number of axes, as an int32 scalar: 0 for a scalar."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        require(len(inputs) == 1, f"expected one input, got {len(inputs)}")
        return (Spec((), INT32),)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (np.array(inputs[0].ndim, INT32),)


@dataclass(frozen=True)
class SizeValues(Op):
    """Dimensions as an int64 vector. It has no inputs, so it is computed once for each plan."""

    values: Shape

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return (Spec((len(self.values),), INT64),)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (np.array(dims.fixed(self.values), INT64),)
