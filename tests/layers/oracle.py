"""One ONNX node in ONNX Runtime, and a few layers in the reference, on the same arrays."""

import numpy as np
import onnxruntime
from onnx import helper

from aio_armnn import Network
from aio_armnn.graph import Tensor
from tests.layers.sketch import reference


def normal(*shape):
    """Seeded by the shape, so that it does not matter which tests run."""
    return np.random.default_rng(shape).standard_normal(shape).astype(np.float32)


def integers(low, high, *shape, dtype=np.int64):
    return np.random.default_rng(shape).integers(low, high, shape).astype(dtype)


def onnx_runtime(op, *arrays, outputs=1, opset=21, **attributes):
    """The node's outputs. `None` leaves an input out."""
    names = ["" if array is None else f"x{i}" for i, array in enumerate(arrays)]
    feeds = {name: np.asarray(array) for name, array in zip(names, arrays, strict=True) if name}
    results = [f"y{i}" for i in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(n, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for n, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    values = onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feeds)
    return values[0] if outputs == 1 else values


def ours(build, *arrays):
    """What `build(net, *inputs)` gives. The arrays are inputs, so nothing is computed while building."""
    net = Network()
    feeds = {f"x{i}": np.asarray(array) for i, array in enumerate(arrays)}
    results = build(net, *(net.input(name, x.shape, x.dtype) for name, x in feeds.items()))
    for slot, tensor in enumerate([results] if isinstance(results, Tensor) else results):
        net.output(f"y{slot}", tensor)
    values = list(reference(net, feeds).values())
    return values[0] if isinstance(results, Tensor) else values


def first(x):
    """With the channels moved from last to ONNX's place."""
    return np.moveaxis(x, -1, 1)


def last(x):
    return np.moveaxis(x, 1, -1)


def assert_close(actual, expected):
    if isinstance(actual, list):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair)
        return
    expected = np.asarray(expected)
    assert actual.shape == expected.shape
    if actual.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5)
    else:
        np.testing.assert_array_equal(actual, expected)
