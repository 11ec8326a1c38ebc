"""What a layer waits for on other backends, and what waits for it there.

Both are sets of layers, as the bits of an integer. Only layers next to another backend have a bit, so a
model on one backend costs nothing.
"""

from collections.abc import Mapping

from aio_armnn.graph import Graph, Layer
from aio_armnn.optimizer.assignment import Choice


def awaited_by(graph: Graph, choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """For each layer, the layers that it depends on by way of a change of backend."""
    made = graph.producers
    return _beyond({layer: [made[x] for x in layer.inputs if x in made] for layer in graph.layers}, choices)


def waiting_for(graph: Graph, choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """For each layer, the layers that depend on it by way of a change of backend."""
    readers = {
        layer: [reader for x in layer.outputs for reader in graph.consumers.get(x, ())]
        for layer in reversed(graph.layers)
    }
    return _beyond(readers, choices)


def _beyond(neighbours: dict[Layer, list[Layer]], choices: Mapping[Layer, Choice]) -> dict[Layer, int]:
    """Each layer comes after its neighbours in `neighbours`."""

    def crosses(a: Layer, b: Layer) -> bool:
        return choices[a].backend is not choices[b].backend

    border = dict.fromkeys(b for a, others in neighbours.items() for b in others if crosses(a, b))
    reached = {layer: 1 << bit for bit, layer in enumerate(border)}
    beyond = dict.fromkeys(neighbours, 0)
    for layer, others in neighbours.items():
        reached.setdefault(layer, 0)
        for other in others:
            reached[layer] |= reached[other]
            beyond[layer] |= reached[other] if crosses(layer, other) else beyond[other]
    return beyond
