"""Finding the convolutions that are better computed together, and preparing them for that."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from aio_armnn import dims
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.dense import ConstantWeights, DenseLayer
from aio_armnn_cpu.kernels import chain
from aio_armnn_cpu.target import Target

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

    def lower(
        self,
        assembly: Assembly,
        dense: Mapping[Layer, DenseLayer],
        x: Buffer,
        output: Buffer,
        read: Callable[[Tensor], Buffer],
    ) -> None:
        """From `x`, stored as the first layer wishes, to `output`. `read` gives the epilogues' operands."""

        def result(layer: Layer, buffer: Buffer) -> Result:
            return Result.of(layer.parts.epilogue, list(map(read, layer.parts.operands)), buffer)

        def stage(layer: Layer, source: Buffer, destination: Buffer) -> chain.Stage:
            convolution = dense[layer]
            assert isinstance(convolution, ConstantWeights)
            width = dims.fixed(destination.shape[1:])[1]
            return chain.Stage(
                *convolution.multiplication(assembly, source, result(layer, destination), width)
            )

        middle, head, tail = dense[self.middle], None, None
        assert isinstance(middle, ConstantWeights)
        if self.head is not None:
            ring = chain.ring(*self.head.output.spec, middle.wish)
            head, x = stage(self.head, x, ring), ring
        if self.tail is not None:
            row = chain.row(*self.middle.output.spec, dense[self.tail].wish)
            tail, output = stage(self.tail, row, output), row
        chain.chain(assembly, head, middle.filtering(x, result(self.middle, output)), tail)


def find(graph: Graph, dense: Mapping[Layer, DenseLayer], target: Target) -> dict[Layer, Chain]:
    """The chain of each layer that is in one."""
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
        """The bytes of the layer's weights and of so many rows of its input."""
        convolution = convolutions[layer]
        row = dims.fixed((dims.product(layer.inputs[0].shape[2:]),))[0]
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
    return chains
