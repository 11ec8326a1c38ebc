import array

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from tests.runtime.models import cnn, pictures

SCALE = ann.Quantization(0.5, 10)
TYPES = {
    "float32": (np.float32, None),
    "float16": (np.float16, None),
    "int32": (np.int32, None),
    "bool": (np.bool_, None),
    "quantized": (np.int8, SCALE),
}


@pytest.fixture
def echo(runtime, backend):
    def load(kind):
        net = ann.Network()
        net.output("y", net.input("x", [2], *TYPES[kind]))
        return runtime.load_blocking(net, backends=[backend])

    return load


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


@pytest.mark.parametrize(
    ("kind", "value"),
    [
        ("float32", [1.0, 0.0]),
        ("float32", (1, 0)),
        ("float32", np.float64([1, 0])),
        ("float32", np.float16([1, 0])),
        ("float32", np.array([1, 0], ">f4")),
        ("float32", np.float32([0, 9, 1])[::-2]),
        ("float32", np.frombuffer(np.float32([1, 0]).tobytes(), np.float32)),
        ("float32", np.frombuffer(b"?" + np.float32([1, 0]).tobytes(), np.float32, offset=1)),
        ("float32", OnlyDLPack(np.float32([1, 0]))),
        ("float32", array.array("d", [1, 0])),
        ("float32", [np.float32(1), np.float32(0)]),
        ("float16", np.float32([1, 0])),
        ("int32", [1, 0]),
        ("int32", np.uint64([1, 0])),
        ("bool", [True, False]),
        ("quantized", [1, 0]),
        ("quantized", [np.int8(1), np.int8(0)]),
    ],
)
def test_what_converts(echo, kind, value):
    assert_array_equal(echo(kind).execute_blocking(value)["y"], np.array([1, 0], TYPES[kind][0]), strict=True)


@pytest.mark.parametrize(
    ("kind", "value", "message"),
    [
        ("quantized", np.float32([1, 0]), r"expected int8, got float32.*model.inputs\['x'\].quantize"),
        ("quantized", [1.0, 0.0], "quantize"),
        ("quantized", np.uint8([1, 0]), "expected int8, got uint8"),
        ("quantized", list(np.uint8([1, 0])), "expected int8, got uint8"),
        ("quantized", [128, 0], "from -128 to 127"),
        ("float32", np.uint8([1, 0]), "expected float32, got uint8.*astype"),
        ("float32", [np.uint8([1, 0])], "expected float32, got uint8"),  # a batch of pictures
        ("float32", np.complex64([1, 0]), "array of numbers"),
        ("float32", "ab", "array of numbers"),
        ("float32", None, "array of numbers"),
        ("float32", [[1], [2, 3]], "cannot make an array"),
        ("int32", [1.5, 0], "expected int32, got float64"),
        ("int32", np.int64([1 << 31, 0]), "values must be from"),
        ("bool", [1, 0], "expected bool"),
        ("float32", [1, 0, 0], r"expected shape \(2,\), got \(3,\)"),
        ("float32", [[1, 0]], r"expected shape \(2,\), got \(1, 2\)"),
        ("float32", {"z": [1, 0]}, r"expected the inputs \['x'\], got \['z'\]"),
        ("float32", {"x": [1, 0], "z": 1}, r"got \['x', 'z'\]"),
        ("float32", {}, r"expected the inputs \['x'\]"),
    ],
)
async def test_what_is_refused_and_that_the_model_goes_on(echo, kind, value, message):
    model = echo(kind)
    with pytest.raises(ann.InputError, match=message) as caught:
        await model.execute(value)
    assert "'x'" in str(caught.value)
    with pytest.raises(ann.InputError, match=message):
        model.execute_blocking(value)
    assert (await model.execute(np.ones(2, TYPES[kind][0])))["y"].tolist() == [1, 1]


async def test_quantize_on_the_way_in_and_dequantize_on_the_way_out(echo):
    model = echo("quantized")
    stored = model.inputs["x"].quantize([1.25, -1000])
    assert_array_equal(stored, np.int8([12, -128]), strict=True)
    assert_array_equal((await model.execute(stored, dequantize=True))["y"], np.float32([1, -69]), strict=True)


async def test_an_unknown_priority(echo):
    with pytest.raises(ann.InputError, match=r"\['high', 'medium', 'low'\], got 'urgent'"):
        await echo("float32").execute([1, 0], priority="urgent")


async def test_a_forgotten_batch_axis_gets_its_fix(runtime):
    model = await runtime.load(cnn(blocks=1), backends=["CpuRef"])
    with pytest.raises(ann.InputError, match=r"x\[None\]"):
        await model.execute(pictures(1)[0, 0])


async def test_several_inputs_go_by_name_and_their_open_dimensions_agree(runtime, backend):
    net = ann.Network()
    net.output("y", net.sub(net.input("a", ["n"]), net.input("b", ["n"])))
    model = await runtime.load(net, backends=[backend])
    assert (await model.execute({"b": [1], "a": [5]}))["y"] == 4
    with pytest.raises(ann.InputError, match=r"'b'.*in this call is \(2,\), got \(1,\)"):
        await model.execute({"a": [1, 2], "b": [1]})
    with pytest.raises(ann.InputError, match=r"a mapping with the inputs \['a', 'b'\]"):
        await model.execute([1])


async def test_outputs_are_in_order_and_belong_to_the_caller(runtime, backend):
    net = ann.Network()
    x = net.input("x", [2])
    twice = net.mul(x, 2)
    for name, tensor in {"z": twice, "same": twice, "input": x, "constant": [7.0, 7.0]}.items():
        net.output(name, tensor)
    model, given = await runtime.load(net, backends=[backend]), np.float32([1, 2])
    for _ in range(2):
        outputs = await model.execute(given)
        assert list(outputs) == list(model.outputs) == ["z", "same", "input", "constant"]
        for output, expected in zip(outputs.values(), [[2, 4], [2, 4], [1, 2], [7, 7]], strict=True):
            assert output.tolist() == expected
            output[...] = -1
