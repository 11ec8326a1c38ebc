"""What ONNX Runtime's quantizers write."""

from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from onnxruntime import quantization as tools

from aio_armnn.layers import Conv, MatMul
from aio_armnn.parsers import parse
from tests.onnx_format.oracle import assert_matches, expected, model, normal

IMAGE = "(float[n, 4, 6, 6] x) => (float[] y)"
WEIGHTS = {"k": normal(4, 4, 3, 3), "b": normal(4), "m": normal(5, 144), "c": normal(5), "v": normal(6, 3)}
WEIGHTS |= {"low": np.float32(-1), "high": np.float32(3), "scales": np.float32([1, 1, 2, 2])}
WEIGHTS |= {"mask": normal(4, 6, 6) > 0, "other": normal(4, 6, 6, seed=1), "gain": normal(6)}
BODIES = {
    "conv": "y = Conv<pads=[1, 1, 1, 1]>(x, k, b)",
    "conv, relu": "a = Conv(x, k, b) y = Relu(a)",
    "conv, clip": "a = Conv(x, k) y = Clip(a, low, high)",
    "transposed conv": "y = ConvTranspose<strides=[2, 2]>(x, k, b)",
    "gemm": "a = Flatten(x) y = Gemm<transB=1>(a, m, c)",
    "matmul": "y = MatMul(x, v)",
    "add": "y = Add(x, other)",
    "mul": "y = Mul(x, x)",
    "div": "a = Sigmoid(x) y = Div(x, a)",
    "layer norm": "y = LayerNormalization(x, gain, gain)",
    "instance norm": "y = InstanceNormalization(x, b, b)",
    "sigmoid": "y = Sigmoid(x)",
    "leaky relu": "y = LeakyRelu<alpha=0.2>(x)",
    "softmax": "y = Softmax<axis=1>(x)",
    "average": "y = AveragePool<kernel_shape=[3, 3], pads=[1, 1, 1, 1], count_include_pad=1>(x)",
    "global average": "a = Sigmoid(x) y = GlobalAveragePool(a)",
    "concat": "a = Sigmoid(x) y = Concat<axis=1>(x, a)",
    "where": "y = Where(mask, x, other)",
    "resize": 'a = Sigmoid(x) y = Resize<mode="linear">(a, , scales)',
    "max pool": "a = Sigmoid(x) y = MaxPool<kernel_shape=[2, 2]>(a)",
}
INPUTS = {"x": normal(3, 4, 6, 6)}
UINT8 = tools.QuantType.QUInt8
SPELLINGS = {
    "QDQ int8": {"quant_format": tools.QuantFormat.QDQ, "per_channel": True},
    "QDQ symmetric": {"quant_format": tools.QuantFormat.QDQ, "symmetric": True},
    "QLinear uint8": {
        "quant_format": tools.QuantFormat.QOperator,
        "activation_type": UINT8,
        "weight_type": UINT8,
    },
}
ONLY_QDQ = "transposed conv", "div", "layer norm", "instance norm"
CASES = [(name, way) for name in BODIES for way in SPELLINGS if name not in ONLY_QDQ or "QDQ" in way]


def quantized(folder, body, symmetric=False, **options):
    proto = model(f"{IMAGE} {{ {body} }}", **WEIGHTS)
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    onnx.save(proto, folder / "float.onnx")
    samples = iter([INPUTS])
    reader = SimpleNamespace(get_next=lambda: next(samples, None))
    options["op_types_to_quantize"] = [node.op_type for node in proto.graph.node]
    options["extra_options"] = {"ActivationSymmetric": symmetric, "ForceQuantizeNoInputCheck": True}
    tools.quantize_static(folder / "float.onnx", folder / "quantized.onnx", reader, **options)
    return folder / "quantized.onnx"


@pytest.mark.parametrize(("name", "spelling"), CASES)
@pytest.mark.parametrize("backend", ["CpuRef", "CpuAcc", "GpuFsa"], indirect=True)  # PoCL builds slowly
def test_within_one_step(runtime, backend, tmp_path, name, spelling):
    path = quantized(tmp_path, BODIES[name], **SPELLINGS[spelling])
    graph = onnx.load(path).graph
    scale = next(node.input[1] for node in reversed(graph.node) if node.op_type == "DequantizeLinear")
    (step,) = (onnx.numpy_helper.to_array(weight) for weight in graph.initializer if weight.name == scale)
    got = runtime.load_blocking(path, backends=[backend, "CpuRef"]).execute_blocking(INPUTS)["y"]
    assert np.rint(np.abs(got - expected(path, INPUTS)["y"]) / step).max() <= 1


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", ["conv", "conv, relu", "conv, clip", "gemm", "matmul"])
def test_dense_layers_go_from_integers_to_integers(tmp_path, name, spelling):
    network = parse(quantized(tmp_path, BODIES[name], **SPELLINGS[spelling]).read_bytes())
    (layer,) = (layer for layer in network.layers if isinstance(layer.parts.op, Conv | MatMul))
    assert [x.dtype.itemsize for x in (*layer.inputs[:2], layer.output)] == [1, 1, 1]


def test_a_bias_with_a_scale_of_its_own(runtime):
    body = """a = DequantizeLinear(x, s) w = DequantizeLinear(k, s) c = DequantizeLinear(b, t)
        y = Gemm(a, w, c)"""
    weights = {
        "k": np.int8([[1, -2], [3, 4]]),
        "b": np.int32([100, -7]),
        "s": np.float32(0.5),
        "t": np.float32(0.01),
    }
    proto = model(f"(int8[1, 2] x) => (y) {{ {body} }}", **weights)
    assert_matches(runtime, ["CpuRef"], proto, {"x": np.int8([[5, -6]])})


def test_four_bits_saturate_as_four_bits(runtime):
    proto = model(
        "(float[4] x) => (y) { q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z) }", s=np.float32(1)
    )
    proto.graph.initializer.append(onnx.helper.make_tensor("z", onnx.TensorProto.INT4, [], [1]))
    assert_matches(runtime, ["CpuRef"], proto, {"x": np.float32([-50, -2, 3, 50])})


@pytest.mark.parametrize(
    "body",
    [
        "y = MatMul(x, v)",
        "y = Conv<pads=[1, 1, 1, 1]>(x, k, b)",
        "t = ReduceMax<keepdims=0>(x, axis) y = LSTM<hidden_size=3>(t, w, r)",
    ],
)
def test_dynamic_quantization_is_as_near_the_float_result_as_the_peer(runtime, backend, tmp_path, body):
    proto = model(
        f"(float[n, 4, 6, 6] x) => (y) {{ {body} }}",
        **WEIGHTS,
        axis=[1],
        w=normal(1, 12, 6),
        r=normal(1, 12, 3),
    )
    onnx.save(onnx.shape_inference.infer_shapes(proto), source := tmp_path / "float.onnx")
    tools.quantize_dynamic(source, path := tmp_path / "quantized.onnx", weight_type=UINT8)
    truth, peer = (expected(file, INPUTS)["y"] for file in (source, path))
    got = runtime.load_blocking(path, backends=[backend, "CpuRef"]).execute_blocking(INPUTS)["y"]
    assert np.abs(got - truth).mean() <= 1.5 * np.abs(peer - truth).mean()


@pytest.mark.parametrize(
    "call",
    [
        "MatMulNBits<K=40, N=3, block_size=16>(x, packed, scales)",
        "MatMulNBits<K=40, N=3, block_size=16>(x, packed, scales, zeros)",
        "DynamicQuantizeMatMul(x, k, columns, , columns)",
        "Gelu(x)",
    ],
)
def test_microsofts_float_operators(runtime, call):
    random = np.random.default_rng(0)
    packed, zeros, k = (random.integers(0, 256, shape, np.uint8) for shape in ((3, 3, 8), (3, 2), (40, 3)))
    weights = {"packed": packed, "zeros": zeros, "k": k, "scales": normal(3, 3), "columns": normal(3)}
    proto = model(f"(float[n, 40] x) => (y) {{ y = com.microsoft.{call} }}", **weights)
    assert_matches(runtime, ["CpuRef"], proto, {"x": normal(2, 40)})
