"""The records that Python and the workers' native code share. Every field is a 64-bit word."""

from __future__ import annotations

import ctypes
from typing import Any

from aio_armnn.native import Index, Pointer, Value

LEVELS = 3  # priorities; 0 is the highest
UNKNOWN = 1 << 62  # the time of a program that has not run yet, which so counts as slow
_LINE = 16  # words: two cache lines, which processors fetch as a pair


def _words(*groups: str) -> list[tuple[str, Any]]:
    """Fields by name. Groups that different threads write are kept on different cache lines."""
    fields: list[tuple[str, Any]] = []
    for group in groups:
        names = group.split()
        fields += [(name, ctypes.c_int64) for name in names]
        if len(groups) > 1:
            fields.append((f"_after_{names[0]}", ctypes.c_int64 * (_LINE - len(names) % _LINE)))
    return fields


class StepRecord(ctypes.Structure):
    _fields_ = _words("kernel arguments units threads chunks nanoseconds")


class ProgramRecord(ctypes.Structure):
    """`nanoseconds` is what the last run took, or `least` if that is more."""

    _fields_ = _words("steps count arena_bytes nanoseconds least runs together alone")


class JobRecord(ctypes.Structure):
    """`flow` is where it waits, for as long as it does. `times` is 0, or where to note its times."""

    _fields_ = _words("program arrays level times mailbox cancelled status flow next previous")


class TimesRecord(ctypes.Structure):
    """Two words for each step follow it: when the step first began, and its time in all."""

    _fields_ = _words("started suspended seat")


class MailboxRecord(ctypes.Structure):
    _fields_ = _words("finished doorbell")


class FlowRecord(ctypes.Structure):
    """The waiting jobs of one model at one priority, and the time that it has been served."""

    _fields_ = _words("next first last count served")


class QueueRecord(ctypes.Structure):
    """One priority: the flows that have jobs, and the time served to the one that was chosen last."""

    _fields_ = _words("flows clock turns", "running")


class SeatRecord(ctypes.Structure):
    """The right to compute. It is its worker's unless a caller borrows it."""

    _fields_ = _words("taken", "state alarm")


class TeamRecord(ctypes.Structure):
    """The kernel that a seat's job shares with idle workers, while it is `leading`."""

    _fields_ = _words("leading level", "step bases begin units lanes pieces", "done status")


class LaneRecord(ctypes.Structure):
    """How many chunks are left of one member's share. Each team has a lane for every seat."""

    _fields_ = (("chunks", ctypes.c_int64), ("_after_chunks", ctypes.c_int64 * (_LINE - 1)))


class ArenaRecord(ctypes.Structure):
    """A seat has one for its job, and one for each job that can interrupt it in turn."""

    _fields_ = _words("memory capacity")


class PoolRecord(ctypes.Structure):
    """`urgent` is the highest priority seen so far. `aside` counts the cores that teams leave to others.

    `epoch` changes whenever that does, or the leaders do.
    """

    _fields_ = _words(
        "threads seats arenas queues teams lanes mutex spare closing urgent",
        "queued watching leaders epoch aside",
    )


class Fields:
    """A record as generated code sees it: each attribute is a pointer to that field."""

    def __init__(self, record: type[ctypes.Structure], address: Value, index: Index = 0) -> None:
        self._record = record
        self.address = address + index * ctypes.sizeof(record)
        self._start = self.address.pointer()

    def __getattr__(self, name: str) -> Pointer:
        offset: int = getattr(self._record, name).offset
        return self._start + offset // 8
