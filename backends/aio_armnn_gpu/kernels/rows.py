"""Kernels in which several threads share a row: reductions, softmax and normalisation.

Partial results meet in a fixed order, so the bits are the same in every call.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.graph import Tensor
from aio_armnn.layers import ArgReduce, Normalize, Reduce, Softmax
from aio_armnn.layers.movement import View
from aio_armnn.layers.reduction import lowest
from aio_armnn.tensor import FLOAT16, FLOAT32, INT64, DType
from aio_armnn_gpu.kernels.access import Position, Sink
from aio_armnn_gpu.kernels.formulas import evaluate
from aio_armnn_gpu.kernels.source import GROUP, Kernel, Launch, c_type
from aio_armnn_gpu.kernels.totals import Total, mean, mean_total_type

_STEPS = {"sum": "add", "mean": "add", "prod": "mul", "max": "max", "min": "min"}


def _lanes(length: Dim, contiguous: bool) -> int:
    """How many threads share a row. Where rows lie side by side, neighbouring threads take different ones."""
    wanted = 32 if isinstance(length, Open) else 1 << (length // 8).bit_length()
    return min(wanted, GROUP if contiguous else GROUP // 8)


class _Rows:
    """The values of `x` along `axes`, for each position on the other axes."""

    def __init__(self, kernel: Kernel, x: Tensor, axes: Sequence[int]) -> None:
        self._kernel, self._data = kernel, kernel.pointer(x)
        strides = dims.dense_strides(x.shape)
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(x.shape))
        along = tuple(size if axis in axes else 1 for axis, size in enumerate(x.shape))
        contiguous = not axes or strides[axes[-1]] == 1
        lanes = _lanes(dims.product(along), contiguous)
        self.groups = dims.ceil_div(dims.product(kept), GROUP // lanes)
        self.length, self._lanes = kernel.size(dims.product(along)), kernel.size(lanes)
        count, together = kernel.size(dims.product(kept)), kernel.size(GROUP // lanes)
        self._apart = kernel.size(1 if contiguous else GROUP // lanes)
        place = f"item / {kernel.size(lanes if contiguous else 1)} % {together}"
        kernel.add(f"const int lane = item / {self._apart} % {self._lanes};")
        # A thread beyond the last row repeats it, since all must reach the barriers.
        kernel.add(f"const int wanted = group * {together} + {place}, row = min(wanted, {count} - 1);")
        self.live = f"wanted < {count}"
        self.position = Position(kernel, kept, ("row", x.rank))
        self._start = kernel.let(self.position.offset(View(0, strides)))
        self._step = Position(kernel, along, ("i", x.rank)).offset(View(0, strides))
        self._kind = c_type(x.dtype)

    def each(self) -> Any:
        """A loop over this thread's share of the row."""
        return self._kernel.loop("i", self.length, "lane", self._lanes)

    @property
    def index(self) -> str:
        return f"{self._start} + {self._step}"

    def value(self) -> str:
        return self._kernel.let(self._data.load(self.index), self._kind)

    def fold(self, name: str, op: str, dtype: DType, start: float, term: Callable[[str], str]) -> str:
        """Combine `term` of each value by the primitive `op`. Every thread of the row gets the result."""
        kernel = self._kernel
        shared, own = kernel.local_array(dtype, GROUP), Total(kernel, f"own_{name}", op, dtype, start)
        with self.each():
            own.join(term(self.value()))
        kernel.add(f"{shared}[item] = {own.name};", "barrier(CLK_LOCAL_MEM_FENCE);")
        whole = Total(kernel, name, op, dtype, start)
        with kernel.loop("other", self._lanes):
            whole.join(f"{shared}[item + (other - lane) * {self._apart}]")
        return name

    def store_each(self, sink: Sink, result: Callable[[str], str]) -> Launch:
        kernel = self._kernel
        with kernel.block(f"if ({self.live})"), self.each():
            position = Position(kernel, sink.shape, (kernel.let(self.index), len(sink.shape)))
            sink.store(kernel, position, result(self.value()))
        return kernel.launch(self.groups)

    def store_one(self, sink: Sink, result: str) -> Launch:
        with self._kernel.block(f"if ({self.live} && lane == 0)"):
            sink.store(self._kernel, self.position, result)
        return self._kernel.launch(self.groups)


def reduce(op: Reduce, x: Tensor, sink: Sink) -> Launch:
    rows = _Rows(sink.begin("reduce"), x, op.axes)
    dtype = mean_total_type(x.dtype) if op.reduction == "mean" or x.dtype == FLOAT16 else x.dtype
    total = rows.fold("total", _STEPS[op.reduction], dtype, op.start(x.dtype), str)
    return rows.store_one(sink, mean(total, rows.length, x.dtype) if op.reduction == "mean" else total)


def arg_reduce(op: ArgReduce, x: Tensor, sink: Sink) -> Launch:
    rows = _Rows(sink.begin("arg_reduce"), x, [op.axis])
    best = rows.fold("best", op.reduction, x.dtype, Reduce(op.reduction, ()).start(x.dtype), str)
    pick, never = ("max", -1) if op.last else ("min", 2**31)
    found = rows.fold("found", pick, INT64, never, lambda v: f"{v} == {best} || {v} != {v} ? i : {never}L")
    return rows.store_one(sink, found)


def softmax(op: Softmax, x: Tensor, sink: Sink) -> Launch:
    kernel = sink.begin("softmax")
    rows = _Rows(kernel, x, [op.axis])
    dtype = FLOAT32 if x.dtype == FLOAT16 else x.dtype
    weight, reciprocal = op.weight(dtype), op.reciprocal(dtype)
    top = rows.fold("top", "max", dtype, lowest(dtype), str)
    total = rows.fold(
        "total", "add", reciprocal.parameters[0], 0, lambda v: evaluate(kernel, weight, [v, top])
    )
    factor, kind = evaluate(kernel, reciprocal, [total]), c_type(reciprocal.dtype)
    return rows.store_each(sink, lambda v: f"({kind}){evaluate(kernel, weight, [v, top])} * {factor}")


def normalize(op: Normalize, x: Tensor, sink: Sink) -> Launch:
    kernel = sink.begin("normalize")
    rows = _Rows(kernel, x, [x.rank - 1])
    dtype = np.promote_types(x.dtype, FLOAT32)
    kind = c_type(dtype)
    centre = kernel.let(
        f"{rows.fold('sum', 'add', dtype, 0, str)} / {rows.length}" if op.centred else "0", kind
    )
    squares = rows.fold("squares", "add", dtype, 0, lambda v: f"({v} - {centre}) * ({v} - {centre})")
    factor = kernel.let(
        f"1 / sqrt({squares} / {rows.length} + {kernel.number(dtype.type(op.epsilon))})", kind
    )
    return rows.store_each(sink, lambda v: f"({v} - {centre}) * {factor}")
