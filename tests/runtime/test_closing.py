import asyncio
import gc
import os
import threading
import weakref

import anyio
import pytest

import aio_armnn as ann
from tests.processes import python
from tests.runtime.models import doubler


async def test_a_closed_model_refuses_calls_and_the_others_go_on(runtime, backend):
    closed, other = [await runtime.load(doubler(), backends=[backend]) for _ in range(2)]
    loaded = weakref.ref(closed._loaded)
    for _ in range(2):
        await closed.aclose()
    assert loaded() is None
    with pytest.raises(ann.ClosedError, match="load it again"):
        await closed.execute([1])
    with pytest.raises(ann.ClosedError):
        closed.execute_blocking([1])
    assert (await other.execute([1]))["y"] == 2


@pytest.mark.parametrize("what", ["model", "runtime"])
async def test_closing_waits_for_the_calls_in_flight(held, what):
    async with ann.Runtime(1) as runtime:
        model = await runtime.load(doubler(), backends=[held])
        calls = [asyncio.create_task(model.execute([x])) for x in range(3)]
        await held.hold.reached()
        closing = asyncio.create_task({"model": model, "runtime": runtime}[what].aclose())
        await anyio.wait_all_tasks_blocked()
        with pytest.raises(ann.ClosedError):
            await model.execute([1])
        assert not closing.done()
        held.hold.release()
        await closing
        assert [call.result()["y"] for call in calls] == [0, 2, 4]


async def test_cancelling_the_close_of_a_runtime_fails_the_calls_in_flight(held):
    runtime = ann.Runtime(1)
    model = await runtime.load(doubler(), backends=[held])
    running, queued = (asyncio.create_task(model.execute([x])) for x in (1, 2))
    await held.hold.reached()
    await anyio.wait_all_tasks_blocked()
    with anyio.move_on_after(0):
        await runtime.aclose()
    held.hold.release()
    for call in (running, queued):
        with pytest.raises(ann.ClosedError):
            await call
    assert held.seen == [1]


def test_a_closed_runtime_has_no_threads_and_loads_nothing(backend):
    before = set(threading.enumerate())
    with ann.Runtime(3) as runtime:
        model = runtime.load_blocking(doubler(), backends=[backend])
        assert model.execute_blocking([1])["y"] == 2
        workers = [thread for thread in set(threading.enumerate()) - before if "worker" in thread.name]
    runtime.close()
    assert [thread.is_alive() for thread in workers] == [False] * 3
    with pytest.raises(ann.ClosedError):
        model.execute_blocking([1])
    with pytest.raises(ann.ClosedError, match="new Runtime"):
        runtime.load_blocking(doubler())


def test_a_model_keeps_its_workers_and_they_end_with_it(backend):
    model = ann.Runtime(1).load_blocking(doubler(), backends=[backend])
    gc.collect()
    assert asyncio.run(model.execute([1]))["y"] == 2
    (worker,) = model._workers._pool.threads
    del model
    gc.collect()
    worker.join(60)
    assert not worker.is_alive()


async def test_runtimes_that_come_and_go_in_one_loop_leave_no_file_open():
    async def open_files():
        async with ann.Runtime(1) as runtime:
            await (await runtime.load(doubler(), backends=["CpuRef"])).execute([1])
        del runtime
        gc.collect()
        return len(os.listdir("/dev/fd"))

    counts = [await open_files() for _ in range(6)]
    assert counts[-1] <= counts[0] + 4  # a thread may not have let go of the last runtime yet


def test_the_process_ends_cleanly_with_work_in_flight(backend):
    script = f"""
        import asyncio, threading
        import aio_armnn as ann
        from tests.runtime.models import cnn, pictures

        shape = (1, 64, 64, 32)
        model, (x,) = ann.load_blocking(cnn(shape, blocks=1), backends=[{backend!r}]), pictures(1, shape)
        busy = threading.Event()

        async def flood():
            calls = [asyncio.create_task(model.execute(x)) for _ in range(2000)]
            await calls[0]
            busy.set()
            await asyncio.gather(*calls, return_exceptions=True)

        threading.Thread(target=asyncio.run, args=[flood()], daemon=True).start()
        busy.wait()
        print("leaving")
    """
    assert python(script) == "leaving\n"


def test_a_forked_child_can_use_the_parents_model(backend):
    script = f"""
        import asyncio, os, warnings
        import aio_armnn as ann
        from tests.runtime.models import doubler

        async def crowd():
            return sum(x["y"].item() for x in await asyncio.gather(*(model.execute([n]) for n in range(100))))

        model = ann.load_blocking(doubler(), backends=[{backend!r}])
        asyncio.run(crowd())
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        print(asyncio.run(crowd()), model.execute_blocking([1])["y"])
    """
    assert python(script) == "9900.0 [2.]\n" * 2
