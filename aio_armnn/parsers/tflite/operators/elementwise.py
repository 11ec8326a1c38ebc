"""Functions of single values."""

from collections.abc import Callable
from typing import Any

from aio_armnn.expressions import Expr
from aio_armnn.graph import Tensor
from aio_armnn.parsers.tflite.node import Converter, Node


def _function(function: str | Callable[..., Expr], arity: int = 1, **parameters: Any) -> Converter:
    def convert(node: Node) -> Tensor:
        operands = [node[position] for position in range(arity)]
        return node.net.elementwise(function, *operands, **node.stored, **parameters)

    return convert


CONVERTERS: dict[str, Converter] = {
    **{name.upper(): _function(name) for name in ("relu", "relu6", "hard_swish", "tanh", "sqrt", "rsqrt")},
    **{name.upper(): _function(name, 2) for name in ("add", "sub", "mul", "div")},
    "LOGISTIC": _function("sigmoid"),
    "QUANTIZE": _function("identity"),
    "DEQUANTIZE": lambda node: node.net.dequantize(node[0]),
}
