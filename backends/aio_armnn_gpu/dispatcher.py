"""The one thread that gives devices their commands and sees them finish.

Drivers wait by spinning, and their callbacks start a thread each. So this thread polls, and sleeps through
most of the time that the same work took before.
"""

from __future__ import annotations

import atexit
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeAlias
from weakref import WeakKeyDictionary

import pyopencl as cl

from aio_armnn.errors import BackendError, Error
from aio_armnn.threads import Signal
from aio_armnn.workers import Call
from aio_armnn_gpu.device import Block, Device, require_same_process

# Enqueues commands, and adds each event that it gets to the list at once.
Commands: TypeAlias = Callable[[cl.CommandQueue, list[cl.Event]], None]

_SHORTEST, _LONGEST = 10e-6, 10e-3  # pauses between two polls, in seconds
COMPLETE = cl.command_execution_status.COMPLETE  # a failed command's status is below it


class Pace:
    """How long a wait has lately taken. The shortest counts, since sleeping too long is the worse mistake."""

    def __init__(self) -> None:
        self.recent = deque([0.0], maxlen=4)

    def pause(self, waited: float) -> float:
        early = min(self.recent) - waited
        return min(max(early * 15 / 16, -early / 16, waited / 32, _SHORTEST), _LONGEST)


class Lane:
    """A working memory's queue, with what its segments keep there. One call uses it at a time.

    Commands run in order, so a call waits only where the host needs a result. Apart from `submit` and
    `finish`, only the dispatcher's thread touches a lane.
    """

    def __init__(self, device: Device) -> None:
        self.device = device
        self.scratch: Block | None = None
        self.bindings: WeakKeyDictionary[object, Any] = WeakKeyDictionary()
        self.failure: tuple[Call, Error] | None = None

    @cached_property
    def queue(self) -> cl.CommandQueue:
        return self.device.new_queue()

    @cached_property
    def timed_queue(self) -> cl.CommandQueue:
        """For the calls that are profiled: timestamps slow some drivers down."""
        return self.device.new_queue(timed=True)

    def submit(self, commands: Commands, call: Call, verify: Callable[[], None] | None = None) -> None:
        """Return at once. A failure, also of `verify` afterwards, shows in the call's next `finish`."""
        _dispatcher.put(_Job(self, commands, call, verify))

    async def finish(self, commands: Commands, call: Call, pace: Pace) -> None:
        """Wait for these commands, and so for all before them."""
        job = _Job(self, commands, call, None, pace, signal := Signal(call.blocking))
        _dispatcher.put(job)
        try:
            await signal.wait()
        except BaseException:
            call.abandoned = True
            raise
        if job.error is not None:
            raise job.error


class _Job:
    """It keeps its events until they are over: dropping a pending copy's would block with the GIL held."""

    def __init__(
        self,
        lane: Lane,
        commands: Commands,
        call: Call,
        verify: Callable[[], None] | None,
        pace: Pace | None = None,
        signal: Signal | None = None,
    ) -> None:
        self.lane, self._commands, self._call, self._verify = lane, commands, call, verify
        self._pace, self._signal = pace, signal
        self._events: list[cl.Event] = []
        self._due = math.inf
        self.error: Error | None = None

    def hold(self) -> None:
        self._let_go = self._call.hold()

    def start(self) -> None:
        lane = self.lane
        if lane.failure is not None and lane.failure[0] is not self._call:
            lane.failure = None
            for name in ("queue", "timed_queue"):  # what a queue does after a failure is up to its driver
                vars(lane).pop(name, None)
        if lane.failure is not None or self._call.abandoned:
            self._verify = None
        else:
            try:
                commands = lane.queue if self._call.trace is None else lane.timed_queue
                try:
                    with self._call.workers.aside():
                        self._commands(commands, self._events)
                finally:
                    commands.flush()
            except Exception as error:
                self._fail(error)
        self._started = time.perf_counter()

    def pause(self, now: float) -> float:
        pause = _LONGEST if self._pace is None else self._pace.pause(now - self._started)
        self._due = now + pause
        return pause

    def is_over(self) -> bool:
        while self._events:
            try:
                status: int = self._events[-1].command_execution_status
            except cl.Error as error:
                status = error.code
            if status > COMPLETE:
                return False
            if status < COMPLETE:
                self._fail(BackendError(f"a command failed on the OpenCL device with status {status}"))
            self._events.pop()
        return True

    def end(self) -> None:
        if self._verify is not None and self.lane.failure is None:
            try:
                self._verify()
            except Exception as error:
                self._fail(error)
        if self.lane.failure is not None:
            self.error = self.lane.failure[1]
        elif self._pace is not None:
            # Without what the last sleep overran by, which would keep a long estimate from shrinking.
            self._pace.recent.append(min(time.perf_counter(), self._due) - self._started)
        self._let_go()
        if self._signal is not None:
            self._signal.set()

    def _fail(self, error: Exception) -> None:
        known = error if isinstance(error, Error) else BackendError(f"the OpenCL device failed: {error}")
        self.lane.failure = self.lane.failure or (self._call, known)


class _Dispatcher:
    def __init__(self) -> None:
        self._inbox: deque[_Job] = deque()
        # Released to wake the thread. Before Python 3.13, a SimpleQueue can overlook a very short timeout.
        self._bell = threading.Lock()
        self._pending: dict[Lane, deque[_Job]] = {}
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()
        self._stopping = False

    def start(self) -> None:
        with self._lock:
            if self._thread is None:
                self._thread = threading.Thread(target=self._serve, name="aio_armnn devices", daemon=True)
                self._thread.start()
                atexit.register(self._stop, self._thread)

    def put(self, job: _Job) -> None:
        require_same_process()
        job.hold()
        self._inbox.append(job)
        self._ring()

    def _ring(self) -> None:
        with suppress(RuntimeError):  # it has been rung already
            self._bell.release()

    def _stop(self, thread: threading.Thread) -> None:
        # Otherwise the interpreter would free memory that a device is still writing.
        self._stopping = True
        self._ring()
        thread.join(10)

    def _serve(self) -> None:
        while self._pending or not self._stopping:
            self._take()
            self.poll()

    def _take(self) -> None:
        """Start the jobs that have come. If none has, sleep until one does or it is time to poll."""
        now = time.perf_counter()
        pause = min((job.pause(now) for jobs in self._pending.values() for job in jobs), default=-1)
        self._bell.acquire(timeout=pause)
        for _ in range(len(self._inbox)):
            job = self._inbox.popleft()
            job.start()
            self._pending.setdefault(job.lane, deque()).append(job)

    def poll(self) -> None:
        """Long commands call this too, so that finished calls do not wait for them."""
        for lane, jobs in list(self._pending.items()):
            while jobs and jobs[0].is_over():
                jobs.popleft().end()
            if not jobs:
                del self._pending[lane]


_dispatcher = _Dispatcher()
start, poll = _dispatcher.start, _dispatcher.poll
