"""Running a job's kernels, and making way between them for more urgent jobs."""

from __future__ import annotations

import mmap
import sys

import numpy as np

from aio_armnn.native import Function, Index, Value
from aio_armnn.native.values import WORD
from aio_armnn.tensor import INT64
from aio_armnn.workers.records import (
    LEVELS,
    ArenaRecord,
    Fields,
    JobRecord,
    ProgramRecord,
    StepRecord,
    TimesRecord,
)
from aio_armnn.workers.routines.base import (
    CANCELLED,
    INT,
    OUT_OF_MEMORY,
    WATCH_NANOSECONDS,
    locked,
    now,
    queue_of,
    routine,
    spin,
)
from aio_armnn.workers.routines.queues import deliver, is_waiting, note_priority, running, take
from aio_armnn.workers.routines.team import assist, choose, set_leading, share, team_of, wants_help

_PAGE, _HUGE_PAGE = 4096, 2 << 20
_STOPPED = (1 << 63) - 1  # a cancellation, as one more failure of a kernel
# Where CPython keeps a tuple's length and items, and NumPy an array's data.
_LENGTH = _DATA = object.__basicsize__ // 8
_ITEMS = tuple.__basicsize__ // 8

_WEIGHTS = np.array([12, 3, 1], INT64)  # the priorities' shares of a seat's time
_COURTESY = 12  # pieces after making way, before each of which a worker offers its core
# In nanoseconds:
_PIECE = 200_000  # a kernel runs in pieces of about this long once more urgent jobs have been seen
_ALLOWANCE = 1_000_000  # how far a job falls behind its share before it stops making way


def arena_of(pool: Fields, number: Index, depth: Index) -> Fields:
    return Fields(ArenaRecord, pool.arenas.load(), number * LEVELS + depth)


@routine
def reserve(f: Function, pool: Fields, address: Value, size: Value) -> None:
    """Make an arena large enough, but not far too large. Gives 1 on success."""
    arena = Fields(ArenaRecord, address)
    page = (size >= _HUGE_PAGE // 2).where(_HUGE_PAGE, _PAGE)
    pages = (size + page) & -page
    with f.when((arena.capacity.load() < size) | (arena.capacity.load() - pages > pool.spare.load())):
        f.run("free", arena.memory.load())
        arena.memory.store(f.call("aligned_alloc", WORD, page, pages))
        arena.capacity.store(arena.memory.load().equals(0).where(0, pages))
        if sys.platform == "linux":
            with f.when(arena.capacity.load() >= _HUGE_PAGE):
                f.call("madvise", INT, arena.memory.load(), pages, f.constant(mmap.MADV_HUGEPAGE, INT))
    f.finish(arena.capacity.load() >= size)


@routine
def make_way(f: Function, pool: Fields, number: Value, depth: Value, address: Value, debt: Value) -> None:
    """Run the more urgent jobs that no worker is free for, and help those that are running.

    `debt` is the time that the job is owed for doing so. Gives what it is owed now.
    """
    job, weights = Fields(JobRecord, address), f.literal(_WEIGHTS)
    level, owed, clock = job.level.load(), f.variable(debt), f.variable(now(f))
    patience = f.variable(clock.value + WATCH_NANOSECONDS)
    set_leading(f, pool, number, False)
    with spin(f):
        f.leave((owed.value >= _ALLOWANCE) | (job.cancelled.read() > 0))
        other, served, progress = (f.variable(0) for _ in range(3))
        with f.when(is_waiting(pool, level) & pool.watching.read().equals(0)), locked(f, pool):
            other.value = progress.value = take(f, pool, level)
        with f.when(other.value > 0):
            urgent = Fields(JobRecord, other.value)
            served.value = urgent.level.load()
            urgent.status.store(perform(f, pool, number, depth + 1, other.value))
            deliver(f, urgent)
        with f.when(other.value.equals(0)):
            place, threads = choose(f, pool, number), pool.threads.load()
            f.leave(place < 0)
            served.value = team_of(pool, place // threads).level.read()
            f.leave(served.value >= level)
            progress.value = assist(f, pool, place // threads, place % threads)
        before, clock.value = clock.value, now(f)
        owed.value += (clock.value - before) * weights[level] // weights[served.value]
        patience.value = (progress.value > 0).where(clock.value + WATCH_NANOSECONDS, patience.value)
        f.leave(clock.value > patience.value)
    f.finish(owed.value)


def _bases(f: Function, job: Fields, arena: Fields) -> Value:
    arrays = job.arrays.load().pointer()
    bases = f.stack(INT64, arrays[_LENGTH] + 2)
    bases[0], bases[1] = 0, arena.memory.load()
    with f.loop(0, arrays[_LENGTH]) as slot:
        bases[slot + 2] = arrays[slot + _ITEMS].pointer()[_DATA]
    return bases.address


class _Run:
    """A job's progress, in the routine that runs it."""

    def __init__(self, f: Function, pool: Fields, number: Value, depth: Value, job: Fields) -> None:
        self.f, self.pool, self.number, self.depth, self.job = f, pool, number, depth, job
        self.level, self.bases = job.level.load(), _bases(f, job, arena_of(pool, number, depth))
        self.helped, self.took = wants_help(f, Fields(ProgramRecord, job.program.load()))
        self.status, self.owed, self.suspended, self.begun, self.courtesy = (f.variable(0) for _ in range(5))

    def whole(self, step: Fields) -> None:
        self.status.value = self._launch(step, 0, step.units.load())

    def _launch(self, step: Fields, begin: Index, end: Index) -> Value:
        """Run some units: with a team, unless other jobs have a claim on the workers. Gives the status."""
        f, pool, number, level = self.f, self.pool, self.number, self.level
        status, shared, threads = f.variable(0), f.variable(0), pool.threads.load()
        with f.when(self.helped & (step.threads.load() > 1)):
            is_first = ~is_waiting(pool, level + 1) & running(pool, level).equals(0)
            with f.when(is_first & (running(pool, level + 1) < threads)):
                with f.when(team_of(pool, number).leading.load().equals(0)):
                    team_of(pool, number).level.publish(level)
                status.value, shared.value = share(f, pool, number, step.address, self.bases, begin, end), 1
        with f.when(shared.value.equals(0) & (f.word(begin) < end)):
            status.value = f.call(step.kernel.load(), WORD, step.arguments.load(), self.bases, begin, end)
        return status.value

    def in_pieces(self, step: Fields, position: Value, yields: Value) -> None:
        """With an eye on the clock: to make way if the job `yields`, and to note its times."""
        f, units = self.f, step.units.load()
        pieces = yields.where((step.nanoseconds.read() // _PIECE).minimum(units).maximum(1), 1)
        spent, first = f.variable(0), f.variable(0)
        with f.loop(0, pieces) as piece:
            with f.when(yields & (self.begun.value > 0)):
                self._make_way()
            with f.when(self.job.cancelled.read() > 0):
                self.status.value = _STOPPED
            f.leave(self.status.value > 0)
            start = now(f)
            status = self._launch(step, units * piece // pieces, units * (piece + 1) // pieces)
            self.status.value = status.equals(0).where(self.status.value, status)
            elapsed = now(f) - start
            spent.value += elapsed
            first.value = first.value.equals(0).where(start, first.value)
            self.owed.value = (self.owed.value - elapsed).maximum(0)
            self.begun.value = 1
        with f.when(self.status.value <= 0):
            step.nanoseconds.publish(spent.value)
        with f.when(self.job.times.load() > 0):
            times = Fields(TimesRecord, self.job.times.load(), 1).address.pointer() + 2 * position
            times[0], times[1] = times[0].equals(0).where(first.value, times[0]), times[1] + spent.value

    def _make_way(self) -> None:
        f, pool = self.f, self.pool
        with f.when(is_waiting(pool, self.level) | (running(pool, self.level) > 0)):
            start = now(f)
            self.owed.value = make_way(f, pool, self.number, self.depth, self.job.address, self.owed.value)
            self.suspended.value += now(f) - start
            self.courtesy.value = _COURTESY
        # The caller of the urgent job needs a core to wake up on, or else waits for the system's next tick.
        with f.when(self.courtesy.value > 0):
            self.courtesy.value -= 1
            f.call("sched_yield", INT)


@routine
def perform(f: Function, pool: Fields, number: Value, depth: Value, address: Value) -> None:
    """Run a job's steps in a seat, inside `depth` other jobs. Gives its status."""
    job = Fields(JobRecord, address)
    program = Fields(ProgramRecord, job.program.load())
    with f.when(
        reserve(f, pool, arena_of(pool, number, depth).address, program.arena_bytes.load()).equals(0)
    ):
        f.finish(OUT_OF_MEMORY)
    run = _Run(f, pool, number, depth, job)
    note_priority(f, pool, run.level)
    queue_of(pool, run.level).running.update("add", 1)
    started, position = now(f), f.variable(0)
    with f.repeat():
        f.leave(position.value >= program.count.load())
        run.status.value = job.cancelled.read().equals(0).where(0, _STOPPED)
        f.leave(run.status.value > 0)
        step = Fields(StepRecord, program.steps.load(), position.value)
        # A job with no mailbox runs in its caller's thread, which must not be kept for others.
        yields = (pool.urgent.read() < run.level) & (job.mailbox.read() > 0)
        is_timed = yields | (job.times.load() > 0)
        with f.when(~is_timed):
            run.whole(step)
        with f.when(is_timed):
            run.in_pieces(step, position.value, yields)
        f.leave(run.status.value > 0)
        position.value += 1 + run.status.value  # a loop's last step goes back
        run.status.value = 0
        run.begun.value = 1
    set_leading(f, pool, number, False)
    queue_of(pool, run.level).running.update("sub", 1)
    with f.when(run.status.value.equals(0)):
        run.took(elapsed := now(f) - started - run.suspended.value)
        program.nanoseconds.publish(elapsed.maximum(program.least.load()))
    with f.when(job.times.load() > 0):
        times = Fields(TimesRecord, job.times.load())
        times.started.store(started)
        times.suspended.store(run.suspended.value)
        times.seat.store(number)
    f.finish(run.status.value.equals(_STOPPED).where(CANCELLED, run.status.value))
