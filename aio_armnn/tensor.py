"""What users know about a tensor: its shape, its type and how it is quantized."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from aio_armnn.errors import InputError, ModelError

Array: TypeAlias = NDArray[Any]
DType: TypeAlias = np.dtype[Any]

BOOL = np.dtype(np.bool_)
INT8 = np.dtype(np.int8)
UINT8 = np.dtype(np.uint8)
INT16 = np.dtype(np.int16)
UINT16 = np.dtype(np.uint16)
UINT32 = np.dtype(np.uint32)
INT32 = np.dtype(np.int32)
INT64 = np.dtype(np.int64)
FLOAT16 = np.dtype(np.float16)
FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)

ALIGNMENT = 64  # bytes: a cache line, and the widest vector


def aligned_bytes(size: int) -> Array:
    """Uninitialised memory that starts on a multiple of `ALIGNMENT`."""
    space = np.empty(size + ALIGNMENT, UINT8)
    return space[-space.ctypes.data % ALIGNMENT :][:size]


@dataclass(frozen=True, init=False)
class Quantization:
    """`real = (stored - zero_point) * scale`, for the whole tensor or for each index along `axis`."""

    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None

    def __init__(self, scale: ArrayLike, zero_point: ArrayLike = 0, axis: int | None = None) -> None:
        scales = np.asarray(scale, FLOAT32).ravel()
        zeros = np.asarray(zero_point, INT64).ravel()
        if not scales.size or not (np.isfinite(scales) & (scales > 0)).all():
            raise ModelError(f"a quantization scale must be positive and finite, got {scales}")
        if zeros.size not in (1, scales.size):
            raise ModelError(f"{scales.size} scales need 1 or {scales.size} zero points, got {zeros.size}")
        if scales.size > 1 and axis is None:
            raise ModelError(f"{scales.size} scales quantize per channel: say along which axis, with axis=")
        object.__setattr__(self, "scales", tuple(scales.tolist()))
        object.__setattr__(self, "zero_points", tuple(np.broadcast_to(zeros, scales.shape).tolist()))
        object.__setattr__(self, "axis", axis if scales.size > 1 else None)

    @property
    def scale(self) -> float:
        """The scale of a tensor that is quantized as a whole."""
        self._require_whole()
        return self.scales[0]

    @property
    def zero_point(self) -> int:
        """The zero point of a tensor that is quantized as a whole."""
        self._require_whole()
        return self.zero_points[0]

    def _require_whole(self) -> None:
        if self.axis is not None:
            raise ModelError(f"expected one scale for the tensor, got one per index of axis {self.axis}")

    def along(self, axis: int | None) -> Quantization:
        """The same scales after their axis has moved."""
        return Quantization(self.scales, self.zero_points, axis)

    def arrays(self, rank: int) -> tuple[Array, Array]:
        """Scales (float32) and zero points (int32), shaped to broadcast over a tensor of that rank."""
        shape = () if self.axis is None else (-1,) + (1,) * (rank - 1 - self.axis % rank)
        return np.array(self.scales, FLOAT32).reshape(shape), np.array(self.zero_points, INT32).reshape(shape)

    def dequantize(self, stored: Array) -> Array:
        scales, zeros = self.arrays(stored.ndim)
        return np.asarray((stored.astype(INT64) - zeros).astype(FLOAT32) * scales)

    def quantize(self, real: Array, dtype: DType) -> Array:
        scales, zeros = self.arrays(real.ndim)
        limits = np.iinfo(dtype)
        steps = np.rint(real.astype(FLOAT32) / scales).astype(FLOAT64) + zeros
        return np.asarray(np.fmin(np.fmax(steps, limits.min), limits.max), dtype)


@dataclass(frozen=True, init=False)
class TensorInfo:
    """An input or output of a model. An open dimension is its name, or `None` if it has none."""

    shape: tuple[int | str | None, ...]
    dtype: DType
    quantization: Quantization | None

    def __init__(
        self,
        shape: tuple[int | str | None, ...],
        dtype: DTypeLike = np.float32,
        quantization: Quantization | None = None,
    ) -> None:
        object.__setattr__(self, "shape", tuple(shape))
        object.__setattr__(self, "dtype", np.dtype(dtype))
        object.__setattr__(self, "quantization", quantization)

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        """The shape, where no dimension is open."""
        shape = tuple(size for size in self.shape if isinstance(size, int))
        if shape != self.shape:
            raise InputError(f"expected a size for every dimension, got {self.shape}")
        return shape

    @property
    def nbytes(self) -> int:
        return math.prod(self.fixed_shape) * self.dtype.itemsize

    def quantize(self, x: ArrayLike) -> Array:
        """Real values as this tensor stores them: scaled, rounded half to even and saturated."""
        if self.quantization is not None:
            return self.quantization.quantize(np.asarray(x), self.dtype)
        if self.dtype.kind != "f":
            raise InputError(f"this {self.dtype} tensor has no scale to quantize with: pass it integers")
        return np.asarray(x, self.dtype)

    def dequantize(self, q: ArrayLike) -> Array:
        """The real values that stored values stand for; unchanged where the tensor is not quantized."""
        return np.asarray(q) if self.quantization is None else self.quantization.dequantize(np.asarray(q))
