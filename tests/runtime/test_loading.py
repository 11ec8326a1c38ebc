import asyncio
import os
import signal
import subprocess

import anyio.to_thread
import pytest

import aio_armnn as ann
from aio_armnn.runtime import loader
from aio_armnn.workers.budget import cgroup_quotas, default_threads
from tests.loops import PATIENCE
from tests.processes import ROOT, python
from tests.runtime.models import Hold, doubler
from tests.workloads.plugins import Device

DIGITS = ROOT / "examples" / "digits.onnx"


async def assert_working(runtime):
    assert (await (await runtime.load(doubler(), backends=["CpuRef"])).execute([1]))["y"] == 2


async def test_a_path_or_bytes_and_the_suffix_does_not_count(runtime, tmp_path):
    (path := tmp_path / "digits.tflite").write_bytes(data := DIGITS.read_bytes())
    for source in (path, str(path), data, bytearray(data), memoryview(data)):
        model = await runtime.load(source, backends=["CpuRef"])
        assert model.inputs == {"picture": ann.TensorInfo(("batch", 1, 8, 8))}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "No such file"),
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "expected a .tflite or .onnx model.*DOCTYPE"),
        (DIGITS.read_bytes()[:5000], ""),
        (b"\x1c\0\0\0TFL3" + bytes(range(64)), ""),
        (b"\x08" + b"\xff" * 100_000, ""),  # large enough for the child process
    ],
    ids=["missing", "empty", "html", "truncated", "damaged", "large"],
)
async def test_a_file_that_is_no_model(runtime, tmp_path, content, message):
    path = tmp_path / "model.onnx"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(ann.ModelError, match=message or None) as caught:
        await runtime.load(path)
    assert str(path) in str(caught.value)
    with pytest.raises(ann.ModelError):
        runtime.load_blocking(path)
    await assert_working(runtime)


@pytest.mark.parametrize(
    ("source", "backends", "error", "message"),
    [
        (ROOT, None, ann.ModelError, "directory"),
        (7, None, ann.ModelError, "a path, bytes or a Network, got int"),
        (ann.Network(), None, ann.ModelError, "no output"),
        (doubler(), ["Npu"], ann.BackendError, "no backend 'Npu'.*CpuRef"),
        (doubler(), "CpuRef", ann.InputError, "a list"),
        (doubler(), [], ann.InputError, "a list"),
        (doubler(), [Device()], ann.UnsupportedError, "Device declines: no hint names it"),
    ],
)
async def test_a_load_that_cannot_work(runtime, source, backends, error, message):
    with pytest.raises(error, match=message):
        await runtime.load(source, backends=backends)
    await assert_working(runtime)


def large():
    net = ann.Network()
    x = net.input("x", [1])
    for _ in range(40):
        x = net.add(x, 1)
    net.output("y", x)
    return net


async def test_a_large_awaited_load_compiles_in_a_child_and_a_blocking_one_does_not(
    runtime, backend, monkeypatch, tmp_path
):
    assert runtime.load_blocking(large(), backends=[backend]).execute_blocking([2])["y"] == 42
    (tmp_path / "numpy.py").write_text("raise SystemExit(3)")  # the current folder is not on the child's path
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(loader, "compile_model", lambda request: pytest.fail("compiled here"))
    model = await runtime.load(large(), backends=[backend])
    assert (await model.execute([2]))["y"] == 42
    with pytest.raises(pytest.fail.Exception):
        runtime.load_blocking(large(), backends=[backend])


@pytest.fixture
def child(monkeypatch):
    """The compiling process is stopped as it starts, and so is the load, until `child.release()`."""
    hold = Hold()

    def start(*arguments, popen=subprocess.Popen, **options):
        hold.process = popen(*arguments, **options)
        hold.process.send_signal(signal.SIGSTOP)
        hold()
        return hold.process

    monkeypatch.setattr(subprocess, "Popen", start)
    yield hold
    hold.release()
    hold.process.kill()


@pytest.mark.parametrize("starting", [True, False])
async def test_cancelling_a_load_ends_its_child(runtime, child, starting):
    if not starting:
        child.release()
    load = asyncio.create_task(runtime.load(large(), backends=["CpuRef"]))
    await child.reached()
    load.cancel()
    await asyncio.wait([load])
    child.release()
    assert await anyio.to_thread.run_sync(child.process.wait, PATIENCE) == -signal.SIGKILL
    await assert_working(runtime)


async def test_a_child_that_dies_is_an_error(runtime, child):
    load = asyncio.create_task(runtime.load(large(), backends=["CpuRef"]))
    await child.reached()
    child.process.kill()
    child.release()
    with pytest.raises(ann.BackendError, match="status -9"):
        await load


def test_importing_the_core_imports_no_backend_and_nothing_heavy():
    modules = python("import sys, aio_armnn; print(*{name.split('.')[0] for name in sys.modules})").split()
    heavy = {"onnx", "tflite", "numba", "pyopencl", "trio", "onnxruntime", "ai_edge_litert", "openvino"}
    assert [name for name in modules if name in heavy or name.startswith("aio_armnn_")] == []


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/pod/app", {"pod/app/cpu.max": "max 100000", "pod/cpu.max": "150000 100000"}, [2]),
        ("0::/pod/app", {"pod/app/cpu.max": "400000 100000", "cpu.max": "5000 100000"}, [4, 1]),
        ("0::/", {}, []),
        # Version 1, in a container that sees only its own group.
        (
            "5:memory:/docker/id\n4:cpu,cpuacct:/docker/id",
            {"cpu,cpuacct/cpu.cfs_quota_us": "300000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"},
            [3],
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_cgroup_quotas(tmp_path, membership, files, cores):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cgroup_quotas(tmp_path / "membership", tmp_path) == cores


@pytest.mark.parametrize(("quotas", "threads"), [([], 5), ([9, 3], 3), ([9], 5)])
def test_the_default_follows_affinity_and_quotas(monkeypatch, quotas, threads):
    monkeypatch.delenv("AIO_ARMNN_THREADS", raising=False)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(5)), raising=False)
    monkeypatch.setattr("aio_armnn.workers.budget.cgroup_quotas", lambda *_: quotas)
    assert default_threads() == threads


def test_the_environment_sets_the_default_and_the_argument_wins(monkeypatch):
    monkeypatch.setenv("AIO_ARMNN_THREADS", "7")
    assert (ann.Runtime().threads, ann.Runtime(3).threads) == (7, 3)


@pytest.mark.parametrize("threads", [0, -1, 1.5, "many"])
def test_a_bad_number_of_threads(monkeypatch, threads):
    with pytest.raises(ann.InputError, match="threads="):
        ann.Runtime(threads)
    monkeypatch.setenv("AIO_ARMNN_THREADS", str(threads))
    with pytest.raises(ann.InputError, match="AIO_ARMNN_THREADS"):
        ann.Runtime()
