"""Launching a segment's kernels in one native call, which leaves the GIL to the event loop."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np
import pyopencl as cl

from aio_armnn.errors import BackendError
from aio_armnn.native import Function, Type
from aio_armnn.native.machine import Library, Machine
from aio_armnn.tensor import INT32
from aio_armnn_gpu.kernels.source import GROUP

# Groups in a row of the grid. PoCL compiles a kernel again for a side of 65,535 work-items or more.
_ROW = 65_534 // GROUP
_STRETCH = 32  # launches: about a quarter of a millisecond
_FIELDS = 5  # the kernel, the grid's two sides and the group's


@cache
def _library() -> Library:
    function = Function(4)
    enqueue, queue, table, count = function.arguments
    with function.loop(0, count) as number:
        record = table.pointer() + number * _FIELDS
        axes, no_events = (function.constant(value, Type(INT32)) for value in (2, 0))
        status = function.call(
            enqueue, Type(INT32), queue, record[0], axes, 0, record + 1, record + 3, no_events, 0, 0
        )
        with function.when(status < 0):
            function.finish(function.word(status))
    return Library(Machine.baseline().compile({"launch": function}), ["launch"])


@cache
def native_loop() -> Callable[[int, int, int], int]:
    """The first use compiles."""
    # Through PyOpenCL's extension, the symbol is that of the OpenCL library that it uses.
    enqueue = ctypes.cast(ctypes.CDLL(cl._cl.__file__).clEnqueueNDRangeKernel, ctypes.c_void_p).value
    return partial(ctypes.CFUNCTYPE(*[ctypes.c_int64] * 5)(_library().addresses["launch"]), enqueue)


class LaunchList:
    """Kernels whose arguments are set, each with its number of groups."""

    def __init__(self, launches: Sequence[tuple[cl.Kernel, int]]) -> None:
        self._launches = launches
        records = []
        for kernel, groups in launches:
            rows = -(-groups // _ROW)
            records.append((kernel.int_ptr, -(-groups // rows) * GROUP, rows, GROUP, 1))
        self._table = np.array(records, np.int64)
        self._address = self._table.ctypes.data

    def enqueue_timed(self, queue: cl.CommandQueue) -> list[tuple[int, cl.Event]]:
        """For each kernel, the host's time when it was enqueued, and its event."""
        return [
            (time.monotonic_ns(), cl.enqueue_nd_range_kernel(queue, kernel, record[1:3], record[3:]))
            for (kernel, _), record in zip(self._launches, self._table.tolist(), strict=True)
        ]

    def enqueue(self, queue: cl.CommandQueue, pause: Callable[[], None]) -> None:
        """`pause` is called between stretches of launches."""
        for first in range(0, len(self._launches), _STRETCH):
            if first:
                pause()
            count = min(len(self._launches) - first, _STRETCH)
            if status := native_loop()(queue.int_ptr, self._address + 8 * _FIELDS * first, count):
                raise BackendError(f"the OpenCL device refused a kernel with status {status}")
