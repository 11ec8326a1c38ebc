"""Functions that processors have no vector instruction for. float32 ones are good to about 3e-7."""

import math
from collections.abc import Sequence

import numpy as np

from aio_armnn.native import Type, Value
from aio_armnn.tensor import FLOAT16, FLOAT32, FLOAT64, INT32, UINT16, UINT32
from aio_armnn_cpu.target import Target

_LN2_HIGH = 355 / 512  # few bits, so that its multiples are exact
_MAGIC = 1.5 * 2**23


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """From the constant term up."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = result.intrinsic("fmuladd", x, coefficient)
    return result


def exp(x: Value) -> Value:
    """Results below 2e-38 are 0: subnormal ones are slow on some processors, and masked softmax has many."""
    x = x.like(-87.5).maximum(x.like(88.8).minimum(x))
    shifted = x.intrinsic("fmuladd", 1 / math.log(2), _MAGIC + 126)
    twos = shifted - (_MAGIC + 126)
    rest = twos.intrinsic("fmuladd", _LN2_HIGH - math.log(2), twos.intrinsic("fmuladd", -_LN2_HIGH, x))
    # Twice the series times half the power of two, since the largest power has no float of its own.
    return _polynomial(rest, [2 / math.factorial(n) for n in range(7)]) * (shifted.view(INT32) << 23).view(
        FLOAT32
    )


def log(x: Value) -> Value:
    tiny = x < 2.0**-126
    bits = tiny.where(x * 2.0**23, x).view(INT32)
    twos = (bits - int(np.float32(math.sqrt(0.5)).view(INT32))) >> 23
    mantissa = (bits - (twos << 23)).view(FLOAT32)
    ratio = (mantissa - 1) / (mantissa + 1)
    series = ratio * _polynomial(ratio * ratio, [2 / n for n in (1, 3, 5, 7, 9)])
    result = tiny.where(twos - 23, twos).cast(FLOAT32).intrinsic("fmuladd", math.log(2), series)
    special = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(result, special)


def tanh(x: Value) -> Value:
    size = x.intrinsic("fabs")
    small = x * _polynomial(x * x, [1, -1 / 3, 2 / 15, -17 / 315, 62 / 2835])
    large = 1 - x.like(2) / (exp(size * 2) + 1)
    return (size < 0.25).where(small, large.intrinsic("copysign", x))


def _fit_erf() -> list[float]:
    """erfc(x) = (1 + x * p(x)) ** -16, with p weighted so that the absolute error of erf is even."""
    x = np.linspace(1e-3, 4.2, 400)
    tail = np.array([math.erfc(value) for value in x])
    root = tail ** (-1 / 16)
    fit: list[float] = np.polynomial.polynomial.polyfit(x, (root - 1) / x, 6, w=x * tail / root).tolist()
    return fit


def erf(x: Value) -> Value:
    size = x.like(4.2).minimum(x.intrinsic("fabs"))
    # Kept as the excess over 1, so that small arguments keep their relative precision.
    excess = size * _polynomial(size, _fit_erf())
    for _ in range(4):
        excess = excess * (excess + 2)
    return (excess / (excess + 1)).intrinsic("copysign", x)


def by_lane(name: str, x: Value) -> Value:
    """Through the C library."""
    f = x.function
    return f.vector([f.call(name, Type(x.dtype), x.lane(lane)) for lane in range(x.lanes)])


def _converts_halves(target: Target) -> bool:
    return target.has("f16c", "neon")


def from_half(bits: Value, target: Target) -> Value:
    if _converts_halves(target):
        return bits.view(FLOAT16).cast(FLOAT32)
    wide = bits.cast(UINT32)
    shifted = (wide & 0x7FFF) << 13
    finite = (shifted.view(FLOAT32) * 2.0**112).view(UINT32)
    return ((shifted < 0x7C00 << 13).where(finite, shifted | 0x7F800000) | (wide & 0x8000) << 16).view(
        FLOAT32
    )


def to_half(wide: Value, target: Target) -> Value:
    x = wide.cast(FLOAT32)
    if wide.dtype == FLOAT64:  # rounded to odd, so that rounding twice does no harm
        back = x.cast(FLOAT64)
        above = (back.intrinsic("fabs") > wide.intrinsic("fabs")).cast(UINT32)
        x = (x.view(UINT32) - above | (~back.equals(wide)).cast(UINT32)).view(FLOAT32)
    if _converts_halves(target):
        return x.cast(FLOAT16).view(UINT16)
    size = x.intrinsic("fabs")
    bits = size.view(UINT32)
    normal = (bits - (112 << 23) + 0xFFF + (bits >> 13 & 1)) >> 13
    subnormal = (size + 0.5).view(UINT32) - int(np.float32(0.5).view(UINT32))
    finite = (size < 2.0**-14).where(subnormal, normal.minimum(0x7C00))
    return (size.equals(size).where(finite, 0x7E00) | x.view(UINT32) >> 16 & 0x8000).cast(UINT16)
