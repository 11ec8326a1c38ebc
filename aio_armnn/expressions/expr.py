"""Symbolic scalars: what a formula is written with.

Nothing is promoted: both sides of an operation have one type, and a Python number takes the other
side's. `primitives.py` defines what each operation means.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from aio_armnn.errors import ModelError
from aio_armnn.tensor import BOOL, FLOAT32, Array, DType

Operand: TypeAlias = "Expr | float"


class Rounding(NamedTuple):
    """The last step of a quantized layer: round half to even, add `zero_point`, clamp to `low..high`."""

    zero_point: int
    low: int
    high: int


@dataclass(frozen=True)
class Table:
    """Constant values, compared by their bits, so that NaN equals itself and -0.0 is not 0.0."""

    data: bytes
    dtype: DType

    @staticmethod
    def of(values: Array) -> Table:
        return Table(values.tobytes(), values.dtype)

    @property
    def values(self) -> Array:
        return np.frombuffer(self.data, self.dtype)


@dataclass(frozen=True, eq=False, repr=False)
class Expr:
    op: str
    args: tuple[Expr, ...]
    dtype: DType
    detail: Any = None

    def apply(self, op: str, *others: Operand, kinds: str = "fiu", dtype: DType | None = None) -> Expr:
        """A primitive of this value and `others`, defined for the NumPy type `kinds`."""
        args = (self, *(self.like(other) for other in others))
        if self.dtype.kind not in kinds:
            raise ModelError(f"{op} is not defined for {self.dtype}: cast the operand first")
        return Expr(op, args, self.dtype if dtype is None else dtype)

    def like(self, value: Operand) -> Expr:
        if not isinstance(value, Expr):
            return constant(value, self.dtype)
        if value.dtype != self.dtype:
            raise ModelError(f"expected operands of one type, got {self.dtype} and {value.dtype}: cast one")
        return value

    def __add__(self, other: Operand) -> Expr:
        return self.apply("add", other)

    def __sub__(self, other: Operand) -> Expr:
        return self.apply("sub", other)

    def __mul__(self, other: Operand) -> Expr:
        return self.apply("mul", other)

    def __truediv__(self, other: Operand) -> Expr:
        """Integers divide towards zero."""
        return self.apply("div", other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __rtruediv__(self, other: float) -> Expr:
        return self.like(other) / self

    def __pow__(self, other: Operand) -> Expr:
        return self.apply("pow", other, kinds="f")

    def __neg__(self) -> Expr:
        return self.apply("neg")

    def __abs__(self) -> Expr:
        return self.apply("abs")

    def __and__(self, other: Operand) -> Expr:
        return self.apply("and", other, kinds="biu")

    def __or__(self, other: Operand) -> Expr:
        return self.apply("or", other, kinds="biu")

    def __xor__(self, other: Operand) -> Expr:
        return self.apply("xor", other, kinds="biu")

    def __invert__(self) -> Expr:
        return self ^ int(np.invert(np.zeros((), self.dtype)))

    def __lshift__(self, other: Operand) -> Expr:
        return self.apply("shl", other, kinds="iu")

    def __rshift__(self, other: Operand) -> Expr:
        return self.apply("shr", other, kinds="iu")

    def __lt__(self, other: Operand) -> Expr:
        return self.apply("lt", other, dtype=BOOL)

    def __le__(self, other: Operand) -> Expr:
        return self.apply("le", other, dtype=BOOL)

    def __gt__(self, other: Operand) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Expr:
        return self.like(other) <= self

    def __bool__(self) -> bool:
        raise ModelError("a formula cannot branch with `if`, `and` or `or`: use where(), & and |")

    def equals(self, other: Operand) -> Expr:
        return self.apply("eq", other, kinds="bfiu", dtype=BOOL)

    def remainder(self, other: Operand) -> Expr:
        """With the sign of the dividend, as in C."""
        return self.apply("rem", other)

    def maximum(self, other: Operand) -> Expr:
        return self.apply("max", other)

    def minimum(self, other: Operand) -> Expr:
        return self.apply("min", other)

    def clip(self, low: float, high: float) -> Expr:
        floor = self if low == -np.inf else self.maximum(low)
        return floor if high == np.inf else floor.minimum(high)

    def math(self, name: str) -> Expr:
        """A primitive of one float: sqrt, floor, ceil, round, exp, log, sin, cos, tanh or erf."""
        return self.apply(name, kinds="f")

    def cast(self, dtype: DTypeLike) -> Expr:
        return self if np.dtype(dtype) == self.dtype else Expr("cast", (self,), np.dtype(dtype))

    def lookup(self, table: Array) -> Expr:
        """`table[self]`, for a uint8 index into 256 entries, which cannot be out of range."""
        if self.dtype != np.uint8 or table.shape != (256,):
            raise ModelError(f"expected uint8 and a table of 256, got {self.dtype} and {table.shape}")
        return Expr("lookup", (self,), table.dtype, Table.of(table))

    def quantize(self, dtype: DType, rounding: Rounding) -> Expr:
        """From float32 steps to an integer of 8 or 16 bits."""
        if self.dtype != FLOAT32 or dtype.kind not in "iu" or dtype.itemsize > 2:
            raise ModelError(f"expected to quantize float32 to 8 or 16 bits, got {self.dtype} to {dtype}")
        return Expr("quantize", (self,), dtype, rounding)


def constant(value: float, dtype: DTypeLike) -> Expr:
    with np.errstate(all="ignore"):
        stored = np.asarray(value).astype(dtype)
    if stored.dtype.kind != "f" and stored != value:
        raise ModelError(f"{value} does not fit {stored.dtype}: cast the other operand first")
    return Expr("const", (), stored.dtype, Table.of(stored))


def where(condition: Expr, yes: Operand, no: Operand) -> Expr:
    """`yes` where the condition holds and `no` elsewhere; float32 if both are Python numbers."""
    model = next((side for side in (yes, no) if isinstance(side, Expr)), constant(0, FLOAT32))
    return Expr("select", (condition.cast(BOOL), model.like(yes), model.like(no)), model.dtype)
