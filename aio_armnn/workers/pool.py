"""The native pool, its threads, and the jobs on their way through it."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from anyio.lowlevel import current_token

from aio_armnn.cache import Cache
from aio_armnn.native.machine import Library, Machine
from aio_armnn.threads import in_background
from aio_armnn.workers import routines
from aio_armnn.workers.call import Call
from aio_armnn.workers.mailbox import Job, Mailbox
from aio_armnn.workers.records import (
    LEVELS,
    ArenaRecord,
    FlowRecord,
    LaneRecord,
    PoolRecord,
    QueueRecord,
    SeatRecord,
    TeamRecord,
)

_WORD = ctypes.c_int64
_NAME = ctypes.create_string_buffer(b"run_here")
_FASTCALL = 0x80


@cache
def _library(folder: Path | None) -> Library:
    machine, store = Machine.baseline(), Cache(folder)
    key = f"workers {machine.identity}"
    if (entry := store.get(key)) is None:
        functions = routines.functions() | {"join": routines.join()}
        entry = machine.compile(functions), list(functions)
        store.put(key, entry)
    code, names = entry
    return Library(code, names, routines.imports())


def _new_lock(held: bool) -> int:
    lock: int = ctypes.PYFUNCTYPE(_WORD)(("PyThread_allocate_lock", ctypes.pythonapi))()
    if held:
        ctypes.PYFUNCTYPE(_WORD, _WORD, _WORD)(("PyThread_acquire_lock", ctypes.pythonapi))(lock, 1)
    return lock


@cache
def _method(address: int) -> ctypes.Array[ctypes.c_int64]:
    """A `PyMethodDef`, which must outlive the functions that are made from it."""
    return (_WORD * 4)(ctypes.addressof(_NAME), address, _FASTCALL, 0)


def _builtin(address: int, bound: object) -> Callable[..., int]:
    new = ctypes.PYFUNCTYPE(ctypes.py_object, _WORD, ctypes.py_object, _WORD)(
        ("PyCFunction_NewEx", ctypes.pythonapi)
    )
    function: Callable[..., int] = new(ctypes.addressof(_method(address)), bound, 0)
    return function


class Pool:
    """Its threads keep it alive, so `Workers` stops it when dropped."""

    def __init__(self, threads: int, spare: int, store: Cache) -> None:
        library = _library(store.folder)
        self._seats = (SeatRecord * threads)(
            *(SeatRecord(alarm=_new_lock(held=True)) for _ in range(threads))
        )
        self.arenas = (ArenaRecord * (threads * LEVELS))()
        self._queues = (QueueRecord * LEVELS)()
        self._tables: list[ctypes.Array[Any]] = [self._seats, self.arenas, self._queues]
        self._tables += [(TeamRecord * threads)(), (LaneRecord * threads**2)()]
        tables = map(ctypes.addressof, self._tables)
        self._record = PoolRecord(threads, *tables, _new_lock(held=False), spare, urgent=LEVELS)

        def routine(name: str, kind: Any, *arguments: Any) -> Callable[..., int]:
            function = kind(_WORD, _WORD, *arguments)(library.addresses[name])
            return partial(function, _WORD(ctypes.addressof(self._record)))

        # The short ones keep the GIL: getting it back could take longer than they do.
        self._submit = routine("submit", ctypes.PYFUNCTYPE, _WORD, _WORD)
        self.cancel = routine("cancel", ctypes.PYFUNCTYPE, _WORD, _WORD)
        self._collect = routine("collect", ctypes.PYFUNCTYPE, _WORD)
        self.stop = routine("stop", ctypes.PYFUNCTYPE)
        self.stand_aside = routine("stand_aside", ctypes.PYFUNCTYPE, _WORD)
        self.trim = routine("trim", ctypes.CFUNCTYPE)
        self.borrow = routine("borrow", ctypes.CFUNCTYPE, _WORD)
        self.run_here = _builtin(library.addresses["run_here"], ctypes.addressof(self._record))
        self._work = routine("work", ctypes.CFUNCTYPE, _WORD)
        self.join_kernel = library.addresses["join"]
        self.jobs: dict[int, Job] = {}  # all that native code may still touch
        self.flows: weakref.WeakKeyDictionary[object, ctypes.Array[FlowRecord]] = weakref.WeakKeyDictionary()
        self._mailboxes: weakref.WeakKeyDictionary[object, Mailbox] = weakref.WeakKeyDictionary()
        self._orphans = Mailbox(self._collect, self.jobs)
        self._orphaned = 0
        self.reaped = threading.Event()  # no job that was abandoned is still running
        self.reaped.set()
        self._lock = threading.RLock()
        self.threads = [
            threading.Thread(target=self._serve, args=[n], name=f"aio_armnn worker {n}", daemon=True)
            for n in range(threads)
        ]
        for thread in self.threads:
            thread.start()

    def _serve(self, number: int) -> None:
        self._work(number)
        self.trim()

    async def queue(self, job: Job, call: Call) -> int:
        """Have a worker run the job, and give its status."""
        waiter = threading.current_thread() if call.blocking else current_token().native_token
        if (mailbox := self._mailboxes.get(waiter)) is None:
            mailbox = self._mailboxes[waiter] = Mailbox(self._collect, self.jobs)
        owner = call.owner or self
        flows = self.flows.get(owner) or self.flows.setdefault(owner, (FlowRecord * LEVELS)())
        job.mailbox, job.call, job.route = mailbox.address, call, (mailbox, flows)
        address = ctypes.addressof(job)
        self.jobs[address] = job
        mailbox.expected += 1
        mailbox.waiters += 1
        try:
            if call.abandoned or self._submit(address, ctypes.addressof(flows[call.level])):
                del self.jobs[address]
                mailbox.expected -= 1
                job.done, job.status = True, routines.CLOSED
            if call.blocking:
                mailbox.block(job)
            await mailbox.wait(job, address)
        finally:
            if not job.done:
                self._abandon(job, address, mailbox, call)
            mailbox.hand_over()
        status: int = job.status
        return status

    def _abandon(self, job: Job, address: int, mailbox: Mailbox, call: Call) -> None:
        """Stop a job without waiting for it. Its own loop may be gone by then, so a thread sees it out."""
        call.abandoned = True
        with self._lock:
            job.wake = let_go = call.hold()
            if not self.cancel(address, self._orphans.address):
                job.wake = None
                let_go()
                return
            mailbox.expected -= 1
            self._orphaned += 1
            if self.reaped.is_set():
                self.reaped.clear()
                in_background(self._reap)

    def _reap(self) -> None:
        while True:
            self._orphans.receive()
            with self._lock:
                if self._orphaned + self._orphans.expected == 0:
                    self.reaped.set()
                    return
