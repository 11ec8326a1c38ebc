import numpy as np
import pytest

from aio_armnn import Network, Quantization
from aio_armnn.layers import Fused
from aio_armnn.optimizer.fusion import MAX_OPERANDS
from tests.optimizer.fakes import Fake, checked, compute, floats, kinds, layers_of, optimized
from tests.optimizer.random_graphs import SIZES, random_inputs, random_network

FUSING = Fake(fusing=True)


def dense(net, x, name):
    with net.scope(name):
        return net.matmul(x, floats(4, 4))


def test_a_residual_and_its_activation_join_the_later_branch():
    net = Network()
    x = net.input("x", ("batch", 4))
    first, second = dense(net, x, "first"), dense(net, x, "second")
    with net.scope("sum"):
        net.output("y", net.relu(net.add(second, first)))
    partition = checked(net, FUSING)
    plain, fused = layers_of(partition)
    assert (plain.name, fused.name) == ("first", "second")
    assert fused.parts.operands == plain.outputs
    assert partition.placement[1].reason.endswith("fused with sum, sum#1")


def test_the_other_operand_may_be_made_later():
    net = Network()
    x = net.input("x", (2, 4))
    early, late = dense(net, x, "early"), dense(net, x, "late")
    net.output("y", net.add(early, late))
    net.output("late", late)
    assert [layer.name for layer in layers_of(checked(net, FUSING))] == ["late", "early"]


def test_an_activation_that_reads_its_input_twice_joins():
    net = Network()
    y = dense(net, net.input("x", (2, 4)), "dense")
    net.output("y", net.mul(y, net.elementwise("sigmoid", y)))
    (layer,) = layers_of(checked(net, FUSING))
    assert isinstance(layer.op, Fused)
    assert layer.parts.operands == ()


def test_a_quantized_intermediate_is_still_rounded():
    net = Network()
    net.output("y", net.mul(net.quantize(net.input("x", (3,)), Quantization(0.5)), 2.0))
    partition = optimized(net, FUSING)
    assert kinds(partition) == ["Elementwise"]
    assert compute(partition, [np.float32([0.3, 1.25, 500])], {})[0].tolist() == [1, 2, 127]


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(15))
def test_no_bit_changes(seed, quantized):
    net = random_network(seed, quantized=quantized)
    inputs = list(random_inputs(net).values())
    fused, apart = (compute(optimized(net, backend), inputs, SIZES) for backend in (FUSING, Fake()))
    assert [y.tobytes() for y in fused] == [y.tobytes() for y in apart]


@pytest.mark.parametrize("backend", [Fake(), Fake(fusing=True, lacks=["Fused"])])
def test_the_backend_must_want_it_and_accept_the_result(backend):
    net = Network()
    net.output("y", net.relu(dense(net, net.input("x", (2, 4)), "dense")))
    assert kinds(checked(net, backend)) == ["MatMul", "Elementwise"]


def test_a_result_that_is_needed_elsewhere_or_broadcast_stays():
    net = Network()
    x = net.input("x", (1, 4))
    shared, small = dense(net, x, "shared"), dense(net, x, "small")
    net.output("a", net.relu(shared))
    net.output("b", net.softmax(shared))
    net.output("c", net.add(small, net.input("z", (3, 4))))
    assert kinds(checked(net, FUSING)) == ["MatMul", "MatMul", "Elementwise", "Softmax", "Elementwise"]


def test_operands_are_limited():
    net = Network()
    y = dense(net, net.input("x", (2, 4)), "dense")
    for number in range(MAX_OPERANDS + 1):
        y = net.add(y, net.input(f"term{number}", (2, 4)))
    net.output("y", y)
    fused, rest = layers_of(checked(net, FUSING))
    assert (len(fused.parts.operands), len(rest.inputs)) == (MAX_OPERANDS, 2)
