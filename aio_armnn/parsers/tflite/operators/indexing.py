"""Operators that read or write at indices, or find them."""

from functools import partial
from typing import Any, Literal

import numpy as np

from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import FLOAT32, INT32


def gather(node: Node) -> Tensor:
    batch = node.option("BatchDims")
    batch += node[1].rank if batch < 0 else 0
    return node.net.gather(node[0], node[1], node.option("Axis"), batch_dims=batch)


def embedding_lookup(node: Node) -> Tensor:
    """A quantized table stays small: only the rows that are picked become floats."""
    net, rows, table = node.net, node[0], node.weights(1)
    given = table.quantization
    if given is None or node.dtype.kind != "f":
        return net.gather(table, rows)
    if given.axis is None:
        return net.dequantize(net.gather(table, rows))
    scales, zeros = (net.gather(values, rows) for values in given.arrays(table.rank))
    stored = net.gather(node.net.reinterpret(table, None), rows)
    return net.formula(
        lambda q, zero, scale: (q.cast(INT32) - zero).cast(FLOAT32) * scale, stored, zeros, scales
    )


def scatter_nd(node: Node) -> Tensor:
    zeros = node.net.fill(node.sizes(2), 0, node.dtype)
    return node.net.scatter_nd(
        zeros, node[0], node.net.reinterpret(node[1], None), "max" if node.dtype.kind == "b" else "add"
    )


def sparse_to_dense(node: Node) -> Tensor:
    net, shape = node.net, node.sizes(1)
    indices = net.reshape(node[0], (-1, len(shape)))
    values = net.broadcast_to(node[2], indices.shape[:1])
    return net.scatter_nd(net.broadcast_to(node[3], shape), indices, values)


def _segments(reduction: Literal["add", "mul", "max", "min"], node: Node, count: Any) -> Tensor:
    """Negative segment numbers go to an extra row, which is dropped."""
    net, x, numbers = node.net, node[0], node[1]
    limits = np.finfo(x.dtype.name) if x.dtype.kind == "f" else np.iinfo(x.dtype.name)
    empty = {"add": 0, "mul": 1, "max": limits.min, "min": limits.max}[reduction]
    start = net.fill((count + 1, *x.shape[numbers.rank :]), empty, x.dtype)
    rows = net.expand_dims(net.elementwise(lambda number: (number + 1).maximum(0), numbers), -1)
    return net.slice_axis(net.scatter_nd(start, rows, x, reduction), 0, 1, count)


def unsorted_segments(reduction: Literal["add", "mul", "max", "min"], node: Node) -> Tensor:
    return _segments(reduction, node, node.sizes(2)[0])


def segment_sum(node: Node) -> Tensor:
    (count,) = node.net.measure(node.net.add(node.net.reduce("max", node[1], keepdims=True), 1))
    return _segments("add", node, count)


def _along(node: Node, vector: Tensor, axis: int) -> Tensor:
    return node.net.reshape(vector, [vector.shape[0] if a == axis else 1 for a in range(node[0].rank)])


def reverse_sequence(node: Node) -> Tensor:
    net, x, lengths = node.net, node[0], node[1]
    time, batch = (as_axis(node.option(name), x.rank) for name in ("SeqDim", "BatchDim"))
    steps = _along(node, net.iota(x.shape[time], lengths.dtype), time)
    source = net.elementwise(lambda t, n: where(t < n, n - 1 - t, t), steps, _along(node, lengths, batch))
    return net.gather_elements(x, net.broadcast_to(source, x.shape), time)


def _with_diagonal(node: Node, matrix: Tensor, diagonal: Tensor) -> Tensor:
    net, (rows, columns) = node.net, matrix.shape[-2:]
    marks = net.elementwise("equal", net.expand_dims(net.iota(rows), 1), net.iota(columns))
    padding = [*[(0, 0)] * (diagonal.rank - 1), (0, rows - diagonal.shape[-1])]
    by_row = net.expand_dims(net.pad(diagonal, padding), -1)
    return net.formula(where, marks, by_row, matrix)


def matrix_diag(node: Node) -> Tensor:
    return _with_diagonal(node, node.net.fill(node[0].shape[-1:] * 2, 0, node.dtype), node[0])


def one_hot(node: Node) -> Tensor:
    return node.net.one_hot(node[0], node.sizes(1)[0], node[2], node[3], node.option("Axis"))


def arg_reduce(reduction: Literal["max", "min"], node: Node) -> Tensor:
    return node.net.arg_reduce(reduction, node[0], node.integer(1), dtype=node.dtype)


def unique(node: Node) -> list[Tensor]:
    values, _, inverse, _ = node.net.unique(node[0], ordered=False)
    return [values, node.net.cast(inverse, node.outputs[1].dtype)]


CONVERTERS: dict[str, Converter] = {
    "GATHER": gather,
    "GATHER_ND": lambda node: node.net.gather_nd(node[0], node[1]),
    "EMBEDDING_LOOKUP": embedding_lookup,
    "SCATTER_ND": scatter_nd,
    "SPARSE_TO_DENSE": sparse_to_dense,
    "DYNAMIC_UPDATE_SLICE": lambda node: node.net.update_slice(node[0], node[1], node[2]),
    "SEGMENT_SUM": segment_sum,
    "UNSORTED_SEGMENT_SUM": partial(unsorted_segments, "add"),
    "UNSORTED_SEGMENT_PROD": partial(unsorted_segments, "mul"),
    "UNSORTED_SEGMENT_MAX": partial(unsorted_segments, "max"),
    "UNSORTED_SEGMENT_MIN": partial(unsorted_segments, "min"),
    "REVERSE_SEQUENCE": reverse_sequence,
    "MATRIX_DIAG": matrix_diag,
    "MATRIX_SET_DIAG": lambda node: _with_diagonal(node, node[0], node[1]),
    "ONE_HOT": one_hot,
    "ARG_MAX": partial(arg_reduce, "max"),
    "ARG_MIN": partial(arg_reduce, "min"),
    "TOPK_V2": lambda node: node.net.top_k(node[0], node.sizes(1)[0], dtype=node.outputs[1].dtype),
    "WHERE": lambda node: node.net.nonzero(node.net.reinterpret(node[0], None)),
    "UNIQUE": unique,
}
