"""How a kernel reads its operands and stores its results. All fusion of data movement comes down to this."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.expressions import Formula
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import broadcast_strides
from aio_armnn.layers.movement import View
from aio_armnn.tensor import DType
from aio_armnn_gpu.kernels.formulas import evaluate
from aio_armnn_gpu.kernels.source import GROUP, Kernel, c_type, vector_type


class Position:
    """An element of `shape`. Each part is a row-major index over a number of axes, from the first on."""

    def __init__(self, kernel: Kernel, shape: Shape, *parts: tuple[str, int]) -> None:
        self._kernel, self.shape, self._parts = kernel, shape, parts

    def offset(self, view: View) -> str:
        terms = [self._kernel.size(view.offset)] if view.offset != 0 else []
        first = 0
        for index, count in self._parts:
            axes = slice(first, first + count)
            terms += self._terms(index, self.shape[axes], view.strides[axes])
            first += count
        return " + ".join(terms) or "0"

    def coordinate(self, axis: int) -> str:
        return self.offset(View(0, tuple(int(other == axis) for other in range(len(self.shape)))))

    def _terms(self, index: str, shape: Shape, strides: Shape) -> list[str]:
        runs: list[tuple[Dim, Dim]] = []  # axes that follow on from each other need no division between them
        for size, stride in zip(shape, strides, strict=True):
            if runs and runs[-1][1] == size * stride:
                runs[-1] = (runs[-1][0] * size, stride)
            elif size != 1:
                runs.append((size, stride))
        number, terms = self._kernel.size, []
        for place, (size, stride) in enumerate(runs):
            if stride == 0:
                continue
            inner = dims.product(later for later, _ in runs[place + 1 :])
            term = f"(uint)({index})" + (f" / {number(inner)}" if inner != 1 else "")
            term += f" % {number(size)}" if place else ""
            terms.append(f"(int)({term})" + (f" * {number(stride)}" if stride != 1 else ""))
        return terms


class Border(NamedTuple):
    """Outside `ranges`, which are (axis from the end, start, count), the value is the scalar `fill`."""

    ranges: tuple[tuple[int, Dim, Dim], ...]
    fill: Tensor

    def inside(self, kernel: Kernel, position: Position) -> str:
        rank = len(position.shape)
        tests = [
            f"(uint)({position.coordinate(rank + axis)} - {kernel.size(start)}) < {kernel.size(count)}"
            for axis, start, count in self.ranges
        ]
        return " && ".join(tests) or "true"


@dataclass(frozen=True)
class Placed:
    """Values of `shape`, as they lie in `tensor`."""

    tensor: Tensor
    shape: Shape
    view: View
    border: Border | None = None  # when reading, of `shape`; when writing, of `tensor`

    @staticmethod
    def whole(tensor: Tensor) -> Placed:
        return Placed(tensor, tensor.shape, View.at(tensor.shape))

    def read(self, kernel: Kernel, position: Position, dtype: DType | None = None) -> str:
        """The value that broadcasts to `position`."""
        strides = broadcast_strides(self.shape, self.view.strides, position.shape)
        value = kernel.pointer(self.tensor, dtype).load(position.offset(View(self.view.offset, strides)))
        if self.border is None:
            return value
        fill = kernel.pointer(self.border.fill, dtype).load("0")
        return f"({self.border.inside(kernel, position)} ? {value} : {fill})"

    def holds_vectors(self, width: int) -> bool:
        *outer, last = self.view.strides
        return last == 1 and all(dim % width == 0 for dim in (self.view.offset, self.shape[-1], *outer))


@dataclass(frozen=True)
class Sink:
    """What becomes of a kernel's raw results: the epilogue, its further operands and the place to store."""

    epilogue: Formula
    operands: Sequence[Placed]
    target: Placed

    @property
    def shape(self) -> Shape:
        return self.target.shape

    def begin(self, family: str) -> Kernel:
        """A new kernel, whose threads first share the writing of any padding around the results."""
        kernel, tensor, border = Kernel(family), self.target.tensor, self.target.border
        if border is not None:
            bits = np.dtype(f"u{tensor.dtype.itemsize}")
            count = kernel.size(dims.product(tensor.shape))
            # In a large tensor, the step past the end may not fit an int.
            with kernel.block(f"for (long i = group * {GROUP}L + item; i < {count}; i += groups * {GROUP}L)"):
                inside = border.inside(kernel, Position(kernel, tensor.shape, ("i", tensor.rank)))
                fill = kernel.pointer(border.fill, bits).load("0")
                kernel.add(f"if (!({inside})) {kernel.pointer(tensor, bits, writable=True).store('i', fill)}")
        return kernel

    def _result(self, kernel: Kernel, position: Position, raw: Sequence[str]) -> str:
        types = self.epilogue.parameters[len(raw) :]
        operands = [x.read(kernel, position, dtype) for x, dtype in zip(self.operands, types, strict=True)]
        return evaluate(kernel, self.epilogue, [*raw, *operands])

    def store(self, kernel: Kernel, position: Position, *raw: str) -> None:
        """An elementwise layer has no `raw` result."""
        result = self._result(kernel, position, raw)
        output = kernel.pointer(self.target.tensor, self.epilogue.dtype, writable=True)
        kernel.add(output.store(position.offset(self.target.view), result))

    def store_run(self, kernel: Kernel, row: str, column: str, raw: str, width: int, end: str | None) -> None:
        """The vector `raw`, from `column` of the last axis on. With `end`, not from that column on."""

        def position(at: str) -> Position:
            return Position(kernel, self.shape, (row, len(self.shape) - 1), (at, 1))

        if width == 1:
            self.store(kernel, position(column), raw)
            return
        dtype = self.epilogue.dtype
        together = end is None and self.target.holds_vectors(width)
        lanes = ", ".join(f"{raw}.s{lane}" for lane in range(width))
        kernel.add(f"const {c_type(self.epilogue.parameters[0])} raw[] = {{{lanes}}};")
        kernel.add(f"{c_type(dtype)} results[{width}];")
        with kernel.loop("j", width, unroll="ALL"):
            at = position(f"{column} + j")
            if together:
                kernel.add(f"results[j] = {self._result(kernel, at, ['raw[j]'])};")
            else:
                with kernel.block(f"if ({column} + j < {end})") if end else nullcontext():
                    self.store(kernel, at, "raw[j]")
        if together:
            results = ", ".join(f"results[{lane}]" for lane in range(width))
            output = kernel.pointer(self.target.tensor, dtype, writable=True)
            offset = position(column).offset(self.target.view)
            kernel.add(output.store(offset, f"({vector_type(dtype, width)})({results})", width))
