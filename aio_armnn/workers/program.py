"""What a worker runs: kernels, in order."""

import ctypes
import struct
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from aio_armnn.workers.records import UNKNOWN, ProgramRecord, StepRecord

_STEP = struct.Struct(f"{len(StepRecord._fields_)}q")  # several times quicker than making a record

# In nanoseconds:
_SHARE = 5_000  # about what is worth one more thread: a step's first guess at its time
_VARYING = 1_000_000  # the least that a program counts for when its last run says little of its next
_SLICE = 1_000_000  # how long Python code goes on before the worker looks at its queues


class Step(NamedTuple):
    """`kernel(arguments, bases, begin, end)` computes units `begin` to `end`, in any thread.

    `bases` holds addresses: 0, then the arena, then the data of each of the call's arrays. A kernel
    returns 0 to go on, a positive number to fail the call, or -n to go back to the nth step before the next.
    """

    kernel: int
    arguments: int
    units: int = 1
    threads: int = 1  # how many can share the units to advantage
    chunks: int = 1  # and into how many pieces they may be cut
    layer: str = ""  # its name in a profile


class Program:
    def __init__(
        self, steps: Sequence[Step], arena_bytes: int = 0, owner: object = None, *, varies: bool = False
    ) -> None:
        """`owner` is kept alive: it holds the code and the data that the steps point to.

        A program whose time `varies` with the data never runs on an event loop's thread.
        """
        self._steps, self._owner = (StepRecord * len(steps))(), owner
        for number, step in enumerate(steps):
            _STEP.pack_into(self._steps, number * _STEP.size, *step[:5], step.threads * _SHARE)
        self.layers = [step.layer for step in steps]
        self.record = ProgramRecord(
            ctypes.addressof(self._steps), len(steps), arena_bytes, UNKNOWN, _VARYING * varies
        )
        self.address = ctypes.addressof(self.record)

    @property
    def steps(self) -> list[Step]:
        """Made on demand: kept for every plan, they would set off full passes of the garbage collector."""
        return [
            Step(step.kernel, step.arguments, step.units, step.threads, step.chunks, layer)
            for step, layer in zip(self._steps, self.layers, strict=True)
        ]


class PythonProgram(Program):
    """A Python function as a program's one step, so that it shares the workers and their queues.

    Wherever a generator function yields, the program may be cancelled or make way for a more urgent one.
    """

    def __init__(self, function: Callable[[], Iterable[object] | None]) -> None:
        super().__init__([Step(_TRAMPOLINE_ADDRESS, id(self))])
        self.record.nanoseconds = 2 * _VARYING
        self.parts = _parts(function)
        self.error: BaseException | None = None


def _parts(function: Callable[[], Iterable[object] | None]) -> Iterator[object]:
    result = function()
    if isinstance(result, Iterator):
        yield from result


def _trampoline(program: PythonProgram, *_: int) -> int:
    deadline = time.monotonic_ns() + _SLICE
    try:
        return -any(time.monotonic_ns() > deadline for _ in program.parts)  # -1 is this step again
    except BaseException as error:
        program.error = error
        return 0


_TRAMPOLINE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.py_object, *[ctypes.c_int64] * 3)(_trampoline)
_TRAMPOLINE_ADDRESS = ctypes.cast(_TRAMPOLINE, ctypes.c_void_p).value or 0
