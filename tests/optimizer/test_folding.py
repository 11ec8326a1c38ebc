import numpy as np
import pytest

from aio_armnn import Network, Quantization
from tests.optimizer.fakes import Fake, checked, floats, kinds, layers_of

AROUND = [(0, 0), (1, 2), (0, 1), (0, 0)]


def test_batch_norm_becomes_weights_and_a_bias():
    net = Network()
    y = net.conv(net.input("x", (1, 2, 2, 1)), np.float32([1, 2]).reshape(2, 1, 1, 1), [3.0, 4.0])
    net.output("y", net.batch_norm(y, [1.0, 2.0], [4.0, 16.0], [4.0, 2.0], [0.5, -1.0], epsilon=0))
    (layer,) = layers_of(checked(net))
    assert layer.name == "conv"
    assert [x.value.ravel().tolist() for x in layer.inputs[1:]] == [[2, 1], [4.5, 0]]


@pytest.mark.parametrize(
    "after",
    [
        lambda net, y: net.add(floats(1, 3), y),
        lambda net, y: net.mul(y, 3.0),
        lambda net, y: net.sub(2.0, net.div(y, floats(3))),
        lambda net, y: net.elementwise(lambda v, c: -(v - c * c) * 2, y, floats(3)),
    ],
)
def test_lines_fold_into_a_matmul(after):
    net = Network()
    net.output("y", after(net, net.matmul(net.input("x", ("batch", 4)), floats(2, 4, 3))))
    assert kinds(checked(net)) == ["MatMul"]


@pytest.mark.parametrize(
    "after",
    [
        lambda net, y: net.add(y, floats(3, 1)),
        lambda net, y: net.add(y, floats(1, 1, 3)),
        lambda net, y: net.mul(y, y),
        lambda net, y: net.div(2.0, y),
        lambda net, y: net.mul(y, np.inf),
        lambda net, y: net.add(y, 1.0, activation="relu"),
        lambda net, y: net.concat([net.mul(y, 2.0), y], 0),
    ],
)
def test_anything_else_does_not(after):
    net = Network()
    net.output("y", after(net, net.matmul(net.input("x", (3, 4)), floats(4, 3))))
    assert kinds(checked(net))[:2] == ["MatMul", "Elementwise"]


def test_a_result_that_is_also_an_output_is_computed_once():
    net = Network()
    y = net.matmul(net.input("x", (3, 4)), floats(4, 3))
    net.output("y", y)
    net.output("twice", net.mul(y, 2.0))
    assert kinds(checked(net)) == ["MatMul", "Elementwise"]


def test_folding_does_not_overrule_a_hint():
    net = Network()
    with net.scope(backend="B"):
        y = net.pad(net.input("x", (1, 4, 4, 2)), AROUND)
    y = net.conv(y, floats(2, 3, 3, 2))
    with net.scope(backend="B"):
        net.output("y", net.mul(y, 2.0))
    assert [record.backend for record in checked(net, Fake("A"), Fake("B")).placement] == ["B", "A", "B"]


def test_pads_join_the_window():
    net = Network()
    y = net.pad(net.pad(net.input("x", ("batch", "height", 5, 2)), AROUND), AROUND)
    net.output("y", net.conv(y, floats(2, 3, 3, 2), padding=1, strides=2))
    (layer,) = layers_of(checked(net))
    assert layer.op.window.padding == ((3, 5), (1, 3))


@pytest.mark.parametrize(("value", "folds"), [(0.0, True), (-0.5, False)])
def test_a_quantized_pad_joins_only_if_it_is_the_zero_point(value, folds):
    net = Network()
    y = net.pad(net.input("x", (1, 4, 5, 1), np.int8, Quantization(0.1, 5)), AROUND, value=value)
    weights = net.constant(np.ones((1, 3, 3, 1)), np.int8, Quantization(0.1))
    net.output("y", net.conv(y, weights, quantization=Quantization(0.1)))
    assert kinds(checked(net)) == (["Conv"] if folds else ["Pad", "Conv"])


def test_a_pad_of_the_channels_stays():
    net = Network()
    y = net.pad(net.input("x", (1, 4, 5, 1)), [(0, 0), (1, 1), (1, 1), (0, 1)])
    net.output("y", net.conv(y, floats(2, 3, 3, 2)))
    assert kinds(checked(net)) == ["Pad", "Conv"]


@pytest.mark.parametrize("count_padding", [False, True])
@pytest.mark.parametrize(
    ("reduction", "value", "folds"),
    [("max", -np.inf, True), ("max", 0.0, False), ("mean", 0.0, True), ("mean", 1.0, False)],
)
def test_a_pad_joins_a_pool_only_if_nothing_changes(reduction, value, folds, count_padding):
    net = Network()
    y = net.pad(net.input("x", (1, 4, 5, 2)), AROUND, value=value)
    net.output("y", net.pool(reduction, y, 3, strides=1, padding=1, count_padding=count_padding))
    assert kinds(checked(net)) == (["Pool"] if folds else ["Pad", "Pool"])
