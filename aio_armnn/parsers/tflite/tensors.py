"""What a file says about a tensor: its shape, type, scales and stored values."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import tflite

from aio_armnn.errors import ModelError, UnsupportedError
from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.sparsity import Sparsity
from aio_armnn.parsers.tflite.tables import enum_names, integers, text
from aio_armnn.tensor import INT8, INT32, UINT8, Array, DType, Quantization

_TYPES = enum_names(tflite.TensorType) | {19: "INT2", 20: "UINT4"}  # two that are newer than the bindings
_PLAIN = "BOOL FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
_PACKED_BITS = {"INT2": 2, "INT4": 4, "UINT4": 4}
_DTYPES: dict[str, DType] = {
    **{name: np.dtype(name.lower()) for name in _PLAIN.split()},
    "INT2": INT8,
    "INT4": INT8,
    "UINT4": UINT8,
    "RESOURCE": INT32,  # the number of a variable
}
_NO_SCALE = 1e-20  # for a channel whose weights are all 0, which some converters give a scale of 0


@dataclass(frozen=True)
class Declared:
    name: str
    shape: tuple[int, ...]
    open_shape: tuple[int | None, ...]
    type: str
    quantization: Quantization | None
    data: memoryview
    sparsity: Sparsity | None
    is_variable: bool

    @property
    def dtype(self) -> DType:
        if self.type not in _DTYPES:
            raise UnsupportedError(f"tensor {self.name!r}: expected numbers or booleans, got {self.type}")
        return _DTYPES[self.type]

    def value(self) -> Array:
        try:
            if self.sparsity is None:
                return self._stored(math.prod(self.shape)).reshape(self.shape)
            positions = self.sparsity.positions(self.shape)
            dense = np.zeros(self.shape, self.dtype)
            dense[positions] = self._stored(positions[0].size)
        except ModelError as error:
            raise ModelError(f"tensor {self.name!r}: {error}") from None
        return dense

    def _stored(self, count: int) -> Array:
        bits = _PACKED_BITS.get(self.type, self.dtype.itemsize * 8)
        size = (count * bits + 7) // 8
        require(
            len(self.data) == size, f"expected {size} bytes for {count} {self.type}, got {len(self.data)}"
        )
        stored = np.frombuffer(self.data, self.dtype.newbyteorder("<"))
        if bits < 8:  # the first value is in the lowest bits
            to_top = np.arange(8 - bits, -1, -bits).astype(self.dtype)
            return np.ravel(stored[:, None] << to_top >> (8 - bits))[:count]
        return stored.view(INT8) != 0 if self.type == "BOOL" else stored


def declare(table: Any, index: int, buffers: list[memoryview]) -> Declared:
    name = text(table.Name()) or f"tensor_{index}"
    shape, signature = integers(table, "Shape"), integers(table, "ShapeSignature")
    kind = _TYPES.get(table.Type(), f"type number {table.Type()}")
    try:
        require(min(shape, default=0) >= 0, f"expected sizes of 0 or more, got {shape}")
        buffer = table.Buffer()
        require(buffer < max(len(buffers), 1), f"expected a buffer below {len(buffers)}, got {buffer}")
        quantization = _quantization(table.Quantization(), shape) if "INT" in kind else None
    except (ModelError, UnsupportedError) as error:
        raise type(error)(f"tensor {name!r}: {error}") from None
    marks = signature if len(signature) == len(shape) else shape
    open_shape = tuple(None if mark == -1 else size for size, mark in zip(shape, marks, strict=True))
    data = buffers[buffer] if buffers else memoryview(b"")
    sparsity = None if table.Sparsity() is None else Sparsity.read(table.Sparsity())
    return Declared(name, shape, open_shape, kind, quantization, data, sparsity, table.IsVariable())


def _quantization(table: Any, shape: tuple[int, ...]) -> Quantization | None:
    if table is not None and table.DetailsType() > tflite.QuantizationDetails.CustomQuantization:
        raise UnsupportedError("expected scales per tensor or per channel, got them per block")
    if table is None or not table.ScaleLength() or (table.ScaleAsNumpy() == 0).all():
        return None
    scales = table.ScaleAsNumpy()
    # Some files give a bias the axis of its weights, but a vector has only one.
    axis = 0 if len(shape) == 1 else table.QuantizedDimension()
    return Quantization(np.where(scales == 0, _NO_SCALE, scales), integers(table, "ZeroPoint") or 0, axis)
