"""Folds a scale and an offset per channel, such as a batch normalisation, into float weights and biases."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from aio_armnn.expressions import Step, primitives
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Conv, Elementwise, MatMul
from aio_armnn.optimizer.rewriter import Rewriter, may_absorb
from aio_armnn.tensor import FLOAT32, FLOAT64, Array


class _Line(NamedTuple):
    """`x * scale + offset`."""

    scale: Array
    offset: Array


# What a step of a formula is in terms of x: a line, a constant, or None for anything else.
_Value = _Line | Array | None


def fold_affine(graph: Graph) -> Graph:
    edit = Rewriter(graph)
    outputs = set(graph.outputs)
    for layer in edit:
        match [tensor for tensor in layer.inputs if tensor.value is None]:
            case [x] if x in edit.producers and x not in outputs and len(graph.consumers[x]) == 1:
                with np.errstate(all="ignore"):
                    layer = _folded(edit.producers[x], layer) or layer
        edit.keep(layer)
    return edit.finish()


def _folded(dense: Layer, consumer: Layer) -> Layer | None:
    if not isinstance(dense.op, Conv | MatMul) or not may_absorb(dense, consumer):
        return None
    x, *parameters = dense.inputs
    values = [tensor.value for tensor in parameters if tensor.value is not None]
    if x.dtype not in (FLOAT32, FLOAT64) or len(values) < len(parameters):
        return None
    if (line := _line(consumer, dense.output)) is None:
        return None
    weights, bias = values[0], values[1] if len(values) > 1 else 0.0
    if np.any(line.scale != 1):
        along = (-1, *[1] * (weights.ndim - 1)) if isinstance(dense.op, Conv) else (-1,)
        weights = weights * line.scale.astype(x.dtype).reshape(along)
    channels = weights.shape[0 if isinstance(dense.op, Conv) else -1]
    bias = np.full(channels, bias * line.scale + line.offset, x.dtype)
    # An infinite weight would give NaN where scaling the finished sum gives an infinity.
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        return None
    inputs = x, Tensor.constant(parameters[0].name, weights), Tensor.constant(f"{dense.name}:bias", bias)
    return replace(dense, inputs=inputs, outputs=consumer.outputs)


def _line(layer: Layer, x: Tensor) -> _Line | None:
    """The layer as a line in `x` for each channel, if it is one. Its other inputs are constants."""
    if not isinstance(layer.op, Elementwise) or layer.output.spec != x.spec:
        return None
    arguments: list[_Value] = []
    for tensor in layer.inputs:
        if tensor.value is None:
            arguments.append(_Line(np.ones(1), np.zeros(1)))
        elif set(tensor.shape[:-1]) <= {1}:
            arguments.append(tensor.value.ravel())
        else:
            return None
    result = layer.op.formula.render(arguments, _step)
    return result if isinstance(result, _Line) else None


def _step(step: Step, args: list[_Value]) -> _Value:
    constants = [arg for arg in args if isinstance(arg, np.ndarray)]
    if len(constants) == len(args):
        return primitives.compute(step.op, step.dtype, step.detail, constants)
    match step.op, args:
        case "neg", [_Line(scale, offset)]:
            return _Line(-scale, -offset)
        case "add", [_Line(scale, offset), np.ndarray() as c] | [np.ndarray() as c, _Line(scale, offset)]:
            return _Line(scale, offset + c)
        case "mul", [_Line(scale, offset), np.ndarray() as c] | [np.ndarray() as c, _Line(scale, offset)]:
            return _Line(scale * c, offset * c)
        case "sub", [_Line(scale, offset), np.ndarray() as c]:
            return _Line(scale, offset - c)
        case "sub", [np.ndarray() as c, _Line(scale, offset)]:
            return _Line(-scale, c - offset)
        case "div", [_Line(scale, offset), np.ndarray() as c]:
            return _Line(scale / c, offset / c)
    return None
