"""bfloat16, the upper half of a float32. With `fast_math` it is how convolutions store what they multiply."""

import numpy as np

from aio_armnn.native import Value
from aio_armnn.tensor import FLOAT32, UINT16, UINT32, Array

BITS = UINT16


def pack(values: Array) -> Array:
    """Rounded to the nearest, with ties to even."""
    bits = np.where(np.isnan(values), np.nan, values).astype(FLOAT32).view(UINT32)
    return np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, BITS)


def narrow(x: Value) -> Value:
    """Only for processors that have the instruction."""
    halves = x.function.emit(x.type, f"fptrunc {x} to <{x.lanes} x bfloat>")
    result = x.type._replace(dtype=BITS)
    return x.function.emit(result, f"bitcast <{x.lanes} x bfloat> {halves.name} to {result}")


def widen(bits: Value) -> Value:
    return (bits.cast(UINT32) << 16).view(FLOAT32)


def dot(total: Value, a: Value, b: Value) -> Value:
    return total.function.emit(
        total.type, f'call {total.type} asm "vdpbf16ps $3, $2, $0", "=v,0,v,v"({total}, {a}, {b})'
    )
