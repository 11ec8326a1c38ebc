"""The irregular kinds and scans on CpuAcc alone, for each target, with sentinels around every buffer."""

import pytest

from aio_armnn_cpu import CpuAcc
from aio_armnn_cpu.target import available
from tests.layers.more_cases import MORE_CASES
from tests.layers.test_table import check
from tests.sentinels import guard_cpu


@pytest.mark.parametrize("target", available())
@pytest.mark.parametrize("case", MORE_CASES, ids=str)
def test_matches_the_reference(case, target, runtime, monkeypatch):
    guard_cpu(monkeypatch)
    check(case, runtime, [CpuAcc(target)])
