"""Reductions, pooling and softmax. A unit of work is whole results, so threads never change the bits."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers import Pool, Reduce, Softmax
from aio_armnn.layers.reduction import mean_type
from aio_armnn.native import Index, Type, Value
from aio_armnn.native.values import even_lanes
from aio_armnn.tensor import FLOAT32, FLOAT64, INT32, INT64, DType
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.render import extreme, plain, render
from aio_armnn_cpu.codegen.rounding import Narrow
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream

_VECTORS = 4  # independent sums that hide an addition's latency
_FLOAT32_TERMS = 1024  # each may cost a running sum 1e-8 of its value
_INT32_TERMS = 1 << 23  # of 8 bits


class Total:
    """A running reduction in each lane."""

    def __init__(self, k: Kernel, op: Reduce, dtype: DType, lanes: int, terms: Dim = 0) -> None:
        """A sum or a mean needs to know how many `terms` a lane gets: a long one takes a wider type."""
        self._reduction, self._input = op.reduction, dtype
        self.dtype = op.total_type(dtype)
        if op.reduction in ("sum", "mean") and dtype == FLOAT32 and not dims.below(terms, _FLOAT32_TERMS):
            self.dtype = FLOAT64
        elif op.reduction == "mean" and self.dtype == INT32 and not dims.below(terms * lanes, _INT32_TERMS):
            self.dtype = INT64
        self._lanes = lanes
        self._start = k.constant(op.start(dtype), Type(self.dtype, even_lanes(lanes)))
        self._variable = k.variable(self._start)

    def _join(self, a: Value, b: Value) -> Value:
        if self._reduction in ("min", "max"):
            return extreme(self._reduction, a, b)
        return a * b if self._reduction == "prod" else a + b

    def add(self, x: Value | Narrow) -> None:
        """`x` may have fewer lanes."""
        value = (x.widened() if isinstance(x, Narrow) else x).cast(self.dtype)
        lanes = self._start.lanes
        if value.lanes == self._lanes:
            value = value.resized(lanes, repeat=False)
        else:
            value = value.resized(lanes).shuffle(
                [*range(value.lanes), *range(lanes + value.lanes, 2 * lanes)], self._start
            )
        self._variable.value = self._join(self._variable.value, value)

    def result(self, count: Index, fold: bool = False) -> Value:
        """With `fold`, the lanes, a power of two, are joined into one."""
        value = self._variable.value.resized(self._lanes)
        while fold and value.lanes > 1:
            value = self._join(*value.split(value.lanes // 2))
        if self._reduction != "mean":
            return value.cast(self._input)
        real = mean_type(self._input)
        divisor = value.function.word(count).cast(real)
        return value.cast(real) * (divisor.like(1) / divisor).splat(value.lanes)


def fold_width(count: Dim, lanes: int) -> int:
    """For reducing along a row."""
    most = lanes * _VECTORS
    return min(most, 1 << max(count - 1, 0).bit_length()) if isinstance(count, int) else most // 2


def _column_units(assembly: Assembly, columns: Dim) -> tuple[int, Dim]:
    width = assembly.target.lanes * _VECTORS
    return width, dims.maximum(dims.ceil_div(columns, width), 1)


def reduce(assembly: Assembly, op: Reduce, source: Buffer, result: Result) -> None:
    shape = source.shape
    kept = [axis for axis in range(len(shape)) if axis not in op.axes]
    inner = [axis for axis in kept if axis > max(op.axes, default=-1)]
    outer = kept[: len(kept) - len(inner)]
    rows, count, columns = (dims.product(shape[axis] for axis in axes) for axes in (outer, op.axes, inner))
    order = (*outer, *op.axes, *inner)
    source, result = source.transpose(order), result.transpose(order)
    cost = dims.product(shape) * 2 // assembly.target.lanes + rows * 8
    if columns == 1:
        # Along the last stretch of the reduced axes that is evenly spaced.
        run = (merged(source.shape[len(outer) :], source.strides[len(outer) :]) or [(1, 1)])[-1][0]
        split = next(
            axis for axis in range(len(outer), len(shape) + 1) if dims.product(source.shape[axis:]) == run
        )
        runs = dims.product(source.shape[len(outer) : split])
        with assembly.kernel(rows, cost) as k, k.units() as row:
            width = fold_width(run, assembly.target.lanes)
            total = Total(k, op, source.dtype, width, runs * dims.ceil_div(run, width))
            stream = Stream(k, source, split)
            with k.loop(0, k.size(runs)) as number:
                for column, lanes in k.strips(run, width):
                    total.add(stream.load(Place(row * k.size(runs) + number, column, lanes)))
            Epilogue(k, result, len(outer)).finish(total.result(k.size(count), fold=True), [Place(row, 0, 1)])
        return
    width, strips = _column_units(assembly, columns)
    split = len(shape) - len(inner)
    with assembly.kernel(rows * strips, cost) as k, k.units() as unit:
        row, strip = k.divide(unit, strips)
        stream, stop = Stream(k, source, split), k.minimum((strip + 1) * width, k.size(columns))
        for column, lanes in k.strips(columns, width, strip * width, stop):
            total = Total(k, op, source.dtype, lanes, count)
            with k.loop(0, k.size(count)) as number:
                total.add(stream.load(Place(row * k.size(count) + number, column, lanes)))
            Epilogue(k, result, split).finish(total.result(k.size(count)), [Place(row, column, lanes)])


def pool(assembly: Assembly, op: Pool, source: Buffer, result: Result) -> None:
    window, shape = op.window, result.output.shape
    channels, split = shape[-1], len(shape) - 1
    width = max(assembly.target.lanes * _VECTORS, result.width(assembly.target.lanes))
    cost = dims.product(shape) * int(np.prod(window.size)) * 2 // assembly.target.lanes
    with assembly.kernel(dims.product(shape[:-1]), cost) as k, k.units() as pixel:
        image, *position = k.coordinates(pixel, shape[:-1])
        corners = [
            at * step - k.size(pad[0])
            for at, step, pad in zip(position, window.strides, window.padding, strict=True)
        ]

        def taps(axis: int, low: Dim, high: Dim) -> tuple[Index, Index]:
            """Those from `low` to `high` in the input."""
            step = window.dilations[axis]
            first, last = (
                (k.maximum(k.size(edge) - corners[axis], 0) + step - 1) // step for edge in (low, high)
            )
            return k.minimum(first, window.size[axis]), k.minimum(last, window.size[axis])

        count: Index = 1
        ranges = []
        for axis, size in enumerate(source.shape[1:-1]):
            padded = window.padding[axis] != (0, 0)
            ranges.append(taps(axis, 0, size) if padded else (0, window.size[axis]))
            first, last = (
                taps(axis, -op.counted[axis][0], size + op.counted[axis][1]) if padded else ranges[-1]
            )
            count *= last - first
        stream = Stream(k, source, split)
        for channel, lanes in k.strips(channels, width):
            total = Total(k, Reduce(op.reduction, ()), source.dtype, lanes, dims.product(window.size))
            pointer = k.pointer(source) + image * k.size(source.strides[0]) + channel
            with ExitStack() as loops:
                for axis, (corner, dilation) in enumerate(zip(corners, window.dilations, strict=True)):
                    tap = loops.enter_context(k.loop(*ranges[axis]))
                    pointer += (corner + tap * dilation) * k.size(source.strides[axis + 1])
                total.add(stream.decoded(pointer.load(lanes)))
            Epilogue(k, result, split).finish(total.result(count), [Place(pixel, channel, lanes)])


def softmax(assembly: Assembly, op: Softmax, source: Buffer, result: Result) -> None:
    shape = source.shape
    rows, count, columns = source.around(op.axis)
    vector = assembly.target.lanes
    cost = dims.product(shape) * 24 // vector
    if columns == 1:
        with assembly.kernel(rows, cost) as k, k.units() as row:
            softmax_row(k, op, source, result, row)
        return
    with assembly.kernel(rows, cost) as k, k.units() as row:
        for column, lanes in k.strips(columns, vector):

            def down_column(column: Index = column, lanes: int = lanes) -> Iterator[Place]:
                with k.loop(0, k.size(count)) as number:
                    yield Place(row * k.size(count) + number, column, lanes)

            _softmax(k, op, source, result, op.axis + 1, down_column, lanes, fold=False)


def softmax_row(k: Kernel, op: Softmax, source: Buffer, result: Result, row: Index) -> None:
    count = source.shape[op.axis]
    width = fold_width(count, k.target.lanes) if isinstance(count, int) else max(32, 2 * k.target.lanes)

    def along_row() -> Iterator[Place]:
        return (Place(row, column, lanes) for column, lanes in k.strips(count, width))

    _softmax(k, op, source, result, op.axis, along_row, width, fold=True)


def _softmax(
    k: Kernel,
    op: Softmax,
    source: Buffer,
    result: Result,
    split: int,
    walk: Callable[[], Iterator[Place]],
    width: int,
    fold: bool,
) -> None:
    """Three passes over the values that `walk` visits: for the largest, for the sum, and for the results."""
    stream, weight, reciprocal = (
        Stream(k, source, split),
        op.weight(source.dtype),
        op.reciprocal(source.dtype),
    )
    largest = Total(k, Reduce("max", ()), source.dtype, width)
    for place in walk():
        largest.add(stream.load(place))
    top = largest.result(0, fold)

    def weigh(place: Place) -> Value:
        return plain(render(k, weight, [stream.load(place), top.resized(place.lanes)], place.lanes))

    # Where the output has room for them, the weights wait there instead of being computed again.
    parking = Stream(k, result.output, split) if result.output.storage.dtype == weight.dtype else None
    terms = dims.ceil_div(source.shape[op.axis], width if fold else 1)
    total = Total(k, Reduce("sum", ()), reciprocal.parameters[0], width, terms)
    for place in walk():
        total.add(weights := weigh(place))
        if parking is not None:
            parking.write(place, weights)
    sums = total.result(0, fold)
    factor = plain(render(k, reciprocal, [sums], sums.lanes))
    for place in walk():
        weights = weigh(place) if parking is None else parking.read(place)
        Epilogue(k, result, split).finish(weights.cast(factor.dtype) * factor.resized(place.lanes), [place])
