"""Sharing one kernel among the workers that have nothing more urgent to do."""

from __future__ import annotations

from collections.abc import Callable

from aio_armnn.native import Function, Value
from aio_armnn.native.values import WORD
from aio_armnn.workers.records import (
    UNKNOWN,
    Fields,
    StepRecord,
)
from aio_armnn.workers.routines.base import (
    WATCH_NANOSECONDS,
    locked,
    now,
    routine,
    seat_of,
    spin,
    wake,
)

_CHUNKS = 4  # a thread's share of a kernel comes in pieces, which others take if it is late
_TRIAL_PERIOD, _TRIAL_RUNS = 256, 4
_SHORT = 1_000_000  # nanoseconds


@routine
def assist(f: Function, pool: Fields, first: Value, lanes: Value) -> None:
    """Run chunks of the team's kernel, those of lane `first` before the others'. Gives 1 if any was left."""
    helped = f.variable(0)
    with f.loop(0, lanes) as turn:
        lane = (first + turn) % lanes
        chunks, count = seat_of(pool, lane).chunks, f.variable(0)
        with f.repeat():
            f.leave(chunks.read() <= 0)
            left = chunks.update("sub", 1)
            f.leave(left <= 0)
            # The leader cannot move on before this chunk is done, so the step is stable from here.
            step, pieces = Fields(StepRecord, pool.step.load()), pool.pieces.load()
            chunk, total = (lane + 1) * pieces - left, pool.lanes.load() * pieces
            begin, end = (
                pool.begin.load() + pool.units.load() * edge // total for edge in (chunk, chunk + 1)
            )
            with f.when(begin < end):
                arguments = step.arguments.load(), pool.bases.load(), begin, end
                status = f.call(step.kernel.load(), WORD, *arguments)
                with f.when(~status.equals(0)):
                    pool.status.publish(status)
            count.value += 1
        with f.when(count.value > 0):
            pool.done.update("add", count.value)
            helped.value = 1
    f.finish(helped.value)


@routine
def share(
    f: Function, pool: Fields, step: Value, bases: Value, begin: Value, end: Value, lanes: Value
) -> None:
    """Run some units of a kernel with whoever joins in. Gives its status."""
    pieces = (Fields(StepRecord, step).chunks.load() // lanes).maximum(1).minimum(_CHUNKS)
    # Each write to a line that others read costs a trip between cores, so `done` is never reset.
    goal = pool.done.read() + lanes * pieces
    pool.step.store(step)
    pool.pieces.store(pieces)
    pool.bases.store(bases)
    pool.begin.store(begin)
    pool.units.store(end - begin)
    pool.lanes.publish(lanes)
    with f.loop(0, lanes) as lane:
        seat_of(pool, lane).chunks.publish(pieces)
    with f.when(pool.watching.read() < lanes - 1), locked(f, pool):
        wake(f, pool, lanes - 1)
    assist(f, pool, 0, lanes)
    with spin(f):
        f.leave(pool.done.read().equals(goal))
    with f.when(~pool.status.read().equals(0)):
        f.finish(pool.status.update("xchg", 0))


def wants_help(f: Function, program: Fields) -> tuple[Value, Callable[[Value], None]]:
    """Whether a run should have help, and the way to say how long it then took.

    For a short program that depends on how far apart the cores are and on what else they do, so now and
    then a few runs try each way. The results are the same.
    """
    turn = program.runs.load() % _TRIAL_PERIOD
    program.runs.store(turn + 1)
    for field, first in ((program.together, 0), (program.alone, _TRIAL_RUNS)):
        with f.when(turn.equals(first)):
            field.store(UNKNOWN)
    together, trying = program.together.load(), turn < 2 * _TRIAL_RUNS
    helped = trying.where(turn < _TRIAL_RUNS, together < program.alone.load()) | (together > _SHORT)

    def took(elapsed: Value) -> None:
        with f.when(trying):
            best = helped.where(program.together.address, program.alone.address).pointer()
            best.store(best.load().minimum(elapsed))

    return helped, took


@routine
def watch(f: Function, pool: Fields, number: Value) -> None:
    """Help the team until there is a job (gives 1), or until nothing has happened for a while."""
    seat, deadline = seat_of(pool, number), f.variable(now(f) + WATCH_NANOSECONDS)
    with spin(f) as rare:
        with f.when(pool.queued.read() > 0):
            f.finish(1)
        leader, threads = pool.leader.read(), pool.threads.load()
        lane = (number + threads + 1 - leader) % threads
        # Lanes go by seat. With seats missing from the team, any lane that is still open will do.
        chosen = f.variable(lane)
        with f.when(rare):
            chosen.value = pool.lanes.read().maximum(1) - 1
        is_open = (leader > 0) & (seat_of(pool, chosen.value).chunks.read() > 0)
        with f.when(is_open), f.when(seat.taken.replace(0, 1)):
            lanes = pool.lanes.read()
            assist(f, pool, lane % lanes, lanes)
            seat.taken.publish(0)
            deadline.value = now(f) + WATCH_NANOSECONDS
        with f.when(rare), f.when(now(f) > deadline.value):
            f.finish(0)
