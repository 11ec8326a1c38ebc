"""The threads that compute. They run native code, and take the GIL only for work that is Python."""

from aio_armnn.workers.budget import default_threads
from aio_armnn.workers.call import PRIORITIES, Call
from aio_armnn.workers.program import Program, Step
from aio_armnn.workers.workers import SPARE_BYTES, Workers, shared_workers

__all__ = [
    "PRIORITIES",
    "SPARE_BYTES",
    "Call",
    "Program",
    "Step",
    "Workers",
    "default_threads",
    "shared_workers",
]
