"""Where CpuAcc's time goes: `python -m benchmarks.layers MODEL [THREADS]` times each layer in place."""

import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

import aio_armnn as ann
from aio_armnn.backend import Options
from aio_armnn.optimizer import optimize
from aio_armnn_cpu import CpuAcc
from benchmarks import arithmetic, suite
from benchmarks.peak import peaks


def _layer_times(path: Path, inputs: Mapping[str, np.ndarray], threads: int) -> dict[str, float]:
    """Median microseconds, in whole runs, so that the caches are as in use."""
    with ann.Runtime(threads) as runtime:
        model = runtime.load_blocking(path, backends=["CpuAcc"])
        deadline = time.monotonic() + 0.5
        with model.profile() as profile:
            while len(profile.calls) < 5 or time.monotonic() < deadline:
                model.execute_blocking(inputs)
    runs = [call.layers for call in profile.calls]
    return {name: np.median([run[name] for run in runs]) / 1000 for name in runs[0]}


def show(path: Path, inputs: Mapping[str, np.ndarray], threads: int = 1) -> None:
    """The layers up to the first branch or size that depends on data. The total is of all."""
    graph, sizes = arithmetic.read(path, inputs)
    segment = optimize(graph, [CpuAcc()], Options()).segments[0].graph
    spent, kinds = Counter(_layer_times(path, inputs, threads)), Counter()
    print(f"{'layer':<24}{'kind':<22}{'input':<20}{'output':<20}{'µs':>9}{'floor':>9}")
    for layer in segment.layers:
        floor = sum(1e6 * n / peaks()[name] for name, n in arithmetic.multiply_adds(layer, sizes).items())
        shapes = "".join(f"{x.sized(sizes).shape!s:<20}" for x in (layer.inputs[0], layer.output))
        kinds[kind := _describe(layer)] += spent[layer.name]
        print(f"{layer.name[-23:]:<24}{kind:<22}{shapes}{spent[layer.name]:>9.1f}{floor:>9.1f}")
    print(f"{spent.total():.1f} µs:", ", ".join(f"{kind} {total:.1f}" for kind, total in kinds.most_common()))


def _describe(layer) -> str:
    op = getattr(layer.op, "head", layer.op)
    window = "x".join(map(str, op.window.size)) if hasattr(op, "window") else ""
    return f"{op.kind} {window}{' grouped' * (getattr(op, 'groups', 1) > 1)}".strip()


if __name__ == "__main__":
    for name, find in suite.select(sys.argv[1:2]).items():
        infos = {
            key: x.info for key, x in arithmetic.parse(find().read_bytes(), find().parent).inputs.items()
        }
        show(find(), suite.make_inputs(name, infos), *map(int, sys.argv[2:]))
