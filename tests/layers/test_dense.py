"""The reference's convolutions and matrix products, against ONNX Runtime."""

import numpy as np
import pytest

from aio_armnn import Network, Quantization
from tests.layers.oracle import assert_close, first, integers, last, normal, onnx_runtime, ours
from tests.layers.sketch import reference

WINDOWS = [
    # shape, outputs, window, strides, dilations, padding, groups
    ((2, 7, 8, 3), 5, (3, 3), (1, 1), (1, 1), ((1, 1), (1, 1)), 1),
    ((1, 9, 8, 6), 4, (2, 3), (2, 3), (2, 1), ((0, 1), (2, 0)), 2),
    ((1, 6, 7, 4), 8, (3, 4), (1, 2), (2, 1), ((2, 2), (1, 1)), 4),
    ((2, 11, 3), 2, (4,), (3,), (2,), ((5, 1),), 1),
    ((1, 4, 5, 6, 2), 3, (2, 1, 3), (1, 2, 2), (1, 1, 1), ((0, 0), (0, 0), (1, 2)), 1),
]
each_window = pytest.mark.parametrize("shape, outputs, size, strides, dilations, padding, groups", WINDOWS)


def both(strides, dilations, padding, groups):
    """A window's options for Network, and for ONNX."""
    shared = {"strides": strides, "dilations": dilations}
    pads = np.transpose(padding).ravel().tolist()
    return {**shared, "padding": padding, "groups": groups}, {**shared, "pads": pads, "group": groups}


@each_window
def test_conv(shape, outputs, size, strides, dilations, padding, groups):
    x, w, bias = normal(*shape), normal(outputs, *size, shape[-1] // groups), normal(outputs)
    mine, theirs = both(strides, dilations, padding, groups)
    expected = onnx_runtime("Conv", first(x), first(w), bias, **theirs)
    assert_close(ours(lambda net, *inputs: net.conv(*inputs, **mine), x, w, bias), last(expected))


@each_window
@pytest.mark.parametrize("dtype, zero, weight_zero", [(np.uint8, 120, 131), (np.int8, -9, 0)])
def test_quantized_conv(shape, outputs, size, strides, dilations, padding, groups, dtype, zero, weight_zero):
    x = integers(0, 256, *shape, dtype=dtype)
    w = integers(0, 256, outputs, *size, shape[-1] // groups, dtype=dtype)
    bias, scales = (
        integers(-999, 999, outputs, dtype=np.int32),
        np.linspace(0.002, 0.004, outputs, dtype="f4"),
    )
    mine, theirs = both(strides, dilations, padding, groups)

    def build(net, stored):
        weights = net.constant(w, quantization=Quantization(scales, weight_zero, 0))
        given = net.reinterpret(stored, Quantization(0.03, zero))
        return net.conv(given, weights, bias, quantization=Quantization(0.07, zero), **mine)

    operands = first(x), np.float32(0.03), dtype(zero), first(w), scales, np.full(outputs, weight_zero, dtype)
    expected = onnx_runtime("QLinearConv", *operands, np.float32(0.07), dtype(zero), bias, **theirs)
    assert_close(ours(build, x), last(expected))


@each_window
@pytest.mark.parametrize("constant", [True, False])
def test_integer_conv(shape, outputs, size, strides, dilations, padding, groups, constant):
    x = integers(0, 256, *shape, dtype=np.uint8)
    w = integers(0, 256, outputs, *size, shape[-1] // groups, dtype=np.uint8)
    zeros = np.uint8(77), np.uint8(140)
    mine, theirs = both(strides, dilations, padding, groups)
    actual = ours(lambda net, a, *z: net.integer_conv(a, w, *(zeros if constant else z), **mine), x, *zeros)
    assert_close(actual, last(onnx_runtime("ConvInteger", first(x), first(w), *zeros, **theirs)))


@each_window
@pytest.mark.parametrize("extra", [0, 1])
def test_conv_transpose(shape, outputs, size, strides, dilations, padding, groups, extra):
    x, w, bias = normal(*shape), normal(outputs, *size, shape[-1] // groups), normal(outputs)
    mine, theirs = both(strides, dilations, padding, groups)
    extras = [min(extra, stride - 1) for stride in strides]
    mine["padding"] = [(before, after - n) for (before, after), n in zip(padding, extras, strict=True)]
    by_input = np.concatenate([np.swapaxes(first(part), 0, 1) for part in np.split(w, groups)])
    expected = onnx_runtime("ConvTranspose", first(x), by_input, bias, output_padding=extras, **theirs)
    assert_close(ours(lambda net, *inputs: net.conv_transpose(*inputs, **mine), x, w, bias), last(expected))


@pytest.mark.parametrize("seed", range(4))
def test_conv_transpose_spreads_each_pixel_at_any_open_size(seed):
    rng = np.random.default_rng(seed)
    for _ in range(40):
        n, size, stride, dilation = rng.integers(1, 5, 4).tolist()
        before, after = rng.integers(-3, 5, 2).tolist()
        x, w = rng.integers(1, 9, n), rng.integers(1, 9, size)
        full = np.zeros((n - 1) * stride + (size - 1) * dilation + 1)
        np.add.at(full, np.arange(n)[:, None] * stride + np.arange(size) * dilation, np.outer(x, w))
        if before + after >= len(full):
            continue
        net, options = Network(), {"strides": stride, "dilations": dilation, "padding": [(before, after)]}
        net.output("y", net.conv_transpose(net.input("x", (1, "n", 1)), w.reshape(1, -1, 1) * 1.0, **options))
        actual = reference(net, {"x": x.reshape(1, n, 1)}, {"n": n})["y"]
        assert_close(actual.ravel(), np.pad(full, 9)[9 + before : 9 + len(full) - after])


@pytest.mark.parametrize("padding, auto_pad", [("same", "SAME_UPPER"), ("same_lower", "SAME_LOWER")])
def test_same_padding(padding, auto_pad):
    x, w = normal(1, 6, 7, 3), normal(3, 3, 4, 3)
    expected = onnx_runtime("Conv", first(x), first(w), strides=(2, 2), auto_pad=auto_pad)
    assert_close(ours(lambda net, a: net.conv(a, w, strides=2, padding=padding), x), last(expected))
    by_input = np.swapaxes(first(w), 0, 1)
    expected = onnx_runtime("ConvTranspose", first(x), by_input, strides=(2, 2), auto_pad=auto_pad)
    assert_close(ours(lambda net, a: net.conv_transpose(a, w, strides=2, padding=padding), x), last(expected))


def test_quantized_conv_transpose_rounds_the_float_result():
    x, w = integers(0, 256, 1, 4, 5, 3, dtype=np.uint8), integers(0, 256, 2, 3, 3, 3, dtype=np.uint8)
    given, scales, wanted = (
        Quantization(0.02, 99),
        Quantization([0.01, 0.02], [90, 150], 0),
        Quantization(0.2, 128),
    )

    def build(net, stored):
        a, weights = net.reinterpret(stored, given), net.constant(w, quantization=scales)
        real = net.conv_transpose(net.dequantize(a), net.dequantize(weights), [0.5, -1.0], strides=2)
        return [net.conv_transpose(a, weights, [0.5, -1.0], strides=2, quantization=wanted), real]

    stored, real = ours(build, x)
    assert np.abs(wanted.dequantize(stored) - real).max() <= 0.501 * wanted.scale


@pytest.mark.parametrize(
    "left, right", [((3, 4), (4, 5)), ((2, 1, 3, 4), (5, 4, 2)), ((4,), (2, 4, 3)), ((2, 3, 4), (4,))]
)
def test_matmul(left, right):
    a, b = normal(*left), normal(*right)
    assert_close(ours(lambda net, *pair: net.matmul(*pair), a, b), onnx_runtime("MatMul", a, b))
    a, b = integers(0, 256, *left, dtype=np.uint8), integers(0, 256, *right, dtype=np.uint8)
    zeros = np.uint8(12), np.uint8(200)
    expected = onnx_runtime("MatMulInteger", a, b, *zeros)
    assert_close(ours(lambda net, *inputs: net.integer_matmul(*inputs), a, b, *zeros), expected)
    assert_close(ours(lambda net, *pair: net.integer_matmul(*pair, *zeros), a, b), expected)


def test_integer_matmul_with_a_zero_point_per_row_and_column():
    a, b, rows, columns = (integers(0, 256, *shape, dtype=np.uint8) for shape in ((3, 5), (5, 4), (3,), (4,)))
    expected = (a.astype(int) - rows[:, None]) @ (b.astype(int) - columns)
    assert_close(ours(lambda net, *inputs: net.integer_matmul(*inputs), a, b, rows, columns), expected)
    assert_close(ours(lambda net, *pair: net.integer_matmul(*pair, rows, columns), a, b), expected)


@pytest.mark.parametrize("x", [normal(9, 11), np.abs(normal(9)) + 1, -np.abs(normal(9)), np.zeros(4, "f4")])
def test_dynamic_quantize(x):
    expected = onnx_runtime("DynamicQuantizeLinear", x, outputs=3)
    assert_close(ours(lambda net, a: net.dynamic_quantize(a), x), expected)


def test_dynamic_products_are_near_the_float_ones():
    x = normal(2, 5, 6, 8) * np.float32([1, 100]).reshape(2, 1, 1, 1) + 0.5
    w, scales = integers(-127, 128, 4, 3, 3, 8, dtype=np.int8), Quantization([0.01, 0.02, 0.03, 0.04], axis=0)

    def build(net, a):
        kernel = net.constant(w, quantization=scales)
        matrix = net.transpose(net.constant(w[:, 0, 0], quantization=scales), (1, 0))
        convs = [conv(a, kernel, normal(4), padding="same") for conv in (net.dynamic_conv, net.conv)]
        return [*convs, *(product(a, matrix, normal(4)) for product in (net.dynamic_matmul, net.matmul))]

    results = ours(build, x)
    for dynamic, exact in (results[:2], results[2:]):
        for image in range(2):
            assert np.abs(dynamic[image] - exact[image]).max() < 0.02 * np.abs(exact[image]).max()
