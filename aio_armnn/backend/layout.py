"""Placing buffers in an arena, so that those which are never alive together share their bytes."""

from collections.abc import Sequence

from aio_armnn.tensor import ALIGNMENT


def overlaps(lifetimes: Sequence[tuple[int, int]]) -> list[list[int]]:
    """For each buffer, alive from one step to another of a serial program, the others alive with it."""
    neighbours: list[list[int]] = [[] for _ in lifetimes]
    alive: list[int] = []
    for new in sorted(range(len(lifetimes)), key=lifetimes.__getitem__):
        alive = [old for old in alive if lifetimes[old][1] >= lifetimes[new][0]]
        for old in alive:
            neighbours[old].append(new)
        neighbours[new] += alive
        alive.append(new)
    return neighbours


def lay_out(
    sizes: Sequence[int], neighbours: Sequence[Sequence[int]], alignment: int = ALIGNMENT
) -> tuple[list[int], int]:
    """Each buffer's offset, and the arena's size. The largest go first, each into the lowest gap."""
    offsets = [-1] * len(sizes)
    ends = [0] * len(sizes)
    for buffer in sorted(range(len(sizes)), key=lambda buffer: -sizes[buffer]):
        size, offset = sizes[buffer] + -sizes[buffer] % alignment, 0
        for start, end in sorted((offsets[n], ends[n]) for n in neighbours[buffer] if offsets[n] >= 0):
            if offset + size <= start:
                break
            offset = max(offset, end)
        offsets[buffer], ends[buffer] = offset, offset + size
    return offsets, max(ends, default=0)
