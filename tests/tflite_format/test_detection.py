"""Box suppression against LiteRT."""

import numpy as np
import pytest

from tests.tflite_format.cases import case, f32, i32
from tests.tflite_format.files import T, const, fed, given

corners = np.random.default_rng(0).uniform(0, 1, (30, 2))
boxes, scores = fed(np.hstack([corners, corners + 0.5]), "float32"), f32(30, bounds=(0, 1))
halves = fed([[0, 0, 2, 2], [0, 0, 1, 2], [2, 3, 0, 5]], "float32")  # the first two overlap by exactly 0.5


def reals(*values):
    return [given(value, "float32") for value in values]


def post_process(encodings, classes, anchors, **options):
    custom = {"max_detections": 5, "max_classes_per_detection": 1, "num_classes": 3, **options}
    custom |= {"nms_score_threshold": 0.3, "nms_iou_threshold": 0.4}
    custom |= {"y_scale": 10.0, "x_scale": 9.0, "h_scale": 5.0, "w_scale": 4.0}
    return case(
        "TFLite_Detection_PostProcess", encodings, classes, anchors, out=[f32] * 4, custom=custom, calls=3
    )


share = f32.but(bounds=(0.1, 1))
byte = T("uint8", scale=1 / 256, bounds=(20, 255))

CASES = [
    *(
        case("NON_MAX_SUPPRESSION_V4", boxes, scores, n, *reals(0.3, 0.2), out=[i32, i32])
        for n in (4, 40, fed(9))
    ),
    case("NON_MAX_SUPPRESSION_V4", halves, fed([3, 2, 1], "float32"), 3, *reals(0.5, 0), out=[i32, i32]),
    *(
        case("NON_MAX_SUPPRESSION_V5", boxes, scores, 25, *reals(0.6, 0.2, s), out=[i32, f32, i32])
        for s in (0, 0.5)
    ),
    *(post_process(f32(1, 40, 4), share(1, 40, n), const(share(40, 4))) for n in (3, 4)),
    post_process(f32(1, 40, 6), share(1, 40, 4), const(share(40, 4))),
    post_process(
        f32(1, 40, 4), share(1, 40, 4), const(share(40, 4)), use_regular_nms=True, detections_per_class=2
    ),
    post_process(T("uint8", (1, 40, 4), 0.03, 128), byte(1, 40, 4), const(byte(40, 4))),
]


@pytest.mark.parametrize("run", CASES)
def test_detection_matches_litert(run, default):
    run(default)
