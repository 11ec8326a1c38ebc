"""Many values into one, and running totals."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.expressions import Expr, where
from aio_armnn.graph import Tensor
from aio_armnn.network.core import as_axis
from aio_armnn.parsers.onnx.node import Node, Numbers, converts
from aio_armnn.tensor import FLOAT64, INT64

_Reducer = Callable[[Node, Tensor, Sequence[int]], Tensor]  # keeps the axes


def _plain(reduction: Any) -> _Reducer:
    return lambda node, x, axes: node.net.reduce(reduction, node.net.dequantize(x), axes, keepdims=True)


def _sum_between(before: str, after: str) -> _Reducer:
    def reducer(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
        net, x = node.net, node.net.dequantize(x)
        total = net.reduce("sum", net.elementwise(before, x), axes, keepdims=True)
        real = total if x.dtype.kind == "f" or after == "identity" else net.cast(total, FLOAT64)
        return net.cast(net.elementwise(after, real), x.dtype)

    return reducer


def _mean(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    net = node.net
    x, quantization = node.in_steps(x)
    if quantization or x.dtype.kind == "f":
        return net.reduce("mean", x, axes, keepdims=True, quantization=quantization)
    total = net.reduce("sum", net.cast(x, INT64), axes, keepdims=True)
    return net.cast(net.div(total, node.sizes(dims.product(x.shape[axis] for axis in axes))), x.dtype)


def _log_sum_exp(node: Node, x: Tensor, axes: Sequence[int]) -> Tensor:
    def finite(top: Expr) -> Expr:
        return where(abs(top) < np.inf, top, 0)

    net, x = node.net, node.net.dequantize(x)
    real = x if x.dtype.kind == "f" else net.cast(x, FLOAT64)
    shift = net.elementwise(finite, net.reduce("max", real, axes, keepdims=True))
    total = net.reduce(
        "sum", net.elementwise(lambda v, s: (v - s).math("exp"), real, shift), axes, keepdims=True
    )
    return net.cast(net.elementwise(lambda t, s: t.math("log") + s, total, shift), x.dtype)


_REDUCERS: dict[str, _Reducer] = {
    "ReduceL1": _sum_between("abs", "identity"),
    "ReduceL2": _sum_between("square", "sqrt"),
    "ReduceLogSum": _sum_between("identity", "log"),
    "ReduceLogSumExp": _log_sum_exp,
    "ReduceMax": _plain("max"),
    "ReduceMean": _mean,
    "ReduceMin": _plain("min"),
    "ReduceProd": _plain("prod"),
    "ReduceSum": _plain("sum"),
    "ReduceSumSquare": _sum_between("square", "identity"),
}


@converts(*_REDUCERS, quantized="computes")
def reduce(
    node: Node, x: Tensor, axes: Numbers = (), keepdims: int = 1, noop_with_empty_axes: int = 0
) -> Tensor:
    chosen = sorted({as_axis(axis, x.rank) for axis in node.ints(axes)})
    chosen = chosen if chosen or noop_with_empty_axes else list(range(x.rank))
    y = _REDUCERS[node.operator](node, x, chosen)
    return y if keepdims else node.net.reshape(y, [n for i, n in enumerate(y.shape) if i not in chosen])


@converts("ArgMax", "ArgMin")
def arg_reduce(node: Node, x: Tensor, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Tensor:
    which: Any = node.operator.removeprefix("Arg").lower()
    return node.net.arg_reduce(which, x, axis, keepdims=bool(keepdims), last=bool(select_last_index))


@converts("CumSum", "CumProd")
def cumulative(node: Node, x: Tensor, axis: Tensor, exclusive: int = 0, reverse: int = 0) -> Tensor:
    which: Any = node.operator.removeprefix("Cum").lower()
    along = node.integer(axis, "axis")
    return node.net.cumulative(which, x, along, exclusive=bool(exclusive), reverse=bool(reverse))
