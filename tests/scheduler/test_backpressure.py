import itertools

import anyio
import pytest

import aio_armnn as ann
from tests.runtime.models import doubler
from tests.scheduler.tools import lookup, on_every_loop, two_steps, until


@on_every_loop
async def test_calls_beyond_max_pending_fail_at_once(single, held, start):
    model = await single.load(doubler(), backends=[held], max_pending=2)
    calls = [start(model.execute, [x]) for x in (1, 2)]
    await held.hold.reached()
    await anyio.wait_all_tasks_blocked()
    with pytest.raises(ann.OverloadedError, match=r"2 calls.*max_pending"):
        await model.execute([3])
    with pytest.raises(ann.OverloadedError):
        model.execute_blocking([3])
    held.hold.release()
    assert [(await call)["y"] for call in calls] == [2, 4]
    assert (await model.execute([3]))["y"] == 6
    assert model.stats().refused == 2


@on_every_loop
async def test_waiting_calls_hold_no_working_memory(single, held, start):
    model = await single.load(two_steps(), backends=[held, "CpuRef"])
    calls = [start(model.execute, [0])]
    await held.hold.reached()
    one = model.stats().working_bytes
    calls += [start(model.execute, [x]) for x in range(1, 100)]
    await anyio.wait_all_tasks_blocked()
    assert (model.stats().queued, model.stats().working_bytes) == (99, one)
    held.hold.release()
    assert [(await call)["y"] for call in calls] == list(range(200, 400, 2))


@on_every_loop
async def test_a_blocking_call_does_not_wait_for_memory_that_its_own_loop_holds(single, held, start):
    model = await single.load(two_steps(), backends=[held, "CpuRef"])
    start(model.execute, [0])
    await held.hold.reached()
    held.hold.release()
    assert model.execute_blocking([1])["y"] == 202


async def _slowly(items):
    for item in items:
        await anyio.lowlevel.checkpoint()
        yield item


@pytest.mark.parametrize("source", [iter, _slowly])
@on_every_loop
async def test_map_keeps_the_order_and_reads_only_so_far_ahead(runtime, backend, source):
    model, read = await runtime.load(doubler(), backends=[backend]), []
    inputs = (read.append(x) or [x] for x in range(40))
    results = []
    async for outputs in model.map(source(inputs), in_flight=3):
        results.append(outputs["y"].item())
        assert len(read) <= len(results) + 3
    assert results == list(range(0, 80, 2))


@on_every_loop
async def test_map_gives_a_result_without_waiting_for_the_next_input(runtime):
    model = await runtime.load(doubler(), backends=["CpuAcc"])
    send, receive = anyio.create_memory_object_stream(1)
    with send, receive:
        async with model.map(receive) as results:
            for x in range(3):
                await send.send([x])
                assert (await anext(results))["y"] == 2 * x


@pytest.mark.parametrize("leaving", ["with", "drop", "cancel"])
@on_every_loop
async def test_map_cancels_its_calls_when_the_consumer_leaves(single, held, leaving, start):
    model = await single.load(doubler(), backends=[held])

    async def consume():
        async for _ in model.map(itertools.repeat([1]), in_flight=4):
            pytest.fail("nothing can finish")

    if leaving == "cancel":
        consumer = start(consume)
        await until(lambda: model.stats().queued == 3)
        consumer.cancel()
    else:
        results = model.map(itertools.repeat([1]), in_flight=4)
        first = start(anext, results)
        await until(lambda: model.stats().queued == 3)
        first.cancel()
        await first
        if leaving == "with":
            async with results:
                assert model.stats().in_flight == 4
            assert model.stats().in_flight == 0
        del results
    await until(lambda: model.stats().cancelled == 4)
    assert model.stats().in_flight == 0


@on_every_loop
async def test_map_raises_an_error_in_its_place(runtime):
    model = await runtime.load(lookup(), backends=["CpuAcc"])
    for inputs, error in (
        ([[0], [1], [9], [2]], ann.InputError),
        (([x // (2 - x)] for x in range(4)), ArithmeticError),
    ):
        results = []
        with pytest.raises(error):
            async for outputs in model.map(inputs):
                results.append(outputs["y"].item())
        assert (results, model.stats().in_flight) == ([10, 20], 0)


@pytest.mark.parametrize(
    "option", [{"max_pending": 0}, {"max_batch": 1.5}, {"max_delay": -1}, {"debug": True}]
)
def test_a_bad_setting_is_named(runtime, option):
    with pytest.raises(ann.InputError, match=next(iter(option))):
        runtime.load_blocking(doubler(), **option)


@on_every_loop
async def test_tasks_that_share_a_map_get_each_result_once(single, held, start):
    model = await single.load(doubler(), backends=[held])
    results = model.map([x] for x in range(9))

    async def consume():
        return [outputs["y"].item() async for outputs in results]

    consumers = [start(consume) for _ in range(3)]
    await held.hold.reached()
    await anyio.wait_all_tasks_blocked()
    held.hold.release()
    assert sorted([y for each in consumers for y in await each]) == list(range(0, 18, 2))
