"""From a graph to launches: where each tensor lives, and how it is stored."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from aio_armnn import dims, layers
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Region, Storage
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.dense import dense_layer
from aio_armnn_cpu.kernels.elementwise import copy, fill_halo
from aio_armnn_cpu.target import Target

# Kinds whose kernels take any storage for their result and their operands.
_FLEXIBLE = (layers.Elementwise, layers.Dense, layers.Pool, layers.Reduce, layers.Resample)
# Movements that fill their output in order, from one input.
GATHERING = (layers.Transpose, layers.Slice, layers.Broadcast)

Rule: TypeAlias = Callable[["Lowering", Layer], None]


class Lowering:
    def __init__(self, assembly: Assembly, graph: Graph, outer: dict[Tensor, Buffer], rule: Rule) -> None:
        """`outer` has the buffers of the graph's inputs and outputs, and `rule` lowers one layer."""
        self.assembly, self._graph, self.rule = assembly, graph, rule
        self._buffers = dict(outer)
        self._dense = {
            layer: dense_layer(layer.parts, assembly.target)
            for layer in graph.layers
            if isinstance(layer.parts.op, layers.Dense)
        }
        # What is only reshaped on its way out is written straight to the output.
        for layer in reversed(graph.layers):
            source = layer.inputs[0] if isinstance(layer.op, layers.Reshape) else None
            if source in graph.producers and source not in self._buffers and layer.output in self._buffers:
                self._buffers[source] = self._buffers[layer.output].reshape(source.shape)

    def run(self) -> None:
        for layer in self._graph.layers:
            self.assembly.layer = layer.name
            self.rule(self, layer)

    def input(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            assert tensor.value is not None
            self._buffers[tensor] = self.assembly.constant(tensor.value)
        return self._buffers[tensor]

    def output(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            self._buffers[tensor] = self._allocate(tensor, self._storage(tensor))
        return self._buffers[tensor]

    def alias(self, tensor: Tensor, view: Buffer) -> None:
        """Let `tensor` be a view without gaps, which is copied only if the tensor has its place already."""
        if self._buffers.setdefault(tensor, view).region != view.region:
            copy(self.assembly, view, self._buffers[tensor])

    def result(self, layer: Layer) -> Result:
        parts = layer.parts
        return Result.of(parts.epilogue, [self.input(x) for x in parts.operands], self.output(layer.output))

    def _allocate(self, tensor: Tensor, storage: Storage) -> Buffer:
        buffer = self.assembly.temporary(tensor.shape, tensor.dtype, storage)
        fill_halo(self.assembly, buffer)
        return buffer

    def _storage(self, tensor: Tensor) -> Storage:
        """What its convolutions wish for, if all who touch the tensor can go along."""
        readers, maker = self._graph.consumers[tensor], self._graph.producers[tensor].parts.op
        wishes = [self._dense[r].wish for r in readers if r in self._dense and r.inputs[0] is tensor]
        as_weights = any(r in self._dense and tensor in r.parts.inputs[1:] for r in readers)
        flexible = not as_weights and all(isinstance(reader.parts.op, _FLEXIBLE) for reader in readers)
        if not wishes or not flexible or not isinstance(maker, _FLEXIBLE + GATHERING):
            return Storage(tensor.dtype, overread=True)
        return reduce(lambda chosen, wish: chosen.joined(wish) or chosen, wishes)

    def stored_as(self, tensor: Tensor, wish: Storage) -> Buffer:
        buffer = self.input(tensor)
        if buffer.storage.serves(wish):
            return buffer
        staged = self._allocate(tensor, wish)
        copy(self.assembly, buffer, staged)
        return staged

    def dense(self, layer: Layer) -> None:
        dense = self._dense.pop(layer)
        dense.lower(
            self.assembly, self.stored_as(layer.inputs[0], dense.wish), self.result(layer), self.input
        )


def lower(graph: Graph, target: Target, rule: Rule) -> Assembly:
    assembly = Assembly(target)
    outer = {
        x: Buffer(Region("array", number), x.dtype, Storage(x.dtype), x.shape, dims.dense_strides(x.shape))
        for number, x in enumerate((*graph.inputs, *graph.outputs))
    }
    Lowering(assembly, graph, outer, rule).run()
    return assembly
