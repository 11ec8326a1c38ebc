import pytest

import aio_armnn as ann
from tests.runtime.conftest import backend, held  # noqa: F401


@pytest.fixture
def single():
    """A runtime with one thread. What a test leaves running is cancelled."""
    runtime = ann.Runtime(1)
    yield runtime
    runtime.__exit__(KeyboardInterrupt)
