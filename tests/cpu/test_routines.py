"""Numba's routines are part of the object file."""

import subprocess
import sys

_SCRIPT = """
import sys
import numpy as np
import aio_armnn as ann
from onnx import parser

model = parser.parse_model('''<ir_version: 9, opset_import: ["" : 18]>
    g (float[5] x) => (float[2] y, int64[2] at) <int64[1] k = {2}> {y, at = TopK(x, k)}''')
with ann.Runtime(threads=1) as runtime:
    loaded = runtime.load_blocking(model.SerializeToString(), backends=["CpuAcc"])
    print(loaded.execute_blocking(np.float32([1, 9, 3, 9, 5]))["at"].tolist(), "numba" in sys.modules)
"""


def test_a_load_from_the_cache_never_imports_numba(tmp_path, monkeypatch):
    monkeypatch.setenv("AIO_ARMNN_CACHE", str(tmp_path / "cache"))
    cold, warm = (subprocess.check_output([sys.executable, "-c", _SCRIPT], text=True) for _ in range(2))
    assert (cold, warm) == ("[1, 3] True\n", "[1, 3] False\n")
