"""Known bytes around every buffer, so that a kernel that strays is caught."""

import ctypes
import math
from copy import copy as copy_of

import numpy as np

from aio_armnn.backend.layout import lay_out
from aio_armnn.workers import Program, Step
from aio_armnn_cpu import workload

KERNEL = ctypes.CFUNCTYPE(
    ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64), *[ctypes.c_int64] * 2
)
MARGIN = 256
SENTINEL = 0xFF  # as a float, NaN: reading it, or leaving it unwritten, shows in the result


def fenced(shape, dtype, fences):
    size = math.prod(shape) * np.dtype(dtype).itemsize
    space = np.full(size + 2 * MARGIN, SENTINEL, np.uint8)
    fences += [space[:MARGIN], space[MARGIN + size :]]
    return space[MARGIN : MARGIN + size].view(dtype).reshape(shape)


def guard_cpu(monkeypatch):
    """Give CpuAcc's inputs, outputs and arena buffers a fence each, and check them after every run."""
    build, compute = workload.CpuWorkload.__init__, workload.CpuWorkload.compute
    layouts = []

    def spaced(sizes, neighbours):
        offsets, total = lay_out([size + MARGIN for size in sizes], [range(len(sizes))] * len(sizes))
        layouts.append([(offset + MARGIN, size) for offset, size in zip(offsets, sizes, strict=True)])
        return [offset for offset, _ in layouts[-1]], total + MARGIN

    def guarded_build(self, *arguments):
        build(self, *arguments)
        self.places = layouts.pop()

    async def guarded_compute(self, arrays, call):
        fences = []
        copies = [fenced(array.shape, array.dtype, fences) for array in arrays]
        count = len(self.descriptor.inputs)
        for copy, array in zip(copies[:count], arrays, strict=False):
            copy[...] = array
        size = self.program.record.arena_bytes
        buffers = np.zeros(size, bool)
        for offset, length in self.places:
            buffers[offset : offset + length] = True

        @KERNEL
        def paint(_, bases, *__):
            ctypes.memset(bases[1], SENTINEL, size)
            return 0

        @KERNEL
        def inspect(_, bases, *__):
            fences.append(np.frombuffer(ctypes.string_at(bases[1], size), np.uint8)[~buffers])
            return 0

        first, last = (Step(ctypes.cast(f, ctypes.c_void_p).value, 0) for f in (paint, inspect))
        twin = copy_of(self)
        twin.program = Program([first, *self.program.steps, last], size, (self, paint, inspect))
        await compute(twin, tuple(copies), call)
        assert all((fence == SENTINEL).all() for fence in fences), "a kernel wrote outside its buffers"
        for copy, array in zip(copies[:count], arrays, strict=False):
            assert copy.tobytes() == array.tobytes(), "a kernel wrote to an input"
        for copy, array in zip(copies[count:], arrays[count:], strict=True):
            array[...] = copy

    monkeypatch.setattr(workload, "lay_out", spaced)
    monkeypatch.setattr(workload.CpuWorkload, "__init__", guarded_build)
    monkeypatch.setattr(workload.CpuWorkload, "compute", guarded_compute)
