"""What a backend implements, and what it gets from the runtime."""

from aio_armnn.backend.backend import Backend, Options, Speed
from aio_armnn.backend.handles import HostHandle, TensorHandle
from aio_armnn.backend.memcopy import MemCopyWorkload
from aio_armnn.backend.memory import HOST, Arena, Memory
from aio_armnn.backend.workload import HostWorkload, QueueDescriptor, WorkingMemDescriptor, Workload

__all__ = [
    "HOST",
    "Arena",
    "Backend",
    "HostHandle",
    "HostWorkload",
    "MemCopyWorkload",
    "Memory",
    "Options",
    "QueueDescriptor",
    "Speed",
    "TensorHandle",
    "WorkingMemDescriptor",
    "Workload",
]
