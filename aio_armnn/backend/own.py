"""The layers that the runtime runs itself, whatever the list of backends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aio_armnn.backend.backend import Backend
from aio_armnn.backend.workload import QueueDescriptor, Workload
from aio_armnn.layers import If, Measure, While

if TYPE_CHECKING:
    from aio_armnn.graph import Graph, Layer

# What comes after one of these is planned when it has run.
DECISIONS = (If, While, Measure)


class Own(Backend):
    """To the optimizer, the runtime is one more backend. Each of its layers is a segment."""

    name = "Runtime"

    def declines(self, layer: Layer) -> str | None:
        return None if isinstance(layer.op, DECISIONS) else "it is work for a backend"

    def create_workload(self, loaded: Graph, descriptor: QueueDescriptor) -> Workload:
        raise NotImplementedError


OWN = Own()
