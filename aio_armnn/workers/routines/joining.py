"""The one kernel that the runtime has of its own."""

from aio_armnn.native import Function
from aio_armnn.native.values import WORD


def join() -> Function:
    """Copies the call's other arrays, of `size` bytes each, into its first. A unit is one of them."""
    f = Function(4)
    size, bases, begin, end = f.arguments
    arrays = bases.pointer() + 2
    with f.loop(begin, end) as part:
        f.call("memcpy", WORD, arrays[0] + size * part, arrays[part + 1], size)
    return f
