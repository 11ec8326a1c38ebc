"""The ways in which users and files describe a sliding window."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from aio_armnn.dims import Dim, Shape
from aio_armnn.layers.base import require
from aio_armnn.layers.window import Window, same_padding
from aio_armnn.network.core import as_dim

PerAxis: TypeAlias = int | Sequence[int]
PaddingLike: TypeAlias = str | int | Sequence[int | Sequence[Dim]]


def per_axis(value: PerAxis, rank: int) -> tuple[int, ...]:
    values = (int(value),) * rank if isinstance(value, int | np.integer) else tuple(map(int, value))
    require(
        len(values) == rank and min(values, default=1) > 0, f"expected {rank} positive numbers, got {value}"
    )
    return values


def window(shape: Shape, size: PerAxis, strides: PerAxis, dilations: PerAxis, padding: PaddingLike) -> Window:
    """`padding` is "valid", "same", "same_lower", an amount, or an amount or a pair for each axis."""
    rank = len(shape) - 2
    require(rank > 0, f"expected (batch, *spatial, channels), got {shape}")
    bare = Window(per_axis(size, rank), per_axis(strides, rank), per_axis(dilations, rank), ((0, 0),) * rank)
    if isinstance(padding, str):
        require(padding in ("valid", "same", "same_lower"), f"expected 'valid' or 'same', got {padding!r}")
        if padding == "valid":
            return bare
        same = tuple(map(same_padding, shape[1:-1], bare.spans, bare.strides))
        return replace(bare, padding=same if padding == "same" else tuple((b, a) for a, b in same))
    amounts = [padding] * rank if isinstance(padding, int) else padding
    pairs = [(sides, sides) if isinstance(sides, int | np.integer) else sides for sides in amounts]
    return replace(bare, padding=tuple((as_dim(before), as_dim(after)) for before, after in pairs))
