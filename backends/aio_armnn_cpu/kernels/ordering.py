"""Positions of extremes, and running totals. A unit of work is whole lines along the axis."""

from collections.abc import Callable, Iterator

import numpy as np

from aio_armnn.layers import ArgReduce, Cumulative, Reduce
from aio_armnn.native import Type, Value
from aio_armnn.tensor import FLOAT64, INT32, INT64, DType
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.kernels.chunks import chunked
from aio_armnn_cpu.kernels.reduction import Total, fold_width


def arg_reduce(assembly: Assembly, op: ArgReduce, source: Buffer, result: Result) -> None:
    rows, count, columns = source.around(op.axis)
    lanes = assembly.target.lanes
    cost = rows * count * columns * 8 // lanes + rows * 20
    narrow = INT32 if isinstance(count, int) and count < 2**31 else INT64
    if columns == 1:
        with assembly.kernel(rows, cost) as k, k.units() as row:
            width = fold_width(count, lanes)

            def along_row() -> Iterator[tuple[Value, Value]]:
                for column, some in k.strips(count, width):
                    at = k.word(column).cast(narrow).splat(some) + k.constants(np.arange(some, dtype=narrow))
                    yield Stream(k, source, op.axis).read(Place(row, column, some)), at

            found = _extreme_at(k, op, along_row, (source.dtype, narrow), width, fold=True)
            Epilogue(k, result, op.axis).finish(found, [Place(row, 0, 1)])
        return
    for k, place in chunked(assembly, rows, columns, 2 * lanes, cost):

        def down_column(k: Kernel = k, place: Place = place) -> Iterator[tuple[Value, Value]]:
            with k.loop(0, k.size(count)) as number:
                x = Stream(k, source, op.axis + 1).read(
                    place._replace(row=place.row * k.size(count) + number)
                )
                yield x, k.word(number).cast(narrow).splat(place.lanes)

        found = _extreme_at(k, op, down_column, (source.dtype, narrow), place.lanes, fold=False)
        Epilogue(k, result, op.axis + 1).finish(found, [place])


def _extreme_at(
    k: Kernel,
    op: ArgReduce,
    walk: Callable[[], Iterator[tuple[Value, Value]]],
    dtypes: tuple[DType, DType],
    width: int,
    fold: bool,
) -> Value:
    """Two passes over the values and positions that `walk` gives: for the extreme, and for where it is."""
    extreme = Total(k, Reduce(op.reduction, ()), dtypes[0], width)
    for x, _ in walk():
        extreme.add(x)
    best = extreme.result(0, fold)
    choice = Reduce("max" if op.last else "min", ())
    chosen = Total(k, choice, dtypes[1], width)
    for x, position in walk():
        wins = x.equals(best.resized(x.lanes)) | ~x.equals(x)
        chosen.add(wins.where(position, choice.start(dtypes[1])))
    return chosen.result(0, fold).cast(INT64)


def cumulative(assembly: Assembly, op: Cumulative, source: Buffer, result: Result) -> None:
    rows, count, columns = source.around(op.axis)
    lanes = assembly.target.lanes
    dtype = FLOAT64 if source.dtype.kind == "f" else source.dtype
    for k, strip in chunked(
        assembly, rows, columns, lanes, result.cost * 2 // (1 if columns == 1 else lanes)
    ):
        total = k.variable(k.constant(op.reduction == "prod", Type(dtype, strip.lanes)))
        with k.loop(0, k.size(count)) as turn:
            number = k.size(count) - 1 - turn if op.reverse else turn
            place = strip._replace(row=strip.row * k.size(count) + number)
            before, x = total.value, Stream(k, source, op.axis + 1).read(place).cast(dtype)
            total.value = before + x if op.reduction == "sum" else before * x
            running = before if op.exclusive else total.value
            Epilogue(k, result, op.axis + 1).finish(running.cast(source.dtype), [place])
