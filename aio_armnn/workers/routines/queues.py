"""Who goes next: priorities take turns, and within one the model that has had the least time."""

from __future__ import annotations

from functools import reduce
from operator import or_

from aio_armnn.native import Function, Value
from aio_armnn.native.values import WORD
from aio_armnn.tensor import INT32, UINT8
from aio_armnn.workers.records import (
    LEVELS,
    UNKNOWN,
    Fields,
    FlowRecord,
    JobRecord,
    MailboxRecord,
    ProgramRecord,
)
from aio_armnn.workers.routines.base import (
    CANCELLED,
    CLOSED,
    locked,
    queue_of,
    routine,
    wake,
)

_TURNS = (3, 3)  # jobs of one priority, and of the next, before a lower one gets its turn: 12:3:1
_UNMEASURED = 1_000_000  # the nanoseconds that a program counts for until it has run


def is_waiting(pool: Fields, below: Value) -> Value:
    """Whether a job with a priority above `below` waits."""
    return reduce(or_, ((below > n) & (queue_of(pool, n).flows.read() > 0) for n in range(LEVELS)))


def running(pool: Fields, below: Value) -> Value:
    """How many jobs with a priority above `below` are running."""
    counts = [(below > n).where(queue_of(pool, n).running.read(), 0) for n in range(LEVELS)]
    return sum(counts[1:], counts[0])


def note_priority(f: Function, pool: Fields, level: Value) -> None:
    with f.when(level < pool.urgent.read()):
        pool.urgent.publish(level)


@routine
def submit(f: Function, pool: Fields, address: Value, flow_address: Value) -> None:
    job, flow = Fields(JobRecord, address), Fields(FlowRecord, flow_address)
    queue = queue_of(pool, job.level.load())
    with locked(f, pool):
        closed = pool.closing.load() > 0
        with f.when(~closed):
            last = flow.last.load()
            with f.when(last.equals(0)):
                # A model saves up no time while it is idle.
                flow.served.store(flow.served.load().maximum(queue.clock.load()))
                flow.next.store(queue.flows.load())
                queue.flows.publish(flow_address)
            last.equals(0).where(flow.first.address, Fields(JobRecord, last).next.address).pointer().store(
                address
            )
            job.previous.store(last)
            job.flow.store(flow_address)
            flow.last.store(address)
            flow.count.store(flow.count.load() + 1)
            note_priority(f, pool, job.level.load())
            pool.queued.publish(pool.queued.load() + 1)
            wake(f, pool, pool.queued.load())
    f.finish(closed.where(CLOSED, 0))


@routine
def unlink(f: Function, pool: Fields, address: Value) -> None:
    """Under the mutex: take a job out of its flow, and the flow out of its queue if that was its last."""
    job = Fields(JobRecord, address)
    flow, before, after = Fields(FlowRecord, job.flow.load()), job.previous.load(), job.next.load()
    before.equals(0).where(flow.first.address, Fields(JobRecord, before).next.address).pointer().store(after)
    after.equals(0).where(flow.last.address, Fields(JobRecord, after).previous.address).pointer().store(
        before
    )
    job.flow.store(0)
    flow.count.store(flow.count.load() - 1)
    pool.queued.publish(pool.queued.load() - 1)
    with f.when(flow.count.load().equals(0)):
        link = f.variable(queue_of(pool, job.level.load()).flows.address)
        with f.repeat():
            other = link.value.pointer().load()
            f.leave(other.equals(flow.address))
            link.value = Fields(FlowRecord, other).next.address
        link.value.pointer().publish(flow.next.load())


@routine
def pop(f: Function, pool: Fields, level: Value) -> None:
    """Under the mutex: the first job of the flow that has had the least time."""
    queue = queue_of(pool, level)
    best, each = f.variable(queue.flows.load()), f.variable(queue.flows.load())
    with f.repeat():
        f.leave(each.value.equals(0))
        flow = Fields(FlowRecord, each.value)
        best.value = (flow.served.load() <= Fields(FlowRecord, best.value).served.load()).where(
            each.value, best.value
        )
        each.value = flow.next.load()
    flow = Fields(FlowRecord, best.value)
    job = Fields(JobRecord, flow.first.load())
    cost = Fields(ProgramRecord, job.program.load()).nanoseconds.read()
    queue.clock.store(flow.served.load())
    flow.served.store(flow.served.load() + cost.equals(UNKNOWN).where(_UNMEASURED, cost))
    unlink(f, pool, job.address)
    f.finish(job.address)


@routine
def take(f: Function, pool: Fields, below: Value) -> None:
    """Under the mutex: the next job with a priority above `below`, or 0."""
    queues = [queue_of(pool, level) for level in range(LEVELS)]
    waiting = [(queue.flows.load() > 0) & (below > level) for level, queue in enumerate(queues)]
    for level, queue in enumerate(queues):
        chosen = waiting[level]
        if level + 1 < LEVELS:
            others = reduce(or_, waiting[level + 1 :])
            chosen &= ~others | (queue.turns.load() < _TURNS[level])
            with f.when(others):
                queue.turns.store(chosen.where(queue.turns.load() + 1, 0))
        with f.when(chosen):
            f.finish(pop(f, pool, level))


def deliver(f: Function, job: Fields) -> None:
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


@routine
def cancel(f: Function, pool: Fields, address: Value, heir: Value) -> None:
    """Drop a job that waits, or stop it at its next kernel.

    Gives 1 if it is still running, and will go to the mailbox `heir` (unless that is 0) instead of its own.
    """
    job, dropped = Fields(JobRecord, address), f.variable(0)
    job.cancelled.publish(1)
    with locked(f, pool), f.when(job.flow.load() > 0):
        unlink(f, pool, address)
        dropped.value = 1
    with f.when(dropped.value > 0):
        job.status.store(CANCELLED)
        deliver(f, job)
    mailbox = job.mailbox.read()
    with f.when((mailbox > 0) & (heir > 0)):
        f.finish(job.mailbox.replace(mailbox, heir))


@routine
def collect(f: Function, pool: Fields, mailbox: Value) -> None:
    """Empty a mailbox. Gives the newest job, which links to the others."""
    f.finish(Fields(MailboxRecord, mailbox).finished.update("xchg", 0))
