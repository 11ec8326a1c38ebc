"""Copying between any two backends' tensors."""

from functools import partial

import numpy as np

from aio_armnn.backend.workload import QueueDescriptor, WorkingMemDescriptor, Workload
from aio_armnn.tensor import Array
from aio_armnn.workers import Call, shared_workers

_INLINE_BYTES = 1 << 18  # up to here, a copy is quicker than handing it to a worker


async def copy_array(
    destination: Array, source: Array, call: Call, inline_bytes: int = _INLINE_BYTES
) -> None:
    copy = partial(np.copyto, destination, source)  # it skips padding and merges contiguous axes
    if source.nbytes <= inline_bytes:
        copy()
    else:
        await call.workers.run_python(copy, call)


class MemCopyWorkload(Workload):
    """Copies each input to its paired output, through `map` and `unmap`, which may need an event loop."""

    def validate(self, descriptor: QueueDescriptor | WorkingMemDescriptor) -> None:
        self.expect("output", descriptor.outputs, [handle.info for handle in descriptor.inputs])

    async def execute(self) -> None:
        await self.execute_async(WorkingMemDescriptor(self.descriptor.inputs, self.descriptor.outputs))

    async def execute_async(self, memory: WorkingMemDescriptor) -> None:
        if memory.call is None:
            self.validate(memory)
        call = memory.call or Call(shared_workers())
        for source, destination in zip(memory.inputs, memory.outputs, strict=True):
            async with source.mapped() as read, destination.mapped() as write:
                await call.settled(copy_array(write, read, call))
        self.report(memory.outputs)
