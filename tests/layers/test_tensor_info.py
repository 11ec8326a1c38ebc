import numpy as np
import pytest

from aio_armnn import InputError, ModelError, Network, Quantization, TensorInfo


def test_quantize_rounds_half_to_even_and_saturates():
    info = TensorInfo((6,), np.int8, Quantization(0.5, 3))
    stored = info.quantize([0.25, 0.75, -0.25, 100, -np.inf, 1])
    assert (stored.tolist(), stored.dtype) == ([3, 5, 3, 127, -128, 5], np.int8)
    assert info.dequantize(stored).tolist() == [0, 1, 0, 62, -65.5, 1]


def test_scales_per_channel():
    info = TensorInfo((2, 2), np.uint8, Quantization([1, 0.5], [0, 10], axis=0))
    assert info.quantize([[1, 2], [1, 2]]).tolist() == [[1, 2], [12, 14]]
    assert info.dequantize([[1, 2], [12, 14]]).tolist() == [[1, 2], [1, 2]]
    with pytest.raises(ModelError, match="one per index of axis 0"):
        _ = info.quantization.scale


def test_without_quantization():
    assert TensorInfo((1,)).quantize([0.5]).dtype == np.float32
    assert TensorInfo((1,), np.int32).dequantize([7]).tolist() == [7]
    with pytest.raises(InputError, match="no scale"):
        TensorInfo((1,), np.int32).quantize([0.5])


def test_an_open_dimension_is_its_name_or_none():
    net = Network()
    x = net.input("x", ("batch", None, "width", 3))
    assert x.info == TensorInfo(("batch", None, "width", 3))
    assert net.pool("max", x, 2).info.shape == ("batch", None, None, 3)


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((0,), "positive"),
        ((np.nan,), "finite"),
        (([1, 2],), "axis="),
        (([1, 2], [0, 0, 0], 0), "zero points"),
    ],
)
def test_bad_quantization(arguments, message):
    with pytest.raises(ModelError, match=message):
        Quantization(*arguments)
