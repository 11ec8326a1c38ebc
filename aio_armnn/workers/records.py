"""The records that Python and the workers' native code share. Every field is a 64-bit word."""

from __future__ import annotations

import ctypes
from typing import Any

from aio_armnn.native import Index, Pointer, Value

LEVELS = 3  # priorities; 0 is the highest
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
    _fields_ = _words("kernel arguments units threads")


class ProgramRecord(ctypes.Structure):
    _fields_ = _words("steps count arena_bytes nanoseconds")


class JobRecord(ctypes.Structure):
    _fields_ = _words("next program arrays mailbox cancelled status")


class MailboxRecord(ctypes.Structure):
    _fields_ = _words("finished doorbell")


class QueueRecord(ctypes.Structure):
    _fields_ = _words("first last served")


class SeatRecord(ctypes.Structure):
    """The right to compute, with the memory to do it in. It is its worker's unless a caller borrows it."""

    _fields_ = _words("taken memory capacity", "state alarm", "chunks")


class PoolRecord(ctypes.Structure):
    _fields_ = _words(
        "threads seats queues mutex closing",
        "queued leader watching",
        "step bases lanes",
        "done status",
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
