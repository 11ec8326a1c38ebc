"""Data movement that needs no kernel of its own. It becomes the way that another layer reads or writes."""

from aio_armnn import dims
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Broadcast, Concat, Elementwise, Movement, Pad, Reshape, Slice, Transpose
from aio_armnn.layers.movement import Move, View
from aio_armnn_gpu.kernels.access import Border, Placed


def moves(layer: Layer) -> list[Move]:
    assert isinstance(layer.op, Movement)
    return layer.op.moves(*(x.shape for x in layer.inputs))


def _border(layer: Layer) -> Border:
    assert isinstance(layer.op, Pad)
    x, fill = layer.inputs
    sides = enumerate(layer.op.padding, -x.rank)
    return Border(tuple((axis, pair[0], x.shape[axis]) for axis, pair in sides if pair != (0, 0)), fill)


def as_read(layer: Layer) -> Placed | None:
    """The layer's result as a view of its input, if it has only one that matters."""
    if isinstance(layer.op, Pad):
        corner = tuple(-before for before, _ in layer.op.padding)
        x = layer.inputs[0]
        return Placed(x, layer.output.shape, View.at(x.shape, corner), _border(layer))
    if isinstance(layer.op, Broadcast | Slice | Transpose):
        return Placed(layer.inputs[0], layer.output.shape, moves(layer)[0].read)
    return None


class Fusion:
    """With `across_layers` off, only reshapes are free."""

    def __init__(self, graph: Graph, across_layers: bool) -> None:
        self._graph = graph
        self._aliases: dict[Tensor, Tensor] = {}
        self._reads: dict[Tensor, Placed] = {}
        self._writes: dict[Tensor, Placed] = {}
        self.free: set[Layer] = set()
        for layer in graph.layers:
            if isinstance(layer.op, Reshape):
                self._alias(layer)
            elif across_layers and isinstance(layer.op, Movement) and not self._join_readers(layer):
                self._join_producers(layer)

    def storage(self, tensor: Tensor) -> Tensor:
        """The tensor whose memory this one uses."""
        while tensor in self._aliases:
            tensor = self._aliases[tensor]
        return tensor

    def source(self, tensor: Tensor) -> Placed:
        return self._reads.get(tensor) or Placed.whole(tensor)

    def target(self, tensor: Tensor) -> Placed:
        return self._writes.get(tensor) or Placed.whole(tensor)

    def is_in_place(self, tensor: Tensor) -> bool:
        """Whether its producer writes it where its one reader would move it."""
        return tensor in self._writes

    def _alias(self, layer: Layer) -> None:
        graph, source = self._graph, self.storage(layer.inputs[0])
        if layer.output not in graph.outputs:
            self._aliases[layer.output] = source
        elif source in graph.producers and source not in graph.outputs:
            self._aliases[source] = layer.output
        else:
            return
        self.free.add(layer)

    def _join_readers(self, layer: Layer) -> bool:
        y, view = layer.output, as_read(layer)
        if view is None or y in self._graph.outputs:
            return False
        ranges = () if view.border is None else view.border.ranges
        for reader in self._graph.consumers[y]:
            if not isinstance(reader.op, Elementwise) and y in reader.parts.inputs:
                return False
            if any(reader.output.shape[axis] != y.shape[axis] for axis, _, _ in ranges):
                return False
        self._reads[y] = view
        self.free.add(layer)
        return True

    def _join_producers(self, layer: Layer) -> None:
        y = layer.output
        places: dict[int, Placed] = {}
        match layer.op:
            case Concat():
                places = {m.source: Placed(y, m.shape, m.write) for m in moves(layer)}
            case Transpose(axes):
                strides = dims.dense_strides(y.shape)
                view = View(0, tuple(strides[axes.index(axis)] for axis in range(y.rank)))
                places = {0: Placed(y, layer.inputs[0].shape, view)}
            case Pad():
                border = _border(layer)
                # The producer's threads write the border: there must be some, and a value to write.
                if border.fill.value is not None and all(dims.below(0, n) for _, _, n in border.ranges):
                    places = {0: Placed(y, layer.inputs[0].shape, moves(layer)[0].write, border)}
        for slot, place in places.items():
            x = layer.inputs[slot]
            if self._is_private(x, layer) and x.shape == place.shape:
                self._writes[x] = place
        if places and all(layer.inputs[slot] in self._writes for slot in places):
            self.free.add(layer)

    def _is_private(self, x: Tensor, reader: Layer) -> bool:
        """Whether a computing kernel makes `x` for this one use."""
        graph = self._graph
        producer = graph.producers.get(x)
        is_computed = producer is not None and not isinstance(producer.op, Movement) and x.rank > 0
        is_read_once = graph.consumers[x] == [reader] and reader.inputs.count(x) == 1
        return is_computed and is_read_once and x not in graph.outputs
