"""Recurrent layers against ONNX Runtime, and the LSTM's other options against a step written out."""

import numpy as np
import pytest

from aio_armnn import Quantization
from aio_armnn.network import Gate
from tests.layers.oracle import assert_close, normal, onnx_runtime, ours

X, HIDDEN, CELL = normal(6, 3, 4), normal(1, 3, 5), normal(1, 3, 5) ** 2
each_variant = pytest.mark.parametrize(
    "mine, theirs, lengths",
    [
        ({}, {}, None),
        ({"gate_clip": 0.7}, {"clip": 0.7}, None),
        ({}, {}, np.int32([6, 2, 4])),
        ({"reverse": True}, {"direction": "reverse"}, np.int32([6, 2, 4])),
    ],
)


def gates(count, peepholes=(None,) * 4):
    """ONNX's three inputs, and the same as gates."""
    w, r, b = normal(1, count * 5, 4), normal(1, count * 5, 5) / 2, normal(1, count * 10)
    parts = zip(*(np.split(a, count) for a in (w[0], r[0], *np.split(b[0], 2))), peepholes, strict=False)
    return (w, r, b), [Gate(a, c, bias, peephole, recurrent_bias=own) for a, c, bias, own, peephole in parts]


def without_directions(results):
    return [results[0][:, 0], *(state[0] for state in results[1:])]


@each_variant
def test_rnn(mine, theirs, lengths):
    operands, (gate,) = gates(1)
    expected = onnx_runtime("RNN", X, *operands, lengths, HIDDEN, hidden_size=5, outputs=2, **theirs)
    actual = ours(lambda net, x: net.rnn(x, gate, hidden=HIDDEN, lengths=lengths, **mine), X)
    assert_close(actual, without_directions(expected))


@each_variant
@pytest.mark.parametrize("after", [0, 1])
def test_gru(mine, theirs, lengths, after):
    operands, three = gates(3)
    expected = onnx_runtime(
        "GRU", X, *operands, lengths, HIDDEN, hidden_size=5, linear_before_reset=after, outputs=2, **theirs
    )
    actual = ours(
        lambda net, x: net.gru(x, *three, hidden=HIDDEN, reset_after=after, lengths=lengths, **mine), X
    )
    assert_close(actual, without_directions(expected))


@each_variant
@pytest.mark.parametrize("coupled", [0, 1])
def test_lstm(mine, theirs, lengths, coupled):
    peepholes = normal(1, 15)
    operands, (i, o, f, c) = gates(4, [*np.split(peepholes[0], 3), None])
    rest = lengths, HIDDEN, CELL, peepholes
    expected = onnx_runtime(
        "LSTM", X, *operands, *rest, hidden_size=5, input_forget=coupled, outputs=3, **theirs
    )
    chosen = i, None if coupled else f, c, o
    actual = ours(lambda net, x: net.lstm(x, *chosen, hidden=HIDDEN, cell=CELL, lengths=lengths, **mine), X)
    assert_close(actual, without_directions(expected))


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_lstm_with_layer_norm_projection_and_clipping():
    w, r, (bias, norm), projection = normal(3, 5, 4), normal(3, 5, 2), normal(2, 3, 5), normal(2, 5)
    h, c, expected = np.zeros((3, 2)), np.zeros((3, 5)), []
    for row in X:
        sums = row @ w.mT + h @ r.mT
        f, g, o = (sums - sums.mean(2, keepdims=True)) / sums.std(2, keepdims=True) * norm[:, None] + bias[
            :, None
        ]
        c = (sigmoid(f) * c + (1 - sigmoid(f)) * np.tanh(g)).clip(-0.5, 0.5)
        h = (sigmoid(o) * np.tanh(c) @ projection.T + 0.1).clip(-0.3, 0.3)
        expected.append(h)
    three = [Gate(w[k], r[k], bias[k], norm=norm[k]) for k in range(3)]
    options = {
        "projection": projection,
        "projection_bias": [0.1, 0.1],
        "cell_clip": 0.5,
        "projection_clip": 0.3,
    }
    assert_close(ours(lambda net, x: net.lstm(x, None, *three, **options), X), [np.array(expected), h, c])


def integer_lstm(net, x, four, **options):
    batch, units = x.shape[1], four[0].weights.shape[0]
    hidden = net.constant(np.zeros((batch, units)), np.int8, Quantization(2**-7))
    cell = net.constant(np.zeros((batch, units)), np.int16, Quantization(2**-11))
    return net.lstm(x, *four, hidden=hidden, cell=cell, **options)


@pytest.mark.parametrize("extras", [{}, {"peephole": normal(5) / 2}, {"norm": normal(5), "scale": 2**-10}])
def test_integer_lstm_follows_the_float_one(extras):
    def build(net, x):
        x = net.quantize(x, Quantization(0.03, 5))
        w, r = (normal(4, 5, depth) / 3 for depth in (4, 5))
        stored = [[net.quantize(a[k], Quantization(0.01 + 0.001 * k)) for a in (w, r)] for k in range(4)]
        four = [Gate(*pair, bias, **extras) for pair, bias in zip(stored, normal(4, 5), strict=True)]
        return [net.dequantize(integer_lstm(net, x, four)[0]), net.lstm(net.dequantize(x), *four)[0]]

    integer, real = ours(build, X)
    assert np.abs(integer - real).max() < 2 * 2**-7


def test_integer_lstm_saturates_after_the_input_product():
    def build(net, x):
        def gate(weight, recurrent):
            matrices = (net.constant([[n]], np.int8, Quantization(1)) for n in (weight, recurrent))
            return Gate(*matrices)

        return integer_lstm(
            net, net.quantize(x, Quantization(1)), [gate(20, 0), gate(-20, 0), gate(20, 0), gate(20, -16)]
        )

    # Step 1 leaves h = tanh(1). In step 2 the output gate sees 8 - 16 h, where floats would see 20 - 16 h.
    h = np.round(np.tanh(1) * 128)
    expected = [h, np.round(sigmoid(8 - 16 * h / 128) * np.tanh(1) * 128)]
    assert ours(build, np.ones((2, 1, 1), np.float32))[0].ravel().tolist() == expected
