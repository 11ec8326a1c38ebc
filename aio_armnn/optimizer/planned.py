"""Sets apart the layers that depend on open sizes alone, which need not run in every call."""

from dataclasses import replace

from aio_armnn.graph import Graph, Layer
from aio_armnn.layers import Broadcast


def split_planned(graph: Graph) -> tuple[Graph, Graph]:
    """The planned layers, and the rest, which reads their outputs."""
    varying = set(graph.inputs)
    steady: set[Layer] = set()
    for layer in graph.layers:
        if varying.isdisjoint(layer.inputs) and not layer.binds:
            steady.add(layer)
        else:
            varying.update(layer.outputs)
    # Every plan would hold the large result of a Broadcast, which is no slower to make than to read.
    for layer in reversed(graph.layers):
        if isinstance(layer.op, Broadcast) and steady.isdisjoint(graph.consumers.get(layer.output, ())):
            steady.discard(layer)

    rest = replace(graph, layers=tuple(layer for layer in graph.layers if layer not in steady))
    layers = tuple(layer for layer in graph.layers if layer in steady)
    needed = {*rest.consumers, *rest.outputs}
    outputs = tuple(tensor for layer in layers for tensor in layer.outputs if tensor in needed)
    return Graph((), layers, outputs), rest
