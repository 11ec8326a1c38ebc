"""Kernels in which a thread makes one value on its own: formulas, copies, resizing and gathering."""

import numpy as np

from aio_armnn import dims
from aio_armnn.expressions import Formula
from aio_armnn.graph import Tensor
from aio_armnn.layers import Gather, Resample
from aio_armnn.layers.base import resized
from aio_armnn.layers.movement import View
from aio_armnn_gpu.kernels.access import Placed, Position, Sink
from aio_armnn_gpu.kernels.source import Kernel, Launch, c_type


def _begin(family: str, sink: Sink) -> tuple[Kernel, Position, dims.Dim]:
    kernel = sink.begin(family)
    groups = kernel.each_thread(dims.product(sink.shape))
    return kernel, Position(kernel, sink.shape, ("thread", len(sink.shape))), groups


def elementwise(sink: Sink) -> Launch:
    kernel, position, groups = _begin("map", sink)
    sink.store(kernel, position)
    return kernel.launch(groups)


def copy(source: Placed, target: Placed) -> Launch:
    """It moves bits, so all types of one size share it."""
    return elementwise(Sink(Formula.identity(np.dtype(f"u{source.tensor.dtype.itemsize}")), [source], target))


def resample(op: Resample, x: Tensor, taps: Tensor, weights: Tensor, sink: Sink) -> Launch:
    kernel, position, groups = _begin("resample", sink)
    strides = dims.dense_strides(x.shape)
    start = kernel.let(position.offset(View(0, resized(strides, op.axis, 0))))
    count = kernel.size(taps.shape[1])
    first = kernel.let(f"({position.coordinate(op.axis)}) * {count}")
    data, places, step = kernel.pointer(x), kernel.pointer(taps), kernel.size(strides[op.axis])

    def value(tap: str) -> str:
        return data.load(f"{start} + {places.load(tap)} * {step}")

    if taps.shape[1] == 1:
        sink.store(kernel, position, value(first))
        return kernel.launch(groups)
    kind = c_type(sink.epilogue.parameters[0])
    kernel.add(f"{kind} total = -0.0f;")
    with kernel.loop("tap", f"{first} + {count}", first):
        kernel.add(f"total += ({kind}){value('tap')} * {kernel.pointer(weights).load('tap')};")
    sink.store(kernel, position, "total")
    return kernel.launch(groups)


def gather(op: Gather, x: Tensor, indices: Tensor, report: Tensor, sink: Sink) -> Launch:
    """A bad index reads nothing. It sets `report`, two int64, to 1 and the index."""
    kernel, position, groups = _begin("gather", sink)
    batch, strides, steps = op.batch_dims, dims.dense_strides(x.shape), dims.dense_strides(indices.shape)
    after = strides[op.axis + 1 :]
    of_data = (*strides[: op.axis], *(0,) * (indices.rank - batch), *after)
    of_indices = (*steps[:batch], *(0,) * (op.axis - batch), *steps[batch:], *(0,) * len(after))
    index = kernel.let(kernel.pointer(indices).load(position.offset(View(0, of_indices))), "long")
    size = kernel.size(x.shape[op.axis])
    with kernel.block(f"if ({index} < -{size} || {index} >= {size})"):
        complaint = kernel.pointer(report, writable=True)
        kernel.add(complaint.store("0", "1"), complaint.store("1", index), "return;")
    along = f"(int)({index} < 0 ? {index} + {size} : {index}) * {kernel.size(strides[op.axis])}"
    sink.store(kernel, position, kernel.pointer(x).load(f"{position.offset(View(0, of_data))} + {along}"))
    return kernel.launch(groups)
