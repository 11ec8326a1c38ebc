"""Operators that make tensors from shapes, or rearrange values without changing them."""

from tflite import MirrorPadMode

from aio_armnn import dims
from aio_armnn.dims import Shape
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import broadcast, require
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import INT32


def reshape(node: Node) -> Tensor:
    given = node.optional(1)
    if given is None or given.rank != 1:
        shape = node.option("NewShape", ())
        return node.net.reshape(node[0], () if shape == (0,) else shape)  # old files write a scalar as [0]
    known = node.known(1)
    return (
        node.net.dynamic_reshape(node[0], node.short(1))
        if known is None
        else node.net.reshape(node[0], known)
    )


def squeeze(node: Node) -> Tensor:
    x, axes = node[0], node.option("SqueezeDims", ())
    if axes:
        return node.net.squeeze(x, axes)
    # Which open axes go depends on their sizes, so they must be fixed unless the rank leaves no doubt.
    kept = [size for size in x.shape if size != 1]
    declared = node.outputs[0].shape
    require(dims.is_fixed(kept) or len(kept) == len(declared), f"cannot tell which axes of {x.shape} go")
    return node.net.reshape(x, kept)


def concatenate(node: Node) -> Tensor:
    y = node.net.concat(node.operands, node.option("Axis"), quantization=node.quantization)
    return node.net.elementwise("identity", y, **node.stored) if node.activation else y


def unpack(node: Node) -> list[Tensor]:
    """The number of outputs fixes the axis, even where the file leaves it open."""
    axis = node.option("Axis")
    return [node.net.squeeze(part, axis) for part in node.net.split(node[0], [1] * len(node.outputs), axis)]


def pad(node: Node) -> Tensor:
    return node.net.pad(node[0], node.pairs(1), value=node.optional(2) or 0)


def mirror_pad(node: Node) -> Tensor:
    reflect = node.option("Mode") == MirrorPadMode.REFLECT
    return node.net.pad(node[0], node.pairs(1), "reflect" if reflect else "symmetric")


def space_to_batch(node: Node) -> Tensor:
    return node.net.space_to_batch(node[0], node.integers(1), node.pairs(2))


def batch_to_space(node: Node) -> Tensor:
    return node.net.batch_to_space(node[0], node.integers(1), node.pairs(2))


def number_range(node: Node) -> Tensor:
    start, stop, step = (node[i] if (known := node.known(i)) is None else known[0] for i in range(3))
    return node.net.range(start, stop, step, node.dtype)


def _sizes(node: Node, values: Shape) -> Tensor:
    return node.conversion.sizes.tensor(values, node.dtype)


CONVERTERS: dict[str, Converter] = {
    "SHAPE": lambda node: _sizes(node, node[0].shape),
    "RANK": lambda node: node.net.constant(node[0].rank, INT32),
    "BROADCAST_ARGS": lambda node: _sizes(node, broadcast(tuple(node.sizes(0)), tuple(node.sizes(1)))),
    "FILL": lambda node: node.net.broadcast_to(node.net.reshape(node[1], ()), node.sizes(0)),
    "ZEROS_LIKE": lambda node: node.net.fill(node[0].shape, 0, node.dtype),
    "RANGE": number_range,
    "DENSIFY": lambda node: node[0],  # sparse constants are expanded as they are read
    "RESHAPE": reshape,
    "SQUEEZE": squeeze,
    "EXPAND_DIMS": lambda node: node.net.expand_dims(node[0], node.integer(1)),
    "TRANSPOSE": lambda node: node.net.transpose(node[0], node.integers(1)),
    "REVERSE_V2": lambda node: node.net.reverse(node[0], node.integers(1)),
    "BROADCAST_TO": lambda node: node.net.broadcast_to(node[0], node.sizes(1)),
    "TILE": lambda node: node.net.tile(node[0], node.sizes(1)),
    "CONCATENATION": concatenate,
    "PACK": lambda node: node.net.stack(node.operands, node.option("Axis"), quantization=node.quantization),
    "UNPACK": unpack,
    "SPLIT": lambda node: node.net.split(node[1], len(node.outputs), node.integer(0)),
    "SPLIT_V": lambda node: node.net.split(node[0], node.sizes(1), node.integer(2)),
    "PAD": pad,
    "PADV2": pad,
    "MIRROR_PAD": mirror_pad,
    "SPACE_TO_DEPTH": lambda node: node.net.space_to_depth(node[0], node.option("BlockSize")),
    "DEPTH_TO_SPACE": lambda node: node.net.depth_to_space(node[0], node.option("BlockSize")),
    "SPACE_TO_BATCH_ND": space_to_batch,
    "BATCH_TO_SPACE_ND": batch_to_space,
}
