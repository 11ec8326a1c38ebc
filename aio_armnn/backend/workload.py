"""Workloads: units of work that a backend has prepared, and that a call awaits."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

import numpy as np

from aio_armnn.backend.handles import HostHandle, TensorHandle
from aio_armnn.dims import Sizes
from aio_armnn.errors import InputError
from aio_armnn.tensor import Array, TensorInfo
from aio_armnn.threads import Gate
from aio_armnn.workers import Call, shared_workers

DebugCallback: TypeAlias = Callable[[int, int, TensorHandle], None]


@dataclass
class QueueDescriptor:
    """The tensors that a workload is built with, and the size of each open dimension."""

    inputs: Sequence[TensorHandle]
    outputs: Sequence[TensorHandle]
    sizes: Sizes = field(default_factory=dict)


@dataclass(slots=True)
class WorkingMemDescriptor:
    """One call's tensors. The scheduler sets `call`; without it, the handles are checked before use."""

    inputs: Sequence[TensorHandle]
    outputs: Sequence[TensorHandle]
    call: Call | None = None


class ArrayDescriptor(WorkingMemDescriptor):
    """The inputs and then the outputs, as contiguous arrays. Handles are made only if somebody asks."""

    __slots__ = ("_own", "arrays")
    call: Call

    def __init__(self, arrays: tuple[Array, ...], own: QueueDescriptor, call: Call) -> None:
        self.arrays = arrays
        self._own = own
        self.call = call

    def _handles(self, like: Sequence[TensorHandle], start: int) -> list[TensorHandle]:
        return [HostHandle(self.arrays[n], handle.info.quantization) for n, handle in enumerate(like, start)]

    @property
    def inputs(self) -> list[TensorHandle]:  # type: ignore[override]
        return self._handles(self._own.inputs, 0)

    @property
    def outputs(self) -> list[TensorHandle]:  # type: ignore[override]
        return self._handles(self._own.outputs, len(self._own.inputs))


class Workload(ABC):
    """Writing `execute` is enough. Override `execute_async` too, and calls no longer take turns."""

    # Whether `execute_async` honours `Call.blocking`. If not, a blocking call runs a loop of its own.
    can_block: ClassVar[bool] = False
    # Whether it adds its layers to `Call.trace`. If not, a profile shows the workload as one layer.
    times_layers: ClassVar[bool] = False
    _guids = itertools.count(1)

    def __init__(self, descriptor: QueueDescriptor) -> None:
        self.descriptor = descriptor
        self.guid = next(Workload._guids)
        self._turn = Gate()
        self._debug: DebugCallback | None = None
        self.validate(descriptor)

    @property
    def name(self) -> str:
        return type(self).__name__

    def validate(self, descriptor: QueueDescriptor) -> None:  # noqa: B027
        """Raise `InputError` unless the tensors suit the workload. This runs when it is built."""

    def post_allocation_configure(self) -> None:  # noqa: B027
        """The runtime calls this once, when the descriptor's tensors have memory, before any execution."""

    def register_debug_callback(self, callback: DebugCallback | None) -> None:
        """After each execution, `callback(guid, output slot, handle)` sees each output."""
        self._debug = callback

    def report(self, outputs: Sequence[TensorHandle]) -> None:
        """Show finished outputs to the debug callback. An override of `execute_async` ends with this."""
        if self._debug is not None:
            for slot, handle in enumerate(outputs):
                self._debug(self.guid, slot, handle)

    @abstractmethod
    async def execute(self) -> None:
        """Work on the tensors of `self.descriptor`."""

    async def execute_async(self, memory: WorkingMemDescriptor) -> None:
        """Work on one call's tensors. Many calls may be in here at once, from any threads and loops."""
        if memory.call is None:
            self.validate(QueueDescriptor(memory.inputs, memory.outputs, self.descriptor.sizes))
        await self._turn.enter()
        own = self.descriptor
        try:
            self.descriptor = QueueDescriptor(memory.inputs, memory.outputs, own.sizes)
            await self.execute()
        finally:
            self.descriptor = own
            self._turn.leave()
        self.report(memory.outputs)

    def expect(self, role: str, handles: Sequence[TensorHandle], infos: Sequence[TensorInfo]) -> None:
        """Check the number, shapes and types of the "input" or "output" handles."""
        if len(handles) != len(infos):
            raise InputError(f"{self.name} takes {len(infos)} {role}(s), got {len(handles)}")
        for slot, (handle, wanted) in enumerate(zip(handles, infos, strict=True)):
            given = handle.info
            if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
                raise InputError(
                    f"{role} {slot} of {self.name}: expected {wanted.dtype} {wanted.shape},"
                    f" got {given.dtype} {given.shape}"
                )


class HostWorkload(Workload):
    """Computes on plain arrays and keeps no state, so calls need no lock."""

    can_block = True

    def __init__(
        self, descriptor: QueueDescriptor, inputs: Sequence[TensorInfo], outputs: Sequence[TensorInfo]
    ) -> None:
        self._inputs, self._outputs = inputs, outputs
        super().__init__(descriptor)

    def validate(self, descriptor: QueueDescriptor | WorkingMemDescriptor) -> None:
        self.expect("input", descriptor.inputs, self._inputs)
        self.expect("output", descriptor.outputs, self._outputs)

    @abstractmethod
    async def compute(self, arrays: tuple[Array, ...], call: Call) -> None:
        """`arrays` are the inputs and then the outputs, all contiguous and aligned."""

    async def execute(self) -> None:
        await self.execute_async(WorkingMemDescriptor(self.descriptor.inputs, self.descriptor.outputs))

    async def execute_async(self, memory: WorkingMemDescriptor) -> None:
        if type(memory) is ArrayDescriptor:
            await self.compute(memory.arrays, memory.call)
        else:
            handles = (*memory.inputs, *memory.outputs)
            arrays = tuple([handle.array for handle in handles if type(handle) is HostHandle])
            if memory.call is not None and len(arrays) == len(handles):
                await self.compute(arrays, memory.call)
            else:
                await self._compute_mapped(memory)
        if self._debug is not None:
            self.report(memory.outputs)

    async def _compute_mapped(self, memory: WorkingMemDescriptor) -> None:
        """For handles that somebody else made: they may be padded, overlap or live on a device."""
        self.validate(memory)
        results = [np.empty(info.fixed_shape, info.dtype) for info in self._outputs]
        async with AsyncExitStack() as stack:
            inputs = [
                np.require(await stack.enter_async_context(h.mapped()), None, ["C", "A"])
                for h in memory.inputs
            ]
            call = memory.call or Call(shared_workers())
            await call.settled(self.compute((*inputs, *results), call))
        for handle, result in zip(memory.outputs, results, strict=True):
            async with handle.mapped() as array:
                array[...] = result
