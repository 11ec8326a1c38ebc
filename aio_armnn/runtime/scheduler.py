"""Running a plan for one call."""

from collections.abc import Sequence
from functools import partial

import anyio
from numpy import empty

from aio_armnn.backend import HostHandle, TensorHandle, WorkingMemDescriptor
from aio_armnn.errors import BackendError, Error
from aio_armnn.runtime.plan import Plan, Task
from aio_armnn.runtime.working_memory import Pool
from aio_armnn.tensor import Array
from aio_armnn.workers import Call


async def run(plan: Plan, inputs: list[HostHandle], pool: Pool, call: Call) -> list[Array]:
    memory = await pool.borrow(call) if plan.slots else None
    try:
        outputs = [empty(shape, dtype) for shape, dtype in plan.outputs]
        handles: list[TensorHandle] = [*inputs, *map(HostHandle, outputs, plan.quantizations), *plan.planned]
        if memory is not None:
            handles += await memory.handles(plan, call)
        if plan.is_chain or call.blocking:
            for task in plan.tasks:
                await task.workload.execute_async(_descriptor(task, handles, call))
        else:
            await _run_branches(plan.tasks, handles, call)
    except Error:
        raise
    except Exception as error:
        raise BackendError(f"a workload failed: {error!r}") from error
    finally:
        if memory is not None:
            call.end(partial(pool.give_back, memory))
    return outputs


def _descriptor(task: Task, handles: list[TensorHandle], call: Call) -> WorkingMemDescriptor:
    return WorkingMemDescriptor([handles[n] for n in task.inputs], [handles[n] for n in task.outputs], call)


async def _run_branches(tasks: Sequence[Task], handles: list[TensorHandle], call: Call) -> None:
    """Start each workload as soon as those before it have finished."""
    waiting = [set(task.after) for task in tasks]

    async def follow(number: int) -> None:
        await tasks[number].workload.execute_async(_descriptor(tasks[number], handles, call))
        for later, after in enumerate(waiting):
            if number in after:
                after.remove(number)
                if not after:
                    group.start_soon(follow, later)

    try:
        async with anyio.create_task_group() as group:
            for number, task in enumerate(tasks):
                if not task.after:
                    group.start_soon(follow, number)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__
