"""Folds the transpose of "transpose, flatten, multiply by constant weights" into the rows of the weights."""

from dataclasses import replace

import numpy as np

from aio_armnn import dims
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Fused, MatMul, Reshape, Transpose
from aio_armnn.optimizer.rewriter import Rewriter, may_absorb


def fold_flattened_transposes(graph: Graph) -> Graph:
    edit = Rewriter(graph)
    for layer in edit:
        head = layer.op.head if isinstance(layer.op, Fused) else layer.op
        edit.keep(_folded(edit, layer) if isinstance(head, MatMul) else layer)
    return edit.finish()


def _folded(edit: Rewriter, matmul: Layer) -> Layer:
    flat, weights, *others = matmul.inputs
    flatten = edit.producers.get(flat)
    if weights.value is None or flatten is None or not isinstance(flatten.op, Reshape):
        return matmul
    transpose = edit.producers.get(flatten.inputs[0])
    if transpose is None or not isinstance(transpose.op, Transpose) or not may_absorb(matmul, transpose):
        return matmul
    axes, shape, depth = transpose.op.axes, transpose.output.shape, weights.value.shape[-2]
    # Values may move only within a row of the flat matrix, and in the same way in each row.
    first = next((axis for axis in range(len(axes)) if dims.product(shape[axis:]) == depth), None)
    if first is None or axes[:first] != tuple(range(first)) or not dims.is_fixed(shape[first:]):
        return matmul
    rows = np.arange(depth).reshape(dims.fixed(shape[first:])).transpose(np.argsort(axes[first:]))
    reordered = Tensor.constant(weights.name, weights.value.take(rows.ravel(), axis=-2))
    direct = edit.keep(Layer.build(f"{matmul.name}:rows", flatten.op, transpose.inputs, hint=flatten.hint))
    return replace(matmul, inputs=(direct.output, reordered, *others))
