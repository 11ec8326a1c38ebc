"""What a layer waits for on other backends, and what waits for it there.

Both are sets of layers, as the bits of an integer. Only layers next to another backend have a bit, so a
model on one backend costs nothing.
"""

from collections.abc import Mapping

from aio_armnn.backend.own import OWN
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.optimizer.assignment import Choice


def side(layer: Layer, choices: Mapping[Layer, Choice]) -> Layer | str:
    """The layer's backend. Each that the runtime runs is a side of its own: planning may follow it."""
    return layer if choices[layer].backend is OWN else choices[layer].backend.name


def awaited_by(graph: Graph, planned: Graph, choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """For each layer, the layers that it depends on by way of a change of side."""
    return _beyond(_sources(graph, planned), choices)


def waiting_for(graph: Graph, planned: Graph, choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """For each layer, the layers that depend on it by way of a change of side."""
    readers: dict[Layer, list[Layer]] = {layer: [] for layer in reversed(graph.layers)}
    for layer, sources in _sources(graph, planned).items():
        for source in sources:
            readers[source].append(layer)
    return _beyond(readers, choices)


def _sources(graph: Graph, planned: Graph) -> dict[Layer, list[Layer]]:
    """The layers that make each layer's inputs, or measure sizes that it or its planned inputs need."""
    measuring = {symbol: layer for layer in graph.layers for symbol in layer.binds}
    makers: dict[Tensor, list[Layer]] = {tensor: [layer] for tensor, layer in graph.producers.items()}

    def sources(layer: Layer) -> list[Layer]:
        sizes = sorted(measuring.keys() & layer.uses) if measuring else []
        data = [maker for tensor in layer.inputs for maker in makers.get(tensor, ())]
        return list(dict.fromkeys([*data, *(measuring[symbol] for symbol in sizes)]))

    for layer in planned.layers:
        makers.update(dict.fromkeys(layer.outputs, sources(layer)))
    return {layer: sources(layer) for layer in graph.layers}


def _beyond(neighbours: dict[Layer, list[Layer]], choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """Each layer comes after its neighbours in `neighbours`."""
    sides = {layer: side(layer, choices) for layer in neighbours}
    border = dict.fromkeys(b for a, others in neighbours.items() for b in others if sides[a] != sides[b])
    reached = {layer: 1 << bit for bit, layer in enumerate(border)}
    beyond = dict.fromkeys(neighbours, 0)
    for layer, others in neighbours.items():
        reached.setdefault(layer, 0)
        for other in others:
            reached[layer] |= reached[other]
            beyond[layer] |= beyond[other] if sides[layer] == sides[other] else reached[other]
    return beyond
