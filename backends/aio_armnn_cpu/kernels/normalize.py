"""Layer and RMS normalisation. A unit of work is a row."""

from collections.abc import Callable

from aio_armnn import dims
from aio_armnn.layers import Normalize, Reduce
from aio_armnn.native import Value
from aio_armnn.tensor import FLOAT64
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.kernels.reduction import Total, fold_width


def normalize(assembly: Assembly, op: Normalize, source: Buffer, result: Result) -> None:
    *lead, count = source.shape
    lanes = assembly.target.lanes
    # A quantized result must have the reference's bits, and so needs its precision.
    dtype = source.dtype if result.output.dtype.kind == "f" else FLOAT64
    rows = dims.product(lead) * dims.minimum(count, 1)
    with assembly.kernel(rows, (rows * count * 8 + result.cost) // lanes + rows * 40) as k, k.units() as row:
        stream, width = Stream(k, source, len(lead)), fold_width(count, lanes)

        def read(place: Place, centre: Value | None) -> Value:
            x = stream.read(place).cast(dtype)
            return x if centre is None else x - centre.resized(place.lanes)

        def mean(term: Callable[[Place], Value]) -> Value:
            total = Total(k, Reduce("mean", ()), dtype, width, dims.ceil_div(count, width))
            for column, some in k.strips(count, width):
                total.add(term(Place(row, column, some)))
            return total.result(k.size(count), fold=True)

        centre = None
        if op.centred:
            # Summing distances from the first value loses nothing to an offset that all have in common.
            first = read(Place(row, 0, 1), None)
            centre = first + mean(lambda place: read(place, first))
        variance = mean(lambda place: (y := read(place, centre)) * y)
        factor = variance.like(1) / (variance + op.epsilon).intrinsic("sqrt")
        for column, some in k.strips(count, result.width(lanes)):
            place = Place(row, column, some)
            scaled = read(place, centre) * factor.resized(some)
            Epilogue(k, result, len(lead)).finish(scaled.cast(source.dtype), [place])
