"""The base of a user's layer that waits for something, such as another service."""

from abc import abstractmethod
from dataclasses import dataclass

from aio_armnn.errors import UnsupportedError
from aio_armnn.layers.base import Op
from aio_armnn.tensor import Array


@dataclass(frozen=True)
class AsyncOp(Op):
    """The runtime awaits it on the caller's event loop, in every call. It holds no worker meanwhile."""

    @abstractmethod
    async def compute_async(self, *inputs: Array) -> tuple[Array, ...]:
        """As `compute`. The inputs are valid only until it returns."""

    @property
    def folds(self) -> bool:
        return False

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        raise UnsupportedError(f"{self.kind} is awaited, which a scan cannot do: use while_loop")
