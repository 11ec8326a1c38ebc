import pytest

from aio_armnn.parsers import parse
from tests.data import shared
from tests.optimizer.fakes import Fake, checked, kinds


@pytest.mark.parametrize(
    ("name", "first", "counts"),
    [
        ("mobilenet_v2_1.0_224_f32.onnx", "Transpose", {"Transpose": 1, "Conv": 52, "Elementwise": 0}),
        ("mnist_cnn_f32.onnx", "Reshape", {"Transpose": 0, "Conv": 2, "Elementwise": 0}),
        ("mobilenet_v2_1.0_224_uint8.tflite", "Conv", {"Conv": 53, "Elementwise": 0}),
    ],
)
def test_little_is_left_between_the_convolutions(name, first, counts):
    found = kinds(checked(parse(shared(f"models/{name}").read_bytes()), Fake(fusing=True)))
    assert found[0] == first
    assert {kind: found.count(kind) for kind in counts} == counts
