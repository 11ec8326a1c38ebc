"""Kernels that share out the work of a routine, and give it its memory. All their buffers are dense."""

from typing import get_args

from aio_armnn import dims
from aio_armnn.layers import Nms, Scatter, TopK
from aio_armnn.layers.indexing import Combination
from aio_armnn.tensor import BOOL, FLOAT32, INT64, UINT8
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.irregular.linking import run
from aio_armnn_cpu.kernels.elementwise import copy
from aio_armnn_cpu.kernels.gather import positions


def scatter(
    assembly: Assembly, op: Scatter, source: Buffer, indices: Buffer, updates: Buffer, output: Buffer
) -> None:
    depth = dims.evaluate(indices.shape[-1], {})
    count, width = dims.product(indices.shape[:-1]), dims.product(source.shape[depth:])
    sizes = source.shape[:depth]
    along = [positions(assembly, indices.view((count,), (depth,), axis), n) for axis, n in enumerate(sizes)]
    rows = assembly.temporary((count,), INT64)
    copy(assembly, source, output)
    # Updates may meet in one place, so a single thread applies them in their order.
    with assembly.kernel(1, 0) as k:
        with k.loop(0, k.size(count)) as number:
            terms = zip(along, dims.dense_strides(sizes), strict=True)
            k.pointer(rows)[number] = sum(k.pointer(x)[number] * k.size(stride) for x, stride in terms)
        to, new = (k.pointer(x).view(UINT8) if x.dtype == BOOL else k.pointer(x) for x in (output, updates))
        combination = get_args(Combination).index(op.combination)
        run(k, "scatter", to, k.pointer(rows), new, k.size(count), k.size(width), combination)


def top_k(assembly: Assembly, op: TopK, source: Buffer, kept: Buffer, indices: Buffer) -> None:
    rows, size, columns = source.around(op.axis)
    heaps = assembly.temporary((rows * columns, op.count), INT64)
    lines = rows * columns * dims.minimum(op.count, 1)
    with assembly.kernel(lines, lines * (size * 6 + op.count * 100)) as k, k.units() as line:
        row, column = k.divide(line, dims.maximum(columns, 1))
        starts = [
            k.pointer(x) + row * k.size(x.shape[op.axis] * columns) + column for x in (source, kept, indices)
        ]
        heap = k.pointer(heaps) + line * k.size(op.count)
        run(k, "top_k", *starts, heap, *map(k.size, (size, op.count, columns)), int(op.largest))


def nms(
    assembly: Assembly, op: Nms, boxes: Buffer, scores: Buffer, settings: Buffer, *outputs: Buffer
) -> None:
    assembly.varies = True
    batch, classes, size = scores.shape
    scratch = [assembly.temporary(scores.shape, dtype) for dtype in (FLOAT32, INT64)]
    with assembly.kernel(batch * classes, batch * classes * size * 30) as k, k.units() as group:
        image, _ = k.divide(group, dims.maximum(classes, 1))
        given, *rest = (
            k.pointer(x) + group * k.size(dims.product(x.shape[2:])) for x in (scores, *outputs, *scratch)
        )
        corners = k.pointer(boxes) + image * k.size(size * 4)
        sizes = k.size(size), k.size(op.limit)
        run(k, "nms", corners, given, k.pointer(settings), *rest, *sizes, int(op.inclusive))
