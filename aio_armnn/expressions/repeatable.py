"""Functions of a float32 that only add, multiply and select, and so give the same bits on every device.

Quantized layers use them on sums, which have too many values for a table.
"""

import math

from aio_armnn.expressions.expr import Expr, where


def _split(x: Expr) -> tuple[Expr, Expr, Expr]:
    """`x` as `rest * 4**fours` with `rest` from 1 to 4: `rest`, `fours` and `2**-fours`."""
    x, fours, factor = x.clip(2.0**-64, 2.0**63) * 2.0**64, x.like(-32), x.like(2.0**32)
    for power in (32, 16, 8, 4, 2, 1):
        large = x >= 4.0**power
        x = where(large, x * 4.0**-power, x)
        fours = where(large, fours + power, fours)
        factor = where(large, factor * 2.0**-power, factor)
    return x, fours, factor


def _polynomial(x: Expr, factors: list[float]) -> Expr:
    result = x.like(factors[-1])
    for factor in reversed(factors[:-1]):
        result = result * x + factor
    return result


def _small_rsqrt(x: Expr) -> Expr:
    """For 1 to 4, by Newton's method from a straight line."""
    y = 1.07 - x * 0.152
    for _ in range(4):
        y = y * (1.5 - x * 0.5 * y * y)
    return y


def rsqrt(x: Expr) -> Expr:
    """For 2**-64 to 2**63; other arguments count as the nearer end."""
    rest, _, factor = _split(x)
    return _small_rsqrt(rest) * factor


def log(x: Expr) -> Expr:
    """For the same range as `rsqrt`."""
    x, fours, _ = _split(x)
    # log(x) is 2 atanh((x - 1) / (x + 1)), whose series is short for 1 to 2.
    doubled = x >= 2
    x = where(doubled, x * 0.5, x)
    root = _small_rsqrt(x + 1)
    ratio = (x - 1) * root * root
    rest = ratio * _polynomial(ratio * ratio, [2 / odd for odd in range(1, 14, 2)])
    return (fours * 2 + doubled.cast(x.dtype)) * math.log(2) + rest


def exp(x: Expr) -> Expr:
    """For -44 to 44; other arguments count as the nearer end."""
    x = x.clip(-44, 44)
    twos = (x * (1 / math.log(2))).math("round")
    result = _polynomial(x - twos * math.log(2), [1 / math.factorial(n) for n in range(8)])
    result, twos = result * 2.0**-64, twos + 64
    for power in (64, 32, 16, 8, 4, 2, 1):
        large = twos >= power
        result, twos = where(large, result * 2.0**power, result), where(large, twos - power, twos)
    return result
