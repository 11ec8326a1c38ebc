from dataclasses import dataclass

import numpy as np
import pytest

from aio_armnn import Network, Quantization
from aio_armnn.layers import ArgReduce, Cumulative, If, Op
from tests.optimizer.fakes import Fake, checked, floats, kinds, layers_of
from tests.optimizer.random_graphs import TO_FIRST, TO_LAST


def conv(net, x, outputs=4):
    """A convolution of a channels-first tensor."""
    weights = floats(outputs, 1, 1, x.shape[1])
    return net.transpose(net.conv(net.transpose(x, TO_LAST), weights), TO_FIRST)


def excite(net, x):
    pooled = net.reduce("mean", x, (2, 3))
    gate = net.elementwise("sigmoid", net.matmul(pooled, floats(4, 4)))
    return net.mul(x, net.reshape(gate, (x.shape[0], 4, 1, 1)))


def quantized(net, x):
    y = net.quantize(x, Quantization(0.1))
    y = net.softmax(net.resize(y, (3, 9), axes=(2, 3)), 1, quantization=Quantization(1 / 256, -128))
    return net.dequantize(net.reduce("mean", y, 2, keepdims=True))


BETWEEN = {
    "activation": lambda net, x: net.relu(x),
    "per channel": lambda net, x: net.elementwise("maximum", x, floats(4, 1, 1)),
    "per column": lambda net, x: net.add(x, floats(6)),
    "lower rank": lambda net, x: net.add(x, net.reduce("max", x, 0)),
    "residual": lambda net, x: net.relu(net.add(conv(net, net.relu(conv(net, x))), x)),
    "squeeze and excite": excite,
    "inception": lambda net, x: net.concat([conv(net, x, 2), x, net.relu(conv(net, x, 3))], 1),
    "pad": lambda net, x: net.pad(x, [(0, 0), (1, 0), (2, 1), (0, 3)], value=1.0),
    "pad with edges": lambda net, x: net.pad(x, [(0, 0), (0, 0), (2, 1), (0, 3)], "edge"),
    "slice": lambda net, x: net.slice(x, slice(None), slice(1, 4), slice(None, None, -2)),
    "softmax": lambda net, x: net.softmax(x, 1),
    "resize": lambda net, x: net.resize(x, (9, 4), axes=(2, 3)),
    "arg max": lambda net, x: net.cast(net.apply(ArgReduce("max", 1), x), np.float32),
    "running sum": lambda net, x: net.apply(Cumulative("sum", 2), x),
    "fused heads": quantized,
}


@pytest.mark.parametrize("shape", [(1, 3, 5, 6), ("batch", 3, "height", 6)])
@pytest.mark.parametrize("between", BETWEEN)
def test_only_the_edges_keep_a_transpose(between, shape):
    net = Network()
    net.output("y", conv(net, BETWEEN[between](net, conv(net, net.input("x", shape)))))
    found = kinds(checked(net))
    assert found[0] == found[-1] == "Transpose"
    assert found.count("Transpose") == 2


def test_an_input_is_transposed_once_for_all_of_its_readers():
    net = Network()
    x = net.input("x", (1, 4, 5, 6))
    net.output("y", net.reduce("mean", net.add(x, net.add(conv(net, x), conv(net, x))), (2, 3)))
    assert kinds(checked(net)).count("Transpose") == 1


def test_a_pad_of_the_input_reaches_its_convolution():
    net = Network()
    net.output("y", conv(net, net.pad(net.input("x", (1, 4, 5, 6)), [(0, 0), (0, 0), (1, 1), (1, 1)])))
    assert kinds(checked(net)) == ["Transpose", "Conv", "Transpose"]


def test_a_transpose_does_not_sink_where_that_takes_more_of_them():
    net = Network()
    net.output("y", net.add(net.transpose(net.input("a", (2, 3)), (1, 0)), net.input("b", (3, 2))))
    assert kinds(checked(net)) == ["Transpose", "Elementwise"]


def test_transposes_merge_and_keep_a_name_and_a_hint():
    net = Network()
    with net.scope("turn", backend="B"):
        net.output("y", net.transpose(net.transpose(net.input("x", (2, 3, 4)), (1, 0, 2)), (0, 2, 1)))
    partition = checked(net, Fake("A"), Fake("B"))
    assert [layer.op.axes for layer in layers_of(partition)] == [(1, 2, 0)]
    assert partition.placement == (("turn#1", "B", "the layer's hint"),)


def test_moving_axes_of_size_one_is_a_reshape():
    net = Network()
    net.output("y", net.transpose(net.input("x", ("batch", 1, 1, 5)), TO_FIRST))
    assert kinds(checked(net)) == ["Reshape"]


@pytest.mark.parametrize("batch", [1, "batch"])
def test_a_channel_shuffle_is_one_transpose(batch):
    net = Network()
    x = net.input("x", (batch, 5, 7, 6))
    y = net.reshape(net.transpose(x, TO_FIRST), (-1, 2, 3, 5, 7))
    y = net.reshape(net.transpose(y, (0, 2, 1, 3, 4)), (-1, 6, 5, 7))
    net.output("y", net.transpose(y, TO_LAST))
    partition = checked(net)
    assert kinds(partition) == ["Reshape", "Transpose", "Reshape"]
    assert layers_of(partition)[1].op.axes == (0, 1, 2, 4, 3)


def test_patches_become_a_sequence_without_a_transpose():
    net = Network()
    y = net.transpose(net.input("x", ("batch", 5, 7, 6)), TO_FIRST)
    net.output("y", net.transpose(net.reshape(y, (-1, 6, 35)), (0, 2, 1)))
    assert kinds(checked(net)) == ["Reshape"]


@pytest.mark.parametrize("batch", [1, 2, "batch"])
def test_the_transpose_before_a_flattening_goes_into_the_weights(batch):
    net = Network()
    y = net.transpose(net.input("x", (batch, 2, 3, 4)), TO_FIRST)
    net.output("y", net.matmul(net.reshape(y, (-1, 24)), floats(24, 5)))
    assert kinds(checked(net)) == ["Reshape", "MatMul"]


def test_a_transpose_that_mixes_rows_stays():
    net = Network()
    y = net.transpose(net.input("x", (2, 3, 4)), (2, 1, 0))
    net.output("y", net.matmul(net.reshape(y, (4, 6)), floats(6, 5)))
    assert kinds(checked(net)) == ["Transpose", "Reshape", "MatMul"]


@dataclass(frozen=True)
class RunningTotals(Op):
    def infer(self, x):
        return x, x

    def compute(self, x):
        return np.cumsum(x, 0), np.cumsum(x, 1)


def test_an_unknown_kind_is_left_alone():
    net = Network()
    down, across = net.add_layer(RunningTotals(), net.transpose(net.input("x", (2, 3)), (1, 0)))
    net.output("y", net.transpose(net.relu(down), (1, 0)))
    net.output("z", across)
    assert kinds(checked(net, Fake(fusing=True))) == [
        "Transpose",
        "RunningTotals",
        "Elementwise",
        "Transpose",
    ]


def test_the_bodies_of_control_flow_are_optimized_too():
    body = Network()
    body.output("y", conv(body, conv(body, body.input("x", (1, 4, 2, 3)))))
    net = Network()
    x = net.input("x", (1, 4, 2, 3))
    flag = net.elementwise("less", net.reduce("sum", x), 0.0)
    net.output("y", net.apply(If(graphs=(body.graph(), body.graph())), flag, x))
    for graph in layers_of(checked(net))[-1].op.graphs:
        assert [layer.op.kind for layer in graph.layers] == ["Transpose", "Conv", "Conv", "Transpose"]
