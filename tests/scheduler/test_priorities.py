import ctypes

import anyio
import numpy as np
import pytest

from aio_armnn.workers import PRIORITIES, Call, Program, Step
from tests.runtime.models import Hold, cnn, doubler, pictures
from tests.scheduler.tools import ENDLESS, counter, on_every_loop, rows, running, two_steps


def program(*functions, arena_bytes=0):
    """Each function is a kernel, and gets the arena's address."""
    kind = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.POINTER(ctypes.c_int64))
    kernels = [kind(lambda _, bases, f=f: f(bases[1]) or 0) for f in functions]
    return Program([Step(ctypes.cast(k, ctypes.c_void_p).value, 0) for k in kernels], arena_bytes, kernels)


@on_every_loop
async def test_each_priority_interrupts_the_one_below_in_an_arena_of_its_own(single, start):
    workers, holds, order, calls = single._workers, {name: Hold() for name in PRIORITIES}, [], []
    for name in ("low", "medium", "high"):
        work = program(
            lambda _, hold=holds[name]: hold(),
            lambda arena, name=name: order.append((name, arena)),
            arena_bytes=64,
        )
        calls.append(start(workers.run, work, (), Call(workers, PRIORITIES[name])))
        await anyio.wait_all_tasks_blocked()
        if below := {"medium": "low", "high": "medium"}.get(name):
            holds[below].release()
        await holds[name].reached()
    holds["high"].release()
    assert [await call for call in calls] == [0, 0, 0]
    names, arenas = zip(*order, strict=True)
    assert (names, len(set(arenas))) == (("high", "medium", "low"), 3)


@on_every_loop
async def test_an_urgent_call_does_not_wait_for_an_endless_one(single, start):
    model = await single.load(counter(), backends=["CpuAcc"])
    endless = start(model.execute, ENDLESS, priority="low")
    await running(model)
    for count in range(20):
        assert (await model.execute(rows(count), priority="high"))["y"] == count
    assert not endless.done()


@on_every_loop
async def test_a_flood_of_urgent_calls_neither_starves_a_call_nor_changes_its_bits(runtime, backend, start):
    shape = (1, 48, 48, 32)
    model, (x, y) = await runtime.load(cnn(shape), backends=[backend]), pictures(2, shape)
    expected = [(await model.execute(picture))["y"] for picture in (x, y)]

    async def flood():
        while not low.done():
            assert np.array_equal((await model.execute(y, priority="high"))["y"], expected[1])

    low = start(model.execute, x, priority="low")
    floods = [start(flood) for _ in range(4)]
    assert np.array_equal((await low)["y"], expected[0])
    assert [await each for each in floods] == [None] * 4


@on_every_loop
async def test_a_model_with_a_backlog_does_not_hold_up_another(single, held, start):
    busy, other = [await single.load(doubler(), backends=[held]) for _ in range(2)]
    calls = [start(busy.execute, [0]) for _ in range(30)]
    await held.hold.reached()
    await anyio.wait_all_tasks_blocked()
    calls += [start(other.execute, [1]) for _ in range(5)]
    await anyio.wait_all_tasks_blocked()
    held.hold.release()
    for call in calls:
        await call
    assert held.seen[:10].count(1) == 5


@pytest.mark.parametrize(("crowd", "lone"), [("low", "high"), ("high", "low")])
@on_every_loop
async def test_no_priority_uses_up_anothers_working_memory(single, held, crowd, lone, start):
    model = await single.load(two_steps(), backends=[held, "CpuRef"])
    calls = [start(model.execute, [0], priority=crowd) for _ in range(30)]
    await held.hold.reached()
    calls.append(start(model.execute, [1], priority=lone))
    await anyio.wait_all_tasks_blocked()
    held.hold.release()
    for call in calls:
        await call
    assert held.seen.index(101) < 15
