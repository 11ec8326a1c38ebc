import os

import pytest

import aio_armnn as ann

# Tests compile what they test, and leave the user's cache alone.
os.environ["AIO_ARMNN_CACHE"] = "0"


@pytest.fixture(scope="session")
def runtime():
    with ann.Runtime(threads=2) as runtime:
        yield runtime


@pytest.fixture(params=["CpuRef", "CpuAcc"])
def backend(request):
    return request.param
