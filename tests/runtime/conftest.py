import pytest

from tests.runtime.models import Held


@pytest.fixture
def held():
    backend = Held()
    yield backend
    backend.hold.release()


@pytest.fixture(params=["CpuRef", "CpuAcc"])
def backend(request):
    """One whose work is Python, and one whose work is native."""
    return request.param
