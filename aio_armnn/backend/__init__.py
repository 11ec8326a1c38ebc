"""What a backend implements, and what it gets from the runtime."""

from aio_armnn.backend.backend import Backend, Options
from aio_armnn.backend.memory import HOST

__all__ = ["HOST", "Backend", "Options"]
