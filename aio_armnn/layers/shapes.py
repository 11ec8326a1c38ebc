"""Layers that turn shapes into values, and values into shapes."""

from dataclasses import dataclass

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.errors import InputError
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


@dataclass(frozen=True)
class Iota(Op):
    """0, 1, 2 and so on, as int64. It has no inputs, so it is computed once for each plan."""

    count: Dim

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        require(not dims.below(self.count, 0), f"expected a count of 0 or more, got {self.count}")
        return (Spec((self.count,), INT64),)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (np.arange(dims.evaluate(self.count, {}), dtype=INT64),)


@dataclass(frozen=True)
class Measure(Op):
    """Gives each of `symbols` the size that an int64 vector holds for it, and passes the vector on."""

    symbols: tuple[str, ...]
    complaint: str | None = None  # what to say about a negative size

    @property
    def binds(self) -> tuple[str, ...]:
        return self.symbols

    def measured(self, *outputs: Array) -> dict[str, int]:
        return dict(zip(self.symbols, outputs[0].tolist(), strict=True))

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        wanted = Spec((len(self.symbols),), INT64)
        require(inputs == (wanted,), f"expected {len(self.symbols)} int64 sizes, got {inputs}")
        return inputs

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        if (inputs[0] < 0).any():
            raise InputError(self.complaint or f"expected sizes of 0 or more, got {inputs[0].tolist()}")
        return inputs
