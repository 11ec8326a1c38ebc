"""A depthwise convolution with the convolutions before and after it, a row of pixels at a time.

What lies between them never leaves the thread's own cache: it is a ring of as many rows as the window
has, and one more row, on the stack. A thread that starts in the middle of an image computes again the rows
above its first.
"""

from __future__ import annotations

from aio_armnn import dims
from aio_armnn.native import Index, Pointer, Type
from aio_armnn.tensor import DType
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import SLACK, Buffer, Region, Storage
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.kernels.depthwise import Depthwise, Filters, choose_tile, compute_row
from aio_armnn_cpu.kernels.product import compute_tiles, sum_rows
from aio_armnn_cpu.kernels.tiling import Stage

_RING, _ROW = Region("stack", 0), Region("stack", 1)
_ROWS_A_CHUNK = 28  # so that the rows computed twice are few


def ring(shape: dims.Shape, dtype: DType, storage: Storage) -> Buffer:
    """The depthwise input. All its rows are in one place, which the kernel moves."""
    halo = storage.halo[1] * shape[-1] if storage.halo else 0
    return Buffer(_RING, dtype, storage, shape, (0, 0, shape[-1], 1), halo)


def row(shape: dims.Shape, dtype: DType, storage: Storage) -> Buffer:
    """The depthwise output."""
    return Buffer(_ROW, dtype, storage, shape, (0, 0, shape[-1], 1))


def chain(assembly: Assembly, head: Stage | None, middle: Depthwise, tail: Stage | None) -> None:
    images, height, *_ = middle.result.output.shape
    filters = Filters(assembly, middle, choose_tile(middle, assembly.target))
    rows = images * height
    cost = filters.cost(middle, rows) + sum(s.job.cost(s.panels, s.tile) for s in (head, tail) if s)
    with assembly.kernel(rows, cost, _ROWS_A_CHUNK if head else 1) as k:
        rows_above = None if head is None else _Ring(k, head, middle)
        if tail is not None:
            k.bound[_ROW] = _reserve(k, middle.result.output.storage, _row_size(middle.result.output))
        with k.units() as number:
            compute_row(k, middle, filters, number, rows_above.advance(number) if rows_above else None)
            if tail is not None:
                _multiply_row(k, tail, number)


def _row_size(buffer: Buffer) -> int:
    return dims.fixed((2 * buffer.offset + dims.product(buffer.shape[2:]),))[0]


def _reserve(k: Kernel, storage: Storage, size: int) -> Pointer:
    return k.stack(storage.dtype, size + SLACK)


def _multiply_row(k: Kernel, stage: Stage, number: Index) -> None:
    job, tile = stage.job, stage.tile
    width, tiles = dims.fixed((tile.span, dims.ceil_div(tile.span, tile.rows)))
    if job.row_terms is not None:
        k.bound[job.row_terms.region] = k.stack(job.row_terms.dtype, width) + number * -width
        sum_rows(k, job, number * width, (number + 1) * width)

    def first_row(index: Index) -> Index:
        return number * width + k.minimum(index * tile.rows, width - tile.rows)

    compute_tiles(k, job, stage.panels, tile, 0, tiles, first_row)


class _Ring:
    def __init__(self, k: Kernel, head: Stage, middle: Depthwise) -> None:
        self._k, self._head, self._middle = k, head, middle
        buffer = head.job.result.output
        self._storage, self._slots = buffer.storage, middle.window.spans[0]
        line = SLACK // self._storage.dtype.itemsize
        self._pitch = _row_size(buffer) + -_row_size(buffer) % line
        # Pixels start on cache lines wherever their size allows.
        self._start = _reserve(k, self._storage, self._slots * self._pitch + line)
        self._start += k.size(-buffer.offset % line)
        self._fill(self._start, self._slots * self._pitch)
        self._ready = k.variable(0)  # rows of the padded input

    def _fill(self, start: Pointer, count: int) -> None:
        k, lanes = self._k, SLACK // self._storage.dtype.itemsize
        with k.loop(0, count, lanes) as position:
            (start + position).store(k.constant(self._storage.fill, Type(self._storage.dtype, lanes)))

    def _slot(self, padded_row: Index) -> Index:
        return self._k.word(padded_row) % self._slots * self._pitch

    def advance(self, number: Index) -> list[Index]:
        """Make the rows that an output row reads. Gives where each line of its window is."""
        k, window = self._k, self._middle.window
        image, y = k.divide(number, self._middle.result.output.shape[1])
        height, top = k.size(self._head.job.result.output.shape[1]), y * window.strides[0]
        afresh = k.word(y).equals(0) | k.begin.equals(number)
        with k.loop(afresh.where(top, self._ready.value.maximum(top)), top + self._slots) as padded:
            k.bound[_RING] = self._start + self._slot(padded)
            source = k.word(padded) - k.size(window.padding[0][0])
            inside = (source >= 0) & (source < height)
            with k.when(inside):
                _multiply_row(k, self._head, image * height + source)
            with k.when(~inside):
                self._fill(k.bound[_RING], self._pitch)
        self._ready.value = top + self._slots
        k.bound[_RING] = self._start
        return [self._slot(top + line * window.dilations[0]) for line in range(window.size[0])]
