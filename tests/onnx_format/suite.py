"""ONNX's own node tests.

`python -m tests.onnx_format.suite [BACKEND,...] [PATTERN]` lists those that do not pass.
"""

import os
import re
import sys
import warnings
from collections import Counter
from functools import cache

import numpy as np
from onnx import TensorProto, numpy_helper
from onnx.backend.test.loader import load_model_tests

import aio_armnn as ann
from aio_armnn import onnx_backend
from aio_armnn.parsers.onnx.functions import nested

BACKENDS = os.environ.get("AIO_ARMNN_SUITE_BACKENDS", "CpuRef").split(",")
_ORDINARY = "FLOAT16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL"
ORDINARY = {TensorProto.DataType.Value(name) for name in _ORDINARY.split()}


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return load_model_tests(kind="node")


def in_scope(case):
    """Whether it uses only the default domain, and tensors of ordinary numbers and booleans."""
    graph = case.model.graph
    types = {value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    return types <= ORDINARY and all(node.domain in ("", "ai.onnx") for node in nested(graph.node))


def _arrays(values):
    return [numpy_helper.to_array(x) if isinstance(x, TensorProto) else np.asarray(x) for x in values]


def outcome(case, runtime, backends):
    """One of "passed", "refused" and "wrong", and the details."""
    try:
        prepared = onnx_backend.prepare(case.model, runtime=runtime, backends=backends)
        for inputs, expected in case.data_sets:
            for got, wanted in zip(prepared.run(_arrays(inputs)), _arrays(expected), strict=True):
                np.testing.assert_allclose(got, wanted, case.rtol, case.atol, strict=True)
    except ann.UnsupportedError as error:
        return "refused", str(error)
    except (AssertionError, ann.Error) as error:
        return "wrong", f"{type(error).__name__}: {' '.join(str(error).split())}"
    return "passed", ""


def main(backends=None, pattern=""):
    tally = Counter()
    with ann.Runtime(threads=2, cache=False) as runtime:
        for case in cases():
            if in_scope(case) and re.search(pattern, case.name):
                verdict, details = outcome(case, runtime, backends.split(",") if backends else BACKENDS)
                tally[verdict] += 1
                if verdict != "passed":
                    print(verdict, case.name, details[:400], flush=True)
    print(dict(tally))


if __name__ == "__main__":
    main(*sys.argv[1:])
