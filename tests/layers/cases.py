"""The layer table: every backend must agree with the reference on each row.

A row builds on a `Sketch`. "n", "h", "w" and "t" are open dimensions.
"""

# ruff: noqa: E501

import numpy as np

from aio_armnn import Quantization
from tests.layers.sketch import table

ALL = "float32 int8 uint8"
SIGNED = "float32 int8"
TYPES = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
S = np.s_


def bottleneck(s, x, wide, strides=1):
    y = s.dw(s.cv(x, wide, 1, activation="relu6"), 3, strides=strides, activation="relu6")
    y = s.cv(y, x.shape[-1], 1)
    return s.ew("add", x, y) if strides == 1 else y


def basic_block(s, x):
    y = s.cv(s.cv(x, x.shape[-1], 3, activation="relu"), x.shape[-1], 3)
    return s.ew("add", y, x, activation="relu")


def squeeze_excite(s, x):
    pooled = s.reduce("mean", x, (1, 2), keepdims=True)
    return s.ew("mul", x, s.ew("sigmoid", s.cv(s.cv(pooled, 8, 1, activation="relu"), x.shape[-1], 1)))


def shared_result(s, x):
    y = s.cv(x, 24, 1)
    return [y, s.ew("relu", y), s.dw(y, 3), s.pool("max", y, 2)]


def attention(s, q, k, v):
    scores = s.softmax(s.mul(s.matmul(q, s.transpose(k, (0, 1, 3, 2))), 0.25))
    return s.transpose(s.matmul(scores, v), (0, 2, 1, 3))


def extreme_sums(s):
    """The largest products, two of which overflow a 16-bit multiply-add."""
    limits = np.iinfo(s.kind)
    ends = np.array([limits.min, limits.max], s.kind)
    x = s.given((1, 2, 1, 256), s.kind, lambda _: ends.repeat(256).reshape(1, 2, 1, 256), Quantization(1))
    weights = s.constant(ends.repeat(256).reshape(2, 1, 1, 256), quantization=Quantization(1))
    return s.conv(x, weights)


def one_nan(s, *shape):
    return s.fed(np.where(np.arange(np.prod(shape)).reshape(shape) == 20, np.nan, s.normal(*shape)))


def each(s, names, *operands, **options):
    return {name: s.elementwise(name, *operands, **options) for name in names.split()}


def reductions(s, x, axes, names="sum mean max min"):
    return {
        name: s.reduce(name, x, axes, quantization=s.scale(12 if name == "sum" else 4))
        for name in names.split()
    }


def probabilities(s):
    return s.scale() and Quantization(1 / 256, np.iinfo(s.kind).min)


def constants(s):
    scales = {
        "float16": None,
        "float32": None,
        "int32": None,
        "uint8": Quantization(0.5, 3),
        "int8": Quantization(0.5, -3),
        "int16": Quantization(0.25),
    }
    values = np.arange(24).reshape(2, 3, 4)
    whole = {dtype: s.constant(values, dtype, scale) for dtype, scale in scales.items()}
    symmetric = s.constant(values - 9, "int8", Quantization(0.5))
    per_channel = s.constant(values - 9, "int8", Quantization([0.5, 1, 2], axis=1))
    return {**whole, "symmetric": symmetric, "per_channel": per_channel, "input": s.x(2)}


COMPARISONS = "equal not_equal less less_equal greater greater_equal"
PER_CHANNEL = Quantization([0.02, 0.05, 0.01], [3, 0, 9], axis=1)

# fmt: off
CONVOLUTIONS = [
    *table(
        ALL,
        conv_stem=lambda s: s.cv(s.x(1, 17, 15, 3), 24, 3, strides=2, activation="relu6"),
        conv_3x3=lambda s: s.cv(s.x(2, 9, 11, 17), 40, 3, activation="relu"),
        conv_pointwise=lambda s: s.cv(s.x(1, 7, 7, 96), 130, 1),
        conv_one_pixel=lambda s: s.cv(s.x(1, 1, 1, 130), 17, 3),
        conv_dilated=lambda s: s.cv(s.x(1, 13, 12, 8), 8, 3, dilations=(2, 3)),
        conv_asymmetric=lambda s: s.cv(s.x(1, 8, 9, 3), 17, (2, 5), padding=((0, 3), (2, 1)), strides=(1, 2)),
        conv_grouped=lambda s: s.cv(s.x(1, 6, 7, 24), 18, 3, groups=3),
        conv_open=lambda s: s.cv(s.x("n", "h", "w", 8), 24, 3, strides=2, activation=(-1.0, 1.0)),
        depthwise_3x3=lambda s: s.dw(s.x(1, 9, 14, 96), 3, activation="relu6"),
        depthwise_strided=lambda s: s.dw(s.x(2, 12, 11, 40), 3, strides=2),
        depthwise_5x5=lambda s: s.dw(s.x(1, 7, 6, 17), 5, bias=False),
        depthwise_multiplier=lambda s: s.dw(s.x(1, 8, 7, 3), 3, multiplier=4),
        depthwise_open=lambda s: s.dw(s.x("n", "h", "w", 24), 3, strides=2),
        chain_bottleneck=lambda s: bottleneck(s, s.x(1, 9, 7, 24), 96),
        chain_basic_block=lambda s: basic_block(s, s.x(1, 14, 14, 40)),
        chain_open=lambda s: bottleneck(s, s.cv(s.x("n", "h", "w", 3), 8, 3), 40, strides=2),
        chain_classifier=lambda s: s.fc(s.reduce("mean", s.cv(s.x(2, 5, 5, 8), 40, 1), (1, 2)), 10),
    ),
    *table(
        SIGNED,
        conv_one_channel=lambda s: s.cv(s.x(1, 25, 10, 1), 40, (10, 4), strides=2, activation="relu"),
        conv_one_output=lambda s: s.cv(s.x(1, 6, 5, 24), 1, 3, bias=False, padding="valid"),
        conv_7x7=lambda s: s.cv(s.x(1, 20, 19, 3), 17, 7, strides=2, padding=3),
        conv_pointwise_strided=lambda s: s.cv(s.x(2, 7, 8, 17), 24, 1, strides=2),
        conv_all_padding=lambda s: s.cv(s.x(1, 2, 3, 8), 8, 1, padding=2),
        conv_1d=lambda s: s.cv(s.x(2, "t", 17), 24, 5, strides=2),
        conv_3d=lambda s: s.cv(s.x(1, 5, 6, 7, 3), 8, (2, 3, 3), strides=(1, 2, 1), dilations=(2, 1, 1)),
        depthwise_dilated=lambda s: s.dw(s.x(1, 9, 9, 130), 3, dilations=4),
        depthwise_one_pixel=lambda s: s.dw(s.x(1, 1, 1, 8), 3),
        depthwise_1d=lambda s: s.dw(s.x(1, 33, 8), 4, padding=((3, 0),)),
        depthwise_3d=lambda s: s.dw(s.x(1, 4, 5, 3, 17), 3),
        chain_squeeze_excite=lambda s: squeeze_excite(s, s.ew("hard_swish", s.cv(s.x(2, 5, 6, 8), 24, 1))),
        chain_shared_result=lambda s: shared_result(s, s.x(1, 6, 6, 17)),
        chain_pad_conv=lambda s: s.dw(s.pad(s.x(1, 8, 8, 8), ((0, 0), (0, 1), (0, 1), (0, 0))), 3, padding=0),
        chain_concat=lambda s: s.cv(s.concat([s.cv(x := s.x(1, 5, 7, 8), 17, 1), s.cv(x, 3, 3)], 3), 8, 1),
    ),
    *table(
        "float32",
        conv_wide_3x3=lambda s: s.cv(s.x(1, 15, 13, 96), 96, 3),
        conv_given_weights=lambda s: s.conv(s.x(1, 6, 5, 3), s.x(8, 3, 3, 3), s.x(8), padding="same"),
        conv_nan=lambda s: s.cv(one_nan(s, 1, 4, 5, 8), 17, 1, activation="relu6"),
        conv_batch_norm=lambda s: s.batch_norm(s.cv(s.x(1, 5, 5, 3), 8, 3), s.normal(8), 1 + s.normal(8) ** 2),
        conv_empty_batch=lambda s: s.cv(s.x(0, 5, 5, 3), 8, 3),
    ),
    *table("int8 uint8", conv_extreme_sums=extreme_sums),
    *table("int8", conv_one_scale=lambda s: s.dw(s.cv(s.x(1, 5, 5, 8), 17, 3, per_channel=False), 3, per_channel=False)),
    *table("uint8", conv_zero_per_channel=lambda s: s.dw(s.cv(s.x(1, 5, 5, 8), 17, 3, per_channel=True), 3, per_channel=True)),
    *table("int16", chain_16x8=lambda s: s.fc(s.dw(s.cv(s.x(1, 6, 5, 3), 24, 3, activation="relu"), 3), 10)),
    *table("float16", chain_float16=lambda s: s.dw(s.cv(s.x(1, 6, 5, 3), 8, 3), 3)),
]

PRODUCTS = [
    *table(
        ALL,
        matmul_one_row=lambda s: s.fc(s.x(1, 130), 96, activation="relu"),
        matmul_many_rows=lambda s: s.fc(s.x(67, 40), 130),
        matmul_open=lambda s: s.fc(s.x("n", "t", 17), 24, bias=False),
        matmul_two_inputs=lambda s: s.matmul(s.x(2, 1, 5, 17), s.x(3, 17, 9), quantization=s.scale(12)),
    ),
    *table(
        SIGNED,
        matmul_few_rows=lambda s: s.fc(s.fc(s.x(3, 640), 8, activation="relu"), 1),
        matmul_vectors=lambda s: [s.matmul(v := s.x(17), s.x(17, 3)), s.matmul(s.x(5, 17), v), s.matmul(v, v)],
        matmul_gelu_residual=lambda s: s.ew("add", x := s.x(9, 24), s.fc(s.ew("gelu", s.fc(x, 96)), 24)),
    ),
    *table(
        "float32",
        matmul_attention=lambda s: attention(s, *(s.x("n", 2, "t", 8) for _ in range(3))),
        matmul_constant_left=lambda s: s.matmul(s.normal(5, 7), s.x(2, 7, "t")),
        matmul_constant_batches=lambda s: s.matmul(s.x(2, 3, 7), s.normal(2, 7, 17)),
        matmul_no_depth=lambda s: s.matmul(s.x(3, 0), s.x(0, 4), s.normal(4)),
        matmul_integers=lambda s: s.matmul(s.ints(-99, 99, 3, 5), s.ints(-99, 99, 5, 4)),
    ),
]

REDUCTIONS = [
    *table(
        ALL,
        pool_max=lambda s: s.pool("max", s.x(1, 11, 12, 24), 3, strides=2, padding="same"),
        pool_mean=lambda s: s.pool("mean", s.x(2, 7, 9, 17), 3, strides=1, padding="same"),
        pool_global=lambda s: s.pool("mean", s.x(1, 7, 7, 130), 7, quantization=s.scale(1)),
        reduce_last=lambda s: reductions(s, s.x(3, 5, 17), -1),
        softmax_last=lambda s: s.softmax(s.x(3, 1001), quantization=probabilities(s)),
    ),
    *table(
        SIGNED,
        pool_counted=lambda s: s.pool("mean", s.x(1, 6, 8, 3), 3, strides=2, padding=1, count_padding=True, ceil=True),
        pool_ceil=lambda s: s.pool("max", s.x(1, 8, 7, 8), 3, strides=2, ceil=True, activation="relu"),
        pool_dilated=lambda s: [s.pool(r, s.x(1, 9, 9, 1), 2, dilations=3, padding=((1, 0), (0, 1))) for r in ("max", "mean")],
        pool_open=lambda s: [s.pool(r, s.x("n", "h", "w", 40), 3, strides=2, padding="same") for r in ("max", "mean")],
        pool_1d_3d=lambda s: [s.pool("max", s.x(2, 11, 8), 3), s.pool("mean", s.x(1, 4, 5, 6, 3), 2, padding="same")],
        reduce_middle=lambda s: reductions(s, s.x(2, 9, 40), 1),
        reduce_apart=lambda s: reductions(s, s.x(3, 4, 5, 3), (0, 2)),
        reduce_open=lambda s: reductions(s, s.x("n", "h", "w", 8), (1, 2), "mean max"),
        softmax_each_axis=lambda s: [s.softmax(s.x(3, 5, 17), a, beta=0.7, quantization=probabilities(s)) for a in range(3)],
        softmax_open=lambda s: [s.softmax(s.x("n", "t")), s.softmax(s.x(4, 1)), s.softmax(s.x(9, 2))],
    ),
    *table(
        "float32",
        pool_l2=lambda s: s.pool("l2", s.x(1, 6, 6, 8), 2),
        pool_nan=lambda s: [s.pool("max", x := one_nan(s, 1, 4, 4, 3), 2), *reductions(s, x, 1).values()],
        reduce_all_axes=lambda s: reductions(s, s.x(7, 130), None),
        reduce_product=lambda s: [s.reduce("prod", s.x(4, 5), axis) for axis in (0, 1)],
        reduce_nothing=lambda s: reductions(s, s.x(3, 0), 1),
        reduce_integers=lambda s: reductions(s, s.ints(-99, 99, 3, 19), 1, "sum mean max min prod"),
        softmax_extremes=lambda s: s.softmax(s.fed([[1e4, 9999, -1e4], [-np.inf, 0, 1], [np.nan, 0, 1], [-200, -201, -300]])),
    ),
]

RESIZES = [
    *table(
        ALL,
        resize_linear=lambda s: s.resize(s.x(1, 5, 7, 17), (11, 13)),
        resize_nearest=lambda s: s.resize(s.x(2, 4, 5, 8), (8, 10), "nearest", coordinates="asymmetric", nearest="floor"),
    ),
    *table(
        SIGNED,
        resize_corners=lambda s: s.resize(s.x(1, 9, 3, 3), (4, 17), coordinates="align_corners", quantization=s.scale()),
        resize_open=lambda s: s.resize(x := s.x("n", "h", "w", 24), (x.shape[1] * 2, x.shape[2] * 2)),
        resize_one_pixel=lambda s: s.resize(s.x(1, 1, 1, 40), (5, 5)),
        resize_last_axis=lambda s: [s.resize(s.x(3, 7), (19,), method) for method in ("linear", "nearest")],
    ),
]

ELEMENTWISE = [
    *table(
        "float32", pointwise=True,
        float_exact=lambda s: each(s, "identity abs neg square floor ceil round relu relu6 leaky_relu linear", s.edges()),
        float_math=lambda s: each(s, "sqrt rsqrt reciprocal exp log sin cos tanh erf", s.edges()),
        float_activations=lambda s: each(s, "elu sigmoid hard_sigmoid hard_swish softplus gelu gelu_tanh", s.edges()),
        float_sweep=lambda s: each(s, "exp log sin cos tanh erf sigmoid", s.fed(np.linspace(-12, 12, 2001))),
        float_binary=lambda s: each(s, "add sub mul div maximum minimum squared_difference floor_mod", *s.pairs()),
        float_power=lambda s: s.elementwise("pow", *s.pairs()),
        float_floor_div=lambda s: s.elementwise("floor_div", s.x(40), s.x(40)),
        float_comparisons=lambda s: each(s, COMPARISONS, *s.pairs()),
        quantize_edges=lambda s: [s.quantize(s.edges(), Quantization(1, 3), dtype) for dtype in ("i1", "u1", "i2")],
        quantize_per_channel=lambda s: [q := s.quantize(s.x(2, 3, 7), PER_CHANNEL), s.dequantize(q)],
        logic=lambda s: {**each(s, "and or xor equal not_equal", *(p := s.pairs(bool))), **each(s, "not", p[0])},
        where=lambda s: [s.elementwise("where", s.ints(0, 2, 5, 1, dtype=bool), v, 1) for v in (s.x(17), s.edges("i8"))],
    ),
    *table("float64 float16", pointwise=True, float_widths=lambda s: each(s, "add mul div maximum less", *s.pairs())),
    *table(
        "int8 uint8 int32 int64",
        integer_arithmetic=lambda s: each(s, "add sub mul div floor_div floor_mod maximum minimum", *s.pairs()),
        integer_bits=lambda s: {
            **each(s, f"and or xor {COMPARISONS}", *(p := s.pairs())), **each(s, "not abs neg", p[1]),
            "left": s.elementwise(lambda a, b: a << b, *p), "right": s.elementwise(lambda a, b: a >> b, *p),
        },
    ),
    *table(
        "bool int8 uint8 int32 uint32 int64 float16 float32 float64", pointwise=True,
        cast=lambda s: (x := s.edges()) and {dtype: s.cast(x, dtype) for dtype in TYPES.split()},
    ),
    *table(
        ALL,
        add_same_shape=lambda s: s.ew("add", s.x(1, 7, 9, 17), s.x(1, 7, 9, 17), activation="relu"),
        broadcasting=lambda s: [s.ew("mul", s.x(2, 3, 5, 8), s.x(*shape)) for shape in ((8,), (2, 1, 1, 8), (5, 1), ())],
    ),
    *table(
        "int8 uint8",
        quantized_unary=lambda s: {n: s.ew(n, s.x(300)) for n in ("sigmoid", "tanh", "hard_swish", "leaky_relu", "rsqrt")},
        quantized_binary=lambda s: {n: s.ew(n, s.x(5, 40), s.x(40)) for n in ("sub", "maximum", "squared_difference")},
        requantize=lambda s: [s.dequantize(x := s.x(130)), *(s.quantize(x, Quantization(0.03, 7), t) for t in ("i1", "u1"))],
    ),
    *table(
        "float32",
        broadcast_open=lambda s: s.add(s.x("n", 1, "w", 3), s.x("h", 1, 1)),
        broadcast_two_names=lambda s: s.add(s.x("n", 3), s.x(3, "n", 1)),
        scalars_and_empties=lambda s: [s.add(s.x(), s.x()), s.add(s.x(0, 3), s.x(3))],
    ),
]

MOVEMENT = [
    *table(
        "float32 uint8",
        transpose_images=lambda s: [s.transpose(s.x(2, 17, 9, 24), axes) for axes in ((0, 3, 1, 2), (0, 2, 3, 1))],
        transpose_matrix=lambda s: s.transpose(s.x(67, 130), (1, 0)),
        permute_beside_transpose=lambda s: [s.permute(x := s.x(1, 2, 3, 4), (0, 2, 3, 1)), s.transpose(x, (0, 2, 3, 1))],
        slices=lambda s: [s.slice(s.x(5, 9, 40), *part) for part in (S[1:4, :, 3:20], S[::-1, 7:0:-3, ::2], S[:, 4:4])],
        pad_constant=lambda s: s.pad(s.x(2, 3, 5, 3), ((0, 1), (2, 0), (1, 3), (0, 5)), value=0.5),
        pad_modes=lambda s: [s.pad(s.x(4, 17), ((2, 3), (1, 2)), mode) for mode in ("reflect", "symmetric", "edge", "wrap")],
        concat_each_axis=lambda s: [s.concat([s.x(2, 3, 17), s.x(2, 3, 17)], axis) for axis in range(3)],
        broadcast_to=lambda s: [s.broadcast_to(s.x(*shape), (2, 3, 17)) for shape in ((3, 1), (17,), ())],
    ),
    *table(
        "float32",
        transpose_5d=lambda s: s.transpose(s.x(2, 3, 4, 5, 3), (4, 2, 0, 3, 1)),
        transpose_widths=lambda s: [s.transpose(s.ints(0, 2, 9, 35, dtype=t), (1, 0)) for t in ("?", "i2", "i8", "f8")],
        transpose_open=lambda s: s.transpose(s.x("n", 3, "h", "w"), (0, 2, 3, 1)),
        permute_per_channel=lambda s: s.dequantize(s.permute(s.quantize(s.x(2, 3, 4), PER_CHANNEL), (1, 2, 0))),
        reshape=lambda s: [s.reshape(x := s.x("n", "h", 6), (-1, 3)), s.relu(s.reshape(x, (x.shape[0], -1)))],
        slice_open=lambda s: s.slice(s.x("n", "h", "w"), *S[-1:, 1:-1:2, ::-1]),
        pad_open=lambda s: s.pad(s.x("h", "w"), ((1, 2), (0, 3)), value=s.x()),
        concat_open=lambda s: s.concat([x := s.x("h", 3), s.normal(2, 3), s.x(0, 3), s.x("w", 3), x], 0),
        rank=lambda s: [s.rank(s.x(*shape)) for shape in ((), (3,), ("n", 2, 3, 4))],
        sizes=lambda s: [s.sizes((x := s.x("n", "h", 2)).shape), s.mul(x, s.cast(s.sizes(x.shape[1:2]), "f4"))],
        constants=constants,
        outputs_repeat=lambda s: [x := s.x(3), y := s.relu(x), y],
    ),
]
# fmt: on

CASES = [*CONVOLUTIONS, *PRODUCTS, *REDUCTIONS, *RESIZES, *ELEMENTWISE, *MOVEMENT]
