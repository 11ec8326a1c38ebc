"""ONNX Runtime's fused embedding and attention, in floats and as its quantizer writes them."""

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType, quantize_dynamic

from tests.onnx_format.oracle import assert_matches, model, normal

WEIGHTS = {"words": normal(9, 8), "places": normal(7, 8), "kinds": normal(2, 8), "g": normal(8)}
WEIGHTS |= {"w": normal(8, 24) / 3, "b": normal(24), "offset": normal(8, seed=1)}
EMBED = """e, lengths = com.microsoft.EmbedLayerNormalization<epsilon=1e-5>(
    ids, kind, words, places, kinds, g, offset, mask)"""


def sentences(batch, length):
    ids = np.random.default_rng(length).integers(0, 9, (batch, length), np.int32)
    mask = (np.arange(length) < length - np.arange(batch)[:, None]).astype(np.int32)
    return {"ids": ids, "kind": ids % 2, "mask": mask}


def bert(call):
    inputs = "int32[n, t] ids, int32[n, t] kind, int32[n, t] mask"
    return model(
        f"({inputs}) => (float[n, t, 8] y) {{ {EMBED} y = com.microsoft.Attention{call} }}", **WEIGHTS
    )


@pytest.mark.parametrize(
    "call",
    [
        "<num_heads=2>(e, w, b)",
        "<num_heads=2>(e, w, b, lengths)",
        "<num_heads=4, scale=0.3, mask_filter_value=-2.0>(e, w, b, mask)",
        "<num_heads=2, unidirectional=1>(e, w, b, mask)",
    ],
)
def test_floats(runtime, call):
    assert_matches(runtime, ["CpuAcc"], bert(call), sentences(3, 5), sentences(1, 7))


def test_past_keys_and_values(runtime):
    text = """(float[2, t, 8] x, float[2, 2, 2, p, 4] past, int32[2, t, all] mask) => (y, present) {
        y, present = com.microsoft.Attention<num_heads=2, unidirectional=1>(x, w, b, mask, past) }"""
    inputs = {
        "x": normal(2, 3, 8),
        "past": normal(2, 2, 2, 4, 4),
        "mask": (normal(2, 3, 7) > -1).astype("i4"),
    }
    assert_matches(runtime, ["CpuAcc"], model(text, **WEIGHTS), inputs)


def test_quantized(runtime, tmp_path):
    path, options = tmp_path / "quantized.onnx", {"DefaultTensorType": onnx.TensorProto.FLOAT}
    quantize_dynamic(
        bert("<num_heads=2>(e, w, b, lengths)"), path, weight_type=QuantType.QUInt8, extra_options=options
    )
    assert {"QAttention", "QEmbedLayerNormalization"} <= {node.op_type for node in onnx.load(path).graph.node}
    assert_matches(runtime, ["CpuAcc"], path, sentences(3, 5), sentences(1, 7))
