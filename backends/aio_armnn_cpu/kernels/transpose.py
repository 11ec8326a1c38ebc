"""Copies whose source and destination are contiguous along different axes, a tile of vectors at a time."""

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.native import Value
from aio_armnn.native.values import concat
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.kernels.chunks import chunked

_TILE = 8
_FEW = (2, 3, 4)


def _last_run(buffer: Buffer) -> list[int]:
    """The axes that make up the buffer's contiguous run, outermost first."""
    run: list[int] = []
    reach: Dim = 1
    while found := [
        a for a, s in enumerate(buffer.strides) if s == reach and buffer.shape[a] != 1 and a not in run
    ]:
        run.insert(0, found[0])
        reach *= buffer.shape[found[0]]
    return run


def _transposed(rows: list[Value]) -> Value:
    """The columns of a tile, one after another."""
    count, width = len(rows), rows[0].lanes
    if count != _TILE or width != _TILE:
        return concat(rows).shuffle(np.arange(count * width).reshape(count, width).T.ravel().tolist())
    # Swap ever larger blocks between pairs of rows: each step is one instruction a row.
    for block in (1, 2, 4):
        kept = [lane + (width - block if lane & block else 0) for lane in range(width)]
        swapped = [lane + (width if lane & block else block) for lane in range(width)]
        rows = [
            rows[n - block].shuffle(swapped, row) if n & block else row.shuffle(kept, rows[n + block])
            for n, row in enumerate(rows)
        ]
    return concat(rows)


def transpose(assembly: Assembly, source: Buffer, result: Result) -> bool:
    """Gives False, and does nothing, if the two are not such a pair."""
    read_run, write_run = _last_run(source), _last_run(result.output)
    if not read_run or not write_run or read_run[-1] == write_run[-1]:
        return False
    across = _tail_without(write_run, read_run[-1:])
    down = _tail_without(read_run, across)
    rest = [axis for axis in range(len(source.shape)) if axis not in down + across]
    if any(len(merged(*_part(buffer, down))) > 1 for buffer in result.buffers):
        down, rest = down[-1:], sorted(rest + down[:-1])
    shape = source.shape
    height, width, planes = (dims.product(shape[axis] for axis in axes) for axes in (down, across, rest))
    reader = source.transpose((*rest, *across, *down))
    writer = result.transpose((*rest, *down, *across))
    if 0 in shape:
        return True
    inner, lanes = len(rest), assembly.target.vector_bytes // source.storage.dtype.itemsize
    if width in _FEW and all(len(merged(*_from(buffer, inner))) == 1 for buffer in writer.buffers):
        # A few long lines become one, as the planes of an image become pixels.
        assert isinstance(width, int)
        for k, (plane, top, tall, *_) in chunked(assembly, planes, height, lanes, result.cost // lanes * 2):
            stream = Stream(k, reader, inner + len(across))
            tile = _transposed([stream.read(Place(plane * width, top, tall, n, width)) for n in range(width)])
            Epilogue(k, writer, inner).finish(stream.decoded(tile), [Place(plane, top * width, tall * width)])
    elif height in _FEW and len(merged(*_from(reader, inner))) == 1:
        assert isinstance(height, int)
        for k, (plane, left, wide, *_) in chunked(assembly, planes, width, lanes, result.cost // lanes * 2):
            stream = Stream(k, reader, inner)
            pixels = stream.read(Place(plane, left * height, wide * height))
            for n in range(height):
                line = stream.decoded(pixels.shuffle(range(n, wide * height, height)))
                place = Place(plane * height, left, wide, n, height)
                Epilogue(k, writer, inner + len(down)).finish(line, [place])
    else:
        _by_tiles(assembly, reader, writer, inner, inner + len(across), inner + len(down))
    return True


def _by_tiles(assembly: Assembly, reader: Buffer, writer: Result, inner: int, *splits: int) -> None:
    """The axes before `inner` count planes. `splits` say where the columns of the two sides begin."""
    planes, width = dims.product(reader.shape[:inner]), dims.product(reader.shape[inner : splits[0]])
    height = dims.product(reader.shape[splits[0] :])
    bands = dims.ceil_div(height, _TILE)
    with assembly.kernel(planes * bands, writer.cost // 4) as k, k.units() as unit:
        stream, epilogue = Stream(k, reader, splits[0]), Epilogue(k, writer, splits[1])
        plane, band = k.divide(unit, bands)
        stop = k.minimum((band + 1) * _TILE, k.size(height))
        for top, tall in k.strips(height, _TILE, band * _TILE, stop):
            for left, wide in k.strips(width, _TILE):
                column, row = plane * k.size(width) + left, plane * k.size(height) + top
                tile = _transposed([stream.read(Place(column, top, tall, n, width)) for n in range(wide)])
                epilogue.finish(
                    stream.decoded(tile), [Place(row, left, wide, n, height) for n in range(tall)]
                )


def _from(buffer: Buffer, axis: int) -> tuple[dims.Shape, dims.Shape]:
    return buffer.shape[axis:], buffer.strides[axis:]


def _tail_without(run: list[int], taken: list[int]) -> list[int]:
    return run[max((n + 1 for n, axis in enumerate(run) if axis in taken), default=0) :]


def _part(buffer: Buffer, axes: list[int]) -> tuple[dims.Shape, dims.Shape]:
    return tuple(buffer.shape[axis] for axis in axes), tuple(buffer.strides[axis] for axis in axes)
