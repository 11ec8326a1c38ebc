"""Choosing among overlapping boxes."""

from collections.abc import Sequence

from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.parsers.tflite.node import Converter, Node

_SCALES = "y_scale", "x_scale", "h_scale", "w_scale"
_REQUIRED = {"max_detections", "num_classes", "nms_score_threshold", "nms_iou_threshold", *_SCALES}


def _suppress(node: Node, sigma: Tensor | float) -> Sequence[Tensor]:
    return node.net.nms(node[0], node[1], node.sizes(2)[0], node[3], node[4], sigma=sigma, inclusive_iou=True)


def post_process(node: Node) -> Sequence[Tensor]:
    options = node.operator.custom_options()
    require(set(options) >= _REQUIRED, f"its options lack {sorted(_REQUIRED - set(options))}")
    return node.net.detection_post_process(
        node[0],
        node[1],
        node[2],
        max_detections=int(options["max_detections"]),
        classes=int(options["num_classes"]),
        score_threshold=float(options["nms_score_threshold"]),
        iou_threshold=float(options["nms_iou_threshold"]),
        scales=tuple(float(options[name]) for name in _SCALES),
        classes_per_detection=int(options.get("max_classes_per_detection", 1)),
        detections_per_class=int(options.get("detections_per_class", 100)),
        regular=bool(options.get("use_regular_nms", False)),
    )


CONVERTERS: dict[str, Converter] = {
    "NON_MAX_SUPPRESSION_V4": lambda node: _suppress(node, 0.0)[::2],  # without the scores
    "NON_MAX_SUPPRESSION_V5": lambda node: _suppress(node, node[5]),
    "custom TFLite_Detection_PostProcess": post_process,
}
