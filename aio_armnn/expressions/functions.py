"""The elementwise functions that `Network.elementwise` knows by name."""

import math
import operator
from collections.abc import Callable
from functools import partial

from aio_armnn.expressions import trigonometry
from aio_armnn.expressions.expr import Expr, where


def sigmoid(x: Expr) -> Expr:
    return 1 / (1 + (-x).math("exp"))


def hard_sigmoid(x: Expr, alpha: float = 1 / 6, beta: float = 0.5) -> Expr:
    return (x * alpha + beta).clip(0, 1)


def leaky_relu(x: Expr, alpha: Expr | float = 0.01) -> Expr:
    return where(x < 0, x * alpha, x)


def elu(x: Expr, alpha: float = 1.0) -> Expr:
    return where(x < 0, (x.math("exp") - 1) * alpha, x)


def softplus(x: Expr) -> Expr:
    return x.maximum(0) + (1 + (-abs(x)).math("exp")).math("log")


def gelu(x: Expr) -> Expr:
    return x * 0.5 * (1 + (x * math.sqrt(0.5)).math("erf"))


def gelu_tanh(x: Expr) -> Expr:
    return x * 0.5 * (1 + ((x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)).math("tanh"))


def _rounds_up(a: Expr, b: Expr) -> Expr:
    """Whether dividing towards zero gives more than the floor."""
    rest = a.remainder(b)
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def floor_div(a: Expr, b: Expr) -> Expr:
    return (a / b).math("floor") if a.dtype.kind == "f" else a / b - _rounds_up(a, b).cast(a.dtype)


def floor_mod(a: Expr, b: Expr) -> Expr:
    return where(_rounds_up(a, b), a.remainder(b) + b, a.remainder(b))


def sign(x: Expr) -> Expr:
    return where(x > 0, 1, where(x < 0, -x.like(1), x))


def power(base: Expr, exponent: Expr) -> Expr:
    """Integers wrap, and a negative exponent gives the quotient rounded towards zero."""
    if base.dtype.kind == "f":
        return base**exponent
    result, square = base.like(1), base
    bits = base.dtype.itemsize * 8
    for bit in range(bits):
        result = where((exponent >> bit & 1).equals(1), result * square, result)
        square = square * square
    return where((exponent < 0) & ~abs(base).equals(1), 0, result)


_TRIGONOMETRY = (
    "tan",
    "asin",
    "acos",
    "atan",
    "atan2",
    "sinh",
    "cosh",
    "asinh",
    "acosh",
    "atanh",
    "log1p",
    "expm1",
)
_MATH = ("sqrt", "floor", "ceil", "round", "exp", "log", "sin", "cos", "tanh", "erf")

FUNCTIONS: dict[str, Callable[..., Expr]] = {
    **{name: partial(Expr.math, name=name) for name in _MATH},
    **{name: getattr(trigonometry, name) for name in _TRIGONOMETRY},
    "identity": lambda x: x,
    "abs": operator.abs,
    "neg": operator.neg,
    "sign": sign,
    "is_nan": lambda x: ~x.equals(x),
    "is_inf": lambda x: abs(x).equals(math.inf),
    "square": lambda x: x * x,
    "rsqrt": lambda x: 1 / x.math("sqrt"),
    "reciprocal": lambda x: 1 / x,
    "linear": lambda x, a=1.0, b=0.0: x * a + b,
    "clip": Expr.clip,
    "relu": lambda x: x.maximum(0),
    "relu6": lambda x: x.clip(0, 6),
    "leaky_relu": leaky_relu,
    "elu": elu,
    "selu": lambda x, alpha=1.6732632423543772, gamma=1.0507009873554805: elu(x, alpha) * gamma,
    "celu": lambda x, alpha=1.0: where(x < 0, ((x / alpha).math("exp") - 1) * alpha, x),
    "sigmoid": sigmoid,
    "swish": lambda x, alpha=1.0: x * sigmoid(x * alpha),
    "softsign": lambda x: x / (1 + abs(x)),
    "mish": lambda x: x * softplus(x).math("tanh"),
    "hard_sigmoid": hard_sigmoid,
    "hard_swish": lambda x: x * hard_sigmoid(x),
    "softplus": softplus,
    "gelu": gelu,
    "gelu_tanh": gelu_tanh,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": power,
    "floor_div": floor_div,
    "floor_mod": floor_mod,
    "fmod": Expr.remainder,
    "maximum": Expr.maximum,
    "minimum": Expr.minimum,
    "squared_difference": lambda a, b: (a - b) * (a - b),
    "equal": Expr.equals,
    "not_equal": lambda a, b: ~a.equals(b),
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "not": operator.invert,
    "shift_left": operator.lshift,
    "shift_right": operator.rshift,
    "where": where,
}
