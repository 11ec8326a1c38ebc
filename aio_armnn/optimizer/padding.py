"""Folds a Pad into the window of the convolution or pooling that reads it."""

from dataclasses import replace

from aio_armnn.graph import Graph, Layer
from aio_armnn.layers import Conv, Fused, Op, Pad, Pool
from aio_armnn.layers.reduction import lowest
from aio_armnn.layers.window import Padding
from aio_armnn.optimizer.rewriter import Rewriter, may_absorb
from aio_armnn.tensor import Array


def fold_pads(graph: Graph) -> Graph:
    edit = Rewriter(graph)
    for layer in edit:
        while layer.inputs and (folded := _folded(edit.producers.get(layer.inputs[0]), layer)):
            layer = folded
        edit.keep(layer)
    return edit.finish()


def _folded(pad: Layer | None, layer: Layer) -> Layer | None:
    if pad is None or not isinstance(pad.op, Pad) or not may_absorb(layer, pad):
        return None
    x, fill = pad.inputs
    padding = pad.op.padding
    if fill.value is None or (*padding[:1], *padding[-1:]) != ((0, 0), (0, 0)):
        return None
    op = _padded(layer.op, padding[1:-1], fill.value)
    return None if op is None else replace(layer, op=op, inputs=(x, *layer.inputs[1:]))


def _padded(op: Op, padding: Padding, fill: Array) -> Op | None:
    """`op` with more padding, if its own padding acts as `fill` does."""

    def more(own: Padding) -> Padding:
        return tuple((a[0] + b[0], a[1] + b[1]) for a, b in zip(own, padding, strict=True))

    match op:
        case Fused():
            head = _padded(op.head, padding, fill)
            return None if head is None else replace(op, head=head)
        case Conv() if fill == op.input_zero:
            pass
        case Pool(reduction="max") if fill == lowest(fill.dtype):
            pass
        case Pool(reduction="mean") if fill == 0:
            op = replace(op, counted=more(op.counted))
        case _:
            return None
    return replace(op, window=replace(op.window, padding=more(op.window.padding)))
