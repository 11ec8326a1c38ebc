import pytest

from tests.gpu.devices import guarded


@pytest.fixture(params=["own memory", "as it is"])
def device(request, monkeypatch):
    """The device, with sentinels, and also treated as a card that shares no memory with the host."""
    with guarded(monkeypatch, discrete=request.param == "own memory") as device:
        yield device


@pytest.fixture
def gpu(monkeypatch):
    with guarded(monkeypatch) as device:
        yield device


@pytest.fixture
def brake(device, monkeypatch):
    from tests.gpu.brake import Brake

    brake = Brake(device, monkeypatch)
    yield brake
    brake.release()
