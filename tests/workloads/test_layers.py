"""Rank, Constant and Permute as workloads, built through the backend interface."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from aio_armnn.backend import HostHandle, MemCopyWorkload, Options, QueueDescriptor, WorkingMemDescriptor
from aio_armnn.backend.registry import find
from aio_armnn.optimizer import optimize


class Bench:
    """The workload of a network that is one segment, with tensors in its backend's memory."""

    def __init__(self, backend, net, sizes=None):
        (self.backend,) = find([backend])
        segments = optimize(net.graph(), [self.backend], Options(optimize=False)).segments
        (self.graph,) = [s.graph for s in segments if s.graph.layers[0].op.kind != "MemCopy"]
        self.sizes = sizes or {}
        loaded = self.backend.load(self.backend.compile(self.graph, Options()))
        self.workload = self.backend.create_workload(loaded, QueueDescriptor(*self.tensors(), self.sizes))
        self.workload.post_allocation_configure()

    def tensors(self):
        memory = self.backend.memory()
        infos = [[x.sized(self.sizes) for x in side] for side in (self.graph.inputs, self.graph.outputs)]
        return [[memory.allocate(info.nbytes).handle(info, 0) for info in side] for side in infos]

    async def run(self, own, *arrays):
        handles = self.workload.descriptor if own else WorkingMemDescriptor(*self.tensors())
        await MemCopyWorkload(QueueDescriptor(list(map(HostHandle, arrays)), handles.inputs)).execute()
        await (self.workload.execute() if own else self.workload.execute_async(handles))
        async with handles.outputs[0].mapped() as result:
            return result.copy()


@pytest.fixture(params=[True, False], ids=["execute", "execute_async"])
def own(request):
    return request.param


def network(build, *described):
    net = ann.Network()
    net.output("y", build(net, net.input("x", *described)))
    return net


@pytest.mark.parametrize("shape", [(), (3,), (1, 0, 2), (1, 2, 1, 2, 3)])
async def test_rank(backend, own, shape):
    bench = Bench(backend, network(ann.Network.rank, shape))
    arrays = [np.zeros(shape, np.float32) for _ in bench.graph.inputs]
    assert_array_equal(await bench.run(own, *arrays), np.int32(len(shape)), strict=True)


@pytest.mark.parametrize(
    ("dtype", "quantization"),
    [
        pytest.param(np.float16, None, id="Float16"),
        pytest.param(np.float32, None, id="Float32"),
        pytest.param(np.uint8, ann.Quantization(0.5, 128), id="QAsymmU8"),
        pytest.param(np.int8, ann.Quantization(0.5, -3), id="QAsymmS8"),
        pytest.param(np.int8, ann.Quantization(0.5), id="QSymmS8"),
        pytest.param(np.int8, ann.Quantization([0.5, 0.25, 2], axis=0), id="QSymmS8 per channel"),
        pytest.param(np.int16, ann.Quantization(0.001), id="QSymmS16"),
        pytest.param(np.int32, None, id="Signed32"),
    ],
)
async def test_constant(backend, own, dtype, quantization):
    value = (np.arange(-10, 11).reshape(3, 7) * 1237).astype(dtype)
    net = ann.Network()
    net.output("y", net.constant(value, quantization=quantization))
    bench = Bench(backend, net)
    assert [layer.op.kind for layer in bench.graph.layers] == ["Constant"]
    assert bench.graph.outputs[0].quantization == quantization
    for _ in range(2):
        assert_array_equal(await bench.run(own), value, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.uint8, np.int64])
@pytest.mark.parametrize(
    ("method", "shape", "elements"),
    [
        (ann.Network.permute, (1, 4, 2, 3), [0, 4, 8, 12, 16, 20, 1]),
        (ann.Network.transpose, (1, 3, 4, 2), [0, 12, 1, 13, 2, 14, 3]),
    ],
)
async def test_a_cycle_of_three_tells_permute_from_transpose(backend, own, dtype, method, shape, elements):
    bench = Bench(backend, network(lambda net, x: method(net, x, [0, 2, 3, 1]), (1, 2, 3, 4), dtype))
    result = await bench.run(own, np.arange(24, dtype=dtype).reshape(1, 2, 3, 4))
    assert (result.shape, result.dtype, result.ravel()[:7].tolist()) == (shape, dtype, elements)


def permutation(*described):
    return network(lambda net, x: net.permute(x, [1, 2, 0]), *described)


async def test_permute_with_open_sizes_that_no_vector_divides(backend, own):
    x = np.random.default_rng(0).random((19, 5, 37), np.float32)
    bench = Bench(backend, permutation(("n", 5, "m")), {"n": 19, "m": 37})
    assert_array_equal(await bench.run(own, x), np.einsum("abc->cab", x), strict=True)


def test_permute_moves_a_per_channel_axis_along():
    net = permutation((2, 3, 4), np.int8, ann.Quantization([1, 2, 3], axis=1))
    assert net.outputs["y"].info == ann.TensorInfo((4, 2, 3), np.int8, ann.Quantization([1, 2, 3], axis=2))


@pytest.fixture
def on_host(backend):
    bench = Bench(backend, permutation((2, 3, 4)))
    if bench.backend.memory_name != "host":
        bench = Bench("CpuRef", permutation((2, 3, 4)))
    return bench


async def test_a_workload_takes_handles_with_padding(on_host):
    x = np.arange(48, dtype=np.float32).reshape(2, 3, 8)[..., ::2]
    block, seen = np.full((4, 2, 5), -1, np.float32), []
    on_host.workload.register_debug_callback(lambda *arguments: seen.append(arguments))
    memory = WorkingMemDescriptor([HostHandle(x)], [HostHandle(block[..., :3])])
    await on_host.workload.execute_async(memory)
    assert_array_equal(block, np.pad(np.einsum("abc->cab", x), [(0, 0), (0, 0), (0, 2)], constant_values=-1))
    assert seen == [(on_host.workload.guid, 0, memory.outputs[0])]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([], r"takes 1 input\(s\), got 0"),
        ([np.zeros((2, 3, 5), np.float32)], r"expected float32 \(2, 3, 4\), got float32 \(2, 3, 5\)"),
        ([np.zeros((2, 3, 4), np.int8)], "got int8"),
    ],
)
async def test_a_workload_refuses_tensors_that_do_not_fit(on_host, inputs, message):
    handles = list(map(HostHandle, inputs)), on_host.tensors()[1]
    loaded = on_host.backend.load(on_host.backend.compile(on_host.graph, Options()))
    with pytest.raises(ann.InputError, match=message):
        on_host.backend.create_workload(loaded, QueueDescriptor(*handles))
    with pytest.raises(ann.InputError, match=message):
        await on_host.workload.execute_async(WorkingMemDescriptor(*handles))
