"""A compiled segment in this process, and its workload for one set of sizes."""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.backend import HostWorkload, QueueDescriptor
from aio_armnn.backend.layout import lay_out
from aio_armnn.errors import BackendError, InputError
from aio_armnn.native.machine import Library
from aio_armnn.tensor import ALIGNMENT, INT64, Array, aligned_bytes
from aio_armnn.workers import Call, Program, Step
from aio_armnn_cpu.assembly import Compiled
from aio_armnn_cpu.buffers import Address
from aio_armnn_cpu.failures import message

_GRAIN = 12_000  # vector instructions that make it worth bringing in one more thread
_CHUNK = 60_000  # and that make it worth letting a thread take over part of another's share
_MOST_BYTES = 1 << 48  # no machine has them, and offsets stay far from overflowing


class _Word(NamedTuple):
    """One argument of a kernel: a dimension's value, plus a buffer's offset, plus a number. -1 is none."""

    place: int = -1
    buffer: int = -1
    fixed: int = 0


class Linked:
    """Whatever does not depend on the sizes is worked out here, once, so that a new plan is cheap."""

    def __init__(self, compiled: Compiled) -> None:
        self.library = Library(compiled.code, {launch.kernel for launch in compiled.launches})
        if compiled.constants.ctypes.data % ALIGNMENT:
            aligned = aligned_bytes(compiled.constants.size)
            aligned[:] = compiled.constants
            compiled = replace(compiled, constants=aligned)
        self.compiled = compiled
        self.dims: dict[dims.Dim, int] = {}  # each distinct one, and its place among a plan's values
        self.arena_sizes = list(map(self._place, compiled.arena_sizes))
        self.work = [(self._place(launch.units), self._place(launch.cost)) for launch in compiled.launches]
        tables = [[word for entry in each.table for word in self._words(entry)] for each in compiled.launches]
        self.starts = list(accumulate(map(len, tables), initial=0))
        words = np.array([word for table in tables for word in table], INT64).reshape(-1, 3)
        self._places, self._buffers, self._fixed = words.T

    def _place(self, dim: dims.Dim) -> int:
        return self.dims.setdefault(dim, len(self.dims))

    def _words(self, entry: dims.Dim | Address) -> list[_Word]:
        """An address is the number of a base, as `Step` lists them, and an offset from it."""
        if not isinstance(entry, Address):
            return [_Word(self._place(entry))]
        (region, number), offset = entry.region, _Word(self._place(entry.offset))
        if region == "constant":
            start = self.compiled.constants.ctypes.data + self.compiled.constant_offsets[number]
            return [_Word(), offset._replace(fixed=start)]
        if region == "arena":
            return [_Word(fixed=1), offset._replace(buffer=number)]
        return [_Word(fixed=2 + number), offset]

    def table(self, values: list[int], offsets: list[int]) -> Array:
        """The arguments of all the launches, given the values of `dims` and the arena's layout."""
        sizes, starts = np.array([*values, 0], INT64), np.array([*offsets, 0], INT64)
        table: Array = sizes[self._places] + starts[self._buffers] + self._fixed
        return table


class CpuWorkload(HostWorkload):
    times_layers = True

    def __init__(self, linked: Linked, descriptor: QueueDescriptor) -> None:
        compiled, sizes = linked.compiled, descriptor.sizes
        inputs, outputs = ([x.sized(sizes) for x in side] for side in (compiled.inputs, compiled.outputs))
        super().__init__(descriptor, inputs, outputs)
        self._failures = compiled.failures
        values = [dims.evaluate(dim, sizes) for dim in linked.dims]
        offsets, arena_bytes = lay_out([values[n] for n in linked.arena_sizes], compiled.arena_neighbours)
        if arena_bytes > _MOST_BYTES:
            raise BackendError(f"could not allocate {arena_bytes:,} bytes of working memory")
        table = linked.table(values, offsets)
        address, steps = table.ctypes.data, []
        for launch, start, work in zip(compiled.launches, linked.starts, linked.work, strict=False):
            units, cost, kernel = values[work[0]], values[work[1]], linked.library.addresses[launch.kernel]
            threads, chunks = min(units, cost // _GRAIN), min(units // launch.stretch, cost // _CHUNK)
            steps.append(Step(kernel, address + 8 * start, units, threads, chunks, launch.layer))
        self.program = Program(steps, arena_bytes, (linked, table), varies=compiled.varies)

    async def compute(self, arrays: tuple[Array, ...], call: Call) -> None:
        if status := await call.workers.run(self.program, arrays, call):
            raise InputError(message(self._failures, status, self.descriptor.sizes))
