"""Each of Arm NN's layer types can be built, and runs."""

import pytest

from scripts import operators
from tests.layers.armnn_layers import LAYERS, case
from tests.layers.test_table import check


def test_all_78_are_there():
    assert len(LAYERS) == 78


@pytest.mark.parametrize("layer", LAYERS)
def test_examples_run(layer, runtime):
    for kind in LAYERS[layer].types:
        check(case(layer, kind), runtime, ["CpuRef"])
    check(case(layer), runtime, ["CpuAcc", "CpuRef"] if layer == "StandIn" else ["CpuAcc"])


def test_the_page_of_operators_is_current():
    assert operators.PAGE.read_text() == operators.page(), "run python -m scripts.operators"
