"""The layer table on each form of CpuAcc's kernels that this processor runs, with sentinels."""

import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn_cpu import CpuAcc, target
from aio_armnn_cpu.codegen.streams import Stream
from tests.layers.cases import CASES
from tests.layers.large_cases import LARGE_CASES
from tests.layers.sketch import reference
from tests.layers.test_table import check
from tests.sentinels import guard_cpu


@pytest.mark.parametrize("name", target.available())
@pytest.mark.parametrize("case", CASES + LARGE_CASES, ids=str)
def test_target_matches_the_reference_inside_its_buffers(case, name, runtime, monkeypatch):
    guard_cpu(monkeypatch)
    check(case, runtime, [CpuAcc(name)])


@pytest.mark.parametrize(
    "name", [name for name, form in target.available().items() if form.has("avx512bf16")]
)
@pytest.mark.parametrize("case", [case for case in LARGE_CASES if case.kind == "float32"], ids=str)
def test_fast_math_is_as_good_as_bfloat16_allows(case, name, runtime, monkeypatch):
    guard_cpu(monkeypatch)
    net = case.network()
    model = runtime.load_blocking(net, backends=[CpuAcc(name)], fast_math=True)
    for inputs, sizes in net.feeds():
        ((key, expected),) = reference(net, inputs, sizes).items()
        # Eight bits of precision, lost at the input and the weights of up to three layers.
        atol = 6 * 2**-9 * np.abs(expected).max()
        np.testing.assert_allclose(model.execute_blocking(inputs)[key], expected, rtol=0, atol=atol)


def test_sentinels_catch_a_stray_store(runtime, monkeypatch):
    guard_cpu(monkeypatch)
    write = Stream.write
    monkeypatch.setattr(
        Stream, "write", lambda s, place, x: write(s, place._replace(column=place.column + 1), x)
    )
    net = ann.Network()
    net.output("y", net.relu(net.input("x", (5,))))
    with pytest.raises(ann.BackendError, match="outside its buffers"):
        runtime.load_blocking(net, backends=["CpuAcc"]).execute_blocking(np.ones(5, np.float32))


def test_a_target_that_the_processor_lacks_is_refused():
    with pytest.raises(ann.BackendError, match="portable"):
        CpuAcc("vax")
