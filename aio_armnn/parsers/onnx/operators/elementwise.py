"""Operators that work value by value."""

from functools import partial

from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import CONVERTERS, Node, converts

_NAMED = {"Add": "add", "Sub": "sub", "Mul": "mul", "Div": "div", "Relu": "relu", "Sigmoid": "sigmoid"}


def _named(function: str, node: Node, *inputs: Tensor) -> Tensor:
    return node.net.elementwise(function, *inputs)


CONVERTERS.update({operator: partial(_named, function) for operator, function in _NAMED.items()})


@converts("Clip")
def clip(
    node: Node, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    x = x if min is None else node.net.elementwise("maximum", x, min)
    return x if max is None else node.net.elementwise("minimum", x, max)
