"""A layer that makes no sense is refused when it is built, or when a call's sizes make it so."""

import numpy as np
import pytest

from aio_armnn import InputError, ModelError, Network, Quantization, UnsupportedError
from aio_armnn.network import Gate
from tests.layers.oracle import normal
from tests.layers.sketch import reference

WEIGHTS = normal(4, 3, 3, 3)
MISTAKES = {
    r"layer 'conv' \(Conv\): expected 2 channels": lambda net, x: net.conv(x, normal(4, 1, 1, 2)),
    "expected weights": lambda net, x: net.conv(x, normal(4, 3)),
    "expected a bias of 4": lambda net, x: net.conv(x, WEIGHTS, normal(5)),
    "groups that divides": lambda net, x: net.conv(x, normal(4, 1, 1, 1), groups=3),
    "does not fit the input": lambda net, x: net.conv(x, WEIGHTS, dilations=3),
    "positive numbers": lambda net, x: net.conv(x, WEIGHTS, strides=0),
    "padding of 0 or more": lambda net, x: net.conv(x, WEIGHTS, padding=-1),
    "expected 'valid' or 'same'": lambda net, x: net.conv(x, WEIGHTS, padding="full"),
    "expected 'relu'": lambda net, x: net.conv(x, WEIGHTS, activation="gelu"),
    "3 groups do not divide": lambda net, x: net.conv_transpose(x, normal(4, 1, 1, 1), groups=3),
    "rows, depth": lambda net, x: net.matmul(x, normal(4, 4)),
    "do not broadcast": lambda net, x: net.add(x, normal(2)),
    "operands of one type": lambda net, x: net.add(x, net.cast(x, np.int32)),
    "sqrt is not defined for int32": lambda net, x: net.elementwise("sqrt", net.cast(x, np.int32)),
    "got 'frobnicate'": lambda net, x: net.elementwise("frobnicate", x),
    "cannot branch": lambda net, x: net.elementwise(lambda v: v if v > 0 else -v, x),
    "'add' does not take 1 operand": lambda net, x: net.elementwise("add", x),
    "expected 'max' or 'mean'": lambda net, x: net.pool("median", x, 2),
    "expected an axis from -4 to 3": lambda net, x: net.softmax(x, 4),
    "positive beta": lambda net, x: net.softmax(x, beta=0),
    "cannot reshape": lambda net, x: net.reshape(x, (7, -1)),
    "whole number": lambda net, x: net.reshape(x, (90.0,)),
    "each axis of": lambda net, x: net.transpose(x, (0, 1, 1, 2)),
    "each axis once": lambda net, x: net.permute(x, (0, 1, 1, 2)),
    "step of 0": lambda net, x: net.slice(x, slice(0, 1, 0)),
    "reaches outside": lambda net, x: net.slice_axis(x, 1, 3, 3),
    "cannot broadcast": lambda net, x: net.broadcast_to(x, (5, 6, 3)),
    "differ only along axis 0": lambda net, x: net.concat([x, WEIGHTS], 0),
    "padding mode": lambda net, x: net.pad(x, [(1, 1)] * 4, "mirror"),
    "cannot resize": lambda net, x: net.resize(x, (0, 3)),
    "cannot split": lambda net, x: net.split(x, 2, 1),
    "expected a size of 1": lambda net, x: net.squeeze(x, 1),
    "blocks or groups divide": lambda net, x: net.space_to_depth(x, 2),
    "integers as indices": lambda net, x: net.gather(x, x),
    "expected indices from -4 to 3, got 4": lambda net, x: net.gather(WEIGHTS, 4),
    "expected updates of shape": lambda net, x: net.scatter_nd(x, [[0, 0]], normal(1, 6)),
    "pick from 0 to 3": lambda net, x: net.top_k(x, 4),
    "divides 3 channels": lambda net, x: net.group_norm(x, 2),
    "expected boxes": lambda net, x: net.nms(x, normal(1, 5, 6), 3, 0.5),
    "time, batch, features": lambda net, x: net.rnn(x, Gate(normal(2, 3), normal(2, 2))),
    "equal lengths": lambda net, x: net.scan(lambda a, b: [a], [], [x, WEIGHTS]),
    "layer 'iota' would make 2147483648 constant values": lambda net, x: net.iota(2**31),
    "layer 'broadcast' would make": lambda net, x: net.tile(WEIGHTS, (2**31, 1, 1, 1)),
    "padding 'x' would make": lambda net, x: net.pad(x, [(0, 2**31)] * 4, "wrap"),
    "transpose convolution .* would make": lambda net, x: net.conv_transpose(x, WEIGHTS, strides=2**20),
    "already an input": lambda net, x: net.input("x", (1,)),
    "use None for an open one": lambda net, x: net.input("y", (-1, 3)),
    "only integers can be quantized": lambda net, x: net.input("y", (1,), np.float32, Quantization(1)),
    "zero point is outside": lambda net, x: net.quantize(x, Quantization(1, 200)),
    "2 scales do not fit axis 3": lambda net, x: net.reinterpret(
        net.cast(x, "i1"), Quantization([1, 2], axis=3)
    ),
    "mix the channel scales": lambda net, x: net.reshape(
        net.quantize(x, Quantization([1, 2, 3], axis=3)), [-1]
    ),
    "another network": lambda net, x: Network().relu(x),
    "no output": lambda net, x: net.graph(),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_mistakes_are_model_errors(message):
    net = Network()
    with pytest.raises(ModelError, match=message):
        MISTAKES[message](net, net.input("x", (1, 5, 6, 3)))


def test_other_types_are_unsupported():
    with pytest.raises(UnsupportedError, match="complex64"):
        Network().input("x", (1,), np.complex64)


@pytest.mark.parametrize(
    "build, message",
    [
        (lambda net, x: net.conv(x, WEIGHTS), "does not fit the input"),
        (lambda net, x: net.add(x, normal(4, 1, 1)), "do not broadcast"),
        (lambda net, x: net.split(x, 3, 1)[0], "cannot reshape"),
        (lambda net, x: net.top_k(x, 3, 1)[0], "pick from 0 to 2"),
        (lambda net, x: net.scan(lambda _: [net.slice_axis(x, 1, 2, 1)], [], [[0, 1]])[0], "reaches outside"),
    ],
)
def test_open_sizes_are_checked_for_each_call(build, message):
    net = Network()
    with net.scope("stem"):
        net.output("y", build(net, net.input("x", (1, "h", 6, 3))))
    with pytest.raises(InputError, match=f"layer 'stem.*{message}"):
        reference(net, {"x": normal(1, 2, 6, 3)}, {"h": 2})


@pytest.mark.parametrize("strides", [(9000, 9000), (1, 2**24), (2**31, 2**31)])
def test_transpose_convolution_refuses_a_stride_that_is_all_gaps(strides):
    net = Network()
    with pytest.raises(ModelError, match="at most"):
        net.conv_transpose(net.input("x", (1, 2, 2, 1)), np.ones((1, 3, 3, 1)), strides=strides)
