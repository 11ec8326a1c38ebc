"""Sizes that the data decides, branches, loops and state, through the runtime."""

from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from tests.gpu.devices import opened
from tests.loops import gather
from tests.optimizer.fakes import assert_same
from tests.runtime.models import cnn, pictures
from tests.scheduler.tools import on_every_loop
from tests.workloads.plugins import Simple


@pytest.fixture(params=["CpuRef", "CpuAcc", "GpuFsa"])
def backends(request):
    if request.param == "GpuFsa":
        opened()
    return list(dict.fromkeys([request.param, "CpuAcc"]))


def positives():
    """What is computed before the count is known must outlive the stage."""
    net = ann.Network()
    x = net.input("x", [4])
    twice = net.mul(x, 2)
    kept = net.compress(twice, net.elementwise("greater", x, 0))
    net.output("kept", kept)
    net.output("shifted", net.add(net.softmax(twice), net.reduce("sum", kept)))
    return net


@on_every_loop
async def test_each_call_has_its_own_count(runtime, backends):
    net = positives()
    model = await runtime.load(net, backends=backends)
    inputs = np.float32([[1, -2, 3, 4], [-1, -1, -1, -1], [1, 2, 3, 4], [5, 0, 0, 0]] * 4)
    results = await gather(*(partial(model.execute, x) for x in inputs))
    assert [outputs["kept"].tolist() for outputs in results[:4]] == [[2, 6, 8], [], [2, 4, 6, 8], [10]]
    for x, outputs in zip(inputs, results, strict=True):
        assert_same(outputs.values(), net.graph().compute([x], {}))


def test_a_stage_is_planned_once_for_each_count(runtime):
    backend = Simple()
    model = runtime.load_blocking(positives(), backends=[backend])
    made = [
        model.execute_blocking(x) and len(backend.workloads)
        for x in ([1, 1, 0, 0], [0, 0, 1, 1], [1, 0, 0, 0])
    ]
    assert made[0] == made[1] < made[2]


def test_only_the_branch_that_is_taken_must_fit(runtime, backends):
    net = ann.Network()
    x, flag = net.input("x", ["n"]), net.input("flag", (), bool)
    net.output("y", *net.cond(flag, lambda: [net.slice_axis(x, 0, 4, 1)], lambda: [net.tile(x, [2])]))
    model = runtime.load_blocking(net, backends=backends)
    assert {record.backend for record in model.placement if "slice" in record.layer} == {backends[0]}
    assert {record.backend for record in model.placement} <= set(backends)
    assert model.execute_blocking({"x": [1, 2], "flag": False})["y"].tolist() == [1, 2, 1, 2]
    assert model.execute_blocking({"x": [1, 2, 3, 4, 5], "flag": True})["y"].tolist() == [5]
    with pytest.raises(ann.InputError, match="reaches outside"):
        model.execute_blocking({"x": [1, 2], "flag": True})


@pytest.mark.parametrize(("first", "path"), [(6, [6, 3, 10, 5, 16, 8, 4, 2]), (1, [])])
def test_a_loop_with_a_branch_inside(runtime, backends, first, path):
    net = ann.Network()

    def collatz(n):
        odd = net.elementwise("floor_mod", n, 2)
        return [*net.cond(odd, lambda: [net.add(net.mul(n, 3), 1)], lambda: [net.div(n, 2)]), n]

    results = net.while_loop(
        lambda n: net.elementwise("greater", n, 1), collatz, [net.input("x", (), np.int64)]
    )
    net.output("last", results[0])
    net.output("path", results[1])
    outputs = runtime.load_blocking(net, backends=backends).execute_blocking(x := np.array(first))
    assert (outputs["last"], outputs["path"].tolist()) == (1, path)
    assert not np.shares_memory(outputs["last"], x)


def test_plans_and_arenas_of_old_shapes_stay_within_the_budget():
    with ann.Runtime(1, spare_bytes=200_000) as runtime:
        model = runtime.load_blocking(cnn((1, "side", "side", 8)), backends=["CpuAcc"])
        held = []
        for side in [200, *range(1, 40), 1]:
            model.execute_blocking(pictures(1, (1, side, side, 8))[0])
            held.append(model.stats())
    assert max(stats.plan_bytes for stats in held) <= 200_000
    assert held[-1].plans < 30
    assert held[-1].arena_bytes < 300_000 < held[0].arena_bytes


def totals():
    net = ann.Network()
    total = net.variable("total", [10.0])
    net.assign(total, net.add(total, net.input("x", [1])))
    net.output("y", net.read(total))
    return net


@on_every_loop
async def test_only_a_stream_carries_state(runtime, backends):
    model = await runtime.load(totals(), backends=backends)
    assert (model.stateful, list(model.inputs), list(model.outputs)) == (True, ["x"], ["y"])
    mine, yours = model.stream(), model.stream()
    for step in (1, 2, 3):
        outputs = await mine.execute([1])
        assert outputs["y"] == 10 + step
        outputs["y"][...] = 0
        assert yours.execute_blocking([100])["y"] == 10 + 100 * step
        assert (await model.execute([5]))["y"] == 15
    mine.reset()
    assert sorted(outputs["y"] for outputs in await gather(*[partial(mine.execute, [1])] * 4)) == [
        11,
        12,
        13,
        14,
    ]


@on_every_loop
async def test_a_step_that_is_cancelled_or_fails_leaves_the_state_alone(runtime, start):
    class Pausing(Simple):
        async def midway(self, workload):
            await resumed.wait()

    resumed = anyio.Event()
    stream = (await runtime.load(totals(), backends=[Pausing()])).stream()
    step = start(stream.execute, [1000])
    await anyio.wait_all_tasks_blocked()
    step.cancel()
    await step
    resumed.set()
    with pytest.raises(ann.InputError):
        await stream.execute([1, 2])
    assert (await stream.execute([1]))["y"] == 11
