import asyncio
import random
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from tests.loops import LOOPS, gather, in_threads
from tests.runtime.models import cnn, doubler, pictures
from tests.workloads.plugins import Device

CALLS = 256
SHAPE = (1, 16, 16, 24)  # too much work to run on the loop's own thread


async def answer(model, x, **options):
    return (await model.execute(x, **options))["y"]


async def in_scope(call, moment):
    """The call's result, or `None` if its scope was cancelled first."""
    with anyio.CancelScope() as scope:
        async with anyio.create_task_group() as group:

            async def cancel():
                await moment()
                scope.cancel()

            group.start_soon(cancel)
            result = await call()
            group.cancel_scope.cancel()
        return result


async def in_task(call, moment):
    async def cancel():
        await moment()
        task.cancel()

    task, canceller = asyncio.create_task(call()), asyncio.create_task(cancel())
    await asyncio.wait([task])
    canceller.cancel()
    return None if task.cancelled() else task.result()


async def crowd(model, inputs, cancellable):
    """Every third call is cancelled, a few turns of the loop after the start or another call's end."""
    rng = random.Random(0)
    ended = [anyio.Event() for _ in inputs]

    async def moment(other, turns):
        if other is not None:
            await ended[other].wait()
        for _ in range(turns):
            await anyio.lowlevel.checkpoint()

    async def one(number):
        call = partial(answer, model, inputs[number])
        if number % 3 == 0:
            other = rng.choice([None, rng.randrange(len(inputs)), max(number - rng.randrange(1, 4), 1)])
            call = partial(cancellable, call, partial(moment, other, rng.randrange(4)))
        result = await call()
        ended[number].set()
        return result

    return await gather(*(partial(one, number) for number in range(len(inputs))))


@pytest.mark.parametrize("segments", ["one", "several"])
@pytest.mark.parametrize(
    ("loop", "cancellable"),
    [("asyncio", in_task), ("uvloop", in_task), ("uvloop", in_scope), ("trio", in_scope)],
)
def test_each_of_a_crowd_gets_what_it_gets_alone_in_bounded_memory(backend, segments, loop, cancellable):
    device, inputs = Device(), pictures(CALLS, SHAPE)
    with ann.Runtime(threads=2) as runtime:
        net = cnn(SHAPE, blocks=1, device="Device" if segments == "several" else None)
        model = runtime.load_blocking(net, backends=[device, backend])

        async def main():
            alone = [await answer(model, x) for x in inputs]
            arena = max(runtime._workers.arena_bytes)
            results = await crowd(model, inputs, cancellable)
            assert sum(runtime._workers.arena_bytes) <= runtime.threads * arena
            assert 0 < sum(result is None for result in results) <= CALLS // 3 + 1
            for number, (result, expected) in enumerate(zip(results, alone, strict=True)):
                if number % 3 or result is not None:
                    assert_array_equal(result, expected)

        LOOPS[loop](main)
    allocations = len(device.own_memory.allocations)
    assert bool(allocations) == (segments == "several")
    assert allocations <= runtime.threads + device.own_memory.depth


@pytest.fixture(params=[None, "Device"], ids=["one segment", "several"])
def check(request, runtime, backend):
    """A coroutine function that makes several calls at once on one model."""
    model = runtime.load_blocking(cnn(blocks=1, device=request.param), backends=[Device(), backend])
    inputs = pictures(24)
    expected = [model.execute_blocking(x)["y"] for x in inputs]

    async def check():
        assert_array_equal(await gather(*(partial(answer, model, x) for x in inputs)), expected)

    check.blocking = lambda: assert_array_equal([model.execute_blocking(x)["y"] for x in inputs], expected)
    return check


def test_one_model_serves_each_kind_of_loop_in_turn(check):
    for run in [*LOOPS.values()] * 2:
        run(check)


def test_one_model_serves_several_loops_and_blocking_callers_at_once(check):
    with ThreadPoolExecutor(2) as pool:
        blocking = [pool.submit(check.blocking) for _ in range(2)]
        in_threads(check, check, check)
    for future in blocking:
        future.result()


@pytest.mark.parametrize("loop", LOOPS)
def test_loading_and_closing_work_on_each_kind_of_loop(loop, backend):
    async def main():
        async with ann.Runtime(1) as runtime, await runtime.load(doubler(), backends=[backend]) as model:
            return await answer(model, [4])

    assert LOOPS[loop](main) == 8


def test_the_bits_do_not_depend_on_the_number_of_threads(backend):
    shape, results = (1, 29, 31, 48), []
    for threads in (1, 2, 5):
        with ann.Runtime(threads) as runtime:
            model = runtime.load_blocking(cnn(shape, blocks=1), backends=[backend])
            results += [model.execute_blocking(pictures(1, shape)[0])["y"].tobytes() for _ in range(2)]
    assert len(set(results)) == 1


async def test_every_call_is_a_cancellation_point(runtime, backend):
    model = await runtime.load(doubler(), backends=[backend])
    for _ in range(3):  # by now it is known to be brief
        await answer(model, [1])
    with anyio.CancelScope() as scope:
        scope.cancel()
        await answer(model, [1])
    assert scope.cancelled_caught


async def test_a_cancelled_call_returns_at_once_and_a_queued_one_never_runs(held):
    async with ann.Runtime(1) as runtime:
        model = await runtime.load(doubler(), backends=[held])
        running, queued, wanted = (asyncio.create_task(answer(model, [x])) for x in (1, 2, 3))
        await held.hold.reached()
        await anyio.wait_all_tasks_blocked()
        running.cancel()
        queued.cancel()
        await asyncio.wait([running, queued])
        held.hold.release()
        assert (await wanted, held.seen) == (6, [1, 3])


async def test_working_memory_is_not_reused_while_a_cancelled_call_still_has_it(runtime, held):
    net = ann.Network()
    with net.scope(backend="CpuRef"):
        x = net.add(net.input("x", [1]), 100)
    net.output("y", net.mul(x, 2))
    model = await runtime.load(net, backends=[held, "CpuRef"])
    first = asyncio.create_task(answer(model, [1]))
    await held.hold.reached()
    first.cancel()
    await asyncio.wait([first])
    second = asyncio.create_task(answer(model, [2]))
    await held.hold.reached()
    held.hold.release()
    assert await second == 204
    while len(held.seen) < 2:
        await anyio.lowlevel.checkpoint()
    assert sorted(held.seen) == [101, 102]


def test_a_call_may_outlive_its_loop(held):
    async def leave_a_call_behind():
        async with anyio.create_task_group() as group:
            group.start_soon(answer, model, [1])
            await held.hold.reached()
            group.cancel_scope.cancel()

    with ann.Runtime(1) as runtime:
        model = runtime.load_blocking(doubler(), backends=[held])
        LOOPS["trio"](leave_a_call_behind)
        held.hold.release()
        assert LOOPS["uvloop"](partial(answer, model, [2])) == 4


async def test_full_queues_are_served_twelve_to_three_to_one(held):
    names = ["high", "medium", "low"]
    async with ann.Runtime(1) as runtime, anyio.create_task_group() as group:
        model = await runtime.load(doubler(), backends=[held])
        group.start_soon(answer, model, [-1])
        await held.hold.reached()
        for level in [2, 1, 0] * 30:
            group.start_soon(partial(answer, model, [level], priority=names[level]))
        await anyio.wait_all_tasks_blocked()
        held.hold.release()
    assert np.bincount(np.int64(held.seen[1:33])).tolist() == [24, 6, 2]
