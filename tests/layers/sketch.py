"""What lets a case fit on one line: a Network that invents its own inputs, weights and scales."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from aio_armnn import Network, Quantization, dims
from aio_armnn.graph import Tensor
from aio_armnn.network import Gate

# Every case with open dimensions runs at each of these sizes.
SIZES = ({"n": 1, "h": 7, "w": 10, "t": 5}, {"n": 3, "h": 12, "w": 5, "t": 19})
FLOAT_EDGES = [0.0, -0.0, 1, -1, 0.5, -0.5, 1.5, 2.5, -2.5, 3, -3, 6, 7, 1e-20, 1e-4, 20, -20, 80, -80, 127.5]
FLOAT_EDGES += [-128.5, 255.5, 300, -300, 70000, 3e9, -3e9, 1e19, -1e19, np.inf, -np.inf, np.nan]


class Sketch(Network):
    """Real values are roughly standard normal. An integer `kind` quantizes them."""

    def __init__(self, kind, seed):
        super().__init__()
        self.kind = np.dtype(kind)
        self.rng = np.random.default_rng(seed)
        self._fillers = {}

    def scale(self, reach=4.0):
        """A fresh quantization for values within about `reach` of zero, or None for floats."""
        if self.kind.kind == "f":
            return None
        limits = np.iinfo(self.kind)
        zero = 0 if self.kind.itemsize > 1 else limits.min + int(self.rng.integers(100, 156))
        return Quantization(2 * reach / (limits.max - limits.min) * self.rng.uniform(0.8, 1.2), zero)

    def given(self, shape, dtype, fill, quantization=None):
        """An input whose values are `fill(shape)`."""
        name = f"x{len(self.inputs)}"
        self._fillers[name] = fill
        return self.input(name, shape, dtype, quantization)

    def x(self, *shape):
        scale, kind = self.scale(3), self.kind

        def fill(size):
            real = self.rng.standard_normal(size)
            return real if scale is None else scale.quantize(real, kind)

        return self.given(shape, self.kind, fill, scale)

    def ints(self, low, high, *shape, dtype=np.int32):
        return self.given(shape, dtype, lambda size: self.rng.integers(low, high, size))

    def fed(self, values, dtype=None):
        """An input with just these values."""
        array = self.constant(values, dtype).value
        return self.given(array.shape, array.dtype, lambda _: array)

    def edges(self, dtype=None):
        """A vector of the values at which arithmetic goes wrong."""
        dtype = np.dtype(dtype or self.kind)
        if dtype.kind == "b":
            return self.fed([False, True, True])
        if dtype.kind == "f":
            with np.errstate(over="ignore"):
                return self.fed(np.array([*FLOAT_EDGES, *self.rng.standard_normal(9)]).astype(dtype), dtype)
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, dtype.itemsize * 8
        values = [low, low + 1, -100, -7, -2, -1, 0, 1, 2, 3, 7, bits - 1, bits, 100, high - 1, high]
        return self.fed([value for value in values if value >= low], dtype)

    def pairs(self, dtype=None):
        """A column and a row, which broadcast to every pair of edge values."""
        return self.reshape(self.edges(dtype), (-1, 1)), self.edges(dtype)

    def normal(self, *shape):
        return self.rng.standard_normal(shape).astype(np.float32)

    def weights(self, *shape, per_channel=None):
        """Outputs come first. As in TFLite, uint8 has one scale and a zero point, int8 a scale per output."""
        real = self.normal(*shape) / np.float32(math.sqrt(math.prod(shape[1:])))
        if self.kind.kind == "f":
            return self.constant(real, self.kind)
        signed = self.kind.kind == "i"
        peaks = np.abs(real).reshape(shape[0], -1).max(1)
        if not (signed if per_channel is None else per_channel):
            peaks = peaks.max(keepdims=True)
        zeros = 0 if signed else self.rng.integers(110, 146, len(peaks))
        scale = Quantization(peaks / 127, zeros, axis=0)
        return self.constant(scale.quantize(real, np.dtype("i1" if signed else "u1")), quantization=scale)

    def cv(self, x, outputs, size, *, groups=1, bias=True, per_channel=None, padding="same", **options):
        """A convolution with random weights."""
        window = (size,) * (x.rank - 2) if isinstance(size, int) else size
        weights = self.weights(outputs, *window, x.shape[-1] // groups, per_channel=per_channel)
        offsets = self.normal(outputs) / 2 if bias else None
        options.setdefault("quantization", self.scale())
        return self.conv(x, weights, offsets, groups=groups, padding=padding, **options)

    def dw(self, x, size, multiplier=1, **options):
        """A depthwise convolution with random weights."""
        return self.cv(x, x.shape[-1] * multiplier, size, groups=x.shape[-1], **options)

    def fc(self, x, outputs, *, bias=True, per_channel=None, **options):
        weights = self.weights(outputs, x.shape[-1], per_channel=per_channel)
        options.setdefault("quantization", self.scale())
        return self.fully_connected(x, weights, self.normal(outputs) / 2 if bias else None, **options)

    def ew(self, function, *operands, **options):
        """An elementwise layer with a scale of its own."""
        return self.elementwise(function, *operands, quantization=self.scale(), **options)

    def gate(self, inputs, units, outputs=None, *extras):
        """A recurrent gate with random weights, and with the fields that `extras` names."""
        vectors = {name: self.normal(units) for name in ("bias", *extras)}
        return Gate(self.weights(units, inputs), self.weights(units, outputs or units), **vectors)

    def feeds(self, *all_sizes):
        """Seeded inputs: one set, or one for each of `all_sizes` or `SIZES` if a dimension is open."""
        fixed = all(dims.is_fixed(x.shape) for x in self.inputs.values())
        for sizes in SIZES[:1] if fixed else all_sizes or SIZES:
            shapes = {name: dims.evaluate_shape(x.shape, sizes) for name, x in self.inputs.items()}
            yield {n: np.array(self._fillers[n](s), self.inputs[n].dtype) for n, s in shapes.items()}, sizes


@dataclass(frozen=True)
class Case:
    name: str
    kind: str
    build: Callable  # from a Sketch to a tensor, or to a list or a dict of them
    pointwise: bool = False  # each float is judged against itself, not against the largest one

    def __str__(self):
        return f"{self.name}-{self.kind}"

    def network(self):
        net = Sketch(self.kind, zlib.crc32(str(self).encode()))
        results = self.build(net)
        if isinstance(results, Tensor):
            results = [results]
        for name, tensor in results.items() if isinstance(results, dict) else enumerate(results):
            net.output(f"y_{name}", tensor)
        return net


def table(kinds, *, pointwise=False, **builders):
    """One case for each builder in each of the space-separated `kinds`."""
    return [Case(name, kind, build, pointwise) for name, build in builders.items() for kind in kinds.split()]


def reference(net, inputs, sizes=None):
    """The reference's outputs by name, with variables at their initial values."""
    arrays = [np.asarray(inputs[name], x.dtype) for name, x in net.inputs.items()]
    arrays += [variable.initial for variable in net.variables.values()]
    return dict(zip(net.outputs, net.graph().compute(arrays, sizes or {}), strict=False))


def assert_matches(actual, expected, *, pointwise=False):
    """Integers bit for bit, and floats within 2e-5 of the largest value; NaN and infinities must agree."""
    assert list(actual) == list(expected)
    for name, want in expected.items():
        got = actual[name]
        assert (got.shape, got.dtype) == (want.shape, want.dtype), name
        if want.dtype.kind != "f":
            np.testing.assert_array_equal(got, want, err_msg=name)
        elif pointwise:
            np.testing.assert_allclose(got, want, rtol=2e-5, atol=2e-6, err_msg=name)
        else:
            largest = float(np.abs(want[np.isfinite(want)]).max(initial=0))
            share = 1e-3 if want.dtype == np.float16 else 2e-5
            np.testing.assert_allclose(got, want, rtol=0, atol=share * largest, err_msg=name)
