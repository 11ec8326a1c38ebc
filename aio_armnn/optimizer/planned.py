"""Sets apart the layers that depend on open sizes alone, which need not run in every call."""

from dataclasses import replace

from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Broadcast, Measure, Scan, While


def split_planned(graph: Graph) -> tuple[Graph, Graph]:
    """The planned layers, and the rest, which reads their outputs."""
    varying = set(graph.inputs)
    steady: set[Layer] = set()
    measured: set[str] = set()  # the sizes that depend on data
    late: set[Tensor] = set()  # and the tensors that depend on those
    for layer in graph.layers:
        if measured and not (measured.isdisjoint(layer.uses) and late.isdisjoint(layer.inputs)):
            late.update(layer.outputs)
        is_early = isinstance(layer.op, Measure) and late.isdisjoint(layer.outputs)
        is_decision = isinstance(layer.op, While) or not (layer.op.folds or is_early)
        if varying.isdisjoint(layer.inputs) and not is_decision:
            steady.add(layer)
        else:
            varying.update(layer.outputs)
            measured.update(layer.binds)
    # Every plan would hold the large result of a Broadcast, which is no slower to make than to read.
    for layer in reversed(graph.layers):
        if isinstance(layer.op, Broadcast) and steady.isdisjoint(graph.consumers.get(layer.output, ())):
            steady.discard(layer)

    rest = replace(graph, layers=tuple(layer for layer in graph.layers if layer not in steady))
    layers = tuple(layer for layer in graph.layers if layer in steady)
    needed = {*rest.consumers, *rest.outputs}
    outputs = tuple(tensor for layer in layers for tensor in layer.outputs if tensor in needed)
    return Graph((), layers, outputs), rest


def hoist_planned(graph: Graph) -> Graph:
    """Move such layers out of the bodies of scans, so that a backend runs the rest of a loop on its own."""
    layers: list[Layer] = []
    for layer in graph.layers:
        if isinstance(layer.op, Scan):
            planned, body = split_planned(hoist_planned(layer.op.body))
            layers += planned.layers
            body = replace(body, inputs=(*body.inputs, *planned.outputs))
            layer = replace(layer, op=layer.op.with_graphs([body]), inputs=(*layer.inputs, *planned.outputs))
        layers.append(layer)
    return replace(graph, layers=tuple(layers))
