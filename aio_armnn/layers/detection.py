"""Non-maximum suppression."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.base import Op, Rows, Spec, require
from aio_armnn.tensor import FLOAT32, INT32, Array


@dataclass(frozen=True)
class Nms(Op):
    """For each class, picks the best box, drops those that overlap it, and repeats up to `limit` times.

    Inputs, all float32: boxes (batch, n, 4) as two opposite corners, scores (batch, classes, n), and
    the vector (overlap threshold, score threshold, sigma). A box needs a score above its threshold, and
    the first of equal ones wins. It is dropped by an overlap above the threshold, or at it if `inclusive`.
    With a positive sigma, a smaller overlap multiplies its score by exp(-overlap² / (2 sigma)).

    Outputs: int32 indices and their scores (batch, classes, limit), padded with 0, and int32 counts.
    """

    limit: Dim
    inclusive: bool = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        boxes, scores, settings = inputs
        require({x.dtype for x in inputs} == {FLOAT32}, f"expected float32, got {[x.dtype for x in inputs]}")
        fits = len(boxes.shape) == len(scores.shape) == 3
        require(
            fits and not any(map(dims.differ, boxes.shape, (scores.shape[0], scores.shape[2], 4))),
            f"expected boxes (batch, n, 4), scores (batch, classes, n), got {boxes.shape} and {scores.shape}",
        )
        require(settings.shape == (3,), f"expected two thresholds and sigma, got {settings.shape}")
        require(not dims.below(self.limit, 0), f"expected a limit of 0 or more, got {self.limit}")
        shape = (*scores.shape[:2], self.limit)
        return Spec(shape, INT32), Spec(shape, FLOAT32), Spec(shape[:2], INT32)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return [Rows((0, 0, None), 0)]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        boxes, scores, settings = inputs
        specs = self.infer(*map(Spec.of, inputs))
        indices, kept, counts = (np.zeros(dims.fixed(shape), dtype) for shape, dtype in specs)
        for group in np.ndindex(counts.shape):
            picks = self._picks(boxes[group[0]], scores[group], *settings)
            for place, pick in zip(range(indices.shape[-1]), picks, strict=False):
                indices[group][place], kept[group][place] = pick
                counts[group] += 1
        return indices, kept, counts

    def _picks(
        self, boxes: Array, scores: Array, most: float, least: float, sigma: float
    ) -> Iterator[tuple[int, float]]:
        low, high = np.minimum(boxes[:, :2], boxes[:, 2:]), np.maximum(boxes[:, :2], boxes[:, 2:])
        areas = (high - low).prod(1)
        scores = scores.copy()
        left = np.flatnonzero(scores > least)
        while left.size:
            best = left[scores[left].argmax()]
            yield best, scores[best]
            left = left[left != best]
            sides = np.minimum(high[left], high[best]) - np.maximum(low[left], low[best])
            shared = np.maximum(sides, 0).prod(1)
            overlap = np.where(shared > 0, shared / (areas[left] + areas[best] - shared), 0)
            if sigma > 0:
                scores[left] *= np.exp(overlap * overlap * (-0.5 / sigma))
            dropped = overlap >= most if self.inclusive else overlap > most
            left = left[~dropped & (scores[left] > least)]
