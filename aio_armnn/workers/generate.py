"""The workers' native code: a queue of jobs, and a team that shares each kernel of a lone job.

Whoever computes holds a seat, so no more threads compute than the pool has seats. A worker with nothing to
do watches for a moment and then sleeps on its seat's alarm.
"""

from __future__ import annotations

import ctypes
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import reduce
from operator import or_

from aio_armnn.native import Function, Index, Type, Value
from aio_armnn.native.machine import Machine
from aio_armnn.native.values import WORD
from aio_armnn.tensor import INT32, INT64, UINT8
from aio_armnn.workers.records import (
    LEVELS,
    Fields,
    JobRecord,
    MailboxRecord,
    PoolRecord,
    ProgramRecord,
    QueueRecord,
    SeatRecord,
    StepRecord,
)

# A job's status. Kernels report their own failures with positive numbers.
CANCELLED, OUT_OF_MEMORY, NO_SEAT, CLOSED = -1, -2, -3, -4

_ASLEEP, _WATCHING, _BUSY = range(3)
_WATCH_NANOSECONDS = 100_000  # a little more than a caller's Python between two calls
_CHUNKS = 4  # a thread's share of a kernel comes in pieces, which others take if it is late
_TURNS = (3, 3)  # jobs of one priority, and of the next, before a lower one gets its turn: 12:3:1
_PAGE = 4096
_INT = Type(INT32)
# Where CPython keeps a tuple's length and items, and NumPy an array's data.
_LENGTH = _DATA = object.__basicsize__ // 8
_ITEMS = tuple.__basicsize__ // 8

_ROUTINES: dict[str, Callable[..., None]] = {}


def _routine(body: Callable[..., None]) -> Callable[..., Value]:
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
    """CPython's locks: portable semaphores that need no GIL."""
    names = ("PyThread_acquire_lock", "PyThread_release_lock")
    return {name: ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0 for name in names}


def _acquire(f: Function, lock: Value) -> None:
    f.call("PyThread_acquire_lock", _INT, lock, f.constant(1, _INT))


@contextmanager
def _locked(f: Function, pool: Fields) -> Iterator[None]:
    _acquire(f, pool.mutex.load())
    yield
    f.run("PyThread_release_lock", pool.mutex.load())


def _seat(pool: Fields, number: Index) -> Fields:
    return Fields(SeatRecord, pool.seats.load(), number)


def _now(f: Function) -> Value:
    parts = f.stack(INT64, 2)
    f.call("clock_gettime", _INT, f.constant(time.CLOCK_MONOTONIC, _INT), parts)
    return parts[0] * 1_000_000_000 + parts[1]


@contextmanager
def _spin(f: Function) -> Iterator[Value]:
    """A polling loop. Now and then it offers its core to other threads, and the block is told so."""
    turns = f.variable(0)
    with f.repeat():
        turns.value += 1
        rare = (turns.value & 63).equals(0)
        yield rare
        if Machine.baseline().is_x86:
            f.run("llvm.x86.sse2.pause")
        with f.when(rare):
            f.call("sched_yield", _INT)


def _become(pool: Fields, seat: Fields, state: int) -> None:
    """Under the mutex."""
    pool.watching.publish(
        pool.watching.load() + int(state == _WATCHING) - seat.state.load().equals(_WATCHING).cast(INT64)
    )
    seat.state.store(state)


@_routine
def wake(f: Function, pool: Fields, wanted: Value) -> None:
    """Under the mutex: have so many workers watching. Callers borrow the first seats, so spare those."""
    with f.loop(0, pool.threads.load()) as back:
        f.leave(pool.watching.load() >= wanted)
        seat = _seat(pool, pool.threads.load() - 1 - back)
        with f.when(seat.state.load().equals(_ASLEEP) & seat.taken.read().equals(0)):
            _become(pool, seat, _WATCHING)
            f.run("PyThread_release_lock", seat.alarm.load())


@_routine
def reserve(f: Function, pool: Fields, address: Value, size: Value) -> None:
    """Grow a seat's memory. Gives 1 on success."""
    seat = Fields(SeatRecord, address)
    with f.when(seat.capacity.load() < size):
        pages = (size + _PAGE) & -_PAGE
        f.run("free", seat.memory.load())
        seat.memory.store(f.call("aligned_alloc", WORD, _PAGE, pages))
        seat.capacity.store(seat.memory.load().equals(0).where(0, pages))
    f.finish(seat.capacity.load() >= size)


@_routine
def assist(f: Function, pool: Fields, first: Value, lanes: Value) -> None:
    """Run chunks of the team's kernel, those of lane `first` before the others'. Gives how many."""
    count = f.variable(0)
    with f.loop(0, lanes) as turn:
        lane = (first + turn) % lanes
        chunks = _seat(pool, lane).chunks
        with f.repeat():
            f.leave(chunks.read() <= 0)
            left = chunks.update("sub", 1)
            f.leave(left <= 0)
            # The leader cannot move on before this chunk is done, so the step is stable from here.
            step = Fields(StepRecord, pool.step.load())
            chunk, total = lane * _CHUNKS + _CHUNKS - left, pool.lanes.load() * _CHUNKS
            begin, end = (step.units.load() * edge // total for edge in (chunk, chunk + 1))
            with f.when(begin < end):
                arguments = step.arguments.load(), pool.bases.load(), begin, end
                status = f.call(step.kernel.load(), WORD, *arguments)
                with f.when(~status.equals(0)):
                    pool.status.publish(status)
            count.value += 1
    with f.when(count.value > 0):
        pool.done.update("add", count.value)
    f.finish(count.value)


@_routine
def share(f: Function, pool: Fields, step: Value, bases: Value, lanes: Value) -> None:
    """Run one kernel with whoever joins in. Gives its status."""
    pool.step.store(step)
    pool.bases.store(bases)
    pool.lanes.publish(lanes)
    pool.done.store(0)
    pool.status.store(0)
    with f.loop(0, lanes) as lane:
        _seat(pool, lane).chunks.publish(_CHUNKS)
    with f.when(pool.watching.read() < lanes - 1), _locked(f, pool):
        wake(f, pool, lanes - 1)
    assist(f, pool, 0, lanes)
    with _spin(f):
        f.leave(pool.done.read().equals(lanes * _CHUNKS))
    f.finish(pool.status.read())


@_routine
def perform(f: Function, pool: Fields, number: Value, address: Value) -> None:
    """Run a job's steps in a seat. Gives its status."""
    seat, job = _seat(pool, number), Fields(JobRecord, address)
    program = Fields(ProgramRecord, job.program.load())
    with f.when(reserve(f, pool, seat.address, program.arena_bytes.load()).equals(0)):
        f.finish(OUT_OF_MEMORY)
    arrays = job.arrays.load().pointer()
    bases = f.stack(INT64, arrays[_LENGTH] + 2)
    bases[0], bases[1] = 0, seat.memory.load()
    with f.loop(0, arrays[_LENGTH]) as slot:
        bases[slot + 2] = arrays[slot + _ITEMS].pointer()[_DATA]

    started, status, position = _now(f), f.variable(0), f.variable(0)
    with f.repeat():
        f.leave(position.value >= program.count.load())
        status.value = job.cancelled.read().equals(0).where(0, CANCELLED)
        f.leave(status.value < 0)
        step = Fields(StepRecord, program.steps.load(), position.value)
        lanes = step.threads.load().minimum(pool.threads.load())
        shared = f.variable(0)
        with f.when((lanes > 1) & pool.queued.read().equals(0)):
            with f.when(pool.leader.read().equals(0)):
                pool.leader.replace(0, number + 1)
            with f.when(pool.leader.read().equals(number + 1)):
                status.value = share(f, pool, step.address, bases.address, lanes)
                shared.value = 1
        with f.when(shared.value.equals(0) & (step.units.load() > 0)):
            arguments = step.arguments.load(), bases.address, 0, step.units.load()
            status.value = f.call(step.kernel.load(), WORD, *arguments)
        f.leave(status.value > 0)
        position.value += 1 + status.value  # a loop's last step goes back
        status.value = 0
    with f.when(pool.leader.read().equals(number + 1)):
        pool.leader.publish(0)
    with f.when(status.value.equals(0)):
        program.nanoseconds.publish(_now(f) - started)
    f.finish(status.value)


@_routine
def take(f: Function, pool: Fields) -> None:
    """Under the mutex: the next job, where there is one."""
    queues = [Fields(QueueRecord, pool.queues.load(), level) for level in range(LEVELS)]
    waiting = [~queue.first.load().equals(0) for queue in queues]
    for level, queue in enumerate(queues):
        chosen = waiting[level]
        if level + 1 < LEVELS:
            others = reduce(or_, waiting[level + 1 :])
            chosen &= ~others | (queue.served.load() < _TURNS[level])
            queue.served.store((chosen & others).where(queue.served.load() + 1, 0))
        with f.when(chosen):
            job = queue.first.load()
            queue.first.store(Fields(JobRecord, job).next.load())
            pool.queued.publish(pool.queued.load() - 1)
            f.finish(job)


def _deliver(f: Function, job: Fields) -> None:
    """Put a finished job in its mailbox, and ring only if that was empty, so that results come in batches."""
    mailbox = Fields(MailboxRecord, job.mailbox.update("xchg", 0))
    doorbell = mailbox.doorbell.load().cast(INT32)
    with f.repeat():
        before = mailbox.finished.read()
        job.next.store(before)
        f.leave(mailbox.finished.replace(before, job.address))
    with f.when(before.equals(0)):
        byte = f.stack(UINT8, 1)
        byte.store(0)
        f.call("write", WORD, doorbell, byte, 1)


@_routine
def watch(f: Function, pool: Fields, number: Value) -> None:
    """Help the team until there is a job (gives 1), or until nothing has happened for a while."""
    seat, deadline = _seat(pool, number), f.variable(_now(f) + _WATCH_NANOSECONDS)
    with _spin(f) as rare:
        with f.when(pool.queued.read() > 0):
            f.finish(1)
        leader, threads = pool.leader.read(), pool.threads.load()
        lane = (number + threads + 1 - leader) % threads
        # Lanes go by seat. With seats missing from the team, any lane that is still open will do.
        lanes = pool.lanes.read().maximum(1)
        open_ = (_seat(pool, lane).chunks.read() > 0) | (rare & (_seat(pool, lanes - 1).chunks.read() > 0))
        with f.when((leader > 0) & open_), f.when(seat.taken.replace(0, 1)):
            assist(f, pool, lane % lanes, lanes)
            seat.taken.publish(0)
            deadline.value = _now(f) + _WATCH_NANOSECONDS
        with f.when(rare), f.when(_now(f) > deadline.value):
            f.finish(0)


@_routine
def work(f: Function, pool: Fields, number: Value) -> None:
    """A worker's whole life."""
    seat, job, alert = _seat(pool, number), f.variable(0), f.variable(0)
    with f.repeat():
        job.value = 0
        with _locked(f, pool):
            queued = pool.queued.load() > 0
            finished = ~queued & (pool.closing.load() > 0)
            _become(pool, seat, _ASLEEP)
            with f.when(queued), f.when(seat.taken.replace(0, 1)):
                _become(pool, seat, _BUSY)
                job.value = take(f, pool)
            watching = ~queued & (alert.value > 0)
            with f.when(watching):
                _become(pool, seat, _WATCHING)
            wake(f, pool, pool.queued.load())
        f.leave(finished)
        alert.value = 1
        with f.when(~job.value.equals(0)):
            record = Fields(JobRecord, job.value)
            record.status.store(perform(f, pool, number, job.value))
            seat.taken.publish(0)
            _deliver(f, record)
        with f.when(watching):
            alert.value = watch(f, pool, number)
        with f.when(job.value.equals(0) & ~watching):
            _acquire(f, seat.alarm.load())
    with _locked(f, pool):
        _become(pool, seat, _BUSY)
        wake(f, pool, pool.threads.load())


@_routine
def submit(f: Function, pool: Fields, job: Value, level: Value) -> None:
    queue = Fields(QueueRecord, pool.queues.load(), level)
    with _locked(f, pool):
        closed = pool.closing.load() > 0
        with f.when(~closed):
            link = queue.first.load().equals(0).where(queue.first.address, queue.last.load())
            link.pointer().store(job)  # `next` is a job's first field
            queue.last.store(job)
            pool.queued.publish(pool.queued.load() + 1)
            wake(f, pool, pool.queued.load())
    f.finish(closed.where(CLOSED, 0))


def _give_back(f: Function, pool: Fields, seat: Fields) -> None:
    """Return a borrowed seat, whose worker may have gone to sleep for want of it."""
    with _locked(f, pool):
        seat.taken.publish(0)
        wake(f, pool, pool.queued.load() + pool.closing.load() * pool.threads.load())


@_routine
def run_here(f: Function, pool: Fields, program: Value, arrays: Value) -> None:
    """Run a program in the calling thread, if a seat is free and no job is waiting for it."""
    job = Fields(JobRecord, f.stack(UINT8, ctypes.sizeof(JobRecord)).address)
    job.program.store(program)
    job.arrays.store(arrays)
    job.cancelled.store(0)
    with f.when(pool.queued.read().equals(0)), f.loop(0, pool.threads.load()) as number:
        seat = _seat(pool, number)
        with f.when(seat.taken.replace(0, 1)):
            status = perform(f, pool, number, job.address)
            _give_back(f, pool, seat)
            f.finish(status)
    f.finish(NO_SEAT)


@_routine
def trim(f: Function, pool: Fields) -> None:
    """Free the memory of the seats that are not in use."""
    with f.loop(0, pool.threads.load()) as number:
        seat = _seat(pool, number)
        with f.when(seat.taken.replace(0, 1)):
            f.run("free", seat.memory.load())
            seat.memory.store(0)
            seat.capacity.store(0)
            _give_back(f, pool, seat)


@_routine
def stop(f: Function, pool: Fields) -> None:
    """Have the workers leave once the queue is empty."""
    with _locked(f, pool):
        pool.closing.store(1)
        wake(f, pool, pool.threads.load())


@_routine
def cancel(f: Function, pool: Fields, address: Value, heir: Value) -> None:
    """Stop a job at its next kernel. Gives 1 if it will go to the mailbox `heir`, and 0 if it is over."""
    job = Fields(JobRecord, address)
    job.cancelled.publish(1)
    mailbox = job.mailbox.read()
    with f.when(~mailbox.equals(0)):
        f.finish(job.mailbox.replace(mailbox, heir))


@_routine
def collect(f: Function, pool: Fields, mailbox: Value) -> None:
    """Empty a mailbox. Gives the newest job, which links to the others."""
    f.finish(Fields(MailboxRecord, mailbox).finished.update("xchg", 0))
