import numpy as np
import pytest

from aio_armnn import Network, Quantization
from tests.optimizer.fakes import Fake, checked, compute, kinds, layers_of, optimized


def test_rank_and_what_follows_from_it_are_constants():
    net = Network()
    net.output("y", net.add(net.rank(net.input("x", ("batch", 2, 3))), 4))
    partition = optimized(net)
    assert kinds(partition) == ["Constant"]
    assert compute(partition, [np.zeros((1, 2, 3), np.float32)], {"batch": 1}) == [7]


@pytest.mark.parametrize("optimize_graph", [True, False])
def test_dead_layers_need_no_backend(optimize_graph):
    net = Network()
    x = net.input("x", (2, 3))
    net.relu(net.softmax(x))
    net.output("y", net.relu(x))
    assert kinds(optimized(net, Fake(lacks=["Softmax"]), optimize_graph=optimize_graph)) == ["Elementwise"]


def test_layers_that_change_nothing_go():
    net = Network()
    x = net.input("x", ("batch", 6))
    y = net.reshape(net.reshape(net.elementwise("identity", x), (-1, 2, 3)), x.shape)
    y = net.concat([net.pad(net.slice(y, slice(None)), [(0, 0), (0, 0)])], 1)
    net.output("y", net.softmax(net.broadcast_to(y, x.shape)))
    assert kinds(checked(net)) == ["Softmax"]
    assert len(kinds(optimized(net, optimize_graph=False))) == 8


def test_layers_that_keep_only_the_shape_or_only_the_values_stay():
    net = Network()
    x = net.input("x", (1, 6))
    net.output("reversed", net.slice(x, slice(None), slice(None, None, -1)))
    net.output("spread", net.elementwise(lambda a, b: a, x, net.input("z", (4, 6))))
    assert kinds(checked(net)) == ["Slice", "Elementwise"]


def test_reshapes_merge():
    net = Network()
    net.output("y", net.reshape(net.reshape(net.input("x", (4, 6)), (24,)), (2, 12)))
    assert kinds(checked(net)) == ["Reshape"]


@pytest.mark.parametrize("optimize_graph", [True, False])
def test_every_output_is_made_by_a_layer_of_its_own(optimize_graph):
    net = Network()
    x = net.input("x", ("batch", 2))
    y = net.relu(x)
    for name, tensor in {"x": x, "y": y, "again": y, "one": [1.0], "shape": net.sizes(x.shape)}.items():
        net.output(name, tensor)
    partition = optimized(net, optimize_graph=optimize_graph)
    assert kinds(partition) == ["Elementwise", "Reshape", "Reshape", "Constant", "Reshape"]
    results = compute(partition, [np.array([[-1, 2]], np.float32)], {"batch": 1})
    assert [result.tolist() for result in results] == [[[-1, 2]], [[0, 2]], [[0, 2]], [1], [1, 2]]


def test_an_output_keeps_its_quantization_when_its_layer_goes():
    net = Network()
    stored = net.quantize(net.input("x", (3,)), Quantization(0.5, 1))
    net.output("raw", net.cast(stored, np.int8))
    partition = checked(net)
    assert kinds(partition) == ["Elementwise"]
    assert partition.outputs[0].quantization is None


def test_layers_of_sizes_alone_are_planned_and_need_no_backend():
    net = Network()
    x = net.input("x", (1, "height", 4, 1))
    height = net.cast(net.sizes(x.shape[1:2]), np.float32)
    net.output("y", net.div(net.resize(x, (3, 4)), height))
    partition = checked(net, Fake(lacks=["SizeValues", "ResizeTaps"]))
    assert [layer.op.kind for layer in partition.planned.layers] == [
        "SizeValues",
        "Elementwise",
        "ResizeTaps",
    ]
    assert len(partition.planned.outputs) == 3
    assert kinds(partition) == ["Resample", "Elementwise"]


def test_a_broadcast_stays_with_its_reader():
    net = Network()
    x = net.input("x", ("batch", 4))
    net.output("y", net.concat([net.broadcast_to([[1.0, 2.0]], (x.shape[0], 2)), x], 1))
    partition = checked(net)
    assert partition.planned.layers == ()
    assert kinds(partition) == ["Broadcast", "Concat"]


def test_a_chain_of_ten_thousand_layers():
    net = Network()
    y = net.transpose(net.input("x", (2, 3)), (1, 0))
    for _ in range(10_000):
        y = net.elementwise("neg", y)
    net.output("y", net.transpose(y, (1, 0)))
    partition = checked(net, Fake(fusing=True))
    assert {layer.op.kind for layer in layers_of(partition)} == {"Elementwise"}
    assert len(layers_of(partition)) == 157  # 64 steps each
