from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from tests.loops import LOOPS, gather, in_tasks, in_threads
from tests.processes import python
from tests.workloads.plugins import Device, Simple


def forked():
    """y = 2(x + 1) + 3(x + 1), with one branch on each of two devices."""
    net = ann.Network()
    start = net.add(net.input("x", ["n"]), 1)
    branches = []
    for name, factor in [("Left", 2), ("Right", 3)]:
        with net.scope(name.lower(), backend=name):
            branches.append(net.mul(start, factor))
    net.output("y", net.add(*branches))
    return net


async def answer(model, x):
    return (await model.execute([x]))["y"].item()


def test_a_backend_is_found_through_its_entry_point_and_a_broken_one_harms_nobody(tmp_path):
    (metadata := tmp_path / "plugin-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: plugin\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text(
        "[aio_armnn.backends]\n"
        "Simple = tests.workloads.plugins:Simple\n"
        "Broken = tests.workloads.plugins:Missing\n"
    )
    script = f"""
        import sys
        sys.path.append({str(tmp_path)!r})
        import aio_armnn as ann

        net = ann.Network()
        net.output("y", net.mul(net.input("x", [1]), 3))
        for backends in (["Simple"], None, ["Broken"]):
            try:
                model = ann.load_blocking(net, backends=backends)
                print(model.execute_blocking([2])["y"], model.placement[0].backend == "Simple")
            except ann.BackendError as error:
                print("Broken" in str(error))
    """
    assert python(script).splitlines() == ["[6.] True", "[6.] False", "True"]


@pytest.mark.parametrize("together", [in_tasks, in_threads])
def test_a_backend_that_writes_only_execute_is_safe(runtime, together):
    backend = Simple()
    model = runtime.load_blocking(forked(), backends=[backend])
    assert together(*(partial(answer, model, x) for x in range(9))) == [5 * (x + 1) for x in range(9)]
    assert [workload.events for workload in backend.workloads] == [["configured"] + ["executed"] * 9]


def test_a_blocking_call_can_wait_for_a_device(runtime, backend):
    model = runtime.load_blocking(forked(), backends=[Device("Left"), backend])
    assert model.execute_blocking([1, 2])["y"].tolist() == [10, 15]


async def test_a_blocking_call_brings_its_own_loop_even_inside_one(runtime):
    model = await runtime.load(forked(), backends=[Simple()])
    assert model.execute_blocking([1])["y"] == 10


def test_a_copy_can_wait_for_a_device_whose_workloads_need_no_loop(runtime, monkeypatch):
    monkeypatch.setattr("tests.workloads.plugins.SimpleWorkload.can_block", True)
    test_a_blocking_call_can_wait_for_a_device(runtime, "CpuRef")


def test_tensors_are_copied_where_memories_differ(runtime):
    model = runtime.load_blocking(forked(), backends=[Device("Left"), Device("Right"), "CpuRef"])
    copies = {record.reason for record in model.placement if record.reason.startswith("copies")}
    pairs = [("host", "Left"), ("host", "Right"), ("Left", "host"), ("Right", "host")]
    assert copies == {f"copies from {a} memory to {b} memory" for a, b in pairs}
    assert {r.layer: r.backend for r in model.placement}.items() >= {("left", "Left"), ("right", "Right")}


@pytest.mark.parametrize("loop", LOOPS)
def test_branches_run_at_the_same_time(runtime, loop):
    async def main():
        left, right = Device("Left"), Device("Right")
        arrived = {left: anyio.Event(), right: anyio.Event()}

        async def meet(workload):
            arrived[workload.backend].set()
            await gather(*(event.wait for event in arrived.values()))

        left.midway = right.midway = meet
        return await answer(await runtime.load(forked(), backends=[left, right, "CpuRef"]), 1)

    assert LOOPS[loop](main) == 10


async def test_a_failing_branch_stops_the_other_and_the_model_goes_on(runtime):
    left, right = Device("Left"), Device("Right")
    model = await runtime.load(forked(), backends=[left, right, "CpuRef"])
    left.midway, right.midway = lambda _: anyio.sleep_forever(), lambda _: 1 / 0
    for _ in range(20):  # more than there are working memories
        with pytest.raises(ann.BackendError, match="ZeroDivisionError"):
            await answer(model, 1)
    del left.midway, right.midway
    assert await answer(model, 1) == 10


async def test_working_memory_is_shared_by_lifetime_and_grows_with_the_shape(runtime):
    net, device = ann.Network(), Device()
    x = net.input("x", ["n"])
    for _ in range(6):
        with net.scope(backend="Device"):
            x = net.add(x, 1)
        x = net.mul(x, -1)
    net.output("y", x)
    model = await runtime.load(net, backends=[device, "CpuRef"])
    for size in (256, 16, 1024, 256):
        ramp = np.arange(size, dtype=np.float32)
        np.testing.assert_array_equal((await model.execute(ramp))["y"], ramp)
    assert device.own_memory.allocations == [2 * 256 * 4, 2 * 1024 * 4]  # two of the twelve at a time


async def test_calls_of_low_priority_cannot_take_all_the_working_memory(runtime):
    device, release = Device("Left"), anyio.Event()
    model = await runtime.load(forked(), backends=[device, "CpuRef"])
    device.midway = lambda workload: release.wait()
    async with anyio.create_task_group() as group:
        for _ in range(30):
            group.start_soon(partial(model.execute, [1], priority="low"))
        await anyio.wait_all_tasks_blocked()
        assert len(device.own_memory.allocations) == runtime.threads + device.own_memory.depth
        device.midway = lambda workload: anyio.lowlevel.checkpoint()
        assert (await model.execute([1, 2], priority="high"))["y"].tolist() == [10, 15]  # another plan
        release.set()


@pytest.mark.parametrize("method", ["declines", "compile", "load", "create_workload", "memory"])
def test_a_backends_own_failure_is_a_backend_error(runtime, method):
    net, device = ann.Network(), Device()
    with net.scope(backend="Device"):
        net.output("y", net.relu(net.input("x", [2])))
    setattr(device, method, lambda *_: 1 / 0)
    with pytest.raises(ann.BackendError, match="ZeroDivisionError"):
        runtime.load_blocking(net, backends=[device])
