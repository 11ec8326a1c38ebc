"""Worked examples of branches, loops and variables."""

import numpy as np
import pytest

from aio_armnn import InputError, ModelError, Network, UnsupportedError
from tests.layers.oracle import assert_close, ours
from tests.layers.sketch import reference

X = np.float32([1, 2, 3])


@pytest.mark.parametrize("flag, expected", [(True, [2, 4, 6]), (False, [2, 4, 6, 2, 4, 6])])
def test_branches_of_different_sizes(flag, expected):
    def build(net, x, which):
        return net.mul(*net.cond(which, lambda: [x], lambda: [net.tile(x, [2])]), 2)

    assert_close(ours(build, X, flag), expected)


def test_only_the_branch_that_runs_must_fit_the_sizes():
    net = Network()
    x, flag = net.input("x", ("n",)), net.input("flag", (), bool)
    net.output(
        "y", *net.cond(flag, lambda: [net.slice_axis(x, 0, 4, 1)], lambda: [net.slice_axis(x, 0, 0, 1)])
    )
    assert reference(net, {"x": X, "flag": False}, {"n": 3})["y"].tolist() == [1]
    with pytest.raises(InputError, match="reaches outside"):
        reference(net, {"x": X, "flag": True}, {"n": 3})


def test_a_constant_predicate_builds_one_branch():
    assert_close(ours(lambda net, x: net.cond(False, pytest.fail, lambda: [x]), X), [X])


def test_a_refused_branch_fails_only_the_calls_that_take_it():
    def refuse():
        raise InputError("expected 16 kHz")

    def build(net, x, flag):
        return net.cond(flag, lambda: [x], refuse)

    assert_close(ours(build, X, True), [X])
    with pytest.raises(InputError, match="expected 16 kHz"):
        ours(build, X, False)


@pytest.mark.parametrize("reverse, totals", [(False, [10, 30, 60]), (True, [60, 50, 30])])
def test_scan(reverse, totals):
    def build(net, x, gain):
        return net.scan(lambda total, v: [net.add(total, net.mul(v, gain))] * 2, [0.0], [x], reverse=reverse)

    assert_close(ours(build, X, np.float32(10)), [60, totals])


def test_a_scan_of_one_step_is_no_loop():
    def build(net, x):
        results = net.scan(lambda total, v: [net.add(total, v)] * 2, [10.0], [x])
        assert "Scan" not in [layer.op.kind for layer in net.layers]
        return results

    assert_close(ours(build, X[:1]), [11, [11]])


def test_scan_with_a_growing_state():
    def build(net, x):
        return net.scan(
            lambda seen, v: [net.concat([seen, v], 0), net.reduce("sum", seen)], [[0.0]], [x], reverse=True
        )

    assert_close(ours(build, X[:, None]), [[0, 3, 2, 1], [5, 3, 0]])


@pytest.mark.parametrize("start, path", [(6, [6, 3, 10, 5, 16, 8, 4, 2]), (1, [])])
def test_while_loop_with_a_branch_inside(start, path):
    def build(net, first):
        def collatz(n):
            odd = net.elementwise("floor_mod", n, 2)
            return [*net.cond(odd, lambda: [net.add(net.mul(n, 3), 1)], lambda: [net.div(n, 2)]), n]

        return net.while_loop(lambda n: net.elementwise("greater", n, 1), collatz, [first])

    assert_close(ours(build, start), [1, path])


def test_a_tensor_cannot_leave_its_body():
    net, inside = Network(), []
    x = net.input("x", (3,))
    net.scan(lambda v: inside.append(net.relu(v)) or [v], [], [x])
    with pytest.raises(ModelError, match="another network or body"):
        net.relu(inside[0])


def test_branches_must_agree_in_type_and_rank():
    net = Network()
    x, flag = net.input("x", (3,)), net.input("flag", (), bool)
    with pytest.raises(ModelError, match="same types"):
        net.cond(flag, lambda: [x], lambda: [flag])
    with pytest.raises(UnsupportedError, match="same rank"):
        net.cond(flag, lambda: [x], lambda: [net.expand_dims(x, 0)])


def test_a_variable_is_one_more_input_and_output():
    net = Network()
    total = net.variable("total", [10.0, 20.0, 30.0])
    net.assign(total, net.add(total, net.input("x", (3,))))
    net.output("before", total)
    net.output("after", net.read(total))
    assert (list(net.inputs), list(net.outputs)) == (["x"], ["before", "after"])
    before, after, carried = net.graph().compute([X, net.variables["total"].initial], {})
    assert_close([before, after], [[10, 20, 30], [11, 22, 33]])
    assert_close(net.graph().compute([X, carried], {})[1], [12, 24, 36])
    with pytest.raises(ModelError, match=r"'total' holds float32 \(3,\), got float32 \(1,\)"):
        net.assign(total, [1.0])
