"""Functions of single values."""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

from aio_armnn.errors import ModelError
from aio_armnn.expressions import Expr
from aio_armnn.graph import Tensor
from aio_armnn.parsers.tflite.node import Converter, Node
from aio_armnn.tensor import FLOAT32, INT32, INT64

# Operators that have the name of their function.
_UNARY = "abs ceil cos elu exp floor hard_swish log neg relu relu6 round rsqrt sign sin sqrt square tanh"
_ARITHMETIC = "add sub mul div pow floor_div floor_mod maximum minimum squared_difference atan2"
_COMPARISONS = "equal not_equal less less_equal greater greater_equal"


def _apply(node: Node, function: str | Callable[..., Expr], *operands: Tensor, **parameters: Any) -> Tensor:
    if node.dtype in (INT32, INT64):  # plain arithmetic, whatever scales the file notes
        plain = (node.net.reinterpret(x, None) for x in operands)
        return node.net.elementwise(function, *plain, activation=node.activation, **parameters)
    return node.net.elementwise(function, *operands, **node.stored, **parameters)


def _function(function: str | Callable[..., Expr], arity: int = 1, **parameters: Any) -> Converter:
    return lambda node: _apply(node, function, *(node[i] for i in range(arity)), **parameters)


def select(node: Node) -> Tensor:
    """A vector condition picks whole rows."""
    condition, yes = node[0], node[1]
    if condition.rank == 1 and yes.rank > 1:
        condition = node.net.reshape(condition, (*condition.shape, *[1] * (yes.rank - 1)))
    return _apply(node, "where", condition, yes, node[2])


def right_shift(x: Expr, count: Expr) -> Expr:
    return x >> count.clip(0, x.dtype.itemsize * 8 - 1)


def quantize(node: Node) -> Tensor:
    wanted = node.quantization
    if wanted is None:
        raise ModelError("expected an output with a scale")
    if node.dtype != INT32:
        return node.net.quantize(node[0], wanted, node.dtype)
    steps = node.net.elementwise(lambda real: (real * (1 / wanted.scale)).math("round").cast(INT32), node[0])
    return node.net.add(steps, wanted.zero_point)


def fake_quantize(node: Node) -> Tensor:
    low, high, bits, narrow = map(node.option, ("Min", "Max", "NumBits", "NarrowRange"))
    return node.net.fake_quantize(node[0], low, high, bits=bits, narrow=narrow)


def bucketize(node: Node) -> Tensor:
    net, boundaries = node.net, node.net.constant(node.option("Boundaries", ()), FLOAT32)
    values = net.expand_dims(net.cast(node[0], FLOAT32), -1)
    return net.reduce(
        "sum", net.elementwise(lambda x, b: (~(x < b)).cast(node.dtype), values, boundaries), -1
    )


CONVERTERS: dict[str, Converter] = {
    **{name.upper(): _function(name) for name in _UNARY.split()},
    **{name.upper(): _function(name, 2) for name in (*_ARITHMETIC.split(), *_COMPARISONS.split())},
    "LOGISTIC": _function("sigmoid"),
    "RELU_N1_TO_1": _function("clip", low=-1, high=1),
    "RELU_0_TO_1": _function("clip", low=0, high=1),
    "LEAKY_RELU": lambda node: _apply(node, "leaky_relu", node[0], alpha=node.option("Alpha")),
    "PRELU": _function("leaky_relu", 2),
    "GELU": lambda node: _apply(node, "gelu_tanh" if node.option("Approximate") else "gelu", node[0]),
    "LOGICAL_AND": _function("and", 2),
    "LOGICAL_OR": _function("or", 2),
    "LOGICAL_NOT": _function("not"),
    "BITWISE_XOR": _function("xor", 2),
    "RIGHT_SHIFT": _function(right_shift, 2),
    "ADD_N": lambda node: _apply(node, lambda *terms: reduce(operator.add, terms), *node.operands),
    "SELECT": select,
    "SELECT_V2": _function("where", 3),
    "BUCKETIZE": bucketize,
    "CAST": lambda node: node.net.cast(node[0], node.dtype),
    "QUANTIZE": quantize,
    "DEQUANTIZE": lambda node: node.net.dequantize(node[0]),
    "FAKE_QUANT": fake_quantize,
}
