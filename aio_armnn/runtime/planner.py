"""A compiled graph in this process: what all its plans share, and how each is made."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.backend import HOST, Backend, HostHandle, Memory, QueueDescriptor, TensorHandle
from aio_armnn.backend.layout import lay_out
from aio_armnn.backend.memory import HostMemory
from aio_armnn.backend.own import OWN
from aio_armnn.dims import Sizes
from aio_armnn.errors import BackendError, Error, InputError, ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers import Spec
from aio_armnn.runtime.options import LayerCallback
from aio_armnn.runtime.plan import Pick, Plan, Plans, Slot, Task
from aio_armnn.runtime.stages import Check, CompiledGraph, CompiledSegment, CompiledStage
from aio_armnn.tensor import Array

# What a plan's Python objects and tables come to, in bytes:
_TASK_BYTES = 4096
_LAYER_BYTES = 1024
_AWAITING = 64  # calls at each priority that can be inside awaited layers, beyond one a worker


class Shared:
    """What the graphs of one model have in common."""

    def __init__(self, backends: Sequence[Backend], plans: Plans, debug: LayerCallback | None) -> None:
        self.backends = {backend.name: backend for backend in (*backends, OWN)}
        self.memories: dict[str, Memory] = {HOST: HostMemory()}
        self.plans, self.debug = plans, debug
        self.has_slots = False
        self.depth = 0  # how many calls may wait in async layers while others compute


class LoadedGraph:
    """A model's graph, or that of a branch or a loop."""

    def __init__(self, compiled: CompiledGraph, shared: Shared) -> None:
        self.inputs = compiled.inputs
        self.quantizations = [x.quantization for x in compiled.inputs]
        order = list(compiled.inputs)
        self.stages = [Stage(compiled, number, order, shared) for number in range(len(compiled.stages))]
        self.outputs = _pick(order, compiled.outputs)
        self.watched, self.debug = compiled.watched, shared.debug


class Stage:
    """Holds linked code, constants and the order of its segments."""

    def __init__(self, graph: CompiledGraph, number: int, order: list[Tensor], shared: Shared) -> None:
        """`order` is the tensors that have a handle when the stage starts. It adds its own."""
        compiled = graph.stages[number]
        self._checks, self._planned, self._where = compiled.checks, compiled.planned, graph.memories
        self._layers = compiled.layers
        self._uses, self._plans, self._memories = compiled.uses, shared.plans, shared.memories
        self._segments = [segment._replace(data=None) for segment in compiled.segments]
        self._backends = [shared.backends[segment.backend] for segment in compiled.segments]
        for backend in self._backends:
            if backend.memory_name not in self._memories:
                self._memories[backend.memory_name] = backend.memory()
        self._loaded: list[Any] = [
            None if segment.is_copy else backend.load(segment.data)
            for segment, backend in zip(compiled.segments, self._backends, strict=True)
        ]
        maker = {x: number for number, segment in enumerate(self._segments) for x in segment.outputs}
        self.slots = [slot for slot, x in enumerate(graph.outputs) if x in maker]  # of the graph's outputs
        self._outputs = [graph.outputs[slot] for slot in self.slots]
        self._between = [x for x in maker if x not in self._outputs]
        shared.has_slots |= bool(self._between)
        shared.depth = _AWAITING if OWN in self._backends else shared.depth

        order += [*self._outputs, *self._planned.outputs, *self._between]
        self._sides = [(_pick(order, s.inputs), _pick(order, s.outputs)) for s in self._segments]
        # Where one workload is the whole graph: how to pick its inputs and outputs.
        edges = [x for segment in self._segments for x in (*segment.inputs, *segment.outputs)]
        is_whole = len(graph.stages) == len(self._segments) == 1 and not (compiled.decision or graph.watched)
        self.whole = _pick(order, edges) if is_whole else None
        self.decision = compiled.decision
        self.deciding = _pick(order, self.decision.inputs if self.decision else ())
        order += self.decision.outputs if self.decision else ()
        self.bodies = [LoadedGraph(body, shared) for body in compiled.bodies]

        self._after = [frozenset(maker[x] for x in s.inputs if x in maker) for s in self._segments]
        self._ancestors: list[frozenset[int]] = []
        for after in self._after:
            self._ancestors.append(after.union(*(self._ancestors[number] for number in after)))
        self.is_chain = all(len(ancestors) == number for number, ancestors in enumerate(self._ancestors))
        self._host_sides = self._find_host_sides()
        outliving = _outliving(graph.stages[number:])
        self.landings = self._find_landings(graph.inputs, outliving)
        self._groups = {name: self._neighbours(name, outliving) for name in self._memories}

    def _find_host_sides(self) -> dict[Tensor, Tensor]:
        """Host tensors, never the caller's, that share a place with their copy on a device."""
        pairs = [pair for s in self._segments if s.is_copy for pair in zip(s.inputs, s.outputs, strict=True)]
        return {
            host: device
            for host, device in (pair if self._where[pair[0]] == HOST else pair[::-1] for pair in pairs)
            if {host, device}.issubset(self._between) and self._memories[self._where[device]].has_host_side
        }

    def _find_landings(self, inputs: Sequence[Tensor], outliving: set[Tensor]) -> dict[int, int]:
        """For each input that only goes to a device with a host side, the slot of its copy there."""
        readers = Counter(x for segment in self._segments for x in segment.inputs)
        return {
            inputs.index(x): self._between.index(copy)
            for segment in self._segments
            if segment.is_copy and set(segment.inputs) <= set(inputs)
            for x, copy in zip(segment.inputs, segment.outputs, strict=True)
            if readers[x] == 1 and x not in outliving and self._memories[self._where[copy]].has_host_side
        }

    def _neighbours(self, memory: str, outliving: set[Tensor]) -> tuple[list[Tensor], list[list[int]]]:
        """A memory's tensors, and for each the others that may be alive with it, in any order of branches."""
        tensors = [x for x in self._between if self._where[x] == memory and x not in self._host_sides]
        users: dict[Tensor, set[int]] = {x: set() for x in tensors}
        for number, used in enumerate([*((*s.inputs, *s.outputs) for s in self._segments), outliving]):
            for x in users.keys() & (self._host_sides.get(x, x) for x in used):
                users[x].add(number)

        def precedes(a: Tensor, b: Tensor) -> bool:
            return users[a] <= self._ancestors[min(users[b])]

        together = [
            [n for n, b in enumerate(tensors) if not (precedes(a, b) or precedes(b, a))] for a in tensors
        ]
        return tensors, together

    def find(self, sizes: Sizes) -> Plan:
        """The plan for those of the sizes that the stage uses, made now if it is new."""
        key = (self, *map(sizes.__getitem__, self._uses))
        return self._plans.get(key) or self._plans.add(key, self, {name: sizes[name] for name in self._uses})

    def plan(self, sizes: Sizes) -> Plan:
        try:
            return self._plan(dict(sizes))
        except Error:
            raise
        except Exception as error:
            raise BackendError(f"could not prepare for the sizes {sizes}: {error!r}") from error

    def _plan(self, sizes: dict[str, int]) -> Plan:
        planned = self._compute_planned(sizes)
        for check in self._checks:
            _validate(check, sizes)
        slots, arena_bytes = {}, {}
        for name, (tensors, neighbours) in self._groups.items():
            infos = [x.sized(sizes) for x in tensors]
            offsets, total = lay_out([x.nbytes for x in infos], neighbours, self._memories[name].alignment)
            for x, offset, info in zip(tensors, offsets, infos, strict=True):
                slots[x] = Slot(name, offset, info)
            if tensors:
                arena_bytes[name] = total
        for host, device in self._host_sides.items():
            slots[host] = slots[device]._replace(is_host_side=True)
        tasks = tuple(self._task(number, segment, sizes) for number, segment in enumerate(self._segments))
        return Plan(
            self,
            sizes,
            tasks,
            all(task.workload.can_block for task in tasks),
            tuple((dims.evaluate_shape(x.shape, sizes), x.dtype, x.quantization) for x in self._outputs),
            tuple(map(HostHandle, planned, [x.quantization for x in self._planned.outputs])),
            tuple(planned),
            tuple(slots[x] for x in self._between),
            arena_bytes,
            sum(x.nbytes for x in planned) + _TASK_BYTES * (1 + len(tasks)) + _LAYER_BYTES * self._layers,
        )

    def _compute_planned(self, sizes: dict[str, int]) -> list[Array]:
        """The planned tensors. `sizes` gains those that are measured on the way."""
        values: dict[Tensor, Array] = {}
        for layer, values in self._planned.run([], sizes):
            sizes.update(layer.measured([values[y] for y in layer.outputs]))
        arrays = (values[x] if x.value is None else x.value for x in self._planned.outputs)
        return [np.require(array, None, ["C", "A"]) for array in arrays]

    def _task(self, number: int, segment: CompiledSegment, sizes: Sizes) -> Task:
        def placeholders(tensors: Sequence[Tensor]) -> list[TensorHandle]:
            return [self._memories[self._where[x]].placeholder(x.sized(sizes)) for x in tensors]

        backend = self._backends[number]
        descriptor = QueueDescriptor(placeholders(segment.inputs), placeholders(segment.outputs), sizes)
        if segment.is_copy:
            workload = self._memories[backend.memory_name].create_copy(descriptor)
        else:
            workload = backend.create_workload(self._loaded[number], descriptor)
        workload.post_allocation_configure()
        return Task(workload, *self._sides[number], self._after[number], segment.backend, segment.name)


def _pick(order: Sequence[Tensor], tensors: Sequence[Tensor]) -> Pick:
    """From a list that follows `order`, the entries for `tensors`."""
    places = {tensor: position for position, tensor in enumerate(order)}
    positions = [places[x] for x in tensors]
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _outliving(stages: Sequence[CompiledStage]) -> set[Tensor]:
    """What is read after the segments of the first of `stages`."""
    later = {x for stage in stages[1:] for segment in stage.segments for x in segment.inputs}
    return later.union(*(stage.decision.inputs for stage in stages if stage.decision))


def _validate(check: Check, sizes: Sizes) -> None:
    """Kernels have no bounds checks. This is what keeps a call's sizes from breaking them."""

    def sized(specs: Sequence[Spec]) -> tuple[Spec, ...]:
        return tuple(Spec(dims.evaluate_shape(spec.shape, sizes), spec.dtype) for spec in specs)

    try:
        outputs = check.op.bind(sizes).infer(*sized(check.inputs))
        if outputs != sized(check.outputs):
            raise ModelError(f"expected to give {sized(check.outputs)}, but it would give {outputs}")
    except ModelError as error:
        raise InputError(
            f"the inputs' shapes do not fit layer {check.name!r} ({check.op.kind}): {error}"
        ) from None
