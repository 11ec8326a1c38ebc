from functools import partial

import pytest

from tests.tflite_format.engines import Defined, Loaded, Streamed


@pytest.fixture
def engine(runtime, backend):
    """Loads a file on each backend in turn."""
    return partial(Loaded, runtime, backend)


@pytest.fixture
def default(runtime):
    """Loads a file as a user does: on the default backends, with its state in a stream."""
    return partial(Streamed, runtime)


@pytest.fixture
def reference():
    """Loads a file once, for the tests that are about its meaning and not about kernels."""
    return Defined
