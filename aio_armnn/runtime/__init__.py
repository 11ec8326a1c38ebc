"""Loading models and running calls."""

from aio_armnn.runtime.model import Model
from aio_armnn.runtime.runtime import Runtime, load, load_blocking

__all__ = ["Model", "Runtime", "load", "load_blocking"]
