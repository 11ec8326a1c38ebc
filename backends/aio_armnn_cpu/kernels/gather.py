"""Reading at positions that the data chooses."""

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers import Gather
from aio_armnn.tensor import INT64
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.kernels.chunks import chunked


def positions(assembly: Assembly, indices: Buffer, size: Dim) -> Buffer:
    """The indices as int64 from 0 to `size - 1`, in a row. One that is outside fails the call.

    They are copied as they are checked, so a caller who writes to them meanwhile can do no harm.
    """
    count, known = dims.product(indices.shape), indices.value
    if known is not None and indices.shape == known.shape and indices.is_dense and isinstance(size, int):  # noqa: SIM102
        if ((known >= -size) & (known < size)).all():
            return assembly.constant(known.ravel().astype(INT64) % max(size, 1))
    checked = assembly.temporary((count,), INT64)
    lanes = assembly.target.lanes
    for k, place in chunked(assembly, 1, count, lanes, count * 8 // lanes):
        given = Stream(k, indices, 0).read(place).cast(INT64)
        limit = k.word(k.size(size)).splat(place.lanes)
        wrapped = (given < 0).where(given + limit, given)
        outside = (wrapped < 0) | (wrapped >= limit)
        with k.when(outside.reduce("or")):
            culprit = outside.where(given, -(2**63)).reduce("smax")
            assembly.fail(k, ("expected indices from ", -size, " to ", size - 1), culprit)
        Stream(k, checked, 0).write(place, wrapped)
    return checked


def gather(assembly: Assembly, op: Gather, source: Buffer, indices: Buffer, result: Result) -> None:
    shape, axis, shared = source.shape, op.axis, op.batch_dims
    rows, inner = dims.product(shape[:axis]), dims.product(shape[axis + 1 :])
    count, per_batch = dims.product(indices.shape[shared:]), dims.product(shape[shared:axis])
    chosen = positions(assembly, indices, shape[axis]).reshape((dims.product(shape[:shared]), count))
    lanes = assembly.target.lanes
    if inner == 1:
        # A table of scalars: each lane has an index of its own.
        for k, place in chunked(assembly, rows, count, lanes, rows * count * 3 + result.cost // lanes):
            table, step = Stream(k, source, axis), k.size(source.strides[axis])
            wanted = Stream(k, chosen, 1).row(place.row // k.size(per_batch) if shared else 0) + place.column
            start = table.row(place.row)
            found = k.vector([start[wanted[lane] * step] for lane in range(place.lanes)])
            Epilogue(k, result, axis).finish(table.decoded(found), [place])
        return
    split = axis + len(indices.shape) - shared
    for k, place in chunked(assembly, rows * count, inner, result.width(lanes), result.cost // lanes):
        row, number = k.divide(place.row, dims.maximum(count, 1))
        position = Stream(k, chosen, 1).row(row // k.size(per_batch) if shared else 0)[number]
        found_row = Place(row * k.size(shape[axis]) + position, place.column, place.lanes)
        Epilogue(k, result, split).finish(Stream(k, source, axis + 1).load(found_row), [place])
