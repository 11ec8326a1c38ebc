"""Inverse and hyperbolic functions, from the primitives. Each keeps its relative accuracy near 0."""

import math

from aio_armnn.expressions.expr import Expr, where

_SERIES_TERMS = {4: 5, 8: 11}  # by the width of the float
_HUGE = 1e9  # beyond it, 1 is lost beside the square


def _is_negative(x: Expr) -> Expr:
    """True for -0.0, too."""
    return (x < 0) | (1 / x < 0)


def _signed(magnitude: Expr, like: Expr) -> Expr:
    return where(_is_negative(like), -magnitude, magnitude)


def _hypotenuse(x: Expr) -> Expr:
    return (1 + x * x).math("sqrt")


def log1p(x: Expr) -> Expr:
    """The quotient makes up for the rounding of `1 + x`."""
    whole = 1 + x
    return where(whole.equals(1) | whole.equals(math.inf), x, whole.math("log") * (x / (whole - 1)))


def expm1(x: Expr) -> Expr:
    return (x * 0.5).math("tanh") * (x.math("exp") + 1)


def _small_atan(x: Expr) -> Expr:
    """For 0 to 1. Halving the angle twice brings it to where Taylor's series is short."""
    for _ in range(2):
        x = x / (1 + _hypotenuse(x))
    series = x.like(0)
    for term in reversed(range(_SERIES_TERMS[x.dtype.itemsize])):
        series = 1 / (2 * term + 1) - series * x * x
    return x * series * 4


def atan2(y: Expr, x: Expr) -> Expr:
    rise, run = abs(y), abs(x)
    slope = where(rise.equals(run), (rise > 0).cast(x.dtype), rise.minimum(run) / rise.maximum(run))
    angle = _small_atan(slope)
    angle = where(rise > run, math.pi / 2 - angle, angle)
    return _signed(where(_is_negative(x), math.pi - angle, angle), y)


def atan(x: Expr) -> Expr:
    size = abs(x)
    angle = _small_atan(size.minimum(1 / size))
    return _signed(where(size > 1, math.pi / 2 - angle, angle), x)


def _other_side(x: Expr) -> Expr:
    return ((1 - x) * (1 + x)).math("sqrt")


def asin(x: Expr) -> Expr:
    return atan2(x, _other_side(x))


def acos(x: Expr) -> Expr:
    return atan2(_other_side(x), x)


def tan(x: Expr) -> Expr:
    return x.math("sin") / x.math("cos")


def cosh(x: Expr) -> Expr:
    root = (abs(x) * 0.5).math("exp")  # the exponential itself overflows before the result does
    return root * 0.5 * root + 0.5 / (root * root)


def sinh(x: Expr) -> Expr:
    return x.math("tanh") * cosh(x)


def asinh(x: Expr) -> Expr:
    size = abs(x)
    near = log1p(size + size * size / (1 + _hypotenuse(size)))
    return _signed(where(size > _HUGE, size.math("log") + math.log(2), near), x)


def acosh(x: Expr) -> Expr:
    near = log1p(x - 1 + (x - 1).math("sqrt") * (x + 1).math("sqrt"))
    return where(x > _HUGE, x.math("log") + math.log(2), near)


def atanh(x: Expr) -> Expr:
    size = abs(x)
    return _signed(log1p(size * 2 / (1 - size)) * 0.5, x)
