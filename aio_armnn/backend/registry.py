"""Finding backends. The built-in ones register exactly as an outsider's do."""

from collections.abc import Sequence
from functools import cache
from importlib.metadata import EntryPoint, entry_points

from aio_armnn.backend.backend import Backend
from aio_armnn.errors import BackendError, InputError


@cache
def installed() -> dict[str, EntryPoint]:
    return {entry.name: entry for entry in entry_points(group="aio_armnn.backends")}


@cache
def _instance(name: str) -> Backend:
    if name not in installed():
        raise BackendError(f"there is no backend {name!r}: the installed ones are {', '.join(installed())}")
    try:
        backend: Backend = installed()[name].load()()
    except Exception as error:
        raise BackendError(f"backend {name!r} cannot be loaded: {error!r}") from error
    return backend


def find(wanted: Sequence[str | Backend] | None) -> list[Backend]:
    """Backends in order of preference: those wanted, or else all that offer themselves."""
    if wanted is None:
        offered = [
            backend for backend in map(_usable, installed()) if backend and backend.preference is not None
        ]
        return sorted(offered, key=lambda backend: -(backend.preference or 0))
    if isinstance(wanted, str) or not wanted:
        raise InputError(f"expected backends= to be a list such as ['CpuAcc'], got {wanted!r}")
    return [backend if isinstance(backend, Backend) else _instance(backend) for backend in wanted]


def _usable(name: str) -> Backend | None:
    """A broken plug-in is an error only for those who ask for it."""
    try:
        return _instance(name)
    except BackendError:
        return None
