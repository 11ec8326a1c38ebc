"""The pool of workers, as Python sees it."""

from __future__ import annotations

import atexit
import ctypes
import os
import threading
import time
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import numpy as np

from aio_armnn.cache import Cache
from aio_armnn.errors import BackendError, ClosedError
from aio_armnn.profiling import Trace
from aio_armnn.tensor import Array
from aio_armnn.workers.budget import default_threads
from aio_armnn.workers.call import Call
from aio_armnn.workers.mailbox import Job
from aio_armnn.workers.pool import Pool
from aio_armnn.workers.program import Program, PythonProgram, Step
from aio_armnn.workers.records import LEVELS, TimesRecord
from aio_armnn.workers.routines import NO_SEAT, OUT_OF_MEMORY

SPARE_BYTES = 64 << 20
_COPY_GRAIN = 1 << 19  # bytes that take about as long to copy as a worker takes to wake

# A program runs on its caller's thread when that is quicker than handing it over. In nanoseconds:
_HAND_OFF = 100_000  # waking a worker and being woken by it, which a lone caller waits for
_QUEUEING = 15_000  # the loop's own share of that, which is all that counts when others are waiting
_TURN = 1_000_000  # the most that a turn of the loop spends so
_DEAF = 50_000_000  # the most that a blocking caller spends so, where Ctrl-C cannot reach it


class Workers:
    """A budget of threads that compute, shared by all the models of a runtime."""

    def __init__(self, threads: int, store: Cache, spare: int = SPARE_BYTES) -> None:
        """An arena that is more than `spare` bytes too large for a program gives way to a smaller one."""
        self.threads, self.spare = threads, spare
        self.calls = 0  # awaited calls in flight
        self._store = store
        self._pool: Pool | None = None
        self._lock = threading.Lock()
        _everyone.add(self)

    def start(self) -> Pool:
        """The first time on a machine this compiles, so call it off the loop."""
        with self._lock:
            if self._pool is None:
                self._pool = Pool(self.threads, self.spare, self._store)
                weakref.finalize(self, _stop_own, self._pool, os.getpid()).atexit = False
            return self._pool

    @property
    def arena_bytes(self) -> list[int]:
        """The size of each thread's arenas."""
        sizes = [arena.capacity for arena in self._pool.arenas] if self._pool else []
        return [sum(sizes[start : start + LEVELS]) for start in range(0, len(sizes), LEVELS)]

    def queued(self, owner: object) -> int:
        """How many of an owner's jobs wait for a worker."""
        return sum(flow.count for flow in self._pool.flows.get(owner, ())) if self._pool else 0

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leave a core to this thread, whose work would otherwise hold up a worker and so its whole team."""
        pool = self._pool or self.start()
        pool.stand_aside(1)
        try:
            yield
        finally:
            pool.stand_aside(-1)

    def trim(self) -> None:
        """Free the arenas that are not in use. They come back at the size that the next call needs."""
        if self._pool is not None:
            self._pool.trim()

    def abort(self, calls: Iterable[Call]) -> None:
        """End calls from outside, in any thread. Each raises `ClosedError` at its next kernel."""
        for call in calls:
            call.abandoned = True
            if call.interrupt is not None:
                call.interrupt()
        if (pool := self._pool) is not None:
            for address, job in pool.jobs.copy().items():
                if job.call.abandoned:
                    pool.cancel(address, 0)

    def stop(self, cancel: bool = False, wait: bool = True) -> None:
        """End the threads once the jobs that were submitted are over."""
        if (pool := self._pool) is not None:
            pool.stop()
            if cancel:
                self.abort(job.call for job in pool.jobs.copy().values())
            for thread in pool.threads if wait else []:
                thread.join()

    async def run(self, program: Program, arrays: tuple[Array, ...], call: Call) -> int:
        """Run a program on contiguous arrays. Gives 0, or the positive status of a kernel that failed."""
        pool = self._pool or self.start()
        nanoseconds = program.record.nanoseconds
        if call.blocking:
            here = nanoseconds < _DEAF
        elif self.calls <= 1:
            here = nanoseconds < _HAND_OFF
        else:
            here = nanoseconds < _QUEUEING and nanoseconds * self.calls < _TURN
        if call.trace is not None:
            status = await _run_traced(pool, program, arrays, call, call.trace, here)
        elif not here or (status := pool.run_here(program.address, arrays, call.level)) == NO_SEAT:
            status = await pool.queue(_job(program, arrays, call), call)
        if status >= 0:
            return status
        if status == OUT_OF_MEMORY:
            raise BackendError(f"could not allocate {program.record.arena_bytes:,} bytes of working memory")
        raise ClosedError("the model or its runtime was closed during the call")

    async def concatenate(self, parts: Sequence[Array], whole: Array, call: Call) -> None:
        """Join contiguous arrays of one shape along their first axis, with as many workers as pays off."""
        threads = min(whole.nbytes // _COPY_GRAIN, len(parts))
        if not threads:
            np.concatenate(parts, out=whole)
            return
        step = Step(
            (self._pool or self.start()).join_kernel, parts[0].nbytes, len(parts), threads, len(parts)
        )
        await self.run(Program([step]), (whole, *parts), call)

    async def run_python(self, function: Callable[[], Iterable[object] | None], call: Call) -> None:
        """Run a function on a worker. A long one should be a generator, and yield now and then."""
        program = PythonProgram(function)
        await self.run(program, (), call)
        if program.error is not None:
            try:
                raise program.error
            finally:
                program.error = None  # its traceback holds this frame


def _stop_own(pool: Pool, process: int) -> None:
    """After a fork the pool is the parent's, and a thread that is gone may hold its mutex."""
    if process == os.getpid():
        pool.stop()


def _job(
    program: Program, arrays: tuple[Array, ...], call: Call, times: ctypes.Array[ctypes.c_int64] | None = None
) -> Job:
    job = Job(program.address, id(arrays), call.level, 0 if times is None else ctypes.addressof(times))
    job.keep = program, arrays, times
    return job


async def _run_traced(
    pool: Pool, program: Program, arrays: tuple[Array, ...], call: Call, trace: Trace, here: bool
) -> int:
    head = ctypes.sizeof(TimesRecord) // 8
    words = (ctypes.c_int64 * (head + 2 * len(program.layers)))()
    job, times, asked = (
        _job(program, arrays, call, words),
        TimesRecord.from_buffer(words),
        time.monotonic_ns(),
    )
    if not here or (status := pool.borrow(ctypes.addressof(job))) == NO_SEAT:
        status = await pool.queue(job, call)
    if times.started:
        trace.add("queue", "for a worker", "", asked, times.started - asked)
    if times.suspended:
        trace.add("queue", "for more urgent calls", "", times.started, times.suspended)
    for layer, start, spent in zip(program.layers, words[head::2], words[head + 1 :: 2], strict=True):
        if layer and start:
            trace.add("layer", layer, f"worker {times.seat}", start, spent)
    return status


_everyone: weakref.WeakSet[Workers] = weakref.WeakSet()


@cache
def shared_workers() -> Workers:
    """The workers of the default runtime, and of workloads that run outside any."""
    return Workers(default_threads(), Cache.choose(True))


@atexit.register
def _stop_everyone() -> None:
    # Otherwise the interpreter would free the arrays that a kernel is still writing.
    for workers in list(_everyone):
        workers.stop(cancel=True)


def _forget_threads() -> None:
    """A forked child has none of its parent's threads: it starts its own when it needs them."""
    for workers in _everyone:
        workers._pool, workers._lock, workers.calls = None, threading.Lock(), 0


os.register_at_fork(after_in_child=_forget_threads)
