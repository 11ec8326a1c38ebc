"""Operators that pick values out, often with a result whose size depends on the data."""

from collections.abc import Sequence

import numpy as np

from aio_armnn import dims
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.onnx.node import Node, Numbers, choice, converts
from aio_armnn.tensor import FLOAT32, INT64


def flat(node: Node, x: Tensor) -> Tensor:
    return node.net.reshape(x, (dims.product(x.shape),))


@converts("TopK")
def top_k(
    node: Node, x: Tensor, k: Numbers, axis: int = -1, largest: int = 1, sorted: int = 1
) -> Sequence[Tensor]:
    return node.net.top_k(x, node.dim(k), axis, largest=bool(largest))


@converts("NonZero")
def nonzero(node: Node, x: Tensor) -> Tensor:
    return node.net.transpose(node.net.nonzero(x if x.rank else flat(node, x)), (1, 0))


@converts("Compress")
def compress(node: Node, x: Tensor, condition: Tensor, axis: int | None = None) -> Tensor:
    """The condition may be shorter than the axis."""
    places = flat(node, node.net.nonzero(condition))
    return node.net.gather(flat(node, x) if axis is None else x, places, axis or 0)


@converts("Unique")
def unique(node: Node, x: Tensor, axis: int | None = None, sorted: int = 1) -> Sequence[Tensor]:
    values, *others = node.net.unique(x, axis=axis, ordered=bool(sorted))
    return [values, *(node.net.cast(flat(node, other), INT64) for other in others)]


@converts("NonMaxSuppression")
def non_max_suppression(
    node: Node,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    center_point_box: int = 0,
) -> Tensor:
    net = node.net
    require(boxes.rank == scores.rank == 3, f"expected three axes each, got {boxes.shape} and {scores.shape}")
    if center_point_box:
        centres, sizes = net.split(boxes, 2, -1)
        half = net.mul(sizes, 0.5)
        boxes = net.concat([net.sub(centres, half), net.add(centres, half)], -1)
    limit = 0 if most is None else dims.minimum(node.dim(net.relu(most)), scores.shape[-1])
    chosen, _, count = net.nms(
        net.expand_dims(boxes, 1), scores, limit, iou_threshold or 0.0, score_threshold or -np.inf
    )
    places = net.nonzero(net.elementwise("less", net.iota(limit, count.dtype), net.expand_dims(count, -1)))
    box = net.expand_dims(net.cast(net.gather_nd(chosen, places), INT64), -1)
    return net.concat([net.slice_axis(places, 1, 0, 2), box], 1)


@converts("TfIdfVectorizer")
def count_ngrams(
    node: Node,
    x: Tensor,
    mode: str,
    min_gram_length: int,
    max_gram_length: int,
    max_skip_count: int,
    ngram_counts: Sequence[int],
    ngram_indexes: Sequence[int],
    pool_int64s: Sequence[int],
    weights: Sequence[float] = (),
) -> Tensor:
    net = node.net
    counts = []
    for length, pool in enumerate(np.split(np.array(pool_int64s, INT64), ngram_counts[1:]), 1):
        grams = net.constant(pool.reshape(-1, length), x.dtype)
        total = net.fill((*x.shape[:-1], grams.shape[0]), 0, FLOAT32)
        gaps = range(1, max_skip_count + 2) if length > 1 else [1]
        for gap in gaps if min_gram_length <= length <= max_gram_length else ():
            starts = net.iota(dims.maximum(x.shape[-1] - (length - 1) * gap, 0))
            places = net.add(net.expand_dims(starts, (1, 2)), np.arange(length) * gap)
            found = net.reduce("all", net.elementwise("equal", net.gather(x, places, -1), grams), -1)
            total = net.add(total, net.reduce("sum", net.cast(found, FLOAT32), -2))
        counts.append(total)
    tally = net.concat(counts, -1)
    empty = net.fill((*x.shape[:-1], max(ngram_indexes) + 1), 0, FLOAT32)
    y = net.scatter_elements(empty, net.broadcast_to(list(ngram_indexes), tally.shape), tally, -1, "add")
    most, factors = choice(
        mode, {"TF": (np.inf, ()), "IDF": (1, weights), "TFIDF": (np.inf, weights)}, "mode"
    )
    return net.mul(net.elementwise("minimum", y, most), list(factors) or 1.0)
