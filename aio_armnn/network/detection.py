"""From a detector's boxes and scores to its detections."""

import math
from collections.abc import Sequence

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.expressions import where
from aio_armnn.graph import Tensor
from aio_armnn.layers import Nms
from aio_armnn.layers.base import require
from aio_armnn.network.core import TensorLike, as_dim
from aio_armnn.network.indexing import IndexingLayers
from aio_armnn.tensor import FLOAT32, INT64


class DetectionLayers(IndexingLayers):
    def nms(
        self,
        boxes: TensorLike,
        scores: TensorLike,
        limit: Dim,
        iou_threshold: TensorLike,
        score_threshold: TensorLike = -math.inf,
        *,
        sigma: TensorLike = 0.0,
        inclusive_iou: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Non-maximum suppression of `boxes` (..., n, 4), as opposite corners, by `scores` (..., n).

        Gives indices and their scores (..., limit), padded with zeros, and how many there are (...).
        """
        boxes, scores = (self.cast(self.dequantize(x), FLOAT32) for x in (boxes, scores))
        fits = boxes.rank >= 2 and scores.rank >= 1
        require(fits, f"expected boxes (..., n, 4) and scores (..., n), got {boxes.shape} and {scores.shape}")
        lead, count = scores.shape[:-1], scores.shape[-1]
        sets = (*lead[:-1], 1) if lead and boxes.shape[-3:-2] in ((), (1,)) else lead  # classes share boxes
        batch, classes = dims.product(sets), 1 if sets == lead else lead[-1]
        boxes = self.reshape(self.broadcast_to(boxes, (*sets, *boxes.shape[-2:])), (batch, *boxes.shape[-2:]))
        settings = self.stack([self.scalar(x, FLOAT32) for x in (iou_threshold, score_threshold, sigma)])
        op = Nms(as_dim(limit), inclusive_iou)
        indices, kept, counts = self.add_layer(
            op, boxes, self.reshape(scores, (batch, classes, count)), settings
        )
        return (
            self.reshape(indices, (*lead, limit)),
            self.reshape(kept, (*lead, limit)),
            self.reshape(counts, lead),
        )

    def detection_post_process(
        self,
        encodings: TensorLike,
        scores: TensorLike,
        anchors: TensorLike,
        *,
        max_detections: int,
        classes: int,
        score_threshold: float,
        iou_threshold: float,
        scales: Sequence[float],
        classes_per_detection: int = 1,
        detections_per_class: int = 100,
        regular: bool = False,
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The last layer of an SSD detector: float32 boxes, classes and scores, padded with 0, and a count.

        `encodings` (batch, n, 4) move `anchors` (n, 4); both are (y, x, height, width), as are `scales`.
        `scores` are (batch, n, classes), perhaps after a background class. `regular` suppresses within each
        class; otherwise boxes compete by their best class, and each reports `classes_per_detection`.
        """
        encodings, scores = self.tensor(encodings), self._computable(scores)
        fits = encodings.rank == scores.rank == 3 and scores.shape[2] in (classes, classes + 1)
        require(
            fits,
            f"expected (batch, n, 4) and (batch, n, {classes}), got {encodings.shape} and {scores.shape}",
        )
        counts = max_detections, classes, classes_per_detection, detections_per_class
        require(min(counts) > 0, f"expected positive numbers of detections and classes, got {counts}")
        boxes = self._decode(encodings, self.dequantize(anchors), scales)
        scores = self.slice_axis(scores, 2, scores.shape[2] - classes, classes)
        # A score equal to the threshold counts here.
        thresholds = iou_threshold, np.nextafter(np.float32(score_threshold), np.float32(-np.inf))
        if regular:
            per_box = 1
            found = self._per_class(boxes, scores, max_detections, detections_per_class, thresholds)
        else:
            per_box = min(classes_per_detection, classes)
            found = self._best_class(boxes, scores, max_detections, per_box, thresholds)
        chosen, labels, values, count = found

        # Each of these is (batch, max_detections, slots, ...), until the slots are filled up and merged.
        batch, total = scores.shape[0], max_detections * classes_per_detection
        valid = self.elementwise(
            "less", self.iota(max_detections), self.expand_dims(self.cast(count, INT64), 1)
        )

        def padded(y: Tensor, *rest: int) -> Tensor:
            y = self.broadcast_to(y, (batch, max_detections, per_box, *rest))
            mask = self.reshape(valid, (batch, max_detections, *(1,) * (y.rank - 2)))
            y = self.formula(lambda keep, v: where(keep, v.cast(FLOAT32), 0), mask, self.dequantize(y))
            if not regular:
                y = self.pad(y, [(0, 0), (0, 0), (0, classes_per_detection - per_box), *[(0, 0)] * len(rest)])
            y = self.reshape(y, (batch, y.shape[1] * y.shape[2], *rest))
            return self.pad(y, [(0, 0), (0, total - y.shape[1]), *[(0, 0)] * len(rest)])

        corners = self.expand_dims(self.gather(boxes, chosen, 1, batch_dims=1), 2)
        return padded(corners, 4), padded(labels), padded(values), self.cast(count, FLOAT32)

    def _decode(self, encodings: Tensor, anchors: Tensor, scales: Sequence[float]) -> Tensor:
        """Boxes as (top, left, bottom, right)."""
        require(len(scales) == 4 and min(scales) > 0, f"expected 4 positive scales, got {scales}")
        shift, growth = self.split(
            self.div(self.slice_axis(encodings, 2, 0, 4), list(map(float, scales))), 2, 2
        )
        centre, size = self.split(anchors, [2, 2], -1)
        middle = self.elementwise(lambda d, c, s: d * s + c, shift, centre, size)
        half = self.elementwise(lambda g, s: g.math("exp") * 0.5 * s, growth, size)
        return self.concat([self.sub(middle, half), self.add(middle, half)], 2)

    def _best_class(
        self,
        boxes: Tensor,
        scores: Tensor,
        limit: int,
        per_box: int,
        thresholds: tuple[TensorLike, TensorLike],
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        chosen, _, count = self.nms(boxes, self.reduce("max", scores, 2), limit, *thresholds)
        values, labels = self.top_k(self.gather(scores, chosen, 1, batch_dims=1), per_box)
        return chosen, labels, values, count

    def _per_class(
        self,
        boxes: Tensor,
        scores: Tensor,
        limit: int,
        per_class: int,
        thresholds: tuple[TensorLike, TensorLike],
    ) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        by_class = self.transpose(scores, (0, 2, 1))
        indices, kept, counts = self.nms(self.expand_dims(boxes, 1), by_class, per_class, *thresholds)
        real = self.elementwise("less", self.iota(per_class, counts.dtype), self.expand_dims(counts, 2))
        flat = (scores.shape[0], scores.shape[2] * per_class)
        spare = [(0, 0), (0, dims.maximum(limit - flat[1], 0))]
        ranked = self.reshape(self.elementwise("where", real, kept, -math.inf), flat)
        values, places = self.top_k(self.pad(ranked, spare, value=-math.inf), limit)
        chosen = self.gather(self.pad(self.reshape(indices, flat), spare), places, 1, batch_dims=1)
        count = self.elementwise("minimum", self.reduce("sum", counts, 1), limit)
        return chosen, self.expand_dims(self.div(places, per_class), 2), self.expand_dims(values, 2), count
