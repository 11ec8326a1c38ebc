"""A kernel: a function of a range of work units, whose open sizes and addresses come from a table."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager

from aio_armnn.dims import Dim, Shape
from aio_armnn.native import Function, Index, Pointer, Value
from aio_armnn.tensor import FLOAT16, UINT16, DType
from aio_armnn_cpu.buffers import Address, Buffer, Region, merged
from aio_armnn_cpu.target import Target


def held_as(dtype: DType) -> DType:
    """Not every processor can even move float16, so kernels hold its bits."""
    return UINT16 if dtype == FLOAT16 else dtype


class Kernel(Function):
    def __init__(self, target: Target) -> None:
        super().__init__(4)
        self.target = target
        self.begin, self.end = self.arguments[2:]
        self.table: list[Dim | Address] = []
        self.bound: dict[Region, Pointer] = {}  # regions that the kernel places itself
        self._known: dict[Dim | Address, Value] = {}
        self._words = 0

    @contextmanager
    def _on_entry(self) -> Iterator[None]:
        body, self._lines = self._lines, self._prologue
        yield
        self._lines = body

    def argument(self, entry: Dim | Address) -> Value:
        """A word from the table, even for a size that is fixed: then more layers share the kernel."""
        with self._on_entry():
            table, bases = (word.pointer() for word in self.arguments[:2])
            words = 2 if isinstance(entry, Address) else 1
            value = table[self._words] if words == 1 else bases[table[self._words]] + table[self._words + 1]
        self.table.append(entry)
        self._words += words
        return value

    def _once(self, entry: Dim | Address) -> Value:
        if entry not in self._known:
            self._known[entry] = self.argument(entry)
        return self._known[entry]

    def size(self, dim: Dim) -> Index:
        return dim if isinstance(dim, int) else self._once(dim)

    def pointer(self, buffer: Buffer) -> Pointer:
        if buffer.region in self.bound:
            return self.bound[buffer.region] + self.size(buffer.offset)
        address = self._once(buffer.address)
        with self._on_entry():
            return address.pointer(held_as(buffer.storage.dtype))

    def units(self) -> AbstractContextManager[Index]:
        """Loop over this call's share of the work."""
        return self.loop(self.begin, self.end)

    def divide(self, index: Index, size: Dim) -> tuple[Index, Index]:
        return (index, 0) if size == 1 else (index // self.size(size), self.word(index) % self.size(size))

    def coordinates(self, index: Index, shape: Shape) -> list[Index]:
        result: list[Index] = []
        for size in reversed(shape[1:]):
            index, coordinate = self.divide(index, size)
            result.insert(0, coordinate)
        return [index, *result]

    def offset(self, index: Index, shape: Shape, strides: Shape) -> Index:
        """Of the element with this row-major index: a run of the last axis, plus a jump at each wrap."""
        total: Index = 0
        reach: Dim = 0
        inner: Dim = 1
        for size, stride in reversed(merged(shape, strides)):
            if stride != reach:
                total += index // self.size(inner) * self.size(stride - reach)
            reach, inner = size * stride, inner * size
        return total

    def strips(
        self, count: Dim, width: int, start: Index = 0, stop: Index | None = None
    ) -> Iterator[tuple[Index, int]]:
        """Loops over `count` elements, or over a part that starts at a multiple of `width`.

        Yields the position and the number of lanes in each. No strip reaches past the end.
        """
        end = self.size(count) if stop is None else stop
        whole = end // width * width
        if not isinstance(whole, int) or whole:
            with self.loop(start, whole, width) as position:
                yield position, width
        if not isinstance(count, int):
            narrow = min(width, self.target.lanes)
            most = end // narrow * narrow
            if narrow < width:
                with self.loop(whole, most, narrow) as position:
                    yield position, narrow
            with self.loop(most, end) as position:
                yield position, 1
        elif count % width:
            with self.when(stop is None or self.word(stop).equals(count)):
                yield count - count % width, count % width
