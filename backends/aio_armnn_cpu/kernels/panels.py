"""The weights of a matrix product, cut into panels of columns as wide as a tile."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod

import numpy as np

from aio_armnn.dims import Dim
from aio_armnn.native import Index, Pointer
from aio_armnn.tensor import Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.rounding import free_order
from aio_armnn_cpu.codegen.streams import Result, Stream


class Panels(ABC):
    count: Dim
    lanes: int
    width: int  # the lanes that hold a column
    order: list[int]  # each lane's column
    stride: Dim  # from one step's weights to the next
    following = 0  # from one panel's weights to the next, where they are worth fetching early

    @abstractmethod
    def weights(self, k: Kernel, row: Index, panel: Index) -> Pointer: ...

    def bias(self, k: Kernel, panel: Index) -> Pointer | None:
        return None


class PackedPanels(Panels):
    """Constants, packed in the order in which they are read."""

    def __init__(
        self,
        assembly: Assembly,
        dot: Dot,
        vectors: int,
        weights: Array,
        bias: Array | None,
        result: Result,
        rows_each: Dim | None = None,
    ) -> None:
        """`weights` are (groups, columns of a group, runs, run).

        With `rows_each`, the groups are not side by side: each has that many rows of the result to itself.
        """
        groups, columns, _, run = weights.shape
        self.lanes = vectors * dot.lanes(assembly.target)
        self.width = min(self.lanes, columns)
        self.stride = self.lanes * dot.group
        mixed = result.rounds and self.width == self.lanes and dot.total.itemsize == 4
        order = free_order(self.lanes, result.output.storage, assembly.target) if mixed else range(self.lanes)
        self.order = [lane if lane < self.width else -1 for lane in order]
        starts = np.minimum(np.arange(math.ceil(columns / self.width)) * self.width, columns - self.width)
        self.count = len(starts) * (groups if rows_each is None else 1)
        self._rows_each = rows_each
        chosen = starts[:, None] + np.maximum(self.order, 0)
        padded = np.pad(dot.pack(weights), [(0, 0)] * 3 + [(0, -run % dot.group)])
        packed = padded.reshape(groups, columns, -1, dot.group)[:, chosen]
        self._size: int = packed[0, 0].size
        self.following = self._size
        self._weights = assembly.constant(packed.transpose(0, 1, 3, 2, 4))
        self._bias = None if bias is None else assembly.constant(bias.reshape(groups, columns)[:, chosen])

    def weights(self, k: Kernel, row: Index, panel: Index) -> Pointer:
        before = 0 if self._rows_each is None else row // k.size(self._rows_each) * k.size(self.count)
        return k.pointer(self._weights) + (before + panel) * self._size

    def bias(self, k: Kernel, panel: Index) -> Pointer | None:
        return None if self._bias is None else k.pointer(self._bias) + panel * self.lanes


class GivenPanels(Panels):
    """Row-major matrices that only a call knows."""

    def __init__(self, matrices: Buffer, lanes: int) -> None:
        """`matrices` is (*rows of the result, depth, columns), with whole panels of columns."""
        self._matrices = matrices
        self.lanes = self.width = lanes
        self.order = list(range(lanes))
        self.count, self.stride = matrices.shape[-1] // lanes, matrices.strides[-2]

    def weights(self, k: Kernel, row: Index, panel: Index) -> Pointer:
        return Stream(k, self._matrices, len(self._matrices.shape) - 2).row(row) + panel * self.lanes
