"""Collecting kernels, constants and buffers into a compiled segment."""

from __future__ import annotations

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.backend.layout import overlaps
from aio_armnn.dims import Dim, Shape
from aio_armnn.graph import Graph, Tensor
from aio_armnn.native import Function, Value
from aio_armnn.tensor import ALIGNMENT, UINT8, Array, DType
from aio_armnn_cpu.buffers import SLACK, Address, Buffer, Region, Storage
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.failures import Failure, status
from aio_armnn_cpu.target import Target


class Launch(NamedTuple):
    layer: str
    kernel: str
    table: tuple[Dim | Address, ...]
    units: Dim
    cost: Dim  # about so many vector instructions
    stretch: int  # fewer units at a time would be wasteful


@dataclass(frozen=True)
class Compiled:
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    code: bytes
    launches: tuple[Launch, ...]
    constants: Array
    constant_offsets: tuple[int, ...]
    arena_sizes: tuple[Dim, ...]
    arena_neighbours: list[list[int]]
    failures: tuple[Failure, ...]
    varies: bool  # whether its time depends on the data


class Assembly:
    def __init__(self, target: Target) -> None:
        self.target = target
        self.layer = ""  # the name that new launches get
        self.launches: list[Launch] = []
        self.varies = False
        self.functions: dict[str, Function] = {}
        self._names: dict[str, str] = {}
        self._constants: list[Array] = []
        self._arena_sizes: list[Dim] = []
        self._failures: list[Failure] = []

    @contextmanager
    def kernel(self, units: Dim, cost: Dim, stretch: int = 1) -> Iterator[Kernel]:
        """Write a kernel and launch it next. Kernels with the same code are compiled once."""
        yield (k := Kernel(self.target))
        name = self._names.setdefault(k.text("kernel"), f"kernel{len(self._names)}")
        self.functions.setdefault(name, k)
        self.launches.append(Launch(self.layer, name, tuple(k.table), units, cost, stretch))

    def fail(self, k: Kernel, expected: Failure, got: Value) -> None:
        """End the kernel, and fail the call with an `InputError`."""
        self._failures.append((f"layer {self.layer!r}: ", *expected))
        k.finish(status(k.argument(len(self._failures)), got))

    def constant(self, value: Array) -> Buffer:
        self._constants.append(value)
        region = Region("constant", len(self._constants) - 1)
        strides = dims.dense_strides(value.shape)
        return Buffer(region, value.dtype, Storage(value.dtype), value.shape, strides, value=value)

    def temporary(self, shape: Shape, dtype: DType, storage: Storage | None = None) -> Buffer:
        """A buffer in the arena. It lives from the first launch that mentions it to the last."""
        storage = storage or Storage(dtype)
        origin, strides, size = storage.arrange(shape)
        self._arena_sizes.append(size * storage.dtype.itemsize + SLACK)
        return Buffer(Region("arena", len(self._arena_sizes) - 1), dtype, storage, shape, strides, origin)

    def finish(self, graph: Graph) -> Compiled:
        lifetimes: dict[Region, tuple[int, int]] = {}
        for step, launch in enumerate(self.launches):
            for entry in launch.table:
                if isinstance(entry, Address):
                    lifetimes[entry.region] = (lifetimes.get(entry.region, (step,))[0], step)
        used = [Region("constant", n) in lifetimes for n in range(len(self._constants))]
        constants, offsets = _joined(
            [c if use else np.empty(0) for c, use in zip(self._constants, used, strict=True)]
        )
        spans = [lifetimes.get(Region("arena", n), (-1, -2)) for n in range(len(self._arena_sizes))]
        return Compiled(
            graph.inputs,
            graph.outputs,
            self.target.machine.compile(self.functions),
            tuple(self.launches),
            constants,
            tuple(offsets),
            tuple(size if span[0] >= 0 else 0 for size, span in zip(self._arena_sizes, spans, strict=True)),
            overlaps(spans),
            tuple(self._failures),
            self.varies,
        )


def _joined(values: list[Array]) -> tuple[Array, list[int]]:
    """All in one block, and where each is. Equal ones, as layers with tied weights have, are stored once."""
    block = np.zeros(sum(value.nbytes + ALIGNMENT for value in values), UINT8)
    offsets, end = [], 0
    seen: dict[tuple[int, int], int] = {}
    for value in values:
        np.ndarray(value.shape, value.dtype, block.data, end)[...] = value
        stored = block[end : end + value.nbytes]
        earlier = seen.setdefault((value.nbytes, zlib.crc32(stored.data)), end)
        is_repeat = earlier != end and np.array_equal(block[earlier : earlier + value.nbytes], stored)
        offsets.append(earlier if is_repeat else end)
        end += 0 if is_repeat else value.nbytes + -value.nbytes % ALIGNMENT
    return block[:end], offsets
