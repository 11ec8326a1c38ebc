"""Operators that make constants, or move values without looking at them."""

from collections.abc import Sequence
from typing import Any

from aio_armnn import dims
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.onnx.node import Node, Numbers, converts


@converts("Constant")
def constant(node: Node, **attributes: Any) -> Tensor:
    require(len(attributes) == 1, f"expected one value, got {list(attributes)}")
    ((kind, value),) = attributes.items()
    return node.scope.constant(value) if kind in ("value", "sparse_value") else node.net.constant(value)


@converts("Identity", quantized=True)
def identity(node: Node, x: Tensor) -> Tensor:
    return x


@converts("Reshape")
def reshape(node: Node, x: Tensor, shape: Numbers, allowzero: int = 0) -> Tensor:
    sizes = [x.shape[axis] if n == 0 and not allowzero else n for axis, n in enumerate(node.dims(shape))]
    return node.net.reshape(x, sizes)


@converts("Flatten")
def flatten(node: Node, x: Tensor, axis: int = 1) -> Tensor:
    require(abs(axis) <= x.rank, f"expected an axis from {-x.rank} to {x.rank}, got {axis}")
    return node.net.reshape(x, (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])))


@converts("Transpose")
def transpose(node: Node, x: Tensor, perm: Sequence[int] | None = None) -> Tensor:
    return node.net.transpose(x, range(x.rank)[::-1] if perm is None else perm)
