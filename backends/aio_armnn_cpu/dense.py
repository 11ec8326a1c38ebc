"""Convolutions and matrix products, as work for the product and depthwise kernels."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.expressions import Formula
from aio_armnn.graph import Parts, Tensor
from aio_armnn.layers import Conv, Dense
from aio_armnn.layers.dense import sum_type
from aio_armnn.layers.window import Padding
from aio_armnn.tensor import FLOAT32, INT8, INT16, INT32, INT64, Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Storage
from aio_armnn_cpu.codegen import dot
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.kernels import winograd
from aio_armnn_cpu.kernels.depthwise import Depthwise, depthwise
from aio_armnn_cpu.kernels.elementwise import copy, elementwise
from aio_armnn_cpu.kernels.panels import GivenPanels, PackedPanels
from aio_armnn_cpu.kernels.product import product
from aio_armnn_cpu.kernels.tiling import Product, Stage, choose_tile
from aio_armnn_cpu.target import Target

_MOST_TAPS = 81  # the depthwise kernel is unrolled


def dense_layer(parts: Parts, target: Target) -> DenseLayer:
    one_matrix = isinstance(parts.op, Conv) or dims.product(parts.inputs[1].shape[:-2]) == 1
    constant = one_matrix and all(x.value is not None and x.value.size for x in parts.inputs[1:])
    return (ConstantWeights if constant else GivenWeights)(parts, target)


class DenseLayer(ABC):
    dot: Dot

    def __init__(self, parts: Parts, target: Target) -> None:
        assert isinstance(parts.op, Dense)
        self.op = parts.op
        self.x, self.weights, *self.bias = parts.inputs
        self.window = self.op.window if isinstance(self.op, Conv) else None
        self.groups = self.op.groups if isinstance(self.op, Conv) else 1
        # The spatial axes that need a loop each, and how many inputs lie side by side within them.
        self._looped = list(range(len(self.window.size))) if self.window else []
        self.run: Dim = self.weights.shape[-1 if self.window else -2]
        if self.window and self.groups == 1 and self.window.dilations[-1] == 1:
            self.run *= self.window.size[self._looped.pop()]

    @property
    def padding(self) -> Padding:
        """What the kernel reads around the input."""
        return self.window.padding if self.window else ()

    @property
    def is_pointwise(self) -> bool:
        """Whether each row of the result reads the same row of the input, and no other."""
        window = self.window
        return window is None or ({*window.size, *window.strides} == {1} and not self.wish.halo)

    @property
    def wish(self) -> Storage:
        """How the input is best stored."""
        storage = self.dot.storage(self.x.dtype, self.op.input_zero)
        halo = tuple(dims.maximum(*sides) for sides in self.padding)
        padded = any(extra != 0 for extra in halo)
        overread = self.run % self.dot.group != 0
        return Storage(storage.dtype, storage.shift, halo if padded else (), storage.fill * padded, overread)

    def corners(self, x: Buffer, shape: Shape) -> Buffer:
        """A view that has, at each row of a result of that shape, the first input that it reads."""
        if self.window is None:
            return x.broadcast((*shape[:-1], x.shape[-1]))
        spatial = x.strides[1:-1]
        strides = (x.strides[0], *(a * b for a, b in zip(spatial, self.window.strides, strict=True)), 1)
        before = sum(sides[0] * stride for sides, stride in zip(self.window.padding, spatial, strict=True))
        return x.view((*shape[:-1], x.shape[-1]), strides, -before)

    def product(self, x: Buffer, result: Result) -> Product:
        taps: tuple[tuple[int, Dim], ...] = ()
        if (window := self.window) is not None:
            taps = tuple((window.size[a], window.dilations[a] * x.strides[a + 1]) for a in self._looped)
        return Product(self.dot, self.corners(x, result.output.shape), taps, self.run, result, self.groups)

    @abstractmethod
    def lower(self, assembly: Assembly, x: Buffer, result: Result, read: Callable[[Tensor], Buffer]) -> None:
        """`x` is stored as `wish` asks, and `read` gives the other inputs."""


class ConstantWeights(DenseLayer):
    def __init__(self, parts: Parts, target: Target) -> None:
        super().__init__(parts, target)
        self.matrix = self._centred_matrix()
        one_each = self.weights.shape[-1] == 1 and self.groups == len(self.matrix) > 1
        self.is_depthwise = one_each and self.matrix[0].size <= _MOST_TAPS
        exact = dot.choose(target, self.x.dtype, self.matrix, may_centre=self.groups == 1)
        # An odd run would read one value too many, and that could be a NaN.
        halves = self.x.dtype == FLOAT32 and self.run % 2 == 0 and not self.is_depthwise
        fast = dot.for_fast_math(target) if halves else None
        # Winograd in float32 beats bfloat16 in vectors, but not on a matrix unit.
        self.form = None if fast and fast.matrix else self._winograd_form(exact, target)
        self.dot = fast if fast and self.form is None else exact

    def _centred_matrix(self) -> Array:
        """The weights less their zero points, a row for each output channel."""
        values = self.weights.value
        assert values is not None
        matrix: Array = (
            values.reshape(len(values), -1) if self.window else values.reshape(values.shape[-2:]).T
        )
        if self.x.dtype.kind == "f":
            return matrix
        wide = INT32 if values.itemsize <= 2 else INT64
        return np.asarray(np.subtract(matrix, np.array(self.op.weight_zeros)[:, None], dtype=wide))

    def _winograd_form(self, exact: Dot, target: Target) -> winograd.Form | None:
        # Integers grow to 4 times the inputs, 9 times the weights and 4 times the sums.
        small = self.x.dtype.itemsize == self.weights.dtype.itemsize == 1 and dims.below(self.run, 2**11)
        if self.window is None or self.groups > 1 or not (small or self.x.dtype.kind == "f"):
            return None
        shape = (self.x.shape[0], *self.window.output(self.x.shape), len(self.matrix))
        return winograd.choose(self.window, shape, dims.fixed(self.weights.shape)[-1], exact, target)

    @property
    def padding(self) -> Padding:
        if self.window is None or self.form is None:
            return super().padding
        ends = zip(self.window.padding, self.window.output(self.x.shape), strict=True)
        return tuple((before, after + self.form.overhang(size)) for (before, after), size in ends)

    def lower(self, assembly: Assembly, x: Buffer, result: Result, read: Callable[[Tensor], Buffer]) -> None:
        if self.is_depthwise:
            depthwise(assembly, self.filtering(x, result))
        elif self.form is not None:
            squares = self.matrix.reshape(len(self.matrix), self.form.taps, self.form.taps, -1)
            job = replace(self.product(x, result), limit=self._limit())
            winograd.convolve(assembly, self.form, job, x.strides[1:3], squares, self._bias(x))
        else:
            rows, few = dims.product(result.output.shape[:-1]), None
            # A lone row waits for memory, not for arithmetic: it is better off with weights as bytes.
            may_be_one = rows == 1 or (isinstance(rows, dims.Open) and rows.symbol)
            if (
                may_be_one
                and self.dot.weights == INT16
                and np.array_equal(self.matrix.astype(INT8), self.matrix)
            ):
                few = self.multiplication(assembly, x, result, 1, replace(self.dot, weights=INT8))
            product(assembly, *(few if few and rows == 1 else self.multiplication(assembly, x, result)), few)

    def _given_bias(self) -> Array:
        return np.zeros(len(self.matrix), sum_type(self.x.dtype)) + (self.bias[0].value if self.bias else 0)

    def _bias(self, x: Buffer) -> Array:
        """With what the input's zero point, as it is stored, takes from each sum."""
        bias, zero = self._given_bias(), self.op.input_zero + x.storage.shift
        return (bias - zero * self.matrix.sum(axis=1, dtype=INT64)).astype(bias.dtype) if zero else bias

    def _limit(self) -> float:
        if self.x.dtype.kind == "f":
            return np.inf
        products = np.abs(self.matrix).sum(axis=1) * 2.0 ** (8 * self.x.dtype.itemsize)
        return float((products + np.abs(self._given_bias().astype(float))).max())

    def filtering(self, x: Buffer, result: Result) -> Depthwise:
        assert self.window is not None
        filters = self.matrix.reshape(len(self.matrix), -1, self.window.size[-1])
        source, strides = self.corners(x, result.output.shape), x.strides[1:-1]
        return Depthwise(
            self.dot, source, self.window, strides, filters, self._bias(x), result, self._limit()
        )

    def multiplication(
        self,
        assembly: Assembly,
        x: Buffer,
        result: Result,
        span: int | None = None,
        instruction: Dot | None = None,
    ) -> Stage:
        """Tiles start afresh every `span` rows, if that is given."""
        weights, job = (
            self.matrix,
            replace(self.product(x, result), dot=instruction or self.dot, limit=self._limit()),
        )
        if job.dot.weights.itemsize == 1 and (excess := _excess(weights)):
            weights = weights - excess
            job = replace(job, excess=excess, row_terms=assembly.temporary((job.rows,), INT32))
        weights = weights.reshape(self.groups, len(weights) // self.groups, job.runs, -1)
        tile = choose_tile(job, assembly.target, span)
        return Stage(job, PackedPanels(assembly, job.dot, tile.vectors, weights, self._bias(x), result), tile)


def _excess(weights: Array) -> int:
    """By how much weights must move to fit int8."""
    return max(int(weights.max()) - 127, 0) + min(int(weights.min()) + 128, 0)


class GivenWeights(DenseLayer):
    """Weights that a call computes, or one matrix for each member of a batch."""

    def __init__(self, parts: Parts, target: Target) -> None:
        super().__init__(parts, target)
        if self.x.dtype.kind == "f":
            self.dot = dot.for_floats(self.x.dtype)
        elif self.x.dtype.itemsize == self.weights.dtype.itemsize == 1:
            self.dot = Dot(INT16, INT16, INT32, accumulates=False)
        else:
            self.dot = Dot(INT64, INT64, INT64)

    def lower(self, assembly: Assembly, x: Buffer, result: Result, read: Callable[[Tensor], Buffer]) -> None:
        shape, total = result.output.shape, sum_type(x.dtype)
        if 0 in shape:
            return
        result = result.after(
            lambda sums, *bias: sum(bias, sums.cast(total)), self.dot.total, [read(b) for b in self.bias]
        )
        batched = self.window is None and dims.product(self.weights.shape[:-2]) != 1
        job = replace(self.product(x, result), shared_rows=(len(shape) - 2) * batched)
        tile = choose_tile(job, assembly.target)
        lanes, columns = tile.vectors * self.dot.lanes(assembly.target), shape[-1] // self.groups
        padded = dims.ceil_div(columns, lanes) * lanes
        panels = self.panels(assembly, read, shape, lanes)
        if padded == columns:
            product(assembly, job, panels, tile)
            return
        sums = assembly.temporary((*shape[:-1], self.groups * padded), self.dot.total)
        product(assembly, replace(job, result=Result.plain(sums)), panels, tile)
        operands = [_by_group(buffer, self.groups, columns) for buffer in (sums, *result.operands)]
        elementwise(
            assembly, Result(result.formula, tuple(operands), _by_group(result.output, self.groups, columns))
        )

    def panels(
        self, assembly: Assembly, read: Callable[[Tensor], Buffer], shape: Shape, lanes: int
    ) -> GivenPanels:
        """For a result of that shape. The last panel of each group is padded."""
        columns = shape[-1] // self.groups
        matrices = self._matrices(
            assembly, read(self.weights), columns, dims.ceil_div(columns, lanes) * lanes
        )
        each_row = matrices.view(
            (*matrices.shape[:-2], 1, *matrices.shape[-2:]),
            (*matrices.strides[:-2], 0, *matrices.strides[-2:]),
        )
        return GivenPanels(each_row.broadcast((*shape[:-1], *matrices.shape[-2:])), lanes)

    def _matrices(self, assembly: Assembly, weights: Buffer, columns: Dim, padded: Dim) -> Buffer:
        """(..., depth, groups * padded), less the zero points, in the type that the kernel reads."""
        if self.window is not None:
            weights = weights.reshape((weights.shape[0], dims.product(weights.shape[1:]))).transpose((1, 0))
        if weights.dtype.kind == "f" and padded == columns and weights.strides[-1] == 1:
            return weights
        matrices = assembly.temporary((*weights.shape[:-1], self.groups * padded), self.dot.weights)
        source, destination = (_by_group(buffer, self.groups, columns) for buffer in (weights, matrices))
        if weights.dtype.kind == "f":
            copy(assembly, source, destination)
            return matrices
        zeros = assembly.constant(np.array(self.op.weight_zeros, matrices.dtype)).broadcast(weights.shape)
        centre = Formula.trace(lambda w, zero: w.cast(zero.dtype) - zero, weights.dtype, zeros.dtype)
        elementwise(assembly, Result(centre, (source, _by_group(zeros, self.groups, columns)), destination))
        return matrices


def _by_group(buffer: Buffer, groups: int, columns: Dim) -> Buffer:
    """The last axis split into groups, with the first `columns` of each."""
    *strides, step = buffer.strides
    return buffer.view(
        (*buffer.shape[:-1], groups, columns), (*strides, buffer.shape[-1] // groups * step, step)
    )
