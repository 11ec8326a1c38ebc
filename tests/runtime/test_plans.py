import numpy as np
import pytest

import aio_armnn as ann
from aio_armnn.native.machine import Machine
from tests.optimizer.fakes import assert_same
from tests.runtime.models import cnn, doubler, pictures
from tests.workloads.plugins import Simple


async def test_a_new_shape_costs_no_compilation(runtime, backend, monkeypatch):
    net = cnn(("batch", "height", None, 8), blocks=1)
    model = await runtime.load(net, backends=[backend])
    assert model.inputs["x"].shape == ("batch", "height", None, 8)
    monkeypatch.delattr(Machine, "compile")
    for shape in [(1, 5, 7, 8), (3, 1, 1, 8), (0, 4, 4, 8), (2, 17, 9, 8), (1, 5, 7, 8)]:
        (x,) = pictures(1, shape)
        assert_same((await model.execute(x)).values(), cnn(shape, blocks=1).graph().compute([x], {}))


async def test_each_shape_is_planned_once(runtime):
    backend = Simple()
    model = await runtime.load(doubler(["n"]), backends=[backend])
    for size in (1, 2, 1, 2, 3):
        assert (await model.execute([1] * size))["y"].tolist() == [2] * size
    assert [workload.descriptor.sizes for workload in backend.workloads] == [{"n": 1}, {"n": 2}, {"n": 3}]


async def test_sizes_that_a_layer_cannot_take_are_refused_before_it_runs(runtime, backend):
    net = ann.Network()
    with net.scope("product"):
        net.output("y", net.matmul(net.input("x", [1, "n"]), np.ones((3, 2))))
    model = await runtime.load(net, backends=[backend])
    with pytest.raises(ann.InputError, match="layer 'product'"):
        await model.execute([[1, 2]])
    assert (await model.execute([[1, 2, 3]]))["y"].tolist() == [[6, 6]]
