"""Each operator against LiteRT, on a generated file of that one operator."""

import struct

import numpy as np
import pytest

from tests.tflite_format.cases import (
    RELU,
    RELU6,
    RELU_N1_TO_1,
    SAME,
    VALID,
    bias,
    case,
    f16,
    f32,
    flag,
    i8,
    i16,
    i32,
    i64,
    positive,
    q8,
    q16,
    qu8,
    r8,
    r16,
    ru8,
    u8,
    weights,
)
from tests.tflite_format.engines import assert_as_accurate_as_litert, assert_matches_floats
from tests.tflite_format.files import Subgraph, T, const, fed, given, pack

QUANTIZED = (q8, r8), (qu8, ru8), (q16, r16)  # an input's type, and an output's with another scale
SIGNED = (q8, r8), (q16, r16)
MOVABLE = f32, i32, q8, qu8, q16
exact = {"check": assert_matches_floats}
dynamic = {"check": assert_as_accurate_as_litert, "calls": 6}
probability8, probability_u8 = T("int8", scale=1 / 256, zero=-128), T("uint8", scale=1 / 256)
unit8, unit_u8, unit16 = (
    T("int8", scale=1 / 128),
    T("uint8", scale=1 / 128, zero=128),
    T("int16", scale=2**-15),
)
divisors = i32(3, 4, value=[1, -2, 3, -4, 5, 7, -7, 9, 2, -1, 50, -3], fed=True)
coarse = f32(3, 4, value=np.arange(-6, 6) / 2, fed=True)

ELEMENTWISE = [
    *(
        case(n, f32(3, 7))
        for n in ("ABS", "CEIL", "COS", "ELU", "EXP", "FLOOR", "HARD_SWISH", "LOGISTIC", "NEG")
    ),
    *(case(n, f32(3, 7)) for n in ("RELU", "RELU6", "RELU_0_TO_1", "RELU_N1_TO_1", "SIN", "SQUARE", "TANH")),
    *(case(n, positive(3, 7)) for n in ("LOG", "RSQRT", "SQRT")),
    *(case(n, coarse) for n in ("ROUND", "SIGN")),
    *(case(n, i32(3, 7)) for n in ("ABS", "NEG", "SIGN")),
    *(
        case(n, x(5, 40), out=y)
        for n in ("RELU", "RELU6", "RELU_N1_TO_1", "HARD_SWISH")
        for x, y in QUANTIZED[:2]
    ),
    *(case(n, x(5, 40), out=y) for n in ("ABS", "RELU") for x, y in SIGNED),
    *(case(n, q8(5, 40), out=r8) for n in ("ELU", "EXP", "GELU")),
    *(case(n, q8(5, 40, bounds=(0, 127)), out=r8) for n in ("RSQRT", "LOG", "SQRT")),
    *(case("LOGISTIC", x(5, 40), out=y) for x, y in ((q8, probability8), (qu8, probability_u8))),
    *(case("TANH", x(5, 40), out=y) for x, y in ((q8, unit8), (qu8, unit_u8))),
    *(case(n, q16(5, 40), out=unit16, **exact) for n in ("LOGISTIC", "TANH")),
    case("EXP", q16(5, 40), out=r16, **exact),
    *(case("GELU", f32(3, 7), approximate=flag) for flag in (False, True)),
    *(case("LEAKY_RELU", x(5, 9), out=y, alpha=0.2) for x, y in ((f32, f32), *QUANTIZED)),
    *(case("PRELU", x(1, 2, 5, 3), const(x(1, 1, 3)), out=y) for x, y in ((f32, f32), *QUANTIZED[:2])),
    *(
        case(n, x(2, 1, 5), x(3, 1))
        for n in ("ADD", "SUB", "MUL", "MAXIMUM", "MINIMUM")
        for x in (f32, i32, i64)
    ),
    *(case(n, x(4, 9), y(9), out=y) for n in ("ADD", "SUB", "MUL") for x, y in QUANTIZED),
    *(case(n, x(4, 9), x(9)) for n in ("MAXIMUM", "MINIMUM") for x, _ in QUANTIZED),
    *(
        case("ADD", x(4, 9), x(), fusedActivationFunction=a)
        for a in (RELU, RELU6, RELU_N1_TO_1)
        for x in MOVABLE[:3]
    ),
    *(case("SQUARED_DIFFERENCE", x(4, 9), x(9), out=y) for x, y in ((f32, f32), (i32, i32), (q8, r8))),
    *(case(n, f32(3, 4), f32(4)) for n in ("DIV", "FLOOR_DIV", "FLOOR_MOD")),
    *(case(n, i32(3, 4), divisors) for n in ("DIV", "FLOOR_DIV", "FLOOR_MOD")),
    case("DIV", qu8(4, 9), qu8(4, 9, bounds=(150, 255)), out=ru8),
    case("ATAN2", f32(3, 4), f32(3, 4)),
    case("POW", positive(3, 4), f32(4)),
    case("POW", f32(3, 4), given(3.0, "float32")),
    case("POW", i32(3, 4), i32(4, bounds=(0, 4))),
    *(case("ADD_N", x(3, 4), x(3, 4), x(3, 4)) for x in (f32, i32)),
    *(
        case(n, x(6, 9), y(9), out=flag)
        for n in ("EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL")
        for x, y in ((f32, f32), (i32.but(bounds=(0, 2)),) * 2, (q8, r8))
    ),
    *(case(n, flag(3, 4), flag(4)) for n in ("LOGICAL_AND", "LOGICAL_OR", "EQUAL")),
    case("LOGICAL_NOT", flag(3, 4)),
    case("BITWISE_XOR", i32(3, 4), i32(4)),
    case("RIGHT_SHIFT", i32(5, 9), i32(9)),
    *(
        case("SELECT", flag(*shape), x(4, 4), x(4, 4), out=x)
        for x in (f32, q8)
        for shape in ((4, 4), (4,), ())
    ),
    *(case("SELECT_V2", flag(4), x(4, 4), x(4, 1), out=x) for x in (*MOVABLE, i64, flag)),
    *(case("BUCKETIZE", x, out=i32, boundaries=[-1.0, 0.5, 2.0]) for x in (coarse, i32(9, bounds=(-2, 3)))),
    *(case("CAST", x(4, 5), out=y) for x in (f32, i32, u8, i64, flag) for y in (f32, i32, i16, flag)),
    case("CAST", f32(4, 5), out=f16),
    case("CAST", i32(4, 5, bounds=(-999, 999)), out=i8),
    case("CAST", qu8(4, 5), out=f32),
    *(
        case("QUANTIZE", f32(5, 9), out=y)
        for y in (q8, qu8, q16, q8(scale=np.linspace(0.01, 0.05, 9), axis=1))
    ),
    *(case("QUANTIZE", x(5, 9), out=y) for x, y in (*QUANTIZED, (q8, ru8), (qu8, r8), (q16, r8), (q8, r16))),
    *(case("DEQUANTIZE", x, out=f32) for x in (q8(9), qu8(9), q16(9), f16(9), const(f16(9)))),
    *(
        case("DEQUANTIZE", weights(3, 5, axis=axis, bits=bits), out=f32)
        for axis in (None, 1)
        for bits in (4, 8)
    ),
    case("DEQUANTIZE", weights(3, 5, bits=2), out=f32),
    case("DEQUANTIZE", const(T("uint4", (3, 5), 0.1, 6, bounds=(0, 15))), out=f32),
    case("QUANTIZE", q16(5, 9), out=T("int32", scale=2**-12, zero=5)),
    case("ADD", *[i32(3, 4, scale=0.5, zero=3)] * 2),
    *(case(n, f16(3, 4), f16(4)) for n in ("ADD", "MUL")),
    *(case("FAKE_QUANT", f32(5, 9), min=-1.1, max=2.3, numBits=bits) for bits in (4, 8)),
]


def quantized(name, x, y, w, count, *, size=None, **options):
    """A layer with weights and a bias. Transpose convolutions take the output's `size` first."""
    offsets = bias(x, w, count, "int64" if x.type == "int16" else "int32")
    return case(name, *((x, w) if size is None else (size, w, x)), offsets, out=y, **options)


def window(padding=SAME, strides=(1, 1), **options):
    return {"padding": padding, "strideH": strides[0], "strideW": strides[1], **options}


def mediapipe(padding, stride_h, stride_w):
    return struct.pack("<3i", 2 if padding == VALID else 1, stride_w, stride_h)


IMAGE, KERNEL, DEPTHWISE = (2, 7, 8, 4), (6, 3, 2, 4), (1, 3, 2, 8)
WINDOWS = window(), window(VALID, (2, 1), fusedActivationFunction=RELU), window(SAME, (2, 3))
DILATED = window(dilationHFactor=2, dilationWFactor=3, fusedActivationFunction=RELU6)
CUBE = {"strideD": 2, "dilationWFactor": 2}
w_u8 = T("uint8", scale=0.002, zero=119)

DENSE = [
    *(case("CONV_2D", f32(*IMAGE), const(f32(*KERNEL)), const(f32(6)), **w) for w in (*WINDOWS, DILATED)),
    case("CONV_2D", f32(*IMAGE), f32(*KERNEL), f32(6), **window()),
    case("CONV_2D", f32(*IMAGE), const(f32(6, 3, 3, 2)), const(f32(6)), **window()),
    *(
        quantized("CONV_2D", x(*IMAGE), y, weights(*KERNEL, axis=0), 6, **w)
        for x, y in SIGNED
        for w in WINDOWS
    ),
    quantized("CONV_2D", q8(*IMAGE), r8, weights(*KERNEL), 6, **DILATED),
    quantized("CONV_2D", q8(*IMAGE), r8, weights(6, 3, 3, 2, axis=0), 6, **window()),
    quantized("CONV_2D", q8(*IMAGE), r8, weights(*KERNEL, axis=0, bits=4), 6, **window()),
    quantized("CONV_2D", qu8(*IMAGE), ru8, const(w_u8(*KERNEL)), 6, **DILATED),
    *(case("CONV_2D", f32(*IMAGE), weights(*KERNEL, axis=0), const(f32(6)), **w, **dynamic) for w in WINDOWS),
    case("CONV_2D", f32(*IMAGE), weights(6, 1, 1, 4, axis=0), const(f32(6)), **window(), **dynamic),
    case("CONV_2D", f32(*IMAGE), weights(*KERNEL), const(f32(6)), **window(), **dynamic),
    *(
        case("DEPTHWISE_CONV_2D", f32(*IMAGE), const(f32(*DEPTHWISE)), const(f32(8)), **w)
        for w in (*WINDOWS, DILATED)
    ),
    *(
        quantized("DEPTHWISE_CONV_2D", x(*IMAGE), y, weights(*DEPTHWISE, axis=3), 8, **DILATED)
        for x, y in SIGNED
    ),
    quantized("DEPTHWISE_CONV_2D", q8(*IMAGE), r8, weights(*DEPTHWISE, axis=3, bits=4), 8, **window()),
    quantized("DEPTHWISE_CONV_2D", qu8(*IMAGE), ru8, const(w_u8(*DEPTHWISE)), 8, **window()),
    case("DEPTHWISE_CONV_2D", f32(*IMAGE), weights(*DEPTHWISE, axis=3), const(f32(8)), **window(), **dynamic),
    *(
        case("CONV_3D", f32(2, 5, 6, 7, 3), const(f32(2, 3, 2, 3, 4)), const(f32(4)), **w, **CUBE)
        for w in WINDOWS
    ),
    *(
        case("TRANSPOSE_CONV", [2, *size, 6], const(f32(*KERNEL)), f32(*IMAGE), const(f32(6)), out=f32, **w)
        for size, w in zip(((7, 8), (16, 9), (13, 24), (14, 22)), (*WINDOWS, WINDOWS[2]), strict=True)
    ),
    case("TRANSPOSE_CONV", fed([2, 14, 23, 6]), const(f32(*KERNEL)), f32(*IMAGE), out=f32, **WINDOWS[2]),
    *(
        quantized("TRANSPOSE_CONV", x(*IMAGE), y, w, 6, size=[2, 14, 24, 6], **WINDOWS[2])
        for (x, y), w in zip(
            QUANTIZED, (weights(*KERNEL, axis=0), const(w_u8(*KERNEL)), weights(*KERNEL)), strict=True
        )
    ),
    case(
        "TRANSPOSE_CONV", [2, 7, 8, 6], weights(*KERNEL, axis=0), f32(*IMAGE), out=f32, **window(), **dynamic
    ),
    *(
        case(
            "CONV_3D_TRANSPOSE",
            [1, *size, 4],
            const(f32(2, 3, 2, 4, 3)),
            f32(1, 3, 4, 5, 3),
            out=f32,
            **w,
            **CUBE,
        )
        for size, w in (((6, 4, 5), window()), ((6, 9, 7), window(VALID, (2, 1))))
    ),
    *(
        case(
            "Convolution2DTransposeBias",
            f32(1, 4, 6, 4),
            const(f32(*k)),
            const(f32(6)),
            out=f32(1, *n, 6),
            custom=c,
        )
        for k, n, c in (
            ((6, 2, 2, 4), (8, 12), mediapipe(SAME, 2, 2)),
            (KERNEL, (9, 7), mediapipe(VALID, 2, 1)),
        )
    ),
    case("FULLY_CONNECTED", f32(3, 8), const(f32(5, 8)), const(f32(5)), fusedActivationFunction=RELU),
    case("FULLY_CONNECTED", f32(3, 2, 4), f32(5, 8), None),
    *(case("FULLY_CONNECTED", f32(2, 3, 8), const(f32(5, 8)), None, keepNumDims=k) for k in (False, True)),
    *(
        quantized("FULLY_CONNECTED", x(3, 16), y, weights(5, 16, axis=a), 5)
        for x, y in SIGNED
        for a in (None, 0)
    ),
    quantized("FULLY_CONNECTED", q8(3, 16), r8, weights(5, 16, axis=0, bits=4), 5),
    quantized("FULLY_CONNECTED", qu8(3, 16), ru8, const(w_u8(5, 16)), 5, fusedActivationFunction=RELU6),
    *(
        case("FULLY_CONNECTED", f32(3, 64), weights(8, 64, axis=axis, bits=bits), const(f32(8)), **dynamic)
        for axis, bits in ((None, 8), (0, 8), (0, 4))
    ),
    case("BATCH_MATMUL", f32(2, 1, 3, 4), f32(3, 4, 5)),
    case("BATCH_MATMUL", f32(2, 4, 3), f32(5, 4), adjX=True, adjY=True),
    *(case("BATCH_MATMUL", x(2, 3, 4), y(2, 5, 4), out=y(scale=y.scale * 4), adjY=True) for x, y in SIGNED),
    case("BATCH_MATMUL", f32(2, 3, 32), weights(32, 8), **dynamic),
]

POOLS = [w | {"filterHeight": 3, "filterWidth": 2} for w in WINDOWS]
SCALINGS = {}, {"alignCorners": True}, {"halfPixelCenters": True}

REDUCTIONS = [
    *(
        case(n, x(*IMAGE), **w)
        for n in ("AVERAGE_POOL_2D", "MAX_POOL_2D")
        for x in (f32, q8, qu8, q16)
        for w in POOLS
    ),
    *(case("L2_POOL_2D", f32(*IMAGE), **w) for w in POOLS),
    *(
        case(n, x(2, 3, 4), [0, -1])
        for n in ("MEAN", "SUM", "REDUCE_MAX", "REDUCE_MIN")
        for x in (*MOVABLE, i64)
    ),
    *(case(n, x(*IMAGE), [1, 2], out=y, keepDims=True) for n in ("MEAN", "SUM") for x, y in QUANTIZED),
    *(case("SUM", f32(2, 3, 4), axes) for axes in (1, [1, 1], np.zeros(0))),
    *(case("REDUCE_PROD", x(5, 3), 1, out=y) for x, y in ((f32, f32), (i32, i32), (q8, r8(scale=0.2)))),
    *(case(n, flag(9, 2), 1, keepDims=True) for n in ("REDUCE_ANY", "REDUCE_ALL")),
    *(
        case("CUMSUM", x(3, 5), -1, exclusive=e, reverse=r)
        for x in (f32, i32)
        for e in (0, 1)
        for r in (0, 1)
    ),
    *(
        case("SOFTMAX", x(4, 9), out=y, beta=0.7)
        for x, y in ((f32, f32), (q8, probability8), (qu8, probability_u8))
    ),
    case("SOFTMAX", q16(4, 9), out=unit16, beta=1.0, **exact),
    case("SOFTMAX", q8(4, 9), out=T("int16", scale=2**-16, zero=-32768), beta=1.0, **exact),
    case("LOG_SOFTMAX", f32(4, 9)),
    *(case("LOG_SOFTMAX", x(4, 9), out=x(scale=1 / 16, zero=zero)) for x, zero in ((q8, 127), (qu8, 255))),
    *(case("L2_NORMALIZATION", x(4, 9), out=y) for x, y in ((f32, f32), (q8, unit8), (qu8, unit_u8))),
    case("L2_NORMALIZATION", f32(2, 3, bounds=(0, 1e-8))),
    case("LOCAL_RESPONSE_NORMALIZATION", f32(1, 2, 3, 9), radius=2, bias=1.5, alpha=0.3, beta=0.75),
    *(
        case("RESIZE_BILINEAR", f32(*IMAGE), size, **s)
        for size in ([11, 5], [1, 16], fed([9, 9]))
        for s in SCALINGS
    ),
    *(case("RESIZE_BILINEAR", x(*IMAGE), [11, 13], **s, **exact) for x, _ in QUANTIZED for s in SCALINGS),
    *(
        case("RESIZE_NEAREST_NEIGHBOR", x, size, **s)
        for x, size in ((q8(*IMAGE), [13, 1]), (f32(1, 14, 26, 1), [46, 22]), (f32(*IMAGE), fed([14, 4])))
        for s in SCALINGS
    ),
]

MOVEMENTS = [
    *(case("SHAPE", f32(2, 3), out=y, outType=code) for y, code in ((i32, 2), (i64, 4))),
    *(case("RANK", f32(*shape), out=i32) for shape in ((), (2, 3))),
    case("BROADCAST_ARGS", [2, 1, 3], [4, 1], out=i32),
    *(case("FILL", shape, x(), out=x) for shape in ([2, 3], fed([2, 3])) for x in (f32, i64, flag, q8)),
    *(case("ZEROS_LIKE", x(2, 3)) for x in (f32, i32)),
    *(
        case("RANGE", *map(kind, bounds), out=i32)
        for kind in (given, fed)
        for bounds in ((2, 9, 3), (5, -2, -2))
    ),
    case("RANGE", *(fed(bound, "float32") for bound in (0.5, 3.1, 0.4)), out=f32),
    *(case("RESHAPE", x(2, 3, 4), shape) for x in MOVABLE for shape in ([4, -1], fed([-1, 2, 6]))),
    case("RESHAPE", f32(2, 3, 4), newShape=[6, 4]),
    case("RESHAPE", f32(1), newShape=[0]),
    case("RESHAPE", q8(2, 3), [6], out=r8),
    *(case("SQUEEZE", f32(1, 3, 1, 2), squeezeDims=axes) for axes in ([], [-2])),
    *(case("EXPAND_DIMS", q8(2, 3), axis) for axis in (0, -1, [1])),
    *(case("TRANSPOSE", x(2, 3, 4), [1, 2, 0]) for x in (*MOVABLE, flag)),
    *(case("REVERSE_V2", x(2, 3, 4), axes) for x in (f32, q8) for axes in ([1], [1, 2])),
    *(case("BROADCAST_TO", x(3, 1), shape) for x in (f32, q8) for shape in ([2, 3, 4], fed([2, 3, 4]))),
    *(case("TILE", x(2, 3), repeats) for x in (f32, q8) for repeats in ([2, 3], fed([1, 2]))),
    *(case("CONCATENATION", x(2, 3), x(2, 1), x(2, 4), axis=-1) for x in (*MOVABLE, flag)),
    case("CONCATENATION", qu8(2, 9), ru8(1, 9), out=ru8, axis=0),
    *(case("PACK", x(2, 3), x(2, 3), valuesCount=2, axis=axis) for x in (f32, q8) for axis in (0, -1)),
    *(case("UNPACK", x(2, 3), out=[x] * 3, num=3, axis=-1) for x in (f32, q8)),
    *(case("SPLIT", -1, x(2, 6), out=[x] * 3, numSplits=3) for x in (f32, q8)),
    *(case("SPLIT_V", x(2, 6), [1, -1, 2], 1, out=[x] * 3, numSplits=3) for x in (f32, q8)),
    *(
        case("PAD", x(2, 3), amounts)
        for x in MOVABLE
        for amounts in ([[1, 0], [2, 3]], fed([[0, 2], [1, 1]]))
    ),
    *(case("PADV2", x(2, 3), [[1, 0], [2, 3]], value) for x in MOVABLE for value in (x(1), const(x()))),
    *(case("MIRROR_PAD", x(3, 4), [[1, 2], [3, 0]], mode=mode) for x in (f32, q8) for mode in (0, 1)),
    *(case("SPACE_TO_DEPTH", x(2, 4, 6, 3), blockSize=2) for x in (f32, q8)),
    *(case("DEPTH_TO_SPACE", x(2, 2, 3, 8), blockSize=2) for x in (f32, q8)),
    *(case("SPACE_TO_BATCH_ND", x(2, 5, 4, 3), [2, 3], [[1, 0], [0, 2]]) for x in (f32, q8)),
    case("SPACE_TO_BATCH_ND", f32(2, 5, 3), [2], [[1, 2]]),
    *(case("BATCH_TO_SPACE_ND", x(12, 3, 2, 2), [2, 3], [[1, 0], [0, 2]]) for x in (f32, q8)),
    case("BATCH_TO_SPACE_ND", f32(4, 3, 2), [2], [[1, 1]]),
]

RANGES = [
    ([1, 0, 1], [3, 5, -1], [1, 2, 1], {}),
    ([-1, 9, 3], [0, -9, 0], [-1, -2, -1], {}),
    ([1, 1, 1], [2, 2, 2], [1, -1, 1], {"beginMask": 3, "endMask": 6}),
    ([-1, 1, 2], [0, 4, 3], [1, 1, 1], {"shrinkAxisMask": 5}),
    ([1], [2], [1], {"shrinkAxisMask": 1}),
    ([0, 1], [0, 3], [1, 1], {"ellipsisMask": 1}),
    ([1, 0, 0, 1], [2, 0, 0, 4], [1, 1, 1, 1], {"newAxisMask": 2, "ellipsisMask": 4, "shrinkAxisMask": 1}),
    ([2, 0, 0], [1, 5, 6], [1, 1, 1], {}),
]
BOX = [1, 0, 2], [2, 5, -1]
SEGMENTS = fed([2, 0, -1, 2, 0])

INDEXING = [
    *(case("SLICE", x(4, 5, 6), *BOX) for x in MOVABLE),
    *(case("SLICE", f32(4, 5, 6), fed(BOX[0]), kind(BOX[1])) for kind in (given, fed)),
    *(
        case("STRIDED_SLICE", f32(4, 5, 6), k(a), k(b), steps, **m)
        for a, b, steps, m in RANGES
        for k in (given, fed)
    ),
    case("STRIDED_SLICE", f32(4, 5, 6), [1, 1, 2], [2, 3, 2], [1, 1, 1], offset=True),
    *(case("STRIDED_SLICE", x(4, 5, 6), *RANGES[0][:3]) for x in MOVABLE),
    *(case("GATHER", x(3, 4, 5), i32(2, 3, bounds=(0, 2)), axis=axis) for x in (f32, q8) for axis in (0, -1)),
    *(case("GATHER", f32(3, 4, 5), i64(3, 2, bounds=(0, 3)), axis=2, batchDims=n) for n in (1, -1)),
    case("GATHER", i32(3, 4), 2),
    *(case("GATHER_ND", x(3, 4, 5), i32(2, 3, n, bounds=(0, 2))) for x in (f32, q8) for n in (1, 3)),
    *(
        case("EMBEDDING_LOOKUP", i32(7, bounds=(0, 4)), table, out=f32)
        for table in (const(f32(5, 6)), weights(5, 6), weights(5, 6, axis=0), weights(5, 6, axis=0, bits=4))
    ),
    case("EMBEDDING_LOOKUP", i32(7, bounds=(0, 4)), const(q8(5, 6)), out=q8),
    *(case("SCATTER_ND", i32(6, 1, bounds=(0, 3)), x(6, 2), [4, 2], out=x) for x in (f32, i32, flag)),
    case("SCATTER_ND", i32(6, 2, bounds=(0, 1)), f32(6), fed([2, 3]), out=f32),
    *(case("SPARSE_TO_DENSE", fed([[0, 1], [2, 0]]), [3, 2], x, f32(), out=f32) for x in (f32(), f32(2))),
    *(case("DYNAMIC_UPDATE_SLICE", x(4, 5), x(2, 3), fed(at)) for x in (f32, i8) for at in ([1, 2], [9, -1])),
    case("SEGMENT_SUM", f32(5, 2), fed([0, 0, 1, 2, 2])),
    *(
        case(f"UNSORTED_SEGMENT_{n}", x(5, 2), SEGMENTS, [4])
        for n in ("SUM", "PROD", "MAX", "MIN")
        for x in (f32, i32)
    ),
    case("REVERSE_SEQUENCE", f32(5, 3, 2), fed([5, 0, 3]), seqDim=0, batchDim=1),
    case("MATRIX_DIAG", f32(2, 3)),
    *(case("MATRIX_SET_DIAG", f32(2, *shape), f32(2, 3)) for shape in ((3, 4), (5, 3))),
    *(
        case("ONE_HOT", i32(2, 5, bounds=(-1, 4)), 4, x(), x(), out=x, axis=a)
        for x in (f32, i32)
        for a in (-1, 1)
    ),
    *(
        case(n, x(4, 9, 3), 1, out=i32, outputType=2)
        for n in ("ARG_MAX", "ARG_MIN")
        for x in (f32, qu8, flag)
    ),
    case("ARG_MAX", i32(4, 9, bounds=(0, 2)), [-1], out=i64, outputType=4),
    *(
        case("TOPK_V2", x(3, 9), k, out=[x, i32])
        for x in (f32, q8, i32.but(bounds=(0, 2)))
        for k in (4, fed(2))
    ),
    *(case("WHERE", x, out=i64) for x in (flag(3, 4), coarse, fed([0, 0]))),
    case("UNIQUE", i32(12, bounds=(0, 5)), out=[i32, i32], idxOutType=2),
]


@pytest.mark.parametrize("run", [*ELEMENTWISE, *DENSE, *REDUCTIONS, *MOVEMENTS, *INDEXING])
def test_operator_matches_litert(run, default):
    run(default)


@pytest.mark.parametrize(
    ("name", "padding", "expected"),
    [
        ("MaxPool3D", "VALID", [10]),
        ("AveragePool3D", "VALID", [5]),
        ("MaxPool3D", "SAME", [10, 11]),
        ("AveragePool3D", "SAME", [5, 6.5]),
    ],
)
def test_pool_3d(name, padding, expected, default):
    """LiteRT's package leaves these custom operators out. The cube of 2 x 2 x 3 counts from 0."""
    options = {
        "ksize": [1, 2, 2, 2, 1],
        "strides": [1, 2, 2, 2, 1],
        "padding": padding,
        "data_format": "NDHWC",
    }
    graph = Subgraph()
    graph.returns(graph.op(name, f32(1, 2, 2, 3, 1, value=np.arange(12), fed=True), out=f32, custom=options))
    assert default(pack(graph.model))(graph.samples())[0].ravel().tolist() == expected


def test_old_dynamic_range_weights_are_signed(default):
    graph = Subgraph()
    signed = T("uint8", (1, 2), scale=0.5, value=[254, 6])  # -1 and 3
    graph.returns(graph.op("FULLY_CONNECTED", fed([[1, 1]], "float32"), signed, None, out=f32))
    assert default(pack(graph.model))(graph.samples())[0] == pytest.approx(2)
