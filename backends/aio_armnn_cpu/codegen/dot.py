"""The multiply-add instructions. Each lane of a sum takes the products of `group` neighbouring values.

All are exact for integers: x86's quicker `pmaddubsw` saturates, so it is not among them.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from aio_armnn.dims import Dim
from aio_armnn.native import Pointer, Value
from aio_armnn.tensor import FLOAT32, INT8, INT16, INT32, INT64, UINT8, Array, DType
from aio_armnn_cpu.buffers import Storage
from aio_armnn_cpu.codegen import bfloat16
from aio_armnn_cpu.target import Target


@dataclass(frozen=True)
class Dot:
    data: DType
    weights: DType
    total: DType
    group: int = 1
    instruction: str | None = None
    accumulates: bool = True  # or else the products need a register and an addition of their own
    matrix: str | None = None  # the same on the matrix unit

    def __call__(self, total: Value, data: Value, weights: Value) -> Value:
        if self.data == bfloat16.BITS:
            return bfloat16.dot(total, data, weights)
        if self.total.kind == "f":
            return data.intrinsic("fmuladd", weights, total)
        if self.instruction is None:
            return total + data.cast(self.total) * weights.cast(self.total)
        if self.weights.itemsize < self.data.itemsize:
            weights = weights.cast(self.data)
        if self.data == INT8:  # only the last operand of `sdot` may be a lane of a register
            data, weights = weights, data
        if self.accumulates:
            return total.function.call(self.instruction, total.type, total, data, weights)
        return total.function.pin(total + total.function.call(self.instruction, total.type, data, weights))

    def pack(self, weights: Array) -> Array:
        return (
            bfloat16.pack(weights)
            if self.weights == bfloat16.BITS
            else weights.astype(self.weights, copy=False)
        )

    def lanes(self, target: Target) -> int:
        return target.vector_bytes // self.total.itemsize

    def groups_a_load(self, target: Target, groups: Dim) -> int:
        """NEON multiplies by any lane of a register, so one load serves several of a run of `groups`."""
        most = target.vector_bytes // (self.group * self.data.itemsize)
        return math.gcd(most, groups) if target.is_neon and isinstance(groups, int) else 1

    def broadcast(self, data: Pointer, lanes: int, number: int = 0, together: int = 1) -> Value:
        """Group `number` of `data` in every lane, from a load of `together` groups."""
        groups = data if self.group == 1 else data.view(INT32)
        if together == 1:
            return groups[number].splat(lanes).view(self.data)
        loaded = (groups + number // together * together).load(together)
        return loaded.shuffle([number % together] * lanes).view(self.data)

    def storage(self, dtype: DType, zero: int) -> Storage:
        """How an input of this type and zero point is stored for the instruction."""
        if self.total.kind == "f":
            return Storage(self.data)
        # Less its zero point, a value needs one more bit. Sums of 64-bit ones wrap in any case.
        tight = self.data.itemsize == dtype.itemsize < 8
        shift = int(np.iinfo(self.data).min - np.iinfo(dtype).min) if tight else -zero
        return Storage(self.data, shift, fill=zero + shift)


def for_floats(dtype: DType = FLOAT32) -> Dot:
    return Dot(dtype, dtype, dtype)


def for_fast_math(target: Target) -> Dot | None:
    if not (target.fast_math and target.has("avx512bf16")):
        return None
    return Dot(
        bfloat16.BITS, bfloat16.BITS, FLOAT32, 2, matrix="tdpbf16ps" if target.has("amx-bf16") else None
    )


def for_bytes(target: Target) -> Dot | None:
    bits = 8 * target.vector_bytes
    if target.has("avx512vnni", "avxvnni"):
        matrix = "tdpbusd" if target.has("amx-int8") else None
        return Dot(UINT8, INT8, INT32, 4, f"llvm.x86.avx512.vpdpbusd.{bits}", matrix=matrix)
    if target.has("dotprod"):
        return Dot(INT8, INT8, INT32, 4, "llvm.aarch64.neon.sdot.v4i32.v16i8")
    return None


def for_words(target: Target) -> Dot:
    bits = 8 * target.vector_bytes
    if target.has("avx512vnni", "avxvnni"):
        return Dot(INT16, INT16, INT32, 2, f"llvm.x86.avx512.vpdpwssd.{bits}")
    if target.is_avx:
        name = "llvm.x86.avx2.pmadd.wd" if bits == 256 else "llvm.x86.avx512.pmaddw.d.512"
        return Dot(INT16, INT16, INT32, 2, name, accumulates=False)
    return Dot(INT16, INT16, INT32, accumulates=not target.machine.is_x86)


def choose(target: Target, dtype: DType, weights: Array, may_centre: bool) -> Dot:
    """For inputs of `dtype`, and weights less their zero point as (outputs, products).

    With `may_centre`, weights that span no more than a byte's range count as bytes.
    """
    if dtype.kind == "f":
        return for_floats(dtype)
    low, high = int(weights.min(initial=0)), int(weights.max(initial=0))
    bytewise = high - low < 256 if may_centre else low >= -128 and high < 128
    if dtype.itemsize == 1 and bytewise and (dot := for_bytes(target)):
        return dot
    # 8-bit inputs have an int32 result, which may wrap on the way. Wider ones must never overflow.
    small = dtype == INT16 and int(np.abs(weights).sum(axis=1).max(initial=0)) < 2**16
    if (dtype.itemsize == 1 or small) and low >= -(2**15) and high < 2**15:
        return for_words(target)
    return Dot(INT64, INT64, INT64)
