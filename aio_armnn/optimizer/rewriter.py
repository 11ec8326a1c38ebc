"""What the passes share: copying a graph layer by layer, with changes."""

from collections.abc import Iterator
from dataclasses import replace

from aio_armnn.graph import Graph, Layer, Tensor


def without_dead_layers(graph: Graph) -> Graph:
    """Only the layers that an output depends on, and those that measure a size."""
    needed = set(graph.outputs)
    live = []
    for layer in reversed(graph.layers):
        if layer.binds or not needed.isdisjoint(layer.outputs):
            live.append(layer)
            needed.update(layer.inputs)
    return replace(graph, layers=tuple(reversed(live)))


def may_absorb(host: Layer, guest: Layer) -> bool:
    """Whether `host` can take over the work of `guest` without overruling its hint."""
    return guest.hint in (None, host.hint)


class Rewriter:
    """Iterate over the old layers, and for each either `keep` a layer or `substitute` its outputs.

    A layer that absorbs its producer need not remove it: `finish` drops what nothing reads any more.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._layers: list[Layer] = []
        self._substitutes: dict[Tensor, Tensor] = {}
        self.producers: dict[Tensor, Layer] = {}  # among the layers kept so far

    def __iter__(self) -> Iterator[Layer]:
        for layer in self._graph.layers:
            inputs = self._current(layer.inputs)
            yield layer if inputs == layer.inputs else replace(layer, inputs=inputs)

    def _current(self, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple(self._substitutes.get(tensor, tensor) for tensor in tensors)

    def keep(self, layer: Layer) -> Layer:
        self._layers.append(layer)
        self.producers.update(dict.fromkeys(layer.outputs, layer))
        return layer

    def substitute(self, old: Tensor, new: Tensor) -> None:
        """Later layers, and the graph's outputs, read `new` in place of `old`."""
        self._substitutes[old] = new

    def finish(self, outputs: tuple[Tensor, ...] | None = None) -> Graph:
        outputs = outputs or self._current(self._graph.outputs)
        return without_dead_layers(Graph(self._graph.inputs, tuple(self._layers), outputs))
