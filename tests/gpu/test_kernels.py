"""What the layer table's small cases do not reach: fusion, each tiling, and sizes that are compiled in."""

# ruff: noqa: E501

import asyncio
import math

import numpy as np
import pytest

from aio_armnn import Quantization
from aio_armnn.backend import Options
from aio_armnn.optimizer import optimize
from aio_armnn_gpu import GpuAcc, GpuFsa
from aio_armnn_gpu.kernels import tiling
from aio_armnn_gpu.kernels.tiling import Tiling
from tests.layers.cases import CASES, basic_block
from tests.layers.sketch import assert_matches, reference, table
from tests.layers.test_table import check

NAMED = {str(case): case for case in CASES}
CHANNELS = ((0, 0), (0, 0), (0, 0), (0, 8))
AROUND = ((0, 0), (1, 2), (2, 0), (4, 0))

# The launches on GpuAcc and on GpuFsa, and the network.
# fmt: off
FUSIONS = {
    "residual": (3, 2, lambda s: basic_block(s, s.x(1, 6, 6, 8))),
    "broadcast_operand": (3, 1, lambda s: s.ew("mul", s.cv(s.x(1, 5, 6, 8), 8, 1), s.broadcast_to(s.x(6, 1), (1, 5, 6, 8)))),
    "padded_operand": (3, 1, lambda s: s.ew("add", s.cv(x := s.x(1, 5, 6, 8), 16, 1), s.pad(x, CHANNELS))),
    "padded_result": (2, 1, lambda s: s.pad(s.cv(s.x(2, 5, 6, 8), 8, 1), AROUND, value=0.5)),
    "transposed_result": (2, 1, lambda s: s.transpose(s.dw(s.x(2, 5, 6, 8), 3), (0, 3, 1, 2))),
    "reshapes": (1, 1, lambda s: s.reshape(s.cv(s.reshape(s.x(30, 8), (1, 5, 6, 8)), 8, 1), (-1,))),
}
FLOAT_FUSIONS = {
    "chain": (3, 1, lambda s: s.mul(s.add(s.mul(x := s.x(5, 8), s.x(8)), s.x(5, 1)), x)),
    "quantization": (2, 1, lambda s: s.quantize(s.add(s.cv(x := s.x(1, 5, 6, 8), 8, 1), x), Quantization(0.5))),
    "concatenated": (7, 4, lambda s: s.concat([s.cv(x := s.x(1, 5, 6, 8), 8, 1), s.pool("max", x, 3, strides=1, padding=1), s.cv(x, 8, 1), x], 3)),
    "sliced_operand": (2, 1, lambda s: s.add(s.slice(s.x(6, 9), *np.s_[::-2, 1:]), s.x(3, 8))),
    "open_padding": (3, 1, lambda s: s.add(y := s.pad(s.x("h", "w"), ((1, 0), (0, 2))), s.mul(y, y))),
}
# fmt: on
FUSED = [
    pytest.param(case, apart, joined, id=str(case))
    for kinds, fusions in (("float32 int8", FUSIONS), ("float32", FLOAT_FUSIONS))
    for name, (apart, joined, build) in fusions.items()
    for case in table(kinds, **{name: build})
]


def launches(net, backend, optimized=True):
    segments = optimize(net.graph(), [backend], Options(optimize=optimized)).segments
    (graph,) = [s.graph for s in segments if s.graph.layers[0].op.kind != "MemCopy"]
    return backend.compile(graph, Options()).launches


@pytest.mark.parametrize(("case", "apart", "joined"), FUSED)
def test_fusion_saves_launches(case, apart, joined):
    assert [len(launches(case.network(), backend)) for backend in (GpuAcc(), GpuFsa())] == [apart, joined]


@pytest.mark.parametrize("case", [each.values[0] for each in FUSED], ids=str)
def test_fused_kernels_match_the_reference(case, runtime, gpu):
    check(case, runtime, ["GpuFsa"])


def test_rank_takes_no_kernel():
    assert launches(NAMED["rank-float32"].network(), GpuAcc(), optimized=False) == ()


@pytest.mark.parametrize("tiles", [Tiling(8, 2, 8, 1), Tiling(4, 1, 2, 1), Tiling(4, 1, 4, 32)], ids=str)
@pytest.mark.parametrize(
    "name",
    ["conv_wide_3x3-float32", "conv_grouped-uint8", "chain_basic_block-int8", "matmul_attention-float32"],
)
def test_each_tiling_matches_the_reference(name, tiles, runtime, gpu, monkeypatch):
    monkeypatch.setattr(
        tiling, "choose", lambda *sizes: tiles._replace(slices=math.gcd(tiles.slices, sizes[-1]))
    )
    check(NAMED[name], runtime, ["GpuFsa"])


def test_an_open_batch_changes_its_tiling_without_a_build(runtime, gpu, monkeypatch):
    net = table("float32", wide=lambda s: s.cv(s.x("n", 16, 16, 128), 256, 1))[0].network()
    assert len(launches(net, GpuFsa())) == 2
    model = runtime.load_blocking(net, backends=["GpuFsa"])
    monkeypatch.setattr(gpu, "build", None)
    for batch in (1, 7, 8, 9):
        inputs = {"x0": net.normal(batch, 16, 16, 128)}
        assert_matches(model.execute_blocking(inputs), reference(net, inputs, {"n": batch}))


@pytest.mark.parametrize(
    "name", ["chain_open-int8", "chain_classifier-float32", "pool_mean-uint8", "float_widths-float16"]
)
def test_sizes_compiled_in_or_passed_give_the_same(name, runtime, gpu, monkeypatch):
    monkeypatch.setattr(gpu, "specialises", not gpu.specialises)
    check(NAMED[name], runtime, ["GpuFsa"])


async def test_constants_are_uploaded_once_though_first_calls_race(runtime, gpu, monkeypatch):
    import pyopencl as cl

    net, copy, sent = NAMED["constants-float32"].network(), cl.enqueue_copy, []

    def counted(queue, destination, source, **options):
        sent.extend([source.nbytes] if isinstance(source, np.ndarray) else [])
        return copy(queue, destination, source, **options)

    monkeypatch.setattr(cl, "enqueue_copy", counted)
    model = await runtime.load(net, backends=["GpuFsa"])
    ((inputs, _),) = net.feeds()
    for outputs in await asyncio.gather(*(model.execute(inputs) for _ in range(16))):
        assert_matches(outputs, reference(net, inputs))
    constants = [x.value.nbytes for x in net.outputs.values() if x.value is not None]
    assert sorted(sent) == sorted(constants + [inputs["x0"].nbytes] * 16)
