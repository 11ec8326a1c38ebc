import asyncio
import gc
import subprocess
import weakref

import anyio
import pytest

from aio_armnn.runtime import loader
from tests.runtime.models import Hold, cnn, doubler
from tests.scheduler.tools import ENDLESS, counter, on_every_loop, rows, until
from tests.workloads.plugins import Simple


@on_every_loop
async def test_a_cancelled_call_leaves_the_queue_at_once(single, held, start):
    model = await single.load(doubler(), backends=[held])
    calls = [start(model.execute, [0])]
    await held.hold.reached()
    for x in range(1, 6):
        calls.append(start(model.execute, [x]))
        await anyio.wait_all_tasks_blocked()
    for number, left in ((3, 4), (5, 3), (1, 2)):
        calls[number].cancel()
        assert (await calls[number], model.stats().queued) == (None, left)
    held.hold.release()
    assert [(await calls[n])["y"] for n in (0, 2, 4)] == [0, 4, 8]
    assert held.seen == [0, 2, 4]
    assert (model.stats().completed, model.stats().cancelled) == (3, 3)


@pytest.mark.parametrize("kind", ["scan", "while"])
@on_every_loop
async def test_a_deadline_stops_a_long_loop(single, backend, kind):
    model = await single.load(counter(kind), backends=[backend])
    with anyio.move_on_after(0.01) as scope:
        await model.execute(ENDLESS)
    assert scope.cancelled_caught
    assert (await model.execute(rows(5)))["y"] == 5  # on the only thread


async def test_asyncios_own_timeout_does_too(single, backend):
    model = await single.load(counter(), backends=[backend])
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(0.01):
            await model.execute(ENDLESS)
    assert (await model.execute(rows(5)))["y"] == 5


@on_every_loop
async def test_a_cancelled_load_keeps_nothing(single, start):
    hold, linked = Hold(), []

    class Slow(Simple):
        def compile(self, segment, options):
            hold()
            return segment

        def load(self, compiled):
            linked.append(compiled)

    backend = Slow()
    loading, watched = start(single.load, doubler(), backends=[backend]), weakref.ref(backend)
    del backend
    await hold.reached()
    loading.cancel()
    assert await loading is None
    hold.release()
    await until(lambda: gc.collect() >= 0 and watched() is None)
    assert not linked


@on_every_loop
async def test_a_cancelled_load_ends_its_child(single, monkeypatch, start):
    children, popen = [], subprocess.Popen
    monkeypatch.setattr(
        loader.subprocess, "Popen", lambda *a, **k: children.append(popen(*a, **k)) or children[0]
    )
    loading = start(single.load, cnn(blocks=12), backends=["CpuAcc"])
    await until(lambda: children)
    loading.cancel()
    await until(lambda: children[0].returncode is not None)
    assert children[0].returncode < 0
