"""Gives each output of the model a tensor of its own, made by a layer."""

from collections.abc import Sequence
from dataclasses import replace

from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Constant, Reshape
from aio_armnn.optimizer.rewriter import Rewriter


def deliver_outputs(graph: Graph, declared: Sequence[Tensor]) -> Graph:
    """`declared` are the outputs before any pass: a tensor that took the place of one has other scales."""
    edit = Rewriter(graph)
    outputs = tuple(replace(tensor, value=None) for tensor in declared)
    direct: dict[Tensor, Tensor] = {}
    copies = []
    for position, (tensor, output) in enumerate(zip(graph.outputs, outputs, strict=True)):
        if tensor in graph.producers and tensor not in direct:
            direct[tensor] = output
            edit.substitute(tensor, output)
        else:
            op = Reshape(output.shape) if tensor.value is None else Constant()
            source = direct.get(tensor, tensor)
            copies.append(Layer(f"{output.name}:output{position}", op, (source,), (output,)))
    for layer in edit:
        edit.keep(replace(layer, outputs=tuple(direct.get(tensor, tensor) for tensor in layer.outputs)))
    for layer in copies:
        edit.keep(layer)
    return edit.finish(outputs)
