"""From a graph to launches: where each tensor lives, and which kernel computes each layer."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from aio_armnn import dims, layers
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers.movement import View
from aio_armnn.tensor import FLOAT16, INT32
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Region, Storage
from aio_armnn_cpu.codegen.render import obstacle
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.dense import DenseLayer, has_constant_weights
from aio_armnn_cpu.kernels.elementwise import copy, elementwise, fill_halo
from aio_armnn_cpu.kernels.reduction import pool, softmax
from aio_armnn_cpu.kernels.reduction import reduce as reduce_axes
from aio_armnn_cpu.kernels.resample import resample
from aio_armnn_cpu.target import Target

# Kinds whose kernels take any storage for their result and their operands.
_FLEXIBLE = (layers.Elementwise, layers.Dense, layers.Pool, layers.Reduce, layers.Resample)
# Movements that fill their output in order, from one input.
_GATHERING = (layers.Transpose, layers.Slice, layers.Broadcast)


class Lowering:
    def __init__(self, assembly: Assembly, graph: Graph, outer: dict[Tensor, Buffer]) -> None:
        """`outer` has the buffers of the graph's inputs and outputs."""
        self.assembly, self._graph = assembly, graph
        self._buffers = dict(outer)
        self._dense = {
            layer: DenseLayer(layer.parts, assembly.target)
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
            _rule(layer)(self, layer)

    def input(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            assert tensor.value is not None
            self._buffers[tensor] = self.assembly.constant(tensor.value)
        return self._buffers[tensor]

    def output(self, tensor: Tensor) -> Buffer:
        if tensor not in self._buffers:
            self._buffers[tensor] = self._allocate(tensor, self._storage(tensor))
        return self._buffers[tensor]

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
        flexible = all(isinstance(reader.parts.op, _FLEXIBLE) for reader in readers)
        if not wishes or not flexible or not isinstance(maker, _FLEXIBLE + _GATHERING):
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
        dense.lower(self.assembly, self.stored_as(layer.inputs[0], dense.wish), self.result(layer))

    def elementwise(self, layer: Layer) -> None:
        op = layer.op
        assert isinstance(op, layers.Elementwise)
        elementwise(
            self.assembly,
            Result.of(op.formula, list(map(self.input, layer.inputs)), self.output(layer.output)),
        )

    def reshape(self, layer: Layer) -> None:
        view = self.input(layer.inputs[0]).reshape(layer.output.shape)
        if self._buffers.setdefault(layer.output, view).region != view.region:
            copy(self.assembly, view, self._buffers[layer.output])

    def movement(self, layer: Layer) -> None:
        op, output = layer.op, self.output(layer.output)
        assert isinstance(op, layers.Movement)

        def seen(buffer: Buffer, shape: dims.Shape, view: View) -> Buffer:
            return buffer.view(shape, view.strides, view.offset)

        for move in op.moves(*(x.shape for x in layer.inputs)):
            source = seen(self.input(layer.inputs[move.source]), move.shape, move.read)
            copy(
                self.assembly,
                source,
                output if isinstance(op, _GATHERING) else seen(output, move.shape, move.write),
            )

    def rank(self, layer: Layer) -> None:
        copy(
            self.assembly,
            self.assembly.constant(np.array(layer.inputs[0].rank, INT32)),
            self.output(layer.output),
        )


def _with_epilogue(kernel: Callable[..., None]) -> Callable[[Lowering, Layer], None]:
    def rule(lowering: Lowering, layer: Layer) -> None:
        parts = layer.parts
        kernel(lowering.assembly, parts.op, *map(lowering.input, parts.inputs), lowering.result(layer))

    return rule


_FUSIBLE: dict[type[Any], Callable[[Lowering, Layer], None]] = {
    layers.Dense: Lowering.dense,
    layers.Pool: _with_epilogue(pool),
    layers.Reduce: _with_epilogue(reduce_axes),
    layers.Softmax: _with_epilogue(softmax),
    layers.Resample: _with_epilogue(resample),
}
_RULES: dict[type[Any], Callable[[Lowering, Layer], None]] = {
    **_FUSIBLE,
    layers.Elementwise: Lowering.elementwise,
    layers.Reshape: Lowering.reshape,
    layers.Movement: Lowering.movement,
    layers.Rank: Lowering.rank,
}


def _rule(layer: Layer) -> Any:
    rules = _FUSIBLE if isinstance(layer.op, layers.Fused) else _RULES
    return next((rules[kind] for kind in type(layer.parts.op).__mro__ if kind in rules), None)


def refusal(layer: Layer) -> str | None:
    op, inputs, epilogue, _ = layer.parts
    if _rule(layer) is None:
        return f"it has no kernel for {op.kind}{' with an epilogue' * isinstance(layer.op, layers.Fused)}"
    if isinstance(op, layers.Elementwise):
        return obstacle(op.formula)
    if isinstance(op, tuple(_FUSIBLE)) and inputs[0].dtype == FLOAT16:
        return "it computes in float32, not in float16"
    if isinstance(op, layers.Dense) and not has_constant_weights(layer.parts):
        return "the weights are not constant"
    return obstacle(epilogue)


def lower(graph: Graph, target: Target) -> Assembly:
    assembly = Assembly(target)
    outer = {
        x: Buffer(Region("array", number), x.dtype, Storage(x.dtype), x.shape, dims.dense_strides(x.shape))
        for number, x in enumerate((*graph.inputs, *graph.outputs))
    }
    Lowering(assembly, graph, outer).run()
    return assembly
