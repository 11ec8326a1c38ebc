import pytest

from tests.optimizer.fakes import Fake, assert_same, compute, optimized
from tests.optimizer.random_graphs import SIZES, random_inputs, random_network


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(60))
def test_one_backend_gives_one_segment_and_the_same_result(seed, quantized):
    net = random_network(seed, quantized=quantized)
    inputs = list(random_inputs(net).values())
    expected = net.graph().compute(inputs, SIZES)
    for optimize_graph in (True, False):
        partition = optimized(net, Fake(fusing=True), optimize_graph=optimize_graph)
        assert len(partition.segments) == 1
        assert_same(compute(partition, inputs, SIZES), expected)


@pytest.mark.parametrize("seed", range(60))
def test_several_backends_and_memories_give_the_same_result(seed):
    net = random_network(seed, quantized=seed % 2 == 1, hints=[None, "A", "B", "C", "D"])
    backends = [
        Fake("A", memory="first", lacks=["Softmax", "Concat"], fusing=True),
        Fake("B", fusing=True),
        Fake("C", memory="second", fusing=True),
        Fake("D", memory="first"),
    ]
    inputs = list(random_inputs(net).values())
    assert_same(compute(optimized(net, *backends), inputs, SIZES), net.graph().compute(inputs, SIZES))
