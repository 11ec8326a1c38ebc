"""Moves transposes until they cancel.

A Transpose layer only notes that its result is stored in another layout. Each layer that can work in any
layout takes the one that moves the fewest values, and a transpose is made only where a reader needs one.
"""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from aio_armnn import dims
from aio_armnn.dims import Shape
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Op, Reshape, Transpose
from aio_armnn.optimizer.axes import (
    Layout,
    Variant,
    moves_data,
    narrowed,
    permuted,
    plain,
    variant_giving,
    variant_taking,
)
from aio_armnn.optimizer.rewriter import Rewriter

_OPEN_SIZE = 64  # what an open dimension counts as when costs are compared

# The layouts that a tensor's readers want, each with the number of values to move if it comes in another.
_Wishes = defaultdict[Tensor, dict[Layout, int]]


class _Stored(NamedTuple):
    """Where a tensor of the old graph is in the new one."""

    tensor: Tensor
    layout: Layout
    cause: Layer | None = None  # the Transpose that was put off: it lends its name and hint


def propagate_layouts(graph: Graph) -> Graph:
    if not any(isinstance(layer.op, Transpose) for layer in graph.layers):
        return graph
    return _Propagation(graph).run()


def _size(tensor: Tensor) -> int:
    return dims.evaluate(dims.product(tensor.shape), defaultdict(lambda: _OPEN_SIZE))


def _wishes(graph: Graph) -> _Wishes:
    wishes: _Wishes = defaultdict(dict)

    def wish(tensor: Tensor, layout: Layout, cost: int) -> None:
        layout = narrowed(layout, tensor.rank)
        wishes[tensor][layout] = min(wishes[tensor].get(layout, 0) + cost, _size(tensor))

    for tensor in graph.outputs:
        wish(tensor, plain(tensor.rank), _size(tensor))
    for layer in reversed(graph.layers):
        if isinstance(layer.op, Transpose):
            for layout, cost in wishes[layer.output].items():
                wish(layer.inputs[0], permuted(layer.op.axes, layout), cost)
        elif variant_giving(layer, plain(layer.output.rank)) is None:
            for tensor in layer.inputs:
                wish(tensor, plain(tensor.rank), _size(tensor))
        else:
            for layout, cost in wishes[layer.output].items():
                variant = variant_giving(layer, layout)
                assert variant is not None
                for tensor, wanted in zip(layer.inputs, variant.inputs, strict=True):
                    wish(tensor, wanted, cost)
    return wishes


def _reshaped(tensor: Tensor, shape: Shape) -> Tensor:
    """A new tensor for the same values. Scales per channel would name the wrong axis."""
    whole = tensor.quantization is not None and tensor.quantization.axis is None
    return Tensor(tensor.name, shape, tensor.dtype, tensor.quantization if whole else None)


class _Propagation:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._edit = Rewriter(graph)
        self._wishes = _wishes(graph)
        self._stored: dict[Tensor, _Stored] = {}
        self._moved: dict[tuple[Tensor, Op], Tensor] = {}
        self._names = Counter(layer.name for layer in graph.layers if not isinstance(layer.op, Transpose))

    def run(self) -> Graph:
        for layer in self._graph.layers:
            if isinstance(layer.op, Transpose):
                source = self._find(layer.inputs[0])
                layout = tuple(map(layer.op.axes.index, source.layout))
                self._stored[layer.output] = _Stored(source.tensor, layout, layer)
            elif variants := self._variants(layer):
                self._emit(layer, min(variants, key=lambda variant: self._cost(layer, variant)))
            else:
                inputs = tuple(self._fetch(tensor, plain(tensor.rank), layer.hint) for tensor in layer.inputs)
                self._edit.keep(replace(layer, inputs=inputs))
        for tensor in self._graph.outputs:
            self._edit.substitute(tensor, self._fetch(tensor, plain(tensor.rank), None))
        return self._edit.finish()

    def _find(self, tensor: Tensor) -> _Stored:
        return self._stored.get(tensor) or _Stored(tensor, plain(tensor.rank))

    def _variants(self, layer: Layer) -> list[Variant]:
        """Those that suit an input come first and win ties: an activation stays next to its producer."""
        given = dict.fromkeys(self._find(tensor).layout for tensor in layer.inputs if tensor.value is None)
        wanted = plain(layer.output.rank), *self._wishes[layer.output]
        variants = [variant_taking(layer, layout) for layout in sorted(given, key=len, reverse=True)]
        variants += [variant_giving(layer, layout) for layout in wanted]
        return [variant for variant in variants if variant is not None]

    def _cost(self, layer: Layer, variant: Variant) -> int:
        wishes = self._wishes[layer.output].items()
        cost = sum(cost for layout, cost in wishes if moves_data(layer.output.shape, layout, variant.output))
        for tensor, layout in dict(zip(layer.inputs, variant.inputs, strict=True)).items():
            source = self._find(tensor).tensor
            op = self._movement(tensor, narrowed(layout, tensor.rank))
            if isinstance(op, Transpose) and source.value is None and (source, op) not in self._moved:
                cost += _size(tensor)
        return cost

    def _emit(self, layer: Layer, variant: Variant) -> None:
        pairs = zip(layer.inputs, variant.inputs, strict=True)
        inputs = tuple(self._fetch(tensor, layout, layer.hint) for tensor, layout in pairs)
        output = layer.output
        if variant.output != plain(output.rank):
            output = _reshaped(output, permuted(output.shape, variant.output))
            cause = next(filter(None, (self._find(tensor).cause for tensor in layer.inputs)), None)
            self._stored[layer.output] = _Stored(output, variant.output, cause)
        self._edit.keep(replace(layer, op=variant.op, inputs=inputs, outputs=(output,)))

    def _movement(self, tensor: Tensor, layout: Layout) -> Op:
        """What brings `tensor` from where it is stored to `layout`."""
        stored = self._find(tensor).layout
        if moves_data(tensor.shape, stored, layout):
            return Transpose(tuple(map(stored.index, layout)))
        return Reshape(permuted(tensor.shape, layout))

    def _fetch(self, tensor: Tensor, layout: Layout, hint: str | None) -> Tensor:
        """`tensor` in `layout`, which has more axes if the tensor is to broadcast."""
        result, _, cause = self._find(tensor)
        name, hint = (cause.name, cause.hint) if cause else (f"{tensor.name}:transposed", hint)
        result = self._move(result, self._movement(tensor, narrowed(layout, tensor.rank)), name, hint)
        missing = len(layout) - tensor.rank
        shape = permuted((1,) * missing + tensor.shape, layout)
        while len(shape) > tensor.rank and shape[0] == 1:
            shape = shape[1:]
        return self._move(result, Reshape(shape), name, hint)

    def _move(self, tensor: Tensor, op: Op, name: str, hint: str | None) -> Tensor:
        """Apply `op` once, however many layers ask for it."""
        if op == Reshape(tensor.shape):
            return tensor
        if (tensor, op) not in self._moved:
            output = _reshaped(tensor, op.infer(tensor.spec)[0].shape)
            if tensor.value is None:
                unique = f"{name}:{self._names[name]}" if self._names[name] else name
                self._names[name] += 1
                output = replace(output, name=unique)
                self._edit.keep(Layer(unique, op, (tensor,), (output,), hint))
            else:
                output = replace(output, value=op.compute(tensor.value)[0])
            self._moved[tensor, op] = output
        return self._moved[tensor, op]
