"""Seeded random networks that mix every kind of layer, with awkward sizes, scales and weights."""

import math
from contextlib import suppress

import numpy as np

import aio_armnn as ann
from aio_armnn import Quantization, dims
from tests.layers.sketch import Sketch

CHANNELS = (1, 2, 3, 4, 5, 7, 8, 9, 12, 16, 17, 24, 31, 32, 33, 48, 64, 65, 96, 130)
SIDES = (1, 2, 3, 4, 5, 7, 8, 12, 13, 14, 16, 17, 25, 33)
TYPICAL = {"n": 2, "h": 13, "w": 13}
MOST_VALUES = 150_000


def _needs(condition):
    if not condition:
        raise ann.ModelError("the step does not apply")


class Wild(Sketch):
    """Each step takes a tensor, and gives a new one or raises `ModelError` if it does not apply."""

    def __init__(self, seed):
        super().__init__(("float32", "int8", "uint8", "float32", "int8", "uint8", "int16")[seed % 7], seed)
        self.steps, self._read = [], set()
        self.made = [self._first()]
        length = self.rng.integers(2, 9)
        while len(self.steps) < length:
            self._grow()
        for number, x in enumerate(self.made):
            if x not in self._read or self.chance(0.1):
                self.output(f"y{number}", x)

    def pick(self, *options):
        return options[self.rng.integers(len(options))]

    def chance(self, probability):
        return self.rng.random() < probability

    def call_sizes(self):
        sides = [(0, 1, 2), (1,), SIDES, SIDES[6:], SIDES[6:]]
        batches = (self.pick(0, 1), 1, 2, self.pick(0, 1), self.pick(1, 3))
        return [{"n": n, "h": self.pick(*s), "w": self.pick(*s)} for n, s in zip(batches, sides, strict=True)]

    def _first(self):
        sides = SIDES[7:] if self.chance(0.5) else (0, *SIDES * 2)
        names = self.pick("", "h", "hw", "hw", "hw", "hw", "hw", "hw", "hwh")
        share = self.pick(0, 0, 0, 0.5, 1)
        if len(names) > 2:  # larger volumes would take long
            sides, share = SIDES[:7], 0
        spatial = [name if self.chance(share) else self.pick(*sides) for name in names]
        return self.x(self.pick(1, 1, 2, 3, "n", "n"), *spatial, self.pick(*CHANNELS))

    def _grow(self):
        steps = [name for name in dir(self) if name.startswith("step_")]
        name = self.pick(*steps, *["step_conv", "step_depthwise", "step_chain", "step_concat"] * 2)
        x = self.made[-1] if self.chance(0.65) else self.pick(*self.made)
        self.kind = x.dtype
        with suppress(ann.ModelError):
            y = getattr(self, name)(x)
            if y not in self.made and y.rank and dims.evaluate(dims.product(y.shape), TYPICAL) <= MOST_VALUES:
                self.steps.append(f"{name} {self.made.index(x)} {x.shape} -> {y.shape}")
                self.made.append(y)
                self._read.add(x)

    def scale(self, reach=4.0):
        usual = super().scale(reach)
        if usual is None or self.kind.itemsize > 1 or self.chance(0.7):
            return usual
        limits = np.iinfo(self.kind)
        return Quantization(usual.scale, self.pick(limits.min, limits.max - 40, limits.min + 128))

    def weights(self, *shape, per_channel=None):
        if self.kind.kind == "f" or self.chance(0.5):
            return super().weights(*shape, per_channel=per_channel)
        limits = np.iinfo(self.pick("i1", "u1"))
        count = self.pick(1, shape[0])
        zeros = limits.min + self.pick(128, self.rng.integers(100, 156, count), self.pick(0, 255))
        scale = Quantization(
            self.rng.uniform(0.5, 1, count) / 100 / math.sqrt(math.prod(shape[1:])), zeros, axis=0
        )
        values = self.rng.integers(limits.min - 30, limits.max + 30, shape).clip(limits.min, limits.max)
        return self.constant(values, limits.dtype, scale)

    def _activation(self):
        return self.pick(None, None, "relu", "relu6", (-1.0, 1.0))

    def _axis(self, x):
        return self.pick(*range(x.rank), x.rank - 1)

    def _window(self, x):
        axes = range(x.rank - 2)
        if self.chance(0.5):
            return (self.pick(1, 3, 3, 5),) * len(axes), {
                "strides": self.pick(1, 1, 2),
                "padding": self.pick("same", "same", "valid"),
            }
        sides = tuple((self.pick(0, 1, 2, 4), self.pick(0, 1, 3)) for _ in axes)
        return tuple(self.pick(1, 2, 3, 4, 7) for _ in axes), {
            "strides": tuple(self.pick(1, 1, 2, 3) for _ in axes),
            "dilations": tuple(self.pick(1, 1, 2, 3) for _ in axes),
            "padding": self.pick("same", "valid", sides, sides),
        }

    @staticmethod
    def _has_channels(x, rank=3):
        return rank <= x.rank <= 5 and isinstance(x.shape[-1], int) and 0 < x.shape[-1] < 700

    def _like(self, x, shape):
        """Another operand: an earlier tensor of that shape, an input or a constant."""
        earlier = [y for y in self.made if y.spec == (shape, x.dtype)]
        if earlier and self.chance(0.8):
            return self.pick(*earlier)
        if dims.is_fixed(shape) and self.chance(0.5):
            real, scale = self.normal(*shape), x.quantization
            return self.constant(
                real if scale is None else scale.quantize(real, self.kind), quantization=scale
            )
        if all(isinstance(size, int) or size.symbol for size in shape):
            return self.x(*shape)
        return x

    def step_conv(self, x):
        _needs(self._has_channels(x))
        size, options = self._window(x)
        groups = self.pick(1, 1, 1, math.gcd(x.shape[-1], self.pick(2, 3, 4, 8)))
        outputs = max(self.pick(*CHANNELS) // groups, 1) * groups
        return self.cv(
            x,
            outputs,
            size,
            groups=groups,
            bias=self.chance(0.8),
            activation=self._activation(),
            **options,
        )

    def step_depthwise(self, x):
        _needs(self._has_channels(x))
        size, options = self._window(x)
        return self.dw(x, size, self.pick(1, 1, 1, 1, 2), activation=self._activation(), **options)

    def step_chain(self, x):
        _needs(self._has_channels(x))
        y = self.cv(x, self.pick(*CHANNELS), 1) if self.chance(0.6) else self.step_conv(x)
        y = self.step_depthwise(self.step_binary(y) if self.chance(0.2) else y)
        y = self.cv(self.step_binary(y) if self.chance(0.2) else y, x.shape[-1], 1)
        return self.ew("add", x, y) if y.shape == x.shape else y

    def step_winograd(self, x):
        _needs(self._has_channels(x) and x.rank == 4)
        y = self.cv(x, self.pick(33, 48, 64, 67), 1) if x.shape[-1] < 32 else x
        padding = self.pick("same", "same", "valid", ((2, 0), (0, 1)))
        return self.cv(y, self.pick(y.shape[-1], 50, 96), self.pick(3, 3, 3, 4, 5), padding=padding)

    def step_given_weights(self, x):
        _needs(self._has_channels(x))
        size, options = self._window(x)
        groups = math.gcd(x.shape[-1], self.pick(1, 2, 3))
        weights = self.x(groups * self.pick(1, 5, 16), *size, x.shape[-1] // groups)
        y = self.conv(x, weights, groups=groups, quantization=self.scale(40), **options)
        return self.ew("mul", y, 0.05)

    def step_transposed(self, x):
        _needs(self._has_channels(x) and x.rank < 5)
        weights = self.weights(self.pick(*CHANNELS[:12]), *[self.pick(2, 3, 4)] * (x.rank - 2), x.shape[-1])
        return self.conv_transpose(
            x, weights, strides=self.pick(1, 2), padding=self.pick(0, "same"), quantization=self.scale()
        )

    def step_fully_connected(self, x):
        _needs(self._has_channels(x, 2))
        return self.fc(x, self.pick(*CHANNELS, 300), activation=self._activation())

    def step_matmul(self, x):
        _needs(x.rank >= 2)
        flipped = self.transpose(self._like(x, x.shape), (*range(x.rank - 2), x.rank - 1, x.rank - 2))
        other = self._like(x, (*x.shape[self.pick(0, x.rank - 2) : -2], x.shape[-1], self.pick(*CHANNELS)))
        a, b = self.pick((x, flipped), (flipped, x), (x, flipped if other is x else other))
        return self.ew("mul", self.matmul(a, b, quantization=self.scale(40)), 0.05)

    def step_pool(self, x):
        _needs(3 <= x.rank <= 5)
        size, options = self._window(x)
        return self.pool(
            self.pick("max", "mean"),
            x,
            size,
            count_padding=self.chance(0.3),
            ceil=self.chance(0.3),
            **options,
        )

    def step_reduce(self, x):
        axes = tuple({self._axis(x), self._axis(x)})
        return self.reduce(
            self.pick("mean", "max", "min"), x, axes, keepdims=self.chance(0.7), quantization=self.scale()
        )

    def step_along_axis(self, x):
        axis = self._axis(x)
        return self.pick(
            lambda: self.softmax(x, axis, quantization=self.scale(1)),
            lambda: self.layer_norm(x, epsilon=0.1, quantization=self.scale()),
            lambda: self.top_k(x, dims.minimum(x.shape[axis], 3), axis)[0],
            lambda: self.ew("mul", self.cumulative("sum", x, axis, reverse=self.chance(0.5)), 0.1),
        )()

    def step_resize(self, x):
        _needs(3 <= x.rank <= 5)
        size = tuple(self.pick(side * 2, self.pick(*SIDES)) for side in x.shape[1:-1])
        return self.resize(x, size, self.pick("linear", "nearest"))

    def step_unary(self, x):
        return self.ew(self.pick("relu", "tanh", "sigmoid", "hard_swish", "abs", "identity"), x)

    def step_convert(self, x):
        """Never from floats, whose last bits may then decide a whole step."""
        _needs(x.quantization)
        self.kind = np.dtype(self.pick("i1", "u1", "i2", "f4"))
        scale = self.scale()
        return self.quantize(x, scale, self.kind) if scale else self.dequantize(x)

    def step_other_type(self, x):
        """The stored integers, moved about in a type of another width."""
        _needs(x.quantization and x.dtype.itemsize == 1)
        y = self.cast(self.reinterpret(x, None), self.pick("?", "i2", "i4", "i8", "f2", "f4", "f8"))
        moves = "transpose", "transpose", "slice", "reshape", "pad", "tile", "gather", "broadcast"
        for _ in range(3):
            y = getattr(self, f"step_{self.pick(*moves)}")(y)
        return self.reinterpret(self.cast(y, x.dtype), x.quantization)

    def step_indices(self, x):
        """Of quantized values, whose ties are the same on every backend."""
        _needs(x.quantization)
        axis = self._axis(x)
        at = self.arg_reduce(self.pick("max", "min"), x, axis, keepdims=True, last=self.chance(0.5))
        found = self.gather_elements(self.reverse(x, (axis,)), at, axis)
        return self.pick(found, self.scatter_elements(x, at, found, axis))

    def step_attention(self, x):
        _needs(x.rank >= 2 and self.kind.kind == "f")
        keys, values = (self._like(x, x.shape) for _ in range(2))
        scores = self.mul(
            self.matmul(x, self.transpose(keys, (*range(x.rank - 2), x.rank - 1, x.rank - 2))), 0.1
        )
        scores = self.add(scores, self._like(x, x.shape[-2:-1])) if self.chance(0.5) else scores
        return self.matmul(self.softmax(scores), values)

    def step_binary(self, x):
        shape = tuple(1 if self.chance(0.5) else size for size in x.shape)
        other = self._like(x, self.pick(x.shape, x.shape, x.shape[-1:], shape))
        return self.ew(
            self.pick("add", "sub", "mul", "maximum"),
            *self.pick((x, other), (other, x)),
            activation=self._activation(),
        )

    def step_concat(self, x):
        axis = self._axis(x)

        def fits(y):
            alike = (y.rank, y.dtype) == (x.rank, x.dtype)
            return alike and all(a == axis or y.shape[a] == x.shape[a] for a in range(x.rank))

        others = [y for y in self.made if fits(y)]
        if self._has_channels(x) and axis == x.rank - 1:
            others += [self.cv(x, self.pick(*CHANNELS), self.pick(1, 3)) for _ in range(2)]
        parts = [self.pick(*others, self.step_unary(x)) for _ in range(self.pick(1, 2, 3))]
        if x.quantization and self.chance(0.7):
            parts = [self.reinterpret(y, x.quantization) for y in parts]
        return self.concat([x, *parts][:: self.pick(1, -1)], axis, quantization=x.quantization)

    def step_transpose(self, x):
        return self.transpose(x, tuple(self.rng.permutation(x.rank).tolist()))

    def step_reshape(self, x):
        axis, shape = self._axis(x), x.shape
        factor = math.gcd(shape[axis], self.pick(2, 3, 4)) if isinstance(shape[axis], int) else 1
        merged = (*shape[:axis], dims.product(shape[axis : axis + 2]), *shape[axis + 2 :])
        split = (*shape[:axis], shape[axis] // factor, factor, *shape[axis + 1 :])
        return self.reshape(x, self.pick(merged, split if x.rank < 5 else merged, shape[::-1]))

    def step_slice(self, x):
        ranges = np.s_[1:, :-1, ::2, ::-1, 1::3, :8, -2::-2, :1, ::5]
        return self.slice(x, *(self.pick(*ranges) if self.chance(0.4) else slice(None) for _ in x.shape))

    def step_pad(self, x):
        sides = [(self.pick(0, 0, 1, 2), self.pick(0, 0, 1, 3)) for _ in x.shape]
        if self.chance(0.5):
            sides[0] = sides[-1] = (0, 0)
        return self.pad(x, sides, self.pick("constant", "constant", "reflect", "edge"))

    def step_tile(self, x):
        return self.tile(x, tuple(self.pick(1, 1, 2) for _ in x.shape))

    def step_broadcast(self, x):
        return self.broadcast_to(x, tuple(self.pick(1, 3, 9) if size == 1 else size for size in x.shape))

    def step_gather(self, x):
        axis = self._axis(x)
        size, count = x.shape[axis], self.pick(*SIDES)
        reach = size if isinstance(size, int) and size else 1
        at = self.pick(lambda: self.ints(-reach, reach, count), lambda: self.rng.integers(0, reach, count))
        return self.gather(x, at(), axis)

    def step_scan(self, x):
        _needs(self._has_channels(x, 2) and self.kind.kind == "f")

        def body(state, row):
            new = self.ew("tanh", self.add(self.fc(state, x.shape[-1]), row))
            return [new, self.concat([new, state], 0)]

        return self.pick(*self.scan(body, [self.fill(x.shape[1:], 0.5, "f4")], [x], reverse=self.chance(0.5)))
