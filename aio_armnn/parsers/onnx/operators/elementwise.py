"""Operators that work value by value."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from onnx import TensorProto

from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import Expr, where
from aio_armnn.expressions.functions import FUNCTIONS
from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, Stored, choice, converts
from aio_armnn.parsers.onnx.tensors import numpy_type, working_type
from aio_armnn.tensor import FLOAT32, FLOAT64, DType

_SAME_NAME = """Abs Acos Acosh Add And Asin Asinh Atan Atanh Ceil Celu Cos Cosh Div Elu Equal Erf Exp Expm1
    Floor Greater Less Log Log1p Mish Mul Neg Not Or Reciprocal Round Selu Sigmoid Sign Sin Sinh Softplus
    Softsign Sqrt Sub Swish Tan Tanh Where Xor"""
_OTHER_NAME = {
    "BitwiseAnd": "and",
    "BitwiseNot": "not",
    "BitwiseOr": "or",
    "BitwiseXor": "xor",
    "GreaterOrEqual": "greater_equal",
    "HardSwish": "hard_swish",
    "IsNaN": "is_nan",
    "LeakyRelu": "leaky_relu",
    "LessOrEqual": "less_equal",
    "PRelu": "leaky_relu",
}


def _is_inf(x: Expr, detect_negative: int = 1, detect_positive: int = 1) -> Expr:
    return x.equals(np.inf if detect_positive else np.nan) | x.equals(-np.inf if detect_negative else np.nan)


def _shrink(x: Expr, bias: float = 0.0, lambd: float = 0.5) -> Expr:
    real = x if x.dtype.kind == "f" else x.cast(FLOAT64)
    return where(real < -lambd, real + bias, where(real > lambd, real - bias, 0)).cast(x.dtype)


def _mean(*values: Expr) -> Expr:
    return reduce(Expr.__add__, values) / len(values)


# Each takes the operator's inputs, then its attributes.
FORMULAS: dict[str, Callable[..., Expr]] = {
    **{name: FUNCTIONS[name.lower()] for name in _SAME_NAME.split()},
    **{name: FUNCTIONS[ours] for name, ours in _OTHER_NAME.items()},
    "BitShift": lambda x, y, direction: choice(direction, {"LEFT": x << y, "RIGHT": x >> y}, "direction"),
    "Gelu": lambda x, approximate="none": FUNCTIONS["gelu_tanh" if approximate == "tanh" else "gelu"](x),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: FUNCTIONS["hard_sigmoid"](x, alpha, beta),
    "IsInf": _is_inf,
    "Max": lambda *values: reduce(Expr.maximum, values),
    "Mean": _mean,
    "Min": lambda *values: reduce(Expr.minimum, values),
    "Mod": lambda a, b, fmod=0: a.remainder(b) if fmod else FUNCTIONS["floor_mod"](a, b),
    "Shrink": _shrink,
    "Sum": lambda *values: reduce(Expr.__add__, values),
    "ThresholdedRelu": lambda x, alpha=1.0: where(x > alpha, x, 0),
}


@converts(*FORMULAS, quantized="computes")
def formula(node: Node, *inputs: Tensor, **attributes: Any) -> Tensor:
    if {"broadcast", "consumed_inputs"} & attributes.keys():
        raise UnsupportedError(f"expected opset 7 or later, got {node.opset}: export with a newer one")
    function = FORMULAS[node.operator]
    return node.net.elementwise(
        partial(function, **attributes) if attributes else function, *inputs, **node.storing
    )


@converts("Relu", quantized="computes")
def relu(node: Node, x: Tensor) -> Tensor:
    return clip(node, x, 0)


@converts("Clip", quantized="computes")
def clip(
    node: Node, x: Tensor, min: Tensor | float | None = None, max: Tensor | float | None = None
) -> Tensor:
    net = node.net
    sides = [(pick, limit) for pick, limit in ((Expr.maximum, min), (Expr.minimum, max)) if limit is not None]
    limits = [limit for _, limit in sides]

    def clamp(value: Expr, *bounds: Expr) -> Expr:
        for (pick, _), bound in zip(sides, bounds, strict=True):
            value = pick(value, bound)
        return value

    def after_rounding(stored: Stored) -> Tensor:
        """Rounding keeps order, so the layer before can still give integers, which are then clamped."""
        steps = net.quantize(node.shared.rebuilders[x](stored), *stored)
        bounds = [net.quantize(net.tensor(limit, FLOAT32), *stored) for limit in limits]
        return net.formula(clamp, steps, *bounds, quantization=stored.quantization)

    y = net.elementwise(clamp, x, *limits, **node.storing)
    if x in node.shared.rebuilders and not x.quantization:
        node.shared.rebuilders[y] = after_rounding
    return y


@converts("Pow")
def power(node: Node, x: Tensor, y: Tensor) -> Tensor:
    if y.value is not None and y.value.size == 1 and y.value.item() in (1, 2, 3, 4):
        times = int(y.value.item())
        return node.net.formula(lambda base, _: reduce(Expr.__mul__, [base] * times), x, y)
    common = FLOAT64 if x.dtype.kind != "f" and y.dtype.kind == "f" else x.dtype
    return node.net.formula(lambda a, b: FUNCTIONS["pow"](a.cast(common), b.cast(common)).cast(x.dtype), x, y)


def _as_type(node: Node, x: Tensor, dtype: DType) -> Tensor:
    return node.net.cast(node.net.cast(x, dtype), working_type(dtype))


@converts("Cast")
def cast(node: Node, x: Tensor, to: int, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """`saturate` and `round_mode` concern 8-bit floats only."""
    return _as_type(node, x, numpy_type(to))


@converts("CastLike")
def cast_like(node: Node, x: Tensor, like: Tensor, saturate: int = 1, round_mode: str = "up") -> Tensor:
    declared = node.shared.declared.get(like, TensorProto.FLOAT16)
    return node.net.cast(x, like.dtype if declared == TensorProto.FLOAT16 else numpy_type(declared))


@converts("BitCast")
def bit_cast(node: Node, x: Tensor, to: int) -> Tensor:
    dtype = numpy_type(to)
    if x.dtype != dtype and ("f" in (x.dtype.kind, dtype.kind) or x.dtype.itemsize != dtype.itemsize):
        raise UnsupportedError(f"expected integers of one width, got {x.dtype} and {dtype}: use Cast")
    return node.net.cast(x, dtype)
