"""Loading models and running calls."""

from aio_armnn.runtime.model import Model, Stats
from aio_armnn.runtime.runtime import Runtime, load, load_blocking
from aio_armnn.runtime.stream import Stream

__all__ = ["Model", "Runtime", "Stats", "Stream", "load", "load_blocking"]
