"""Each of Arm NN's layer types, with expressions that build it and its options on a `Network`.

An example is Python source. It may use `net`, `Gate`, `Quantization`, `Halve` and the names in `OPERANDS`.
"""

import re
from dataclasses import dataclass
from typing import NamedTuple

from aio_armnn import Quantization
from aio_armnn.layers import Op
from aio_armnn.network import Gate
from tests.layers.sketch import Case

FLOATS = ("float32", "float16")
TYPES = (*FLOATS, "int8", "uint8", "int16")


class Form(NamedTuple):
    examples: tuple[str, ...]
    note: str
    types: tuple[str, ...]  # those that the operands are built in


def form(*examples, note="", types=TYPES):
    return Form(examples, note, types)


def options(template, values):
    return [template.format(value) for value in values.split()]


@dataclass(frozen=True)
class Halve(Op):
    """A user's own layer kind."""

    def infer(self, *inputs):
        return inputs

    def compute(self, *inputs):
        return ((inputs[0] / 2).astype(inputs[0].dtype),)


def _integer_gate(s, dtype="int8", zero=0, **fields):
    weights = (s.quantize(s.normal(3, 3) / 2, Quantization(0.01, zero), dtype) for _ in range(2))
    return Gate(*weights, s.normal(3), **fields)


OPERANDS = {
    "x": lambda s: s.x(1, 4, 6, 4),
    "y": lambda s: s.x(1, 4, 6, 4),
    "volume": lambda s: s.x(1, 4, 4, 4, 2),
    "matrices": lambda s: s.x(2, 3, 3),
    "sequence": lambda s: s.x(5, 2, 3),
    "frame": lambda s: s.x(1, 2, 3),
    "state": lambda s: s.x(2, 3),
    "flag": lambda s: s.fed(True),
    "flags": lambda s: s.ints(0, 2, 6, dtype=bool),
    "other_flags": lambda s: s.ints(0, 2, 6, dtype=bool),
    "indices": lambda s: s.ints(0, 2, 4, 2),
    "updates": lambda s: s.x(4, 3),
    "half": lambda s: s.fed(s.normal(6), "float16"),
    "q": lambda s: s.quantize(s.x(6), Quantization(0.02, 3)),
    "vector": lambda s: s.normal(4),
    "matrix": lambda s: s.weights(3, 4),
    "kernel": lambda s: s.weights(4, 3, 3, 4),
    "depthwise_kernel": lambda s: s.weights(8, 3, 3, 1),
    "kernel_3d": lambda s: s.weights(3, 2, 2, 2, 2),
    "encodings": lambda s: s.x(1, 9, 4),
    "scores": lambda s: s.x(1, 9, 3),
    "anchors": lambda s: s.rng.random((9, 4)),
    "projection": lambda s: s.normal(3, 3),
    "gates": lambda s: [s.gate(3, 3) for _ in range(4)],
    "full_gates": lambda s: [s.gate(3, 3, 3, "peephole", "norm") for _ in range(4)],
    "int8_gates": lambda s: [_integer_gate(s, norm=s.normal(3), scale=2**-10) for _ in range(4)],
    "uint8_gates": lambda s: [_integer_gate(s, "uint8", 128) for _ in range(4)],
    "int8_frame": lambda s: s.quantize(s.x(1, 2, 3), Quantization(2**-7)),
    "int8_state": lambda s: s.quantize(s.x(2, 3), Quantization(2**-7)),
    "uint8_frame": lambda s: s.quantize(s.x(1, 2, 3), Quantization(2**-7, 128), "uint8"),
    "uint8_state": lambda s: s.quantize(s.x(2, 3), Quantization(2**-7, 128), "uint8"),
    "int16_state": lambda s: s.quantize(s.x(2, 3), Quantization(2**-11), "int16"),
}

_UNARY, _BINARY = 'net.elementwise("{}", x)', 'net.elementwise("{}", x, y)'
_BY_THE_RUNTIME = "No layer to build: the runtime does this by itself"
_DETECT = (
    "net.detection_post_process(encodings, scores, anchors, max_detections=3, classes=2,"
    " score_threshold=0.1, iou_threshold=0.5, scales=(10, 10, 5, 5), regular={})"
)

LAYERS = {
    "Activation": form(
        *options(_UNARY, "sigmoid tanh relu softplus abs sqrt square hard_swish gelu"),
        'net.elementwise("linear", x, a=2, b=1)',
        'net.elementwise("clip", x, low=-1, high=1)',
        'net.elementwise("leaky_relu", x, alpha=0.1)',
        'net.elementwise("elu", x, alpha=0.5)',
        note="SoftReLu is softplus, and BoundedReLu is clip.",
    ),
    "Addition": form("net.add(x, y)"),
    "ArgMinMax": form(*options('net.arg_reduce("{}", x, axis=-1, dtype="int32")', "max min")),
    "BatchMatMul": form("net.matmul(matrices, net.transpose(matrices, (0, 2, 1)))"),
    "BatchNormalization": form(
        "net.batch_norm(x, mean=vector, variance=vector**2, scale=vector, offset=vector)"
    ),
    "BatchToSpaceNd": form("net.batch_to_space(matrices, block=[2], crops=[(0, 1)])"),
    "BroadcastTo": form("net.broadcast_to(x, (3, 4, 6, 4))"),
    "Cast": form(*options('net.cast(x, "{}")', "int32 int64 bool")),
    "ChannelShuffle": form("net.channel_shuffle(x, groups=2, axis=3)"),
    "Comparison": form(*options(_BINARY, "equal not_equal less less_equal greater greater_equal")),
    "Concat": form("net.concat([x, y], axis=3)"),
    "Constant": form('net.constant([1, 2], "int16", Quantization(0.5))'),
    "ConvertFp16ToFp32": form('net.cast(half, "float32")'),
    "ConvertFp32ToFp16": form('net.cast(x, "float16")'),
    "Convolution2d": form('net.conv(x, kernel, vector, strides=2, dilations=1, padding="same")'),
    "Convolution3d": form("net.conv(volume, kernel_3d)"),
    "Debug": form("x", note="Make any tensor an output, or register a debug callback on a workload."),
    "DepthToSpace": form("net.depth_to_space(x, block=2)"),
    "DepthwiseConvolution2d": form("net.conv(x, depthwise_kernel, groups=4)"),
    "Dequantize": form("net.dequantize(q)"),
    "DetectionPostProcess": form(*options(_DETECT, "False True")),
    "Division": form("net.div(x, y)"),
    "ElementwiseBinary": form(
        *options(_BINARY, "add div maximum minimum mul sub squared_difference pow floor_div")
    ),
    "ElementwiseUnary": form(
        *options(_UNARY, "abs exp sqrt rsqrt neg log sin ceil"), 'net.elementwise("not", flags)'
    ),
    "FakeQuantization": form("net.fake_quantize(x, low=-1, high=1)"),
    "Fill": form("net.fill(x.shape, 1.5)"),
    "Floor": form(_UNARY.format("floor")),
    "FullyConnected": form("net.fully_connected(x, matrix)"),
    "Fused": form(
        "net.elementwise(lambda a, b: a * b + 1, x, y)", note="The optimizer also fuses by itself."
    ),
    "Gather": form("net.gather(x, indices, axis=1)"),
    "GatherNd": form("net.gather_nd(matrices, indices)"),
    "Input": form("x", note="`x = net.input(name, shape, dtype)`."),
    "InstanceNormalization": form("net.instance_norm(x, scale=2.0, offset=0.5)"),
    "L2Normalization": form("net.l2_normalize(x, axis=-1)"),
    "LogicalBinary": form(*options('net.elementwise("{}", flags, other_flags)', "and or")),
    "LogSoftmax": form("net.log_softmax(x, axis=-1, beta=2.0)"),
    "Lstm": form(
        "net.lstm(frame, *gates, hidden=state, cell=state)",
        "net.lstm(frame, None, *full_gates[1:], projection=projection, cell_clip=3, projection_clip=1)",
        note="A sequence of one step. `None` couples the input gate; `Gate` holds peephole and norm weights.",
        types=FLOATS,
    ),
    "Map": form("x", note=f"{_BY_THE_RUNTIME}, with `TensorHandle.map`."),
    "Maximum": form(_BINARY.format("maximum")),
    "Mean": form('net.reduce("mean", x, axes=(1, 2), keepdims=True)'),
    "MemCopy": form("x", note=f"{_BY_THE_RUNTIME}, between backends whose memories differ."),
    "MemImport": form(
        "x", note=f"{_BY_THE_RUNTIME}: backends that share a memory pass tensors with no copy."
    ),
    "Merge": form(
        "net.cond(flag, lambda: [x], lambda: [net.reverse(x, 1)])",
        note="`cond` is Switch and Merge together.",
    ),
    "Minimum": form(_BINARY.format("minimum")),
    "Multiplication": form("net.mul(x, y)"),
    "Normalization": form(
        *options('net.local_response_norm(x, 3, alpha=0.1, across="{}")', "channels space")
    ),
    "Output": form("x", note="`net.output(name, x)`."),
    "Pad": form(*options('net.pad(state, [(1, 0), (2, 1)], "{}")', "constant reflect symmetric")),
    "Permute": form("net.permute(x, (0, 2, 3, 1))"),
    "Pooling2d": form(
        *options('net.pool("{}", x, size=2)', "max mean l2"),
        'net.pool("mean", x, size=3, strides=2, padding=1, count_padding=True, ceil=True)',
    ),
    "Pooling3d": form(*options('net.pool("{}", volume, size=2)', "max mean l2")),
    "PreCompiled": form("x", note=f"{_BY_THE_RUNTIME}: each run of a backend's layers is one workload."),
    "Prelu": form("net.prelu(x, alpha=vector)"),
    "QLstm": form("net.lstm(int8_frame, *int8_gates, hidden=int8_state, cell=int16_state)"),
    "Quantize": form(*options('net.quantize(x, Quantization(0.02), "{}")', "uint8 int8 int16")),
    "QuantizedLstm": form("net.lstm(uint8_frame, *uint8_gates, hidden=uint8_state, cell=int16_state)"),
    "Rank": form("net.rank(x)", note="0 for a scalar, where Arm NN gives 1."),
    "Reduce": form(*options('net.reduce("{}", x, axes=1)', "sum max mean min prod")),
    "Reshape": form("net.reshape(x, (-1, 8))"),
    "Resize": form(
        *options('net.resize(x, (7, 9), "linear", coordinates="{}")', "asymmetric align_corners half_pixel"),
        'net.resize(x, (7, 9), "nearest", coordinates="asymmetric", nearest="floor")',
        *options('net.resize(x, (7, 9), "nearest", coordinates="{}")', "align_corners half_pixel"),
    ),
    "ReverseV2": form("net.reverse(x, axes=(1, 2))"),
    "ScatterNd": form(
        *options('net.scatter_nd(matrices, indices, updates, "{}")', "update add sub max min mul")
    ),
    "Shape": form("net.sizes(x.shape)"),
    "Slice": form("net.slice_axis(x, axis=2, start=1, count=3)"),
    "Softmax": form("net.softmax(x, axis=-1, beta=2.0)"),
    "SpaceToBatchNd": form("net.space_to_batch(x, block=(2, 4), padding=[(0, 0), (1, 1)])"),
    "SpaceToDepth": form("net.space_to_depth(x, block=2)"),
    "Splitter": form("net.split(x, (1, 3), axis=3)"),
    "Stack": form("net.stack([x, y], axis=1)"),
    "StandIn": form("net.apply(Halve(), x)", note="Subclass `Op`: CpuRef runs any kind's `compute`."),
    "StridedSlice": form("net.slice(x, slice(None), slice(3, 0, -2))"),
    "Subtraction": form("net.sub(x, y)"),
    "Switch": form("net.cond(flag, lambda: [net.relu(x)], lambda: [net.add(x, y)])"),
    "Tile": form("net.tile(state, (2, 3))"),
    "Transpose": form("net.transpose(x, (0, 2, 3, 1))"),
    "TransposeConvolution2d": form('net.conv_transpose(x, kernel, vector, strides=2, padding="same")'),
    "UnidirectionalSequenceLstm": form(
        "net.lstm(sequence, *gates)", note="Time comes first. For integers, see QLstm.", types=FLOATS
    ),
    "Unmap": form("x", note=f"{_BY_THE_RUNTIME}, with `TensorHandle.unmap`."),
}


def case(layer, kind="float32"):
    """One network with all the examples of a layer type."""

    def build(s):
        results = []
        for source in LAYERS[layer].examples:
            code = compile(source, layer, "eval")
            operands = {name: make(s) for name, make in OPERANDS.items() if re.search(rf"\b{name}\b", source)}
            result = eval(
                code, {"net": s, "Gate": Gate, "Quantization": Quantization, "Halve": Halve, **operands}
            )
            results += result if isinstance(result, list | tuple) else [result]
        return results

    return Case(layer, kind, build)
