"""Open dimensions behave as the integers that they stand for."""

import operator
import random

import pytest

from aio_armnn import dims
from aio_armnn.layers.base import broadcast

N, H = dims.named("n"), dims.named("h")
OPERATIONS = [
    *((function, function) for function in (operator.add, operator.sub, operator.mul)),
    (dims.maximum, max),
    (dims.minimum, min),
    *((function, function) for function in (operator.floordiv, operator.mod)),
]


def expression(rng, sizes, depth):
    """A random dimension, and its value at `sizes`."""
    if not depth or rng.random() < 0.15:
        leaf = rng.choice([*sizes, *sizes, rng.randint(-4, 9)])
        return (leaf, leaf) if isinstance(leaf, int) else (dims.named(leaf), sizes[leaf])
    (a, x), (b, y) = expression(rng, sizes, depth - 1), expression(rng, sizes, depth - 1)
    symbolic, plain = rng.choice(OPERATIONS if y else OPERATIONS[:-2])
    return symbolic(a, b), plain(x, y)


@pytest.mark.parametrize("seed", range(4))
def test_arithmetic_matches_integers(seed):
    rng = random.Random(seed)
    for _ in range(600):
        sizes = {name: rng.randint(0, 12) for name in "nh"}
        dim, value = expression(rng, sizes, 3)
        assert dims.evaluate(dim, sizes) == value, (dim, sizes)


def test_routes_to_one_size_compare_equal():
    assert (N + 1) * (H + 2) - 2 * N - 2 == H * N + H
    assert (N * H * 6) // (H * 2) == 3 * N
    assert (2 * H + 5) // 2 == H + 2
    assert dims.maximum(N + 1, 0) == N + 1
    assert N - N == 0
    assert N != H


def test_broadcasting_again_changes_nothing():
    a, b, c = (N,), (H,), (dims.named("w"),)
    joined = broadcast(a, b, c)
    assert broadcast(joined, a, b, c) == broadcast(b, joined) == broadcast(broadcast(a, b), joined) == joined
    assert [dims.evaluate(*joined, {"n": 1, "h": h, "w": 1}) for h in (0, 1, 5)] == [0, 1, 5]


def test_a_size_absorbs_its_own_capped_form():
    assert broadcast((dims.minimum(N, 512),), (N,)) == (N,)
    assert dims.evaluate(*broadcast((dims.minimum(N, 1),), (N,)), {"n": 7}) == 7


def test_a_multiple_absorbs_any_size():
    assert broadcast((H // 16,), (H // 32 * 2,)) == (H // 32 * 2,)
    assert dims.evaluate(*broadcast((2 * N + 1,), (H,)), {"n": 0, "h": 5}) == 5


def test_only_what_is_certain_differs():
    assert dims.differ(N, N + 1) and dims.below(N, N + 1)
    assert not dims.differ(N, H) and not dims.below(N, 5)
