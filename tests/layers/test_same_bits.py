"""Quantized layers that divide, or take roots or logarithms: right, and with the same bits everywhere."""

import numpy as np
import pytest

from aio_armnn import Quantization
from aio_armnn.expressions import Formula, repeatable
from aio_armnn.tensor import FLOAT32
from tests.layers.sketch import Sketch, reference

LAYERS = {
    "layer_norm": lambda s, x, y, q: s.layer_norm(x, np.linspace(1, 2, 24), 0.5, quantization=q),
    "rms_norm": lambda s, x, y, q: s.rms_norm(x, axis=2, quantization=q),
    "group_norm": lambda s, x, y, q: s.group_norm(x, 4, quantization=q),
    "l2_normalize": lambda s, x, y, q: s.l2_normalize(x, quantization=q),
    "l2_pool": lambda s, x, y, q: s.pool("l2", x, 3, padding="same", quantization=q),
    "local_response_norm": lambda s, x, y, q: s.local_response_norm(x, 3, beta=0.75, quantization=q),
    "log_softmax": lambda s, x, y, q: s.log_softmax(x, 2, beta=0.5, quantization=q),
    "div": lambda s, x, y, q: s.div(x, y, quantization=q),
    "div_by_constants": lambda s, x, y, q: s.div(x, np.linspace(1, 2, 24), quantization=q),
}
BYTES_ONLY = {
    name: lambda s, x, y, q, name=name: s.elementwise(name, x, y, quantization=q) for name in ("pow", "atan2")
}


def network(kind):
    """Each layer on quantized values, and on the same as floats."""
    net = Sketch(kind, 0)
    x, y = net.x(2, 5, 6, 24), net.x(6, 24)
    for name, build in (LAYERS if kind == "int16" else LAYERS | BYTES_ONLY).items():
        net.output(name, build(net, x, y, net.scale()))
    floats = Sketch(kind, 0)
    x, y = map(floats.dequantize, (floats.x(2, 5, 6, 24), floats.x(6, 24)))
    for name in net.outputs:
        floats.output(name, (LAYERS | BYTES_ONLY)[name](floats, x, y, None))
    return net, floats, next(net.feeds())[0]


@pytest.mark.parametrize("kind", ["int8", "uint8", "int16"])
def test_within_a_step_of_floats_with_nothing_that_a_device_rounds_its_own_way(kind):
    net, floats, inputs = network(kind)
    real = reference(floats, inputs)
    for name, got in reference(net, inputs).items():
        defined = ~np.isnan(real[name])
        wanted = net.outputs[name].info.quantize(real[name][defined])
        assert np.abs(got[defined].astype(int) - wanted).max() <= 1, name
    for layer in net.layers:
        assert getattr(layer.op, "formula", layer.parts.epilogue).exact, layer.name
        assert layer.op.kind not in ("Normalize", "Reduce", "Pool") or layer.inputs[0].dtype.kind != "f"


@pytest.mark.parametrize("kind", ["int8", "int16"])
def test_every_backend_gives_the_same_bits(kind, runtime, backend):
    net, _, inputs = network(kind)
    net.output("unrounded", net.layer_norm(net.inputs["x0"]))
    outputs = runtime.load_blocking(net, backends=[backend]).execute_blocking(inputs)
    for name, wanted in reference(net, inputs).items():
        np.testing.assert_array_equal(outputs[name], wanted, err_msg=name)


def test_equal_values_normalise_to_zero():
    net = Sketch("int8", 0)
    x = net.given((1, 77), "int8", lambda shape: np.full(shape, 101), Quantization(0.1))
    net.output("y", net.layer_norm(x, epsilon=1e-12))
    assert not reference(net, next(net.feeds())[0])["y"].any()


@pytest.mark.parametrize(
    ("function", "exact", "arguments", "rtol", "atol"),
    [
        (repeatable.rsqrt, lambda x: x**-0.5, np.geomspace(2.0**-64, 2.0**63, 9999), 3e-7, 0),
        (repeatable.log, np.log, np.geomspace(2.0**-64, 2.0**63, 9999), 3e-7, 3e-7),
        (repeatable.exp, np.exp, np.linspace(-44, 44, 9999), 4e-6, 0),
    ],
)
def test_repeatable_functions_are_accurate(function, exact, arguments, rtol, atol):
    x = arguments.astype(FLOAT32)
    got = Formula.trace(function, FLOAT32).compute(x)
    np.testing.assert_allclose(got, exact(x.astype(float)), rtol=rtol, atol=atol)
