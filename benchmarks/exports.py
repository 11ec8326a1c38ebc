"""Larger ONNX models for benchmarks and tests, made from weights on Hugging Face. Each gives a path."""

import itertools
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download
from onnx import TensorProto, helper, numpy_helper
from platformdirs import user_cache_path
from safetensors.numpy import load_file


def minilm() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm_quantized() -> Path:
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"))


def resnet18() -> Path:
    return _resnet("resnet18.a1_in1k")


def resnet50() -> Path:
    return _resnet("resnet50.a1_in1k")


def _resnet(name: str) -> Path:
    """From `input` (batch, 3, 224, 224) to `logits` (batch, 1000), with batch normalisation unfolded."""
    path = user_cache_path("aio_armnn_exports", ensure_exists=True) / f"{name}.onnx"
    if not path.exists():
        writer = _ResNetWriter(load_file(hf_hub_download(f"timm/{name}", "model.safetensors")))
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(writer.model(name))
        Path(file.name).replace(path)
    return path


class _ResNetWriter:
    """The names and shapes of timm's weights say what the network is."""

    def __init__(self, weights: dict) -> None:
        self.weights = weights
        self.nodes = []

    def node(self, operator: str, name: str, *inputs: str, **attributes) -> str:
        self.nodes.append(helper.make_node(operator, inputs, [name], name, **attributes))
        return name

    def relu(self, x: str) -> str:
        return self.node("Relu", f"{x}.relu", x)

    def conv_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        size = self.weights[f"{conv}.weight"].shape[-1]
        window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [size // 2] * 4}
        x = self.node("Conv", conv, x, f"{conv}.weight", **window)
        statistics = [f"{norm}.{part}" for part in ("weight", "bias", "running_mean", "running_var")]
        return self.node("BatchNormalization", norm, x, *statistics)

    def block(self, x: str, name: str, stride: int) -> str:
        strides = (1, stride, 1) if f"{name}.conv3.weight" in self.weights else (stride, 1)
        y = x
        for number, step in enumerate(strides, 1):
            y = self.conv_norm(y, f"{name}.conv{number}", f"{name}.bn{number}", step)
            y = self.relu(y) if number < len(strides) else y
        if f"{name}.downsample.0.weight" in self.weights:
            x = self.conv_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.relu(self.node("Add", f"{name}.add", y, x))

    def model(self, title: str) -> bytes:
        x = self.relu(self.conv_norm("input", "conv1", "bn1", 2))
        x = self.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        for stage in range(1, 5):
            for index in itertools.count():
                if f"layer{stage}.{index}.conv1.weight" not in self.weights:
                    break
                x = self.block(x, f"layer{stage}.{index}", 2 if stage > 1 and index == 0 else 1)
        x = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        self.node("Gemm", "logits", x, "fc.weight", "fc.bias", transB=1)
        used = {name for node in self.nodes for name in node.input}
        graph = helper.make_graph(
            self.nodes,
            title,
            [helper.make_tensor_value_info("input", TensorProto.FLOAT, ["batch", 3, 224, 224])],
            [helper.make_tensor_value_info("logits", TensorProto.FLOAT, ["batch", 1000])],
            [numpy_helper.from_array(array, name) for name, array in self.weights.items() if name in used],
        )
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
        return model.SerializeToString()
