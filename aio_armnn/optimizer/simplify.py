"""Computes what is constant, removes layers that change nothing, and merges reshapes."""

from dataclasses import replace

import numpy as np

from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Broadcast, Concat, Elementwise, Pad, Rank, Reshape, Slice
from aio_armnn.optimizer.rewriter import Rewriter
from aio_armnn.tensor import Array


def simplify(graph: Graph) -> Graph:
    edit = Rewriter(graph)
    for layer in edit:
        if isinstance(layer.op, Reshape):
            before = edit.producers.get(layer.inputs[0])
            if before is not None and isinstance(before.op, Reshape):
                layer = replace(layer, inputs=before.inputs)
        if (values := _constant_outputs(layer)) is not None:
            for tensor, value in zip(layer.outputs, values, strict=True):
                edit.substitute(tensor, replace(tensor, value=value))
        elif (source := _copied_input(layer)) is not None and source.spec == layer.output.spec:
            edit.substitute(layer.output, source)
        else:
            edit.keep(layer)
    return edit.finish()


def _constant_outputs(layer: Layer) -> tuple[Array, ...] | None:
    if isinstance(layer.op, Rank):
        return (np.array(layer.inputs[0].rank, layer.output.dtype),)
    if any(tensor.value is None for tensor in layer.inputs) or layer.op.is_open or not layer.op.folds:
        return None
    return layer.compute({}, {})


def _copied_input(layer: Layer) -> Tensor | None:
    """The input that the output equals, provided that it has the same shape."""
    match layer.op:
        case Reshape() | Broadcast() | Pad():
            return layer.inputs[0]
        case Concat() if len(layer.inputs) == 1:
            return layer.inputs[0]
        case Slice(starts=starts, steps=steps) if set(starts) <= {0} and set(steps) <= {1}:
            return layer.inputs[0]
        case Elementwise(formula=formula) if formula.result < len(layer.inputs):
            return layer.inputs[formula.result]
    return None
