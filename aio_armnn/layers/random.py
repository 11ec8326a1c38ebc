"""Random numbers."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Shape
from aio_armnn.layers.base import Op, Spec, require
from aio_armnn.tensor import FLOAT32, Array

Distribution = Literal["uniform", "normal"]

_BELOW_ONE = np.nextafter(np.float32(1), np.float32(0))


@dataclass(frozen=True)
class Random(Op):
    """Uniform from 0 to just below 1, or standard normal. With a seed every call gets the same values."""

    distribution: Distribution
    shape: Shape
    seed: int | None = None

    @property
    def folds(self) -> bool:
        return self.seed is not None

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        known = get_args(Distribution)
        require(self.distribution in known, f"expected one of {known}, got {self.distribution!r}")
        require(0 <= (self.seed or 0) < 2**32, f"expected a seed from 0 to 2**32 - 1, got {self.seed}")
        return (Spec(self.shape, FLOAT32),)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        # NumPy promises never to change what RandomState gives for a seed.
        source = np.random.default_rng() if self.seed is None else np.random.RandomState(self.seed)
        shape = dims.fixed(self.shape)
        if self.distribution == "normal":
            return (np.asarray(source.standard_normal(shape), FLOAT32),)
        return (np.asarray(np.minimum(source.random(shape), _BELOW_ONE), FLOAT32),)
