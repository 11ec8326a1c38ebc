"""What a file says about a tensor: its shape, type, scales and stored values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.tables import enum_names, integers, text
from aio_armnn.tensor import INT8, Array, DType, Quantization

_TYPES = enum_names(tflite.TensorType)
_PLAIN = {"BOOL", "FLOAT16", "FLOAT32", "FLOAT64"} | {
    f"{u}INT{n}" for u in ("", "U") for n in (8, 16, 32, 64)
}
_NO_SCALE = 1e-20  # for a channel whose weights are all 0, which some converters give a scale of 0


@dataclass(frozen=True)
class Declared:
    name: str
    shape: tuple[int, ...]
    open_shape: tuple[int | None, ...]
    type: int
    quantization: Quantization | None
    data: memoryview
    is_variable: bool

    @property
    def dtype(self) -> DType:
        return numpy_type(self.type)

    def value(self) -> Array:
        count = math.prod(self.shape)
        packed = self.type == tflite.TensorType.INT4
        size = (count + 1) // 2 if packed else count * self.dtype.itemsize
        require(
            len(self.data) == size,
            f"tensor {self.name!r}: expected {size} bytes for {self.shape} {self.dtype}, got {len(self.data)}",
        )
        stored = np.frombuffer(self.data, self.dtype.newbyteorder("<"))
        if packed:
            stored = np.stack([stored << 4 >> 4, stored >> 4], axis=1).ravel()[:count]
        elif self.dtype.kind == "b":
            stored = stored.view(INT8) != 0
        return stored.reshape(self.shape)


def numpy_type(code: int) -> DType:
    name = _TYPES.get(code, f"type number {code}")
    if name == "INT4":
        return INT8
    if name not in _PLAIN:
        raise UnsupportedError(f"expected tensors of numbers or booleans, got {name}")
    return np.dtype(name.lower())


def declare(table: Any, index: int, buffers: list[memoryview]) -> Declared:
    name = text(table.Name()) or f"tensor_{index}"
    shape, signature = integers(table, "Shape"), integers(table, "ShapeSignature")
    try:
        require(min(shape, default=0) >= 0, f"expected sizes of 0 or more, got {shape}")
        buffer = table.Buffer()
        require(buffer < max(len(buffers), 1), f"expected a buffer below {len(buffers)}, got {buffer}")
        scaled = "INT" in _TYPES.get(table.Type(), "")
        quantization = _quantization(table.Quantization(), shape) if scaled else None
    except ModelError as error:
        raise ModelError(f"tensor {name!r}: {error}") from None
    marks = signature if len(signature) == len(shape) else shape
    open_shape = tuple(None if mark == -1 else size for size, mark in zip(shape, marks, strict=True))
    data = buffers[buffer] if buffers else memoryview(b"")
    return Declared(name, shape, open_shape, table.Type(), quantization, data, table.IsVariable())


def _quantization(table: Any, shape: tuple[int, ...]) -> Quantization | None:
    if table is None or not table.ScaleLength() or not table.ScaleAsNumpy().any():
        return None
    scales = table.ScaleAsNumpy()
    # Some files give a bias the axis of its weights, but a vector has only one.
    axis = 0 if len(shape) == 1 else table.QuantizedDimension()
    return Quantization(np.where(scales == 0, _NO_SCALE, scales), integers(table, "ZeroPoint") or 0, axis)
