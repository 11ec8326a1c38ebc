"""Non-maximum suppression against ONNX Runtime, and worked examples of what it lacks."""

import math

import numpy as np
import pytest

from tests.layers.oracle import assert_close, normal, onnx_runtime, ours


@pytest.mark.parametrize("limit, overlap, least", [(5, 0.3, 0.0), (60, 0.1, -9.0), (4, 0.5, 9.0)])
def test_nms(limit, overlap, least):
    boxes, scores = normal(2, 40, 4), normal(2, 3, 40)
    indices, kept, counts = ours(
        lambda net, b, s: net.nms(b, s, limit, overlap, least), boxes[:, None], scores
    )
    rows = [(*group, index) for group in np.ndindex(2, 3) for index in indices[group][: counts[group]]]
    settings = np.array([limit]), np.float32([overlap]), np.float32([least])
    assert_close(
        np.array(rows, int).reshape(-1, 3), onnx_runtime("NonMaxSuppression", boxes, scores, *settings)
    )
    assert_close(kept, np.take_along_axis(scores, indices, 2) * (np.arange(limit) < counts[..., None]))


def test_soft_nms_lowers_the_scores_of_overlapping_boxes():
    boxes, scores = np.float32([[0, 0, 1, 2], [0, 0, 1, 1], [5, 5, 6, 6]]), np.float32([0.9, 0.8, 0.7])
    results = ours(lambda net, *a: net.nms(*a, 4, 0.9, sigma=0.5), boxes, scores)
    assert_close(results, [[0, 2, 1, 0], [0.9, 0.7, 0.8 * math.exp(-0.25), 0], 3])
    assert ours(lambda net, *a: net.nms(*a, 4, 0.5), boxes, scores)[2] == 3
    assert ours(lambda net, *a: net.nms(*a, 4, 0.5, inclusive_iou=True), boxes, scores)[2] == 2


FIRST, SHIFTED, FAR = [0, 0, 1, 1], [0, 0.1, 1, 1.1], [-0.5, 10, 1.5, 11]
NONE = [0, 0, 0, 0]


@pytest.mark.parametrize(
    "options, boxes, classes, scores, count",
    [
        ({}, [FIRST, FAR, NONE], [0, 1, 0], [0.9, 0.5, 0], 2),
        ({"regular": True}, [FIRST, SHIFTED, FAR], [0, 1, 1], [0.9, 0.8, 0.5], 3),
        ({"regular": True, "detections_per_class": 1}, [FIRST, SHIFTED, NONE], [0, 1, 0], [0.9, 0.8, 0], 2),
        (
            {"classes_per_detection": 2},
            [FIRST, FIRST, FAR, FAR, NONE, NONE],
            [0, 1, 1, 0, 0, 0],
            [0.9, 0.2, 0.5, 0.1, 0, 0],
            2,
        ),
    ],
)
def test_detection_post_process(options, boxes, classes, scores, count):
    anchors = np.float32([[0.5, 0.5, 1, 1], [0.5, 0.5, 1, 1], [0.5, 10.5, 1, 1]])
    encodings = np.float32([[[0, 0, 0, 0], [0, 1, 0, 0], [0, 0, 5 * math.log(2), 0]]])
    given = np.float32([[[1, 0.9, 0.2], [1, 0.6, 0.8], [1, 0.1, 0.5]]])  # the background comes first
    limits = {"max_detections": 3, "classes": 2, "score_threshold": 0.5, "iou_threshold": 0.5}

    def build(net, *inputs):
        return net.detection_post_process(*inputs, anchors, scales=(10, 10, 5, 5), **limits, **options)

    assert_close(ours(build, encodings, given), [[boxes], [classes], [scores], [count]])
