"""Real models and inputs, which are kept outside the repository."""

import os
from pathlib import Path

import pytest

FOLDER = Path(os.environ.get("AIO_ARMNN_TEST_DATA", Path(__file__).parents[2] / "shared"))


def unavailable(reason):
    """Skip the test; CI has everything, so there it fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def shared(name):
    """A file such as "models/mnist_cnn_f32.onnx" or "inputs/photo_cat.png"."""
    if not (FOLDER / name).exists():
        unavailable("real models are absent: set AIO_ARMNN_TEST_DATA to their folder")
    return FOLDER / name
