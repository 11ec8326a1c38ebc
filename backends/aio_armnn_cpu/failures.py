"""How a kernel that finds bad input tells of it: one positive word names the check and holds the value."""

from collections.abc import Sequence
from typing import TypeAlias

from aio_armnn import dims
from aio_armnn.dims import Dim, Sizes
from aio_armnn.native import Value

Failure: TypeAlias = tuple[str | Dim, ...]  # what was expected, in pieces

_CHECK_BITS = 24
_REACH = 1 << 37  # values are cut off at this size, and moved up by it


def status(check: Value, got: Value) -> Value:
    """Checks count from 1."""
    return (got.maximum(-_REACH).minimum(_REACH) + _REACH) << _CHECK_BITS | check


def message(failures: Sequence[Failure], word: int, sizes: Sizes) -> str:
    moved, check = divmod(word, 1 << _CHECK_BITS)
    pieces = (x if isinstance(x, str) else str(dims.evaluate(x, sizes)) for x in failures[check - 1])
    got = moved - _REACH
    return f"{''.join(pieces)}, got {got}{' or beyond' * (abs(got) == _REACH)}"
