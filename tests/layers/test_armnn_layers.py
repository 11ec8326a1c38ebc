"""Each of Arm NN's layer types can be built, and runs."""

import pytest

from tests.layers.armnn_layers import LAYERS, case
from tests.layers.test_table import check


def test_all_78_are_there():
    assert len(LAYERS) == 78


@pytest.mark.parametrize("layer", LAYERS)
def test_examples_run(layer, runtime):
    check(case(layer), runtime, ["CpuRef"])
