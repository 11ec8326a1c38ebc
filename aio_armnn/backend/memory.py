"""Where the tensors between workloads live."""

from __future__ import annotations

from abc import ABC, abstractmethod

import numpy as np

from aio_armnn.backend.handles import HostHandle, Placeholder, TensorHandle
from aio_armnn.backend.memcopy import MemCopyWorkload
from aio_armnn.backend.workload import QueueDescriptor, Workload
from aio_armnn.tensor import ALIGNMENT, TensorInfo, aligned_bytes
from aio_armnn.workers import Call

HOST = "host"


class Arena(ABC):
    """A block of one memory, which one call at a time uses."""

    @abstractmethod
    def handle(self, info: TensorInfo, offset: int) -> TensorHandle:
        """A contiguous tensor, `offset` bytes in."""

    def host_handle(self, info: TensorInfo, offset: int) -> HostHandle:
        """The host's side of that tensor, where the memory `has_host_side`."""
        raise NotImplementedError

    async def prepare(self, call: Call) -> None:  # noqa: B027
        """What would hold up the event loop in `Memory.allocate`. It comes before the first handle."""


class Memory(ABC):
    alignment = ALIGNMENT
    depth = 0  # how many calls, beyond one a worker, it takes to keep this memory's device busy
    # Whether each of its tensors has a place in host memory too. Workloads on the host then write what goes
    # to the device, and read what comes from it, in that place, and a MemCopy has no staging to do.
    has_host_side = False

    @abstractmethod
    def allocate(self, nbytes: int) -> Arena: ...

    def placeholder(self, info: TensorInfo) -> TensorHandle:
        """A workload's own tensor. Calls bring theirs, so it should cost nothing until it is touched."""
        return Placeholder(info)

    def create_copy(self, descriptor: QueueDescriptor) -> Workload:
        """The workload of a MemCopy layer into or out of this memory."""
        return MemCopyWorkload(descriptor)


class HostArena(Arena):
    def __init__(self, nbytes: int) -> None:
        self._bytes = aligned_bytes(nbytes)

    def handle(self, info: TensorInfo, offset: int) -> TensorHandle:
        return HostHandle(
            np.ndarray(info.fixed_shape, info.dtype, self._bytes.data, offset), info.quantization
        )


class HostMemory(Memory):
    def allocate(self, nbytes: int) -> Arena:
        return HostArena(nbytes)
