"""CpuAcc as aarch64, with sentinels. Integer results must be the host's, bit for bit."""

import numpy as np
import pytest

import aio_armnn as ann
from benchmarks.suite import make_inputs
from tests.arm import cross, guest
from tests.data import shared
from tests.layers.cases import CASES
from tests.layers.more_cases import MORE_CASES
from tests.layers.sketch import assert_matches, reference

# The two forms differ only in how they multiply bytes.
TABLE = [("neon", case) for case in CASES + MORE_CASES]
TABLE += [("neon-dot", case) for case in CASES if "int8" in case.kind]


def on_host(runtime, path):
    model = runtime.load_blocking(path, backends=["CpuAcc"])
    inputs = make_inputs(path.stem, model.inputs)
    return inputs, model.execute_blocking(inputs)


def test_the_processor_decides_the_form(emulators):
    assert emulators["neon-dot"](guest.targets) == ["neon-dot", "neon", "portable"]
    assert emulators["neon"](guest.targets) == ["neon", "portable"]


@pytest.mark.parametrize(("form", "case"), TABLE, ids=str)
def test_layer_matches_the_reference(form, case, emulators):
    net = case.network()
    feeds = list(net.feeds())
    results = emulators[form](guest.run, cross.compiled(net, form), [inputs for inputs, _ in feeds])
    for outputs, (inputs, sizes) in zip(results, feeds, strict=True):
        assert_matches(outputs, reference(net, inputs, sizes), pointwise=case.pointwise)


@pytest.mark.parametrize("form", ["neon-dot", "neon"])
@pytest.mark.parametrize("name", ["mobilenet_v2_1.0_224_int8", "mobilenet_v1_0.25_224_uint8"])
def test_quantized_model_gives_the_bits_of_the_host(name, form, emulators, runtime):
    path = shared(f"models/{name}.tflite")
    inputs, expected = on_host(runtime, path)
    (outputs,) = emulators[form](guest.run, cross.compiled(path.read_bytes(), form), [inputs])
    assert_matches(outputs, expected)


@pytest.mark.parametrize(
    ("form", "name"), [("neon-dot", "mlperf_kws_int8.tflite"), ("neon", "mnist_cnn_f32.onnx")]
)
def test_model_compiles_there_and_is_awaited(form, name, emulators, runtime):
    path = shared(f"models/{name}")
    inputs, expected = on_host(runtime, path)
    for outputs in emulators[form](guest.load_and_run, path, [inputs] * 4):
        assert_matches(outputs, expected)


def test_numba_routine_compiles_there(emulators):
    net = ann.Network()
    net.output("places", net.top_k(net.input("x", (5,)), 2)[1])
    (outputs,) = emulators["neon"](guest.load_and_run, net, [np.array([1, 7, 3, 9, 5], np.float32)])
    assert outputs["places"].tolist() == [3, 1]
