from concurrent.futures import ThreadPoolExecutor
from functools import partial

import anyio
import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.optimizer.stacking import CALLS, stack
from tests.data import shared
from tests.gpu.devices import opened
from tests.layers.cases import CASES
from tests.layers.more_cases import MORE_CASES
from tests.layers.sketch import assert_matches, reference
from tests.loops import gather
from tests.runtime.models import doubler
from tests.scheduler.tools import lookup, on_every_loop


def together(model, inputs):
    return gather(*(partial(model.execute, x) for x in inputs))


async def lined_up(start, model, held, inputs):
    """Calls that wait behind one that is held."""
    start(model.execute, np.full_like(inputs[0], -1))
    await held.hold.reached()
    calls = []
    for x in inputs:
        calls.append(start(model.execute, x))
        await anyio.wait_all_tasks_blocked()
    return calls


@on_every_loop
async def test_waiting_calls_run_as_one_and_rows_are_what_counts(single, held, start):
    model = await single.load(doubler(["n"]), backends=[held], max_batch=7)
    inputs = np.arange(10, dtype=np.float32).reshape(5, 2)
    calls = await lined_up(start, model, held, inputs)
    held.hold.release()
    results = [(await call)["y"] for call in calls]
    assert np.array_equal(results, 2 * inputs)
    assert all(y.base is None for y in results)
    assert model.stats().batch_sizes == {2: 1, 4: 1, 6: 1}


@on_every_loop
async def test_other_shapes_and_large_calls_run_apart(runtime, backend):
    model = await runtime.load(doubler(["n", "m"]), backends=[backend], max_batch=4)
    inputs = [np.full(shape, x, np.float32) for x, shape in enumerate([(1, 2), (1, 3), (9, 2), (0, 2)] * 3)]
    for x, outputs in zip(inputs, await together(model, inputs), strict=True):
        np.testing.assert_array_equal(outputs["y"], 2 * x, strict=True)


@on_every_loop
async def test_a_bad_input_fails_only_its_own_call(runtime, backend, start):
    model = await runtime.load(lookup(), backends=[backend], max_batch=4, max_delay=60)
    first, bad, *others = [await call for call in [start(model.execute, [x]) for x in (0, 7, 1, 2)]]
    assert "got 7" in str(bad)
    assert [outputs["y"] for outputs in (first, *others)] == [10, 20, 30]


@pytest.mark.parametrize("cancelled", [[0], [1, 2], [0, 1, 2]])
@on_every_loop
async def test_a_cancelled_member_leaves_at_once_and_the_batch_goes_on(single, held, cancelled, start):
    model = await single.load(doubler(), backends=[held], max_batch=3, max_delay=60)
    calls = [start(model.execute, [x]) for x in range(3)]
    await held.hold.reached()
    for number in cancelled:
        calls[number].cancel()
        assert await calls[number] is None
    held.hold.release()
    for number in {0, 1, 2} - set(cancelled):
        assert (await calls[number])["y"] == 2 * number
    assert [outputs["y"] for outputs in await together(model, [[4], [5], [6]])] == [8, 10, 12]
    assert len(held.seen) == 2


@on_every_loop
async def test_a_batch_that_does_not_fill_runs_after_the_delay(runtime):
    model = await runtime.load(doubler(), backends=["CpuAcc"], max_batch=8, max_delay=0.002)
    assert (await model.execute([1]))["y"] == model.execute_blocking([1])["y"] == 2


@pytest.mark.parametrize("first", ["CpuAcc", "GpuFsa"])
async def test_large_inputs_are_joined_by_the_workers(runtime, first):
    if first == "GpuFsa":
        opened()
    net = ann.Network()
    a, b = (net.input(name, [1, 50_001]) for name in "ab")
    with net.scope(backend="CpuRef"):
        least = net.reduce("min", b, 1, keepdims=True)
    net.output("y", net.sub(net.mul(a, b), least))
    model = await runtime.load(net, backends=[first, "CpuRef"], max_batch=8)
    for count in (7, 3, 8):
        pairs = np.random.default_rng(count).integers(-99, 99, (count, 2, 1, 50_001)).astype(np.float32)
        results = await together(model, [{"a": a, "b": b} for a, b in pairs])
        assert np.array_equal([outputs["y"] for outputs in results], [a * b - b.min() for a, b in pairs])
    assert model.stats().batch_sizes == {3: 1, 7: 1, 8: 1}


def test_blocking_calls_run_as_one_too(runtime):
    model = runtime.load_blocking(doubler(), backends=["CpuAcc"], max_batch=4, max_delay=60)
    with ThreadPoolExecutor(4) as pool:
        assert [y["y"] for y in pool.map(model.execute_blocking, [[0], [1], [2], [3]])] == [0, 2, 4, 6]
    assert model.stats().batch_sizes == {4: 1}


@pytest.mark.parametrize(
    ("build", "why"),
    [
        (lambda net, x: net.sub(x, net.reduce("mean", x, 0, keepdims=True)), "(Reduce) may mix"),
        (lambda net, x: net.dynamic_quantize(x)[0], "(Reduce) may mix"),
        (lambda net, x: net.softmax(x, 0), "(Softmax) may mix"),
        (lambda net, x: net.matmul(x, net.transpose(x, (1, 0))), "(MatMul) may mix"),
        (lambda net, x: net.add(x, net.variable("v", [1.0])), "it has variables"),
    ],
)
async def test_a_model_whose_rows_are_not_independent_says_so(runtime, build, why):
    net = ann.Network()
    net.output("y", build(net, net.input("x", ["n", 3])))
    model = await runtime.load(net, backends=["CpuRef"], max_batch=8)
    assert model.max_batch == 1
    assert why in model.batching
    inputs = np.arange(18, dtype=np.float32).reshape(3, 2, 3) ** 2
    for x, outputs in zip(inputs, await together(model, inputs), strict=True):
        np.testing.assert_array_equal(outputs["y"], model.execute_blocking(x)["y"])


def test_every_layer_that_claims_independent_rows_has_them():
    stacked = 0
    for case in [*CASES, *MORE_CASES]:
        net = case.network()
        try:
            graph, axes = stack(net.graph())
        except ann.UnsupportedError:
            continue
        stacked += 1
        inputs, sizes = next(iter(net.feeds()))
        # Other values for the second call, which are still valid indices and sizes.
        calls = [
            list(inputs.values()),
            [np.flip(x) if x.dtype.itemsize < 4 or x.dtype.kind == "f" else x for x in inputs.values()],
        ]
        if net.variables:
            continue
        results = graph.compute(
            [np.concatenate(pair) for pair in zip(*calls, strict=True)], {**sizes, CALLS: 2}
        )
        for number, call in enumerate(calls):
            parts = [np.split(y, 2, axis)[number] for y, axis in zip(results, axes, strict=True)]
            expected = reference(net, dict(zip(inputs, call, strict=True)), sizes)
            assert_matches(dict(zip(expected, parts, strict=True)), expected, pointwise=False)
    assert stacked > len(CASES) // 2


@pytest.mark.parametrize("name", ["person_detect_int8.tflite", "mlperf_kws_int8.tflite"])
async def test_a_quantized_file_gives_the_same_bits_in_a_batch(runtime, name):
    plain, batched = (runtime.load_blocking(shared(f"models/{name}"), max_batch=n) for n in (1, 8))
    (info,) = plain.inputs.values()
    assert batched.inputs == plain.inputs
    inputs = np.random.default_rng(0).integers(-128, 127, (5, 1, *info.shape[1:]), np.int8)
    for x, outputs in zip(inputs, await together(batched, inputs), strict=True):
        np.testing.assert_equal(outputs, plain.execute_blocking(x))
    assert batched.stats().batch_sizes == {5: 1}
