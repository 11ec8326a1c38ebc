"""Sharing the kernels of running jobs among the workers that have nothing more urgent to do."""

from __future__ import annotations

from collections.abc import Callable

from aio_armnn.native import Function, Index, Pointer, Value
from aio_armnn.native.values import WORD
from aio_armnn.workers.records import (
    LEVELS,
    UNKNOWN,
    Fields,
    LaneRecord,
    StepRecord,
    TeamRecord,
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
from aio_armnn.workers.routines.queues import running

_CHUNKS = 4  # a thread's share of a kernel comes in pieces, which others take if it is late
_TRIAL_PERIOD, _TRIAL_RUNS = 256, 4
_PATIENCE = 1_000_000  # nanoseconds
_SHORT = 1_000_000  # nanoseconds


def team_of(pool: Fields, number: Index) -> Fields:
    return Fields(TeamRecord, pool.teams.load(), number)


def _chunks(pool: Fields, leader: Value, lane: Index) -> Pointer:
    return Fields(LaneRecord, pool.lanes.load(), leader * pool.threads.load() + lane).chunks


def set_leading(f: Function, pool: Fields, number: Value, leading: bool) -> None:
    team = team_of(pool, number)
    with f.when(~team.leading.load().equals(int(leading))):
        team.leading.publish(int(leading))
        pool.leaders.update("add", 1 if leading else -1)
        pool.epoch.update("add", 1)


@routine
def stand_aside(f: Function, pool: Fields, change: Value) -> None:
    """Have the teams leave so many more cores alone, or fewer."""
    pool.aside.update("add", change)
    pool.epoch.update("add", 1)


def _spare_seats(pool: Fields, leaders: Value) -> Value:
    return (pool.threads.load() - leaders - pool.aside.read()).maximum(0)


@routine
def choose(f: Function, pool: Fields, number: Value) -> None:
    """Deal the other seats out to the leaders, in the order in which they are woken.

    Gives this one's `leader * threads + lane`, or -1.
    """
    threads, leaders, rank = pool.threads.load(), f.variable(0), f.variable(0)
    with f.loop(0, threads) as other:
        leading = team_of(pool, other).leading.read()
        leaders.value += leading
        rank.value += (number < other).where(1 - leading, 0)
    with f.when(rank.value >= _spare_seats(pool, leaders.value)):
        f.finish(-1)
    count = leaders.value.maximum(1)
    skip, lane = f.variable(rank.value % count), (1 + rank.value // count).minimum(threads - 1)
    with f.loop(0, threads) as other, f.when(team_of(pool, other).leading.read() > 0):
        with f.when(skip.value.equals(0)):
            f.finish(threads * other + lane)
        skip.value -= 1
    f.finish(-1)


@routine
def assist(f: Function, pool: Fields, leader: Value, first: Value) -> None:
    """Run chunks of a team's kernel, those of lane `first` before the others'. Gives 1 if any was left."""
    team, helped = team_of(pool, leader), f.variable(0)
    lanes = team.lanes.read()
    with f.loop(0, lanes) as turn:
        lane = (first + turn) % lanes
        chunks, count = _chunks(pool, leader, lane), f.variable(0)
        with f.repeat():
            f.leave(chunks.read() <= 0)
            left = chunks.update("sub", 1)
            f.leave(left <= 0)
            # The leader cannot move on before this chunk is done, so the step is stable from here.
            step, pieces = Fields(StepRecord, team.step.load()), team.pieces.load()
            chunk, total = (lane + 1) * pieces - left, team.lanes.load() * pieces
            begin, end = (
                team.begin.load() + team.units.load() * edge // total for edge in (chunk, chunk + 1)
            )
            with f.when(begin < end):
                status = f.call(
                    step.kernel.load(), WORD, step.arguments.load(), team.bases.load(), begin, end
                )
                with f.when(~status.equals(0)):
                    team.status.publish(status)
            count.value += 1
        with f.when(count.value > 0):
            team.done.update("add", count.value)
            helped.value = 1
    f.finish(helped.value)


@routine
def share(
    f: Function, pool: Fields, number: Value, address: Value, bases: Value, begin: Value, end: Value
) -> None:
    """Lead: run some units of a kernel with whoever joins in. Gives the status."""
    team, step, threads = team_of(pool, number), Fields(StepRecord, address), pool.threads.load()
    set_leading(f, pool, number, True)
    # A lane for each seat that `choose` deals to this team: one that nobody comes for doubles the time.
    leaders, earlier = pool.leaders.read(), f.variable(0)
    with f.when(leaders > 1), f.loop(0, number) as other:
        earlier.value += team_of(pool, other).leading.read()
    spare = _spare_seats(pool, leaders)
    lanes = step.threads.load().minimum(1 + (spare + (leaders - 1 - earlier.value).maximum(0)) // leaders)
    pieces = (step.chunks.load() // lanes).maximum(1).minimum(_CHUNKS)
    # Each write to a line that others read costs a trip between cores, so `done` is never reset.
    goal = team.done.read() + lanes * pieces
    team.step.store(address)
    team.bases.store(bases)
    team.begin.store(begin)
    team.units.store(end - begin)
    team.pieces.store(pieces)
    team.lanes.publish(lanes)
    with f.loop(0, lanes) as lane:
        _chunks(pool, number, lane).publish(pieces)
    wanted = (step.threads.load() * leaders - leaders).minimum(spare)
    wanted = wanted.minimum(threads - running(pool, f.word(LEVELS)))
    with f.when(pool.watching.read() < wanted), locked(f, pool):
        wake(f, pool, wanted)
    assist(f, pool, number, 0)
    with spin(f):
        f.leave(team.done.read().equals(goal))
    with f.when(~team.status.read().equals(0)):
        f.finish(team.status.update("xchg", 0))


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
    """Help a team until there is a job (gives 1), or until nothing has happened for a while."""
    seat, threads, deadline = (
        seat_of(pool, number),
        pool.threads.load(),
        f.variable(now(f) + WATCH_NANOSECONDS),
    )
    epoch, leader, lane = (f.variable(-1) for _ in range(3))
    with spin(f) as rare:
        with f.when(pool.queued.read() > 0):
            f.finish(1)
        current = pool.epoch.read()
        with f.when(~current.equals(epoch.value)):
            place = choose(f, pool, number)
            epoch.value, leader.value, lane.value = (
                current,
                (place < 0).where(-1, place // threads),
                place % threads,
            )
        with f.when(leader.value >= 0):
            # With seats missing from the team, any lane that is still open will do.
            chosen = f.variable(lane.value)
            with f.when(rare):
                chosen.value = team_of(pool, leader.value).lanes.read().maximum(1) - 1
            with (
                f.when(_chunks(pool, leader.value, chosen.value).read() > 0),
                f.when(seat.taken.replace(0, 1)),
            ):
                assist(f, pool, leader.value, lane.value)
                seat.taken.publish(0)
                deadline.value = now(f) + WATCH_NANOSECONDS
        with f.when(rare):
            # A team's next kernel is near, and waking up for it would take longer than waiting.
            late = now(f) - deadline.value > (leader.value >= 0).where(_PATIENCE, 0)
            with f.when(late | ((leader.value < 0) & (pool.aside.read() > 0))):
                f.finish(0)
