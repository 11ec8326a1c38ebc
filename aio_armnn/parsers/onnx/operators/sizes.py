"""Shape arithmetic, done while parsing, on arrays of dimensions. Truth values are 0 and 1."""

import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.tensors import numpy_type
from aio_armnn.tensor import BOOL, Array


@converts("Shape", quantized="moves")
def shape(node: Node, x: Tensor, start: int = 0, end: int | None = None) -> Tensor:
    return node.sizes(x.shape[start:end])


@converts("Size", quantized="moves")
def size(node: Node, x: Tensor) -> Tensor:
    return node.sizes(dims.product(x.shape))


def absolute(a: Dim) -> Dim:
    return dims.maximum(a, -a)


def less(a: Dim, b: Dim) -> Dim:
    return dims.minimum(dims.maximum(b - a, 0), 1)


def _equal(a: Dim, b: Dim) -> Dim:
    return 1 - less(a, b) - less(b, a)


def _divide(a: Dim, b: Dim) -> Dim:
    """Towards zero, which is rounding up where `a` is negative."""
    return (a + (absolute(b) - 1) * less(a, 0)) // absolute(b) * (1 - 2 * less(b, 0))


_ARITHMETIC: dict[str, Callable[..., Dim]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Mod": lambda a, b, fmod=0: a - _divide(a, b) * b if fmod else a % b,
    "Neg": operator.neg,
    "Abs": absolute,
    "Max": lambda *values: reduce(dims.maximum, values),
    "Min": lambda *values: reduce(dims.minimum, values),
    "Where": lambda condition, yes, no: no + condition * (yes - no),
}
_LOGIC: dict[str, Callable[..., Dim]] = {
    "Equal": _equal,
    "Less": less,
    "Greater": lambda a, b: less(b, a),
    "LessOrEqual": lambda a, b: 1 - less(b, a),
    "GreaterOrEqual": lambda a, b: 1 - less(a, b),
    "Not": lambda a: 1 - a,
    "And": dims.minimum,
    "Or": dims.maximum,
}
_REDUCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "ReduceProd": operator.mul,
    "ReduceSum": operator.add,
    "ReduceMax": dims.maximum,
    "ReduceMin": dims.minimum,
}
_MOVEMENTS = (
    "Concat",
    "Expand",
    "Flatten",
    "Gather",
    "Reshape",
    "Slice",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
)


def on_sizes(node: Node, inputs: Sequence[Tensor | None], attributes: dict[str, Any]) -> Tensor | None:
    """The result of an operator whose inputs are sizes, some of them open; `None` for any other."""
    given = [x for x in inputs if x]
    if not any(x in node.shared.sizes for x in given):
        return None
    values = [known for x in given if (known := node.known(x)) is not None]
    if node.operator in ("Cast", "CastLike") and given[0] in node.shared.sizes:
        dtype = given[1].dtype if given[1:] else numpy_type(attributes["to"])
        if dtype == BOOL:
            return node.sizes(np.frompyfunc(lambda a: 1 - _equal(a, 0), 1, 1)(values[0]), BOOL)
        return node.sizes(values[0], dtype) if dtype.kind == "i" and dtype.itemsize >= 4 else None
    if len(values) < len(given):
        return None
    if function := _ARITHMETIC.get(node.operator) or _LOGIC.get(node.operator):
        result = np.frompyfunc(partial(function, **attributes), len(values), 1)(*values)
        return node.sizes(result, BOOL if node.operator in _LOGIC else given[-1].dtype)
    if node.operator in _REDUCTIONS and len(given) == 1 and values[0].ndim == 1:
        if attributes.get("noop_with_empty_axes"):
            return given[0]
        total = reduce(_REDUCTIONS[node.operator], values[0])
        return node.sizes([total] if attributes.get("keepdims", 1) else total, given[0].dtype)
    if node.operator in _MOVEMENTS:
        return _moved(node, inputs, values, attributes)
    return None


def _moved(
    node: Node, inputs: Sequence[Tensor | None], values: list[Array], attributes: dict[str, Any]
) -> Tensor | None:
    """The ordinary converter moves the sizes' positions, which are constants, and so is its result."""
    data = values if node.operator == "Concat" else values[:1]
    rest = inputs[len(data) :]
    if any(x and x.value is None for x in rest):
        return None
    ends = np.cumsum([part.size for part in data])
    places = [
        np.arange(end - part.size, end).reshape(part.shape) for part, end in zip(data, ends, strict=True)
    ]
    moved = node.convert(node.operator, *map(node.net.constant, places), *rest, **attributes)
    pool = np.concatenate([part.ravel() for part in data])
    return node.sizes(pool[node.array(moved, "positions")], next(filter(None, inputs)).dtype)
