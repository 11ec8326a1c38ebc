"""Resizing along one axis."""

from aio_armnn import dims
from aio_armnn.layers import Resample
from aio_armnn.native import Index, Value
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.render import plain
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream


def resample(
    assembly: Assembly, op: Resample, source: Buffer, taps: Buffer, weights: Buffer, result: Result
) -> None:
    shape, split = result.output.shape, op.axis + 1
    count, dtype = taps.shape[1], result.formula.parameters[0]
    lanes = assembly.target.lanes
    with assembly.kernel(dims.product(shape[:split]), result.cost * count // lanes) as k, k.units() as row:
        stream, epilogue = Stream(k, source, split), Epilogue(k, result, split)
        outer, position = k.divide(row, shape[op.axis])

        def tap(number: Index) -> tuple[Index, Value]:
            entry = position * k.size(count) + number
            source_row = outer * k.size(source.shape[op.axis]) + k.word(k.pointer(taps)[entry])
            return source_row, k.pointer(weights)[entry].cast(dtype if count != 1 else weights.dtype)

        def term(source_row: Index, weight: Value, place: Place) -> Value:
            return plain(stream.load(place._replace(row=source_row))).cast(dtype) * weight.splat(place.lanes)

        unrolled = [tap(number) for number in range(min(count, 4) if isinstance(count, int) else 1)]
        for column, width in k.strips(dims.product(shape[split:]), max(result.width(lanes), 2 * lanes)):
            place = Place(row, column, width)
            if count == 1:
                epilogue.finish(stream.load(place._replace(row=unrolled[0][0])), [place])
                continue
            total = k.variable(term(*unrolled[0], place))
            for known in unrolled[1:]:
                total.value += term(*known, place)
            with k.loop(len(unrolled), k.size(count)) as number:
                total.value += term(*tap(number), place)
            epilogue.finish(total.value, [place])
