"""What all the routines use: locks, clocks and waking workers."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aio_armnn.native import Function, Index, Type, Value
from aio_armnn.native.machine import Machine
from aio_armnn.native.values import WORD
from aio_armnn.tensor import INT32, INT64
from aio_armnn.workers.records import (
    Fields,
    PoolRecord,
    QueueRecord,
    SeatRecord,
)

# A job's status. Kernels report their own failures with positive numbers.
CANCELLED, OUT_OF_MEMORY, NO_SEAT, CLOSED = -1, -2, -3, -4

ASLEEP, WATCHING, BUSY = range(3)
WATCH_NANOSECONDS = 100_000  # a little more than a caller's Python between two calls
INT = Type(INT32)

_ROUTINES: dict[str, Callable[..., None]] = {}


def routine(body: Callable[..., None]) -> Callable[..., Value]:
    """Make `body(f, pool, *words)` a native function, and give the way to call it."""
    _ROUTINES[body.__name__] = body
    return lambda f, pool, *words: f.call(body.__name__, WORD, pool.address, *words)


def functions() -> dict[str, Function]:
    result = {}
    for name, body in _ROUTINES.items():
        f = result[name] = Function(body.__code__.co_argcount - 1)
        body(f, Fields(PoolRecord, f.arguments[0]), *f.arguments[1:])
    return result


def imports() -> dict[str, int]:
    """CPython's locks, which are portable semaphores that need no GIL, and what a built-in function needs."""
    names = ["PyThread_acquire_lock", "PyThread_release_lock", "PyEval_SaveThread", "PyEval_RestoreThread"]
    names += ["PyLong_AsLongLong", "PyLong_FromLongLong"]
    return {name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0 for name in names}


def acquire(f: Function, lock: Value) -> None:
    f.call("PyThread_acquire_lock", INT, lock, f.constant(1, INT))


@contextmanager
def locked(f: Function, pool: Fields) -> Iterator[None]:
    acquire(f, pool.mutex.load())
    yield
    f.run("PyThread_release_lock", pool.mutex.load())


def seat_of(pool: Fields, number: Index) -> Fields:
    return Fields(SeatRecord, pool.seats.load(), number)


def queue_of(pool: Fields, level: Index) -> Fields:
    return Fields(QueueRecord, pool.queues.load(), level)


def now(f: Function) -> Value:
    parts = f.stack(INT64, 2)
    f.call("clock_gettime", INT, f.constant(time.CLOCK_MONOTONIC, INT), parts)
    return parts[0] * 1_000_000_000 + parts[1]


@contextmanager
def spin(f: Function) -> Iterator[Value]:
    """A polling loop. Now and then it offers its core to other threads, and the block is told so."""
    turns = f.variable(0)
    with f.repeat():
        turns.value += 1
        rare = (turns.value & 63).equals(0)
        yield rare
        if Machine.baseline().is_x86:
            f.run("llvm.x86.sse2.pause")
        with f.when(rare):
            f.call("sched_yield", INT)


def become(pool: Fields, seat: Fields, state: int) -> None:
    """Under the mutex."""
    pool.watching.publish(
        pool.watching.load() + int(state == WATCHING) - seat.state.load().equals(WATCHING).cast(INT64)
    )
    seat.state.store(state)


@routine
def wake(f: Function, pool: Fields, wanted: Value) -> None:
    """Under the mutex: have so many workers watching. Callers borrow the first seats, so spare those."""
    with f.loop(0, pool.threads.load()) as back:
        f.leave(pool.watching.load() >= wanted)
        seat = seat_of(pool, pool.threads.load() - 1 - back)
        with f.when(seat.state.load().equals(ASLEEP) & seat.taken.read().equals(0)):
            become(pool, seat, WATCHING)
            f.run("PyThread_release_lock", seat.alarm.load())
