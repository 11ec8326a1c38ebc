"""Backends as outsiders would write them."""

from contextlib import AsyncExitStack

import anyio.lowlevel
import numpy as np

from aio_armnn.backend import Arena, Backend, Memory, TensorHandle, Workload


class SimpleWorkload(Workload):
    """Writes only `execute`, and lets other tasks run in the middle of it."""

    def __init__(self, graph, descriptor, backend):
        super().__init__(descriptor)
        self.graph, self.backend = graph, backend
        self.events = []

    def post_allocation_configure(self):
        self.events.append("configured")

    async def execute(self):
        self.events.append("executed")
        async with AsyncExitStack() as stack:
            inputs = [await stack.enter_async_context(handle.mapped()) for handle in self.descriptor.inputs]
            await self.backend.midway(self)
            results = self.graph.compute(inputs, self.descriptor.sizes)
        for handle, result in zip(self.descriptor.outputs, results, strict=True):
            async with handle.mapped() as array:
                array[...] = result


class Simple(Backend):
    name = "Simple"

    def __init__(self):
        self.workloads = []

    def declines(self, layer):
        return None

    def create_workload(self, loaded, descriptor):
        self.workloads.append(SimpleWorkload(loaded, descriptor, self))
        return self.workloads[-1]

    async def midway(self, workload):
        await anyio.lowlevel.checkpoint()


class DeviceHandle(TensorHandle):
    """Its bytes are stored inverted, so that only `map` and `unmap` can make sense of them."""

    def __init__(self, info, space):
        self._info, self._bytes = info, space[: info.nbytes]
        self._staging, self.maps = None, 0

    @property
    def info(self):
        return self._info

    @property
    def strides(self):
        return np.empty(self._info.shape, self._info.dtype).strides

    async def map(self):
        await anyio.lowlevel.checkpoint()
        if not self.maps:
            self._staging = ~self._bytes
        self.maps += 1
        return self._staging.view(self._info.dtype).reshape(self._info.shape)

    async def unmap(self):
        self.maps -= 1
        self._bytes[...] = ~self._staging
        await anyio.lowlevel.checkpoint()


class DeviceArena(Arena):
    def __init__(self, nbytes):
        self.space = np.zeros(nbytes, np.uint8)

    def handle(self, info, offset):
        return DeviceHandle(info, self.space[offset:])


class DeviceMemory(Memory):
    depth = 2

    def __init__(self):
        self.allocations = []

    def allocate(self, nbytes):
        self.allocations.append(nbytes)
        return DeviceArena(nbytes)


class Device(Simple):
    """Has memory of its own. It takes the layers that name it as their hint."""

    def __init__(self, name="Device"):
        super().__init__()
        self.name = self.memory_name = name
        self.own_memory = DeviceMemory()

    def declines(self, layer):
        return None if layer.hint == self.name else "no hint names it"

    def memory(self):
        return self.own_memory
