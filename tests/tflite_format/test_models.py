"""Real files: against LiteRT, the same on every backend, and right about real pictures."""

from functools import cache

import numpy as np
import pytest

from aio_armnn.parsers.tflite import parse
from tests import photos
from tests.data import shared
from tests.tflite_format import files
from tests.tflite_format.engines import (
    REFERENCE,
    Defined,
    LiteRT,
    assert_as_accurate_as_litert,
    assert_close,
    assert_matches_floats,
    assert_matches_litert,
    distance,
    in_turn,
    on_kernel_sets,
)

FLOAT = [
    "mobilenet_v1_0.25_224_f32",
    "mlperf_resnet8_f32",
    "deeplabv3_257_f32",
    "face_detection_short_f16",
    "selfie_segmentation_f16",
    "mnist_lstm_f32",
]
QUANTIZED = [
    "mobilenet_v1_0.25_224_uint8",
    "mobilenet_v2_1.0_224_uint8",
    "mobilenet_v2_1.0_224_int8",
    "mlperf_ad_int8",
    "mlperf_kws_int8",
    "mlperf_resnet8_int8",
    "mlperf_vww_int8",
    "person_detect_int8",
    "ssd_mobilenet_v1_coco_uint8_postprocess",
    "ssd_mobilenet_v3_small_int8",
    "movenet_lightning_int8",
    "arm_ds_cnn_small_int16x8",
    "dtln_lstm_int8",
]
DYNAMIC_RANGE = ["mlperf_kws_hybrid", "dtln_stage2_hybrid"]
ONE_KERNEL_SET = "arm_ds_cnn_small_int16x8", "dtln_lstm_int8"  # no spread: they have tests of their own
INT16 = 7


def contents(name):
    return shared(f"models/{name}.tflite").read_bytes()


def for_litert(name):
    """The file as objects, with the one fault mended that LiteRT refuses: a vector's axis other than 0."""
    model = files.unpack(contents(name))
    for tensor in model.subgraphs[0].tensors:
        if files.is_quantized(tensor) and np.shape(tensor.shape) == (1,):
            tensor.quantization.quantizedDimension = 0
    return model


@cache
def input_types(name):
    return [
        (tuple(size or 1 for size in x.info.shape), x.dtype) for x in parse(contents(name)).inputs.values()
    ]


def made_up(name, seed=0):
    """A photo of a person for a model of colour images, and noise for the others."""
    random, inputs = np.random.default_rng(seed), []
    for shape, dtype in input_types(name):
        if len(shape) == 4 and shape[-1] == 3:
            pixels = photos.photo("photo_grace_hopper.bmp", shape[1])
            forms = {"u": pixels, "i": photos.signed(pixels), "f": (pixels / 127.5 - 1).astype(np.float32)}
            inputs.append(forms[dtype.kind])
        else:
            inputs.append(
                files.T(dtype.name, shape, bounds=(0, 1) if dtype.kind == "f" else None).sample(random)
            )
    return inputs


@pytest.mark.parametrize("name", FLOAT)
def test_float_model_matches_litert(name, engine):
    calls = [made_up(name)]
    expected = on_kernel_sets(contents(name), calls)[-1]
    for ours, theirs in zip(in_turn(engine(contents(name)), calls), expected, strict=True):
        assert_close(ours, theirs)


@pytest.mark.parametrize("name", DYNAMIC_RANGE)
def test_dynamic_range_model_is_as_accurate_as_litert(name, engine):
    assert_as_accurate_as_litert(for_litert(name), [made_up(name, seed) for seed in range(16)], engine)


@pytest.mark.parametrize("name", QUANTIZED)
def test_each_operator_is_within_a_step_of_litert(name, reference):
    model = for_litert(name)
    oracle = LiteRT(files.pack(model), REFERENCE, keep_tensors=True)
    oracle(made_up(name))
    for operator in model.subgraphs[0].operators:
        alone, sources = files.one_operator(model, operator)
        kind, output = files.operator_name(model, operator), model.subgraphs[0].tensors[operator.outputs[0]]
        rough = kind == "RESIZE_BILINEAR" or (
            kind in ("SOFTMAX", "LOGISTIC", "TANH") and output.type == INT16
        )
        check = assert_matches_floats if rough else assert_matches_litert
        check(alone, [list(map(oracle.interpreter.get_tensor, sources))], reference)


@pytest.mark.parametrize("name", [name for name in QUANTIZED if name not in ONE_KERNEL_SET])
def test_result_is_within_the_spread_of_litert(name, reference):
    calls = [made_up(name)]
    sets = on_kernel_sets(files.pack(for_litert(name)), calls)
    for ours, *theirs in zip(in_turn(reference(contents(name)), calls), *sets, strict=True):
        spread = max(distance(a, b) for a in theirs for b in theirs)
        step = 1e-4 * np.abs(ours).max() if ours.dtype.kind == "f" else 1
        assert min(distance(ours, other) for other in theirs) <= max(spread, step)


@pytest.mark.parametrize("name", QUANTIZED)
def test_quantized_model_gives_the_same_bits_on_every_backend(name, engine):
    """Against the layers' own definitions, without the optimizer, and for a spread of inner tensors too."""
    net, inputs = parse(contents(name)), made_up(name)
    inner = [layer.output for layer in net.layers if layer.output.quantization]
    for number, tensor in enumerate(inner[:: max(len(inner) // 8, 1)]):
        net.output(f"inner {number}", tensor)
    for ours, defined in zip(engine(net)(inputs), Defined(net)(inputs), strict=True):
        assert_close(ours, defined)


@pytest.mark.parametrize("position", [0, 1])
def test_integer_lstm_is_within_a_step_of_litert_for_100_frames(position, engine):
    """The state is an input too, so each frame starts from LiteRT's. Loud frames saturate the gates."""
    model = for_litert("dtln_lstm_int8")
    operator = model.subgraphs[0].operators[position]
    alone, sources = files.one_operator(model, operator)
    oracle, cell = LiteRT(files.pack(model), REFERENCE, keep_tensors=True), engine(files.pack(alone))
    tensor = oracle.interpreter.get_tensor
    for seed in range(100):
        oracle(made_up("dtln_lstm_int8", seed))
        assert distance(cell(list(map(tensor, sources)))[0], tensor(operator.outputs[0])) <= 1
        cell.state = list(map(tensor, operator.inputs[18:20]))


def test_integer_lstm_does_not_drift_from_litert(engine):
    data, calls = contents("dtln_lstm_int8"), [made_up("dtln_lstm_int8", seed) for seed in range(100)]
    ours, theirs = (np.array(in_turn(model, calls), int) for model in (engine(data), LiteRT(data)))
    assert np.abs(ours - theirs)[-10:].mean() < 1


@pytest.mark.parametrize("name", ["mnist_lstm_f32", "dtln_lstm_int8"])
def test_a_stream_carries_state_and_a_plain_call_starts_afresh(name, default, reference):
    calls, streamed = [made_up(name, seed) for seed in range(4)], default(contents(name))
    expected = in_turn(reference(contents(name)), calls)
    for inputs, carried in zip(calls, expected, strict=True):
        assert_close(streamed(inputs)[0], carried)
        (fresh,) = streamed.model.execute_blocking(*inputs).values()
        assert_close(fresh, reference(contents(name))(inputs)[0])
    assert distance(fresh, carried) > 0


def test_int16_model_matches_arms_own_output(engine):
    x, expected = (np.load(shared(f"inputs/arm_ds_cnn_small_int16x8_{n}.npy")) for n in ("input", "output"))
    net = parse(contents("arm_ds_cnn_small_int16x8"))
    logits = next(layer.output for layer in net.layers if layer.op.kind == "MatMul")
    net.output("logits", logits)
    y, our_logits = engine(net)([x])

    # LiteRT gives Arm's output to the bit, so its logits are Arm's too.
    oracle = LiteRT(contents("arm_ds_cnn_small_int16x8"), REFERENCE, keep_tensors=True)
    assert_close(oracle([x])[0], expected)
    softmax = for_litert("arm_ds_cnn_small_int16x8").subgraphs[0].operators[-1]
    assert distance(our_logits, oracle.interpreter.get_tensor(softmax.inputs[0])) <= 1
    # A step in each logit changes a probability by at most this share of it.
    np.testing.assert_allclose(y, expected, rtol=np.expm1(2 * logits.quantization.scale), atol=1)


@pytest.mark.parametrize(
    ("name", "picture", "prepare", "label"),
    [
        ("mobilenet_v1_0.25_224_f32", "photo_macaw.jpg", lambda x: x / np.float32(127.5) - 1, "macaw"),
        ("mobilenet_v1_0.25_224_uint8", "photo_macaw.jpg", np.asarray, "macaw"),
        ("mobilenet_v2_1.0_224_uint8", "photo_espresso.png", np.asarray, "espresso"),
        ("mobilenet_v2_1.0_224_int8", "photo_espresso.png", np.asarray, "espresso"),
    ],
)
def test_imagenet_photo(name, picture, prepare, label, engine):
    (scores,) = engine(contents(name))([prepare(photos.photo(picture, 224))])
    assert photos.imagenet_label(scores) == label


@pytest.mark.parametrize(("name", "prepare"), [("int8", photos.signed), ("f32", np.float32)])
def test_cifar_photo_is_a_cat(name, prepare, engine):
    (scores,) = engine(contents(f"mlperf_resnet8_{name}"))([prepare(photos.photo("photo_cat.png", 32))])
    assert scores.argmax() == 3


def test_wake_word_model_sees_a_person(engine):
    (scores,) = engine(contents("mlperf_vww_int8"))(
        [photos.signed(photos.photo("photo_grace_hopper.bmp", 96))]
    )
    assert scores.tolist() == [[-101, 101]]


def test_person_detector_tells_its_pictures_apart(engine):
    model = engine(contents("person_detect_int8"))
    pictures = [
        photos.photo(f"input_{name}_96.bmp", 96, "L").view(np.int8) for name in ("no_person", "person")
    ]
    assert [model([picture])[0].argmax() for picture in pictures] == [0, 1]


def test_detector_finds_the_cat(engine):
    model = engine(contents("ssd_mobilenet_v1_coco_uint8_postprocess"))
    _, classes, scores, _ = model([photos.photo("photo_cat.png", 300)])
    assert photos.labels("coco")[int(classes[0, 0])] == "cat"
    assert scores[0, 0] == 0.6328125


def test_open_batch_gives_each_row_its_own_result(engine):
    rows = [made_up("mlperf_kws_int8", seed) for seed in range(3)]
    model = engine(contents("mlperf_kws_int8"))
    (together,) = model([np.concatenate([x for (x,) in rows])])
    assert_close(together, np.concatenate(in_turn(model, rows)))
