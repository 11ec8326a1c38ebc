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
from aio_armnn.tensor import Quantization, TensorInfo

__all__ = [
    "BackendError",
    "ClosedError",
    "Error",
    "InputError",
    "ModelError",
    "Network",
    "OverloadedError",
    "Quantization",
    "TensorInfo",
    "UnsupportedError",
]
