import asyncio

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.backend import HostWorkload
from tests.runtime.models import doubler
from tests.scheduler.tools import on_every_loop


@on_every_loop
async def test_the_workload_sees_the_callers_own_arrays(runtime, backend, monkeypatch):
    model, seen = await runtime.load(doubler([4]), backends=[backend]), []
    execute = HostWorkload.execute_async

    def spy(workload, memory):
        seen.extend(handle.array for handle in (*memory.inputs, *memory.outputs))
        return execute(workload, memory)

    monkeypatch.setattr(HostWorkload, "execute_async", spy)
    x, out = np.float32([1, 2, 3, 4]), np.zeros(4, np.float32)
    assert (await model.execute(x, out=out))["y"] is out
    assert [id(array) for array in seen] == [id(x), id(out)]
    assert out.tolist() == [2, 4, 6, 8]


def test_buffers_that_are_strided_or_also_inputs(runtime, backend):
    net = ann.Network()
    x = net.input("x", [4])
    net.output("back", net.reverse(x, 0))
    net.output("twice", net.mul(x, 2))
    net.output("found", net.compress(x, net.elementwise("greater", x, 2)))
    model, x, wide = (
        runtime.load_blocking(net, backends=[backend]),
        np.float32([1, 2, 3, 4]),
        np.zeros(4, np.float32),
    )
    outputs = model.execute_blocking(x, out={"back": x, "found": wide[::2]})
    assert (x.tolist(), wide.tolist(), outputs["twice"].tolist()) == (
        [4, 3, 2, 1],
        [3, 0, 4, 0],
        [2, 4, 6, 8],
    )
    with pytest.raises(ann.InputError, match=r"'found'.*expected float32 \(2,\), got float32 \(4,\)"):
        model.execute_blocking(x, out={"found": wide})
    with pytest.raises(ann.InputError, match="overlap"):
        model.execute_blocking(x, out={"back": wide, "twice": wide})


def test_a_buffer_for_dequantized_values(runtime):
    net = ann.Network()
    net.output("y", net.relu(net.input("x", [2], np.int8, ann.Quantization(0.5))))
    out = np.zeros(2, np.float32)
    runtime.load_blocking(net).execute_blocking([-3, 3], dequantize=True, out=out)
    assert out.tolist() == [0, 1.5]


@pytest.mark.parametrize(
    ("out", "complaint"),
    [
        (np.zeros(1), "expected float32 .* got float64"),
        (np.zeros(2, np.float32), r"\(1,\), got float32 \(2,\)"),
        (np.broadcast_to(np.float32(0), 1), "read-only"),
        ([0.0], "got list"),
        ({"z": np.zeros(1, np.float32)}, r"among \['y'\]"),
    ],
)
def test_an_unfit_buffer_is_refused(runtime, out, complaint):
    with pytest.raises(ann.InputError, match=complaint):
        runtime.load_blocking(doubler(), backends=["CpuRef"]).execute_blocking([1], out=out)


@on_every_loop
async def test_a_cancelled_call_raises_only_when_nothing_can_write_to_its_buffer(single, held, start):
    model, buffers = await single.load(doubler(), backends=[held]), np.zeros((2, 1), np.float32)
    writing = start(model.execute, [1], out=buffers[0])
    await held.hold.reached()
    queued = start(model.execute, [2], out=buffers[1])
    await anyio.wait_all_tasks_blocked()
    writing.cancel()
    queued.cancel()
    assert await queued is None
    await anyio.wait_all_tasks_blocked()
    assert not writing.done()
    held.hold.release()
    assert await writing is None
    assert buffers.tolist() == [[2], [0]]


async def test_nor_does_cancelling_the_task_again_hurry_it(single, held):
    model, out = await single.load(doubler(), backends=[held]), np.zeros(1, np.float32)
    task = asyncio.create_task(model.execute([1], out=out))
    await held.hold.reached()
    for _ in range(3):
        task.cancel()
        await anyio.wait_all_tasks_blocked()
    assert not task.done()
    held.hold.release()
    await asyncio.wait([task])
    assert task.cancelled()
    assert out == 2
