"""Tables in place of the functions that devices round in their own ways, so that all give the same bits."""

import numpy as np

from aio_armnn.expressions.expr import Expr
from aio_armnn.expressions.formula import Formula
from aio_armnn.tensor import FLOAT32, FLOAT64, INT32, UINT8, Array

_MOST_ERROR = 0.25  # in steps of the result, before it is rounded


def needs_table(formula: Formula) -> bool:
    """Whether this is an inexact function of one byte, or from two bytes in all to an integer."""
    if formula.exact or any(dtype.kind not in "iu" for dtype in formula.parameters):
        return False
    width = sum(dtype.itemsize for dtype in formula.parameters)
    return width == 1 or (width == 2 and formula.dtype.kind != "f")


def full_table(formula: Formula) -> Array:
    """The result for all arguments, in the order of their bits."""
    ranges = [np.arange(256**dtype.itemsize).astype(dtype) for dtype in formula.parameters]
    return formula.compute(*np.meshgrid(*ranges, indexing="ij", sparse=True)).ravel()


def place_in_table(first: Expr, second: Expr | None = None) -> Expr:
    """Where `full_table` has the result for these arguments."""
    place = first.cast(f"u{first.dtype.itemsize}").cast(INT32)
    return place if second is None else place * 256 + place_in_table(second)


def as_lookup(formula: Formula) -> Formula | None:
    """The same function from tables of 256 entries, if they are enough."""
    if len(formula.parameters) > 1:
        return None
    if formula.parameters[0].itemsize == 1:
        return Formula.trace(lambda x: x.cast(UINT8).lookup(full_table(formula)), *formula.parameters)
    *earlier, last = formula.steps
    if last.op != "quantize":
        return None
    # One parabola in the low byte for each value of the high byte.
    steps = full_table(Formula(formula.parameters, tuple(earlier), last.args[0])).reshape(256, 256).T
    if not np.isfinite(steps).all():
        return None
    powers = np.vander(np.arange(256, dtype=FLOAT64), 3)
    factors = np.linalg.lstsq(powers, steps)[0]
    zero, low, high = last.detail
    fitted, wanted = (np.clip(values + zero, low, high) for values in (powers @ factors, steps))
    if np.abs(fitted - wanted).max() > _MOST_ERROR:
        return None

    def parabolas(x: Expr) -> Expr:
        a, b, c = ((x >> 8).cast(UINT8).lookup(column.astype(FLOAT32)) for column in factors)
        offset = (x & 255).cast(FLOAT32)
        return ((a * offset + b) * offset + c).quantize(last.dtype, last.detail)

    return Formula.trace(parabolas, *formula.parameters)
