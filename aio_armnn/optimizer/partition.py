"""Groups assigned layers into segments, and copies tensors between memories."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from aio_armnn.backend import HOST
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import MemCopy
from aio_armnn.optimizer.assignment import Choice
from aio_armnn.optimizer.crossings import awaited_by, side, waiting_for
from aio_armnn.optimizer.segments import Partition, Placement, Segment


def partition(graph: Graph, planned: Graph, choices: Mapping[Layer, Choice]) -> Partition:
    builder = _Builder((*graph.inputs, *planned.outputs))
    results = set(graph.outputs)
    for layers in _groups(graph, planned, choices):
        members = set(layers)
        outputs = [
            tensor
            for layer in layers
            for tensor in layer.outputs
            if tensor in results or layer.binds or not members.issuperset(graph.consumers.get(tensor, ()))
        ]
        builder.add_layers(layers, outputs, choices)
    delivered = builder.download(graph.outputs)
    segments, placement = tuple(builder.segments), tuple(builder.placement)
    return Partition(graph.inputs, delivered, planned, segments, builder.memories, placement)


def _groups(graph: Graph, planned: Graph, choices: Mapping[Layer, Choice]) -> list[list[Layer]]:
    """Layers of a backend go together if they wait for the same work elsewhere, and the same waits for them.

    So none holds up another backend, or is held up by one, for the sake of its neighbours. Along an edge
    between groups the first set grows or the second shrinks, so their sizes give an order without cycles.
    """
    before, after = awaited_by(graph, planned, choices), waiting_for(graph, planned, choices)
    groups = defaultdict(list)
    for layer in graph.layers:
        groups[side(layer, choices), before[layer], after[layer]].append(layer)
    return [groups[key] for key in sorted(groups, key=lambda key: key[1].bit_count() - key[2].bit_count())]


class _Builder:
    def __init__(self, given: Iterable[Tensor]) -> None:
        self.segments: list[Segment] = []
        self.placement: list[Placement] = []
        self.memories = dict.fromkeys(given, HOST)
        self._makers: dict[Tensor, int] = {}  # positions in `segments`
        self._copies: dict[tuple[Tensor, str], Tensor] = {}

    def add_layers(self, layers: list[Layer], outputs: list[Tensor], choices: Mapping[Layer, Choice]) -> None:
        backend = choices[layers[0]].backend
        memory = backend.memory_name
        read = dict.fromkeys(tensor for layer in layers for tensor in layer.inputs)
        inputs = [tensor for tensor in read if tensor in self.memories]
        # Backends know only their own memory and the host's, so a copy between two devices takes two steps.
        foreign = [tensor for tensor in inputs if self.memories[tensor] != memory]
        local = dict(zip(foreign, self._copy(self.download(foreign), memory, backend.name), strict=True))

        def localised(tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
            return tuple(local.get(tensor, tensor) for tensor in tensors)

        body = tuple(replace(layer, inputs=localised(layer.inputs)) for layer in layers)
        reasons = [choices[layer].reason for layer in layers]
        self._add(backend.name, Graph(localised(inputs), body, tuple(outputs)), memory, reasons)

    def download(self, tensors: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return self._copy(tensors, HOST, None)

    def _copy(self, tensors: Sequence[Tensor], memory: str, backend: str | None) -> tuple[Tensor, ...]:
        """`tensors` in `memory`, copied by `backend` or else by the backend that made them."""
        batches = defaultdict(list)
        for tensor in tensors:
            if self.memories[tensor] != memory and (tensor, memory) not in self._copies:
                batches[self._makers.get(tensor)].append(tensor)
        for sources in map(tuple, batches.values()):
            copies = tuple(map(replace, sources))
            self._copies.update({(x, memory): copy for x, copy in zip(sources, copies, strict=True)})
            layer = Layer(f"{sources[0].name}:to_{memory}", MemCopy(), sources, copies)
            reason = f"copies from {self.memories[sources[0]]} memory to {memory} memory"
            owner = backend or self.segments[self._makers[sources[0]]].backend
            self._add(owner, Graph(sources, (layer,), copies), memory, [reason])
        return tuple(self._copies.get((tensor, memory), tensor) for tensor in tensors)

    def _add(self, backend: str, graph: Graph, memory: str, reasons: list[str]) -> None:
        self._makers.update(dict.fromkeys(graph.outputs, len(self.segments)))
        self.memories.update(dict.fromkeys(graph.outputs, memory))
        self.segments.append(Segment(backend, graph))
        for layer, reason in zip(graph.layers, reasons, strict=True):
            self.placement.append(Placement(layer.name, backend, reason))
