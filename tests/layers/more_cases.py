"""The second layer table: irregular kinds, compositions and control flow, which a GPU may decline."""

# ruff: noqa: E501

from aio_armnn import Quantization
from tests.layers.cases import PER_CHANNEL, SIGNED, each, one_nan
from tests.layers.sketch import table


def upsampled(s, x, outputs, size, groups=1, **options):
    weights = s.weights(outputs, *size, x.shape[-1] // groups)
    return s.conv_transpose(x, weights, s.normal(outputs), groups=groups, quantization=s.scale(), **options)


def int8_weights(s, *shape):
    scales = Quantization(s.rng.uniform(0.001, 0.002, shape[0]), axis=0)
    return s.constant(s.rng.integers(-127, 128, shape), "int8", scales)


def stored(s, *shape):
    return s.ints(0, 256, *shape, dtype="uint8")


def boxes(s, *lead):
    return s.given((*lead, 4), "float32", s.rng.random)


def detections(s, **options):
    anchors = s.rng.uniform(0.2, 0.8, (60, 4))
    limits = {"max_detections": 7, "classes": 3, "score_threshold": 0.2, "iou_threshold": 0.4}
    return s.detection_post_process(
        s.x(1, 60, 4), s.x(1, 60, 4), anchors, scales=(10, 10, 5, 5), **limits, **options
    )


def lstm(s, x, units, *extras, outputs=None, coupled=False, **options):
    gates = [s.gate(x.shape[-1], units, outputs, *extras) for _ in range(3)]
    cell_gate = s.gate(x.shape[-1], units, outputs, *(set(extras) - {"peephole"}))
    if outputs:
        options |= {"projection": s.weights(outputs, units), "unprojected": s.scale(1)}
    if x.quantization:
        options["hidden"] = s.quantize(s.x(x.shape[1], outputs or units), s.scale(1))
        options["cell"] = s.quantize(s.x(x.shape[1], units), Quantization(2**-11), "int16")
    return s.lstm(x, None if coupled else gates[0], gates[1], cell_gate, gates[2], **options)


def gru(s, x, **options):
    return s.gru(x, *(s.gate(x.shape[-1], 17, 17, "recurrent_bias") for _ in range(3)), **options)


def branches(s):
    x, y = s.x("n", 5), s.x(5)
    flags = s.fed(True), s.fed(False)
    return [s.cond(flag, lambda: [s.fc(x, 5)], lambda: [s.add(x, y)])[0] for flag in flags]


def uneven_branches(s):
    x = s.x("h", 3)
    flag = s.elementwise("greater", s.scalar(x.shape[0]), 9)
    return s.relu(*s.cond(flag, lambda: [s.slice_axis(x, 0, 0, 9)], lambda: [s.concat([x, x], 0)]))


def running_sum(s, **options):
    gain = s.x(17)
    return s.scan(
        lambda total, row: [y := s.add(total, s.mul(row, gain)), s.relu(y)],
        [s.x(17)],
        [s.x("t", 17)],
        **options,
    )


def nested_scan(s):
    def inner(total, row):
        return [s.add(total, row)]

    return s.scan(lambda total, rows: s.scan(inner, [total], [rows]) * 2, [s.x(3)], [s.x("h", "w", 3)])


def growing_loop(s):
    limit = s.fed(20)
    return s.while_loop(
        lambda x: s.elementwise(lambda n, most: (n > 0) & (n < most), s.scalar(x.shape[0]), limit),
        lambda x: [s.concat([x, s.relu(x)], 0), s.reduce("sum", x, 0)],
        [s.x("n", 3)],
    )


def accumulator(s):
    total = s.variable("total", s.normal(5))
    s.assign(total, s.add(total, s.x(5)))
    return s.relu(s.read(total))


INVERSES = "tan asin acos atan sinh cosh asinh acosh atanh log1p expm1"
COMBINATIONS = ("update", "add", "sub", "mul", "max", "min")

# fmt: off
INDEXING = [
    *table(
        SIGNED,
        gather_each_axis=lambda s: [s.gather(s.x(5, 6, 17), s.ints(-5, 5, 2, 3), axis) for axis in range(3)],
        gather_batched=lambda s: s.gather(s.x("n", 2, 6, 3), s.ints(-6, 6, "n", "t", dtype="i8"), 2, batch_dims=1),
        gather_nd=lambda s: s.gather_nd(s.x(2, "h", "w", 3), s.ints(-5, 5, 2, 9, 2), batch_dims=1),
        gather_elements=lambda s: [s.gather_elements(s.x(4, 5), s.ints(-4, 4, 4, 3), axis) for axis in (0, 1)],
        scatter_nd=lambda s: [s.scatter_nd(s.x(3, 4, 17), s.ints(-3, 3, 9, 2), s.x(9, 17), how) for how in COMBINATIONS],
        arg_reduce=lambda s: [s.arg_reduce(r, s.x(3, 130, 5), a, last=a == 1) for r in ("max", "min") for a in range(3)],
        top_k=lambda s: [*s.top_k(s.x(2, 300), 5), *s.top_k(x := s.x("t", 3), x.shape[0], 0, largest=False)],
    ),
    *table(
        "float32",
        embedding=lambda s: [s.gather(w, s.ints(0, 50, "n", "t")) for w in (s.normal(50, 24), int8_weights(s, 50, 24))],
        gather_nothing=lambda s: [s.gather(s.x(4, 3), s.ints(0, 1, 0)), s.gather(s.x(4, 3), s.ints(0, 4))],
        gather_per_channel=lambda s: s.dequantize(s.gather(s.quantize(s.x(4, 3, 2), PER_CHANNEL), s.ints(0, 4, 2, 2))),
        scatter_elements=lambda s: s.scatter_elements(s.x(4, 5), s.ints(-4, 4, 6, 3), s.x(6, 3), 0, "add"),
        update_slice=lambda s: s.update_slice(s.x(3, "h", 8), s.x(2, 4, 8), s.ints(-2, 9, 3)),
        one_hot=lambda s: [s.one_hot(s.ints(-1, 6, 2, 7), 5, axis=axis) for axis in (0, -1)],
        ordering_nan=lambda s: [s.arg_reduce("min", x := one_nan(s, 3, 9), 1), *s.top_k(x, 4), *s.top_k(x, 9, largest=False)],
        ordering_ties=lambda s: [s.arg_reduce("max", x := s.ints(0, 3, 4, 19), 1), *s.top_k(x, 7)],
        cumulative=lambda s: [s.cumulative(r, s.x(3, "t", 8), a, exclusive=a > 0, reverse=a > 1) for r in ("sum", "prod") for a in range(3)],
        cumulative_integers=lambda s: s.cumulative("sum", s.ints(-9, 9, 2, 40, dtype="i8"), 1),
        any_all=lambda s: [s.reduce(r, s.ints(0, 2, 9, 3, dtype=bool), 1) for r in ("any", "all")],
        positions=lambda s: s.add(x := s.x("n", "t"), s.range(2, x.shape[1] * 3, 3, "float32")),
    ),
]

NORMALIZATIONS = [
    *table(
        SIGNED,
        layer_norm=lambda s: s.layer_norm(s.x("n", "t", 130), s.normal(130), s.normal(130)),
        rms_norm=lambda s: s.rms_norm(s.x(2, 3, 17), s.normal(3, 17), axis=1),
        l2_normalize=lambda s: s.l2_normalize(s.x(3, 40), quantization=s.scale(1)),
        log_softmax=lambda s: [s.log_softmax(s.x(3, 17), axis) for axis in (0, 1)],
    ),
    *table(
        "float32",
        layer_norm_offset_rows=lambda s: s.layer_norm(s.add(s.x(3, 384), 30)),
        group_norm=lambda s: [s.group_norm(x := s.x("n", "h", 3, 24), 4, s.normal(24), s.normal(24)), s.instance_norm(x)],
        local_response_norm=lambda s: [s.local_response_norm(s.x(1, 4, 5, 17), 3, across=a) for a in ("channels", "space")],
    ),
]

FUNCTIONS = [
    *table(
        "float32", pointwise=True,
        float_inverses=lambda s: {**each(s, INVERSES, s.edges()), **each(s, "atan2 fmod", *s.pairs())},
        float_rare=lambda s: each(s, "sign is_nan is_inf selu celu swish softsign mish", s.edges()),
        fake_quantize=lambda s: s.fake_quantize(s.x(130), -1, 2),
    ),
    *table("int32", integer_power=lambda s: each(s, "pow", *s.pairs())),
    *table(SIGNED, prelu=lambda s: s.prelu(s.x(1, 5, 3, 17), s.normal(17), quantization=s.scale())),
    *table(
        "int16",
        functions_16=lambda s: {name: s.ew(name, s.x(999)) for name in ("sigmoid", "tanh", "rsqrt")},
        softmax_16=lambda s: s.softmax(s.x(3, 12), quantization=Quantization(2**-15)),
        pool_add_16=lambda s: s.ew("add", s.pool("mean", x := s.x(1, 6, 6, 8), 3), s.pool("max", x, 3)),
    ),
]

COMPOSITIONS = [
    *table(
        "float32 int8 uint8",
        conv_transpose=lambda s: upsampled(s, s.x(1, 5, 6, 17), 8, (3, 3), strides=2, padding="same", activation="relu"),
        conv_transpose_grouped=lambda s: upsampled(s, s.x("n", "h", 3, 8), 6, (4, 2), 2, strides=(3, 1), dilations=2, padding=((1, -2), (0, 1))),
    ),
    *table(
        SIGNED,
        resize_cubic=lambda s: s.resize(s.x(1, 5, 7, 8), (9, 4), "cubic", exclude_outside=True),
        resize_antialias=lambda s: s.resize(s.x(1, "h", "w", 3), (3, 2), antialias=True),
        resize_crop=lambda s: s.resize(s.x(1, 5, 7, 3), (4, 6), coordinates="crop", roi=((0.2, 1.3), (0.1, 0.6)), outside=1),
        space_depth=lambda s: [y := s.space_to_depth(s.x("n", 4, 6, 3), 2), s.depth_to_space(y, 2, "crd"), s.channel_shuffle(y, 3)],
        space_batch=lambda s: [y := s.space_to_batch(s.x(2, 5, 4, 8), (2, 3), ((1, 0), (0, 2))), s.batch_to_space(y, (3, 2), ((0, 1), (2, 0)))],
    ),
    *table(
        "float32",
        stack_split=lambda s: [s.stack(s.unstack(x := s.x("n", 3, 6), 1), 2), *s.split(x, (1, -1, 2), 2)],
        tile_reverse_fill=lambda s: [s.tile(x := s.x("h", 3), (2, 3)), s.reverse(x, (0, 1)), s.fill(x.shape, s.x())],
        pad_wide=lambda s: [s.pad(s.x(3, 4), ((7, 1), (-1, 9)), mode) for mode in ("reflect", "symmetric", "wrap")],
        integer_matmul=lambda s: [s.integer_matmul(stored(s, 2, 5, 40), stored(s, 40, 17), *z) for z in ((3, 9), (stored(s, 5), stored(s, 17)))],
        integer_conv=lambda s: [s.integer_conv(stored(s, 1, 5, 6, 3), stored(s, 8, 3, 3, 3), *z, padding=1) for z in ((3, 9), (stored(s), stored(s, 8)))],
        dynamic_quantize=lambda s: s.dynamic_quantize(s.x(5, 17)),
        dynamic_matmul=lambda s: s.dynamic_matmul(s.x("t", 40), s.transpose(int8_weights(s, 24, 40), (1, 0)), s.normal(24)),
        dynamic_conv=lambda s: s.dynamic_conv(s.x("n", 6, 5, 8), int8_weights(s, 17, 3, 3, 8), padding="same", activation="relu"),
    ),
]

MEASURED = table(
    "float32",
    nonzero=lambda s: [s.nonzero(s.ints(0, 2, "h", 3)), s.nonzero(s.ints(0, 1, 4))],
    compress_then_conv=lambda s: s.cv(s.compress(s.x("t", 4, 4, 3), s.ints(0, 2, "t", dtype=bool)), 8, 3),
    unique=lambda s: [*s.unique(s.ints(0, 9, "t")), *s.unique(s.ints(0, 2, 2, 9), axis=1, ordered=False)],
    dynamic_reshape=lambda s: s.relu(s.dynamic_reshape(s.x("h", 6), s.fed([0, -1, 2]), copy_zeros=True)),
    dynamic_slice=lambda s: [s.dynamic_slice(s.x(3, "h"), 1, s.fed(a), s.fed(b), s.fed(c)) for a, b, c in ((1, -1, 2), (99, -99, -3))],
    dynamic_range=lambda s: s.range(s.fed(0.5), s.fed(4.0), s.fed(0.75)),
    nms=lambda s: s.nms(boxes(s, 2, 1, 90), s.x(2, 3, 90), 40, 0.3, 0.0),
    nms_soft=lambda s: s.nms(boxes(s, "t"), s.x("t"), 8, s.fed(0.9), 0.1, sigma=0.25, inclusive_iou=True),
    detections_fast=lambda s: detections(s, classes_per_detection=2),
    detections_regular=lambda s: detections(s, regular=True, detections_per_class=3),
)

CONTROL = [
    *table(
        "float32",
        branches=branches,
        uneven_branches=uneven_branches,
        scan=running_sum,
        scan_reverse=lambda s: running_sum(s, reverse=True),
        scan_nested=nested_scan,
        scan_nothing=lambda s: s.scan(lambda a, b: [s.add(a, b), b], [s.x(3)], [s.x(0, 3)]),
        scan_swapping=lambda s: s.scan(lambda a, b, row: [b, a, row, a], [s.x(3), s.x(3)], [s.x(5, 2)]),
        scan_growing=lambda s: s.scan(lambda a, b: [s.concat([a, b], 0), s.relu(b)], [s.x(1)], [s.x("t", 2)], reverse=True),
        while_growing=growing_loop,
        variable=accumulator,
        rnn=lambda s: s.rnn(s.x("t", "n", 8), s.gate(8, 17), lengths=s.ints(1, 6, "n"), reverse=True),
        gru=lambda s: [*gru(s, x := s.x("t", 2, 8)), *gru(s, x, reset_after=True, hidden=s.x(2, 17))],
    ),
    *table(
        SIGNED,
        lstm=lambda s: lstm(s, s.x("t", "n", 17), 24, cell_clip=10),
        lstm_all_options=lambda s: lstm(s, s.x(4, 2, 8), 17, "peephole", "norm", outputs=5, coupled=True, projection_clip=0.8),
    ),
]
# fmt: on

MORE_CASES = [*INDEXING, *NORMALIZATIONS, *FUNCTIONS, *COMPOSITIONS, *MEASURED, *CONTROL]
