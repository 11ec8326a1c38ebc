"""Overlap, waiting, placement and PyTorch on a real GPU. Every result is checked before it is timed."""

import argparse
import asyncio
import statistics
import threading
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import uvloop

import aio_armnn as ann
from aio_armnn_gpu import GpuFsa
from benchmarks import checks, suite, timing

GPU, CPU = "GpuFsa", "CpuAcc"
SHAPE = (1, 56, 56, 64)
X = np.random.default_rng(0).standard_normal(SHAPE, np.float32)
PLACED = [
    "mlperf_kws_int8",
    "mlperf_vww_int8",
    "mobilenet_v1",
    "mobilenet_v2",
    "deeplab",
    "resnet18",
    "resnet50",
]


def convolutions(net: ann.Network, x, count: int, backend: str):
    weights = np.random.default_rng(1).normal(0, 1 / 24, (SHAPE[-1], 3, 3, SHAPE[-1]))
    with net.scope(backend=backend):
        for _ in range(count):
            x = net.conv(x, weights, padding="same", activation=(-1.0, 1.0))
    return x


def stages(runtime: ann.Runtime, on_gpu: int, on_cpu: int, side_by_side: bool = False) -> ann.Model:
    """So many convolutions on each processor."""
    net = ann.Network()
    x = net.input("x", SHAPE)
    y = convolutions(net, x, on_gpu, GPU)
    if side_by_side:
        net.output("gpu", y)
    net.output("y", convolutions(net, x if side_by_side else y, on_cpu, CPU))
    return runtime.load_blocking(net, backends=[GPU, CPU])


def awaited(model: ann.Model, inputs=X, callers: int = 1) -> timing.Round:
    return timing.awaited(partial(model.execute, inputs), callers)


def lasting(seconds: float, make: Callable[[int], ann.Model], callers: int = 1) -> tuple[int, ann.Model]:
    """A number of layers that takes about that long a call, and its model."""
    count = 32
    for _ in range(2):
        took = timing.race({"": awaited(make(count), callers=callers)}, 0.3)[""]
        count = max(round(count * seconds / took), 1)
    return count, make(count)


def require_same(ours: dict, expected: list[np.ndarray]) -> None:
    if not checks.is_close(list(ours.values()), expected):
        raise SystemExit(f"wrong result: off by {checks.distance(list(ours.values()), expected):.1e}")


def branches(runtime: ann.Runtime, seconds: float) -> None:
    for length in (0.002, 0.01):
        on_gpu, gpu = lasting(length, lambda count: stages(runtime, count, 0))
        on_cpu, cpu = lasting(length, partial(stages, runtime, 0))
        both = stages(runtime, on_gpu, on_cpu, side_by_side=True)
        require_same(both.execute_blocking(X), [model.execute_blocking(X)["y"] for model in (gpu, cpu)])
        took = timing.race({"gpu": awaited(gpu), "cpu": awaited(cpu), "both": awaited(both)}, seconds)
        ratio = took["both"] / max(took["gpu"], took["cpu"])
        print(f"branches: {milliseconds(took)}: {ratio:.2f} times the longer one")


def pipeline(runtime: ann.Runtime, seconds: float) -> None:
    for length in (0.002, 0.01):
        on_gpu, gpu = lasting(length, lambda count: stages(runtime, count, 0), 4)
        on_cpu, cpu = lasting(length, partial(stages, runtime, 0), 4)
        both = stages(runtime, on_gpu, on_cpu)
        require_same(both.execute_blocking(X), [cpu.execute_blocking(gpu.execute_blocking(X)["y"])["y"]])
        models = {"gpu": gpu, "cpu": cpu, "both": both}
        took = timing.race({name: awaited(model, callers=4) for name, model in models.items()}, seconds)
        share = max(took["gpu"], took["cpu"]) / took["both"]
        print(f"pipeline, 4 in flight: {milliseconds(took)} a call: {share:.0%} of the slower stage's rate")


def waiting(runtime: ann.Runtime, seconds: float) -> None:
    def products(count: int) -> ann.Model:
        """Few launches and small copies, so that the call is nearly all waiting."""
        net, weights = ann.Network(), np.random.default_rng(1).normal(0, 1 / 45, (2048, 2048))
        y = net.broadcast_to(net.reshape(net.input("x", SHAPE), (1, -1, 2048)), (count, 98, 2048))
        for _ in range(8):
            y = net.matmul(y, weights, activation="relu")
        net.output("y", net.reduce("mean", y, (0, 1)))
        return runtime.load_blocking(net, backends=[GPU])

    for length in (0.011, 0.05):
        model = lasting(length, products)[1]
        awaited(model)(0.1)
        before, start = time.process_time(), time.perf_counter()
        took = awaited(model)(seconds)
        share = (time.process_time() - before) / (time.perf_counter() - start)
        print(f"waiting for {took * 1e3:.1f} ms a call: the whole process uses {share:.1%} of a core")

    async def crowd(model: ann.Model) -> None:
        await model.execute(X)
        before, seen = threading.active_count(), []
        calls = asyncio.gather(*(model.execute(X) for _ in range(1000)))
        while not calls.done():
            seen.append(threading.active_count())
            await asyncio.sleep(0.01)
        print(f"1,000 calls: {before} threads before, and at most {max(seen)} while they wait")

    uvloop.run(crowd(stages(runtime, 32, 0)))


def placement(runtime: ann.Runtime, seconds: float, patterns: list[str]) -> None:
    print("| Model | CpuAcc | GpuFsa | Default | Chose | Default / better |\n|---|---|---|---|---|---|")
    for name, path in suite.select(patterns or PLACED).items():
        choices = {"cpu": [CPU, "CpuRef"], "gpu": [GPU, "CpuRef"], "default": None}
        models = {key: runtime.load_blocking(path(), backends=backends) for key, backends in choices.items()}
        inputs = suite.make_inputs(name, models["cpu"].inputs)
        for model in models.values():
            require_same(
                model.execute_blocking(inputs), list(models["cpu"].execute_blocking(inputs).values())
            )
        took = timing.race({key: awaited(model, inputs) for key, model in models.items()}, seconds)
        chose = statistics.mode(record.backend for record in models["default"].placement)
        times = " | ".join(f"{value * 1e6:,.0f} µs" for value in took.values())
        print(f"| {name} | {times} | {chose} | {took['default'] / min(took['cpu'], took['gpu']):.2f} |")


def milliseconds(took: dict[str, float]) -> str:
    return ", ".join(f"{name} {seconds * 1e3:.2f} ms" for name, seconds in took.items())


def main() -> None:
    measures = {"branches": branches, "pipeline": pipeline, "waiting": waiting}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "measure", choices=["overlap", *measures, "placement"], help="overlap is the next three"
    )
    parser.add_argument("models", nargs="*", help="for placement: files, or parts of the suite's names")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--seconds", type=float, default=1.0, help="for each contestant")
    options = parser.parse_intermixed_args()
    with ann.Runtime(options.threads) as runtime:
        print(f"{GpuFsa().device().description.name}, {runtime.threads} CPU threads")
        if options.measure == "placement":
            placement(runtime, options.seconds, options.models)
        for name, measure in measures.items():
            if options.measure in (name, "overlap"):
                measure(runtime, options.seconds)


if __name__ == "__main__":
    main()
