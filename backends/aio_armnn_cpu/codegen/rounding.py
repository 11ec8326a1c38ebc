"""Small integers between a formula and memory, with as few conversions as possible.

A value of 8 or 16 bits is either about to be widened or about to be stored, in some shifted form. These
classes put off the work until that is known.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aio_armnn.expressions import Rounding
from aio_armnn.native import Type, Value
from aio_armnn.native.values import concat
from aio_armnn.tensor import INT16, INT32, DType
from aio_armnn_cpu.buffers import Storage
from aio_armnn_cpu.target import Target

_MAGIC = np.float32(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits


@dataclass(frozen=True)
class Narrow(ABC):
    dtype: DType

    @abstractmethod
    def widened(self) -> Value:
        """As int32, unless its own type is as wide."""

    @abstractmethod
    def stored(self, storage: Storage, order: Sequence[int]) -> Value:
        """As memory holds it. Lane `i` goes to position `order[i]`."""

    def plain(self) -> Value:
        return self.widened().cast(self.dtype)


@dataclass(frozen=True)
class Shifted(Narrow):
    """`value` is the number plus `shift`."""

    value: Value
    shift: int = 0

    def widened(self) -> Value:
        return self.value.cast(INT32 if self.dtype.itemsize < 4 else self.dtype) - self.shift

    def stored(self, storage: Storage, order: Sequence[int]) -> Value:
        return in_order(self.value.cast(storage.dtype) + (storage.shift - self.shift), order)


@dataclass(frozen=True)
class Rounded(Narrow):
    """The result of a `quantize` step. `bounded` says that `steps` is finite and fits int32."""

    steps: Value
    rounding: Rounding
    bounded: bool
    target: Target

    @property
    def _is_native(self) -> bool:
        """Whether the target has instructions that round, and that narrow with saturation."""
        return self.target.is_avx or self.target.is_neon

    def _nearest(self, steps: Value) -> Value:
        """On AVX, NaN and what is out of range become the lowest int32. NEON saturates, and NaN gives 0."""
        if not self._is_native:
            return (steps + float(_MAGIC)).view(INT32) - int(_MAGIC.view(INT32))
        lanes, f = self.target.lanes, steps.function
        result, whole = Type(INT32, lanes), steps.resized(_multiple(steps.lanes, lanes))

        def convert(part: Value) -> Value:
            if self.target.is_neon:
                return f.call("llvm.aarch64.neon.fcvtns.v4i32.v4f32", result, part)
            if lanes == 8:
                return f.call("llvm.x86.avx.cvt.ps2dq.256", result, part)
            unmasked, current_mode = f.constant(-1, Type(INT16)), f.constant(4, Type(INT32))
            arguments = part, f.constant(0, result), unmasked, current_mode
            return f.call("llvm.x86.avx512.mask.cvtps2dq.512", result, *arguments)

        return concat([convert(part) for part in whole.split(lanes)]).resized(steps.lanes)

    def widened(self) -> Value:
        zero, low, high = self.rounding
        return self._nearest(self.steps.maximum(low - zero).minimum(high - zero)) + zero

    def stored(self, storage: Storage, order: Sequence[int]) -> Value:
        if not self._is_native or self.dtype.itemsize > 1:
            return in_order((self.widened() + storage.shift).cast(storage.dtype), order)
        zero, low, high = (number + storage.shift for number in self.rounding)
        steps = self.steps
        if not self.bounded:  # each target's conversion takes care of the other end
            is_neon = self.target.is_neon
            steps = steps.maximum(low - zero) if is_neon else steps.like(high - zero).minimum(steps)
        value, places = self._pack(self._nearest(steps), order, INT16)
        value = value.intrinsic("sadd.sat", zero) if zero else value
        if storage.dtype != INT16:
            value, places = self._pack(value, places, storage.dtype)
        limits = np.iinfo(storage.dtype)
        value = value.maximum(low) if low > limits.min else value
        value = value.minimum(high) if high < limits.max else value
        return in_order(value, places)

    def _pack(self, value: Value, order: Sequence[int], dtype: DType) -> tuple[Value, list[int]]:
        """Halve the width with saturation. x86's instruction mixes lanes, so the order changes too."""
        size = value.dtype.itemsize
        lanes = self.target.vector_bytes // size
        if self.target.is_neon:
            half = Type(dtype, lanes)
            name = f"llvm.aarch64.neon.{'sqxtn' if dtype.kind == 'i' else 'sqxtun'}.{half.suffix}"
            parts = value.resized(_multiple(value.lanes, lanes)).split(lanes)
            halves = [value.function.call(name, half, part) for part in parts]
            return concat(halves).resized(value.lanes), list(order)
        name = f"pack{'ss' if dtype.kind == 'i' else 'us'}{'dw' if size == 4 else 'wb'}"
        name = f"llvm.x86.avx2.{name}" if self.target.vector_bytes == 32 else f"llvm.x86.avx512.{name}.512"
        parts = value.resized(_multiple(value.lanes, 2 * lanes)).split(lanes)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        packed = concat([value.function.call(name, Type(dtype, 2 * lanes), *pair) for pair in pairs])
        return packed, _packed_order([*order, *[-1] * (packed.lanes - len(order))], size, self.target)


def _multiple(count: int, unit: int) -> int:
    return math.ceil(count / unit) * unit


def _packed_order(order: Sequence[int], size: int, target: Target) -> list[int]:
    """Packing takes 16 bytes from each of two vectors in turn."""
    blocks = np.reshape(order, (-1, 2, target.vector_bytes // 16, 16 // size))
    packed: list[int] = blocks.swapaxes(1, 2).ravel().tolist()
    return packed


def free_order(lanes: int, storage: Storage, target: Target) -> list[int]:
    """The order of 32-bit lanes that packing into `storage` turns into 0, 1, 2... with no shuffle."""
    order = list(range(lanes))
    for size in (4, 2):
        if target.is_avx and size > storage.dtype.itemsize and lanes * size % (2 * target.vector_bytes) == 0:
            order = _packed_order(order, size, target)
    inverse: list[int] = np.argsort(order).tolist()
    return inverse


def in_order(value: Value, order: Sequence[int]) -> Value:
    """Move lane `i` to position `order[i]`, and drop those marked -1."""
    return value.shuffle(sorted((i for i, place in enumerate(order) if place >= 0), key=order.__getitem__))
