"""The reference's elementwise functions, against ONNX Runtime, float64 and worked examples."""

import numpy as np
import pytest

from aio_armnn import Network, Quantization
from aio_armnn.layers import Elementwise
from tests.layers.oracle import assert_close, normal, onnx_runtime, ours
from tests.layers.sketch import FLOAT_EDGES

X = normal(200) * 4
NUMPY_NAMES = {
    "asin": "arcsin",
    "acos": "arccos",
    "atan": "arctan",
    "asinh": "arcsinh",
    "acosh": "arccosh",
    "atanh": "arctanh",
}


def applied(function, *arrays, **parameters):
    return ours(lambda net, *inputs: net.elementwise(function, *inputs, **parameters), *arrays)


@pytest.mark.parametrize(
    "name, op, options",
    [
        *(
            (name, name.title().replace("_", ""), {})
            for name in (
                "sigmoid",
                "hard_swish",
                "softplus",
                "softsign",
                "mish",
                "gelu",
                "selu",
                "erf",
                "round",
                "sign",
            )
        ),
        *(
            (name, name.title().replace("_", ""), {"alpha": 0.3})
            for name in ("leaky_relu", "elu", "celu", "hard_sigmoid")
        ),
    ],
)
def test_activations(name, op, options):
    assert_close(applied(name, X, **options), onnx_runtime(op, X, **options))


def test_gelu_tanh():
    assert_close(applied("gelu_tanh", X), onnx_runtime("Gelu", X, approximate="tanh"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", [*NUMPY_NAMES, "tan", "sinh", "cosh", "log1p", "expm1"])
def test_composed_functions_are_accurate(name, dtype):
    sizes = np.concatenate([np.logspace(-30, 30, 400), np.linspace(0, 2, 401), [0.99999, 1.00001, 89]])
    x = np.concatenate([sizes, -sizes, FLOAT_EDGES]).astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, NUMPY_NAMES.get(name, name))(x.astype(np.float64)).astype(dtype)
    np.testing.assert_allclose(applied(name, x), expected, rtol=8 * np.finfo(dtype).eps)


def test_atan2():
    x = np.float32(FLOAT_EDGES)
    np.testing.assert_allclose(
        applied("atan2", x[:, None], x), np.arctan2(x[:, None], x), rtol=1e-6, atol=1e-37
    )


def test_integer_division():
    a, b = np.int32([7, -7, 7, -7, 7, -(2**31)]), np.int32([2, 2, -2, -2, 0, -1])
    assert applied("div", a, b).tolist() == [3, -3, -3, 3, 0, -(2**31)]
    assert applied("floor_div", a, b).tolist() == [3, -4, -4, 3, 0, -(2**31)]
    assert applied("fmod", a, b).tolist() == [1, -1, 1, -1, 0, 0]
    assert applied("floor_mod", a, b).tolist() == [1, 1, -1, -1, 0, 0]


def test_integer_power():
    base, exponent = [3, -2, 0, 0, -1, -1, 5, 1], [39, 5, 0, 64, 2**40 + 1, -3, -1, -7]
    assert applied("pow", base, exponent).tolist() == [3**39, -32, 1, 0, -1, -1, 0, 1]


def test_casts_truncate_and_saturate():
    x = np.float32([1.9, -1.9, 300, -np.inf, np.nan, 1e19])
    assert ours(lambda net, a: net.cast(a, np.int8), x).tolist() == [1, -1, 127, -128, 0, 127]
    assert ours(lambda net, a: net.cast(a, np.int64), x).tolist() == [1, -1, 300, -(2**63), 0, 2**63 - 1]
    assert ours(lambda net, a: net.cast(a, np.uint8), [257, -1]).tolist() == [1, 255]


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int16])
@pytest.mark.parametrize("scales", [[0.25], [0.25, 0.02]])
def test_quantize_and_dequantize(dtype, scales):
    x = np.concatenate([X, np.arange(-9, 9, dtype=np.float32) / 8]).reshape(-1, 2)  # with ties
    operands = np.float32(scales).squeeze(), np.full(len(scales), 3, dtype).squeeze()
    stored = onnx_runtime("QuantizeLinear", x, *operands)
    actual = ours(
        lambda net, a: [q := net.quantize(a, Quantization(scales, 3, 1), dtype), net.dequantize(q)], x
    )
    assert_close(actual, [stored, onnx_runtime("DequantizeLinear", stored, *operands)])


def test_fake_quantize_moves_its_range_to_include_zero():
    x = np.float32([-0.2, 0, 0.12, 0.13, 63.7, 99])
    assert_close(ours(lambda net, a: net.fake_quantize(a, -0.1, 63.65), x), [0, 0, 0, 0.25, 63.75, 63.75])


@pytest.mark.parametrize(
    "name, exact",
    [
        ("sigmoid", lambda x: 1 / (1 + np.exp(-x))),
        ("tanh", np.tanh),
        ("exp", np.exp),
        ("rsqrt", lambda x: x**-0.5),
    ],
)
@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_quantized_functions_are_tables_within_a_step_of_float64(name, exact, dtype):
    limits = np.iinfo(dtype)
    given, wanted = Quantization(-8 / limits.min), Quantization(-1 / limits.min)
    net = Network()
    net.output("y", net.elementwise(name, net.input("x", ("n",), dtype, given), quantization=wanted))
    assert all(layer.op.formula.exact for layer in net.layers if isinstance(layer.op, Elementwise))
    x = np.arange(1 if name == "rsqrt" else limits.min, limits.max + 1).astype(dtype)
    (y,) = net.graph().compute([x], {"n": len(x)})
    assert np.abs(y - (exact(x * given.scale) / wanted.scale).clip(limits.min, limits.max)).max() <= 0.75
