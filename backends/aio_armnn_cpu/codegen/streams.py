"""Reading and writing tensors from a kernel, and the epilogue through which every result passes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import Expr, Formula
from aio_armnn.native import Index, Pointer, Value
from aio_armnn.native.values import concat, even_lanes
from aio_armnn.tensor import FLOAT32, DType
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen import bfloat16
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.render import Rendered, render
from aio_armnn_cpu.codegen.rounding import Narrow, Shifted, in_order


class Place(NamedTuple):
    """Consecutive elements of row `row + below`, from `column` on."""

    row: Index
    column: Index
    lanes: int
    below: Index = 0
    span: Dim | None = None  # `row` and `row + below` are in one group of this many rows


class Stream:
    """A buffer as a matrix: the axes before `split` count its rows, and the others its columns."""

    def __init__(self, k: Kernel, buffer: Buffer, split: int) -> None:
        self._k, self.buffer = k, buffer
        self._start = k.pointer(buffer)
        self._rows = buffer.shape[:split], buffer.strides[:split]
        self._columns = buffer.shape[split:], buffer.strides[split:]
        columns = merged(*self._columns) or [(1, 1)]
        self._step = columns[0][1] if len(columns) == 1 else None
        self._row_axes = merged(*self._rows) or [(1, 0)]
        self.same_rows = all(stride == 0 for _, stride in self._row_axes)

    def row(self, row: Index, below: Index = 0, span: Dim | None = None) -> Pointer:
        size, stride = self._row_axes[-1]
        if len(self._row_axes) == 1 or (span is not None and size % span == 0):
            return self._start + self._k.offset(row, *self._rows) + below * self._k.size(stride)
        return self._start + self._k.offset(row + below, *self._rows)

    def _pointers(self, place: Place, count: int) -> list[Pointer]:
        row = self.row(place.row, place.below, place.span)
        return [row + self._k.offset(place.column + lane, *self._columns) for lane in range(count)]

    def read(self, place: Place) -> Value:
        """The stored values."""
        step, lanes = self._step, place.lanes
        if step == 0:
            return self._pointers(place, 1)[0].load().splat(lanes)
        if isinstance(step, int) and abs(step) <= 4:
            reach = (lanes - 1) * abs(step)
            first = reach if step < 0 else 0
            wide = (self._pointers(place, 1)[0] + -first).load(reach + 1)
            return wide.shuffle([first + lane * step for lane in range(lanes)])
        return self._k.vector([pointer.load() for pointer in self._pointers(place, lanes)])

    def write(self, place: Place, stored: Value) -> None:
        if self._step == 1:
            # LLVM 22 can pick the wrong lanes when it joins the stores of neighbouring parts of a vector.
            self._pointers(place, 1)[0].store(stored, alone=True)
        else:
            for lane, pointer in enumerate(self._pointers(place, place.lanes)):
                pointer.store(stored.lane(lane))

    def decoded(self, stored: Value) -> Rendered:
        storage = self.buffer.storage
        if self.buffer.dtype == FLOAT32 and storage.dtype == bfloat16.BITS:
            return bfloat16.widen(stored)
        same = storage.dtype == self.buffer.dtype and not storage.shift
        return stored if same else Shifted(self.buffer.dtype, stored, storage.shift)

    def load(self, place: Place) -> Rendered:
        return self.decoded(self.read(place))


@dataclass(frozen=True)
class Result:
    """What becomes of a kernel's values: a formula, its further operands, and the buffer to store in."""

    formula: Formula
    operands: tuple[Buffer, ...]
    output: Buffer

    @staticmethod
    def of(formula: Formula, operands: Sequence[Buffer], output: Buffer) -> Result:
        return Result(formula, tuple(operand.broadcast(output.shape) for operand in operands), output)

    @staticmethod
    def plain(output: Buffer) -> Result:
        return Result(Formula.identity(output.dtype), (), output)

    @property
    def buffers(self) -> tuple[Buffer, ...]:
        return (*self.operands, self.output)

    def after(self, function: Callable[..., Expr], dtype: DType, operands: Sequence[Buffer] = ()) -> Result:
        """For values of `dtype` that first pass through `function(value, *operands)`."""
        count = 1 + len(operands)
        types = (dtype, *(operand.dtype for operand in operands), *self.formula.parameters[1:])
        formula = Formula.trace(lambda *args: self.formula(function(*args[:count]), *args[count:]), *types)
        return Result.of(formula, (*operands, *self.operands), self.output)

    def transpose(self, axes: tuple[int, ...]) -> Result:
        operands = tuple(operand.transpose(axes) for operand in self.operands)
        return replace(self, operands=operands, output=self.output.transpose(axes))

    @property
    def rounds(self) -> bool:
        """Whether the formula ends by quantizing."""
        return bool(self.formula.steps) and self.formula.steps[-1].op == "quantize"

    def width(self, lanes: int) -> int:
        """How many values fill a vector of the output, given those that fill one of 32 bits."""
        return lanes * max(4 // self.output.storage.dtype.itemsize, 1)

    @property
    def cost(self) -> Dim:
        """In instructions, for all the values, if each took a vector to itself."""
        slow = sum(
            12 for step in self.formula.steps if step.op in ("exp", "log", "tanh", "erf", "div", "lookup")
        )
        return dims.product(self.output.shape) * (len(self.formula.steps) + len(self.operands) + slow + 2)


class Epilogue:
    def __init__(self, k: Kernel, result: Result, split: int, limit: float = math.inf) -> None:
        """`limit` bounds the size of the values that will come."""
        self._k, self._formula = k, result.formula
        self._operands = [Stream(k, operand, split) for operand in result.operands]
        self._output = Stream(k, result.output, split)
        self._limits = [limit, *map(_largest, result.operands)]

    def shared(self, places: Sequence[Place], order: Sequence[int]) -> dict[int, Value]:
        """The operands that all rows have in common, for `finish`. LLVM cannot keep them across stores."""
        return {n: self._read(s, places, order) for n, s in enumerate(self._operands) if s.same_rows}

    @staticmethod
    def _read(stream: Stream, places: Sequence[Place], order: Sequence[int]) -> Value:
        return concat([stream.read(place) for place in places]).shuffle([max(lane, 0) for lane in order])

    def finish(
        self,
        value: Rendered | None,
        places: Sequence[Place],
        order: Sequence[int] | None = None,
        shared: dict[int, Value] | None = None,
    ) -> None:
        """Store values for `places`. Lane `i` is element `order[i]` of them, or is padding if that is -1.

        Without a value, the formula reads its operands only.
        """
        order = range(sum(place.lanes for place in places)) if order is None else order
        if not isinstance(value, Narrow) and len(order) % self._k.target.lanes and not shared:
            order = [*order, *[-1] * (even_lanes(len(order)) - len(order))]
            value = None if value is None else value.resized(len(order))
        arguments = [] if value is None else [value]
        for number, stream in enumerate(self._operands):
            known = (shared or {}).get(number)
            arguments.append(stream.decoded(self._read(stream, places, order) if known is None else known))
        result = render(self._k, self._formula, arguments, len(order), self._limits[value is None :])
        buffer = self._output.buffer
        if isinstance(result, Value) and (buffer.dtype, buffer.storage.dtype) == (FLOAT32, bfloat16.BITS):
            result = bfloat16.narrow(result)
        elif not isinstance(result, Narrow) and (
            buffer.storage.shift or buffer.storage.dtype != buffer.dtype
        ):
            result = Shifted(buffer.dtype, result)
        stored = (
            result.stored(buffer.storage, order) if isinstance(result, Narrow) else in_order(result, order)
        )
        start = 0
        for place in places:
            self._output.write(place, stored.shuffle(range(start, start + place.lanes)))
            start += place.lanes


def _largest(buffer: Buffer) -> float:
    if buffer.value is None or not np.isfinite(buffer.value).all():
        return math.inf
    return float(np.abs(buffer.value.astype(float)).max(initial=0))
