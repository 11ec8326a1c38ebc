"""The workers' native code: queues of jobs, and teams that share kernels while workers are idle.

Whoever computes holds a seat, so no more threads compute than the pool has seats. A worker with nothing to
do watches for a moment and then sleeps on its seat's alarm.
"""

from aio_armnn.workers.routines import life
from aio_armnn.workers.routines.base import CLOSED, NO_SEAT, OUT_OF_MEMORY, functions, imports
from aio_armnn.workers.routines.joining import join

__all__ = ["CLOSED", "NO_SEAT", "OUT_OF_MEMORY", "functions", "imports", "join", "life"]
