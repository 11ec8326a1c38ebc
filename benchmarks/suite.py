"""The models that are timed, and made-up inputs for them."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

import aio_armnn as ann
from benchmarks import exports

FOLDER = Path(os.environ.get("AIO_ARMNN_TEST_DATA", Path(__file__).parents[2] / "shared")) / "models"
TOKENS = 128
PIXELS = 320

_DOWNLOADS = {
    "resnet18_f32": exports.resnet18,
    "resnet50_f32": exports.resnet50,
    "minilm_f32": exports.minilm,
    "minilm_dynamic_int8": exports.minilm_quantized,
}
# Inputs that no rule could make up: a sample rate, with the length of audio that goes with it.
_GIVEN = {
    "silero_vad": {
        "input": np.sin(np.arange(576, dtype=np.float32))[None],
        "state": np.zeros((2, 1, 128), np.float32),
        "sr": np.array(16000, np.int64),
    }
}


def select(patterns: Sequence[str]) -> dict[str, Callable[[], Path]]:
    """Each pattern is a file, or part of the names of the suite's models. No pattern selects them all."""
    suite = {path.stem: path.absolute for path in sorted(FOLDER.glob("*"))} | _DOWNLOADS
    chosen = {}
    for pattern in patterns or [""]:
        path = Path(pattern)
        found = {path.stem: path.absolute} if path.is_file() else {n: suite[n] for n in suite if pattern in n}
        if not found:
            raise SystemExit(f"{pattern!r} is no file, and no part of a name among: {', '.join(suite)}")
        chosen |= found
    return chosen


def make_inputs(name: str, infos: dict[str, ann.TensorInfo]) -> dict[str, np.ndarray]:
    """A batch of one, in the model's order."""
    given, rng = _GIVEN.get(name, {}), np.random.default_rng(0)
    return {key: given[key] if key in given else _random(key, info, rng) for key, info in infos.items()}


def _random(name: str, info: ann.TensorInfo, rng: np.random.Generator) -> np.ndarray:
    length = PIXELS if len(info.shape) == 4 else TOKENS
    shape = [size if isinstance(size, int) else length if axis else 1 for axis, size in enumerate(info.shape)]
    if info.dtype.kind == "f":
        return rng.uniform(-1, 1, shape).astype(info.dtype)
    if info.dtype.kind != "b" and info.dtype.itemsize <= 2:
        limits = np.iinfo(info.dtype)
        return rng.integers(limits.min, limits.max, shape, info.dtype, endpoint=True)
    if name == "input_ids":
        return rng.integers(1000, 20000, shape, info.dtype)
    return np.full(shape, "mask" in name, info.dtype)
