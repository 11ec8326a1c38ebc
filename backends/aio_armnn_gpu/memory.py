"""Tensors in a device's memory, and the copies to and from it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
import pyopencl as cl

from aio_armnn.backend import (
    Arena,
    HostHandle,
    MemCopyWorkload,
    Memory,
    QueueDescriptor,
    TensorHandle,
    WorkingMemDescriptor,
    Workload,
)
from aio_armnn.backend.memcopy import copy_array
from aio_armnn.tensor import Array, TensorInfo
from aio_armnn.workers import Call, shared_workers
from aio_armnn_gpu import dispatcher
from aio_armnn_gpu.device import ALIGNMENT, Block, Device, Region
from aio_armnn_gpu.dispatcher import Lane, Pace

_INLINE_BYTES = 1 << 20  # after a wait for a device the workers are asleep, and slow to hand a copy to
_PIECE = 1 << 21  # bytes; one piece of a large input is on its way while the next is staged


def read(region: Region, queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    """From the device to the region's host side."""
    if region.nbytes:
        assert region.host is not None
        events.append(
            cl.enqueue_copy(queue, region.host, region.buffer, src_offset=region.offset, is_blocking=False)
        )


def write(region: Region, source: Array | None, queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    """To the device, through the region's host side. With no `source`, the bytes are there already."""
    assert region.host is not None
    for start in range(0, region.nbytes, _PIECE):
        if start:
            queue.flush()
        piece = region.host[start : start + _PIECE]
        if source is not None:
            piece[...] = source.reshape(-1).view(np.uint8)[start : start + _PIECE]
        offset = region.offset + start
        events.append(cl.enqueue_copy(queue, region.buffer, piece, dst_offset=offset, is_blocking=False))


class DeviceArena(Arena):
    """It takes no memory until `prepare` or a command needs it."""

    def __init__(self, device: Device, nbytes: int) -> None:
        self.lane, self._nbytes = Lane(device), nbytes

    @cached_property
    def block(self) -> Block:
        return Block(self.lane.device, self._nbytes, staged=True)

    async def prepare(self, call: Call) -> None:
        def allocate(queue: cl.CommandQueue, events: list[cl.Event]) -> None:
            assert self.block

        await self.lane.finish(allocate, call, Pace())

    def handle(self, info: TensorInfo, offset: int) -> DeviceHandle:
        return DeviceHandle(self, info, offset)

    def host_handle(self, info: TensorInfo, offset: int) -> HostHandle:
        return HostHandle(self.handle(info, offset).staging, info.quantization)


class DeviceHandle(TensorHandle):
    def __init__(self, arena: DeviceArena, info: TensorInfo, offset: int) -> None:
        self.lane, self._arena, self._info, self._offset = arena.lane, arena, info, offset

    @property
    def info(self) -> TensorInfo:
        return self._info

    @property
    def strides(self) -> tuple[int, ...]:
        shape, size = self._info.fixed_shape, self._info.dtype.itemsize
        return tuple(size * int(np.prod(shape[axis + 1 :])) for axis in range(len(shape)))

    @cached_property
    def region(self) -> Region:
        return self._arena.block.region(self._offset, self._info.nbytes)

    @cached_property
    def staging(self) -> Array:
        """The region's host side, as this tensor."""
        assert self.region.host is not None
        return self.region.host.view(self._info.dtype).reshape(self._info.fixed_shape)

    async def map(self) -> Array:
        await self.lane.finish(lambda *to: read(self.region, *to), Call(shared_workers()), Pace())
        return self.staging

    async def unmap(self) -> None:
        await self.lane.finish(lambda *to: write(self.region, None, *to), Call(shared_workers()), Pace())


def _sides(
    hosts: Sequence[TensorHandle], devices: Sequence[TensorHandle]
) -> list[tuple[Array, DeviceHandle]]:
    """The pairs, if each is an array on the host and a tensor on the device."""
    pairs = [
        (host.array, device)
        for host, device in zip(hosts, devices, strict=True)
        if isinstance(host, HostHandle) and isinstance(device, DeviceHandle)
    ]
    return pairs if len(pairs) == len(hosts) else []


def _upload(pairs: list[tuple[Array, DeviceHandle]], queue: cl.CommandQueue, events: list[cl.Event]) -> None:
    for array, handle in pairs:
        source = None if np.may_share_memory(array, handle.staging) else np.ascontiguousarray(array)
        write(handle.region, source, queue, events)


def _download(
    pairs: list[tuple[Array, DeviceHandle]], queue: cl.CommandQueue, events: list[cl.Event]
) -> None:
    for _, handle in pairs:
        read(handle.region, queue, events)


class Transfer(MemCopyWorkload):
    """Within a call, an upload is only enqueued, and a download is where the call waits for the device."""

    can_block = True

    def __init__(self, descriptor: QueueDescriptor) -> None:
        super().__init__(descriptor)
        self._pace = Pace()

    async def execute_async(self, memory: WorkingMemDescriptor) -> None:
        call = memory.call
        if call is not None and (pairs := _sides(memory.inputs, memory.outputs)):
            pairs[0][1].lane.submit(partial(_upload, pairs), call)
        elif call is not None and (pairs := _sides(memory.outputs, memory.inputs)):
            await pairs[0][1].lane.finish(partial(_download, pairs), call, self._pace)
            for array, handle in pairs:
                if not np.may_share_memory(array, handle.staging):
                    await copy_array(array, handle.staging, call, _INLINE_BYTES)
        else:
            return await super().execute_async(memory)
        return self.report(memory.outputs)  # mapping a handle waits for the commands before it


class DeviceMemory(Memory):
    alignment = ALIGNMENT
    depth = 3  # one call uploads, one computes and one downloads
    has_host_side = True

    def __init__(self, device: Device) -> None:
        self._device = device
        dispatcher.start()

    def allocate(self, nbytes: int) -> DeviceArena:
        return DeviceArena(self._device, nbytes)

    def placeholder(self, info: TensorInfo) -> DeviceHandle:
        return self.allocate(info.nbytes).handle(info, 0)

    def create_copy(self, descriptor: QueueDescriptor) -> Workload:
        return Transfer(descriptor)
