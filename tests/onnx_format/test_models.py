"""Real models against ONNX Runtime, each on one backend alone."""

import numpy as np
import onnx
import pytest
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from onnx import helper, numpy_helper

import aio_armnn as ann
from aio_armnn.native.machine import Machine
from aio_armnn.parsers import parse
from benchmarks import exports
from tests import photos
from tests.data import shared, unavailable
from tests.gpu.devices import alone
from tests.onnx_format.oracle import assert_close, assert_matches, expected, normal

PHOTOS = {
    "photo_cat.png": "Egyptian cat",
    "photo_espresso.png": "espresso",
    "photo_grace_hopper.bmp": "military uniform",
    "photo_macaw.jpg": "macaw",
}


def pictures(*names):
    return photos.imagenet_normalized(np.concatenate([photos.photo(name, 224) for name in names]))


def downloaded(export):
    shared("models")  # where these are absent, large downloads are not wanted either
    try:
        return export()
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        return unavailable(f"Hugging Face cannot be reached: {error}")


def sentences(batch, length, seed=0):
    tokens = np.random.default_rng(seed).integers(2000, 9000, (batch, length))
    mask = (np.arange(length) < length - 2 * np.arange(batch)[:, None]).astype(np.int64)
    return {"input_ids": tokens, "attention_mask": mask, "token_type_ids": np.zeros_like(tokens)}


def test_mobilenet_names_four_photos_in_one_batch(runtime, backend):
    path, inputs = shared("models/mobilenet_v2_1.0_224_f32.onnx"), {"input": pictures(*PHOTOS)}
    model = runtime.load_blocking(path, backends=[backend])
    outputs = model.execute_blocking(inputs)
    assert model.inputs["input"].shape == ("batch", 3, 224, 224)
    assert_close(outputs, expected(path, inputs))
    assert [photos.imagenet_label(scores) for scores in outputs["logits"]] == list(PHOTOS.values())


def test_mnist_takes_its_listed_weights_as_constants(runtime, backend):
    inputs = {"Input3": normal(1, 1, 28, 28)}
    model = assert_matches(runtime, [backend], shared("models/mnist_cnn_f32.onnx"), inputs)
    assert list(model.inputs) == ["Input3"]


@pytest.mark.parametrize("export", [exports.resnet18, exports.resnet50])
def test_resnet(runtime, backend, export):
    path, inputs = downloaded(export), {"input": pictures("photo_macaw.jpg")}
    outputs = runtime.load_blocking(path, backends=[backend]).execute_blocking(inputs)
    assert_close(outputs, expected(path, inputs))
    assert photos.imagenet_label(outputs["logits"][0]) == "macaw"


def test_float16_squeezenet(runtime, backend):
    inputs = {"data_0": pictures("photo_cat.png").astype(np.float16)}
    assert_matches(runtime, [backend], shared("models/squeezenet_f16.onnx"), inputs, tolerance=1e-3)


def test_yunet_takes_any_picture_size(runtime, backend):
    calls = [{"input": normal(*shape) * 50 + 100} for shape in ((1, 3, 64, 96), (2, 3, 128, 32))]
    assert_matches(runtime, [backend], shared("models/yunet_face_dynamic_f32.onnx"), *calls)


def test_silero_branches_on_the_sample_rate(runtime, backend):
    def call(batch, samples, rate):
        return {"input": normal(batch, samples), "state": normal(2, batch, 128), "sr": np.array(rate)}

    path = shared("models/silero_vad.onnx")
    backends = alone(backend, parse(path.read_bytes(), None))
    model = assert_matches(runtime, backends, path, call(2, 576, 16000), call(1, 288, 8000))
    with pytest.raises(ann.InputError, match="sizes that the model was made for"):
        model.execute_blocking(call(1, 2000, 16000))


def test_minilm(runtime, backend):
    model = assert_matches(runtime, [backend], downloaded(exports.minilm), sentences(2, 11), sentences(1, 4))
    assert model.outputs["last_hidden_state"].shape == ("batch_size", "sequence_length", 384)


def test_minilm_takes_200_lengths_with_no_compilation_and_bounded_memory(monkeypatch):
    budget = 4 << 20
    with ann.Runtime(threads=2, spare_bytes=budget) as runtime:
        model = runtime.load_blocking(downloaded(exports.minilm), backends=["CpuAcc"])
        monkeypatch.delattr(Machine, "compile")
        for length in range(1, 201):
            assert model.execute_blocking(sentences(1, length))["last_hidden_state"].shape == (1, length, 384)
            assert model.stats().plan_bytes <= budget
        assert model.stats().plans < 200


def test_dynamically_quantized_minilm_is_as_near_the_float_result_as_the_peer(runtime, backend):
    path, floats = downloaded(exports.minilm_quantized), downloaded(exports.minilm)
    model = runtime.load_blocking(path, backends=[backend])
    ours = peers = 0
    for seed in range(3):
        inputs = sentences(2, 9, seed)
        (truth,), (peer,) = (expected(source, inputs).values() for source in (floats, path))
        ours += np.abs(model.execute_blocking(inputs)["last_hidden_state"] - truth).mean()
        peers += np.abs(peer - truth).mean()
    assert ours <= 1.5 * peers


def test_quantized_shufflenet_sees_the_macaw_with_the_references_bits(runtime, backend):
    path, image = shared("models/shufflenet_v2_qlinear_int8.onnx"), pictures("photo_macaw.jpg")
    ours, reference = (
        runtime.load_blocking(path, backends=[name]).execute_blocking(image)["output"]
        for name in (backend, "CpuRef")
    )
    assert photos.imagenet_label(ours[0]) == "macaw"
    np.testing.assert_array_equal(ours, reference)


def test_each_quantized_shufflenet_layer_is_within_one_step(runtime):
    proto = onnx.load(shared("models/shufflenet_v2_qlinear_int8.onnx"))
    graph = proto.graph
    del graph.output[:]
    graph.output.extend(
        helper.make_empty_tensor_value_info(name) for node in graph.node for name in node.output
    )
    values = {"input": pictures("photo_macaw.jpg")}
    values |= expected(proto, values, optimize=True)
    weights = {weight.name: weight for weight in graph.initializer}
    nodes = [node for node in graph.node if node.op_type.startswith("Q")]
    assert len(nodes) == 76
    for node in nodes:
        fed = {name: values[name] for name in node.input if name in values}
        inputs = [
            helper.make_tensor_value_info(name, numpy_helper.from_array(x).data_type, x.shape)
            for name, x in fed.items()
        ]
        own = [weights[name] for name in node.input if name in weights]
        alone = helper.make_graph(
            [node], "one", inputs, [helper.make_empty_tensor_value_info(node.output[0])], own
        )
        data = helper.make_model(alone, opset_imports=proto.opset_import).SerializeToString()
        (got,) = runtime.load_blocking(data, backends=["CpuRef"]).execute_blocking(fed).values()
        assert np.abs(got.astype(int) - values[node.output[0]]).max() <= 1, node.name
