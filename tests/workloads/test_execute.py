import asyncio
from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.backend import HostHandle, QueueDescriptor, WorkingMemDescriptor, Workload
from tests.loops import LOOPS, in_tasks, in_threads

side_by_side = pytest.mark.parametrize("together", [in_tasks, in_threads])


class Multiply(Workload):
    def validate(self, descriptor):
        if len(descriptor.inputs) != 1:
            raise ann.InputError("expected one input")

    async def execute(self):
        await self.pause()
        self.descriptor.outputs[0].array[...] *= self.descriptor.inputs[0].array
        await self.pause()
        self.descriptor.inputs[0].array[...] = self.descriptor.outputs[0].array

    async def pause(self):
        await anyio.sleep(0.001)  # room for another call to swap the handles, if it could


class MultiplyOrAdd(Multiply):
    async def execute_async(self, memory):
        memory.outputs[0].array[...] += memory.inputs[0].array
        await self.pause()
        memory.inputs[0].array[...] = memory.outputs[0].array


def tensors(kind, given, result, size=5):
    return kind(*([HostHandle(np.full(size, value, np.int32))] for value in (given, result)))


def values(descriptor):
    """Every value that the input or the output holds."""
    return {int(x) for handle in (*descriptor.inputs, *descriptor.outputs) for x in handle.array}


@side_by_side
def test_an_override_works_on_the_callers_tensors_while_execute_works_on_its_own(together):
    own, callers = tensors(QueueDescriptor, 2, 1), tensors(WorkingMemDescriptor, 2, 1)
    workload = MultiplyOrAdd(own)
    together(workload.execute, partial(workload.execute_async, callers))
    assert (values(own), values(callers)) == ({2}, {3})


@side_by_side
def test_the_default_runs_execute_on_the_callers_tensors(together):
    own, callers = tensors(QueueDescriptor, 7, 9), tensors(WorkingMemDescriptor, 2, 1)
    workload = Multiply(own)
    together(partial(workload.execute_async, callers))
    assert (values(own), values(callers)) == ({7, 9}, {2})
    together(workload.execute)
    assert (values(own), values(callers)) == ({63}, {2})


@side_by_side
def test_the_default_keeps_concurrent_calls_apart(together):
    workload = Multiply(tensors(QueueDescriptor, 0, 0, 1000))
    memories = [tensors(WorkingMemDescriptor, *start, 1000) for start in [(2, 1), (5, -1)] * 3]

    async def twice(memory):
        await workload.execute_async(memory)
        await workload.execute_async(memory)

    together(*(partial(twice, memory) for memory in memories))
    assert list(map(values, memories)) == [{4}, {25}] * 3


async def assert_as_new(workload, own):
    del workload.pause
    assert workload.descriptor is own
    await workload.execute_async(callers := tensors(WorkingMemDescriptor, 2, 3))
    assert (values(own), values(callers)) == ({7, 9}, {6})


async def test_the_default_puts_its_handles_back_after_an_error():
    workload = Multiply(own := tensors(QueueDescriptor, 7, 9))
    workload.pause = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        await workload.execute_async(tensors(WorkingMemDescriptor, 2, 1))
    await assert_as_new(workload, own)


@pytest.mark.parametrize("loop", LOOPS)
def test_the_default_puts_its_handles_back_when_a_scope_is_cancelled(loop):
    async def main():
        workload = Multiply(own := tensors(QueueDescriptor, 7, 9))
        workload.pause = anyio.sleep_forever
        async with anyio.create_task_group() as group:
            for _ in range(3):
                group.start_soon(workload.execute_async, tensors(WorkingMemDescriptor, 2, 1))
            await anyio.wait_all_tasks_blocked()
            assert workload.descriptor is not own
            group.cancel_scope.cancel()
        await assert_as_new(workload, own)

    LOOPS[loop](main)


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (1, 0, 2)])
async def test_the_default_puts_its_handles_back_when_tasks_are_cancelled(order):
    workload = Multiply(own := tensors(QueueDescriptor, 7, 9))
    workload.pause = anyio.sleep_forever
    tasks = [asyncio.create_task(workload.execute_async(tensors(WorkingMemDescriptor, 2, 1))) for _ in order]
    await anyio.wait_all_tasks_blocked()
    for number in order:
        tasks[number].cancel()
        await asyncio.sleep(0)  # the next one is cancelled just as it is given its turn
    await asyncio.wait(tasks)
    assert all(task.cancelled() for task in tasks)
    await assert_as_new(workload, own)


def test_each_workload_has_its_own_guid():
    assert len({Multiply(tensors(QueueDescriptor, 0, 0)).guid for _ in range(100)}) == 100


async def test_tensors_are_validated_when_built_and_when_a_stranger_brings_them():
    with pytest.raises(ann.InputError, match="one input"):
        Multiply(QueueDescriptor([], []))
    with pytest.raises(ann.InputError, match="one input"):
        await Multiply(tensors(QueueDescriptor, 0, 0)).execute_async(WorkingMemDescriptor([], []))


async def test_the_debug_callback_sees_each_finished_output():
    workload, seen = Multiply(tensors(QueueDescriptor, 0, 0)), []
    workload.register_debug_callback(lambda guid, slot, handle: seen.append((guid, slot, handle.array[0])))
    await workload.execute_async(tensors(WorkingMemDescriptor, 2, 3))
    workload.register_debug_callback(None)
    await workload.execute_async(tensors(WorkingMemDescriptor, 2, 3))
    assert seen == [(workload.guid, 0, 6)]
