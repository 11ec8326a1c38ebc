"""How a layer runs on tensors whose axes are stored in another order.

A tensor `x` in layout `order` is stored as `x.transpose(order)`.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar

from aio_armnn import dims
from aio_armnn.dims import Shape
from aio_armnn.graph import Layer
from aio_armnn.layers import (
    ArgReduce,
    Broadcast,
    Concat,
    Cumulative,
    Elementwise,
    Fused,
    Op,
    Pad,
    Reduce,
    Resample,
    Reshape,
    Slice,
    Softmax,
)

T = TypeVar("T")
Layout: TypeAlias = tuple[int, ...]


class Variant(NamedTuple):
    """One way to run a layer. The layout of an input that broadcasts has the output's rank."""

    op: Op
    inputs: tuple[Layout, ...]
    output: Layout


def plain(rank: int) -> Layout:
    return tuple(range(rank))


def permuted(items: Sequence[T], layout: Layout) -> tuple[T, ...]:
    return tuple(items[axis] for axis in layout)


def narrowed(layout: Layout, rank: int) -> Layout:
    """The order of the last `rank` axes."""
    missing = len(layout) - rank
    return tuple(axis - missing for axis in layout if axis >= missing)


def widened(layout: Layout, rank: int) -> Layout:
    """The layout once the tensor has gained leading axes by broadcasting."""
    missing = rank - len(layout)
    return (*range(missing), *(axis + missing for axis in layout))


def moves_data(shape: Shape, a: Layout, b: Layout) -> bool:
    """Whether two layouts differ in more than the places of axes of size 1."""
    return [axis for axis in a if shape[axis] != 1] != [axis for axis in b if shape[axis] != 1]


def variant_giving(layer: Layer, layout: Layout) -> Variant | None:
    """The variant whose output is in `layout`, or as near as a Reshape can get. None if the kind has none."""
    if isinstance(layer.op, Reshape):
        return _reshape_variant(layer, layout, side=1)
    if (op := _permuted_op(layer.op, layout)) is None:
        return None
    head, inputs, _, operands = layer.parts
    # The fill of a Pad and the tables of a Resample have no axes in common with the data.
    data = 1 if isinstance(head, Pad | Resample) else len(inputs)
    layouts = *[layout] * data, *(plain(x.rank) for x in inputs[data:]), *[layout] * len(operands)
    return Variant(op, layouts, layout)


def variant_taking(layer: Layer, layout: Layout) -> Variant | None:
    """The variant that suits an input in `layout`."""
    if isinstance(layer.op, Reshape):
        return _reshape_variant(layer, layout, side=0)
    rank = layer.output.rank
    return variant_giving(layer, widened(layout, rank)) if len(layout) <= rank else None


def _permuted_op(op: Op, layout: Layout) -> Op | None:
    match op:
        case Elementwise():
            return op
        case ArgReduce() | Concat() | Cumulative() | Resample() | Softmax():
            return replace(op, axis=layout.index(op.axis))
        case Reduce():
            return replace(op, axes=tuple(sorted(map(layout.index, op.axes))))
        case Pad():
            return replace(op, padding=permuted(op.padding, layout))
        case Broadcast():
            return replace(op, shape=permuted(op.shape, layout))
        case Slice():
            return Slice(permuted(op.starts, layout), permuted(op.steps, layout), permuted(op.shape, layout))
        case Fused():
            head = _permuted_op(op.head, layout)
            return None if head is None else replace(op, head=head)
    return None


def _reshape_variant(layer: Layer, layout: Layout, side: int) -> Variant:
    """A reshape splits and merges groups of axes, and those can be stored in any order.

    They follow `layout`, which is of the input for `side` 0 and of the output for 1.
    """
    shapes = layer.inputs[0].shape, layer.output.shape

    def position(group: tuple[range, range]) -> int:
        axes = [axis for axis in group[side] if shapes[side][axis] != 1] or group[side]
        return min(map(layout.index, axes), default=0)

    groups = sorted(_groups(*shapes), key=position)
    before, after = (tuple(axis for group in groups for axis in group[which]) for which in (0, 1))
    return Variant(Reshape(permuted(shapes[1], after)), (before,), after)


def _groups(before: Shape, after: Shape) -> list[tuple[range, range]]:
    """Runs of input axes, each with the run of output axes that holds the same values."""
    totals = [dims.product(after[:end]) for end in range(len(after))]
    cuts = [(0, 0)]
    for end in range(1, len(before)):
        total, start = dims.product(before[:end]), cuts[-1][1] + 1
        if 0 not in before and total in totals[start:]:
            cuts.append((end, totals.index(total, start)))
    cuts.append((len(before), len(after)))
    return [(range(a[0], b[0]), range(a[1], b[1])) for a, b in pairwise(cuts)]
