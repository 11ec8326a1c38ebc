"""A formula over strided views. With no formula, this is all data movement."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import Formula
from aio_armnn.tensor import INT32, UINT8
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Address, Buffer, merged
from aio_armnn_cpu.codegen.streams import Epilogue, Result
from aio_armnn_cpu.kernels.chunks import chunked
from aio_armnn_cpu.kernels.transpose import transpose

_LONG_ROW = 4  # vectors
_MOST_REPEATED = 16384  # elements


def elementwise(assembly: Assembly, result: Result) -> None:
    """The operands are all of the formula's arguments."""
    shape, lanes = result.output.shape, assembly.target.lanes
    split = _split(result.buffers)
    row, width = dims.product(shape[split:]), result.width(lanes)
    if split > 1 and dims.below(row, _LONG_ROW * width) and row % width != 0:
        result = _with_longer_rows(assembly, result, split - 1)
        split = _split(result.buffers)
    rows, columns = dims.product(shape[:split]), dims.product(shape[split:])
    for k, place in chunked(assembly, rows, columns, width, result.cost // lanes):
        Epilogue(k, result, split).finish(None, [place])


def _split(buffers: Sequence[Buffer]) -> int:
    """The first axis from which all of them are evenly spaced."""
    return next(
        axis
        for axis in range(len(buffers[0].shape) + 1)
        if all(len(merged(buffer.shape[axis:], buffer.strides[axis:])) <= 1 for buffer in buffers)
    )


def _with_longer_rows(assembly: Assembly, result: Result, axis: int) -> Result:
    """If only operands such as a scale for each channel keep `axis` out of the rows, repeat them along it."""
    shape = result.output.shape
    breaking = [buffer for buffer in result.buffers if _split([buffer]) > axis]
    steady = all(stride == 0 for x in breaking for _, stride in merged(shape[:axis], x.strides[:axis]))
    few_rows = dims.below(dims.product(shape[:axis]), 4)
    if not steady or few_rows or dims.below(_MOST_REPEATED, dims.product(shape[axis:])):
        return result

    def repeated(operand: Buffer) -> Buffer:
        row = assembly.temporary(shape[axis:], operand.dtype)
        copy(assembly, operand.view(shape[axis:], operand.strides[axis:]), row)
        return replace(row.broadcast(shape), value=operand.value)

    return replace(result, operands=tuple(repeated(x) if x in breaking else x for x in result.operands))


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
