"""Valid layers at the ends of their ranges, on each target and with sentinels."""

import numpy as np
import pytest

from aio_armnn import Network, Quantization
from aio_armnn.backend import Options
from aio_armnn.optimizer import optimize
from aio_armnn_cpu import CpuAcc, target
from tests.layers.sketch import table
from tests.layers.test_table import check
from tests.sentinels import guard_cpu


def shared_integers(s, dtype):
    """A convolution chooses how its input is stored, and the other readers must get the same values."""
    x = s.add(*(s.ints(0, np.iinfo(dtype).max // 2, 1, 5, 5, 8, dtype=dtype) for _ in range(2)))
    y = s.conv(x, s.constant(s.rng.integers(0, 3, (4, 3, 3, 8)), dtype), padding="same")
    return [y, s.cast(x, "i8"), s.cast(x, "f8"), s.reduce("sum", x, 1), s.pool("max", x, 2)]


def extreme_biases(s):
    x, bias = s.x(1, 14, 14, 64), s.constant(np.resize([2**31 - 1, -(2**31), 2**30, 0], 64), "i4")
    return [
        s.conv(x, s.weights(64, 3, 3, 64), bias, padding=1, quantization=Quantization(3e3)),
        s.conv(x, s.weights(64, 3, 3, 1), bias, groups=64, quantization=Quantization(1e-9)),
    ]


def largest_winograd_sums(s):
    limits = np.iinfo(s.kind)
    x = s.given((1, 8, 8, 680), s.kind, lambda size: np.full(size, limits.max), Quantization(1, limits.min))
    weights = s.constant(np.full((32, 3, 3, 680), limits.min), s.kind, Quantization(1, limits.max))
    return s.conv(x, weights, padding=1)


def beside_padding(s):
    """Neighbouring rows and images share their halo, and must not share what is not finite."""
    values = s.normal(2, 14, 14, 8)
    values[0, -1, -1, 0], values[0, 3, -1, 1], values[1, 0, 0, 2] = np.inf, np.nan, np.inf
    x = s.relu(s.fed(values))
    return [s.cv(x, 9, 3), s.dw(s.cv(x, 16, 1), 3), s.pool("mean", x, 3, padding="same")]


def only_padding(s):
    x = s.x(1, 0, 0, 8)
    return [s.dw(s.cv(x, 8, 1, padding=7), 3), s.cv(s.dw(x, 3, padding=9), 4, 1)]


def halo_larger_than_a_stack(s):
    return s.dw(s.cv(s.x(1, 12, 12, 4), 64, 1), 3, padding=((1, 1), (12000, 0)), strides=(1, 1000))


def long_sums(s):
    """Equal terms round the same way each time, so a float32 total drifts."""

    def flat(*shape):
        return s.fed(np.where(s.rng.random(shape) < 0.02, 0, 0.7))

    image, row = flat(1, 224, 224, 3), flat(1, 1 << 20)
    means = [s.reduce("mean", image, (1, 2)), s.reduce("sum", row), s.pool("mean", flat(1, 9000, 3), 9000)]
    return [*means, s.instance_norm(image), s.layer_norm(row), s.softmax(flat(50000, 2), 0)]


def long_products(s):
    """The same drift, in a matrix product with constant weights and with given ones, and in a convolution."""
    x, weights = s.fed(np.full((7, 100001), 0.7)), np.full((100001, 3), 0.3)
    image = s.fed(np.full((1, 90, 90, 12), 0.7))
    return [s.matmul(x, weights), s.matmul(x, s.fed(weights)), s.conv(image, np.full((2, 90, 90, 12), 0.3))]


def mean_beyond_int32(s):
    return s.reduce("mean", s.given((3000, 3000), "u1", lambda size: np.full(size, 250), Quantization(1)))


CASES = [
    *table(
        "float32",
        shared_uint32=lambda s: shared_integers(s, "u4"),
        shared_uint64=lambda s: shared_integers(s, "u8"),
        long_sums=long_sums,
        long_products=long_products,
        beside_padding=beside_padding,
        halo_larger_than_a_stack=halo_larger_than_a_stack,
        huge_steps=lambda s: [s.cv(x := s.x(1, 5, 5, 8), 8, 1, dilations=2**40), s.dw(x, 3, strides=2**62)],
    ),
    *table("int8", only_padding=only_padding, extreme_biases=extreme_biases),
    *table("uint8", largest_winograd_sums=largest_winograd_sums, mean_beyond_int32=mean_beyond_int32),
]


@pytest.mark.parametrize("name", target.available())
@pytest.mark.parametrize("case", CASES, ids=str)
def test_target_matches_the_reference(case, name, runtime, monkeypatch):
    guard_cpu(monkeypatch)
    check(case, runtime, [CpuAcc(name)])


def test_tied_weights_are_stored_once(runtime):
    def weight_bytes(layers):
        net = Network()
        x = net.input("x", (2, 64))
        for _ in range(layers):
            x = net.matmul(x, 2 * np.eye(64))
        net.output("y", x)
        model = runtime.load_blocking(net, backends=["CpuAcc"])
        assert (model.execute_blocking(np.ones((2, 64)))["y"] == 2**layers).all()
        (segment,) = optimize(net.graph(), [CpuAcc()], Options()).segments
        return CpuAcc().compile(segment.graph, Options()).constants.nbytes

    assert weight_bytes(10) < 2 * weight_bytes(1)
