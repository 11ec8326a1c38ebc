"""Indices outside their axis fail the call, and say what came."""

import numpy as np
import pytest

import aio_armnn as ann


@pytest.mark.parametrize(("bad", "shown"), [(5, "5"), (-6, "-6"), (2**63 - 1, r"\d+ or beyond")])
@pytest.mark.parametrize("place", [0, 20, 36])
@pytest.mark.parametrize("kind", ["gather", "scatter"])
def test_a_bad_index_is_an_input_error_and_the_next_call_works(runtime, kind, place, bad, shown):
    net = ann.Network()
    x, at = net.input("x", ("rows", 2)), net.input("at", (37, 1), np.int64)
    updates = np.ones((37, 2), np.float32)
    net.output("y", net.gather(x, at) if kind == "gather" else net.scatter_nd(x, at, updates, "add"))
    model = runtime.load_blocking(net, backends=["CpuAcc"])
    inputs = {"x": np.arange(10, dtype=np.float32).reshape(5, 2), "at": np.full((37, 1), -1)}
    inputs["at"][place] = bad
    with pytest.raises(
        ann.InputError, match=f"layer '{kind}.*': expected indices from -5 to 4, got {shown}$"
    ):
        model.execute_blocking(inputs)
    inputs["at"][place] = 4
    last = model.execute_blocking(inputs)["y"][-1].ravel()
    assert last.tolist() == ([8, 9] if kind == "gather" else [45, 46])


def test_a_bad_index_ends_a_scan(runtime):
    net = ann.Network()
    rows = net.input("rows", (3, 2))

    def step(total, at):
        return [net.add(total, net.gather(rows, at))]

    net.output("y", *net.scan(step, [np.zeros(2, np.float32)], [net.input("at", ("t",), np.int32)]))
    model = runtime.load_blocking(net, backends=["CpuAcc"])
    with pytest.raises(ann.InputError, match="from -3 to 2, got 7"):
        model.execute_blocking({"rows": np.ones((3, 2)), "at": [0, 7, 1]})
