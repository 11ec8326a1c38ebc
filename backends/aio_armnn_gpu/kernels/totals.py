"""Running results that stay right however many values join them."""

import numpy as np

from aio_armnn.tensor import FLOAT32, INT64, DType
from aio_armnn_gpu.kernels.formulas import primitive
from aio_armnn_gpu.kernels.source import Kernel, c_type


def mean_total_type(dtype: DType) -> DType:
    """What holds the sum for a mean. Even 8-bit values can overflow an int32."""
    return np.promote_types(dtype, FLOAT32) if dtype.kind == "f" else INT64


def mean(total: str, count: str, dtype: DType) -> str:
    """Of values of that type."""
    return f"{total} / {count}" if dtype.kind == "f" else f"(float){total} * exact_reciprocal({count})"


class Total:
    """The variable `name`, which values join by the primitive `op`.

    A plain sum of floats drifts, and a device may lack float64. So what each addition rounds off is carried
    into the next (Kahan's summation).
    """

    def __init__(self, kernel: Kernel, name: str, op: str, dtype: DType, start: float) -> None:
        self._kernel, self.name, self._op, self._dtype = kernel, name, op, dtype
        self._is_compensated = op == "add" and dtype.kind == "f"
        kernel.add(f"{c_type(dtype)} {name} = {kernel.number(dtype.type(start))};")
        if self._is_compensated:
            kernel.add(f"{c_type(dtype)} {name}_excess = 0;")

    def join(self, value: str) -> None:
        kernel, name, kind = self._kernel, self.name, c_type(self._dtype)
        term = kernel.let(f"({value}) - {name}_excess" if self._is_compensated else value, kind)
        result = kernel.let(primitive(self._op, self._dtype, name, term), kind)
        if self._is_compensated:
            # The excess of an infinite total would be NaN, and make the total so.
            kernel.add(f"{name}_excess = isfinite({result}) ? ({result} - {name}) - {term} : 0;")
        kernel.add(f"{name} = {result};")
