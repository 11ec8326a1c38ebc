"""Small models written in ONNX's text form, and ONNX Runtime as the judge."""

from pathlib import Path

import numpy as np
import onnx.parser
import onnxruntime
from onnx import numpy_helper


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def model(text, opset=21, **weights):
    """`text` is a graph without its name, then any functions; `weights` become its initializers."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1, "local": 1]>'
    proto = onnx.parser.parse_model(f"{header} test {text}")
    proto.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items()
    )
    return proto


def session(source, optimize=False):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Without VNNI, its uint8 by int8 products saturate. This is the cure, and it takes `optimize`.
    options.add_session_config_entry("session.x64quantprecision", "1")
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(loadable(source), options)


def loadable(source):
    return source if isinstance(source, Path) else source.SerializeToString()


def expected(source, inputs, optimize=False):
    peer = session(source, optimize)
    return dict(zip((output.name for output in peer.get_outputs()), peer.run(None, inputs), strict=True))


def assert_close(got, wanted, tolerance=1e-4):
    """Floats are held to a share of the largest value, and all else to equality."""
    assert list(got) == list(wanted)
    for name, y in wanted.items():
        if y.dtype.kind == "f":
            limit = tolerance * float(np.abs(y[np.isfinite(y)]).max(initial=0))
            np.testing.assert_allclose(got[name], y, rtol=0, atol=limit, strict=True, err_msg=name)
        else:
            np.testing.assert_array_equal(got[name], y, strict=True, err_msg=name)


def assert_matches(runtime, backends, source, *calls, tolerance=1e-4):
    """One loaded model gives ONNX Runtime's results for each call's inputs."""
    loaded = runtime.load_blocking(loadable(source), backends=backends)
    for inputs in calls:
        assert_close(loaded.execute_blocking(inputs), expected(source, inputs), tolerance)
    return loaded
