from functools import partial

import pytest

from tests.tflite_format.engines import Defined, Loaded


@pytest.fixture
def engine(runtime, backend):
    """Loads a file on each backend in turn."""
    return partial(Loaded, runtime, backend)


@pytest.fixture
def reference():
    """Loads a file once, for the tests that are about its meaning and not about kernels."""
    return Defined
