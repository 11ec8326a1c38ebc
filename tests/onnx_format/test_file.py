"""Inputs, external data, and files that are unsupported or damaged."""

import contextlib

import numpy as np
import onnx
import pytest

import aio_armnn as ann
from aio_armnn.parsers import parse
from tests.onnx_format.oracle import assert_matches, model, normal
from tests.onnx_format.test_operators import MEASURED, PLANNED


def parsed(text, **options):
    return parse(model(text, **options).SerializeToString())


def test_one_error_lists_every_missing_operator():
    text = """(float[2] x, bool c) => (y) {
        a = StringNormalizer(x) b = local.Known(a) d = com.microsoft.Inverse(b)
        y = If<then_branch=t () => (p) { p = StringSplit(d) }, else_branch=e () => (q) { q = Neg(d) }>(c) }
        <domain: "local", opset_import: ["": 21]> Known (v) => (r) { r = local.Unknown(v) }"""
    missing = "StringNormalizer, StringSplit, com.microsoft.Inverse, local.Unknown"
    with pytest.raises(ann.UnsupportedError, match=missing):
        parsed(text)


@pytest.mark.parametrize(
    ("text", "opset", "message"),
    [
        ("(string[2] x) => (y) { y = Identity(x) }", 21, "input 'x'.*STRING"),
        ("(seq(float[2]) x) => (y) { y = Identity(x) }", 21, "input 'x'.*sequence"),
        ("(float[2] x) => (y) { y = SequenceConstruct(x) }", 21, "sequence"),
        ("(float[] x) => (y) { y = Identity(x) }", 21, "input 'x' has no known rank"),
        ("(float[2] x) => (y) { y = Cast<to=16>(x) }", 21, "node 'y'.*BFLOAT16"),
        ("(float[2, 2] x) => (y) { y = Add<broadcast=1, axis=0>(x, x) }", 6, "opset 7"),
        ("(float[2] x) => (y) { y = Neg(x) }", 999, "got 999"),
    ],
)
def test_unsupported(text, opset, message):
    with pytest.raises(ann.UnsupportedError, match=message):
        parsed(text, opset=opset)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Neg(missing)", "node 'y'.*'missing'"),
        ("a = Neg(y) y = Neg(a)", "cycle"),
        ("y = Add(x)", "node 'y'.*malformed"),
        ("y = Transpose<perm=[0, 0]>(x)", "node 'y'.*each axis"),
        (
            'p = Constant<value_ints=[0, 0, 0, 99999999999]>() y = Pad<mode="wrap">(x, p)',
            "padding of at most",
        ),
        ("a, y = Neg(x)", "no outputs to call"),
        (
            'y = local.F(x) } <domain: "local", opset_import: ["local": 1]> F (v) => (r) { r = local.F(v)',
            "itself",
        ),
    ],
)
def test_malformed(body, message):
    with pytest.raises(ann.ModelError, match=message):
        parsed(f"(float[2, 3] x) => (y) {{ {body} }}")


def test_a_file_that_is_cut_short_is_a_model_error():
    data = model("(float[2] x) => (y) { y = Add(x, k) }", k=normal(2))
    del data.opset_import[1:]
    data = data.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(ann.ModelError):
            parse(data[:length])


def test_damage_raises_only_our_errors():
    random, refused = np.random.default_rng(0), 0
    for proto in (PLANNED | MEASURED).values():
        for _ in range(25):
            data = np.frombuffer(proto.SerializeToString(), np.uint8).copy()
            data[random.integers(1, min(len(data), 400))] ^= 1 << random.integers(8)
            refused += 1
            with contextlib.suppress(ann.ModelError, ann.UnsupportedError):
                parse(data.tobytes())
                refused -= 1
    assert refused > 500


def test_open_sizes_keep_their_names(runtime):
    proto = model('(float[batch, ?, "?", 3] x) => (y) { y = Neg(x) }')
    loaded = assert_matches(runtime, ["CpuRef"], proto, {"x": normal(2, 1, 4, 3)})
    assert loaded.inputs["x"].shape == loaded.outputs["y"].shape == ("batch", None, None, 3)


def test_one_name_may_stand_for_unrelated_sizes(runtime):
    proto = model("(float[n, n] a, float[n, n] b) => (y) { c = Concat<axis=0>(a, b) y = Relu(c) }")
    loaded = assert_matches(runtime, ["CpuRef"], proto, {"a": normal(2, 3), "b": normal(4, 3)})
    assert loaded.inputs["a"].shape == loaded.inputs["b"].shape == ("n", "n")


def test_sizes_that_meet_under_one_name_are_one_size(runtime):
    proto = model("(float[n, n] a, float[n, n] b) => (y) { y = Add(a, b) }")
    loaded = assert_matches(runtime, ["CpuRef"], proto, {"a": normal(2, 3), "b": normal(2, 3, seed=1)})
    assert loaded.outputs["y"].shape == ("n", "n")
    with pytest.raises(ann.InputError, match="input 'b'"):
        loaded.execute_blocking({"a": normal(2, 3), "b": normal(4, 3)})


def test_sparse_weights(runtime):
    proto = model("(float[2, 2] x) => (y) { y = Add(x, k) }")
    values, places = onnx.numpy_helper.from_array(np.float32([5, 7]), "k"), np.array([[0, 1], [1, 0]])
    sparse = onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(places), [2, 2])
    proto.graph.sparse_initializer.append(sparse)
    assert_matches(runtime, ["CpuRef"], proto, {"x": normal(2, 2)})


def with_external_weights(folder, location):
    """Writes a model that adds to its input the two floats at byte 4 of `location`."""
    proto = model("(float[2] x) => (y) { y = Add(x, k) }", k=normal(2))
    onnx.external_data_helper.set_external_data(proto.graph.initializer[0], location, offset=4, length=8)
    proto.graph.initializer[0].ClearField("raw_data")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "model.onnx").write_bytes(proto.SerializeToString())
    return folder / "model.onnx"


def added(runtime, path):
    return runtime.load_blocking(path).execute_blocking(np.float32([10, 20]))["y"].tolist()


def test_external_weights(runtime, tmp_path):
    path = with_external_weights(tmp_path, "weights.bin")
    with pytest.raises(ann.ModelError, match="missing"):
        added(runtime, path)
    np.float32([0, 1]).tofile(tmp_path / "weights.bin")
    with pytest.raises(ann.ModelError, match="8 bytes at 4"):
        added(runtime, path)
    np.float32([0, 1, 2]).tofile(tmp_path / "weights.bin")
    assert added(runtime, path) == [11, 22]
    assert parse(path.read_bytes(), tmp_path).files == [tmp_path / "weights.bin"]
    with pytest.raises(ann.ModelError, match="by its path"):
        added(runtime, path.read_bytes())


@pytest.mark.parametrize("location", ["../other.bin", "{absolute}", "link.bin"])
def test_external_weights_stay_in_the_models_folder(runtime, tmp_path, location):
    np.float32([0, 1, 2]).tofile(outside := tmp_path / "other.bin")
    path = with_external_weights(tmp_path / "model", location.format(absolute=outside))
    path.with_name("link.bin").symlink_to(outside)
    with pytest.raises(ann.ModelError, match="inside the model's folder"):
        added(runtime, path)


def test_external_weights_in_a_hugging_face_cache(runtime, tmp_path):
    repository = tmp_path / "models--someone--name"
    path = with_external_weights(repository / "snapshots/0123/onnx", "model.onnx_data")
    (repository / "blobs").mkdir()
    np.float32([0, 1, 2]).tofile(repository / "blobs/abcd")
    path.with_name("model.onnx_data").symlink_to("../../../blobs/abcd")
    assert added(runtime, path) == [11, 22]
