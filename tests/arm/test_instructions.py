"""LLVM picks NEON's instructions by patterns, which a small change to a kernel can break."""

import re

import pytest

from aio_armnn.backend import Options
from aio_armnn.optimizer import optimize
from aio_armnn_cpu import lowering, rules
from tests.arm import cross
from tests.layers.sketch import Case


def listing(form, kind, build):
    cpu = cross.backend(form)
    graph = optimize(Case("listed", kind, build).network().graph(), [cpu], Options()).segments[0].graph
    functions = lowering.lower(graph, cpu.target, rules.apply).functions
    return cpu.target.machine.compile(functions, assembly=True).decode()


@pytest.mark.parametrize(
    ("form", "kind", "instruction"),
    [("neon", "float32", "fmla"), ("neon", "int8", "smlal"), ("neon-dot", "int8", "sdot")],
)
def test_convolution_multiplies_by_lanes_and_spills_nothing(form, kind, instruction):
    code = listing(form, kind, lambda n: n.cv(n.x(1, 12, 12, 64), 64, 1))
    products = list(re.finditer(rf"\t{instruction}2?\t.*", code))
    assert products
    assert all(product[0].endswith("]") for product in products)
    assert "[sp" not in code[products[0].start() : products[-1].end()]


def test_bytes_are_rounded_narrowed_and_looked_up_in_vectors():
    assert {"fcvtns", "sqxtn"} <= set(listing("neon", "int8", lambda n: n.fc(n.x(4, 32), 32)).split())
    assert "tbx" in listing("neon", "int8", lambda n: n.ew("tanh", n.x(64))).split()
