"""The words in which a test of one operator fits on one line."""

import numpy as np
import pytest

from tests.tflite_format.engines import LiteRT, assert_matches_litert
from tests.tflite_format.files import Subgraph, T, const, given, pack

f16, f32, flag = T("float16"), T("float32"), T("bool")
i8, u8, i16, i32, i64 = T("int8"), T("uint8"), T("int16"), T("int32"), T("int64")
q8, qu8, q16 = T("int8", scale=0.03, zero=-7), T("uint8", scale=0.03, zero=121), T("int16", scale=1.3e-4)
r8, ru8, r16 = T("int8", scale=0.047, zero=9), T("uint8", scale=0.047, zero=140), T("int16", scale=2.3e-4)
positive = f32.but(bounds=(0.1, 4))

SAME, VALID = 0, 1
RELU, RELU_N1_TO_1, RELU6, TANH = 1, 2, 3, 4


def weights(*shape, axis=None, bits=8):
    """Symmetric integer weights, with a scale for each index of `axis`."""
    top = 2 ** (bits - 1) - 1
    scale = 0.25 / top * (1 if axis is None else np.linspace(0.6, 1.4, shape[axis]))
    return const(T(f"int{bits}", shape, scale, axis=axis or 0, bounds=(-top, top)))


def bias(x, w, count, dtype="int32"):
    return const(T(dtype, (count,), x.scale * np.float32(w.scale), bounds=(-900, 900)))


def case(name, *inputs, out=None, check=assert_matches_litert, calls=1, **options):
    """Lists and numbers among the inputs are int32 constants. `out` defaults to the first input's type."""
    tensors = [t if t is None or isinstance(t, T) else given(t) for t in inputs]
    out = out or T(tensors[0].type, (), tensors[0].scale, tensors[0].zero)

    def run(engine):
        graph = Subgraph()
        graph.returns(*graph.op(name, *tensors, out=out if isinstance(out, list) else [out], **options))
        if "custom" not in options:
            declare_output_shapes(graph)
        check(graph.model, [graph.samples(seed) for seed in range(calls)], engine)

    return pytest.param(run, id=f"{name}-{tensors[0].type}")


def declare_output_shapes(graph):
    """XNNPACK needs them, as a converter would have written them."""
    for index, y in zip(graph.table.outputs, LiteRT(pack(graph.model))(graph.samples()), strict=True):
        graph.table.tensors[index].shape = list(y.shape)
