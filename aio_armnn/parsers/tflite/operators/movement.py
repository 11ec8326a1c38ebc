"""Operators that move values without changing them."""

from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.tflite.node import Converter, Node


def reshape(node: Node) -> Tensor:
    given = node.optional(1)
    if given is not None and given.rank == 1:
        return node.net.reshape(node[0], node.sizes(1))
    shape = node.option("NewShape", ())
    return node.net.reshape(node[0], () if shape == (0,) else shape)  # old files write a scalar as [0]


def squeeze(node: Node) -> Tensor:
    x = node[0]
    axes = [as_axis(axis, x.rank) for axis in node.option("SqueezeDims", ())]
    return node.net.reshape(
        x, [n for axis, n in enumerate(x.shape) if (axis not in axes if axes else n != 1)]
    )


def pad(node: Node) -> Tensor:
    amounts = node.sizes(1)
    return node.net.pad(node[0], list(zip(amounts[::2], amounts[1::2], strict=False)))


CONVERTERS: dict[str, Converter] = {
    "RESHAPE": reshape,
    "SQUEEZE": squeeze,
    "PAD": pad,
    "CONCATENATION": lambda node: node.net.concat(
        node.operands, node.option("Axis"), quantization=node.quantization
    ),
}
