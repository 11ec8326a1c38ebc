"""Running waiting calls of one shape as one. Each batch is a task of its own, which no member can kill."""

from __future__ import annotations

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import anyio
from anyio.lowlevel import EventLoopToken, checkpoint, current_token

from aio_armnn.profiling import Trace
from aio_armnn.runtime.loaded import Loaded
from aio_armnn.runtime.plan import Plan
from aio_armnn.tensor import Array
from aio_armnn.threads import Signal, spawn
from aio_armnn.workers import Call


@dataclass(eq=False)
class _Member:
    inputs: Sequence[Array]
    call: Call
    signal: Signal
    arrived: int = field(default_factory=time.monotonic_ns)
    batch: _Batch | None = None
    results: Sequence[Array] | None = None  # views of the batch's; with none, the call runs by itself


@dataclass(eq=False)
class _Batch:
    call: Call
    members: list[_Member] = field(default_factory=list)
    wanted: int = 0  # by so many members


@dataclass(eq=False)
class _Line:
    """The calls of one loop, or else the blocking ones, that have one priority and the same shapes."""

    key: Hashable
    token: EventLoopToken | None
    plan: Plan
    rows: int  # of each call
    size: int  # the calls in a full batch
    waiting: OrderedDict[_Member, None] = field(default_factory=OrderedDict)
    running: int = 0
    starting: _Batch | None = None  # it has not taken its members yet
    is_timed: bool = False


class Batcher:
    """A batch starts when none of its kind is running, or when it is full."""

    def __init__(
        self, loaded: Loaded, axes: Sequence[int], max_batch: int, max_delay: float, sizes: Counter[int]
    ) -> None:
        """`axes` says where each output has its rows. `sizes` counts the runs by their number of rows."""
        self._loaded, self._axes, self._max_batch, self._sizes = loaded, axes, max_batch, sizes
        self._delay = round(max_delay * 1e9)
        self.after_fork()

    def after_fork(self) -> None:
        self._lines: dict[Hashable, _Line] = {}
        self._lock = threading.RLock()

    @property
    def queued(self) -> int:
        return sum(len(line.waiting) for line in list(self._lines.values()))

    async def run(
        self, plan: Plan, inputs: Sequence[Array], call: Call, out: Mapping[int, Array] | None
    ) -> list[Array]:
        rows = len(inputs[0])
        if not 0 < 2 * rows <= self._max_batch:
            await self._pause(call)
            return await self._run_alone(plan, inputs, call, out)
        token = None if call.blocking else current_token()
        key, member = (
            (token, call.level, *(x.shape for x in inputs)),
            _Member(inputs, call, Signal(call.blocking)),
        )
        call.interrupt = member.signal.set
        with self._lock:
            if (line := self._lines.get(key)) is None:
                line = self._lines[key] = _Line(key, token, plan, rows, self._max_batch // rows)
            line.waiting[member] = None
        is_first = False
        try:
            await self._pause(call)  # calls that began in the same turn of the loop join meanwhile
            with self._lock:
                if not line.running and not self._delay and len(line.waiting) == 1 and member.batch is None:
                    is_first = True
                    line.waiting.clear()
                    line.running += 1
                self._advance(line)
            if is_first:
                return await self._run_alone(plan, inputs, call, out)
            if not call.abandoned:
                await member.signal.wait()
        finally:
            self._leave(line, member, is_first)
        if member.results is None:
            return await self._run_alone(plan, inputs, call, out)
        return [result.copy() for result in member.results]

    @staticmethod
    async def _pause(call: Call) -> None:
        if not call.blocking:
            await checkpoint()

    async def _run_alone(
        self, plan: Plan, inputs: Sequence[Array], call: Call, out: Mapping[int, Array] | None
    ) -> list[Array]:
        results = await self._loaded.run(plan, plan.sizes, inputs, call, out)
        self._sizes[len(inputs[0])] += 1
        return results

    def _leave(self, line: _Line, member: _Member, was_running: bool) -> None:
        with self._lock:
            line.running -= was_running
            line.waiting.pop(member, None)
            batch, member.batch = member.batch, None
            if batch is not None:
                batch.wanted -= 1
                if not batch.wanted and member.results is None:
                    batch.call.workers.abort([batch.call])
            self._advance(line)

    def _advance(self, line: _Line) -> None:
        """Under the lock, after any change: start what is due."""
        if not line.waiting:
            if not line.running and self._lines.get(line.key) is line:
                del self._lines[line.key]
            return
        first = next(iter(line.waiting))
        early = first.arrived + self._delay - time.monotonic_ns()
        is_full = len(line.waiting) >= line.size and line.running <= self._loaded.pool.width
        if line.starting is None and (is_full or (not line.running and early <= 0)):
            call = first.call
            batch = line.starting = _Batch(Call(call.workers, call.level, call.blocking, call.owner))
            line.running += 1
            spawn(line.token, partial(self._serve, line, batch), partial(self._finish, line, batch))
        elif not line.running and not line.is_timed:
            line.is_timed = True
            spawn(line.token, partial(_sleep, early / 1e9, first.call.blocking), partial(self._wake, line))

    def _wake(self, line: _Line) -> None:
        with self._lock:
            line.is_timed = False
            self._advance(line)

    async def _serve(self, line: _Line, batch: _Batch) -> None:
        with self._lock:
            batch.members = [
                line.waiting.popitem(last=False)[0] for _ in range(min(line.size, len(line.waiting)))
            ]
            for member in batch.members:
                member.batch = batch
            batch.wanted, line.starting = len(batch.members), None
            self._advance(line)
        # One member's bad input fails the batch. Each then runs by itself, and gets its own answer.
        with suppress(Exception):
            if batch.members:
                await self._compute(line, batch.members, batch.call)

    async def _compute(self, line: _Line, members: list[_Member], call: Call) -> None:
        count = len(members)
        call.trace = Trace() if any(member.call.trace for member in members) else None
        results = await self._loaded.run_joined(line.plan, [member.inputs for member in members], call)
        self._sizes[count * line.rows] += 1
        for number, member in enumerate(members):
            if (trace := member.call.trace) is not None and call.trace is not None:
                trace.add("queue", "for a batch", "", member.arrived, call.trace.start - member.arrived)
                trace.spans += call.trace.spans
                trace.calls = count
            member.results = [
                _part(y, axis, number, count) for y, axis in zip(results, self._axes, strict=True)
            ]

    def _finish(self, line: _Line, batch: _Batch) -> None:
        with self._lock:
            line.running -= 1
            if line.starting is batch:
                line.starting = None
            self._advance(line)
        members, batch.members = batch.members, []
        for member in members:
            member.signal.set_here()


def _part(array: Array, axis: int, number: int, count: int) -> Array:
    rows = array.shape[axis] // count
    return array[(slice(None),) * axis + (slice(number * rows, (number + 1) * rows),)]


async def _sleep(seconds: float, blocking: bool) -> None:
    if blocking:
        time.sleep(seconds)
    else:
        await anyio.sleep(seconds)
