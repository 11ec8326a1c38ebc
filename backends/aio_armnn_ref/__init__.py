"""CpuRef: every layer's NumPy reference. It is also the smallest example of a backend."""

import threading
import time
from collections.abc import Iterator
from pathlib import Path

from aio_armnn.backend import Backend, HostWorkload, QueueDescriptor, Workload
from aio_armnn.cache import source_digest
from aio_armnn.graph import Graph, Layer
from aio_armnn.tensor import Array
from aio_armnn.workers import Call


class RefWorkload(HostWorkload):
    times_layers = True

    def __init__(self, graph: Graph, descriptor: QueueDescriptor) -> None:
        self._graph = graph
        inputs, outputs = (
            [x.sized(descriptor.sizes) for x in side] for side in (graph.inputs, graph.outputs)
        )
        super().__init__(descriptor, inputs, outputs)

    async def compute(self, arrays: tuple[Array, ...], call: Call) -> None:
        graph = self._graph
        inputs, outputs = arrays[: len(graph.inputs)], arrays[len(graph.inputs) :]
        destinations = dict(zip(graph.outputs, outputs, strict=True))

        def run() -> Iterator[None]:
            start = time.monotonic_ns()
            for layer, values in graph.run(inputs, self.descriptor.sizes, lambda: call.abandoned):
                layer.store([values[y] for y in layer.outputs], destinations)
                if call.trace is not None:
                    call.trace.add("layer", layer.name, threading.current_thread().name, start)
                yield
                start = time.monotonic_ns()

        await call.workers.run_python(run, call)


class CpuRef(Backend):
    name = "CpuRef"
    preference = 0

    def declines(self, layer: Layer) -> str | None:
        return None

    def fingerprint(self) -> str:
        return source_digest(Path(__file__).parent)

    def create_workload(self, loaded: Graph, descriptor: QueueDescriptor) -> Workload:
        return RefWorkload(loaded, descriptor)
