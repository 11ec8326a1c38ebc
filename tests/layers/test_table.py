"""Every backend against the reference."""

import pytest

from tests.gpu.devices import GPU_BACKENDS
from tests.layers.cases import CASES
from tests.layers.more_cases import MORE_CASES
from tests.layers.sketch import assert_matches, reference


def check(case, runtime, backends):
    net = case.network()
    model = runtime.load_blocking(net, backends=backends)
    for inputs, sizes in net.feeds():
        expected = reference(net, inputs, sizes)
        assert_matches(model.execute_blocking(inputs), expected, pointwise=case.pointwise)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_backend_matches_the_reference(case, runtime, backend):
    check(case, runtime, [backend])


@pytest.mark.parametrize("case", MORE_CASES, ids=str)
def test_backend_with_fallback_matches_the_reference(case, runtime, backend):
    """Only a GPU may decline a row."""
    check(case, runtime, [backend, "CpuRef"] if backend in GPU_BACKENDS else [backend])
