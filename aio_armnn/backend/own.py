"""The layers that the runtime runs itself, whatever the list of backends."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aio_armnn.backend.backend import Backend
from aio_armnn.backend.workload import HostWorkload, QueueDescriptor, Workload
from aio_armnn.layers import AsyncOp, If, Measure, While
from aio_armnn.tensor import Array
from aio_armnn.workers import Call

if TYPE_CHECKING:
    from aio_armnn.graph import Graph, Layer

# What comes after one of these is planned when it has run.
DECISIONS = (If, While, Measure)


class AwaitedWorkload(HostWorkload):
    """One `AsyncOp`."""

    can_block = False

    def __init__(self, graph: Graph, descriptor: QueueDescriptor) -> None:
        self._graph = graph
        super().__init__(
            descriptor, *([x.info for x in side] for side in (descriptor.inputs, descriptor.outputs))
        )

    async def compute(self, arrays: tuple[Array, ...], call: Call) -> None:
        graph, (layer,) = self._graph, self._graph.layers
        assert isinstance(layer.op, AsyncOp)
        values = dict(zip((*graph.inputs, *graph.outputs), arrays, strict=True))
        inputs = (values[x] if x.value is None else x.value for x in layer.inputs)
        results = await layer.op.bind(self.descriptor.sizes).compute_async(*inputs)
        layer.store(results, {y: values[y] for y in graph.outputs})


class Own(Backend):
    """To the optimizer, the runtime is one more backend. Each of its layers is a segment."""

    name = "Runtime"

    def declines(self, layer: Layer) -> str | None:
        return None if isinstance(layer.op, (*DECISIONS, AsyncOp)) else "it is work for a backend"

    def create_workload(self, loaded: Graph, descriptor: QueueDescriptor) -> Workload:
        return AwaitedWorkload(loaded, descriptor)


OWN = Own()
