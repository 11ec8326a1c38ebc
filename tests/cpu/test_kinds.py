"""The irregular kinds, scans and views on CpuAcc alone, for each target."""

# ruff: noqa: E501

import numpy as np
import pytest

from aio_armnn_cpu import CpuAcc
from aio_armnn_cpu.target import available
from tests.layers.more_cases import MORE_CASES, boxes, lstm
from tests.layers.sketch import table
from tests.layers.test_table import check
from tests.sentinels import guard_cpu

TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def shuffled(s, x):
    y = s.channel_shuffle(s.concat([s.cv(x, 10, 1, quantization=x.quantization), x], 3), 2)
    left, right = s.split(y, 2, 3)
    return [s.cv(left, 9, 1), s.cv(right, 9, 3), s.ew("add", left, right)]


def nested_concat(s, x):
    def branch(channels):
        return s.cv(x, channels, 1, quantization=x.quantization)

    return s.cv(s.concat([s.concat([branch(8), branch(3)], 3), s.pool("max", x, 1), branch(17)], 3), 8, 3)


def heads(s, x):
    flat = [s.reshape(s.cv(x, n, 1, quantization=x.quantization), (x.shape[0], -1, 4)) for n in (8, 12)]
    return s.softmax(s.concat(flat, 1))


def scan_with_sizes(s):
    def step(total, row):
        return [s.add(total, s.mul(row, s.range(0, row.shape[0], 1, "float32"))), s.softmax(s.relu(total))]

    return s.scan(step, [s.x("w")], [s.x("t", "w")])


def scan_that_gathers(s, steps):
    rows = s.x(6, 9)
    return s.scan(lambda total, at: [s.add(total, s.gather(rows, at))], [s.x(9)], [s.ints(-6, 6, steps)])


def scores(s, *shape):
    return s.given(shape, "float32", lambda size: s.rng.integers(-8, 9, size) / 8)


# fmt: off
OWN_CASES = [
    *table(
        "float32 int8",
        views_shuffle=lambda s: shuffled(s, s.x("n", "h", 5, 10)),
        views_nested_concat=lambda s: nested_concat(s, s.x(2, "h", "w", 8)),
        views_heads=lambda s: heads(s, s.x("n", 3, 5, 8)),
        views_written_transposed=lambda s: s.cv(s.transpose(s.cv(s.x(1, "h", 5, 8), 16, 1), (0, 2, 1, 3)), 8, 3),
        views_of_views=lambda s: s.ew("add", s.reshape(s.reverse(s.slice_axis(s.x("t", 40), 1, 3, 32), 0), (-1, 2, 16)), s.x(16)),
        planes_to_pixels=lambda s: [s.cv(s.transpose(s.x(2, c, "h", w), TO_LAST), 4, 3) for c, w in ((2, 58), (3, "w"), (4, 6), (5, 6))],
        pixels_to_planes=lambda s: [s.transpose(s.x(2, "h", w, c), TO_FIRST) for c, w in ((2, 29), (3, "w"), (4, 3))],
        short_rows=lambda s: [s.ew("mul", s.x(2, 5, w, c), s.x(c)) for c, w in ((3, 11), (17, "w"))],
        long_gathers=lambda s: [s.gather(s.x(70), s.ints(-70, 70, 9001)), s.gather(s.x(3, 9001), s.ints(0, 3, 2))],
        long_arg_reduce=lambda s: [s.arg_reduce("max", s.x(2, 1001), 1, last=last) for last in (False, True)],
        lstm_then_dense=lambda s: s.fc(lstm(s, s.x(6, 1, 9), 20)[0], 5),
    ),
    *table(
        "float32",
        scan_with_sizes=scan_with_sizes,
        scan_that_gathers=lambda s: [*scan_that_gathers(s, 0), *scan_that_gathers(s, "t")],
        layer_norm_of_equal_values=lambda s: s.layer_norm(s.fed(np.full((2, 77), 30.1, np.float32)), epsilon=1e-12),
        nms_ties_and_negative_scores=lambda s: [y for sigma in (0, 0.5) for y in s.nms(boxes(s, 2, 50), scores(s, 2, 50), 60, 0.2, sigma=sigma)],
        nms_nothing=lambda s: [*s.nms(boxes(s, 0), s.x(0), 3, 0.5), *s.nms(boxes(s, 4), s.x(4), 0, 0.5)],
    ),
    *table(
        "bool float16 int64",
        moves_any_type=lambda s: [s.gather(x := s.ints(0, 2, 5, 3, dtype=s.kind), at := s.ints(0, 3, 4, 1), 1), s.scatter_nd(x, at, s.ints(0, 2, 4, 3, dtype=s.kind))],
    ),
]
# fmt: on
SHARING = [case for case in OWN_CASES if case.name.startswith(("views", "scan", "lstm"))]


@pytest.mark.parametrize("target", available())
@pytest.mark.parametrize("case", [*MORE_CASES, *OWN_CASES], ids=str)
def test_target_matches_the_reference_inside_its_buffers(case, target, runtime, monkeypatch):
    guard_cpu(monkeypatch)
    check(case, runtime, [CpuAcc(target)])


@pytest.mark.parametrize("case", SHARING, ids=str)
def test_buffers_that_share_the_arena_keep_their_values(case, runtime):
    """Sentinels give each buffer bytes of its own, and so hide a lifetime that is too short."""
    check(case, runtime, ["CpuAcc"])
