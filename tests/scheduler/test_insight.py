import json
import re
import time
from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from tests.gpu.devices import opened
from tests.loops import gather
from tests.runtime.models import cnn, doubler, pictures
from tests.scheduler.tools import on_every_loop


def branching():
    """The product of `x` with ones in layer "dense", and then layer "yes" or "no"."""
    net = ann.Network()
    x, flag = net.input("x", [1, 2]), net.input("flag", (), bool)

    def layer(name, function, *arguments):
        with net.scope(name):
            return [function(*arguments)]

    (y,) = layer("dense", net.matmul, x, np.ones((2, 2)))
    net.output(
        "y", *net.cond(flag, partial(layer, "yes", net.softmax, y), partial(layer, "no", net.mul, y, 2))
    )
    return net


@on_every_loop
async def test_interleaved_calls_each_get_their_own_layers(runtime, backend):
    model = await runtime.load(branching(), backends=[backend])
    profiles = [ann.Profile() for _ in range(12)]
    calls = [
        partial(model.execute, {"x": [[1, 2]], "flag": n % 3 == 0}, profile=p) for n, p in enumerate(profiles)
    ]
    with model.profile() as whole:
        await gather(*calls)
    await calls[0](profile=None)
    assert len(whole.calls) == 12
    for number, profile in enumerate(profiles):
        (call,) = profile.calls
        assert list(call.layers) == ["dense", "no" if number % 3 else "yes"]
        assert 0 < call.compute <= call.duration - call.queue
        assert all(
            call.start <= s.start <= s.start + s.duration <= call.start + call.duration for s in call.spans
        )


@on_every_loop
async def test_time_in_the_queue_is_not_time_computing(single, held, start):
    model, profile = await single.load(doubler(), backends=[held]), ann.Profile()
    calls = [start(model.execute, [0], profile=profile)]
    await held.hold.reached()
    calls += [start(model.execute, [x], profile=profile) for x in (1, 2)]
    await anyio.wait_all_tasks_blocked()
    before = time.monotonic_ns()
    calls.pop().cancel()
    await anyio.wait_all_tasks_blocked()
    waited = time.monotonic_ns() - before
    held.hold.release()
    for call in calls:
        await call
    first, *others = profile.calls
    cancelled, second = sorted(others, key=lambda call: call.outcome)
    assert (cancelled.outcome, second.outcome) == ("cancelled", "completed")
    assert min(first.compute, second.queue) > waited
    assert second.queue + second.compute <= second.duration


async def test_the_members_of_a_batch_show_its_layers(runtime):
    model = await runtime.load(cnn(blocks=1), backends=["CpuAcc"], max_batch=4)
    with model.profile() as profile:
        await gather(*(partial(model.execute, x) for x in pictures(4)))
    assert [(call.calls, call.layers) for call in profile.calls] == [(4, profile.calls[0].layers)] * 4
    assert profile.calls[0].compute > 0


async def test_a_gpus_kernels_have_the_devices_times(runtime):
    device = opened()
    model, (x,) = await runtime.load(cnn(), backends=["GpuFsa"]), pictures(1)
    expected = await model.execute(x)
    np.testing.assert_equal(await model.execute(x, profile=(profile := ann.Profile())), expected)
    (call,) = profile.calls
    kernels = [span for span in call.spans if span.kind == "layer"]
    assert {span.track for span in kernels} == {device.description.name}
    assert len(call.layers) == 4
    moments = [moment for span in kernels for moment in (span.start, span.start + span.duration)]
    assert (moments := [call.start, *moments, call.start + call.duration]) == sorted(moments)


def test_the_table_json_and_trace_agree(runtime, backend, tmp_path):
    model = runtime.load_blocking(branching(), backends=[backend])
    with model.profile() as profile:
        assert str(profile) == "no call has completed"
        model.execute_blocking({"x": [[1, 2]], "flag": True})
    (layers,) = [call["layers"] for call in json.loads(profile.to_json())["calls"]]
    assert re.search(rf"^dense +{backend} +{layers['dense'] * 1e-3:,.1f} ", profile.table(), re.MULTILINE)
    profile.save_trace(tmp_path / "trace")
    events = json.loads((tmp_path / "trace").read_text())["traceEvents"]
    assert sum(e["dur"] for e in events if e["name"] == "yes") == pytest.approx(layers["yes"] / 1000)
    assert {e["tid"] for e in events if e["ph"] == "X"} == {e["tid"] for e in events if e["ph"] == "M"}


@on_every_loop
async def test_the_debug_callback_sees_every_layer_that_ran(runtime, backend):
    seen = {}
    model = await runtime.load(
        branching(), backends=[backend], debug=lambda layer, slot, array: seen.update({layer: array.tolist()})
    )
    assert list(await model.execute({"x": [[1, 2]], "flag": False})) == ["y"]
    assert seen == {"dense": [[3, 3]], "no": [[6, 6]], "if": [[6, 6]]}


def test_stats_count_calls_and_bytes(runtime):
    model = runtime.load_blocking(cnn(blocks=1), backends=["CpuAcc"])
    model.execute_blocking(pictures(1)[0])
    with pytest.raises(ann.InputError):
        model.execute_blocking([1])
    stats = model.stats()
    assert (stats.completed, stats.failed, stats.in_flight, stats.plans) == (1, 1, 0, 1)
    assert stats.weight_bytes == 2 * 8 * 3 * 3 * 8 * 4
    assert stats.arena_bytes > 0
    model.close()
    assert (model.stats().weight_bytes, model.stats().plan_bytes) == (0, 0)


def test_the_drawing_has_each_layer_in_its_backends_box(runtime):
    net = ann.Network()
    with net.scope('a "name"\\', backend="CpuRef"):
        x = net.softmax(net.input("x", ["n"]))
    net.output("y", net.relu(x))
    text = runtime.load_blocking(net, backends=["CpuAcc", "CpuRef"]).to_dot()
    boxes = dict(re.findall(r'subgraph \w+ \{ label="(\w+)".*\n(.*)', text))
    assert r'label="a \"name\"\\\nSoftmax"' in boxes["CpuRef"]
    assert "Elementwise" in boxes["CpuAcc"]
    assert text.count("->") == text.count("float32 ('n',)") == 3
