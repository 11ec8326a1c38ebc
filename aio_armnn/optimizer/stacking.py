"""Rewrites a graph to run several calls at once, where no call's rows can affect another's.

The inputs of the calls are joined along their first axis. Every tensor that depends on them is then the
join, along some axis, of what each call alone would give. Each layer kind says which axes keep that true.
"""

from __future__ import annotations

from dataclasses import replace

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.errors import UnsupportedError
from aio_armnn.graph import Graph, Layer, Tensor
from aio_armnn.layers import Broadcast, Control, Op, Random, Reshape
from aio_armnn.layers.base import Rows, resized
from aio_armnn.optimizer.simplify import simplify

CALLS = "?calls"  # the open dimension that counts the calls
_COUNT = dims.named(CALLS)


def stack(graph: Graph) -> tuple[Graph, tuple[int, ...]]:
    """The graph for `CALLS` calls, and the axis along which each output is joined.

    Raises `UnsupportedError` with the reason where that cannot be proved right.
    """
    if scalars := [x.name for x in (*graph.inputs, *graph.outputs) if not x.rank]:
        raise UnsupportedError(f"{scalars[0]!r} is a scalar, and so has no rows")
    if not graph.inputs:
        raise UnsupportedError("it has no inputs")
    declared, graph = graph.outputs, simplify(graph)
    stacker = _Stacker(graph)
    for layer in graph.layers:
        stacker.add(layer)
    axes = tuple(stacker.axes.get(y, 0) for y in graph.outputs)
    outputs = []
    for y, axis, like in zip(graph.outputs, axes, declared, strict=True):
        joined = stacker.along(y, axis)
        outputs.append(stacker.apply(Reshape(joined.shape), joined, like))
    return Graph(stacker.inputs, tuple(stacker.layers), tuple(outputs)), axes


def _joined(shape: Shape, axis: int) -> Shape:
    return resized(shape, axis, shape[axis] * _COUNT)


def _draws(layer: Layer) -> bool:
    if isinstance(layer.op, Control):
        return any(_draws(inner) for body in layer.op.graphs for inner in body.layers)
    return isinstance(layer.op, Random) and layer.op.seed is None


class _Stacker:
    def __init__(self, graph: Graph) -> None:
        self.layers: list[Layer] = []
        self.axes = dict.fromkeys(graph.inputs, 0)  # for the tensors that differ from call to call
        self._made = {(x, 0): replace(x, shape=_joined(x.shape, 0)) for x in graph.inputs}
        self.inputs = tuple(self._made.values())

    def apply(self, op: Op, x: Tensor, like: Tensor) -> Tensor:
        self.layers.append(layer := Layer.build(f"{like.name}:rows", op, [x], like.quantization))
        return layer.output

    def along(self, x: Tensor, axis: int) -> Tensor:
        """The calls' `x`, joined along `axis`. One that they all share is repeated."""
        if (x, axis) not in self._made:
            if x in self.axes:
                source = self._made[x, self.axes[x]]
            else:
                before, after = x.shape[:axis], x.shape[axis:]
                source = self.apply(Reshape((*before, 1, *after)), x, x)
                source = self.apply(Broadcast((*before, _COUNT, *after)), source, x)
            self._made[x, axis] = self.apply(Reshape(_joined(x.shape, axis)), source, x)
        return self._made[x, axis]

    def add(self, layer: Layer) -> None:
        if _draws(layer):
            raise UnsupportedError(f"layer {layer.name!r} draws random numbers, which calls must not share")
        if self.axes.keys().isdisjoint(layer.inputs):
            self.layers.append(layer)
            return
        ways = [rows for rows in layer.op.rows(*(x.spec for x in layer.inputs)) if self._fits(layer, rows)]
        if not ways:
            raise UnsupportedError(f"layer {layer.name!r} ({layer.op.kind}) may mix the rows of a batch")
        rows = min(ways, key=lambda rows: self._moves(layer, rows))
        inputs = list(layer.inputs)
        for slot, (x, axis) in enumerate(zip(layer.inputs, rows.inputs, strict=True)):
            if axis is not None and (x in self.axes or slot not in rows.broadcasts or x.shape[axis] != 1):
                inputs[slot] = self.along(x, axis)
        op = layer.op.with_shape(_joined(layer.output.shape, rows.output))
        scales = [y.quantization for y in layer.outputs]
        self.layers.append(new := Layer.build(layer.name, op, inputs, scales, layer.hint))
        for y, joined in zip(layer.outputs, new.outputs, strict=True):
            self.axes[y], self._made[y, rows.output] = rows.output, joined

    def _fits(self, layer: Layer, rows: Rows) -> bool:
        size = layer.output.shape[rows.output]
        sizes = (size if slot in rows.broadcasts else None for slot in range(len(layer.inputs)))
        return all(map(self._can_be, sizes, layer.inputs, rows.inputs))

    def _can_be(self, size: Dim | None, x: Tensor, axis: int | None) -> bool:
        """Whether `x` can have its rows along `axis`, which is to be broadcast to `size` if that is given."""
        if axis is None:
            return x not in self.axes
        if x not in self.axes:
            return size is None or x.shape[axis] in (1, size)
        # Axes with nothing but ones between them put the calls in the same order.
        first, last = sorted((self.axes[x], axis))
        return dims.product(x.shape[first:last]) == 1 and size in (None, x.shape[axis])

    def _moves(self, layer: Layer, rows: Rows) -> int:
        return sum(self.axes.get(x, axis) != axis for x, axis in zip(layer.inputs, rows.inputs, strict=True))
