import numpy as np

from aio_armnn import Network, Quantization
from aio_armnn.optimizer.narrowing import narrow_early


def joined(net):
    return net.transpose(net.concat([net.input("a", (2, 1)), net.input("b", (2, 2))], 1), (1, 0))


def test_quantizing_comes_before_the_movements():
    net = Network()
    net.output("y", net.quantize(joined(net), Quantization(0.5, 1), "int8"))
    graph = narrow_early(net.graph())
    assert [layer.op.kind for layer in graph.layers] == ["Elementwise", "Elementwise", "Concat", "Transpose"]
    (y,) = graph.compute([np.float32([[1], [2]]), np.float32([[3, 4], [5, 6]])], {})
    assert y.tolist() == [[3, 5], [7, 11], [9, 13]]


def test_it_stays_where_the_wide_values_are_needed_or_channels_differ():
    net = Network()
    x = joined(net)
    net.output("shared", net.quantize(x, Quantization(0.5), "int8"))
    net.output("channels", net.quantize(net.reshape(x, (2, 3)), Quantization([1, 2], axis=0), "int8"))
    graph = net.graph()
    assert narrow_early(graph).layers == graph.layers
