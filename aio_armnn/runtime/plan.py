"""Plans: a model's workloads, their order and their memory, for one set of input shapes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.backend import HOST, Backend, HostHandle, Memory, QueueDescriptor, TensorHandle, Workload
from aio_armnn.backend.layout import lay_out
from aio_armnn.backend.memory import HostMemory
from aio_armnn.dims import Sizes
from aio_armnn.errors import InputError, ModelError
from aio_armnn.graph import Tensor
from aio_armnn.layers import Spec
from aio_armnn.runtime.compiler import Check, CompiledModel, CompiledSegment
from aio_armnn.tensor import DType, Quantization, TensorInfo


class Task(NamedTuple):
    """A workload, the positions of its tensors among a call's handles, and the tasks that it waits for."""

    workload: Workload
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    after: frozenset[int]


class Slot(NamedTuple):
    """Where a tensor between two workloads lives."""

    memory: str
    offset: int
    info: TensorInfo
    is_host_side: bool = False


@dataclass(frozen=True, eq=False)
class Plan:
    """A call's handles are its inputs, its outputs, `planned`, and then one for each of `slots`."""

    tasks: tuple[Task, ...]
    is_chain: bool  # no two tasks can run at once
    can_block: bool  # no task needs an event loop
    outputs: tuple[tuple[tuple[int, ...], DType], ...]
    quantizations: tuple[Quantization | None, ...]  # of the outputs
    planned: tuple[TensorHandle, ...]
    slots: tuple[Slot, ...]
    arena_bytes: Mapping[str, int]


class Planner:
    """Holds what all the plans of a model share: linked code, constants and the order of the segments."""

    def __init__(self, model: CompiledModel, backends: Sequence[Backend]) -> None:
        by_name = {backend.name: backend for backend in backends}
        self._checks, self._planned, self._where = model.checks, model.planned, model.memories
        self._outputs = tuple(model.outputs.values())
        self._segments = [segment._replace(data=None) for segment in model.segments]
        self._backends = [by_name[segment.backend] for segment in model.segments]
        self.memories: dict[str, Memory] = {HOST: HostMemory()}
        for backend in self._backends:
            if backend.memory_name not in self.memories:
                self.memories[backend.memory_name] = backend.memory()
        self._loaded: list[Any] = [
            None if segment.is_copy else backend.load(segment.data)
            for segment, backend in zip(model.segments, self._backends, strict=True)
        ]
        self._maker = {x: number for number, segment in enumerate(self._segments) for x in segment.outputs}
        self._between = [x for x in self._maker if x not in self._outputs]
        order = (*model.inputs.values(), *self._outputs, *self._planned.outputs, *self._between)
        self._positions = {tensor: position for position, tensor in enumerate(order)}
        self._after = [
            frozenset(self._maker[x] for x in s.inputs if x in self._maker) for s in self._segments
        ]
        self._ancestors: list[frozenset[int]] = []
        for after in self._after:
            self._ancestors.append(after.union(*(self._ancestors[number] for number in after)))
        self._host_sides = self._find_host_sides()
        self._groups = {name: self._neighbours(name) for name in self.memories}

    def _find_host_sides(self) -> dict[Tensor, Tensor]:
        """Host tensors, never the caller's, that share a place with their copy on a device."""
        pairs = [pair for s in self._segments if s.is_copy for pair in zip(s.inputs, s.outputs, strict=True)]
        return {
            host: device
            for host, device in (pair if self._where[pair[0]] == HOST else pair[::-1] for pair in pairs)
            if host in self._between and self.memories[self._where[device]].has_host_side
        }

    def _neighbours(self, memory: str) -> tuple[list[Tensor], list[list[int]]]:
        """A memory's tensors, and for each the others that may be alive with it, in any order of branches."""
        tensors = [x for x in self._between if self._where[x] == memory and x not in self._host_sides]
        users: dict[Tensor, set[int]] = {x: set() for x in tensors}
        for number, segment in enumerate(self._segments):
            for x in users.keys() & (self._host_sides.get(x, x) for x in (*segment.inputs, *segment.outputs)):
                users[x].add(number)

        def precedes(a: Tensor, b: Tensor) -> bool:
            return users[a] <= self._ancestors[min(users[b])]

        together = [
            [n for n, b in enumerate(tensors) if not (precedes(a, b) or precedes(b, a))] for a in tensors
        ]
        return tensors, together

    def plan(self, sizes: Sizes) -> Plan:
        for check in self._checks:
            _validate(check, sizes)
        slots, arena_bytes = {}, {}
        for name, (tensors, neighbours) in self._groups.items():
            infos = [x.sized(sizes) for x in tensors]
            offsets, total = lay_out(
                [info.nbytes for info in infos], neighbours, self.memories[name].alignment
            )
            for x, offset, info in zip(tensors, offsets, infos, strict=True):
                slots[x] = Slot(name, offset, info)
            if tensors:
                arena_bytes[name] = total
        for host, device in self._host_sides.items():
            slots[host] = slots[device]._replace(is_host_side=True)
        planned = zip(self._planned.compute([], sizes), self._planned.outputs, strict=True)
        tasks = tuple(self._task(number, segment, sizes) for number, segment in enumerate(self._segments))
        return Plan(
            tasks,
            all(len(ancestors) == number for number, ancestors in enumerate(self._ancestors)),
            all(task.workload.can_block for task in tasks),
            tuple((dims.evaluate_shape(x.shape, sizes), x.dtype) for x in self._outputs),
            tuple(x.quantization for x in self._outputs),
            tuple(HostHandle(np.require(array, None, ["C", "A"]), x.quantization) for array, x in planned),
            tuple(slots[x] for x in self._between),
            arena_bytes,
        )

    def _task(self, number: int, segment: CompiledSegment, sizes: Sizes) -> Task:
        def placeholders(tensors: Sequence[Tensor]) -> list[TensorHandle]:
            return [self.memories[self._where[x]].placeholder(x.sized(sizes)) for x in tensors]

        backend = self._backends[number]
        descriptor = QueueDescriptor(placeholders(segment.inputs), placeholders(segment.outputs), sizes)
        if segment.is_copy:
            workload = self.memories[backend.memory_name].create_copy(descriptor)
        else:
            workload = backend.create_workload(self._loaded[number], descriptor)
        workload.post_allocation_configure()
        inputs, outputs = (
            tuple(self._positions[x] for x in side) for side in (segment.inputs, segment.outputs)
        )
        return Task(workload, inputs, outputs, self._after[number])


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
