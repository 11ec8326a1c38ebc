"""The algorithms. They see flat pointers, allocate nothing and never raise, so they need no runtime."""

from typing import Any, TypeAlias

import numpy as np
from numba.extending import register_jitable

Flat: TypeAlias = Any  # a pointer, which can be indexed

_ZERO, _HALF = np.float32(0), np.float32(0.5)


def scatter(output: Flat, rows: Flat, updates: Flat, count: int, width: int, combination: int) -> None:
    """`combination` counts through `layers.indexing.Combination`."""
    for number in range(count):
        to, start = rows[number] * width, number * width
        for column in range(width):
            old, new = output[to + column], updates[start + column]
            if combination == 1:
                new = old + new
            elif combination == 2:
                new = old * new
            elif combination and (old != old or (old > new if combination == 3 else old < new)):
                new = old
            output[to + column] = new


@register_jitable
def _ahead(values: Flat, a: int, b: int, largest: bool) -> Any:
    """Whether position `a` ranks before `b`. NaN is the largest value, and equal values keep their order."""
    x, y = values[a], values[b]
    if x == y or (x != x and y != y):
        return a < b
    return (x > y or x != x) == largest


@register_jitable
def _sink(heap: Flat, size: int, at: int, values: Flat, largest: bool, best_on_top: bool) -> None:
    """Move an entry down a heap of positions in `values` to where it belongs."""
    entry = heap[at]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        if child + 1 < size and _ahead(values, heap[child + 1], heap[child], largest) == best_on_top:
            child += 1
        if _ahead(values, entry, heap[child], largest) == best_on_top:
            break
        heap[at], at = heap[child], child
    heap[at] = entry


def top_k(
    values: Flat, kept: Flat, indices: Flat, heap: Flat, size: int, count: int, step: int, largest: bool
) -> None:
    """One line, whose values and results are `step` apart. The heap has the best so far, the worst on top."""
    largest = bool(largest)
    for at in range(count - 1, -1, -1):
        heap[at] = at * step
        _sink(heap, count, at, values, largest, False)
    for number in range(count, size):
        if _ahead(values, number * step, heap[0], largest):
            heap[0] = number * step
            _sink(heap, count, 0, values, largest, False)
    for rank in range(count - 1, -1, -1):
        kept[rank * step], indices[rank * step] = values[heap[0]], heap[0] // step
        heap[0] = heap[rank]
        _sink(heap, rank, 0, values, largest, False)


@register_jitable
def _overlap(boxes: Flat, a: int, b: int) -> Any:
    """Intersection over union."""
    shared = area_a = area_b = np.float32(1)
    for axis in range(2):
        low_a, high_a = boxes[4 * a + axis], boxes[4 * a + axis + 2]
        low_b, high_b = boxes[4 * b + axis], boxes[4 * b + axis + 2]
        side = min(max(low_a, high_a), max(low_b, high_b)) - max(min(low_a, high_a), min(low_b, high_b))
        shared *= max(side, _ZERO)
        area_a *= abs(high_a - low_a)
        area_b *= abs(high_b - low_b)
    union = area_a + area_b
    return shared / (union - shared) if shared > 0 and union == union else _ZERO


def nms(
    boxes: Flat,
    given: Flat,
    settings: Flat,
    indices: Flat,
    kept: Flat,
    total: Flat,
    scores: Flat,
    heap: Flat,
    size: int,
    limit: int,
    inclusive: int,
) -> None:
    """One class. A box meets the picks only once it is the best one left, unless they lower its score."""
    most, least, sigma = settings[0], settings[1], settings[2]
    left = count = 0
    for box in range(size):
        scores[box], heap[left] = given[box], box
        left += scores[box] > least
    unsorted = left // 2
    while left and count < limit:
        for at in range(unsorted, -1, -1):
            _sink(heap, left, at, scores, True, True)
        best, left, unsorted = heap[0], left - 1, 0
        heap[0] = heap[left]
        for pick in range(count):
            overlap = _overlap(boxes, best, indices[pick])
            if overlap > most or (inclusive and overlap == most):
                break
        else:
            indices[count], kept[count] = best, scores[best]
            count += 1
            if sigma > 0:
                before, left = left, 0
                for at in range(before):
                    box = heap[left] = heap[at]
                    overlap = _overlap(boxes, box, best)
                    scores[box] *= np.exp(overlap * overlap * (-_HALF / sigma))
                    left += scores[box] > least
                unsorted = left // 2
    total[0] = count
    for rank in range(count, limit):
        indices[rank], kept[rank] = 0, 0
