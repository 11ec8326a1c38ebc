"""Layers large enough for CpuAcc's other algorithms: rows through a ring, Winograd, the matrix unit."""

from tests.layers.cases import ALL, basic_block, bottleneck
from tests.layers.sketch import table


def separable(s, x, size=3, **options):
    return s.cv(s.dw(x, size, activation="relu", **options), 19, 1)


def attention(s, queries, keys, width, masked=True):
    scores = s.matmul(s.x(*queries, 7), s.x(*queries[:-1], 7, keys))
    weights = s.softmax(s.add(s.div(scores, 2.5), s.x(keys)) if masked else scores)
    return s.matmul(s.elementwise("relu", weights) if masked else weights, s.x(*queries[:-1], keys, width))


LARGE_CASES = table(
    "float32",
    attention_fixed=lambda s: attention(s, (2, 3, 37), 41, 48),
    attention_open=lambda s: attention(s, ("n", 2, "t"), "h", 32),
    attention_one_row=lambda s: attention(s, (1,), 70, 16, masked=False),
) + table(
    ALL,
    ring_residual=lambda s: bottleneck(s, s.x("n", 29, 13, 12), 70),
    ring_strided=lambda s: bottleneck(s, s.x(2, 27, 30, 5), 24, strides=2),
    ring_first_layer=lambda s: separable(s, s.cv(s.x(1, 41, 37, 3), 8, 3, strides=2)),
    ring_dilated=lambda s: separable(s, s.cv(s.x(1, 17, 19, 6), 33, 1), dilations=(3, 2)),
    ring_wide_window=lambda s: s.dw(s.cv(s.x(1, 15, 16, 4), 16, 1), (5, 2), padding=((7, 0), (0, 3))),
    ring_unpadded=lambda s: separable(s, s.cv(s.x(1, 50, 14, 4), 9, 1), (2, 3), strides=(3, 1), padding=0),
    row_without_ring=lambda s: separable(s, s.x(2, 13, 21, 40), 5),
    winograd_odd=lambda s: basic_block(s, s.x(2, 19, 13, 67)),
    winograd_small=lambda s: s.cv(s.x(3, 5, 7, 96), 80, 3, padding=((2, 0), (0, 1))),
    winograd_open=lambda s: basic_block(s, s.x("n", "h", "w", 64)),
    winograd_5x5=lambda s: s.cv(s.x(1, 18, 17, 48), 50, 5),
    deep_pointwise=lambda s: s.cv(s.cv(s.x(1, 14, 15, 144), 130, 1, activation="relu"), 330, 1),
    deep_strided=lambda s: s.cv(s.x(1, 15, 66, 64), 48, 3, strides=2),
    deep_grouped=lambda s: s.cv(s.x(1, 3, 40, 256), 96, 1, groups=2),
    deep_open_rows=lambda s: s.fc(s.x("n", "t", 520), 300),
    lone_row=lambda s: s.fc(s.fc(s.x("n", 641), 130), 33),
)
