"""ONNX's node suite, on the backends in AIO_ARMNN_SUITE_BACKENDS (by default CpuRef)."""

import re

import numpy as np
import pytest
from onnx import helper

import aio_armnn as ann
from aio_armnn import onnx_backend
from tests.onnx_format import oracle, suite

# The cases that run, but whose expected values cannot be matched.
UNMATCHED = {
    "test_logsoftmax_small_log_probability_.*_expanded.*": "the graph takes log(1 + tiny), which rounds to 0",
    "test_attention_4d_causal_fp16_expanded": "expects float16 rounding after every step; one unit apart",
    "test_dft_inverse(_opset19)?": "expects float32 sums of terms near 10 to cancel to within 1e-7",
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True": (
        "counts the overhang of a partial window as padding, which ONNX Runtime does not either"
    ),
}
RANDOM = "test_bernoulli.*"  # expects one particular draw; test_random.py checks the distribution
REFUSED = "bitcast_.*float|dequantizepacked|image_decoder"


@pytest.fixture(scope="module")
def outcomes(runtime):
    return [(case, *suite.outcome(case, runtime, suite.BACKENDS)) for case in suite.cases()]


def test_at_least_1800_cases_pass(outcomes):
    assert sum(verdict == "passed" and suite.in_scope(case) for case, verdict, _ in outcomes) >= 1800


def test_no_case_is_wrong_without_a_reason(outcomes):
    wrong = {case.name: details for case, verdict, details in outcomes if verdict == "wrong"}
    assert {
        name: why for name, why in wrong.items() if not re.fullmatch("|".join([*UNMATCHED, RANDOM]), name)
    } == {}


def test_unmatched_cases_are_still_near(runtime):
    for case in suite.cases():
        if re.fullmatch("|".join(UNMATCHED), case.name):
            (inputs, outputs), graph = case.data_sets[0], case.model.graph
            fed = dict(zip((value.name for value in graph.input), inputs, strict=True))
            peer = "averagepool" in case.name
            wanted = oracle.expected(case.model, fed) if peer else {graph.output[0].name: outputs[0]}
            got = onnx_backend.run_model(case.model, fed, runtime=runtime, backends=suite.BACKENDS)
            oracle.assert_close(got._asdict(), wanted, 1e-3 if got[0].dtype == np.float16 else 1e-4)


def test_only_the_known_cases_are_refused(outcomes):
    refused = {
        case.name: why for case, verdict, why in outcomes if verdict == "refused" and suite.in_scope(case)
    }
    assert {name: why for name, why in refused.items() if not re.search(REFUSED, name)} == {}


def test_an_input_that_decides_axes_may_change_between_calls(runtime):
    proto = oracle.model(
        "(float[2, 3] x, int64[1] axes) => (float[?] y) {y = ReduceSum<keepdims=0>(x, axes)}"
    )
    prepared, x = onnx_backend.prepare(proto, runtime=runtime), oracle.normal(2, 3)
    for axis in (0, 1, 0):
        np.testing.assert_allclose(prepared.run([x, np.array([axis])]).y, x.sum(axis), atol=1e-6)
    with pytest.raises(ann.InputError, match="axes"):
        prepared.run(x)
    with pytest.raises(ann.UnsupportedError, match="expected constant axes"):
        runtime.load_blocking(proto.SerializeToString())


def test_run_node_and_devices(runtime):
    node = helper.make_node("Sub", ["a", "b"], ["c"])
    assert onnx_backend.run_node(node, [np.int32([5, 7]), np.int32(2)], runtime=runtime)[0].tolist() == [3, 5]
    assert onnx_backend.supports_device("CPU")
    assert not onnx_backend.supports_device("CUDA")
