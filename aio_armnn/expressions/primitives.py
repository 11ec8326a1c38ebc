"""What each primitive means, in NumPy. Every other rendering is tested against this one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from aio_armnn.expressions.expr import Rounding
from aio_armnn.tensor import FLOAT64, Array, DType

# Devices round these in their own ways, so a quantized layer tabulates them instead.
INEXACT = frozenset({"div", "sqrt", "exp", "log", "sin", "cos", "tanh", "erf", "pow"})


def _divide(a: Array, b: Array) -> Any:
    """Integers divide towards zero, and give 0 where the divisor is 0."""
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _cast(x: Array, dtype: DType) -> Array:
    """Floats truncate to integers and saturate, with NaN as 0. Integers wrap."""
    if x.dtype.kind != "f" or dtype.kind not in "iu":
        return x.astype(dtype)
    limits = np.iinfo(dtype)
    wide = np.fmax(np.nan_to_num(x.astype(FLOAT64)), limits.min)
    return np.where(wide >= limits.max, dtype.type(limits.max), wide.astype(dtype))


def _quantize(x: Array, dtype: DType, rounding: Rounding) -> Array:
    """NaN becomes the lowest value."""
    return np.asarray(np.fmin(np.fmax(np.rint(x) + rounding.zero_point, rounding.low), rounding.high), dtype)


_PLAIN: dict[str, Callable[..., Any]] = {
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": _divide,
    "rem": np.fmod,  # 0 where an integer divisor is 0
    "pow": np.power,
    "min": np.minimum,  # NaN wins
    "max": np.maximum,
    "neg": np.negative,
    "abs": np.abs,
    "sqrt": np.sqrt,
    "floor": np.floor,
    "ceil": np.ceil,
    "round": np.rint,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "erf": np.vectorize(math.erf, otypes=[float]),
    "eq": np.equal,
    "lt": np.less,
    "le": np.less_equal,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
    "shl": np.left_shift,  # a count outside the width shifts everything out
    "shr": np.right_shift,
    "select": np.where,
}


def compute(op: str, dtype: DType, detail: Any, args: list[Array]) -> Array:
    match op:
        case "const":
            return np.asarray(detail.values[0])
        case "cast":
            return _cast(args[0], dtype)
        case "lookup":
            return np.asarray(detail.values[args[0]])
        case "quantize":
            return _quantize(args[0], dtype, detail)
    return np.asarray(_PLAIN[op](*args), dtype)
