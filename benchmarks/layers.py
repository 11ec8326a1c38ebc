"""Where CpuAcc's time goes: `python -m benchmarks.layers MODEL [THREADS]` times each layer in place."""

import sys
import time
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from aio_armnn.backend import HostHandle, Options, QueueDescriptor
from aio_armnn.cache import Cache
from aio_armnn.native import Function, Type
from aio_armnn.native.machine import Library, Machine
from aio_armnn.optimizer import optimize
from aio_armnn.tensor import INT32
from aio_armnn.threads import complete
from aio_armnn.workers import Call, Program, Step, Workers
from aio_armnn_cpu import CpuAcc
from benchmarks import arithmetic, suite
from benchmarks.peak import peaks


def _clock() -> Library:
    """A kernel that writes the time to its arguments."""
    f = Function(4)
    f.call("clock_gettime", Type(INT32), f.constant(time.CLOCK_MONOTONIC, Type(INT32)), f.arguments[0])
    return Library(Machine.baseline().compile({"clock": f}), ["clock"])


def _launch_times(workload, arrays, threads) -> np.ndarray:
    """Median microseconds for each launch, in whole runs, so that the caches are as in use."""
    clock, stamps = _clock(), np.zeros((len(workload.steps) + 1, 2), np.int64)
    ticks = [Step(clock.addresses["clock"], stamp.ctypes.data) for stamp in stamps]
    steps = [step for pair in zip(ticks, workload.steps, strict=False) for step in pair]
    program = Program([*steps, ticks[-1]], workload.program.record.arena_bytes)
    workers, runs, deadline = Workers(threads, Cache.choose(True)), [], time.monotonic() + 0.5
    while len(runs) < 5 or time.monotonic() < deadline:
        complete(workers.run(program, arrays, Call(workers, blocking=True)))
        runs.append(np.diff(stamps @ [10**9, 1]))
    return np.median(runs, axis=0) / 1000


def show(path: Path, inputs: Mapping[str, np.ndarray], threads: int = 1) -> None:
    graph, sizes = arithmetic.read(path, inputs)
    backend = CpuAcc()
    partition = optimize(graph, [backend], Options())
    segment = partition.segments[0].graph
    values = dict(zip(partition.inputs, inputs.values(), strict=False))
    values.update(zip(partition.planned.outputs, partition.planned.compute([], sizes), strict=True))
    given = [HostHandle.allocate(x.sized(sizes)) for x in segment.inputs]
    for handle, tensor in zip(given, segment.inputs, strict=True):
        handle.array[...] = values.get(tensor, 0)
    outputs = [HostHandle.allocate(x.sized(sizes)) for x in segment.outputs]
    compiled = backend.compile(segment, Options())
    workload = backend.create_workload(backend.load(compiled), QueueDescriptor(given, outputs, sizes))
    times = _launch_times(workload, tuple(handle.array for handle in (*given, *outputs)), threads)
    spent, kinds = Counter(), Counter()
    for launch, microseconds in zip(compiled.launches, times, strict=True):
        spent[launch.layer] += microseconds
    print(f"{'layer':<24}{'kind':<22}{'input':<20}{'output':<20}{'µs':>9}{'floor':>9}")
    for layer in segment.layers:
        floor = sum(1e6 * n / peaks()[name] for name, n in arithmetic.multiply_adds(layer, sizes).items())
        shapes = "".join(f"{x.sized(sizes).shape!s:<20}" for x in (layer.inputs[0], layer.output))
        kinds[kind := _describe(layer)] += spent[layer.name]
        print(f"{layer.name[-23:]:<24}{kind:<22}{shapes}{spent[layer.name]:>9.1f}{floor:>9.1f}")
    print(f"{times.sum():.1f} µs:", ", ".join(f"{kind} {total:.1f}" for kind, total in kinds.most_common()))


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
