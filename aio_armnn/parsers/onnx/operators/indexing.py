"""Operators that read or write by position."""

from collections.abc import Callable
from functools import partial

from aio_armnn import dims
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, choice, converts
from aio_armnn.parsers.onnx.tensors import numpy_type, working_type
from aio_armnn.tensor import INT64


@converts("Gather", quantized="moves")
def gather(node: Node, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return node.net.gather(x, indices, axis)


@converts("GatherElements", quantized="moves")
def gather_elements(node: Node, x: Tensor, indices: Tensor, axis: int = 0) -> Tensor:
    return node.net.gather_elements(x, indices, axis)


@converts("GatherND", quantized="moves")
def gather_nd(node: Node, x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    return node.net.gather_nd(x, indices, batch_dims=batch_dims)


@converts("Scatter", "ScatterElements", "ScatterND")
def scatter(
    node: Node, x: Tensor, indices: Tensor, updates: Tensor, axis: int = 0, reduction: str = "none"
) -> Tensor:
    net = node.net
    write: Callable[..., Tensor] = partial(net.scatter_elements, axis=axis)
    write = net.scatter_nd if node.operator == "ScatterND" else write
    ways = {"none": "update", "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "add"}
    way = choice(reduction, ways, "reduction")
    if reduction != "mean":
        return write(x, indices, updates, reduction=way)
    wide = x.dtype if x.dtype.kind == "f" else INT64
    total = write(net.cast(x, wide), indices, net.cast(updates, wide), reduction=way)
    count = write(net.fill(x.shape, 1, wide), indices, net.fill(updates.shape, 1, wide), reduction=way)
    return net.cast(net.elementwise("div" if wide.kind == "f" else "floor_div", total, count), x.dtype)


@converts("TensorScatter")
def tensor_scatter(
    node: Node,
    cache: Tensor,
    update: Tensor,
    starts: Tensor | None = None,
    axis: int = -2,
    mode: str = "linear",
) -> Tensor:
    net, axis = node.net, as_axis(axis, cache.rank)
    places = node.positions(update.shape, axis)
    if starts is not None:
        places = net.add(places, node.along(starts, 0, cache.rank))
    if choice(mode, {"linear": False, "circular": True}, "mode"):
        places = net.elementwise("floor_mod", places, node.sizes(cache.shape[axis]))
    return net.scatter_elements(cache, net.broadcast_to(places, update.shape), update, axis)


@converts("ReverseSequence")
def reverse_sequence(
    node: Node, x: Tensor, lengths: Tensor, batch_axis: int = 1, time_axis: int = 0
) -> Tensor:
    places = node.net.elementwise(
        lambda time, length: where(time < length, length - 1 - time, time),
        node.positions(x.shape, time_axis),
        node.along(lengths, batch_axis, x.rank),
    )
    return node.net.gather_elements(x, node.net.broadcast_to(places, x.shape), time_axis)


@converts("OneHot")
def one_hot(node: Node, indices: Tensor, depth: Tensor, values: Tensor, axis: int = -1) -> Tensor:
    net, count = node.net, node.dim(depth)
    places = net.elementwise(lambda i, n: where(i < 0, i + n, i), net.cast(indices, INT64), node.sizes(count))
    off, on = net.unstack(values)
    return net.one_hot(places, count, on, off, axis)


@converts("Range")
def range_(node: Node, start: Tensor, limit: Tensor, delta: Tensor, stash_type: int = 1) -> Tensor:
    def simplest(x: Tensor) -> Tensor | dims.Dim:
        return node.dim(x) if x.dtype.kind != "f" and node.early(x) else x

    return node.net.range(simplest(start), simplest(limit), simplest(delta), start.dtype)


def _diagonals(node: Node, x: Tensor) -> Tensor:
    """For each place in the last two axes, which diagonal it is on; 0 is the main one."""
    require(x.rank >= 2, f"expected a matrix or a stack of them, got {x.shape}")
    return node.net.sub(node.positions(x.shape, -1), node.positions(x.shape, -2))


@converts("Trilu")
def trilu(node: Node, x: Tensor, k: Tensor | None = None, upper: int = 1) -> Tensor:
    first = 0 if k is None else node.net.reshape(k, ())
    kept = node.net.elementwise("greater_equal" if upper else "less_equal", _diagonals(node, x), first)
    return node.net.elementwise(lambda keep, value: where(keep, value, 0), kept, x)


@converts("EyeLike")
def eye_like(node: Node, x: Tensor, dtype: int = 0, k: int = 0) -> Tensor:
    ones = node.net.elementwise("equal", _diagonals(node, x), k)
    return node.net.cast(ones, working_type(numpy_type(dtype)) if dtype else x.dtype)
