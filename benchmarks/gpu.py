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
SMALL, LARGE = (1, 56, 56, 64), (1, 28, 28, 512)  # a layer of the first leaves most of a large card idle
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
    channels = x.shape[-1]
    weights = np.random.default_rng(1).normal(0, (9 * channels) ** -0.5, (channels, 3, 3, channels))
    weights = net.constant(weights, np.float32)
    with net.scope(backend=backend):
        for _ in range(count):
            x = net.conv(x, weights, padding="same", activation=(-1.0, 1.0))
    return x


def stages(
    runtime: ann.Runtime, shape: tuple, on_gpu: int, on_cpu: int, side_by_side: bool = False
) -> ann.Model:
    """So many convolutions on each processor."""
    net = ann.Network()
    x = net.input("x", shape)
    y = convolutions(net, x, on_gpu, GPU)
    if side_by_side:
        net.output("gpu", y)
    net.output("y", convolutions(net, x if side_by_side else y, on_cpu, CPU))
    return runtime.load_blocking(net, backends=[GPU, CPU])


def noise(model: ann.Model) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(model.inputs["x"].shape, np.float32)


def awaited(model: ann.Model, callers: int = 1, inputs: dict | None = None) -> timing.Round:
    return timing.awaited(partial(model.execute, inputs or noise(model)), callers)


def lasting(seconds: float, make: Callable[[int], ann.Model], callers: int = 1) -> tuple[int, ann.Model]:
    """A number of layers that takes about that long a call, and its model."""
    count = 8
    for _ in range(3):
        run = awaited(make(count), callers)
        run(0.05)
        count = max(round(count * seconds / run(0.2)), 1)
    return count, make(count)


def require_same(ours: dict, expected: list[np.ndarray]) -> None:
    if not checks.is_close(list(ours.values()), expected):
        raise SystemExit(f"wrong result: off by {checks.distance(list(ours.values()), expected):.1e}")


def balanced(runtime: ann.Runtime, shape: tuple, length: float, side_by_side: bool, callers: int) -> dict:
    """A model for each processor, of about that many seconds a call, and one with the layers of both."""
    on_gpu, gpu = lasting(length, lambda count: stages(runtime, shape, count, 0), callers)
    on_cpu, cpu = lasting(length, partial(stages, runtime, shape, 0), callers)
    both, x = stages(runtime, shape, on_gpu, on_cpu, side_by_side), noise(gpu)
    y = gpu.execute_blocking(x)["y"]
    expected = [y, cpu.execute_blocking(x)["y"]] if side_by_side else [cpu.execute_blocking(y)["y"]]
    require_same(both.execute_blocking(x), expected)
    print(f"{on_gpu} GPU and {on_cpu} CPU layers of {shape}", end=": ")
    return {"gpu": gpu, "cpu": cpu, "both": both}


def branches(runtime: ann.Runtime, seconds: float) -> None:
    for shape, length in ((SMALL, 0.003), (SMALL, 0.01), (LARGE, 0.02)):
        models = balanced(runtime, shape, length, True, 1)
        took = timing.race({name: awaited(model) for name, model in models.items()}, seconds)
        ratio = took["both"] / max(took["gpu"], took["cpu"])
        print(f"{milliseconds(took)}: {ratio:.2f} times the longer branch")


def pipeline(runtime: ann.Runtime, seconds: float) -> None:
    """Against the slower stage alone: with one call after another, and with all 4 calls to itself."""
    for shape, length in ((SMALL, 0.004), (LARGE, 0.015)):
        models = balanced(runtime, shape, length, False, 4)
        contestants = {name: awaited(model, 4) for name, model in models.items()}
        contestants |= {f"{name} with 1": awaited(models[name]) for name in ("gpu", "cpu")}
        took = timing.race(contestants, 3 * seconds)
        serial = max(took["gpu with 1"], took["cpu with 1"]) / took["both"]
        best = max(min(took[name], took[f"{name} with 1"]) for name in ("gpu", "cpu")) / took["both"]
        print(f"{milliseconds(took)}: {serial:.0%} of the slower stage's rate with 1, {best:.0%} with 4")


def waiting(runtime: ann.Runtime, seconds: float) -> None:
    def products(count: int) -> ann.Model:
        """Few launches and small copies, so that the call is nearly all waiting."""
        net, weights = ann.Network(), np.random.default_rng(1).normal(0, 1 / 64, (4096, 4096))
        y = net.broadcast_to(net.input("x", (4096,)), (count * 32, 4096))
        for _ in range(3):
            y = net.matmul(y, weights, activation="relu")
        net.output("y", net.reduce("mean", y, 0))
        return runtime.load_blocking(net, backends=[GPU])

    for length in (0.011, 0.05):
        run = awaited(lasting(length, products)[1])
        run(0.3)
        before, start = time.process_time(), time.perf_counter()
        took = run(3 * seconds)
        share = (time.process_time() - before) / (time.perf_counter() - start)
        print(f"waiting for {took * 1e3:.1f} ms a call: the whole process uses {share:.1%} of a core")

    async def crowd(model: ann.Model) -> None:
        await model.execute(x := noise(model))
        before, seen = threading.active_count(), []
        calls = asyncio.gather(*(model.execute(x) for _ in range(1000)))
        while not calls.done():
            seen.append(threading.active_count())
            await asyncio.sleep(0.01)
        print(f"1,000 calls: {before} threads before, and at most {max(seen)} while they wait")

    uvloop.run(crowd(stages(runtime, SMALL, 32, 0)))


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
        took = timing.race({key: awaited(model, 1, inputs) for key, model in models.items()}, seconds)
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
