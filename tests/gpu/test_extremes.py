"""Valid layers at the ends of their ranges, where 32-bit indices and totals give out."""

import numpy as np
import pytest

from aio_armnn import Quantization
from tests.cpu.test_extremes import CASES
from tests.layers.sketch import table
from tests.layers.test_table import check


def infinite_sums(s):
    values = s.normal(1, 40, 4)
    values[0, 0, 0], values[0, 1, 1], values[0, :2, 2] = np.inf, -np.inf, (np.inf, -np.inf)
    x = s.fed(values)
    return [s.reduce("mean", x, 1), s.pool("mean", x, 40)]


def pool_beyond_int32(s):
    x = s.given((1, 70000, 1), "i2", lambda size: np.full(size, 32000), Quantization(1))
    return s.pool("mean", x, 70000)


MORE_CASES = [
    *table("float32", infinite_sums=infinite_sums),
    *table("float32", huge_open_step=lambda s: s.slice(s.x("h", "w"), np.s_[:: 2**40])),
    *table("int8", pool_beyond_int32=pool_beyond_int32),
]


@pytest.mark.parametrize("case", [*CASES, *MORE_CASES], ids=str)
def test_extremes_match_the_reference(case, runtime, gpu):
    check(case, runtime, ["GpuFsa"])


def test_padding_beyond_32_bits_is_declined(runtime, gpu):
    far = table("float32", far=lambda s: s.pool("max", s.x(1, 4, 2), 1, padding=((0, 2**32),), strides=2**32))
    model = runtime.load_blocking(far[0].network(), backends=["GpuFsa", "CpuRef"])
    assert "with its padding, an axis has more than" in str(model.placement)
