"""Running a plan's workloads side by side, under a profile, or where they may wait for anything."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import anyio
from anyio.lowlevel import current_token

from aio_armnn.backend import MemCopyWorkload, WorkingMemDescriptor
from aio_armnn.runtime.plan import Plan, Task
from aio_armnn.threads import soon
from aio_armnn.workers import Call


async def run_tasks(plan: Plan, handles: list[Any], call: Call) -> None:
    if not call.blocking:
        await _run_on_loop(plan, handles, call)
    elif plan.can_block:
        await _run_chain(plan.tasks, handles, call)
    else:
        _run_on_own_loop(plan, handles, call)


async def _run_on_loop(plan: Plan, handles: list[Any], call: Call) -> None:
    with anyio.CancelScope() as scope:
        call.interrupt = partial(soon, current_token(), scope.cancel)
        if not call.abandoned:
            await (_run_chain if plan.stage.is_chain else _run_branches)(plan.tasks, handles, call)
    call.interrupt = None


def _run_on_own_loop(plan: Plan, handles: list[Any], call: Call) -> None:
    """The loop gets a thread, since this one may have a loop already."""
    call.blocking = False
    try:
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(anyio.run, _run_on_loop, plan, handles, call).result()
            except KeyboardInterrupt:
                call.workers.abort([call])
                raise
    finally:
        call.blocking = True


async def _run_chain(tasks: Sequence[Task], handles: list[Any], call: Call) -> None:
    for task in tasks:
        await _execute(task, handles, call)


async def _run_branches(tasks: Sequence[Task], handles: list[Any], call: Call) -> None:
    """Start each workload as soon as those before it have finished."""
    waiting = [set(task.after) for task in tasks]

    async def follow(number: int) -> None:
        ready = [number]
        while ready:  # going on in this task saves a turn of the loop
            number, *others = ready
            for other in others:
                group.start_soon(follow, other)
            await _execute(tasks[number], handles, call)
            ready = [later for later, after in enumerate(waiting) if after == {number}]
            for after in waiting:
                after.discard(number)

    try:
        async with anyio.create_task_group() as group:
            for number, task in enumerate(tasks):
                if not task.after:
                    group.start_soon(follow, number)
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from failures.exceptions[0].__cause__


async def _execute(task: Task, handles: list[Any], call: Call) -> None:
    workload, descriptor = (
        task.workload,
        WorkingMemDescriptor(task.inputs(handles), task.outputs(handles), call),
    )
    if (trace := call.trace) is None:
        await workload.execute_async(descriptor)
        return
    start, queued = time.monotonic_ns(), trace.queue
    await workload.execute_async(descriptor)
    duration, queued = time.monotonic_ns() - start, trace.queue - queued
    trace.add("workload", task.name, task.backend, start, duration)
    if not (workload.times_layers or isinstance(workload, MemCopyWorkload)):
        trace.add("layer", task.name, task.backend, start + queued, max(duration - queued, 0))
