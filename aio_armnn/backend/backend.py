"""What a backend implements."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from aio_armnn.backend.memory import HOST, HostMemory, Memory

if TYPE_CHECKING:
    from aio_armnn.backend.workload import QueueDescriptor, Workload
    from aio_armnn.graph import Graph, Layer


@dataclass(frozen=True)
class Options:
    """What a user chose at `load` that changes the compiled code."""

    fast_math: bool = False
    optimize: bool = True
    threads: int | None = None  # set where the user named no backends, for the estimate that places the work


class Speed(NamedTuple):
    """What a backend reaches across whole networks. On the host, the rates are those of one thread."""

    floats: float  # multiply-adds a second
    integers: float
    memory: float  # bytes a second of a layer's inputs and outputs
    layer: float  # seconds that even the smallest layer takes
    round_trip: float = 0.0  # seconds that a wait for the device adds
    link: float = math.inf  # bytes a second between the host and the device
    team: float = 1.0  # how many times faster a layer is when threads share it
    sharing: float = 0.0  # seconds that it costs them to share it


class Backend(ABC):
    """Runs connected groups of layers, each as one workload.

    `declines`, `fuses` and `compile` are pure: they may run in another process, on a pickled copy of
    the backend, and the cache may stand in for them. The other methods run in the user's process: `load`
    and `memory` off the event loop, `create_workload` on it.
    """

    name: ClassVar[str]
    # Backends that name the same memory pass tensors to each other without a copy.
    memory_name: str = HOST
    # With no `backends=`, those that have a preference are tried from the highest down.
    preference: int | None = None

    @abstractmethod
    def declines(self, layer: Layer) -> str | None:
        """Why this backend cannot run the layer, or `None` if it can."""

    def fuses(self, producer: Layer, consumer: Layer) -> bool:
        """Whether an elementwise `consumer` may join `producer`, given that the result is not declined."""
        return False

    def speed(self, options: Options) -> Speed | None:
        """For placement with no `backends=`. A device gives the best that it might be, without looking.

        A device that gives a speed gets only the work that it should finish sooner than the host.
        """
        return None

    def found_speed(self, options: Options) -> Speed | None:
        """The speed of the device that is there, or `None`. This is asked only if `speed` could win."""
        return self.speed(options)

    def fingerprint(self) -> str | None:
        """Text that changes whenever `compile` would give something else.

        With `None`, the backend compiles in the user's process, and nothing is cached.
        """
        return None

    def compile(self, segment: Graph, options: Options) -> Any:
        """Plain, picklable data from which `load` can work, for any sizes of the open dimensions."""
        return segment

    def load(self, compiled: Any) -> Any:
        """Link code and upload constants, once for all plans. Dropping the result frees them."""
        return compiled

    @abstractmethod
    def create_workload(self, loaded: Any, descriptor: QueueDescriptor) -> Workload:
        """The segment's workload for the sizes in `descriptor`. This must be quick: it may not compile."""

    def memory(self) -> Memory:
        """Where this backend's workloads expect their inputs and outputs."""
        return HostMemory()
