import gc
import weakref
from functools import partial

import anyio
import pytest

import aio_armnn as ann
from aio_armnn_cpu import CpuAcc
from tests.gpu.devices import opened
from tests.loops import gather
from tests.processes import python
from tests.runtime.models import doubler
from tests.scheduler.tools import ENDLESS, counter, on_every_loop, two_steps, until
from tests.workloads.plugins import Simple


@pytest.mark.parametrize("max_batch", [1, 4])
@on_every_loop
async def test_closing_waits_for_every_call(single, held, max_batch, start):
    model = await single.load(two_steps(), backends=[held, "CpuRef"], max_batch=max_batch)
    calls = [start(model.execute, [x]) for x in range(6)]
    await held.hold.reached()
    closing = start(single.aclose)
    await anyio.wait_all_tasks_blocked()
    assert isinstance(await start(model.execute, [1]), ann.ClosedError)
    assert not closing.done()
    held.hold.release()
    await closing
    assert model.stats().completed == 6
    assert [(await call)["y"] for call in calls] == list(range(200, 212, 2))


class Stuck(Simple):
    async def midway(self, workload):
        await anyio.sleep_forever()


@pytest.mark.parametrize("kind", ["scan", "while", "plug-in", "batch"])
@on_every_loop
async def test_a_cancelled_close_ends_the_calls_and_spares_other_models(single, kind, start):
    loops = kind in ("scan", "while")
    net, backend, x = (counter(kind), "CpuAcc", ENDLESS) if loops else (doubler(), Stuck(), [1])
    model = await single.load(net, backends=[backend], max_batch=2 if kind == "batch" else 1)
    other = await single.load(doubler(), backends=["CpuRef"])
    calls = [start(model.execute, x) for _ in range(3)]
    await until(lambda: model.stats().in_flight == 3)
    with anyio.move_on_after(0.005):
        await model.aclose()
    assert [type(await call) for call in calls] == [ann.ClosedError] * 3
    assert (await other.execute([1]))["y"] == 2


@on_every_loop
async def test_a_model_is_replaced_under_load_and_freed_without_the_collector(runtime, start):
    linked = []

    class Watched(CpuAcc):
        def load(self, compiled):
            result = super().load(compiled)
            linked.append(weakref.ref(result.library))
            return result

    async def caller():
        while len(linked) < 4:
            assert (await model.execute([3]))["y"] == 6

    gc.disable()
    try:
        model = await runtime.load(doubler(), backends=[Watched()])
        callers = [start(caller) for _ in range(8)]
        for _ in range(3):
            new = await runtime.load(doubler(), backends=[Watched()])
            old, model = model, new
            await old.aclose()
        assert [await each for each in callers] == [None] * 8
        await until(lambda: [ref() is None for ref in linked] == [True, True, True, False])
    finally:
        gc.enable()


async def test_closing_frees_device_memory(runtime):
    opened()
    from aio_armnn_gpu.device import Block

    def blocks():
        gc.collect()
        return sum(type(thing) is Block for thing in gc.get_objects())

    before = blocks()
    model = await runtime.load(doubler([64]), backends=["GpuFsa"])
    await gather(*[partial(model.execute, [1] * 64)] * 8)
    assert blocks() > before
    await model.aclose()
    with anyio.fail_after(20):
        await until(lambda: blocks() <= before)


@pytest.mark.parametrize("how", ["model.execute_blocking(ENDLESS)", "asyncio.run(main())", "trio.run(main)"])
def test_ctrl_c_ends_work_that_would_never_end(how):
    script = f"""
        import asyncio, os, signal, threading, time
        import trio
        import aio_armnn as ann
        from tests.scheduler.tools import ENDLESS, counter

        async def main():
            async with runtime:
                await model.execute(ENDLESS)

        def interrupt():
            while not model.stats().arena_bytes:
                time.sleep(0.001)
            # A signal to another thread wakes nobody, as one does that comes just before a wait.
            # asyncio cannot see such a one, so it gets time to fall asleep.
            thread = threading.main_thread() if "asyncio" in {how!r} else threading.current_thread()
            time.sleep(0.2 if "asyncio" in {how!r} else 0)
            signal.pthread_kill(thread.ident, signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            with ann.Runtime(1) as runtime:
                model = runtime.load_blocking(counter(), backends=["CpuAcc"])
                threading.Thread(target=interrupt).start()
                {how}
        except KeyboardInterrupt:
            print("stopped")
    """
    assert python(script) == "stopped\n"


def test_a_fork_while_calls_are_in_flight_with_the_default_backends():
    script = """
        import asyncio, os, sys, threading, warnings
        import aio_armnn as ann
        from tests.scheduler.tools import ENDLESS, counter, lookup, rows

        model = ann.load_blocking(counter("while"), max_pending=9)
        batched = ann.load_blocking(lookup(), max_batch=4)
        assert "pyopencl" not in sys.modules

        async def flood():
            await asyncio.gather(*(model.execute(ENDLESS) for _ in range(9)), return_exceptions=True)

        async def main():
            results = await asyncio.gather(model.execute(rows(3)), batched.execute([0]), batched.execute([1]))
            print(*(outputs["y"].item() for outputs in results), flush=True)

        (thread := threading.Thread(target=asyncio.run, args=[flood()])).start()
        while model.stats().in_flight < 9:
            pass
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        if not (child := os.fork()):
            asyncio.run(main())
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        model.close(cancel=True)
        thread.join()
    """
    assert python(script, AIO_ARMNN_THREADS="2") == "3 10.0 20.0\n"


def test_a_forked_child_drops_a_runtime_whose_mutex_was_held():
    script = """
        import ctypes, gc, os, signal, warnings, weakref
        import aio_armnn as ann

        runtime = ann.Runtime(1)
        workers = weakref.ref(runtime._workers)
        mutex = ctypes.c_void_p(workers().start()._record.mutex)
        ctypes.pythonapi.PyThread_acquire_lock(mutex, 1)
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        if not (child := os.fork()):
            signal.alarm(10)
            del runtime
            gc.collect()
            os._exit(workers() is not None)
        ctypes.pythonapi.PyThread_release_lock(mutex)
        print(os.waitpid(child, 0)[1])
    """
    assert python(script) == "0\n"
