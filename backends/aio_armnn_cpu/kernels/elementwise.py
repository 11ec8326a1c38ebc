"""A formula over strided views. With no formula, this is all data movement."""

from collections.abc import Iterator

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import Formula
from aio_armnn.tensor import INT32, UINT8
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Address, Buffer, merged
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result
from aio_armnn_cpu.kernels.transpose import transpose

_CHUNK = 4096  # elements of a long row in one unit of work


def elementwise(assembly: Assembly, result: Result) -> None:
    """The operands are all of the formula's arguments."""
    shape = result.output.shape
    split = next(
        axis
        for axis in range(len(shape) + 1)
        if all(len(merged(shape[axis:], buffer.strides[axis:])) <= 1 for buffer in result.buffers)
    )
    rows, columns, lanes = dims.product(shape[:split]), dims.product(shape[split:]), assembly.target.lanes
    for k, place in chunked(assembly, rows, columns, result.width(lanes), result.cost // lanes):
        Epilogue(k, result, split).finish(None, [place])


def chunked(
    assembly: Assembly, rows: Dim, columns: Dim, width: int, cost: Dim
) -> Iterator[tuple[Kernel, Place]]:
    """A kernel that visits a matrix in strips of `width`. Threads share its rows, and pieces of long ones."""
    chunks = dims.ceil_div(columns, _CHUNK)
    with assembly.kernel(rows * chunks, cost) as k, k.units() as unit:
        row, chunk = k.divide(unit, dims.maximum(chunks, 1) if isinstance(chunks, int) else chunks)
        stop = None if chunks == 1 else k.minimum((chunk + 1) * _CHUNK, k.size(columns))
        for column, count in k.strips(columns, width, chunk * _CHUNK, stop):
            yield k, Place(row, column, count)


def copy(assembly: Assembly, source: Buffer, destination: Buffer) -> None:
    if not transpose(assembly, source, Result.plain(destination)):
        elementwise(assembly, Result(Formula.identity(source.dtype), (source,), destination))


def fill_halo(assembly: Assembly, buffer: Buffer) -> None:
    """Before the buffer's values are written: it is quicker for spilling over them."""
    storage = buffer.storage
    if not storage.halo:
        return
    size = storage.dtype.itemsize
    pattern = int(np.full(4, storage.fill, storage.dtype).view(UINT8)[:4].view(INT32)[0])
    gaps: list[tuple[Dim, Dim, Dim, Dim]] = [(0, 1, 0, buffer.offset)]
    count = buffer.shape[0]
    for axis, extra in enumerate(storage.halo, 1):
        start = buffer.offset + buffer.shape[axis] * buffer.strides[axis]
        gaps.append((start, count, buffer.strides[axis - 1], extra * buffer.strides[axis]))
        count *= buffer.shape[axis] + extra
    lanes = assembly.target.lanes
    with assembly.kernel(1, 0) as k:
        vector = k.argument(pattern).cast(INT32).splat(lanes)
        for start, count, stride, length in gaps:
            first = k.argument(Address(buffer.region, start * size)).pointer(UINT8)
            with k.loop(0, k.argument(count)) as gap, k.loop(0, k.argument(length * size), 4 * lanes) as byte:
                (first + gap * k.argument(stride * size) + byte).view(INT32).store(vector)
