"""The walk over a matrix that suits any kernel whose results do not depend on each other."""

from collections.abc import Iterator

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.native import Index
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Place

_CHUNK = 4096  # elements of a long row in one unit of work
_SHORT = 8  # rows below this go in one vector, whatever their length


def chunked(
    assembly: Assembly, rows: Dim, columns: Dim, width: int, cost: Dim
) -> Iterator[tuple[Kernel, Place]]:
    """A kernel that visits strips of `width`, which may overlap. Threads share rows, and split long ones."""
    chunks = dims.ceil_div(columns, _CHUNK)
    with assembly.kernel(rows * chunks, cost) as k, k.units() as unit:
        row, chunk = k.divide(unit, dims.maximum(chunks, 1) if isinstance(chunks, int) else chunks)
        stop = None if chunks == 1 else k.minimum((chunk + 1) * _CHUNK, k.size(columns))
        for start, count in k.strips(columns, width, chunk * _CHUNK, stop):
            for column, lanes in _whole_vectors(start, count):
                yield k, Place(row, column, lanes)


def _whole_vectors(start: Index, count: int) -> list[tuple[Index, int]]:
    """The end of a row in powers of two, which overlap what comes before: odd vectors take many steps."""
    lanes = 1 << (count - 1).bit_length()
    if not isinstance(start, int) or lanes == count or start + count < _SHORT:
        return [(start, count)]
    if lanes <= start + count:
        return [(start + count - lanes, lanes)]
    return [(start, lanes // 2), *_whole_vectors(start + lanes // 2, count - lanes // 2)]
