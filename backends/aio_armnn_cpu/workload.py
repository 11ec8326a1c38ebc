"""A compiled segment in this process, and its workload for one set of sizes."""

from dataclasses import replace

import numpy as np

from aio_armnn import dims
from aio_armnn.backend import HostWorkload, QueueDescriptor
from aio_armnn.backend.layout import ALIGNMENT, lay_out
from aio_armnn.errors import BackendError, InputError
from aio_armnn.native.machine import Library
from aio_armnn.tensor import INT64, UINT8, Array
from aio_armnn.workers import Call, Program, Step
from aio_armnn_cpu.assembly import Compiled
from aio_armnn_cpu.buffers import Address
from aio_armnn_cpu.failures import message

_GRAIN = 12_000  # vector instructions that make it worth bringing in one more thread
_CHUNK = 60_000  # and that make it worth letting a thread take over part of another's share
_MOST_BYTES = 1 << 48  # no machine has them, and offsets stay far from overflowing


class Linked:
    def __init__(self, compiled: Compiled) -> None:
        self.compiled = compiled
        self.library = Library(compiled.code, {launch.kernel for launch in compiled.launches})
        if compiled.constants.ctypes.data % ALIGNMENT:
            space = np.empty(compiled.constants.size + ALIGNMENT, UINT8)
            aligned = space[-space.ctypes.data % ALIGNMENT :][: compiled.constants.size]
            aligned[:] = compiled.constants
            self.compiled = replace(compiled, constants=aligned)


class CpuWorkload(HostWorkload):
    times_layers = True

    def __init__(self, linked: Linked, descriptor: QueueDescriptor) -> None:
        compiled, sizes = linked.compiled, descriptor.sizes
        inputs, outputs = ([x.sized(sizes) for x in side] for side in (compiled.inputs, compiled.outputs))
        super().__init__(descriptor, inputs, outputs)
        self._failures = compiled.failures
        known: dict[dims.Dim, int] = {}

        def value(dim: dims.Dim) -> int:
            if dim not in known:
                known[dim] = dims.evaluate(dim, sizes)
            return known[dim]

        offsets, arena_bytes = lay_out(list(map(value, compiled.arena_sizes)), compiled.arena_neighbours)
        if arena_bytes > _MOST_BYTES:
            raise BackendError(f"could not allocate {arena_bytes:,} bytes of working memory")
        constants = compiled.constants.ctypes.data

        def words(entry: dims.Dim | Address) -> tuple[int, ...]:
            """An address is the number of a base, as `Step` lists them, and an offset from it."""
            if not isinstance(entry, Address):
                return (value(entry),)
            (place, number), offset = entry.region, value(entry.offset)
            if place == "constant":
                return 0, constants + compiled.constant_offsets[number] + offset
            return (1, offsets[number] + offset) if place == "arena" else (2 + number, offset)

        tables = [[word for entry in launch.table for word in words(entry)] for launch in compiled.launches]
        table = np.array([word for part in tables for word in part], INT64)
        starts = (table.ctypes.data + 8 * np.cumsum([0, *map(len, tables)])).tolist()
        self.steps = []
        for launch, start in zip(compiled.launches, starts, strict=False):
            units = value(launch.units)
            cost, kernel = value(launch.cost), linked.library.addresses[launch.kernel]
            chunks = min(units // launch.stretch, cost // _CHUNK)
            self.steps.append(Step(kernel, start, units, min(units, cost // _GRAIN), chunks, launch.layer))
        self.program = Program(self.steps, arena_bytes, (linked, table), varies=compiled.varies)

    async def compute(self, arrays: tuple[Array, ...], call: Call) -> None:
        if status := await call.workers.run(self.program, arrays, call):
            raise InputError(message(self._failures, status, self.descriptor.sizes))
