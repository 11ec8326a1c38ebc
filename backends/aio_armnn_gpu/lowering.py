"""From a segment's layers to its launches. The result is plain data, the same for every device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aio_armnn import dims, layers
from aio_armnn.backend.layout import overlaps
from aio_armnn.dims import Dim
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.tensor import INT64, Array
from aio_armnn_gpu.fusion import Fusion, as_read, moves
from aio_armnn_gpu.kernels import dense, packing, pointwise, rows, windows
from aio_armnn_gpu.kernels.access import Placed, Sink
from aio_armnn_gpu.kernels.source import Launch

MOST_VALUES = 2**31 - 2**20  # in a tensor: kernels index with 32 bits, and may count a little past the end

# What `_launches` knows.
KINDS = (
    layers.ArgReduce,
    layers.Conv,
    layers.Elementwise,
    layers.Gather,
    layers.MatMul,
    layers.Movement,
    layers.Normalize,
    layers.Pool,
    layers.Rank,
    layers.Reduce,
    layers.Resample,
    layers.Softmax,
)


class IndexCheck(NamedTuple):
    """A layer whose kernel writes to `report` if it meets an index outside `size`."""

    layer: str
    size: Dim
    report: Tensor


@dataclass(frozen=True)
class Program:
    """Each tensor of a launch is an input, an output, a constant, scratch or a check's report."""

    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    constants: dict[Tensor, Array]
    scratch: tuple[Tensor, ...]
    neighbours: list[list[int]]  # for each scratch tensor, those alive with it
    fills: tuple[tuple[Tensor, Array], ...]  # scalars that are written before the launches, with no kernel
    launches: tuple[Launch, ...]
    checks: tuple[IndexCheck, ...]


def lower(graph: Graph, across_layers: bool) -> Program:
    return _Lowering(graph, across_layers).program()


class _Lowering:
    def __init__(self, graph: Graph, across_layers: bool) -> None:
        self._graph, self._fusion = graph, Fusion(graph, across_layers)
        self._fills: list[tuple[Tensor, Array]] = []
        self._checks: list[IndexCheck] = []
        self._constants: dict[Tensor, Array] = {}
        self._packed: dict[tuple[layers.Dense, Tensor], tuple[Tensor, list[Launch]]] = {}
        self._stand_ins: dict[Tensor, Tensor] = {}
        self._lifetimes: dict[Tensor, tuple[int, int]] = {}

    def program(self) -> Program:
        graph = self._graph
        wanted = [layer for layer in graph.layers if layer not in self._fusion.free]
        written = [
            launch._replace(layer=layer.name)
            for layer in wanted
            for launch in self._launches(layer)
            if launch.groups != 0
        ]
        fills = tuple((self._use(tensor, 0), value) for tensor, value in self._fills)
        launches = tuple(
            launch._replace(tensors=tuple(self._use(tensor, step) for tensor in launch.tensors))
            for step, launch in enumerate(written)
        )
        elsewhere = {*graph.inputs, *graph.outputs, *self._constants, *(c.report for c in self._checks)}
        scratch = tuple(tensor for tensor in self._lifetimes if tensor not in elsewhere)
        neighbours = overlaps([self._lifetimes[tensor] for tensor in scratch])
        return Program(
            graph.inputs,
            graph.outputs,
            self._constants,
            scratch,
            neighbours,
            fills,
            launches,
            tuple(self._checks),
        )

    def _use(self, tensor: Tensor, step: int) -> Tensor:
        """The tensor's storage. A constant's value is set apart, to be dropped once it is on the device."""
        tensor = self._fusion.storage(tensor)
        if tensor.value is not None:
            if tensor not in self._stand_ins:
                self._stand_ins[tensor] = Tensor(tensor.name, tensor.shape, tensor.dtype)
                self._constants[self._stand_ins[tensor]] = np.require(tensor.value, None, "C")
            tensor = self._stand_ins[tensor]
        self._lifetimes[tensor] = (self._lifetimes.get(tensor, (step,))[0], step)
        return tensor

    def _launches(self, layer: Layer) -> list[Launch]:
        fusion = self._fusion
        op, inputs, epilogue, operands = layer.parts
        if isinstance(op, layers.Elementwise):
            epilogue, operands = op.formula, inputs
        sink = Sink(epilogue, [fusion.source(x) for x in operands], fusion.target(layer.output))
        match op:
            case layers.Elementwise():
                return [pointwise.elementwise(sink)]
            case layers.Movement():
                return self._movement(layer)
            case layers.Conv() | layers.MatMul():
                x, weights, *bias = inputs
                packed, launches = self._packed.get((op, weights)) or packing.pack(op, weights)
                self._packed[op, weights] = packed, []  # layers may share weights
                if isinstance(op, layers.MatMul):
                    return launches + dense.matmul(op, x, packed, bias, sink)
                if packing.is_depthwise(op, weights):
                    return [*launches, windows.depthwise(op, x, packed, bias, sink)]
                return launches + dense.convolution(op, x, packed, bias, sink)
            case layers.Pool():
                return [windows.pool(op, inputs[0], sink)]
            case layers.Reduce():
                return [rows.reduce(op, inputs[0], sink)]
            case layers.ArgReduce():
                return [rows.arg_reduce(op, inputs[0], sink)]
            case layers.Softmax():
                return [rows.softmax(op, inputs[0], sink)]
            case layers.Normalize():
                return [rows.normalize(op, inputs[0], sink)]
            case layers.Resample():
                return [pointwise.resample(op, inputs[0], inputs[1], inputs[2], sink)]
            case layers.Gather():
                check = IndexCheck(layer.name, inputs[0].shape[op.axis], Tensor("report", (2,), INT64))
                self._checks.append(check)
                return [pointwise.gather(op, inputs[0], inputs[1], check.report, sink)]
        assert isinstance(op, layers.Rank)
        self._fills.append((layer.output, np.array(inputs[0].rank, layer.output.dtype)))
        return []

    def _movement(self, layer: Layer) -> list[Launch]:
        if (source := as_read(layer)) is not None:
            return [pointwise.copy(source, Placed.whole(layer.output))]
        return [
            pointwise.copy(Placed(x, move.shape, move.read), Placed(layer.output, move.shape, move.write))
            for move in moves(layer)
            if not self._fusion.is_in_place(x := layer.inputs[move.source]) and dims.product(move.shape) != 0
        ]
