import os

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import aio_armnn as ann
from aio_armnn import cache
from aio_armnn.cache import Cache
from aio_armnn.runtime import loader
from tests.processes import python
from tests.runtime.models import doubler


@pytest.fixture
def compilations(monkeypatch):
    requests, compile_model = [], loader.compile_model
    monkeypatch.setattr(loader, "compile_model", lambda x: requests.append(x) or compile_model(x))
    return requests


def adder(path, amount, **options):
    """An ONNX file that adds `amount` to 512 numbers."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [512]) for name in "xy")
    weights = numpy_helper.from_array(np.full(512, amount, np.float32), "w")
    graph = helper.make_graph([helper.make_node("Add", ["x", "w"], ["y"])], "adder", [x], [y], [weights])
    path.parent.mkdir(exist_ok=True)
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path, **options)
    return path


def added(folder, source, backend="CpuRef", **options):
    with ann.Runtime(1, cache=folder) as runtime:
        return runtime.load_blocking(source, backends=[backend], **options).execute_blocking(np.zeros(512))[
            "y"
        ][0]


def test_a_warm_load_in_another_process_compiles_nothing(tmp_path, backend):
    script = f"""
        import sys
        import aio_armnn as ann
        from aio_armnn.native.machine import Machine

        compiled, compile = [], Machine.compile
        Machine.compile = lambda *arguments: compiled.append(1) or compile(*arguments)
        model = ann.load_blocking({str(adder(tmp_path / "a.onnx", 3))!r}, backends=[{backend!r}])
        print(model.execute_blocking([1] * 512)["y"][0], bool(compiled), "onnx" in sys.modules)
    """
    runs = [python(script, AIO_ARMNN_CACHE=str(tmp_path / "cache")) for _ in range(2)]
    assert runs == ["4.0 True True\n", "4.0 False False\n"]
    assert (tmp_path / "cache").stat().st_mode & 0o777 == 0o700


def test_what_changes_the_code_changes_the_key(tmp_path, compilations):
    folder, path = tmp_path / "cache", tmp_path / "a.onnx"
    for _ in range(2):
        assert [added(folder, adder(path, amount)) for amount in (1, 2)] == [1, 2]
        assert added(folder, path, fast_math=True) == added(folder, path, optimize=False) == 2
        assert added(folder, doubler([512])) == 0
        assert len(compilations) == 5


def test_weights_beside_the_model_are_never_stale(tmp_path, compilations):
    folder, beside = tmp_path / "cache", {"save_as_external_data": True, "location": "weights"}
    first, second = (adder(tmp_path / name / "a.onnx", n, **beside) for name, n in [("one", 1), ("two", 2)])
    assert first.read_bytes() == second.read_bytes()
    assert [added(folder, path) for path in (first, first, second)] == [1, 1, 2]
    assert len(compilations) == 2
    second.with_name("weights").write_bytes(np.full(512, 3, np.float32).tobytes())
    assert added(folder, second) == 3
    second.with_name("weights").unlink()
    for source in (second, second.read_bytes()):
        with pytest.raises(ann.ModelError, match="weights"):
            added(folder, source)


def test_any_damage_to_an_entry_is_a_miss(tmp_path):
    store, value = Cache(tmp_path), (b"code", np.arange(5))
    store.put("key", value)
    (entry,) = tmp_path.iterdir()
    whole = entry.read_bytes()
    flips = [whole[:n] + bytes([whole[n] ^ 0xFF]) + whole[n + 1 :] for n in range(len(whole))]
    for damaged in [*flips, *(whole[:n] for n in range(len(whole)))]:
        entry.write_bytes(damaged)
        assert repr(store.get("key")) in ("None", repr(value))  # padding does not matter


def test_a_damaged_entry_is_replaced(tmp_path, compilations):
    assert added(tmp_path, doubler([512])) == 0
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:200])
    assert [added(tmp_path, doubler([512])) for _ in range(2)] == [0, 0]
    assert len(compilations) == 2


@pytest.mark.parametrize("flaw", ["group", "everybody", "owner"])
def test_a_folder_that_others_can_write_is_neither_read_nor_written(tmp_path, monkeypatch, flaw):
    store = Cache(tmp_path)
    store.put("key", 1)
    assert store.get("key") == 1
    if flaw == "owner":
        monkeypatch.setattr(os, "geteuid", lambda: tmp_path.stat().st_uid + 1)
    else:
        tmp_path.chmod({"group": 0o770, "everybody": 0o1777}[flaw])
    store.put("other", 2)
    assert (store.get("key"), len(list(tmp_path.iterdir()))) == (None, 1)


def test_a_cache_that_cannot_exist_is_no_obstacle(tmp_path):
    path = adder(tmp_path / "a.onnx", 1)
    assert added(path / "cache", path) == added(False, path) == 1


def test_the_entries_used_longest_ago_make_room(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT", 35_000)
    (stranger := tmp_path / "notes.txt").write_bytes(bytes(50_000))
    store = Cache(tmp_path)
    for age, key in enumerate("abc"):
        store.put(key, bytes(10_000))
        os.utime(store._path(key), (age, age))
    store.get("a")
    store.put("d", bytes(10_000))
    assert [key for key in "abcd" if store.get(key)] == ["a", "c", "d"]
    assert stranger.exists()
