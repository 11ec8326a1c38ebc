"""The GPU backends against PyTorch and cuDNN on the same card, from an ordinary host array to another."""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
import torchvision
from torch.fx.experimental.optimization import fuse

import aio_armnn as ann
from benchmarks import checks, timing

BACKENDS = ["GpuAcc", "GpuFsa"]


def network(name: str) -> torch.nn.Module:
    """Random weights, with the statistics that they give, so that values keep their size."""
    torch.manual_seed(0)
    model = torchvision.models.get_model(name)
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 0.1
    model(torch.randn(4, 3, 224, 224))
    return fuse(model.eval())


def eager(model: torch.nn.Module, x: np.ndarray) -> np.ndarray:
    return model(torch.from_numpy(x).cuda().contiguous(memory_format=torch.channels_last)).cpu().numpy()


def graphed(model: torch.nn.Module, x: np.ndarray) -> Callable[[], np.ndarray]:
    given = torch.from_numpy(x).cuda()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = model(given.contiguous(memory_format=torch.channels_last))

    def run() -> np.ndarray:
        given.copy_(torch.from_numpy(x))
        graph.replay()
        return result.cpu().numpy()

    return run


@torch.no_grad()
def compare(name: str, batches: list[int], folder: Path, seconds: float) -> None:
    model, path = network(name), folder / f"{name}.onnx"
    example = (torch.zeros(1, 3, 224, 224),)
    names = {"input_names": ["x"], "output_names": ["y"]}
    torch.onnx.export(model, example, path, **names, dynamic_axes={"x": {0: "batch"}}, dynamo=False)
    model = model.cuda().to(memory_format=torch.channels_last)
    ours = {}
    for backend in BACKENDS:
        start = time.perf_counter()
        ours[backend] = ann.load_blocking(path, backends=[backend])
        print(f"{name} loads on {backend} in {time.perf_counter() - start:.1f} s")
    for batch in batches:
        x = np.random.default_rng(0).standard_normal((batch, 3, 224, 224), np.float32)
        expected = eager(model, x)
        contestants = {"eager": timing.blocking(partial(eager, model, x))}
        contestants["CUDA graph"] = timing.blocking(graphed(model, x))
        for backend, loaded in ours.items():
            outputs = list(loaded.execute_blocking(x).values())
            if not checks.is_close(outputs, [expected]):
                raise SystemExit(f"{name} on {backend} is off by {checks.distance(outputs, [expected]):.1e}")
            contestants[backend] = timing.awaited(partial(loaded.execute, x), 1)
        took = timing.race(contestants, seconds)
        print(f"{name}, batch {batch}: " + ", ".join(f"{who} {s * 1e3:.2f} ms" for who, s in took.items()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["mobilenet_v2", "resnet50"], help="torchvision's names")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 32])
    parser.add_argument("--seconds", type=float, default=1.0, help="for each contestant")
    parser.add_argument("--keep", type=Path, help="a folder for the exported models")
    options = parser.parse_args()
    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False
    print(f"{torch.cuda.get_device_name()}, PyTorch {torch.__version__}, float32")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.models:
            compare(name, options.batches, options.keep or Path(folder), options.seconds)


if __name__ == "__main__":
    main()
