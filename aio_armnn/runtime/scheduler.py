"""Running a graph for one call: its stages in order, and in each the workloads as they become ready."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import anyio
from anyio.lowlevel import checkpoint
from numpy import empty

from aio_armnn import dims
from aio_armnn.backend import HostHandle, WorkingMemDescriptor
from aio_armnn.dims import Sizes
from aio_armnn.errors import InputError
from aio_armnn.layers import If, While
from aio_armnn.layers.control import stack_steps
from aio_armnn.runtime.plan import Plan, Task
from aio_armnn.runtime.planner import LoadedGraph, Stage
from aio_armnn.runtime.working_memory import WorkingMemory
from aio_armnn.tensor import Array
from aio_armnn.workers import Call


async def run(
    graph: LoadedGraph,
    plan: Plan,
    sizes: Sizes,
    inputs: Sequence[Array],
    memory: WorkingMemory | None,
    call: Call,
) -> list[Array]:
    """The graph's outputs, as new arrays. `plan` is its first stage's."""
    handles: list[Any] = list(map(HostHandle, inputs, graph.quantizations))
    for stage in graph.stages:
        if plan.stage is not stage:
            plan = stage.find(sizes)
        for shape, dtype, quantization in plan.outputs:
            handles.append(HostHandle(empty(shape, dtype), quantization))
        handles += plan.planned
        if plan.slots and memory is not None:
            handles += await memory.handles(plan, call)
        if call.blocking and not plan.can_block:
            _run_on_own_loop(plan.tasks, handles, call)
        elif stage.is_chain or call.blocking:
            for task in plan.tasks:
                await task.workload.execute_async(_descriptor(task, handles, call))
        else:
            await _run_branches(plan.tasks, handles, call)
        if (layer := stage.decision) is not None:
            sizes = {**sizes, **plan.sizes}
            results = await _decide(stage, sizes, [handles[n].array for n in stage.deciding], memory, call)
            sizes.update(layer.measured(results))
            handles += map(HostHandle, results, [y.quantization for y in layer.outputs])
    return [handles[n].array for n in graph.outputs]


def _descriptor(task: Task, handles: list[Any], call: Call) -> WorkingMemDescriptor:
    return WorkingMemDescriptor([handles[n] for n in task.inputs], [handles[n] for n in task.outputs], call)


def _run_on_own_loop(tasks: Sequence[Task], handles: list[Any], call: Call) -> None:
    """For a blocking call. The loop gets a thread, since this one may have a loop already."""
    call.blocking = False
    try:
        with ThreadPoolExecutor(1) as thread:
            thread.submit(anyio.run, _run_branches, tasks, handles, call).result()
    finally:
        call.blocking = True


async def _run_branches(tasks: Sequence[Task], handles: list[Any], call: Call) -> None:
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


async def _decide(
    stage: Stage, sizes: Sizes, inputs: list[Array], memory: WorkingMemory | None, call: Call
) -> Sequence[Array]:
    """The results of a stage's last layer. They may go to the caller, so none is a view of an input."""
    assert (layer := stage.decision) is not None
    try:
        if isinstance(layer.op, If):
            return await _run_body(stage.bodies[0 if inputs[0] else 1], sizes, inputs[1:], memory, call)
        if isinstance(layer.op, While):
            return await _loop(layer.op, stage, sizes, inputs, memory, call)
        return layer.op.compute(inputs[0].copy())
    except InputError as error:
        raise InputError(f"layer {layer.name!r} ({layer.op.kind}): {error}") from None


async def _run_body(
    body: LoadedGraph, sizes: Sizes, inputs: Sequence[Array], memory: WorkingMemory | None, call: Call
) -> list[Array]:
    for x, array in zip(body.inputs, inputs, strict=True):
        if array.shape != x.shape and array.shape != (shape := dims.evaluate_shape(x.shape, sizes)):
            raise InputError(f"expected {x.name!r} to have shape {shape}, got {array.shape}")
    return await run(body, body.stages[0].find(sizes), sizes, inputs, memory, call)


async def _loop(
    op: While,
    stage: Stage,
    sizes: Mapping[str, int],
    inputs: list[Array],
    memory: WorkingMemory | None,
    call: Call,
) -> list[Array]:
    assert stage.decision is not None
    going, *states = (array.copy() for array in inputs[: 1 + op.states])
    steps = []
    while going:
        own = {**sizes, **op.state_sizes(states)}
        going, *results = await _run_body(
            stage.bodies[0], own, [*states, *inputs[1 + op.states :]], memory, call
        )
        states = results[: op.states]
        if len(results) > op.states:
            steps.append(results[op.states :])
        if not call.blocking:
            await checkpoint()
    no_steps = {**sizes, **dict.fromkeys(op.binds, 0)}
    specs = [y.spec._replace(shape=dims.evaluate_shape(y.shape, no_steps)) for y in stage.decision.outputs]
    return [*states, *stack_steps(steps, specs[op.states :])]
