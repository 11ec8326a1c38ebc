"""Numba's routines are part of the object file."""

import subprocess
import sys

_SCRIPT = """
import sys
import numpy as np
import aio_armnn as ann
from onnx import parser

model = parser.parse_model('''<ir_version: 9, opset_import: ["" : 18]>
    g (float[1, 1, 3] x) => (int64[1, 1, 2] at, int64[?, 3] kept)
    <int64[1] k = {2}, float[1] most = {0.5}, float[1, 3, 4] boxes = {0, 0, 1, 1, 0, 0, 1, 1, 2, 2, 3, 3}>
    {y, at = TopK(x, k) kept = NonMaxSuppression(boxes, x, k, most)}''')
with ann.Runtime(threads=1) as runtime:
    loaded = runtime.load_blocking(model.SerializeToString(), backends=["CpuAcc"])
    at, kept = loaded.execute_blocking(np.float32([[[5, 9, 3]]])).values()
    print(at[0, 0], kept[:, 2], "numba" in sys.modules)
"""


def test_a_load_from_the_cache_never_imports_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("AIO_ARMNN_CACHE", str(tmp_path / "cache"))
    cold, warm = (subprocess.check_output([sys.executable, "-c", _SCRIPT], text=True) for _ in range(2))
    assert (cold, warm) == ("[1 0] [1 2] True\n", "[1 0] [1 2] False\n")
