"""Scalars, vectors and pointers in generated code, with Python's operators.

Instructions are written as LLVM's text directly. `llvmlite.ir` builds objects that it then prints, which
makes it several times slower, and this is on the path of every first load.
"""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

from aio_armnn.tensor import BOOL, INT32, INT64, UINT8, DType

if TYPE_CHECKING:
    from aio_armnn.native.function import Function

_FLOATS = {2: "half", 4: "float", 8: "double"}


class Type(NamedTuple):
    dtype: DType
    lanes: int | None = None  # None for a scalar; a vector may be wider than the machine's

    @property
    def bits(self) -> int:
        return 1 if self.dtype.kind == "b" else 8 * self.dtype.itemsize

    @property
    def suffix(self) -> str:
        """How the names of intrinsics spell the type."""
        return f"{f'v{self.lanes}' if self.lanes else ''}{'f' if self.dtype.kind == 'f' else 'i'}{self.bits}"

    def __str__(self) -> str:
        element = _FLOATS[self.dtype.itemsize] if self.dtype.kind == "f" else f"i{self.bits}"
        return f"<{self.lanes} x {element}>" if self.lanes else element

    def literal(self, number: float) -> str:
        if self.dtype.kind == "f":
            text = "0x" + struct.pack(">d", float(self.dtype.type(number))).hex()
        else:
            text = str(int(number) & 1 if self.dtype.kind == "b" else int(number))
        return f"splat ({Type(self.dtype)} {text})" if self.lanes else text


WORD = Type(INT64)


class Value:
    __slots__ = ("function", "name", "type")

    def __init__(self, function: Function, type: Type, name: str) -> None:
        self.function, self.type, self.name = function, type, name

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def lanes(self) -> int:
        return self.type.lanes or 1

    def like(self, other: Operand) -> Value:
        return other if isinstance(other, Value) else self.function.constant(other, self.type)

    def _pick(self, floating: str, signed: str, unsigned: str | None = None) -> str:
        kind = self.dtype.kind
        return floating if kind == "f" else signed if kind == "i" else unsigned or signed

    def _binary(self, op: str, other: Operand, dtype: DType | None = None) -> Value:
        result = self.type if dtype is None else Type(dtype, self.type.lanes)
        return self.function.emit(result, f"{op} {self}, {self.like(other).name}")

    def _is(self, other: Operand, number: int) -> bool:
        return self.dtype.kind != "f" and isinstance(other, int) and other == number

    def __add__(self, other: Operand) -> Value:
        return self if self._is(other, 0) else self._binary(self._pick("fadd", "add"), other)

    def __sub__(self, other: Operand) -> Value:
        return self if self._is(other, 0) else self._binary(self._pick("fsub", "sub"), other)

    def __mul__(self, other: Operand) -> Value:
        return self if self._is(other, 1) else self._binary(self._pick("fmul", "mul"), other)

    __radd__ = __add__
    __rmul__ = __mul__

    def __rsub__(self, other: float) -> Value:
        return self.like(other) - self

    def __truediv__(self, other: Operand) -> Value:
        """Integers divide towards zero."""
        return self._binary(self._pick("fdiv", "sdiv", "udiv"), other)

    def remainder(self, other: Operand) -> Value:
        return self._binary(self._pick("frem", "srem", "urem"), other)

    def __floordiv__(self, other: Index) -> Value:
        """For indices, which are not negative."""
        return self if self._is(other, 1) else self._binary("udiv", other)

    def __rfloordiv__(self, other: int) -> Value:
        return self.like(other) // self

    def __mod__(self, other: Index) -> Value:
        return self._binary("urem", other)

    def __neg__(self) -> Value:
        return self.function.emit(self.type, f"fneg {self}") if self.dtype.kind == "f" else 0 - self

    def __and__(self, other: Index) -> Value:
        return self._binary("and", other)

    def __or__(self, other: Index) -> Value:
        return self._binary("or", other)

    def __xor__(self, other: Index) -> Value:
        return self._binary("xor", other)

    def __invert__(self) -> Value:
        return self ^ -1

    def __lshift__(self, other: Index) -> Value:
        return self._binary("shl", other)

    def __rshift__(self, other: Index) -> Value:
        return self._binary(self._pick("", "ashr", "lshr"), other)

    def __lt__(self, other: Operand) -> Value:
        return self._binary(self._pick("fcmp olt", "icmp slt", "icmp ult"), other, BOOL)

    def __le__(self, other: Operand) -> Value:
        return self._binary(self._pick("fcmp ole", "icmp sle", "icmp ule"), other, BOOL)

    def __gt__(self, other: Operand) -> Value:
        return self.like(other) < self

    def __ge__(self, other: Operand) -> Value:
        return self.like(other) <= self

    def __bool__(self) -> bool:
        raise TypeError("a generated value is not known while generating: use Function.when")

    def equals(self, other: Operand) -> Value:
        return self._binary(self._pick("fcmp oeq", "icmp eq"), other, BOOL)

    def where(self, yes: Operand, no: Operand) -> Value:
        """Choose by this condition. Two Python numbers are taken as indices."""
        model = next((side for side in (yes, no) if isinstance(side, Value)), self.function.constant(0))
        return self.function.emit(model.type, f"select {self}, {model.like(yes)}, {model.like(no)}")

    def minimum(self, other: Operand) -> Value:
        """`other` wins unless this is less, so a NaN there passes: one instruction on most machines."""
        return (self < other).where(self, other)

    def maximum(self, other: Operand) -> Value:
        return (self > other).where(self, other)

    def intrinsic(self, name: str, *others: Operand) -> Value:
        """One of LLVM's functions whose arguments and result all have this type."""
        return self.function.call(f"llvm.{name}.{self.type.suffix}", self.type, self, *map(self.like, others))

    def reduce(self, name: str) -> Value:
        """All lanes into a scalar, by one of `llvm.vector.reduce.*` that needs no start value."""
        return self.function.call(f"llvm.vector.reduce.{name}.{self.type.suffix}", Type(self.dtype), self)

    def cast(self, dtype: DType) -> Value:
        """Convert as C does."""
        to = Type(dtype, self.type.lanes)
        if dtype == self.dtype:
            return self
        if dtype.kind == "b":
            return ~self.equals(0)
        if dtype.kind == "f":
            op = self._pick("fpext" if to.bits > self.type.bits else "fptrunc", "sitofp", "uitofp")
        elif self.dtype.kind == "f":
            op = "fptosi" if dtype.kind == "i" else "fptoui"
        elif to.bits == self.type.bits:
            return Value(self.function, to, self.name)
        else:
            op = "trunc" if to.bits < self.type.bits else self._pick("", "sext", "zext")
        return self.function.emit(to, f"{op} {self} to {to}")

    def view(self, dtype: DType) -> Value:
        """The same bits as lanes of another type."""
        lanes = self.lanes * self.dtype.itemsize // dtype.itemsize
        to = Type(dtype, lanes if self.type.lanes or lanes > 1 else None)
        return self.function.emit(to, f"bitcast {self} to {to}")

    def shuffle(self, lanes: Sequence[int], other: Value | None = None) -> Value:
        """Pick lanes of this vector followed by `other`. Lane -1 is any."""
        if other is None and list(lanes) == list(range(self.lanes)):
            return self
        mask = ", ".join(f"i32 {lane if lane >= 0 else 'undef'}" for lane in lanes)
        second = f"{self.type} poison" if other is None else other
        text = f"shufflevector {self}, {second}, {Type(INT32, len(lanes))} <{mask}>"
        return self.function.emit(Type(self.dtype, len(lanes)), text)

    def resized(self, lanes: int, *, repeat: bool = True) -> Value:
        """The first lanes, or the vector followed by repeats of itself or else by anything."""
        return self.shuffle([n % self.lanes if repeat or n < self.lanes else -1 for n in range(lanes)])

    def split(self, lanes: int) -> list[Value]:
        return [self.shuffle(range(start, start + lanes)) for start in range(0, self.lanes, lanes)]

    def splat(self, lanes: int) -> Value:
        return self.function.vector([self]).resized(lanes)

    def lane(self, index: int) -> Value:
        return self.function.emit(Type(self.dtype), f"extractelement {self}, i32 {index}")

    def pointer(self, dtype: DType = INT64) -> Pointer:
        """This word as an address."""
        return Pointer(self.function, dtype, self.function.emit(WORD, f"inttoptr {self} to ptr").name)


# An index that is known while generating stays a Python int, so it costs nothing in the kernel.
Index: TypeAlias = int | Value
Operand: TypeAlias = float | Value


def even_lanes(lanes: int) -> int:
    """The next power of two. LLVM compares other lengths, and carries them through branches, lane by lane."""
    return 1 << (lanes - 1).bit_length()


def concat(vectors: Sequence[Value]) -> Value:
    if len(vectors) == 1:
        return vectors[0]
    half = 1 << (len(vectors) - 1).bit_length() - 1
    left, right = concat(vectors[:half]), concat(vectors[half:])
    width = max(left.lanes, right.lanes)
    lanes = [*range(left.lanes), *range(width, width + right.lanes)]
    return left.resized(width).shuffle(lanes, right.resized(width))


class Pointer:
    """An address of elements of one type. Adding an index moves by elements."""

    __slots__ = ("dtype", "function", "name")

    def __init__(self, function: Function, dtype: DType, name: str) -> None:
        self.function, self.dtype, self.name = function, dtype, name

    def __str__(self) -> str:
        return f"ptr {self.name}"

    @property
    def _stored(self) -> DType:
        return UINT8 if self.dtype == BOOL else self.dtype

    def __add__(self, offset: Index) -> Pointer:
        if isinstance(offset, int) and offset == 0:
            return self
        text = f"getelementptr {Type(self._stored)}, {self}, {self.function.word(offset)}"
        return Pointer(self.function, self.dtype, self.function.emit(WORD, text).name)

    def view(self, dtype: DType) -> Pointer:
        return Pointer(self.function, dtype, self.name)

    @property
    def address(self) -> Value:
        return self.function.emit(WORD, f"ptrtoint {self} to i64")

    def load(self, lanes: int | None = None, *, again: bool = False) -> Value:
        """With `again`, LLVM does not keep the value from an earlier load."""
        stored = Type(self._stored, lanes)
        text = f"load {'volatile ' * again}{stored}, {self}, align 1"
        return self.function.emit(stored, text).cast(self.dtype)

    def store(self, value: Operand, *, alone: bool = False) -> None:
        """With `alone`, LLVM does not join this store to its neighbours."""
        given = value if isinstance(value, Value) else self.function.constant(value, Type(self.dtype))
        self.function.write(f"store {'volatile ' * alone}{given.cast(self._stored)}, {self}, align 1")

    def __getitem__(self, offset: Index) -> Value:
        return (self + offset).load()

    def __setitem__(self, offset: Index, value: Operand) -> None:
        (self + offset).store(value)

    def prefetch(self) -> None:
        """Into the second-level cache. Any address is harmless."""
        read, keep, data = (self.function.constant(flag, Type(INT32)) for flag in (0, 2, 1))
        self.function.run("llvm.prefetch.p0", self, read, keep, data)

    # The rest is for words that several threads share.

    def read(self) -> Value:
        return self.function.emit(WORD, f"load atomic i64, {self} acquire, align 8")

    def publish(self, value: Index) -> None:
        self.function.write(f"store atomic {self.function.word(value)}, {self} release, align 8")

    def update(self, op: str, value: Index) -> Value:
        """`op` is "add", "sub" or "xchg". Gives the old value."""
        return self.function.emit(WORD, f"atomicrmw {op} {self}, {self.function.word(value)} seq_cst")

    def replace(self, old: Index, new: Index) -> Value:
        """Compare and swap. Gives whether it did."""
        word = self.function.word
        pair = self.function.emit(WORD, f"cmpxchg {self}, {word(old)}, {word(new)} seq_cst seq_cst")
        return self.function.emit(Type(BOOL), f"extractvalue {{i64, i1}} {pair.name}, 1")
