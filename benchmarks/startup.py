"""The time and memory from a fresh process to a first result: `python -m benchmarks.startup [MODEL...]`.

Then how the time of a load grows with a model's depth and with its weights.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import aio_armnn as ann
from benchmarks import suite

ROUNDS = 3
# A peer starts from its own format.
MODELS = ["mobilenet_v2_1.0_224_int8", "mobilenet_v2_1.0_224_f32"]

# The peak comes from /proc: ru_maxrss would start from that of the process that forked this one.
_FRAME = """
import json, resource, sys, time
start = time.perf_counter()
import numpy as np
path = sys.argv[1]
inputs = {{name: np.zeros(*kind) for name, kind in json.loads(sys.argv[2]).items()}}
{}
seconds = time.perf_counter() - start
peak = next(int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM"))
print(json.dumps([seconds, peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss]))
"""
_BLOCKING = """
import aio_armnn as ann
ann.load_blocking(path).execute_blocking(inputs)
"""
_AWAITED = """
import asyncio
import aio_armnn as ann
async def main():
    await (await ann.load(path)).execute(inputs)
asyncio.run(main())
"""
_LITERT = """
from ai_edge_litert.interpreter import Interpreter
interpreter = Interpreter(path)
interpreter.allocate_tensors()
for x, array in zip(interpreter.get_input_details(), inputs.values()):
    interpreter.set_tensor(x["index"], array)
interpreter.invoke()
[interpreter.get_tensor(y["index"]) for y in interpreter.get_output_details()]
"""
_ONNX_RUNTIME = """
import onnxruntime
onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"]).run(None, inputs)
"""


def _start(script: str, path: Path, kinds: str, cache: Path, bytecode: Path) -> list[float]:
    """Seconds, the peak in KiB, and that of the largest child."""
    settings = {
        "AIO_ARMNN_CACHE": str(cache),
        "ORT_DISABLE_TELEMETRY": "1",
        "PYTHONPYCACHEPREFIX": str(bytecode),  # an installed package has its bytecode, a checkout may not
        "PYTHONDONTWRITEBYTECODE": "",
    }
    command = [sys.executable, "-c", _FRAME.format(script), path, kinds]
    return json.loads(subprocess.check_output(command, env=os.environ | settings))


def first_results(name: str, path: Path, folder: Path) -> None:
    with ann.Runtime(cache=False) as runtime:
        inputs = suite.make_inputs(name, runtime.load_blocking(path, backends=["CpuRef"]).inputs)
    kinds = json.dumps({key: (array.shape, array.dtype.name) for key, array in inputs.items()})
    peer = {"LiteRT": _LITERT} if path.suffix == ".tflite" else {"ONNX Runtime": _ONNX_RUNTIME}
    ways = {"blocking": _BLOCKING, "awaited": _AWAITED}
    runs = {}
    for _ in range(1 + ROUNDS):  # the first writes the bytecode
        for way, script in (ways | peer).items():
            cache = Path(tempfile.mkdtemp(dir=folder))
            for label in (f"{way}, cold", f"{way}, warm") if way in ways else (way,):
                runs.setdefault(label, []).append(_start(script, path, kinds, cache, folder / "bytecode"))
    print(f"{name:<32}{'s':>8}{'MB':>8}{'child MB':>10}")
    for label, results in runs.items():
        seconds, own, child = np.median(results[1:], axis=0) * [1, 1024e-6, 1024e-6]
        print(f"  {label:<30}{seconds:>8.2f}{own:>8.0f}{child:>10.0f}")


def _chain(widths: list[int]) -> ann.Network:
    """Pointwise convolutions. Layers of different widths cannot share a kernel."""
    net, rng = ann.Network(), np.random.default_rng(0)
    x = net.input("x", (1, 14, 14, widths[0]))
    for width in widths[1:]:
        x = net.relu(net.conv(x, rng.standard_normal((width, 1, 1, x.shape[-1]), np.float32)))
    net.output("y", x)
    return net


def _load_time(net: ann.Network, runtime: ann.Runtime) -> float:
    start = time.perf_counter()
    runtime.load_blocking(net)
    return time.perf_counter() - start


def growth() -> None:
    pairs = {
        "100 and 1,000 equal layers": ([32] * 101, [32] * 1001),
        "10 and 100 different layers": (list(range(64, 165, 10)), list(range(64, 165))),
        "17 and 168 MB of weights": ([1024] * 5, [3238] * 5),
    }
    print(f"{'load without a cache':<32}{'s':>8}{'s':>8}{'ratio':>10}")
    with ann.Runtime(cache=False) as runtime:
        for label, pair in pairs.items():
            small, large = (
                statistics.median(_load_time(net, runtime) for _ in range(ROUNDS))
                for net in map(_chain, pair)
            )
            print(f"  {label:<30}{small:>8.2f}{large:>8.2f}{large / small:>10.1f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name, find in suite.select(sys.argv[1:] or MODELS).items():
            first_results(name, find(), Path(scratch))
    growth()
