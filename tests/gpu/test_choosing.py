"""Which device is used, and which layers go to it."""

import json
import subprocess

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import aio_armnn as ann
from aio_armnn.backend import Options, registry
from aio_armnn.optimizer import optimize
from aio_armnn_gpu import GpuAcc, GpuFsa, discovery
from aio_armnn_gpu.discovery import Description
from tests.gpu.networks import chain, chained, values
from tests.processes import python
from tests.runtime.models import cnn

CARD = Description("Big Card (Maker)", True, 132, 1980, False, True)
INTEGRATED = Description("Small Graphics (Other)", True, 24, 1100, True, False)
PROCESSOR = Description("Processor (PoCL)", False, 64, 3000, True, True)
LARGE = (1, 112, 112, 128)


@pytest.fixture
def machine(monkeypatch):
    """Its `devices` are what default placement finds, and `looks` counts the times that it asks."""

    class Machine:
        devices, looks = (CARD,), 0

    def look():
        Machine.looks += 1
        return list(Machine.devices)

    monkeypatch.setattr(discovery, "described_apart", look)
    return Machine


def placed(net, threads=2):
    return optimize(
        net.graph(), [GpuFsa(), *registry.find(["CpuAcc", "CpuRef"])], Options(threads=threads)
    ).placement


def backends(net, threads=2):
    return {record.backend for record in placed(net, threads)}


@pytest.mark.parametrize(("nodes", "offered"), [([], False), (["/dev/nvidia0"], True)])
def test_the_gpu_offers_itself_only_where_there_may_be_one(nodes, offered, monkeypatch):
    monkeypatch.setattr(discovery, "gpu_nodes", lambda: nodes)
    assert (GpuFsa().preference is not None) == offered


def test_a_tiny_model_stays_on_the_cpu_and_no_driver_is_asked(machine):
    assert (backends(cnn()), machine.looks) == ({"CpuAcc"}, 0)


def test_a_large_model_goes_to_the_gpu_and_says_why(machine):
    assert backends(cnn(LARGE)) == {"GpuFsa"}
    assert "µs on GpuFsa with copies, against" in placed(cnn(LARGE))[1].reason


def test_more_threads_keep_more_on_the_cpu(machine):
    net = ann.Network()
    net.output("y", net.matmul(net.input("x", LARGE), np.ones((128, 128), np.float32)))
    assert (backends(net, 1), backends(net, 32)) == ({"GpuFsa"}, {"CpuAcc"})


@pytest.mark.parametrize("devices", [(), (PROCESSOR,)])
def test_only_a_real_gpu_counts(machine, devices):
    machine.devices = devices
    assert (backends(cnn(LARGE)), machine.looks) == ({"CpuAcc"}, 1)


def test_a_piece_that_would_not_pay_for_its_copies_stays(machine):
    net = cnn(LARGE)
    with net.scope("tail"):
        net.output("z", net.softmax(net.cumulative("sum", net.reduce("mean", net.outputs["y"], (1, 2)), 1)))
    tail = [record.backend for record in placed(net) if record.layer.startswith("tail")]
    assert (tail[0], tail[-1]) == ("GpuFsa", "CpuAcc")


def test_hints_outweigh_the_estimate(machine):
    assert backends(chain("GpuFsa")) == {"GpuFsa"}
    assert backends(cnn(LARGE, device="CpuAcc")) >= {"CpuAcc"}


def test_a_declined_layer_falls_to_the_next_backend(runtime, gpu):
    net = ann.Network()
    y = net.mul(net.input("x", (3, 50)), 2)
    with net.scope("best"):
        y = net.top_k(y, 2)[0]
    net.output("y", net.mul(y, 3))
    model = runtime.load_blocking(net, backends=["GpuAcc", "CpuRef"])
    (record,) = [record for record in model.placement if record.backend != "GpuAcc"]
    assert record.layer.startswith("best") and "GpuAcc declines: it has no kernel for TopK" in record.reason
    assert_array_equal(model.execute_blocking(values(1))["y"], values(1)[:, :-3:-1] * 6)


@pytest.mark.parametrize(("wanted", "number"), [(None, 2), ("0", 0), ("graphics", 1), ("pocl", 0)])
def test_picking_a_device(wanted, number):
    assert discovery.pick([PROCESSOR, INTEGRATED, CARD], wanted) == number


def test_the_user_names_a_device(runtime, gpu, monkeypatch):
    model = runtime.load_blocking(chain(None), backends=[GpuAcc(gpu.description.name)])
    assert_array_equal(model.execute_blocking(values(1))["y"], chained(values(1), 1))
    monkeypatch.setenv("AIO_ARMNN_OPENCL_DEVICE", "no such card")
    with pytest.raises(ann.BackendError, match="got 'no such card': 0: "):
        runtime.load_blocking(chain(None), backends=[GpuAcc()])


def test_another_process_sees_the_same_devices(gpu):
    assert gpu.description in discovery.described_apart()


def test_what_a_driver_prints_is_no_device(monkeypatch):
    printed = f"driver: no display\n{json.dumps(CARD._asdict())}\n".encode()
    monkeypatch.setattr(
        subprocess, "run", lambda command, **_: subprocess.CompletedProcess(command, 0, printed)
    )
    assert discovery.described_apart.__wrapped__() == [CARD]


def test_a_broken_driver_hides_no_other(gpu, monkeypatch):
    import pyopencl as cl

    class Broken:
        def get_devices(self):
            return cl.Buffer(gpu.context, cl.mem_flags.READ_WRITE, 0)  # raises an OpenCL error

    found, platforms = discovery.devices(), [Broken(), *cl.get_platforms()]
    monkeypatch.setattr(cl, "get_platforms", lambda: platforms)
    assert discovery.devices() == found


@pytest.mark.parametrize(
    ("missing", "advice"), [("driver", "pocl-opencl-icd"), ("package", "pip install pyopencl")]
)
def test_without_opencl_the_cpu_works_and_a_gpu_says_what_to_install(missing, advice, tmp_path, monkeypatch):
    monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
    if missing == "package":
        (tmp_path / "pyopencl.py").write_text("raise ImportError")
    script = f"""
        import sys
        sys.path.insert(0, {str(tmp_path)!r})
        import aio_armnn as ann
        from tests.runtime.models import cnn
        print(*{{record.backend for record in ann.load_blocking(cnn({LARGE}, blocks=1)).placement}})
        assert not sys.modules.get("pyopencl")
        try:
            ann.load_blocking(cnn(), backends=["GpuAcc", "CpuAcc"])
        except ann.BackendError as error:
            print(error)
    """
    placement, message = python(script, OCL_ICD_VENDORS=str(tmp_path)).splitlines()
    assert placement == "CpuAcc" and advice in message


def test_float64_is_declined_where_the_device_lacks_it(runtime, machine):
    machine.devices = (INTEGRATED,)
    net = ann.Network()
    net.output("y", net.mul(net.input("x", (2,), np.float64), 2))
    with pytest.raises(ann.UnsupportedError, match="the device has no float64"):
        runtime.load_blocking(net, backends=["GpuAcc"])
