"""What a worker runs: kernels, in order."""

import ctypes
from collections.abc import Callable, Sequence
from typing import NamedTuple

from aio_armnn.workers.records import ProgramRecord, StepRecord


class Step(NamedTuple):
    """`kernel(arguments, bases, begin, end)` computes units `begin` to `end`, in any thread.

    `bases` holds addresses: 0, then the arena, then the data of each of the call's arrays. A kernel
    returns 0 to go on, a positive number to fail the call, or -n to go back to the nth step before the next.
    """

    kernel: int
    arguments: int
    units: int = 1
    threads: int = 1  # how many can share the units to advantage


class Program:
    def __init__(self, steps: Sequence[Step], arena_bytes: int = 0, owner: object = None) -> None:
        """`owner` is kept alive: it holds the code and the data that the steps point to."""
        self._steps = (StepRecord * len(steps))(*(StepRecord(*step) for step in steps))
        self._owner = owner
        # Until it has been measured, a program counts as slow.
        self.record = ProgramRecord(ctypes.addressof(self._steps), len(steps), arena_bytes, 1 << 62)
        self.address = ctypes.addressof(self.record)


class PythonProgram(Program):
    """A Python function as a program's one step, so that it shares the workers and their queue."""

    def __init__(self, function: Callable[[], None]) -> None:
        super().__init__([Step(_TRAMPOLINE_ADDRESS, id(self))])
        self.function = function
        self.error: BaseException | None = None


def _trampoline(program: PythonProgram, *_: int) -> int:
    try:
        program.function()
    except BaseException as error:
        program.error = error
    return 0


_TRAMPOLINE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, *[ctypes.c_int64] * 3)(_trampoline)
_TRAMPOLINE_ADDRESS = ctypes.cast(_TRAMPOLINE, ctypes.c_void_p).value or 0
