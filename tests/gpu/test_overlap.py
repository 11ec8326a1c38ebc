"""Overlap without a clock: what goes on while the device's queue is held."""

import asyncio
import gc
import threading
from functools import partial
from xml.etree import ElementTree

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from tests.gpu.networks import Watched, chain, chained, fork, values
from tests.loops import LOOPS, gather, in_threads
from tests.processes import python
from tests.runtime.models import cnn, pictures

BOTH = ["GpuFsa", "CpuAcc"]


async def test_the_loop_a_cpu_branch_and_other_calls_finish_while_the_gpu_is_held(brake):
    async with ann.Runtime(threads=1) as runtime:
        cpu = Watched()
        model = await runtime.load(fork(), backends=["GpuFsa", cpu])
        other = await runtime.load(chain("CpuAcc"), backends=["CpuAcc"])
        brake.apply()
        x = values(1)
        call = asyncio.create_task(model.execute(x))
        await brake.holds(1)
        await brake.until(lambda: cpu.results)
        assert_array_equal(cpu.results, [x * x])
        for number in range(20):
            assert_array_equal((await other.execute(values(number)))["y"], chained(values(number), 1))
        assert not call.done()
        brake.release()
        assert_array_equal((await call)["y"], 2 * x + x * x)


async def test_later_calls_pass_through_the_cpu_stage_and_reach_the_gpu_meanwhile(runtime, brake):
    cpu = Watched()
    model = await runtime.load(chain("CpuRef", "GpuFsa", "CpuRef"), backends=["GpuFsa", cpu])
    brake.apply()
    calls = asyncio.gather(*(model.execute(values(number)) for number in range(4)))
    await brake.holds(4)
    assert len({queue.int_ptr for queue in brake.queues}) == len(cpu.results) == 4
    brake.release()
    for number, outputs in enumerate(await calls):
        assert_array_equal(outputs["y"], chained(values(number), 3))


async def test_two_calls_run_a_segment_at_once_and_a_third_follows_the_first(runtime, brake):
    model = await runtime.load(chain("GpuFsa"), backends=["GpuFsa"])
    brake.apply()
    first = asyncio.create_task(model.execute(values(1)))
    await brake.holds(1)
    brake.spare_later_ones()
    await model.execute(values(2))
    third = asyncio.create_task(model.execute(values(3)))
    await asyncio.sleep(0)
    await model.execute(values(4), priority="high")
    assert not first.done() and not third.done()
    brake.release()
    for number, outputs in zip((1, 3), await asyncio.gather(first, third), strict=True):
        assert_array_equal(outputs["y"], chained(values(number), 1))


async def test_a_thousand_waiting_calls_add_no_threads_and_few_queues(runtime, brake):
    model = await runtime.load(chain("GpuFsa"), backends=["GpuFsa"])
    await model.execute(values(0))
    threads = set(threading.enumerate())
    brake.apply()
    calls = asyncio.gather(*(model.execute(values(number)) for number in range(1000)))
    await brake.holds(5)  # one for each of the runtime's threads, and the device's three
    await asyncio.sleep(0.01)
    assert set(threading.enumerate()) <= threads
    assert len(brake.queues) == 5
    brake.release()
    for number, outputs in enumerate(await calls):
        assert_array_equal(outputs["y"], chained(values(number), 1))


async def test_a_cancelled_call_returns_at_once_and_its_memory_waits_for_the_device(runtime, brake):
    model = await runtime.load(chain("CpuAcc", "GpuFsa", "CpuAcc"), backends=BOTH)
    brake.apply()
    cancelled = asyncio.create_task(model.execute(values(1)))
    await brake.holds(1)
    cancelled.cancel()
    with pytest.raises(asyncio.CancelledError):
        await cancelled
    del cancelled
    gc.collect()
    later = asyncio.create_task(model.execute(values(2)))
    await brake.holds(2)
    assert brake.queues[0] != brake.queues[1]
    brake.release()
    assert_array_equal((await later)["y"], chained(values(2), 3))
    for outputs in await asyncio.gather(*(model.execute(values(3)) for _ in range(8))):
        assert_array_equal(outputs["y"], chained(values(3), 3))


async def test_closing_after_a_cancellation_does_not_wait_for_the_device(brake):
    runtime = ann.Runtime(threads=1)
    model = await runtime.load(chain("GpuFsa", "CpuAcc"), backends=BOTH)
    brake.apply()
    call = asyncio.create_task(model.execute(values(1)))
    await brake.holds(1)
    call.cancel()
    await runtime.aclose()
    del call, model, runtime
    gc.collect()
    brake.release()
    async with ann.Runtime(threads=1) as runtime:
        model = await runtime.load(chain("GpuFsa", "CpuAcc"), backends=BOTH)
        assert_array_equal((await model.execute(values(4)))["y"], chained(values(4), 2))


async def test_closing_lets_a_held_call_finish(runtime, brake):
    model = await runtime.load(chain("GpuFsa"), backends=["GpuFsa"])
    brake.apply()
    call = asyncio.create_task(model.execute(values(1)))
    await brake.holds(1)
    closing = asyncio.create_task(model.aclose())
    await asyncio.sleep(0)
    with pytest.raises(ann.ClosedError):
        await model.execute(values(2))
    assert not closing.done()
    brake.release()
    await closing
    assert_array_equal((await call)["y"], chained(values(1), 1))


async def test_a_crowd_with_cancellations_gets_what_each_gets_alone(runtime, device):
    model = await runtime.load(cnn(device="GpuFsa"), backends=["CpuAcc", "GpuFsa"])
    inputs = pictures(96)
    alone = [model.execute_blocking(x)["y"] for x in inputs]
    calls = [asyncio.create_task(model.execute(x)) for x in inputs]
    for number in range(0, len(calls) - 3, 3):
        await asyncio.wait([calls[number + 1]])
        calls[number + 3].cancel()
    for outputs, expected in zip(await asyncio.gather(*calls, return_exceptions=True), alone, strict=True):
        if not isinstance(outputs, asyncio.CancelledError):
            assert_array_equal(outputs["y"], expected)
    assert any(call.cancelled() for call in calls)


def test_one_model_serves_each_kind_of_loop_at_once(runtime, gpu):
    model = runtime.load_blocking(fork(), backends=["GpuFsa", "CpuRef"])
    calls = partial(gather, *(partial(model.execute, values(number)) for number in range(12)))
    for results in in_threads(*[calls] * len(LOOPS)):
        for number, outputs in enumerate(results):
            assert_array_equal(outputs["y"], values(number) * (values(number) + 2))


def test_cpu_segments_work_in_the_memory_that_the_device_reads_and_writes(runtime, device, monkeypatch):
    from aio_armnn_gpu import memory

    regions, arrays, write, read = [], [], memory.write, memory.read
    monkeypatch.setattr(memory, "write", lambda region, *rest: regions.append(region) or write(region, *rest))
    monkeypatch.setattr(memory, "read", lambda region, *rest: regions.append(region) or read(region, *rest))

    class Noting(Watched):
        def create_workload(self, loaded, descriptor):
            workload = super().create_workload(loaded, descriptor)
            compute = workload.compute
            workload.compute = lambda given, call: arrays.extend(given) or compute(given, call)
            return workload

    model = runtime.load_blocking(chain("CpuRef", "GpuFsa", "CpuRef"), backends=["GpuFsa", Noting()])
    assert_array_equal(model.execute_blocking(values(1))["y"], chained(values(1), 3))
    caller, made, used, result = arrays
    for array, region in zip((made, used), regions, strict=True):
        assert array.ctypes.data == region.host.ctypes.data
        assert not np.shares_memory(region.host, caller) and not np.shares_memory(region.host, result)
        if device.shares_memory:
            assert np.shares_memory(array, region.buffer.hostbuf)


async def test_large_tensors_cross_in_pieces(runtime, device):
    x = np.random.default_rng(0).integers(0, 99, (1100, 1001)).astype(np.float32)
    model = await runtime.load(chain("GpuFsa", shape=x.shape), backends=["GpuFsa"])
    assert_array_equal((await model.execute(x))["y"], chained(x, 1))


def test_the_example_draws_its_timeline(gpu, tmp_path):
    path = tmp_path / "timeline.svg"
    script = f"""
        import runpy, sys
        sys.argv[1:] = [{str(path)!r}]
        runpy.run_path("examples/overlap.py", run_name="__main__")
    """
    assert python(script).startswith("GPU branch: ")
    bars = [bar.get("y") for bar in ElementTree.parse(path).iterfind("{*}rect[@y]")]
    assert [bars.count(top) for top in sorted(set(bars), key=int)[:2]] == [3, 3]
