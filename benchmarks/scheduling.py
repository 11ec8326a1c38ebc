"""How the scheduler behaves under load: `python -m benchmarks.scheduling [PART ...]`."""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np

import aio_armnn as ann
from aio_armnn.native.machine import Machine
from benchmarks import suite, timing

SECONDS = 2.0
TICK = 0.001
CALLERS = 32


def find(name: str) -> Path:
    return suite.select([name])[name]()


def load(runtime: ann.Runtime, name: str, backends=("CpuAcc",), **options):
    model = runtime.load_blocking(find(name), backends=backends, **options)
    return model, suite.make_inputs(name, model.inputs)


def sentence(model: ann.Model, tokens: int) -> dict[str, np.ndarray]:
    return {name: np.ones((1, tokens), info.dtype) for name, info in model.inputs.items()}


def spread(seconds: list[float]) -> str:
    median, high, most = np.percentile(seconds, [50, 99, 100]) * 1e3
    return f"median {median:.2f} ms, p99 {high:.2f} ms, most {most:.2f} ms, of {len(seconds):,}"


def megabytes() -> float:
    """Resident now."""
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


@asynccontextmanager
async def repeating(call, callers: int = 1):
    """Gives the list to which the seconds of each call are added, while the block runs."""
    times = []

    async def repeat():
        while True:
            start = time.perf_counter()
            await call()
            times.append(time.perf_counter() - start)

    tasks = [asyncio.create_task(repeat()) for _ in range(callers)]
    yield times
    for task in tasks:
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@asynccontextmanager
async def lags():
    """How late a timer of 1 ms fires, each time."""
    async with repeating(partial(asyncio.sleep, TICK)) as times:
        yield times
    times[:] = [seconds - TICK for seconds in times]


async def saturated(runtime: ann.Runtime) -> None:
    heavy, picture = load(runtime, "resnet18_f32")
    light, photo = load(runtime, "mobilenet_v2_1.0_224_int8")

    async def urgent() -> list[float]:
        times = []
        for _ in range(600):
            await asyncio.sleep(0.007)
            start = time.perf_counter()
            await light.execute(photo, priority="high")
            times.append(time.perf_counter() - start)
        return times

    async def cancelled(task: asyncio.Task) -> float:
        start = time.perf_counter()
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task
        return time.perf_counter() - start

    print("high-priority MobileNetV2 int8, on idle cores:", spread(await urgent()))
    async with repeating(partial(heavy.execute, picture), 2 * runtime.threads):
        async with lags() as late:
            await asyncio.sleep(SECONDS)
        print("with ResNet-18 on every core, the loop's lag:", spread(late))
        print("high-priority MobileNetV2 int8:", spread(await urgent()))
        for state, priority in (("queued", "low"), ("running", "high")):
            times = []
            for _ in range(100):
                task = asyncio.create_task(heavy.execute(picture, priority=priority))
                await asyncio.sleep(0.004)
                times.append(await cancelled(task))
            print(f"a call that is cancelled while {state} returns:", spread(times))


async def loading(runtime: ann.Runtime) -> None:
    path = find("minilm_f32")
    with tempfile.TemporaryDirectory() as folder, ann.Runtime(cache=folder) as cold:
        small, inputs = load(cold, "mlperf_kws_int8")
        async with repeating(partial(small.execute, inputs)) as before:
            await asyncio.sleep(1)
        start = time.perf_counter()
        async with lags() as late, repeating(partial(small.execute, inputs)) as during:
            await cold.load(path, backends=["CpuAcc"])
        seconds = time.perf_counter() - start
    print(f"while MiniLM loads with a cold cache ({seconds:.1f} s), the loop's lag:", spread(late))
    print(
        f"a small model keeps {len(during) / seconds / len(before):.0%} of its {len(before):,} calls a second"
    )


async def idle(runtime: ann.Runtime) -> None:
    model, inputs = load(runtime, "mlperf_kws_int8")
    await asyncio.gather(*(model.execute(inputs) for _ in range(100)))
    start = time.process_time()
    await asyncio.sleep(SECONDS)
    print(f"an idle runtime uses {(time.process_time() - start) / SECONDS:.3%} of a core")
    script = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); import aio_armnn as a"
    threads = subprocess.check_output([sys.executable, "-c", f"{script}; print(a.Runtime().threads)"])
    print(f"with an affinity of one core it has {int(threads)} worker(s)")


async def crowd(runtime: ann.Runtime) -> None:
    model, inputs = load(runtime, "mlperf_vww_int8")

    async def peak(count: int) -> float:
        """Inputs are shared, and each output is two bytes."""
        calls, most = asyncio.gather(*(model.execute(inputs) for _ in range(count))), 0.0
        while not calls.done():
            await asyncio.sleep(TICK)
            most = max(most, megabytes())
        assert len(await calls) == count
        return most

    few = await peak(10)
    print(f"10,000 calls at once take {await peak(10_000) - few:.1f} MB more than 10")


async def shapes(runtime: ann.Runtime) -> None:
    model, _ = load(runtime, "minilm_f32")
    compile_, Machine.compile = Machine.compile, None  # so that any compilation fails
    extra, memory = [], []
    for tokens in np.random.default_rng(0).permutation(200) + 1:
        inputs, times = sentence(model, tokens), []
        for _ in range(2):
            start = time.perf_counter()
            await model.execute(inputs)
            times.append(time.perf_counter() - start)
        extra.append(times[0] - times[1])
    for tokens in range(1, 17):
        for rows in range(2, 42):
            model._loaded.plan(((rows, tokens),) * len(model.inputs))
        memory.append(megabytes())
    Machine.compile = compile_
    print("what an unseen sentence length costs MiniLM more:", spread(extra))
    print("MB after 360, 520, 680 and 840 shapes:", ", ".join(f"{size:.0f}" for size in memory[3::4]))


def compare_batching(runtime: ann.Runtime, name: str, backends, tokens: int | None = None) -> None:
    contestants = {}
    for max_batch in (1, CALLERS // 4, CALLERS // 2, CALLERS):
        model, inputs = load(runtime, name, backends, max_batch=max_batch)
        call = partial(model.execute, sentence(model, tokens) if tokens else inputs)
        contestants[f"max_batch={max_batch}"] = timing.awaited(call, CALLERS)
    times = timing.race(contestants, SECONDS / 2)
    rates = (f"{key} {1 / t:,.0f} ({times['max_batch=1'] / t:.2f}x)" for key, t in times.items())
    print(f"calls a second of {name} on {backends[0]}, by {CALLERS} callers:", ", ".join(rates))


def batching(runtime: ann.Runtime) -> None:
    compare_batching(runtime, "minilm_f32", ["CpuAcc"], tokens=8)


def gpu(runtime: ann.Runtime) -> None:
    for name in ("mobilenet_v2_1.0_224_f32", "mobilenet_v2_1.0_224_int8"):
        compare_batching(runtime, name, ["GpuFsa", "CpuAcc"])


def profiling(runtime: ann.Runtime) -> None:
    models = [load(runtime, "mlperf_kws_int8") for _ in range(2)]
    (fresh, inputs), (used, _) = models
    with used.profile():
        used.execute_blocking(inputs)
    calls = {
        "never on": partial(fresh.execute_blocking, inputs),
        "off again": partial(used.execute_blocking, inputs),
        "on": lambda: used.execute_blocking(inputs, profile=ann.Profile()),
    }
    times = timing.race({name: timing.blocking(call) for name, call in calls.items()}, 0.5)
    print("a call with profiling", ", ".join(f"{name}: {t * 1e6:.1f} µs" for name, t in times.items()))


PARTS = {part.__name__: part for part in (saturated, loading, idle, crowd, shapes, batching, profiling, gpu)}


def main(names: list[str]) -> None:
    if not PARTS.keys() >= set(names):
        raise SystemExit(f"the parts are: {', '.join(PARTS)}")
    for name in names or [name for name in PARTS if name != "gpu"]:
        with ann.Runtime() as runtime:
            if coroutine := PARTS[name](runtime):
                asyncio.run(coroutine)


if __name__ == "__main__":
    main(sys.argv[1:])
