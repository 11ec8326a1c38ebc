"""Convolutions and matrix products with constant weights, as work for the product and depthwise kernels."""

from __future__ import annotations

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.graph import Parts
from aio_armnn.layers import Conv, Dense, Window
from aio_armnn.layers.dense import sum_type
from aio_armnn.tensor import INT32, INT64, Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Storage
from aio_armnn_cpu.codegen import dot
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.kernels.depthwise import Depthwise, depthwise
from aio_armnn_cpu.kernels.product import Product, product, row_sums
from aio_armnn_cpu.target import Target

_MOST_TAPS = 81  # the depthwise kernel is unrolled


def has_constant_weights(parts: Parts) -> bool:
    weights = parts.inputs[1]
    one_matrix = isinstance(parts.op, Conv) or dims.product(weights.shape[:-2]) == 1
    return one_matrix and all(x.value is not None and x.value.size for x in parts.inputs[1:])


class DenseLayer:
    def __init__(self, parts: Parts, target: Target) -> None:
        op, (x, weights, *bias) = parts.op, parts.inputs
        assert isinstance(op, Dense) and weights.value is not None
        self._window = op.window if isinstance(op, Conv) else None
        self._groups = op.groups if isinstance(op, Conv) else 1
        values = weights.value if self._window else weights.value.reshape(weights.value.shape[-2:]).T
        self._depth: int = values.shape[-1]
        self._weights: Array = values.reshape(len(values), -1)
        if x.dtype.kind != "f":
            wide = INT32 if weights.dtype.itemsize <= 2 else INT64
            self._weights = self._weights.astype(wide) - np.array(op.weight_zeros, wide)[:, None]
        self._bias = np.zeros(len(values), sum_type(x.dtype)) + (bias[0].value if bias else 0)
        one_each = self._depth == 1 and self._groups == len(values) > 1
        self._is_depthwise = one_each and self._weights.shape[1] <= _MOST_TAPS
        self._dot = dot.choose(target, x.dtype, self._weights, may_centre=self._groups == 1)
        self._taps, self._run = self._loops()
        storage = self._dot.storage(x.dtype, op.input_zero)
        self._zero = storage.fill
        halo = tuple(dims.maximum(*sides) for sides in self._window.padding) if self._window else ()
        padded = any(extra != 0 for extra in halo)
        overread = not self._is_depthwise and self._run % self._dot.group != 0
        self.wish = Storage(
            storage.dtype, storage.shift, halo if padded else (), self._zero * padded, overread
        )

    def _loops(self) -> tuple[list[int], int]:
        """The spatial axes that need a loop each, and how many inputs lie side by side within them."""
        if self._window is None:
            return [], self._depth
        axes = list(range(len(self._window.size)))
        if self._groups == 1 and self._window.dilations[-1] == 1:
            return axes[:-1], self._depth * self._window.size[-1]
        return axes, self._depth

    def lower(self, assembly: Assembly, x: Buffer, result: Result) -> None:
        """`x` is stored as `wish` asks."""
        shape = result.output.shape
        if self._window is None:
            source = x.broadcast((*shape[:-1], x.shape[-1]))
        else:
            source = _corners(x, self._window, shape)
        weights, bias, limit = self._weights, self._bias, np.inf
        if bias.dtype.kind != "f":
            reach = 2.0 ** (8 * x.dtype.itemsize)
            limit = float((np.abs(weights).sum(axis=1) * reach + np.abs(bias.astype(float))).max())
            bias = (bias - self._zero * weights.sum(axis=1, dtype=INT64)).astype(bias.dtype)
        if self._window is not None and self._is_depthwise:
            filters = weights.reshape(len(weights), -1, self._window.size[-1])
            depthwise(
                assembly,
                Depthwise(self._dot, source, self._window, x.strides[1:-1], filters, bias, result, limit),
            )
            return
        taps: tuple[tuple[int, Dim], ...] = ()
        if (window := self._window) is not None:
            taps = tuple((window.size[a], window.dilations[a] * x.strides[a + 1]) for a in self._taps)
        row_terms = None
        if self._dot.weights.itemsize == 1 and (excess := _excess(weights)):
            weights, row_terms = weights - excess, row_sums(assembly, source, taps, self._run, excess)
        weights = weights.reshape(self._groups, len(weights) // self._groups, -1, self._run)
        product(assembly, Product(self._dot, source, taps, weights, bias, result, limit, row_terms))


def _corners(x: Buffer, window: Window, shape: dims.Shape) -> Buffer:
    """A view that has, at each output pixel, the first input of its window."""
    spatial = x.strides[1:-1]
    strides = (x.strides[0], *(a * b for a, b in zip(spatial, window.strides, strict=True)), 1)
    before = sum(sides[0] * stride for sides, stride in zip(window.padding, spatial, strict=True))
    return x.view((*shape[:-1], x.shape[-1]), strides, -before)


def _excess(weights: Array) -> int:
    """By how much weights must move to fit int8."""
    return max(int(weights.max()) - 127, 0) + min(int(weights.min()) + 128, 0)
