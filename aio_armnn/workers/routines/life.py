"""A worker's life, and what other threads do with its seat."""

from __future__ import annotations

import ctypes

from aio_armnn.native import Function, Value
from aio_armnn.native.values import WORD
from aio_armnn.tensor import UINT8
from aio_armnn.workers.records import (
    LEVELS,
    Fields,
    JobRecord,
    PoolRecord,
    ProgramRecord,
)
from aio_armnn.workers.routines.base import (
    ASLEEP,
    BUSY,
    NO_SEAT,
    WATCHING,
    acquire,
    become,
    locked,
    routine,
    seat_of,
    wake,
)
from aio_armnn.workers.routines.jobs import arena_of, perform
from aio_armnn.workers.routines.queues import deliver, take
from aio_armnn.workers.routines.team import watch

_UNINTERRUPTED = 1_000_000  # the most nanoseconds that a caller keeps a seat from more urgent jobs


@routine
def work(f: Function, pool: Fields, number: Value) -> None:
    """A worker's whole life."""
    seat, job, alert = seat_of(pool, number), f.variable(0), f.variable(0)
    with f.repeat():
        job.value = 0
        with locked(f, pool):
            queued = pool.queued.load() > 0
            finished = ~queued & (pool.closing.load() > 0)
            become(pool, seat, ASLEEP)
            with f.when(queued), f.when(seat.taken.replace(0, 1)):
                become(pool, seat, BUSY)
                job.value = take(f, pool, LEVELS)
            watching = ~queued & (alert.value > 0)
            with f.when(watching):
                become(pool, seat, WATCHING)
            wake(f, pool, pool.queued.load())
        f.leave(finished)
        alert.value = 1
        with f.when(~job.value.equals(0)):
            record = Fields(JobRecord, job.value)
            record.status.store(perform(f, pool, number, 0, job.value))
            seat.taken.publish(0)
            deliver(f, record)
        with f.when(watching):
            alert.value = watch(f, pool, number)
        with f.when(job.value.equals(0) & ~watching):
            acquire(f, seat.alarm.load())
    with locked(f, pool):
        become(pool, seat, BUSY)
        wake(f, pool, pool.threads.load())


def give_back(f: Function, pool: Fields, seat: Fields) -> None:
    """Return a borrowed seat, whose worker may have gone to sleep for want of it."""
    with locked(f, pool):
        seat.taken.publish(0)
        wake(f, pool, pool.queued.load() + pool.closing.load() * pool.threads.load())


@routine
def borrow(f: Function, pool: Fields, address: Value) -> None:
    """Run a job in the calling thread, if a seat is free and no job is waiting for it."""
    job = Fields(JobRecord, address)
    is_long = Fields(ProgramRecord, job.program.load()).nanoseconds.read() > _UNINTERRUPTED
    may = pool.queued.read().equals(0) & ~(is_long & (pool.urgent.read() < job.level.load()))
    with f.when(may), f.loop(0, pool.threads.load()) as number:
        seat = seat_of(pool, number)
        with f.when(seat.taken.replace(0, 1)):
            status = perform(f, pool, number, 0, address)
            give_back(f, pool, seat)
            f.finish(status)
    f.finish(NO_SEAT)


@routine
def run_here(f: Function, pool_number: Fields, arguments: Value, _: Value) -> None:
    """`borrow` as a built-in function of Python's, since ctypes would take longer than a small model does.

    It is bound to the pool's address, and takes a program's address, the arrays and the level.
    """
    job = Fields(JobRecord, f.stack(UINT8, ctypes.sizeof(JobRecord)).address)
    program, arrays, level = (arguments.pointer()[slot] for slot in range(3))
    pool = Fields(PoolRecord, f.call("PyLong_AsLongLong", WORD, pool_number.address))
    job.program.store(f.call("PyLong_AsLongLong", WORD, program))
    job.arrays.store(arrays)
    job.level.store(f.call("PyLong_AsLongLong", WORD, level))
    for field in (job.times, job.mailbox, job.cancelled):
        field.store(0)
    thread = f.call("PyEval_SaveThread", WORD)
    status = borrow(f, pool, job.address)
    f.run("PyEval_RestoreThread", thread)
    f.finish(f.call("PyLong_FromLongLong", WORD, status))


@routine
def trim(f: Function, pool: Fields) -> None:
    """Free the memory of the seats that are not in use."""
    with f.loop(0, pool.threads.load()) as number:
        seat = seat_of(pool, number)
        with f.when(seat.taken.replace(0, 1)):
            for arena in (arena_of(pool, number, depth) for depth in range(LEVELS)):
                f.run("free", arena.memory.load())
                arena.memory.store(0)
                arena.capacity.store(0)
            give_back(f, pool, seat)


@routine
def stop(f: Function, pool: Fields) -> None:
    """Have the workers leave once the queue is empty."""
    with locked(f, pool):
        pool.closing.store(1)
        wake(f, pool, pool.threads.load())
