"""Running a graph for one call: its stages in order, and in each the workloads as they become ready."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import Any

from anyio.lowlevel import checkpoint
from numpy import empty

from aio_armnn import dims
from aio_armnn.backend import HostHandle, WorkingMemDescriptor
from aio_armnn.backend.workload import ArrayDescriptor
from aio_armnn.dims import Sizes
from aio_armnn.errors import BackendError, ClosedError, Error, InputError
from aio_armnn.graph import Layer
from aio_armnn.layers import If, While
from aio_armnn.layers.control import stack_steps
from aio_armnn.runtime.plan import Pick, Plan
from aio_armnn.runtime.planner import LoadedGraph
from aio_armnn.runtime.tasks import run_tasks
from aio_armnn.runtime.working_memory import WorkingMemory
from aio_armnn.tensor import Array
from aio_armnn.workers import Call

_CLOSED = "the model or its runtime was closed during the call"
_ARRAY = attrgetter("array")


async def run(
    graph: LoadedGraph,
    plan: Plan,
    sizes: Sizes,
    inputs: Sequence[Array],
    memory: WorkingMemory | None,
    call: Call,
    out: Mapping[int, Array] | None = None,
) -> list[Array]:
    """The graph's outputs: new arrays, or those of `out` that fit. `plan` is its first stage's."""
    handles: list[Any] = [*map(HostHandle, inputs, graph.quantizations)]
    for stage in graph.stages:
        if plan.stage is not stage:
            plan = stage.find(sizes)
        try:
            for shape, dtype, quantization in plan.outputs:
                handles.append(HostHandle(empty(shape, dtype), quantization))
            if out:
                _substitute(handles[len(handles) - len(stage.slots) :], stage.slots, out)
            handles += plan.planned
            if memory is not None and plan.slots:
                handles += await memory.handles(plan, call)
            if plan.can_block and (stage.is_chain or call.blocking) and call.trace is None:
                for task in plan.tasks:
                    descriptor = WorkingMemDescriptor(task.inputs(handles), task.outputs(handles), call)
                    await task.workload.execute_async(descriptor)
            else:
                await run_tasks(plan, handles, call)
        except Error:
            raise
        except Exception as error:
            raise _failure(error) from error
        if call.abandoned:
            raise ClosedError(_CLOSED)
        if (layer := stage.decision) is not None:
            sizes = {**sizes, **plan.sizes}
            results = await _decide(
                layer, stage.bodies, sizes, [*map(_ARRAY, stage.deciding(handles))], memory, call
            )
            sizes.update(layer.measured(results))
            handles += map(HostHandle, results, [y.quantization for y in layer.outputs])
    outputs = [*map(_ARRAY, graph.outputs(handles))]
    return _shown(graph, outputs) if graph.watched else outputs


async def run_whole(plan: Plan, pick: Pick, inputs: Sequence[Array], call: Call) -> list[Array]:
    """`run` for the usual graph, which is one workload. It leaves out what that does not need."""
    outputs, workload = [], plan.tasks[0].workload
    try:
        for shape, dtype, _ in plan.outputs:
            outputs.append(empty(shape, dtype))
        arrays: Any = pick((*inputs, *outputs, *plan.planned_arrays))
        await workload.execute_async(ArrayDescriptor(arrays, workload.descriptor, call))
    except Error:
        raise
    except Exception as error:
        raise _failure(error) from error
    if call.abandoned:
        raise ClosedError(_CLOSED)
    return outputs


def _failure(error: Exception) -> BackendError:
    return BackendError(f"a workload failed: {error!r}")


def _substitute(handles: Sequence[HostHandle], slots: Sequence[int], out: Mapping[int, Array]) -> None:
    for handle, slot in zip(handles, slots, strict=True):
        if slot in out and out[slot].shape == handle.array.shape:
            handle.array = out[slot]


def _shown(graph: LoadedGraph, outputs: list[Array]) -> list[Array]:
    """With `debug=`, the output of every layer follows the graph's own."""
    assert graph.debug is not None
    own = len(outputs) - len(graph.watched)
    for (layer, slot), array in zip(graph.watched, outputs[own:], strict=True):
        graph.debug(layer, slot, array)
    return outputs[:own]


async def _decide(
    layer: Layer,
    bodies: Sequence[LoadedGraph],
    sizes: Sizes,
    inputs: list[Array],
    memory: WorkingMemory | None,
    call: Call,
) -> Sequence[Array]:
    """The results of a stage's last layer. They may go to the caller, so none is a view of an input."""
    try:
        if isinstance(layer.op, If):
            return await _run_body(bodies[0 if inputs[0] else 1], sizes, inputs[1:], memory, call)
        if isinstance(layer.op, While):
            return await _loop(layer, bodies[0], sizes, inputs, memory, call)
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
    layer: Layer,
    body: LoadedGraph,
    sizes: Sizes,
    inputs: list[Array],
    memory: WorkingMemory | None,
    call: Call,
) -> list[Array]:
    op = layer.op
    assert isinstance(op, While)
    going, *states = (array.copy() for array in inputs[: 1 + op.states])
    steps = []
    while going:
        own = {**sizes, **op.state_sizes(states)}
        going, *results = await _run_body(body, own, [*states, *inputs[1 + op.states :]], memory, call)
        states = results[: op.states]
        if len(results) > op.states:
            steps.append(results[op.states :])
        if not call.blocking:
            await checkpoint()
    no_steps = {**sizes, **dict.fromkeys(op.binds, 0)}
    specs = [y.spec._replace(shape=dims.evaluate_shape(y.shape, no_steps)) for y in layer.outputs]
    return [*states, *stack_steps(steps, specs[op.states :])]
