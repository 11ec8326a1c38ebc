"""One network with a branch on the GPU and a branch on the CPU, and a picture of when each ran.

python examples/overlap.py [timeline.svg]
"""

import asyncio
import sys
import time
from pathlib import Path

import numpy as np

import aio_armnn as ann
from aio_armnn_cpu import CpuAcc
from aio_armnn_gpu import GpuFsa

SHAPE = (1, 56, 56, 128)
CALLS = 3
COLOURS = {"GPU branch": "#2a9d8f", "CPU branch": "#e9a23b", "event loop": "#5470c6"}

spans: list[tuple[str, float, float]] = []


def noted(backend: type, row: str):
    """A backend whose workloads note when they run. A debug callback marks the end, on a GPU too."""

    class Noted(backend):
        def fingerprint(self):
            return None  # compile in this process, which is the only one that knows this class

        def create_workload(self, loaded, descriptor):
            workload = super().create_workload(loaded, descriptor)
            execute, starts = workload.execute_async, []

            async def begin(memory):
                starts.append(time.perf_counter())
                await execute(memory)

            workload.execute_async = begin
            workload.register_debug_callback(
                lambda *_: spans.append((row, starts.pop(), time.perf_counter()))
            )
            return workload

    return Noted()


def network(layers: dict[str, int]) -> ann.Network:
    net = ann.Network()
    x = net.input("x", SHAPE)
    weights = np.random.default_rng(0).normal(0, 0.04, (SHAPE[-1], 3, 3, SHAPE[-1]))
    for backend, count in layers.items():
        with net.scope(backend=backend):
            y = x
            for _ in range(count):
                y = net.conv(y, weights, padding="same", activation="relu6")
            net.output(backend, net.reduce("mean", y, (1, 2)))
    return net


async def tick() -> None:
    """Stands for whatever else the program does."""
    while True:
        await asyncio.sleep(0.001)
        spans.append(("event loop", now := time.perf_counter(), now))


async def record(layers: dict[str, int]) -> dict[str, float]:
    """Fills `spans`, and gives the seconds that each branch and the whole took for one call."""
    model = await ann.load(
        network(layers), backends=[noted(GpuFsa, "GPU branch"), noted(CpuAcc, "CPU branch")]
    )
    x = np.random.default_rng(1).standard_normal(SHAPE, np.float32)
    await model.execute(x)
    spans.clear()
    ticker, start = asyncio.create_task(tick()), time.perf_counter()
    for _ in range(CALLS):
        await model.execute(x)
    ticker.cancel()
    took = {row: sum(end - begin for name, begin, end in spans if name == row) for row in list(COLOURS)[:2]}
    return {name: total / CALLS for name, total in {**took, "call": time.perf_counter() - start}.items()}


def picture(title: str) -> str:
    first, last = min(span[1] for span in spans), max(span[2] for span in spans)
    left, scale = 100, 680 / (last - first)
    parts = ['<rect width="820" height="170" fill="white"/>', f'<text x="10" y="20">{title}</text>']
    for place, (row, colour) in enumerate(COLOURS.items()):
        top = 36 + 34 * place
        parts.append(f'<text x="10" y="{top + 17}">{row}</text>')
        for _, begin, end in (span for span in spans if span[0] == row):
            x, width = left + (begin - first) * scale, max((end - begin) * scale, 1)
            parts.append(f'<rect x="{x:.1f}" y="{top}" width="{width:.1f}" height="24" fill="{colour}"/>')
    for share in range(5):
        label = f"{(last - first) * share / 4 * 1e3:.0f} ms"
        parts.append(f'<text x="{left + 170 * share}" y="155" text-anchor="middle">{label}</text>')
    head = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 820 170" style="font: 13px sans-serif">'
    return "\n".join([head, *parts, "</svg>\n"])


async def main() -> None:
    # Trial runs tell how many layers give each branch about 10 ms on this machine.
    layers, rows = {"GpuFsa": 2, "CpuAcc": 2}, {"GpuFsa": "GPU branch", "CpuAcc": "CPU branch"}
    for _ in range(3):
        took = await record(layers)
        layers = {name: max(round(layers[name] * 0.01 / took[row]), 1) for name, row in rows.items()}
    print(", ".join(f"{name}: {seconds * 1e3:.1f} ms" for name, seconds in took.items()))
    path = Path(sys.argv[1] if len(sys.argv) > 1 else "overlap.svg")
    path.write_text(picture(f"{CALLS} calls in a row on {GpuFsa().device().description.name}"))
    print(f"The timeline is in {path}")


if __name__ == "__main__":
    asyncio.run(main())
