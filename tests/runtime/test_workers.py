"""The native pool, with kernels that show a lost, repeated or reordered piece of work."""

import asyncio
import ctypes
import os
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.cache import Cache
from aio_armnn.native import Function
from aio_armnn.native.machine import Library, Machine
from aio_armnn.threads import complete
from aio_armnn.workers import Call, Program, Step, Workers
from aio_armnn.workers.program import PythonProgram
from tests.loops import LOOPS, PATIENCE, gather, in_threads
from tests.runtime.models import Hold

ROUNDS = int(os.environ.get("AIO_ARMNN_TEST_STRESS", 1))  # more, for a long search after a change to the pool


def _mix():
    """data = 3 * data + argument. It counts the threads inside, and notes each count that it sees."""
    f = Function(4)
    argument, bases, begin, end = f.arguments
    data, census = (bases.pointer()[slot].pointer() for slot in (2, 3))
    (census + census.update("add", 1) + 1).publish(1)
    with f.loop(begin, end) as unit:
        data[unit] = data[unit] * 3 + argument
    census.update("sub", 1)
    return f


def _fail():
    """Its last unit gives the argument as its status."""
    f = Function(4)
    f.finish(f.arguments[3].equals(100).where(f.arguments[0], 0))
    return f


@pytest.fixture(scope="module")
def kernels():
    functions = {"mix": _mix(), "fail": _fail()}
    library = Library(Machine.baseline().compile(functions), functions)
    yield library.addresses  # the code lives as long as `library`


class Bench:
    def __init__(self, kernels, threads):
        self.workers, self.census = Workers(threads, Cache(None)), np.zeros(64, np.int64)
        self.workers.start()
        self.programs = [
            (
                Program([Step(kernels["mix"], n, units, lanes) for n, lanes in enumerate(teams)], units),
                units,
                teams,
            )
            for units in (1, 7, 3000, 60_000)
            for teams in [(1,), (8, 8, 8), (2, 8, 1, 3, 8, 2)]
        ]

    async def call(self, rng, blocking=False):
        program, units, teams = rng.choice(self.programs)
        data = np.full(units, expected := rng.randrange(1000))
        if rng.random() < 0.7:
            program.record.nanoseconds = 1 << 40  # so that it is queued
        assert (
            await self.workers.run(
                program, (data, self.census), Call(self.workers, rng.randrange(3), blocking)
            )
            == 0
        )
        for argument in range(len(teams)):
            expected = 3 * expected + argument
        assert (data == expected).all()

    async def calls(self, seed, count, blocking=False):
        rng = random.Random(seed)
        for _ in range(count):
            await self.call(rng, blocking)
            if rng.random() < 0.1:
                self.workers.trim()
            if rng.random() < 0.2:  # around the moment at which idle workers go to sleep
                threading.Event().wait(rng.uniform(0, 150e-6))

    async def cancelled_calls(self, seed, count):
        rng = random.Random(seed)
        for _ in range(count):
            async with anyio.create_task_group() as group:
                for _ in range(rng.randrange(1, 4)):
                    group.start_soon(self.call, rng)
                for _ in range(rng.randrange(1, 6)):
                    await anyio.lowlevel.checkpoint()
                group.cancel_scope.cancel()

    def assert_drained(self):
        self.workers.stop()
        assert self.workers._pool.reaped.wait(PATIENCE)
        assert not self.workers._pool.jobs
        assert self.workers.arena_bytes == [0] * self.workers.threads
        assert not self.census[self.workers.threads + 1 :].any(), "more threads computed than the budget has"


@pytest.fixture(params=[1, 2, 8])
def bench(request, kernels):
    bench = Bench(kernels, request.param)
    yield bench
    bench.assert_drained()


@pytest.mark.parametrize("loop", LOOPS)
def test_a_lone_caller_is_always_answered(bench, loop):
    LOOPS[loop](partial(bench.calls, 0, 200 * ROUNDS))


def test_awaited_blocking_and_cancelled_calls_from_many_threads(bench):
    def crowd(seed):
        calls = [partial(bench.calls, seed + n, 40 * ROUNDS) for n in range(3)]
        return gather(*calls, partial(bench.cancelled_calls, seed, 40 * ROUNDS))

    with ThreadPoolExecutor(3) as pool:
        blocking = [pool.submit(complete, bench.calls(seed, 100 * ROUNDS, True)) for seed in range(3)]
        in_threads(*(partial(crowd, seed) for seed in (10, 20, 30)))
        for future in blocking:
            future.result(PATIENCE)


async def test_tasks_that_are_cancelled_as_they_finish_hand_the_listening_on(bench):
    rng = random.Random(0)
    for _ in range(150 * ROUNDS):
        tasks = [asyncio.create_task(bench.call(rng)) for _ in range(6)]
        for victim in rng.sample(tasks, 4):
            for _ in range(rng.randrange(3)):
                await asyncio.sleep(0)
            victim.cancel()
        assert not (await asyncio.wait(tasks, timeout=PATIENCE))[1]
        assert [task.exception() for task in tasks if not task.cancelled()].count(None) >= 2


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("cancel", [False, True])
def test_stopping_under_load_answers_or_fails_every_call(kernels, threads, cancel):
    async def until_closed(bench, seed, blocking=False):
        with suppress(ann.ClosedError):
            await bench.calls(seed, 30, blocking)

    async def stop(bench, seed):
        await bench.calls(seed, seed % 5)
        bench.workers.stop(cancel, wait=False)

    for seed in range(5 * ROUNDS):
        bench = Bench(kernels, threads)
        with ThreadPoolExecutor(1) as pool:
            blocking = pool.submit(complete, until_closed(bench, seed, True))
            callers = [partial(until_closed, bench, seed + n) for n in range(4)]
            LOOPS["uvloop"](partial(gather, *callers, partial(stop, bench, seed)))
        blocking.result()
        bench.workers.trim()
        bench.assert_drained()


@pytest.mark.parametrize("blocking", [False, True])
async def test_a_kernel_that_fails_ends_its_program(bench, kernels, blocking):
    program = Program([Step(kernels["fail"], 7, 100, 8), Step(kernels["mix"], 1)])
    data = np.zeros(1, np.int64)
    assert await bench.workers.run(program, (data, bench.census), Call(bench.workers, blocking=blocking)) == 7
    assert data == 0


async def test_memory_that_cannot_be_had_is_an_error(bench):
    with pytest.raises(ann.BackendError, match="could not allocate"):
        await bench.workers.run(Program([], 1 << 60), (), Call(bench.workers))
    await bench.calls(0, 5)


async def test_a_cancelled_program_stops_at_its_next_kernel(bench, kernels):
    hold, data, released = Hold(), np.zeros(1, np.int64), threading.Event()
    held = ctypes.CFUNCTYPE(ctypes.c_int64)(lambda: hold() or 0)
    program = Program([Step(ctypes.cast(held, ctypes.c_void_p).value, 0), Step(kernels["mix"], 1)])
    task = asyncio.create_task(bench.workers.run(program, (data, bench.census), call := Call(bench.workers)))
    await hold.reached()
    task.cancel()
    await asyncio.wait([task])
    call.end(released.set)
    assert not released.is_set()
    hold.release()
    assert released.wait(PATIENCE)
    assert data == 0


@pytest.mark.parametrize(
    ("microseconds", "calls", "inline"),
    [(None, 1, False), (50, 1, True), (500, 1, False), (50, 2, False), (5, 100, True), (5, 1000, False)],
)
async def test_only_brief_work_runs_on_the_loops_thread(microseconds, calls, inline):
    workers, threads = Workers(1, Cache(None)), []
    program = PythonProgram(lambda: threads.append(threading.current_thread()))
    if microseconds is not None:
        program.record.nanoseconds = 1000 * microseconds
    workers.calls = calls
    assert await workers.run(program, (), Call(workers)) == 0
    assert (threads == [threading.current_thread()]) == inline
