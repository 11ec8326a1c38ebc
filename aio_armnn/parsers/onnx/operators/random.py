"""Operators that draw random numbers."""

from collections.abc import Sequence

from onnx import TensorProto

from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.layers.random import Distribution
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.tensors import numpy_type, working_type
from aio_armnn.tensor import FLOAT32, DType


def _draw(node: Node, distribution: Distribution, shape: Sequence[Dim], seed: float | None) -> Tensor:
    return node.net.random(distribution, shape, seed=None if seed is None else int(seed) % 2**32)


def _type(code: int, like: Tensor | None) -> DType:
    return working_type(numpy_type(code)) if code else like.dtype if like else FLOAT32


@converts("RandomNormal", "RandomNormalLike")
def normal(
    node: Node,
    like: Tensor | None = None,
    shape: Sequence[int] = (),
    dtype: int = 0,
    mean: float = 0.0,
    scale: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    values = _draw(node, "normal", like.shape if like else shape, seed)
    return node.net.formula(lambda v: v.cast(_type(dtype, like)) * scale + mean, values)


@converts("RandomUniform", "RandomUniformLike")
def uniform(
    node: Node,
    like: Tensor | None = None,
    shape: Sequence[int] = (),
    dtype: int = 0,
    low: float = 0.0,
    high: float = 1.0,
    seed: float | None = None,
) -> Tensor:
    values = _draw(node, "uniform", like.shape if like else shape, seed)
    return node.net.formula(lambda v: v.cast(_type(dtype, like)) * (high - low) + low, values)


@converts("Bernoulli")
def bernoulli(node: Node, chances: Tensor, dtype: int = 0, seed: float | None = None) -> Tensor:
    values = _draw(node, "uniform", chances.shape, seed)
    return node.net.formula(lambda v, p: (v.cast(p.dtype) < p).cast(_type(dtype, chances)), values, chances)


@converts("Multinomial")
def multinomial(
    node: Node,
    logits: Tensor,
    dtype: int = TensorProto.INT32,
    sample_size: int = 1,
    seed: float | None = None,
) -> Tensor:
    """A sample's class is the number of running totals that a uniform share of the whole has reached."""
    net = node.net
    require(logits.rank == 2, f"expected (batch, classes), got {logits.shape}")
    totals = net.expand_dims(net.cumulative("sum", net.softmax(net.cast(logits, FLOAT32)), 1), 1)
    whole = net.reduce("max", totals, 2, keepdims=True)
    shares = net.mul(_draw(node, "uniform", (logits.shape[0], sample_size, 1), seed), whole)
    reached = net.formula(lambda total, share: (total <= share).cast(numpy_type(dtype)), totals, shares)
    return net.reduce("sum", reached, 2)


@converts("Dropout", quantized="moves")
def dropout(
    node: Node,
    x: Tensor,
    ratio: Tensor | float | None = None,
    training: Tensor | None = None,
    seed: int | None = None,
) -> list[Tensor]:
    net = node.net
    if training is None or not node.integer(training, "training_mode"):
        return [x, net.fill(x.shape, 1, bool if node.opset >= 10 else FLOAT32)] if node.wants(1) else [x]
    x, dropped = net.dequantize(x), net.cast(0.5 if ratio is None else ratio, FLOAT32)
    mask = net.elementwise("greater_equal", _draw(node, "uniform", x.shape, seed), dropped)
    y = net.formula(lambda v, kept, p: v * kept.cast(v.dtype) / (1 - p.cast(v.dtype)), x, mask, dropped)
    return [y, mask]
