"""The arithmetic that turns stored values into real ones and back, as parts of formulas."""

from typing import TypeAlias

import numpy as np

from aio_armnn.errors import ModelError
from aio_armnn.expressions import Expr, Rounding
from aio_armnn.tensor import FLOAT32, INT32, INT64, DType, Quantization

Activation: TypeAlias = str | tuple[float, float] | None

_BOUNDS = {None: (-np.inf, np.inf), "relu": (0.0, np.inf), "relu6": (0.0, 6.0)}


def bounds(activation: Activation) -> tuple[float, float]:
    """The real range that an activation clamps to."""
    if isinstance(activation, tuple):
        return activation
    if activation not in _BOUNDS:
        raise ModelError(f"expected 'relu', 'relu6' or (low, high), got {activation!r}: use net.elementwise")
    return _BOUNDS[activation]


def centred(stored: Expr, zero_point: Expr | int) -> Expr:
    """Steps from the zero point, as float32."""
    wide = stored if stored.dtype.kind == "f" else stored.cast(INT32 if stored.dtype.itemsize < 4 else INT64)
    if isinstance(zero_point, Expr):
        return (wide - zero_point.cast(wide.dtype)).cast(FLOAT32)
    return (wide - zero_point if zero_point else wide).cast(FLOAT32)


def rounded(steps: Expr, quantization: Quantization, dtype: DType, activation: Activation = None) -> Expr:
    """Store a number of output steps. The activation narrows the range that it saturates to."""
    low, high = quantization.quantize(np.array(bounds(activation)), dtype).tolist()
    return steps.quantize(dtype, Rounding(quantization.zero_point, low, high))


def ratio(scale: float, output_scale: float) -> float:
    return float(np.float32(scale) / np.float32(output_scale))
