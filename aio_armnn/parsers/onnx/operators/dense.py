"""Matrix products, and what is made of them."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from aio_armnn import dims
from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import broadcast, require
from aio_armnn.parsers.onnx.node import Node, converts


def with_bias(
    node: Node, layer: Callable[..., Tensor], x: Tensor, weights: Tensor, bias: Tensor | None
) -> Tensor:
    """A convolution or product, which stays in integers where both operands are quantized."""
    net = node.net
    if bias is None or not (x.quantization and weights.quantization):
        return layer(x, weights, bias, **node.storing)
    if bias.quantization and x.quantization.axis is None and not any(bias.quantization.zero_points):
        steps = np.multiply(x.quantization.scale, weights.quantization.scales)
        given = bias.quantization.scales
        if len(given) in (1, len(steps)) and np.allclose(given, steps, rtol=1e-6, atol=0):
            return layer(x, weights, bias, **node.storing)
    return net.add(layer(x, weights), bias, **node.storing)


@converts("MatMul", quantized="computes")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    y = node.net.matmul(a, b, **node.storing)
    return y if a.quantization or a.dtype.kind == "f" else node.net.cast(y, a.dtype)


@converts("MatMulInteger")
def matmul_integer(
    node: Node, a: Tensor, b: Tensor, a_zero: Tensor | None = None, b_zero: Tensor | None = None
) -> Tensor:
    return node.net.integer_matmul(a, b, a_zero or 0, b_zero or 0)


@converts("Gemm", quantized="computes")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    net = node.net
    require(a.rank and b.rank == 2, f"expected rows and a matrix, got {a.shape} and {b.shape}")
    a = net.transpose(a, (*range(a.rank - 2), -1, -2)) if transA and a.rank > 1 else a
    b = net.transpose(b, (1, 0)) if transB else b
    real = a.quantization or a.dtype.kind == "f"
    if real and alpha == beta == 1 and (c is None or c.shape == b.shape[1:]):
        return with_bias(node, net.matmul, a, b, c)
    terms = [(node.convert("MatMul", a, b), alpha), *([(c, beta)] if c and beta else [])]
    if not real and any(factor % 1 for _, factor in terms):
        raise UnsupportedError(f"expected whole factors for integers, got {alpha} and {beta}: cast to floats")
    return node.convert("Sum", *(net.mul(term, factor) for term, factor in terms))


_Labels = list[str]


@converts("Einsum")
def einsum(node: Node, *inputs: Tensor, equation: str) -> Tensor:
    """Two operands at a time, each pair as one batched matrix product."""
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(len(terms) == len(inputs), f"expected {len(terms)} inputs for {equation!r}, got {len(inputs)}")
    labels = [
        _labels(term, x.rank - len(term.replace("...", ""))) for term, x in zip(terms, inputs, strict=True)
    ]
    counts = Counter(label for term in labels for label in term)
    if not arrow:
        right = "..." + "".join(sorted(label for label, n in counts.items() if n == 1 and label.isalpha()))
    result = _labels(right, sum(not label.isalpha() for label in counts))
    operands = [_diagonal(node, x, term) for x, term in zip(inputs, labels, strict=True)]
    x, term = operands[0]
    for done, (other, its) in enumerate(operands[1:], 2):
        later = {*result, *(label for rest in labels[done:] for label in rest)}
        x, term = _contract(node, x, term, other, its, later)
    return _arranged(node, x, term, result)


def _labels(term: str, hidden: int) -> _Labels:
    """The axes under an ellipsis are numbered from its end, as they broadcast."""
    before, ellipsis, after = term.partition("...")
    return [*before, *(str(n) for n in range(hidden, 0, -1) if ellipsis), *after]


def _diagonal(node: Node, x: Tensor, term: _Labels) -> tuple[Tensor, _Labels]:
    """One axis for each label that is repeated."""
    require(len(term) == x.rank, f"expected a label for each axis of {x.shape}, got {''.join(term)!r}")
    net = node.net
    while repeated := [label for label in term if term.count(label) > 1]:
        both = [axis for axis, label in enumerate(term) if label == repeated[0]][:2]
        rest = [axis for axis in range(x.rank) if axis not in both]
        x, size = net.transpose(x, [*rest, *both]), x.shape[both[0]]
        places = net.mul(net.iota(size), node.sizes(size + 1))
        x = net.gather(net.reshape(x, (*x.shape[:-2], size * size)), places, -1)
        term = [*(term[axis] for axis in rest), repeated[0]]
    return x, term


def _arranged(node: Node, x: Tensor, term: _Labels, wanted: Sequence[str]) -> Tensor:
    """`x` with the axes `wanted`, in that order, and summed over its others."""
    if summed := [axis for axis, label in enumerate(term) if label not in wanted]:
        x = node.net.reduce("sum", x, summed)
    kept = [label for label in term if label in wanted]
    return node.net.transpose(x, [kept.index(label) for label in wanted])


def _contract(
    node: Node, a: Tensor, a_term: _Labels, b: Tensor, b_term: _Labels, later: set[str]
) -> tuple[Tensor, _Labels]:
    net = node.net
    batch = [label for label in a_term if label in b_term and label in later]
    depth = [label for label in a_term if label in b_term and label not in later]
    rows = [label for label in a_term if label not in b_term and label in later]
    columns = [label for label in b_term if label not in a_term and label in later]
    a, b = (
        _arranged(node, a, a_term, batch + rows + depth),
        _arranged(node, b, b_term, batch + columns + depth),
    )
    inner = broadcast(a.shape[a.rank - len(depth) :], b.shape[b.rank - len(depth) :])
    outer = [x.shape[len(batch) : x.rank - len(depth)] for x in (a, b)]

    def matrices(x: Tensor, own: dims.Shape) -> Tensor:
        x = net.broadcast_to(x, (*x.shape[: len(batch)], *own, *inner))
        return net.reshape(x, (*x.shape[: len(batch)], dims.product(own), dims.product(inner)))

    right = net.transpose(matrices(b, outer[1]), (*range(len(batch)), -1, -2))
    y = node.convert("MatMul", matrices(a, outer[0]), right)
    return net.reshape(y, (*y.shape[:-2], *outer[0], *outer[1])), batch + rows + columns


@converts("Det")
def determinant(node: Node, x: Tensor) -> Tensor:
    """Gaussian elimination with the largest pivot of each column."""
    net, size = node.net, x.shape[-1]
    if not isinstance(size, int):
        raise UnsupportedError(f"expected matrices of a fixed size, got {x.shape}: export with it fixed")
    require(x.shape[-2] == size, f"expected square matrices, got {x.shape}")
    result = net.fill((*x.shape[:-2], 1, 1), 1, x.dtype)
    for left in range(size, 0, -1):
        best = net.arg_reduce("max", net.elementwise("abs", net.slice_axis(x, -1, 0, 1)), -2, keepdims=True)
        row = net.gather_elements(x, net.broadcast_to(best, (*x.shape[:-2], 1, left)), -2)
        pivot, row = net.split(row, [1, left - 1], -1)
        result = net.elementwise(lambda d, p, i: d * where(i.equals(0), p, -p), result, pivot, best)
        top, others = net.split(x, [1, left - 1], -2)
        swapped = net.elementwise("equal", np.arange(1, left)[:, None], best)
        column, rest = net.split(net.elementwise("where", swapped, top, others), [1, left - 1], -1)
        x = net.elementwise(lambda v, c, r, p: v - where(p.equals(0), 0, c / p) * r, rest, column, row, pivot)
    return net.reshape(result, result.shape[:-2])
