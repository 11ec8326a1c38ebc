import pytest

from tests.optimizer.fakes import assert_same
from tests.optimizer.random_graphs import SIZES, random_inputs, random_network


@pytest.mark.parametrize("optimize", [True, False])
@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuFsa"], indirect=True)  # PoCL builds slowly
def test_random_graphs_give_the_reference_result(runtime, backend, seed, quantized, optimize):
    net = random_network(seed, quantized=quantized, steps=8)
    inputs = random_inputs(net)
    outputs = runtime.load_blocking(net, backends=[backend], optimize=optimize).execute_blocking(inputs)
    assert_same(outputs.values(), net.graph().compute(list(inputs.values()), SIZES))
