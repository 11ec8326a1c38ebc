"""A fault reaches the calls that it touches, and later calls work."""

import asyncio

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from tests.gpu.networks import chain, chained, values
from tests.processes import python

BOTH = ["GpuFsa", "CpuAcc"]


async def assert_works(model, count):
    for outputs in await asyncio.gather(*(model.execute(values(7)) for _ in range(10))):
        assert_array_equal(outputs["y"], chained(values(7), count))


async def test_a_failed_build(runtime, gpu, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("aio_armnn_gpu.device.PRELUDE", "this is no OpenCL C")
        patch.setattr(gpu, "_programs", {})
        with pytest.raises(ann.BackendError, match="failed to build"):
            await runtime.load(chain("GpuFsa"), backends=BOTH)
    await assert_works(await runtime.load(chain("GpuFsa"), backends=BOTH), 1)


@pytest.mark.parametrize("allocation", [0, 1], ids=["arena", "scratch"])
async def test_a_failed_allocation(runtime, device, monkeypatch, allocation):
    import pyopencl as cl

    from aio_armnn_gpu.device import Block

    model = await runtime.load(chain("CpuAcc", "GpuFsa", "CpuAcc"), backends=BOTH)
    allocate, made = Block.__init__, []

    def sometimes(self, *arguments, **options):
        made.append(self)
        if len(made) == allocation + 1:
            cl.Buffer(
                device.context, cl.mem_flags.READ_WRITE, 0
            )  # drivers put off refusing a size that is too large
        allocate(self, *arguments, **options)

    monkeypatch.setattr(Block, "__init__", sometimes)
    with pytest.raises(ann.BackendError, match="INVALID_BUFFER_SIZE"):
        await model.execute(values(1))
    await assert_works(model, 3)


async def test_a_refused_launch(runtime, gpu, monkeypatch):
    from aio_armnn_gpu import launcher

    model, loop = await runtime.load(chain("GpuFsa"), backends=BOTH), launcher.native_loop()
    with monkeypatch.context() as patch:
        patch.setattr(launcher, "native_loop", lambda: lambda queue, *table: loop(0, *table))  # with no queue
        with pytest.raises(ann.BackendError, match="refused a kernel with status -36"):
            await model.execute(values(1))
    await assert_works(model, 1)


async def test_a_failed_event_touches_only_its_call(runtime, device, monkeypatch):
    import pyopencl as cl

    model = await runtime.load(chain("GpuFsa", "CpuAcc"), backends=BOTH)
    failed = [cl.UserEvent(device.context)]
    failed[0].set_status(cl.status_code.OUT_OF_RESOURCES)
    mark = cl.enqueue_marker
    monkeypatch.setattr(cl, "enqueue_marker", lambda queue: failed.pop() if failed else mark(queue))
    results = await asyncio.gather(*(model.execute(values(1)) for _ in range(4)), return_exceptions=True)
    (error,) = [result for result in results if isinstance(result, Exception)]
    assert isinstance(error, ann.BackendError) and "status -5" in str(error)
    await assert_works(model, 2)


@pytest.mark.parametrize("index", [5, -6, 2**40])
async def test_an_index_out_of_range(runtime, device, index):
    net, table = ann.Network(), np.arange(15, dtype=np.float32).reshape(5, 3)
    with net.scope("lookup"):
        net.output("y", net.gather(table, net.input("i", (2,), np.int64)))
    model = await runtime.load(net, backends=["GpuFsa"])
    with pytest.raises(ann.InputError, match=f"'lookup.*expected indices from -5 to 4, got {index}"):
        await model.execute([1, index])
    assert_array_equal((await model.execute([4, -5]))["y"], table[[4, 0]])


def test_a_forked_child_gets_an_error_and_does_not_hang(gpu):
    script = """
        import os, sys, warnings
        import aio_armnn as ann
        from tests.gpu.networks import chain, values
        model = ann.load_blocking(chain("GpuFsa"), backends=["GpuFsa"])
        warnings.simplefilter("ignore", DeprecationWarning)
        if not os.fork():
            try:
                model.execute_blocking(values(1))
            except ann.BackendError as error:
                print(error, flush=True)
            os._exit(0)
        os.wait()
        print(model.execute_blocking(values(1))["y"][0, 0])
    """
    assert python(script).splitlines() == [
        "OpenCL does not survive a fork: fork before any model is loaded on a GPU",
        "3.0",
    ]


def test_the_process_ends_cleanly_with_work_on_the_device(gpu):
    script = """
        import asyncio
        import aio_armnn as ann
        from tests.runtime.models import cnn, pictures
        async def main():
            model = await ann.load(cnn((1, 64, 64, 8)), backends=["GpuFsa"])
            calls = [asyncio.create_task(model.execute(x)) for x in pictures(40, (1, 64, 64, 8))]
            await calls[0]
        asyncio.run(main())
        print("done")
    """
    assert python(script) == "done\n"
