"""The other runtimes, each at its best settings.

A peer takes a file, arrays in the order of its inputs, and a number of threads. It gives a function that
runs the model on those arrays and returns outputs that the caller owns, as `execute_blocking` does.
"""

from collections.abc import Callable, Sequence
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter

Runner = Callable[[], Sequence[np.ndarray]]
Peer = Callable[[Path, Sequence[np.ndarray], int], Runner]


def litert(path: Path, arrays: Sequence[np.ndarray], threads: int) -> Runner:
    interpreter = Interpreter(str(path), num_threads=threads)  # with XNNPACK, its default
    feeds = list(zip((x["index"] for x in interpreter.get_input_details()), arrays, strict=True))
    for index, array in feeds:
        interpreter.resize_tensor_input(index, array.shape)
    interpreter.allocate_tensors()
    outputs = [x["index"] for x in interpreter.get_output_details()]

    def run() -> list[np.ndarray]:
        for index, array in feeds:
            interpreter.set_tensor(index, array)
        interpreter.invoke()
        return [interpreter.get_tensor(index) for index in outputs]

    return run


def onnx_runtime(path: Path, arrays: Sequence[np.ndarray], threads: int) -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.inter_op_num_threads = threads, 1
    options.log_severity_level = 3
    inputs = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"]).get_inputs()
    for x, array in zip(inputs, arrays, strict=True):  # it optimizes further when it knows the sizes
        for dim, size in zip(x.shape, array.shape, strict=True):
            if isinstance(dim, str):
                options.add_free_dimension_override_by_name(dim, size)
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    feeds = {x.name: array for x, array in zip(inputs, arrays, strict=True)}
    outputs = [x.name for x in session.get_outputs()]
    return lambda: session.run(outputs, feeds)


def open_vino(path: Path, arrays: Sequence[np.ndarray], threads: int, precision: str = "f32") -> Runner:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({number: openvino.PartialShape(array.shape) for number, array in enumerate(arrays)})
    settings = {
        "INFERENCE_PRECISION_HINT": precision,  # otherwise it uses bfloat16 where it can
        "PERFORMANCE_HINT": "LATENCY",
        "INFERENCE_NUM_THREADS": threads,
        "ENABLE_HYPER_THREADING": True,  # otherwise it may use fewer threads than it is given
        "ENABLE_CPU_PINNING": False,  # otherwise a pool's interpreters all share the first core
    }
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    # Going through its own tensors is quicker than passing arrays to `infer`.
    feeds = list(zip((tensor.data for tensor in request.input_tensors), arrays, strict=True))

    def run() -> Sequence[np.ndarray]:
        for target, array in feeds:
            target[...] = array
        return request.infer().to_tuple()

    return run


def peers_for(path: Path) -> dict[str, Peer]:
    """The format's own runtime comes first: it is the oracle."""
    with path.open("rb") as file:
        peers = {"LiteRT": litert} if file.read(8)[4:] == b"TFL3" else {"ORT": onnx_runtime}
    if find_spec("openvino_telemetry"):
        raise SystemExit("OpenVINO would report its use: pip uninstall openvino-telemetry")
    return peers | ({"OpenVINO": open_vino} if find_spec("openvino") else {})
