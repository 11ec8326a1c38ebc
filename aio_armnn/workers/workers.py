"""The pool of workers, as Python sees it."""

from __future__ import annotations

import atexit
import ctypes
import math
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from anyio.lowlevel import current_token

from aio_armnn.cache import Cache
from aio_armnn.errors import BackendError, ClosedError, InputError
from aio_armnn.native.machine import Library, Machine
from aio_armnn.tensor import Array
from aio_armnn.workers import generate
from aio_armnn.workers.call import Call
from aio_armnn.workers.mailbox import Job, Mailbox
from aio_armnn.workers.program import Program, PythonProgram
from aio_armnn.workers.records import LEVELS, PoolRecord, QueueRecord, SeatRecord

# A program runs on the event loop's thread when that is quicker than handing it over. In nanoseconds:
_HAND_OFF = 100_000  # waking a worker and being woken by it, which a lone caller waits for
_QUEUEING = 15_000  # the loop's own share of that, which is all that counts when others are waiting
_TURN = 1_000_000  # the most that a turn of the loop spends so

_WORD = ctypes.c_int64


def default_threads() -> int:
    """`AIO_ARMNN_THREADS`, or the cores that affinity and the cgroup's quota leave to this process."""
    if setting := os.environ.get("AIO_ARMNN_THREADS"):
        if not setting.strip().isdecimal() or int(setting) < 1:
            raise InputError(f"expected AIO_ARMNN_THREADS to be a number from 1 up, got {setting!r}")
        return int(setting)
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([cores, *cgroup_quotas(Path("/proc/self/cgroup"), Path("/sys/fs/cgroup"))])


def cgroup_quotas(membership: Path, root: Path) -> list[int]:
    """The quota, in whole cores, of each control group above this process that has one."""
    quotas = []
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, group = line.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        for folder in (Path(group), *Path(group).parents):
            with suppress(OSError, ValueError):  # no such file, or "max"
                place = root / controllers / folder.relative_to("/")
                quota, period = map(int, " ".join((place / name).read_text() for name in files).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


@cache
def _library(folder: Path | None) -> Library:
    machine, store = Machine.baseline(), Cache(folder)
    key = f"workers {machine.identity}"
    if (entry := store.get(key)) is None:
        functions = generate.functions()
        entry = machine.compile(functions), list(functions)
        store.put(key, entry)
    code, names = entry
    return Library(code, names, generate.imports())


def _new_lock(held: bool) -> int:
    lock: int = ctypes.PYFUNCTYPE(_WORD)(("PyThread_allocate_lock", ctypes.pythonapi))()
    if held:
        ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    return lock


class _Pool:
    """The native pool and its threads. The threads keep it alive, so `Workers` stops it when dropped."""

    def __init__(self, threads: int, library: Library) -> None:
        self.seats = (SeatRecord * threads)(*(SeatRecord(alarm=_new_lock(held=True)) for _ in range(threads)))
        self._queues = (QueueRecord * LEVELS)()
        seats, queues = ctypes.addressof(self.seats), ctypes.addressof(self._queues)
        self._record = PoolRecord(threads, seats, queues, _new_lock(held=False))

        def routine(name: str, kind: Any, *arguments: Any) -> Callable[..., int]:
            function = kind(_WORD, _WORD, *arguments)(library.addresses[name])
            return partial(function, ctypes.addressof(self._record))

        # The short ones keep the GIL: getting it back could take longer than they do.
        self.submit = routine("submit", ctypes.PYFUNCTYPE, _WORD, _WORD)
        self.cancel = routine("cancel", ctypes.PYFUNCTYPE, _WORD, _WORD)
        self.collect = routine("collect", ctypes.PYFUNCTYPE, _WORD)
        self.stop = routine("stop", ctypes.PYFUNCTYPE)
        self.trim = routine("trim", ctypes.CFUNCTYPE)
        self.run_here = routine("run_here", ctypes.CFUNCTYPE, _WORD, ctypes.py_object)
        self._work = routine("work", ctypes.CFUNCTYPE, _WORD)
        self.jobs: dict[int, Job] = {}  # all that native code may still touch
        self.loop_mailboxes: weakref.WeakKeyDictionary[object, Mailbox] = weakref.WeakKeyDictionary()
        self.thread_mailbox = threading.local()
        self.orphans = self.new_mailbox()
        self._reaper: threading.Thread | None = None
        self._orphaned = 0
        self._lock = threading.RLock()
        self.threads = [_start(f"aio_armnn worker {n}", partial(self._serve, n)) for n in range(threads)]

    def new_mailbox(self) -> Mailbox:
        return Mailbox(self.collect, self.jobs)

    def _serve(self, number: int) -> None:
        self._work(number)
        self.trim()

    def abandon(self, job: Job, address: int, mailbox: Mailbox, call: Call) -> None:
        """Stop a job without waiting for it. Its own loop may be gone by then, so a thread sees it out."""
        call.abandoned = True
        with self._lock:
            job.wake = call.hold()
            if not self.cancel(address, self.orphans.address):
                return
            mailbox.expected -= 1
            self._orphaned += 1
            self._reaper = self._reaper or _start("aio_armnn reaper", self._reap)

    def _reap(self) -> None:
        while True:
            self.orphans.receive()
            with self._lock:
                if self._orphaned + self.orphans.expected == 0:
                    self._reaper = None
                    return


def _start(name: str, function: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=function, name=name, daemon=True)
    thread.start()
    return thread


class Workers:
    """A budget of threads that compute, shared by all the models of a runtime."""

    def __init__(self, threads: int, store: Cache) -> None:
        self.threads = threads
        self.calls = 0  # awaited calls in flight
        self._store = store
        self._pool: _Pool | None = None
        self._lock = threading.Lock()
        _everyone.add(self)

    def start(self) -> _Pool:
        """The first time on a machine this compiles, so call it off the loop."""
        with self._lock:
            if self._pool is None:
                self._pool = _Pool(self.threads, _library(self._store.folder))
                weakref.finalize(self, self._pool.stop).atexit = False
            return self._pool

    @property
    def arena_bytes(self) -> list[int]:
        """The size of each thread's arena."""
        return [seat.capacity for seat in self._pool.seats] if self._pool else []

    def trim(self) -> None:
        """Free the arenas that are not in use. They come back at the size that the next call needs."""
        if self._pool is not None:
            self._pool.trim()

    def stop(self, cancel: bool = False, wait: bool = True) -> None:
        """End the threads once the jobs that were submitted are over."""
        if (pool := self._pool) is not None:
            for job in list(pool.jobs.values()) if cancel else []:
                job.cancelled = 1
            pool.stop()
            for thread in pool.threads if wait else []:
                thread.join()

    async def run(self, program: Program, arrays: tuple[Array, ...], call: Call) -> int:
        """Run a program on contiguous arrays. Gives 0, or the positive status of a kernel that failed."""
        pool = self._pool or self.start()
        status = generate.NO_SEAT
        if call.blocking or self._is_brief(program.record.nanoseconds):
            status = pool.run_here(program.address, arrays)
        if status == generate.NO_SEAT:
            status = await self._queue(pool, program, arrays, call)
        if status >= 0:
            return status
        if status == generate.OUT_OF_MEMORY:
            raise BackendError(f"could not allocate {program.record.arena_bytes:,} bytes of working memory")
        raise ClosedError("the runtime was closed during the call")

    def _is_brief(self, nanoseconds: int) -> bool:
        if self.calls <= 1:
            return nanoseconds < _HAND_OFF
        return nanoseconds < _QUEUEING and nanoseconds * self.calls < _TURN

    async def run_python(self, function: Callable[[], None], call: Call) -> None:
        """Run a function on a worker. If it is long, it should look at `call.abandoned` now and then."""
        program = PythonProgram(function)
        await self.run(program, (), call)
        if program.error is not None:
            raise program.error

    @staticmethod
    async def _queue(pool: _Pool, program: Program, arrays: tuple[Array, ...], call: Call) -> int:
        if call.blocking:
            if (mailbox := getattr(pool.thread_mailbox, "value", None)) is None:
                mailbox = pool.thread_mailbox.value = pool.new_mailbox()
        elif (mailbox := pool.loop_mailboxes.get(loop := current_token().native_token)) is None:
            mailbox = pool.loop_mailboxes[loop] = pool.new_mailbox()
        job = Job(0, program.address, id(arrays), mailbox.address)
        job.keep = program, arrays, mailbox
        address = ctypes.addressof(job)
        pool.jobs[address] = job
        if pool.submit(address, call.level) == generate.CLOSED:
            del pool.jobs[address]
            return generate.CLOSED
        mailbox.expected += 1
        mailbox.waiters += 1
        try:
            while call.blocking and not job.done:
                mailbox.receive()
            await mailbox.wait(job, address)
        finally:
            if not job.done:
                pool.abandon(job, address, mailbox, call)
            mailbox.hand_over()
        status: int = job.status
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
