"""Seeded random networks, written channels-first with transposes around each window, as ONNX models are."""

import numpy as np

from aio_armnn import Network, Quantization, dims

SIZES = {"batch": 2, "height": 7}
TO_LAST, TO_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


def random_inputs(net, seed=0, sizes=SIZES):
    """An array for each input, by name."""
    rng = np.random.default_rng(seed)
    return {
        name: _values(rng, dims.evaluate_shape(tensor.shape, sizes), tensor.dtype)
        for name, tensor in net.inputs.items()
    }


def random_network(seed, *, quantized=False, hints=(), steps=12):
    """A network whose open dimensions are among `SIZES`. Each layer gets one of `hints`, if there are any."""
    return _Generator(seed, quantized).build(steps, hints)


def _values(rng, shape, dtype):
    if np.dtype(dtype).kind == "f":
        return rng.standard_normal(shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


class _Generator:
    def __init__(self, seed, quantized):
        self.rng = np.random.default_rng([seed, quantized])
        self.net = Network()
        self.dtype = self.pick([np.int8, np.uint8]) if quantized else np.float32
        self.quantized = quantized
        self.tensors = []

    def pick(self, items):
        return items[self.rng.integers(len(items))]

    def scales(self):
        if not self.quantized:
            return None
        middle = 128 if self.dtype == np.uint8 else 0
        return Quantization(float(self.rng.uniform(0.02, 0.05)), middle + int(self.rng.integers(-9, 9)))

    def floats(self, *shape):
        return _values(self.rng, shape, np.float32)

    def weights(self, depth, *shape):
        if not self.quantized:
            return self.floats(*shape) / np.float32(np.sqrt(depth))
        scales = Quantization(0.015 / np.sqrt(depth))
        return self.net.constant(_values(self.rng, shape, np.int8), quantization=scales)

    def build(self, steps, hints):
        shape = self.pick([1, 2, "batch"]), self.pick([2, 4, 6]), self.pick([5, 6, "height"]), 6
        self.tensors.append(self.net.input("x", shape, self.dtype, self.scales()))
        makers = [self.conv, self.conv, self.conv_norm, self.padded_conv, self.pool, self.activation]
        makers += [self.residual, self.residual, self.excite, self.concat, self.pad, self.slice, self.softmax]
        makers += [self.resize, self.shuffle, self.swap, self.offset, self.regroup]
        for _ in range(steps):
            with self.net.scope(backend=self.pick(hints) if hints else None):
                self.tensors.append(self.pick(makers)(self.pick(self.tensors[-3:])))
        self.net.output("last", self.tensors[-1])
        self.net.output("any", self.pick(self.tensors))
        self.net.output("head", self.head(self.pick(self.tensors[-3:])))
        return self.net

    def channels_last(self, x, function):
        return self.net.transpose(function(self.net.transpose(x, TO_LAST)), TO_FIRST)

    def conv(self, x, outputs=None):
        channels, size = x.shape[1], self.pick([1, 3])
        outputs = outputs or self.pick([channels, 4])
        groups = self.pick([1, channels]) if outputs == channels else 1
        weights = self.weights(size * size * channels // groups, outputs, size, size, channels // groups)
        bias = self.pick([None, self.floats(outputs)])
        options = {"padding": "same", "groups": groups, "quantization": self.scales()}
        return self.channels_last(x, lambda y: self.net.conv(y, weights, bias, **options))

    def conv_norm(self, x):
        y = self.conv(x)
        mean, spread, scale, offset = self.floats(4, y.shape[1], 1, 1)
        y = self.net.batch_norm(y, mean, 1 + spread**2, scale, offset)
        return self.net.relu(y, quantization=self.scales(), dtype=self.dtype)

    def pad(self, x):
        spatial = self.rng.integers(0, 2, (2, 2)).tolist()
        channels = self.pick([(0, 0), (0, 0), (0, 0), (1, 1)])
        return self.net.pad(x, [(0, 0), channels, *spatial], value=self.pick([0.0, 0.0, 0.0, 0.5]))

    def padded_conv(self, x):
        return self.conv(self.pad(x))

    def pool(self, x):
        reduction, counted = self.pick(["max", "mean"]), self.pick([False, True])
        options = {"strides": 1, "padding": "same", "count_padding": counted}
        x = self.pick([x, self.pad(x)])
        return self.channels_last(x, lambda y: self.net.pool(reduction, y, 3, **options))

    def activation(self, x):
        name = self.pick(["relu", "relu6", "sigmoid", "hard_swish", "identity", "neg"])
        y = self.net.elementwise(name, x, quantization=self.scales())
        return self.net.mul(x, y, quantization=self.scales()) if name == "sigmoid" else y

    def residual(self, x):
        other = self.pick([y for y in self.tensors if y.shape == x.shape])
        pair = [self.conv(x, x.shape[1]), other]
        return self.net.add(*pair[:: self.pick([1, -1])], quantization=self.scales())

    def excite(self, x):
        gate = self.conv(self.net.reduce("mean", x, (2, 3), keepdims=True), x.shape[1])
        gate = self.net.elementwise("hard_sigmoid", gate, quantization=self.scales())
        return self.net.mul(x, gate, quantization=self.scales())

    def concat(self, x):
        if self.pick([False, True]):
            return self.net.concat([x, self.conv(x, x.shape[1])], 3)
        return self.net.concat([self.conv(x, 2), x, self.conv(x, 2)], 1)

    def slice(self, x):
        whole = slice(None)
        channels = self.pick([whole, slice(None, None, -1), slice(0, 2)])
        return self.net.slice(x, whole, channels, whole, self.pick([whole, slice(None, None, 2)]))

    def softmax(self, x):
        return self.net.softmax(x, self.pick([1, 2, 3]), quantization=self.scales())

    def resize(self, x):
        return self.net.resize(x, (x.shape[2] + 1, 5), self.pick(["nearest", "linear"]), axes=(2, 3))

    def shuffle(self, x):
        batch, channels, *spatial = x.shape
        if channels % 2:
            return x
        y = self.net.reshape(x, (batch, 2, channels // 2, *spatial))
        return self.net.reshape(self.net.transpose(y, (0, 2, 1, 3, 4)), x.shape)

    def swap(self, x):
        fixed = dims.is_fixed(x.shape[2:3])
        return self.net.transpose(x, self.pick([(0, 1, 3, 2), TO_LAST] if fixed else [(0, 3, 2, 1)]))

    def offset(self, x):
        """Subtracts an operand of lower rank: a constant, or a mean of `x`."""
        constant = self.floats(*self.pick([(x.shape[1], 1, 1), (x.shape[1], 1, 1), (1,)]))
        mean = self.net.reduce("mean", x, self.pick([(0,), (0, 1), (0, 1, 2)]))
        other = self.pick([constant, self.net.mul(mean, 0.5, quantization=self.scales())])
        return self.net.sub(x, other, quantization=self.scales())

    def regroup(self, x):
        """Works on the pixels as a sequence."""
        y = self.net.reshape(x, (*x.shape[:2], -1))
        y = self.net.relu(self.net.transpose(y, (0, 2, 1)), quantization=self.scales())
        return self.net.reshape(self.net.transpose(y, (0, 2, 1)), x.shape)

    def head(self, x):
        if not dims.is_fixed(x.shape[1:]):
            x = self.net.reduce("max", x, [a for a in (2, 3) if not dims.is_fixed(x.shape[a : a + 1])])
        depth = dims.product(x.shape[1:])
        flat = self.net.reshape(x, (x.shape[0], depth))
        y = self.net.matmul(flat, self.weights(depth, depth, 5), quantization=self.scales())
        return self.net.add(y, self.floats(5), quantization=self.scales())
