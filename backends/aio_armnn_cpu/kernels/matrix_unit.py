"""The sums of a tile on Intel's matrix unit, AMX.

It has eight registers of up to 16 rows of 64 bytes. Four hold sums, two hold inputs and two hold weights,
which it reads from the same packed panels as the vector instructions.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from aio_armnn.native import Index, Pointer
from aio_armnn.tensor import UINT8, UINT16
from aio_armnn_cpu.codegen.kernel import Kernel

ROWS, LANES, SUMS = 16, 16, 4
_INPUTS, _WEIGHTS = 4, 6  # the first register of each


class Layout(NamedTuple):
    rows: int  # of a register
    stacked: int  # registers of inputs, one below the other
    vectors: int  # registers of weights, side by side
    steps: int  # groups of inputs that one instruction takes

    @staticmethod
    def of(rows: int, vectors: int, steps: int) -> Layout:
        stacked = 1 if rows <= ROWS else 2
        return Layout(rows // stacked, stacked, vectors, max(n for n in range(1, 17) if steps % n == 0))


@contextmanager
def configured(k: Kernel, layout: Layout) -> Iterator[None]:
    configuration = np.zeros(64, UINT8)
    configuration[0] = 1  # the palette
    configuration[16:32].view(UINT16)[:] = [64] * SUMS + [4 * layout.steps] * 2 + [64] * 2
    configuration[48:56] = [layout.rows] * _WEIGHTS + [layout.steps] * 2
    k.assemble("ldtilecfg ($0)", k.literal(configuration).address)
    yield
    k.assemble("tilerelease")


def _load(k: Kernel, register: int, start: Pointer, stride: Index) -> None:
    k.assemble(f"tileloadd ($0,$1,1), %tmm{register}", start.address, stride * start.dtype.itemsize)


def start(k: Kernel, layout: Layout, bias: Pointer | None) -> None:
    for register in range(layout.stacked * layout.vectors):
        if bias is None:
            k.assemble(f"tilezero %tmm{register}")
        else:
            _load(k, register, bias + register % layout.vectors * LANES, 0)


def step(
    k: Kernel,
    layout: Layout,
    instruction: str,
    inputs: Pointer,
    apart: Index,
    weights: Pointer,
    stride: Index,
) -> None:
    """`apart` is from one row of inputs to the next, and `stride` from one step's weights to the next."""
    for vector in range(layout.vectors):
        column = _WEIGHTS + vector % 2
        _load(k, column, weights + vector * 64 // weights.dtype.itemsize, stride)
        for half in range(layout.stacked):
            if vector == 0:
                _load(k, _INPUTS + half, inputs + half * layout.rows * apart, apart)
            k.assemble(
                f"{instruction} %tmm{column}, %tmm{_INPUTS + half}, %tmm{half * layout.vectors + vector}"
            )


def store(k: Kernel, layout: Layout, sums: Pointer) -> None:
    """Row by row, with no gaps."""
    width = layout.vectors * LANES
    for register in range(layout.stacked * layout.vectors):
        half, vector = divmod(register, layout.vectors)
        corner = sums + half * layout.rows * width + vector * LANES
        k.assemble(f"tilestored %tmm{register}, ($0,$1,1)", corner.address, 4 * width)
