import os
from collections import Counter

import pytest

import aio_armnn as ann
from tests.gpu.devices import GPU_BACKENDS, guarded

# Tests compile what they test, and leave the user's cache alone.
os.environ["AIO_ARMNN_CACHE"] = "0"


@pytest.fixture(scope="session")
def runtime():
    with ann.Runtime(threads=2) as runtime:
        yield runtime


@pytest.fixture(params=["CpuRef", "CpuAcc", *GPU_BACKENDS])
def backend(request, monkeypatch):
    if request.param in GPU_BACKENDS:
        # One of the two copies as a card with its own memory does, whatever the device is.
        with guarded(monkeypatch, discrete=request.param == "GpuAcc"):
            yield request.param
    else:
        yield request.param


def pytest_terminal_summary(terminalreporter):
    """One line for each thing that this machine lacks."""
    reasons = Counter(report.longrepr[2] for report in terminalreporter.stats.get("skipped", []))
    for reason, count in reasons.items():
        if reason.startswith(("Skipped: OpenCL", "Skipped: real models")):
            terminalreporter.write_line(f"{reason} ({count} tests)")
