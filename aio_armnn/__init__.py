"""Await TFLite and ONNX models."""

from aio_armnn.errors import (
    BackendError,
    ClosedError,
    Error,
    InputError,
    ModelError,
    OverloadedError,
    UnsupportedError,
)
from aio_armnn.network import Network
from aio_armnn.profiling import Profile
from aio_armnn.runtime import Model, Runtime, Stats, Stream, load, load_blocking
from aio_armnn.tensor import Quantization, TensorInfo

__all__ = [
    "BackendError",
    "ClosedError",
    "Error",
    "InputError",
    "Model",
    "ModelError",
    "Network",
    "OverloadedError",
    "Profile",
    "Quantization",
    "Runtime",
    "Stats",
    "Stream",
    "TensorInfo",
    "UnsupportedError",
    "load",
    "load_blocking",
]
