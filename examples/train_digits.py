"""Train the CNN of digits.py in NumPy, and write it to digits.onnx.

The pictures and their labels come with scikit-learn. They are the test set of E. Alpaydin and C. Kaynak's
"Optical Recognition of Handwritten Digits", from the UCI Machine Learning Repository.
"""

import numpy as np
import onnx
from digits import MODEL, samples
from numpy.lib.stride_tricks import sliding_window_view
from onnx import TensorProto, helper, numpy_helper

SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
STRIDES = {"conv1": 1, "conv2": 2}
EPOCHS, BATCH, RATE, MOMENTUM = 40, 32, 0.05, 0.9

Parameters = dict[str, np.ndarray]


def windows(x: np.ndarray, stride: int) -> np.ndarray:
    """(batch, channels, rows, columns, 3, 3): what each output pixel sees."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (3, 3), (2, 3))[:, :, ::stride, ::stride]


def contract(formula: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum(formula, a, b, optimize=True)


def gradients(parameters: Parameters, x: np.ndarray, digits: np.ndarray) -> Parameters:
    """Of the mean cross-entropy."""
    seen = {}
    for name, stride in STRIDES.items():
        y = contract("nchwij,ocij->nohw", windows(x, stride), parameters[name])
        y = np.maximum(y + parameters[f"{name}.bias"][:, None, None], 0)
        seen[name], x = (x, y), y
    features = x.reshape(len(x), -1)
    scores = features @ parameters["dense"].T + parameters["dense.bias"]
    odds = np.exp(scores - scores.max(1, keepdims=True))

    slope = (odds / odds.sum(1, keepdims=True) - np.eye(10)[digits]) / len(digits)
    result = {"dense": slope.T @ features, "dense.bias": slope.sum(0)}
    slope = (slope @ parameters["dense"]).reshape(x.shape)
    for name, stride in reversed(STRIDES.items()):
        x, y = seen[name]
        slope = slope * (y > 0)
        result[name] = contract("nchwij,nohw->ocij", windows(x, stride), slope)
        result[f"{name}.bias"] = slope.sum((0, 2, 3))
        spread = np.zeros((*slope.shape[:2], *x.shape[2:]))
        spread[:, :, ::stride, ::stride] = slope
        slope = contract("nohwij,ocij->nchw", windows(spread, 1), parameters[name][:, :, ::-1, ::-1])
    return result


def train() -> Parameters:
    rng = np.random.default_rng(0)
    pictures, digits = samples(held_out=False)
    parameters = {name: rng.normal(0, np.sqrt(2 / np.prod(s[1:])), s) for name, s in SHAPES.items()}
    parameters |= {f"{name}.bias": np.zeros(shape[0]) for name, shape in SHAPES.items()}
    speeds = dict.fromkeys(parameters, 0.0)
    for epoch in range(EPOCHS):
        for batch in np.array_split(rng.permutation(len(digits)), len(digits) // BATCH):
            noisy = pictures[batch] + rng.normal(0, 0.1, pictures[batch].shape)
            for name, gradient in gradients(parameters, noisy, digits[batch]).items():
                speeds[name] = MOMENTUM * speeds[name] + gradient
                parameters[name] -= RATE * (1 - epoch / EPOCHS) * speeds[name]
    return parameters


def export(parameters: Parameters) -> onnx.ModelProto:
    nodes, x = [], "picture"
    for name, stride in STRIDES.items():
        inputs, window = [x, name, f"{name}.bias"], {"pads": [1] * 4, "strides": [stride] * 2}
        nodes.append(helper.make_node("Conv", inputs, [f"{name}.sum"], name, **window))
        nodes.append(helper.make_node("Relu", [f"{name}.sum"], [x := f"{name}.relu"], x))
    nodes.append(helper.make_node("Flatten", [x], ["features"], "flatten"))
    nodes.append(helper.make_node("Gemm", ["features", "dense", "dense.bias"], ["scores"], "dense", transB=1))
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("picture", TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in parameters.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


if __name__ == "__main__":
    onnx.save(export(train()), MODEL)
