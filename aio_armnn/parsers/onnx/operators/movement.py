"""Operators that make constants, or move values without looking at them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import broadcast, require
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, Numbers, choice, converts
from aio_armnn.parsers.onnx.operators.sizes import less
from aio_armnn.parsers.onnx.operators.spatial import channels_first, channels_last, pairs
from aio_armnn.tensor import BOOL, INT64

_MOST_PADDING = 2**24  # more is a damaged file, which must not exhaust memory
_ENDLESS = (2**31 - 1, 2**63 - 1)  # as the end of a slice, in either direction


@converts("Constant")
def constant(node: Node, **attributes: Any) -> Tensor:
    require(len(attributes) == 1, f"expected one value, got {list(attributes)}")
    ((kind, value),) = attributes.items()
    if kind in ("value", "sparse_value"):
        return node.scope.constant(value)
    return node.net.constant(value, np.int64 if kind.startswith("value_int") else None)


@converts("ConstantOfShape")
def constant_of_shape(node: Node, shape: Tensor, value: TensorProto | None = None) -> Tensor:
    item = node.net.constant(0.0) if value is None else node.scope.constant(value)
    return node.net.broadcast_to(node.net.reshape(item, ()), node.dims(shape))


@converts("Identity", "OptionalGetElement", quantized="computes")
def identity(node: Node, x: Tensor) -> Tensor:
    return x


@converts("OptionalHasElement")
def has_element(node: Node, x: Tensor | None = None) -> Tensor:
    return node.net.constant(x is not None)


@converts("Reshape", quantized="moves")
def reshape(node: Node, x: Tensor, shape: Numbers, allowzero: int = 0) -> Tensor:
    if (sizes := node.early(shape)) is None:
        return node.net.dynamic_reshape(x, node.net.tensor(shape), copy_zeros=not allowzero)
    return node.net.reshape(x, [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(sizes)])


@converts("Flatten", quantized="moves")
def flatten(node: Node, x: Tensor, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"expected an axis from {-x.rank} to {x.rank}, got {axis}")
    return node.net.reshape(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@converts("Squeeze", quantized="moves")
def squeeze(node: Node, x: Tensor, axes: Numbers = ()) -> Tensor:
    if chosen := node.ints(axes):
        return node.net.squeeze(x, chosen)
    fixed = [size for size in x.shape if isinstance(size, int) and size != 1]
    if not node.scope.callers and node.shared.ranks.get(node.outputs[0]) == len(fixed):
        return node.net.reshape(x, fixed)  # by the file's own word, every open size is 1
    if unknown := [size for size in x.shape if isinstance(size, Open)]:
        node.net.check(
            node.sizes([less(size, 1) + less(1, size) for size in unknown], BOOL),
            "an open size of 1 would change the rank after Squeeze: export it with axes",
        )
    return node.net.reshape(x, [size for size in x.shape if size != 1])


@converts("Unsqueeze", quantized="moves")
def unsqueeze(node: Node, x: Tensor, axes: Numbers) -> Tensor:
    return node.net.expand_dims(x, node.ints(axes))


@converts("Transpose", quantized="computes")
def transpose(node: Node, x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
    return node.net.transpose(x, range(x.rank)[::-1] if perm is None else perm)


@converts("Expand", quantized="moves")
def expand(node: Node, x: Tensor, shape: Tensor) -> Tensor:
    return node.net.broadcast_to(x, broadcast(x.shape, tuple(node.dims(shape))))


@converts("Tile", quantized="moves")
def tile(node: Node, x: Tensor, repeats: Tensor) -> Tensor:
    return node.net.tile(x, node.dims(repeats))


@converts("Concat", quantized="computes")
def concat(node: Node, *inputs: Tensor, axis: int) -> Tensor:
    net = node.net
    # Exporters start growing tensors from an empty one of any shape.
    parts = [x for x in inputs if x.shape != (0,)] or inputs[:1]
    if node.stored:
        return net.concat([net.quantize(x, *node.stored) for x in parts], axis)
    return net.concat([net.dequantize(x) for x in parts], axis)


@converts("Split", quantized="moves")
def split(
    node: Node, x: Tensor, split: Numbers | None = None, axis: int = 0, num_outputs: int = 0
) -> list[Tensor]:
    size, count = x.shape[as_axis(axis, x.rank)], len(node.outputs)
    require(num_outputs in (0, count), f"expected {num_outputs} outputs, got {count}")
    if split is not None and (sizes := node.dims(split)):
        return node.net.split(x, sizes, axis)
    each = dims.ceil_div(size, count)
    return node.net.split(x, [*[each] * (count - 1), size - each * (count - 1)], axis)


@converts("Slice", quantized="moves")
def slice_(
    node: Node,
    x: Tensor,
    starts: Numbers,
    ends: Numbers,
    axes: Numbers | None = None,
    steps: Numbers | None = None,
) -> Tensor:
    net = node.net
    firsts, lasts = _bounds(node, starts), _bounds(node, ends)
    chosen = range(len(firsts)) if axes is None else [as_axis(axis, x.rank) for axis in node.ints(axes)]
    strides = [1] * len(firsts) if steps is None else _bounds(node, steps)
    require(len(set(chosen)) == len(chosen), f"expected each axis at most once, got {list(chosen)}")
    ranges = [slice(None)] * x.rank
    for axis, start, end, step in zip(chosen, firsts, lasts, strides, strict=True):
        size = x.shape[axis]
        if isinstance(start, Tensor) or isinstance(end, Tensor) or not isinstance(step, int):
            first = net.elementwise("maximum", net.scalar(start, INT64), node.sizes(-size))
            x = net.dynamic_slice(x, axis, first, end, step)
        else:
            stop = None if end in _ENDLESS else _from_start(end, size, -(step < 0))
            ranges[axis] = slice(_from_start(start, size, 0, clamp=step < 0), stop, step)
    return net.slice(x, *ranges)


def _bounds(node: Node, bounds: Numbers) -> Sequence[Dim | Tensor]:
    known = node.early(bounds)
    return node.net.unstack(bounds) if known is None else known


def _from_start(bound: Dim, size: Dim, lowest: int, clamp: bool = False) -> Dim:
    """An open bound may turn out negative. ONNX, unlike Python, clamps a backward start to index 0."""
    if isinstance(bound, Open) or (clamp and bound < -1):
        return dims.maximum(bound + size * less(bound, 0), lowest)
    return bound


@converts("Pad")
def pad(
    node: Node,
    x: Tensor,
    pads: Numbers,
    value: Tensor | float | None = None,
    axes: Tensor | None = None,
    mode: str = "constant",
) -> Tensor:
    net = node.net
    if (amounts := node.early(pads)) is None:
        added = node.dims(net.relu(pads))
        cut = node.dims(net.elementwise(lambda amount: (-amount).maximum(0), pads))
    else:
        huge = any(dims.below(_MOST_PADDING, n) for n in amounts)
        require(not huge, f"expected padding of at most {_MOST_PADDING}, got {amounts}: get a new copy")
        added, cut = [dims.maximum(n, 0) for n in amounts], [dims.maximum(-n, 0) for n in amounts]
    chosen = range(x.rank) if axes is None else [as_axis(axis, x.rank) for axis in node.ints(axes)]
    require(len(added) == 2 * len(chosen), f"expected {2 * len(chosen)} amounts, got {len(added)}")
    padding: list[tuple[Dim, Dim]] = [(0, 0)] * x.rank
    for axis, sides in zip(chosen, pairs(added), strict=True):
        padding[axis] = sides

    def cropped(y: Tensor) -> Tensor:
        for axis, (before, after) in zip(chosen, pairs(cut), strict=True):
            if (before, after) != (0, 0):
                y = net.slice_axis(y, axis, before, y.shape[axis] - before - after)
        return y

    if mode != "constant":  # these repeat only what is left
        return net.pad(cropped(x), padding, choice(mode, {m: m for m in ("reflect", "edge", "wrap")}, "mode"))
    if value is None or (isinstance(value, Tensor) and 0 in value.shape):
        value = 0
    return cropped(net.pad(x, padding, value=value))


@converts("DepthToSpace", quantized="moves")
def depth_to_space(node: Node, x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    order = choice(mode, {"DCR": "dcr", "CRD": "crd"}, "mode")
    return channels_first(node, node.net.depth_to_space(channels_last(node, x), blocksize, order))


@converts("SpaceToDepth", quantized="moves")
def space_to_depth(node: Node, x: Tensor, blocksize: int, mode: str = "DCR") -> Tensor:
    y = node.net.space_to_depth(channels_last(node, x), blocksize)
    by_channel = choice(mode, {"DCR": False, "CRD": True}, "mode")
    return channels_first(node, node.net.channel_shuffle(y, blocksize**2) if by_channel else y)
