"""A segment on a device: loaded once, sized for each plan, and bound to each working memory."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np
import pyopencl as cl

from aio_armnn import dims
from aio_armnn.backend import QueueDescriptor, WorkingMemDescriptor, Workload
from aio_armnn.backend.layout import lay_out
from aio_armnn.errors import BackendError, InputError
from aio_armnn.graph import Tensor
from aio_armnn.profiling import Trace
from aio_armnn.tensor import INT64
from aio_armnn.workers import Call, shared_workers
from aio_armnn_gpu.device import ALIGNMENT, Block, Device, Region
from aio_armnn_gpu.dispatcher import COMPLETE, Lane, Pace, poll
from aio_armnn_gpu.kernels.source import as_int
from aio_armnn_gpu.launcher import LaunchList, native_loop
from aio_armnn_gpu.lowering import MOST_VALUES, Program
from aio_armnn_gpu.memory import DeviceHandle, read

# How many calls of one priority run a segment at once. Two fill the gaps between each other's kernels. More
# would all finish together, and leave the device idle while the CPU runs their next stage.
_ABREAST = 2
_REPORT = 16  # bytes: whether an index was bad, and which


def _in_a_row(sizes: Sequence[int]) -> tuple[list[int], int]:
    ends = np.cumsum([0, *(size + -size % ALIGNMENT for size in sizes)]).tolist()
    return ends[:-1], ends[-1]


class Loaded:
    """A segment's built kernels and its constants, which are uploaded here and never again."""

    def __init__(self, device: Device, program: Program) -> None:
        native_loop()
        self.device, self.program = device, replace(program, constants={})
        self.codes = device.build(program.launches)
        offsets, total = _in_a_row([value.nbytes for value in program.constants.values()])
        self.constants: dict[Tensor, Region] = {}
        try:
            block = Block(device, total)
            for (tensor, value), offset in zip(program.constants.items(), offsets, strict=True):
                region = self.constants[tensor] = block.region(offset, value.nbytes)
                if value.nbytes:
                    cl.enqueue_copy(device.chores, region.buffer, value.reshape(-1), dst_offset=region.offset)
            device.chores.finish()
        except cl.Error as error:
            raise BackendError(
                f"could not put {total:,} bytes of constants on the device: {error}"
            ) from error


class _Binding(NamedTuple):
    """A workload's kernels, with their arguments set to one working memory."""

    handles: Sequence[DeviceHandle]
    regions: dict[Tensor, Region]
    launches: LaunchList
    layers: list[str]  # of each launch


@dataclass
class _Pending:
    """What is left to look at when one call's kernels have finished."""

    level: int
    trace: Trace | None
    reports: list[Region] = field(default_factory=list)
    timed: list[tuple[str, tuple[int, cl.Event]]] = field(default_factory=list)


class GpuWorkload(Workload):
    can_block = times_layers = True

    def __init__(self, loaded: Loaded, descriptor: QueueDescriptor) -> None:
        self._loaded, self._program, self._sizes = loaded, loaded.program, descriptor.sizes
        program, sizes = self._program, self._sizes
        self._inputs, self._outputs, scratch = (
            [x.sized(sizes) for x in side] for side in (program.inputs, program.outputs, program.scratch)
        )
        for info in (*self._inputs, *self._outputs, *scratch):
            if info.nbytes > MOST_VALUES * info.dtype.itemsize:
                raise InputError(f"a tensor on the GPU has at most {MOST_VALUES:,} values, got {info.shape}")
        lengths = [info.nbytes for info in scratch]
        offsets, self._scratch_bytes = lay_out(lengths, program.neighbours, ALIGNMENT)
        self._places = dict(zip(program.scratch, zip(offsets, lengths, strict=True), strict=True))
        self._pace = Pace()
        self._latest: defaultdict[int, deque[cl.Event]] = defaultdict(partial(deque, maxlen=_ABREAST))
        super().__init__(descriptor)

    def validate(self, descriptor: QueueDescriptor | WorkingMemDescriptor) -> None:
        self.expect("input", descriptor.inputs, self._inputs)
        self.expect("output", descriptor.outputs, self._outputs)
        for handle in (*descriptor.inputs, *descriptor.outputs):
            if not isinstance(handle, DeviceHandle) or handle.lane.device is not self._loaded.device:
                raise InputError(
                    f"{self.name} expected tensors on its device, got a {type(handle).__name__}:"
                    " make them with the backend's memory(), and fill them with a MemCopy"
                )

    async def execute(self) -> None:
        await self.execute_async(WorkingMemDescriptor(self.descriptor.inputs, self.descriptor.outputs))

    async def execute_async(self, memory: WorkingMemDescriptor) -> None:
        """Within a call this only enqueues. The download of a result is what waits."""
        if memory.call is None:
            self.validate(memory)
        call = memory.call or Call(shared_workers())
        handles = cast(list[DeviceHandle], [*memory.inputs, *memory.outputs])
        lane = handles[-1].lane
        others = {handle.lane for handle in handles} - {lane}
        for other in others:
            await other.finish(_mark, call, Pace())
        pending = _Pending(call.level, call.trace)
        lane.submit(partial(self._enqueue, lane, handles, pending), call, partial(self._conclude, pending))
        if others or memory.call is None or self._debug is not None:
            await lane.finish(_mark, call, self._pace)
            self.report(memory.outputs)

    def _enqueue(
        self,
        lane: Lane,
        handles: list[DeviceHandle],
        pending: _Pending,
        queue: cl.CommandQueue,
        events: list[cl.Event],
    ) -> None:
        binding = lane.bindings.get(self)
        if binding is None or binding.handles != handles:
            binding = lane.bindings[self] = self._bind(lane, handles)
        reports = pending.reports = [binding.regions[check.report] for check in self._program.checks]
        fills = [(binding.regions[tensor], value) for tensor, value in self._program.fills]
        latest = self._latest[pending.level]
        try:
            if len(latest) == _ABREAST and latest[0].command_execution_status > COMPLETE:
                cl.enqueue_barrier(queue, wait_for=[latest[0]])
            for region, value in (*fills, *((report, np.zeros(1, INT64)) for report in reports)):
                cl.enqueue_fill_buffer(queue, region.buffer, value, region.offset, region.nbytes)
            if pending.trace is None:
                binding.launches.enqueue(queue, poll)
            else:
                pending.timed += zip(binding.layers, binding.launches.enqueue_timed(queue), strict=True)
            for report in reports:
                read(report, queue, events)
        finally:
            _mark(queue, events)
        latest.append(events[-1])

    def _bind(self, lane: Lane, handles: list[DeviceHandle]) -> _Binding:
        program, sizes = self._program, self._sizes
        if lane.scratch is None or lane.scratch.nbytes < self._scratch_bytes:
            lane.bindings.clear()
            lane.scratch = Block(lane.device, self._scratch_bytes)
        regions = {
            **self._loaded.constants,
            **{
                x: handle.region
                for x, handle in zip((*program.inputs, *program.outputs), handles, strict=True)
            },
            **{x: lane.scratch.region(*place) for x, place in self._places.items()},
            **{x.report: Block(lane.device, _REPORT, staged=True).region(0, _REPORT) for x in program.checks},
        }
        launches, layers = [], []
        for launch, code in zip(program.launches, self._loaded.codes, strict=True):
            if groups := dims.evaluate(launch.groups, sizes):
                numbers = [
                    as_int(dims.evaluate(n, sizes)) if isinstance(n, dims.Open) else n for n in code.numbers
                ]
                launches.append((code.bind(groups, [regions[x] for x in launch.tensors], numbers), groups))
                layers.append(launch.layer)
        return _Binding(handles, regions, LaunchList(launches), layers)

    def _conclude(self, pending: _Pending) -> None:
        if pending.trace is not None and pending.timed:
            # The device has a clock of its own. Both saw each kernel enqueued, the host's a little early.
            offset = max(host - event.profile.queued for _, (host, event) in pending.timed)
            for layer, (_, event) in pending.timed:
                start, end = event.profile.start, event.profile.end
                pending.trace.add(
                    "layer", layer, self._loaded.device.description.name, start + offset, end - start
                )
        for check, report in zip(self._program.checks, pending.reports, strict=True):
            assert report.host is not None
            is_bad, index = report.host.view(INT64)
            if is_bad:
                size = dims.evaluate(check.size, self._sizes)
                wanted = f"indices from {-size} to {size - 1}"
                raise InputError(f"layer {check.layer!r} (Gather): expected {wanted}, got {index}")


def _mark(queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    events.append(cl.enqueue_marker(queue))
