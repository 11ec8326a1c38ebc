"""Sizes that depend on data order layers although no tensor joins them."""

import numpy as np
import pytest

from aio_armnn import Network, dims
from aio_armnn.layers import Measure
from tests.optimizer.fakes import Fake, compute, kinds, optimized

INPUTS = [np.float32([1, -2, 3, 4]), np.int64([1])]


def measuring():
    """A network that measures `n + 2`, with its data and that size."""
    net = Network()
    x = net.input("x", (4,))
    net.add_layer(Measure(("count",)), net.add(net.input("n", (1,), np.int64), 2))
    return net, x, dims.named("count")


@pytest.mark.parametrize("optimize_graph", [True, False])
def test_a_measure_is_a_segment_before_the_layers_that_use_its_size(optimize_graph):
    net, x, count = measuring()
    net.output("y", net.relu(net.slice(x, slice(0, count))))
    partition = optimized(net, optimize_graph=optimize_graph)
    assert kinds(partition) == ["Elementwise", "Measure", "Slice", "Elementwise"]
    assert len(partition.segments) == 3
    assert compute(partition, INPUTS, {})[0].tolist() == [1, 0, 3]


def test_the_reader_of_a_planned_tensor_waits_for_its_size():
    net, x, count = measuring()
    net.output("y", net.mul(x, net.cast(net.sizes([count]), np.float32)))
    partition = optimized(net, Fake(lacks=["SizeValues"], fusing=True))
    assert kinds(partition) == ["Elementwise", "Measure", "Elementwise"]
    assert compute(partition, INPUTS, {})[0].tolist() == [3, -6, 9, 12]


def test_a_measure_that_needs_no_data_is_planned():
    net = Network()
    x = net.input("x", (4,))
    (size,) = net.add_layer(Measure(("count",)), net.reshape(net.cast(net.rank(x), np.int64), (1,)))
    net.output("y", net.slice(x, slice(0, dims.named("count"))))
    net.output("more", net.add(size, 1))
    partition = optimized(net, Fake(fusing=True))
    assert kinds(partition) == ["Slice", "Reshape"]
    assert [y.tolist() for y in compute(partition, INPUTS[:1], {})] == [[1], [2]]
