"""A user's own operators and backends."""

import asyncio
from dataclasses import dataclass

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.layers import AsyncOp, Op
from tests.processes import ROOT, python
from tests.scheduler.tools import on_every_loop, until
from tests.tflite_format.files import Subgraph, T, pack


def test_the_example_of_operators():
    *placement, scores = python(
        "import runpy; runpy.run_path('examples/custom_operator.py', run_name='__main__')"
    ).splitlines()
    assert [line.split()[-1] for line in placement] == ["Runtime", "CpuAcc", "CpuRef"]
    assert scores.split()[1:] == [f"{10 * np.tanh(x):.3f}" for x in (0.1, 0.2, 0.3)]


def test_the_example_of_a_backend_as_an_installed_package(tmp_path):
    (metadata := tmp_path / "einsum-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: einsum\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[aio_armnn.backends]\nEinsum = custom_backend:Einsum\n")
    script = f"""
        import asyncio, sys
        sys.path += {[str(tmp_path), str(ROOT / "examples")]}
        import custom_backend
        asyncio.run(custom_backend.main("Einsum"))
    """
    assert python(script) == "matmul runs on Einsum\nelementwise runs on CpuAcc\n[[11.  0.]]\n"


@pytest.mark.parametrize(("stored", "attributes"), [({"by": 3}, {"by": 3}), (b"", {"bytes": b""})])
def test_a_custom_operator_in_a_tflite_file(runtime, stored, attributes):
    def triple(net, inputs, given):
        assert given == attributes
        return net.mul(inputs[0], 3)

    graph = Subgraph()
    data = pack(
        graph.returns(
            graph.op("Triple", T("float32", (2,)), out=T("float32", (2,), name="y"), custom=stored)
        ).model
    )
    with pytest.raises(ann.UnsupportedError, match="Triple"):
        runtime.load_blocking(data)
    assert runtime.load_blocking(data, operators={"Triple": triple}).execute_blocking([1, 2])[
        "y"
    ].tolist() == [3, 6]


@dataclass(frozen=True)
class Awaiting(AsyncOp):
    wait: object

    def infer(self, x):
        return (x,)

    async def compute_async(self, x):
        await self.wait()
        return (x + 1,)


@on_every_loop
async def test_many_calls_wait_in_an_awaited_layer_while_the_only_worker_is_free(single, start):
    arrived, everyone = [], anyio.Event()

    async def meet():
        arrived.append(None)
        await everyone.wait()

    net = ann.Network()
    net.output("y", net.mul(net.apply(Awaiting(meet), net.relu(net.input("x", [1]))), 2))
    model = await single.load(net, backends=["CpuAcc"])
    calls = [start(model.execute, [x]) for x in range(32)]
    await until(lambda: len(arrived) == 32)
    calls[0].cancel()
    assert await calls[0] is None
    everyone.set()
    assert [(await call)["y"] for call in calls[1:]] == list(range(4, 66, 2))


def test_an_awaited_layer_runs_in_every_call_even_on_constants(runtime):
    count = []

    async def note():
        count.append(await asyncio.sleep(0))

    net = ann.Network()
    net.output("y", net.add(net.apply(Awaiting(note), [1.0]), net.input("x", [1])))
    model = runtime.load_blocking(net)
    assert ([model.execute_blocking([x])["y"] for x in (1, 2)], len(count)) == ([3, 4], 2)


def test_a_layer_that_breaks_its_own_shape_rule_is_caught(runtime):
    class Wrong(Op):
        def infer(self, x):
            return (x,)

        def compute(self, x):
            return (x[:1],)

    net = ann.Network()
    net.output("y", net.apply(Wrong(), net.input("x", [3])))
    with pytest.raises(ann.BackendError, match=r"'wrong': expected shape \(3,\), got \(1,\)"):
        runtime.load_blocking(net).execute_blocking([1, 2, 3])
