"""Finding the convolutions that are better computed together, and preparing them for that."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from aio_armnn import dims
from aio_armnn.graph import Graph, Layer
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.dense import ConstantWeights, DenseLayer
from aio_armnn_cpu.kernels import chain
from aio_armnn_cpu.kernels.tiling import Stage
from aio_armnn_cpu.target import Target

if TYPE_CHECKING:
    from aio_armnn_cpu.lowering import Lowering

_FEWEST_PIXELS = 12  # along each axis: shorter rows waste tiles, and fewer leave threads idle
_STACK_BYTES = 384 << 10


@dataclass(frozen=True)
class Chain:
    """A depthwise layer, with the convolution that feeds it, the pointwise one that it feeds, or both."""

    head: Layer | None
    middle: Layer
    tail: Layer | None

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in (self.head, self.middle, self.tail) if layer is not None]

    def lower(self, lowering: Lowering) -> None:
        assembly, dense, read = lowering.assembly, lowering.dense_layers, lowering.rows
        x, output = lowering.data(self.layers[0]), lowering.output(self.layers[-1].output)

        def result(layer: Layer, buffer: Buffer) -> Result:
            return Result.of(layer.parts.epilogue, list(map(read, layer.parts.operands)), buffer)

        def stage(layer: Layer, source: Buffer, destination: Buffer) -> Stage:
            convolution = dense[layer]
            assert isinstance(convolution, ConstantWeights)
            width = dims.fixed(destination.shape[1:])[1]
            return convolution.multiplication(assembly, source, result(layer, destination), width)

        middle, head, tail = dense[self.middle], None, None
        assert isinstance(middle, ConstantWeights)
        if self.head is not None:
            ring = chain.ring(*self.head.output.spec, middle.wish)
            head, x = stage(self.head, x, ring), ring
        if self.tail is not None:
            row = chain.row(*self.middle.output.spec, dense[self.tail].wish)
            tail, output = stage(self.tail, row, output), row
        chain.chain(assembly, head, middle.filtering(x, result(self.middle, output)), tail)


def find(graph: Graph, dense: Mapping[Layer, DenseLayer], target: Target) -> list[Chain]:
    convolutions = {
        layer: convolution
        for layer, convolution in dense.items()
        if isinstance(convolution, ConstantWeights) and convolution.form is None and layer.output.rank == 4
        if convolution.window and dims.is_fixed((*layer.inputs[0].shape[1:], *layer.output.shape[1:]))
    }
    outputs = set(graph.outputs)
    chains: dict[Layer, Chain] = {}

    def links(first: Layer | None, second: Layer | None) -> bool:
        if first not in convolutions or second not in convolutions or first in chains:
            return False
        alone = graph.consumers[first.output] == [second] and first.output not in outputs
        different = convolutions[first].is_depthwise != convolutions[second].is_depthwise
        return alone and different and first.output not in second.inputs[1:]

    def cached(layer: Layer, rows: int) -> int:
        """The bytes of the layer's weights and of so many rows of its input, with their halo."""
        convolution = convolutions[layer]
        width, channels, *sides = dims.fixed((*layer.inputs[0].shape[2:], *convolution.padding[1]))
        row = (width + 2 * max(sides)) * channels
        return (convolution.matrix.size + rows * row) * convolution.dot.data.itemsize

    for middle, convolution in convolutions.items():
        window = convolution.window
        if (
            not (window and convolution.is_depthwise)
            or min(dims.fixed(middle.output.shape[1:3])) < _FEWEST_PIXELS
        ):
            continue
        head, tail = graph.producers.get(middle.inputs[0]), next(iter(graph.consumers[middle.output]), None)
        room = target.l2_bytes * 3 // 4 - cached(middle, window.spans[0])
        if cached(middle, window.spans[0]) > _STACK_BYTES:
            continue
        if head and links(head, middle) and cached(head, 1) <= room:
            room -= cached(head, 1)
        else:
            head = None
        if not (tail and links(middle, tail) and convolutions[tail].is_pointwise and cached(tail, 1) <= room):
            tail = None
        if head or tail:
            found = Chain(head, middle, tail)
            chains.update(dict.fromkeys(found.layers, found))
    return list(dict.fromkeys(chains.values()))
