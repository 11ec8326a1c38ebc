"""The reference's pooling, reductions, normalisation and resizing, against ONNX Runtime."""

import itertools

import numpy as np
import pytest

from aio_armnn import Quantization
from tests.layers.oracle import assert_close, first, integers, last, normal, onnx_runtime, ours

IMAGE = normal(2, 7, 8, 6)


@pytest.mark.parametrize("ceil, counted, strides", list(itertools.product((0, 1), (0, 1), (1, 2, 3))))
@pytest.mark.parametrize("reduction", ["max", "mean"])
def test_pool(reduction, ceil, counted, strides):
    options = {"strides": strides, "padding": ((1, 0), (0, 1)), "ceil": ceil, "count_padding": counted}
    theirs = {"kernel_shape": (3, 2), "strides": (strides,) * 2, "pads": (1, 0, 0, 1), "ceil_mode": ceil}
    if reduction == "mean":
        theirs["count_include_pad"] = counted
    expected = last(onnx_runtime("MaxPool" if reduction == "max" else "AveragePool", first(IMAGE), **theirs))
    assert_close(ours(lambda net, x: net.pool(reduction, x, (3, 2), **options), IMAGE), expected)

    scale = Quantization(0.04, 17)
    stored = ours(lambda net, x: net.pool(reduction, net.quantize(x, scale), (3, 2), **options), IMAGE)
    assert np.abs(scale.dequantize(stored) - expected).max() <= scale.scale  # half a step in, and half out


def test_l2_pool_is_the_root_of_the_mean_square():
    expected = last(onnx_runtime("LpPool", first(IMAGE), kernel_shape=(2, 2), strides=(2, 2))) / 2
    assert_close(ours(lambda net, x: net.pool("l2", x, 2), IMAGE), expected)


@pytest.mark.parametrize("axes", [(0,), (-1,), (1, 2), (0, 3)])
@pytest.mark.parametrize("reduction", ["sum", "mean", "max", "min", "prod"])
def test_reduce(reduction, axes):
    expected = onnx_runtime(f"Reduce{reduction.title()}", IMAGE, np.array(axes), keepdims=0)
    assert_close(ours(lambda net, x: net.reduce(reduction, x, axes), IMAGE), expected)


@pytest.mark.parametrize(
    "build",
    [
        *(lambda net, x, r=r, **q: net.reduce(r, x, 2, **q) for r in ("sum", "mean", "max", "min", "prod")),
        *(lambda net, x, m=m, **q: net.resize(x, (9, 5), m, **q) for m in ("nearest", "linear", "cubic")),
        lambda net, x, **q: net.pool("l2", x, 2, **q),
        lambda net, x, **q: net.l2_normalize(x, **q),
        lambda net, x, **q: net.log_softmax(x, **q),
        lambda net, x, **q: net.layer_norm(x, **q),
    ],
)
@pytest.mark.parametrize("dtype, zero", [(np.uint8, 140), (np.int16, 0)])
def test_quantized_layers_round_the_float_result(build, dtype, zero):
    step = 8 / 256 ** np.dtype(dtype).itemsize
    wanted, limits = Quantization(step * 1.3, zero), np.iinfo(dtype)

    def both(net, x):
        x = net.quantize(x, Quantization(step, zero // 2), dtype)
        return [build(net, x, quantization=wanted), build(net, net.dequantize(x))]

    stored, real = ours(both, IMAGE)
    assert stored.dtype == dtype
    assert np.abs(stored - (real / wanted.scale + zero).clip(limits.min, limits.max)).max() <= 0.51


def test_log_softmax_keeps_a_tiny_logarithm():
    actual = ours(lambda net, x: net.log_softmax(x), np.float32([[0, -18, -18], [5, 5, -np.inf]]))
    np.testing.assert_allclose(
        actual, [[-2 * np.exp(-18), -18, -18], [-np.log(2), -np.log(2), -np.inf]], 1e-6
    )


def test_any_and_all():
    flags = np.array([[True, False], [True, True], [False, False]])
    assert ours(lambda net, x: net.reduce("any", x, 1), flags).tolist() == [True, True, False]
    assert ours(lambda net, x: net.reduce("all", x, 1), flags).tolist() == [False, True, False]
    assert ours(lambda net, x: net.reduce("all", x), flags[:0]).tolist() is True


@pytest.mark.parametrize("axis", range(4))
def test_softmax(axis):
    assert_close(ours(lambda net, x: net.softmax(x, axis), IMAGE), onnx_runtime("Softmax", IMAGE, axis=axis))
    expected = onnx_runtime("LogSoftmax", IMAGE * 40, axis=axis)
    assert_close(ours(lambda net, x: net.log_softmax(x, axis), IMAGE * 40), expected)


@pytest.mark.parametrize(
    "dtype, given, wanted", [("i1", 0.05, Quantization(2**-8, -128)), ("i2", 3e-4, Quantization(2**-15))]
)
def test_quantized_softmax_rounds_the_float_result(dtype, given, wanted):
    x = integers(np.iinfo(dtype).min, np.iinfo(dtype).max, 50, 12, dtype=dtype)
    stored = ours(lambda net, q: net.softmax(net.reinterpret(q, Quantization(given)), quantization=wanted), x)
    expected = onnx_runtime("Softmax", x * np.float32(given)).clip(0, 1 - wanted.scale)
    assert np.abs(wanted.dequantize(stored) - expected).max() <= 0.55 * wanted.scale


@pytest.mark.parametrize("axis", [-1, 2])
def test_layer_and_rms_norm(axis):
    scale, offset = normal(*IMAGE.shape[axis:]), normal(*IMAGE.shape[axis:]) ** 2
    expected = onnx_runtime("LayerNormalization", IMAGE, scale, offset, axis=axis, epsilon=0.1)
    assert_close(
        ours(lambda net, x: net.layer_norm(x, scale, offset, axis=axis, epsilon=0.1), IMAGE), expected
    )
    expected = onnx_runtime("RMSNormalization", IMAGE, scale, axis=axis, opset=23)
    assert_close(ours(lambda net, x: net.rms_norm(x, scale, axis=axis), IMAGE), expected)


SCALE, OFFSET = normal(6), normal(6) ** 2


@pytest.mark.parametrize(
    "build, op, operands, attributes",
    [
        (
            lambda net, x: net.group_norm(x, 2, SCALE, OFFSET),
            "GroupNormalization",
            (SCALE, OFFSET),
            {"num_groups": 2},
        ),
        (lambda net, x: net.instance_norm(x, SCALE, OFFSET), "InstanceNormalization", (SCALE, OFFSET), {}),
        (
            lambda net, x: net.batch_norm(x, -SCALE, OFFSET, SCALE, OFFSET),
            "BatchNormalization",
            (SCALE, OFFSET, -SCALE, OFFSET),
            {},
        ),
        (lambda net, x: net.l2_normalize(x), "LpNormalization", (), {"axis": 1}),
        (
            lambda net, x: net.local_response_norm(x, 3, alpha=0.2, beta=0.75, bias=2),
            "LRN",
            (),
            {"size": 3, "alpha": 0.6, "bias": 2.0},
        ),
    ],
)
def test_normalisation_of_images(build, op, operands, attributes):
    assert_close(ours(build, IMAGE), last(onnx_runtime(op, first(IMAGE), *operands, **attributes)))


NEAREST = {
    "floor": "floor",
    "ceil": "ceil",
    "half_up": "round_prefer_ceil",
    "half_down": "round_prefer_floor",
}
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"]


def resized(size, *, scales=None, roi=None, **attributes):
    amounts = (None, np.array([2, 6, *size])) if scales is None else (np.float32([1, 1, *scales]),)
    return last(onnx_runtime("Resize", first(IMAGE), roi, *amounts, **attributes))


@pytest.mark.parametrize("size", [(14, 3), (4, 16), (9, 1)])
@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize(
    "method, nearest", [("linear", "floor"), ("cubic", "floor"), *(("nearest", n) for n in NEAREST)]
)
def test_resize(method, nearest, coordinates, size):
    expected = resized(
        size, mode=method, coordinate_transformation_mode=coordinates, nearest_mode=NEAREST[nearest]
    )
    actual = ours(lambda net, x: net.resize(x, size, method, coordinates=coordinates, nearest=nearest), IMAGE)
    assert_close(actual, expected)


@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize(
    "mine, theirs",
    [
        ({"antialias": True, "exclude_outside": True}, {"antialias": 1, "exclude_outside": 1}),
        ({"antialias": True}, {"antialias": 1}),
        ({"cubic_a": -0.5}, {"cubic_coeff_a": -0.5}),
        ({"scales": (0.5, 1.45)}, {"scales": (0.5, 1.45)}),
        (
            {"scales": (0.5, 1.45), "coordinates": "half_pixel_symmetric"},
            {"scales": (0.5, 1.45), "coordinate_transformation_mode": "half_pixel_symmetric"},
        ),
        (
            {"coordinates": "crop", "roi": ((0.25, 1.5), (-0.25, 0.75)), "outside": 9},
            {
                "coordinate_transformation_mode": "tf_crop_and_resize",
                "roi": np.float32([0, 0, 0.25, -0.25, 1, 1, 1.5, 0.75]),
                "extrapolation_value": 9.0,
            },
        ),
    ],
)
def test_resize_options(method, mine, theirs):
    actual = ours(lambda net, x: net.resize(x, (3, 11), method, **mine), IMAGE)
    assert_close(actual, resized((3, 11), mode=method, **theirs))
