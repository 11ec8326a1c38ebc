"""The layer that the optimizer puts between backends whose memories differ."""

from dataclasses import dataclass

from aio_armnn.layers.base import Op, Spec
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class MemCopy(Op):
    """Copies each input to its paired output."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return inputs

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return inputs
