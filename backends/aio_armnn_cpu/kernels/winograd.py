"""Winograd's convolution: a square of outputs from fewer products, after a change of basis.

Inputs and weights are evaluated at a few points, multiplied point by point (one matrix product over the
channels for each), and the outputs interpolated. The smallest form has whole coefficients, so it is exact
for integers.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.layers import Window
from aio_armnn.native import Index, Pointer, Value
from aio_armnn.tensor import FLOAT32, INT16, Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result
from aio_armnn_cpu.kernels.panels import PackedPanels
from aio_armnn_cpu.kernels.product import product
from aio_armnn_cpu.kernels.tiling import Product, choose_tile, typical
from aio_armnn_cpu.target import Target

_POINTS = (0, 1, -1, 2, -0.5)  # and infinity. More would cost float32 too much precision
_MEMORY_BYTES = 5  # that a core gets in a cycle, from beyond its own caches


@dataclass(frozen=True)
class Form:
    """`outputs` along each axis of a square, from `taps` weights."""

    outputs: int
    taps: int

    @property
    def inputs(self) -> int:
        return self.outputs + self.taps - 1

    def _powers(self, count: int) -> Array:
        return np.vstack([np.vander(_POINTS[: self.inputs - 1], count, increasing=True), np.eye(count)[-1]])

    @cached_property
    def _scales(self) -> Array:
        """Moved from the inputs' transform to the weights', they leave it short binary fractions."""
        points = _POINTS[: self.inputs - 1]
        return np.array([*(abs(math.prod(p - q for q in points if q != p)) for p in points), 1])[:, None]

    @cached_property
    def of_inputs(self) -> Array:
        return np.round(np.linalg.inv(self._powers(self.inputs)).T * self._scales, 9)

    @cached_property
    def of_weights(self) -> Array:
        return self._powers(self.taps) / self._scales

    @cached_property
    def to_outputs(self) -> Array:
        return self._powers(self.outputs).T

    def squares(self, shape: Shape) -> Shape:
        return (shape[0], *(dims.ceil_div(size, self.outputs) for size in shape[1:3]))

    def overhang(self, size: Dim) -> Dim:
        """How far the last square reaches beyond an axis."""
        return -size % self.outputs if isinstance(size, int) else self.outputs - 1


def choose(window: Window, shape: Shape, depth: int, dot: Dot, target: Target) -> Form | None:
    """The quickest form for a result of that shape, if it clearly beats the direct sum."""
    taps = window.size[0]
    if (window.size, window.strides, window.dilations) != ((taps, taps), (1, 1), (1, 1)) or taps < 3:
        return None
    if dot.data == FLOAT32:
        forms = [Form(outputs, taps) for outputs in range(2, len(_POINTS) + 3 - taps)]
    else:
        forms = [Form(2, 3)] if (dot.data, taps) == (INT16, 3) else []
    batch = shape[0] if isinstance(shape[0], int) else 1
    height, width, channels = map(typical, shape[1:])
    vectors = math.ceil(channels / target.lanes)

    def products(rows: int, count: int, overhead: int) -> float:
        """Cycles for `count` matrices of weights."""
        arithmetic = rows * count * vectors * (math.ceil(depth / dot.group) + overhead) / 2
        return max(arithmetic, count * depth * channels * dot.weights.itemsize / _MEMORY_BYTES)

    def cycles(form: Form) -> float:
        squares = batch * math.ceil(height / form.outputs) * math.ceil(width / form.outputs)
        moved = math.ceil(depth * dot.data.itemsize / target.vector_bytes) + vectors
        return products(squares, form.inputs**2, 3) + squares * form.inputs**2 * moved * 4.0

    best = min(forms, key=cycles, default=None)
    return best if best and cycles(best) < 0.9 * products(batch * height * width, taps**2, 0) else None


def _times(matrix: Array, values: Sequence[Value]) -> list[Value]:
    results = []
    for row in matrix.tolist():
        (factor, total), *rest = sorted(
            ((c, x) for c, x in zip(row, values, strict=True) if c), key=lambda term: term[0] != 1
        )
        total = total if factor == 1 else total * factor
        for factor, x in rest:
            if abs(factor) == 1:
                total = total + x if factor > 0 else total - x
            else:
                total = x.intrinsic("fmuladd", factor, total)
        results.append(total)
    return results


def convolve(
    assembly: Assembly,
    form: Form,
    job: Product,
    line_strides: Shape,
    weights: Array,
    bias: Array,
) -> None:
    """`job` is the direct convolution, and `weights` are (outputs, taps, taps, inputs)."""
    dot, shape = job.dot, job.result.output.shape
    channels, depth = len(weights), weights.shape[-1]
    squares, points = dims.product(form.squares(shape)), form.inputs**2
    # For integers the transform's halves are doubled, and the results divided by 4.
    basis = form.of_weights if dot.total.kind == "f" else 2 * form.of_weights
    evaluated = np.kron(basis, basis) @ weights.transpose(1, 2, 0, 3).reshape(form.taps**2, -1)

    inputs, sums = (
        _planes(assembly, points, squares, *kind) for kind in ((depth, dot.data), (channels, dot.total))
    )
    lanes = assembly.target.vector_bytes // dot.data.itemsize
    with assembly.kernel(squares, squares * points * math.ceil(depth / lanes) * 8) as k, k.units() as square:
        _evaluate(k, form, job.source, line_strides, inputs, square)

    pointwise = Product(dot, inputs, (), depth, Result.plain(sums), shared_rows=1)
    tile = choose_tile(pointwise, assembly.target)
    matrices = evaluated.reshape(points, channels, 1, depth)
    panels = PackedPanels(assembly, dot, tile.vectors, matrices, None, pointwise.result, squares)
    product(assembly, pointwise, panels, tile)

    offsets = assembly.constant(bias)
    cost = squares * points * math.ceil(channels / assembly.target.lanes) * 8
    with assembly.kernel(squares, cost) as k, k.units() as square:
        _interpolate(k, form, job, sums, offsets, square)


def _planes(assembly: Assembly, points: int, squares: Dim, channels: int, dtype: np.dtype) -> Buffer:
    """(points, squares, channels). Planes are an odd number of cache lines apart, to spread over sets."""
    line = 64 // dtype.itemsize
    pitch = (dims.ceil_div(squares * channels, 2 * line) * 2 + 1) * line
    return assembly.temporary((points, pitch), dtype).view((points, squares, channels), (pitch, channels, 1))


def _corner(k: Kernel, form: Form, shape: Shape, square: Index) -> tuple[Index, Index, Index]:
    image, y, x = k.coordinates(square, form.squares(shape))
    return image, y * form.outputs, x * form.outputs


def _pass(k: Kernel, matrix: Array, source: Pointer, apart: Index, lanes: int) -> list[Value]:
    return _times(matrix, [(source + n * apart).load(lanes) for n in range(matrix.shape[1])])


def _evaluate(k: Kernel, form: Form, source: Buffer, strides: Shape, planes: Buffer, square: Index) -> None:
    size, depth, pitch = form.inputs, planes.shape[-1], k.size(planes.strides[0])
    down, across = map(k.size, strides)
    image, y, x = _corner(k, form, source.shape, square)
    corner = k.pointer(source) + image * k.size(source.strides[0]) + y * down + x * across
    width = k.target.vector_bytes // planes.dtype.itemsize
    half_done = k.stack(planes.dtype, size * size * width)
    for channel, lanes in k.strips(depth, width):
        with k.loop(0, size) as row:
            for n, value in enumerate(_pass(k, form.of_inputs, corner + row * down + channel, across, lanes)):
                (half_done + (row * size + n) * width).store(value)
        with k.loop(0, size) as column:
            first = k.pointer(planes) + column * pitch + square * k.size(depth) + channel
            for n, value in enumerate(
                _pass(k, form.of_inputs, half_done + column * width, size * width, lanes)
            ):
                (first + n * size * pitch).store(value)


def _interpolate(k: Kernel, form: Form, job: Product, planes: Buffer, bias: Buffer, square: Index) -> None:
    size, pitch, shape = form.inputs, k.size(planes.strides[0]), job.result.output.shape
    height, length, channels = map(k.size, shape[1:])
    image, y, x = _corner(k, form, shape, square)
    epilogue, width = Epilogue(k, job.result, 3, job.limit), 2 * k.target.lanes
    half_done = k.stack(planes.dtype, form.outputs * size * width)
    for channel, lanes in k.strips(shape[-1], width):
        with k.loop(0, size) as column:
            first = k.pointer(planes) + column * pitch + square * channels + channel
            for n, value in enumerate(_pass(k, form.to_outputs, first, size * pitch, lanes)):
                (half_done + (n * size + column) * width).store(value)
        offset = (k.pointer(bias) + channel).load(lanes)
        with k.loop(0, k.minimum(height - y, form.outputs)) as row:
            pixel = (image * height + y + row) * length + x
            for n, value in enumerate(
                _pass(k, form.to_outputs, half_done + row * size * width, width, lanes)
            ):
                with k.when(form.overhang(shape[2]) == 0 or k.word(x + n) < length):
                    total = value if planes.dtype.kind == "f" else value >> 2
                    epilogue.finish(total + offset, [Place(pixel, channel, lanes, n, shape[2])])
