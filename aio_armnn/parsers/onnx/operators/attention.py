"""BERT's embedding and attention as ONNX Runtime's optimizer and quantizer write them."""

import math
from collections.abc import Sequence
from typing import Any

from aio_armnn import dims
from aio_armnn.errors import UnsupportedError
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.onnx.node import Node, converts
from aio_armnn.parsers.onnx.operators.quantized import dequantize
from aio_armnn.tensor import INT32


@converts("com.microsoft.EmbedLayerNormalization", quantized="moves")
def embed(
    node: Node,
    tokens: Tensor,
    segments: Tensor | None,
    token_table: Tensor,
    position_table: Tensor,
    segment_table: Tensor | None,
    scale: Tensor,
    offset: Tensor,
    mask: Tensor | None = None,
    positions: Tensor | None = None,
    epsilon: float = 1e-12,
    mask_index_type: int = 1,
) -> list[Tensor]:
    net = node.net
    pairs = (
        (token_table, tokens),
        (position_table, positions or net.iota(tokens.shape[1])),
        (segment_table, segments),
    )
    total = node.convert("Sum", *(net.gather(table, at) for table, at in pairs if table and at))
    lengths = net.reduce("sum", mask, 1) if mask else net.fill(tokens.shape[:1], 0, INT32)
    return [net.layer_norm(total, scale, offset, epsilon=epsilon), lengths, total]


@converts("com.microsoft.QEmbedLayerNormalization")
def quantized_embed(
    node: Node, tokens: Tensor, segments: Tensor | None, *inputs: Any, epsilon: float = 1e-12
) -> list[Tensor]:
    """`inputs` are five tables, the mask, then the tables' scales and their zero points."""
    stored = zip(inputs[:5], inputs[6:11], inputs[11:], strict=True)
    words, places, kinds, scale, offset = (three[0] and dequantize(node, *three) for three in stored)
    return embed(node, tokens, segments, words, places, kinds, scale, offset, inputs[5], epsilon=epsilon)


def _visible(node: Node, mask: Tensor, shape: dims.Shape) -> Tensor:
    """Which keys each query sees, ready to broadcast to (batch, heads, queries, keys)."""
    net, (batch, _, _, keys) = node.net, shape
    if mask.rank == 1:  # each sentence's length
        return net.elementwise("less", net.iota(keys, mask.dtype), net.reshape(mask, (batch, 1, 1, 1)))
    if mask.rank > 3:
        raise UnsupportedError(f"expected a mask of up to three axes, got {mask.shape}: export it unfused")
    return net.elementwise("greater", net.expand_dims(mask, range(1, 5 - mask.rank)), 0)


def _attend(
    node: Node,
    projected: Tensor,
    mask: Tensor | None,
    past: Tensor | None,
    extra: Tensor | None = None,
    *,
    num_heads: int,
    qkv_hidden_sizes: Sequence[int] = (),
    unidirectional: int = 0,
    scale: float = 0.0,
    mask_filter_value: float = -10000.0,
    **others: Any,
) -> list[Tensor]:
    """`projected` holds the queries, keys and values side by side. `extra` is added to the scores."""
    if used := sorted(name for name, value in others.items() if value):
        raise UnsupportedError(f"the attributes {used} are not supported: export the model unfused")
    require(projected.rank == 3, f"expected (batch, sequence, channels), got {projected.shape}")
    net, (batch, length, _) = node.net, projected.shape
    q, k, v = (
        net.transpose(net.reshape(x, (batch, length, num_heads, x.shape[2] // num_heads)), (0, 2, 1, 3))
        for x in net.split(projected, qkv_hidden_sizes or 3, 2)
    )
    if past:
        k, v = (net.concat(both, 2) for both in zip(net.unstack(past), (k, v), strict=True))
    scores = net.matmul(q, net.transpose(k, (0, 1, 3, 2)))
    scores = net.mul(scores, scale or dims.fixed(q.shape[3:])[0] ** -0.5)
    scores = net.add(scores, extra) if extra else scores
    if mask:
        visible = _visible(node, mask, scores.shape)
        scores = net.elementwise(lambda s, seen: where(seen, s, s + mask_filter_value), scores, visible)
    if unidirectional:
        own = net.expand_dims(net.range(k.shape[2] - length, k.shape[2]), 1)
        earlier = net.elementwise(lambda key, query: key <= query.cast(key.dtype), net.iota(k.shape[2]), own)
        scores = net.elementwise("where", earlier, scores, -math.inf)
    y = net.transpose(net.matmul(net.softmax(scores), v), (0, 2, 1, 3))
    y = net.reshape(y, (batch, length, num_heads * v.shape[3]))
    return [y, net.stack([k, v])] if node.wants(1) else [y]


@converts("com.microsoft.Attention")
def attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor | None = None,
    mask: Tensor | None = None,
    past: Tensor | None = None,
    extra: Tensor | None = None,
    past_length: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    """`past_length` goes with an attribute that is refused."""
    return _attend(node, node.net.matmul(x, weights, bias), mask, past, extra, **attributes)


@converts("com.microsoft.QAttention")
def quantized_attention(
    node: Node,
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    x_scale: Tensor,
    weight_scale: Tensor,
    mask: Tensor | None = None,
    x_zero: Tensor | None = None,
    weight_zero: Tensor | None = None,
    past: Tensor | None = None,
    **attributes: Any,
) -> list[Tensor]:
    operands = x, weights, x_scale, weight_scale, x_zero, weight_zero, bias
    return _attend(
        node, node.convert("com.microsoft.MatMulIntegerToFloat", *operands), mask, past, **attributes
    )
