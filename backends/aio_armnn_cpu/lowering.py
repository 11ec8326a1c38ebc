"""From a graph to launches: where each tensor lives, and how it is stored."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

from aio_armnn import dims, layers
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn_cpu import attention, chains, views
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Region, Storage, arranged
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.dense import dense_layer
from aio_armnn_cpu.kernels.elementwise import copy, fill_halo
from aio_armnn_cpu.target import Target

# Kinds that work along the last axis alone, so that gaps between rows cost them nothing.
_BY_ROWS = (layers.Elementwise, layers.Dense, layers.Pool, layers.Concat)
# Kinds whose kernels take any storage for their result and their operands.
_FLEXIBLE = (*_BY_ROWS, layers.Reduce, layers.Resample, layers.Transpose, layers.Slice, layers.Broadcast)
# Kinds that take it for their result only.
_FLEXIBLE_MAKERS = (*_FLEXIBLE, layers.Reshape, layers.Normalize, layers.Gather)

Rule: TypeAlias = Callable[["Lowering", Layer], None]


class Lowering:
    def __init__(self, assembly: Assembly, graph: Graph, outer: dict[Tensor, Buffer], rule: Rule) -> None:
        """`outer` has the buffers of the graph's inputs and outputs, and `rule` lowers one layer."""
        self.assembly, self._graph, self.rule = assembly, graph, rule
        self._buffers = dict(outer)
        self._views: dict[Tensor, Buffer] = {}  # tensors that are copied only if a reader insists
        self.dense_layers = {
            layer: dense_layer(layer.parts, assembly.target)
            for layer in graph.layers
            if isinstance(layer.parts.op, layers.Dense)
        }
        self._groups: dict[Layer, chains.Chain | attention.Attention] = {}  # layers that share a kernel
        for find in (chains.find, attention.find):
            for group in find(graph, self.dense_layers, assembly.target):
                self._groups.update(dict.fromkeys(group.layers, group))
        # What is only reshaped on its way out is written straight to the output.
        for layer in reversed(graph.layers):
            source = layer.inputs[0] if isinstance(layer.op, layers.Reshape) else None
            if source in graph.producers and source not in self._buffers and layer.output in self._buffers:
                self._buffers[source] = self._buffers[layer.output].reshape(source.shape)

    def run(self) -> None:
        for layer in self._graph.layers:
            self.assembly.layer = layer.name
            if (group := self._groups.get(layer)) is None:
                self.rule(self, layer)
            elif layer is group.layers[-1]:
                group.lower(self)

    def input(self, tensor: Tensor) -> Buffer:
        """The tensor as `_storage` would have it."""
        if tensor not in self._buffers and tensor in self._views:
            reader, self.assembly.layer = self.assembly.layer, self._graph.producers[tensor].name
            self._buffers[tensor] = self._allocate(tensor, self._storage(tensor))
            copy(self.assembly, self._views[tensor], self._buffers[tensor])
            self.assembly.layer = reader
        elif tensor not in self._buffers:
            assert tensor.value is not None
            self._buffers[tensor] = self.assembly.constant(tensor.value)
        return self._buffers[tensor]

    def view(self, tensor: Tensor) -> Buffer:
        """The tensor where it is, with any strides and storage."""
        return self._buffers.get(tensor) or self._views.get(tensor) or self.input(tensor)

    def rows(self, tensor: Tensor) -> Buffer:
        """For a kernel that reads vectors along the last axis."""
        buffer = self.view(tensor)
        return buffer if views.has_long_rows(buffer) else self.input(tensor)

    def output(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            self._buffers.update(self._destinations(tensor))
        return self._buffers[tensor]

    def alias(self, tensor: Tensor, view: Buffer) -> None:
        """Let `tensor` be a view, which is copied now only if the tensor has its place already."""
        if tensor in self._buffers:
            self.move(view, self._buffers[tensor])
        elif views.is_plain(view) and Storage(tensor.dtype, overread=True).serves(self._storage(tensor)):
            self._buffers[tensor] = views.detached(view)
        else:
            self._views[tensor] = view

    def move(self, source: Buffer, destination: Buffer) -> None:
        """Two views share a region only where the values were written to their destination at once."""
        if source.region != destination.region:
            copy(self.assembly, source, destination)

    def result(self, layer: Layer) -> Result:
        parts = layer.parts
        read = self.rows if isinstance(parts.op, _BY_ROWS) else self.input
        return Result.of(parts.epilogue, list(map(read, parts.operands)), self.output(layer.output))

    def _destinations(self, tensor: Tensor) -> dict[Tensor, Buffer]:
        """Places for a new tensor and for what it is only moved to, as far ahead as one buffer serves all."""
        path = [tensor]
        while path[-1] not in self._buffers and len(readers := self._graph.consumers[path[-1]]) == 1:
            if not views.only_moves(readers[0], path[-1]):
                break
            path.append(readers[0].output)
        by_rows = isinstance(self._graph.producers[tensor].parts.op, (*_BY_ROWS, layers.Normalize))
        while len(path) > 1:
            end = self._buffers.get(path[-1])
            draft = end or arranged(path[-1].shape, path[-1].dtype, self._storage(path[-1]))
            place = self._traced_back(path, draft).get(tensor)
            if place and (views.is_plain(place) or (by_rows and views.has_long_rows(place))):
                return self._traced_back(path, end or self._allocate(path[-1], draft.storage))
            path.pop()
        return {tensor: self._allocate(tensor, self._storage(tensor))}

    def _traced_back(self, path: list[Tensor], end: Buffer) -> dict[Tensor, Buffer]:
        places = {path[-1]: end}
        for later, earlier in pairwise(reversed(path)):
            place = views.place_in(self._graph.producers[later], earlier, places[later])
            if place is None:
                break
            places[earlier] = views.detached(place)
        return places

    def _allocate(self, tensor: Tensor, storage: Storage) -> Buffer:
        buffer = self.assembly.temporary(tensor.shape, tensor.dtype, storage)
        fill_halo(self.assembly, buffer)
        return buffer

    def _storage(self, tensor: Tensor) -> Storage:
        """What its convolutions wish for, if all who touch the tensor can go along."""
        readers, maker = self._graph.consumers[tensor], self._graph.producers[tensor].parts.op
        wishes = [
            self.dense_layers[r].wish for r in readers if r in self.dense_layers and r.inputs[0] is tensor
        ]
        as_weights = any(r in self.dense_layers and tensor in r.parts.inputs[1:] for r in readers)
        flexible = not as_weights and all(isinstance(reader.parts.op, _FLEXIBLE) for reader in readers)
        if not wishes or not flexible or not isinstance(maker, _FLEXIBLE_MAKERS):
            return Storage(tensor.dtype, overread=True)
        return reduce(lambda chosen, wish: chosen.joined(wish) or chosen, wishes)

    def stored_as(self, tensor: Tensor, wish: Storage) -> Buffer:
        if tensor in self._views and self._storage(tensor).serves(wish):
            self.input(tensor)
        buffer = self.view(tensor)
        if tensor in self._buffers and buffer.storage.serves(wish):
            return buffer
        staged = self._allocate(tensor, wish)
        copy(self.assembly, buffer, staged)
        return staged

    def dense(self, layer: Layer) -> None:
        self.dense_layers[layer].lower(self.assembly, self.data(layer), self.result(layer), self.input)

    def data(self, layer: Layer) -> Buffer:
        """A dense layer's first input, stored as it wishes."""
        dense, x = self.dense_layers[layer], self.view(layer.inputs[0])
        pointwise = dense.window is None or (set(dense.window.size) == {1} and not dense.wish.halo)
        in_place = pointwise and x.strides[-1] == 1 and x.storage.serves(dense.wish)
        return x if in_place else self.stored_as(layer.inputs[0], dense.wish)


def lower(graph: Graph, target: Target, rule: Rule) -> Assembly:
    assembly = Assembly(target)
    outer = {
        x: Buffer(Region("array", number), x.dtype, Storage(x.dtype), x.shape, dims.dense_strides(x.shape))
        for number, x in enumerate((*graph.inputs, *graph.outputs))
    }
    Lowering(assembly, graph, outer, rule).run()
    return assembly
