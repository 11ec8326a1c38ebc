"""Transpose convolution, as one ordinary convolution.

The outputs at one position within a stride (a phase) all use the same few taps of the window. So the
convolution makes each phase as channels of its own, and depth-to-space weaves them together.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.graph import Tensor
from aio_armnn.layers.base import require
from aio_armnn.layers.window import Window
from aio_armnn.network.core import TensorLike, as_shape, require_modest
from aio_armnn.network.dense import DenseLayers
from aio_armnn.network.indexing import IndexingLayers
from aio_armnn.network.windows import PaddingLike, PerAxis, window
from aio_armnn.tensor import Array, Quantization

_MOST_GAPS = 1 << 16  # places among the phases' windows that no tap fills; each costs weights of zero


class TransposedLayers(DenseLayers, IndexingLayers):
    def conv_transpose(
        self,
        x: TensorLike,
        weights: TensorLike,
        bias: "TensorLike | None" = None,
        *,
        strides: PerAxis = 1,
        padding: PaddingLike = 0,
        dilations: PerAxis = 1,
        groups: int = 1,
        output_size: Sequence[Dim] | None = None,
        **options: Any,
    ) -> Tensor:
        """Each pixel adds its window, times `weights` (outputs, *window, channels / groups), to the result.

        `padding` is cropped from that, and a negative amount extends it. "same" crops evenly to
        `output_size`, by default the input's size times the stride. `options` are those of `conv`.
        """
        x, weights = self.tensor(x), self.tensor(weights)
        fits = weights.rank == x.rank > 2 and dims.is_fixed(weights.shape)
        require(fits, f"expected weights (outputs, *window, inputs) for {x.shape}, got {weights.shape}")
        outputs, *size, depth = dims.fixed(weights.shape)
        require(groups > 0 and outputs % groups == 0, f"{groups} groups do not divide {outputs} outputs")
        frame = window(x.shape, size, strides, dilations, 0 if isinstance(padding, str) else padding)
        kept = _kept(x.shape[1:-1], frame, padding, output_size)

        taps = _phase_taps(frame, outputs * depth)
        # Without a stride there is one phase, and the convolution can do the dilating.
        spacing = [d if s == 1 else 1 for s, d in zip(frame.strides, frame.dilations, strict=True)]
        pads, runs = [], []
        for n, (start, count), stride, length, step in zip(
            x.shape[1:-1], kept, frame.strides, taps.shape[1:], spacing, strict=True
        ):
            reach = (length - 1) * step
            first = dims.minimum(start // stride, reach)
            pads.append((reach - first, dims.maximum(dims.ceil_div(start + count, stride) - n, 0)))
            runs.append((start - first * stride, 1, count))

        channels = np.repeat(np.arange(outputs).reshape(groups, 1, -1), len(taps), axis=1).ravel()
        if bias is not None:
            offsets = self.tensor(bias)
            require(offsets.shape == (outputs,), f"expected a bias of {outputs}, got {offsets.shape}")
            bias = self._take_channels(offsets, channels)
        kernel = self._phase_weights(weights, taps, groups, channels)
        y = self.conv(x, kernel, bias, padding=pads, dilations=spacing, groups=groups, **options)
        y = self._spread(y, frame.strides, groups, outputs // groups)
        return self._slice(y, [(0, 1, y.shape[0]), *runs, (0, 1, outputs)])

    def _take_channels(self, x: Tensor, channels: Array) -> Tensor:
        return self.reinterpret(self.gather(self.reinterpret(x, None), channels), _scales(x, channels))

    def _phase_weights(self, weights: Tensor, taps: Array, groups: int, channels: Array) -> Tensor:
        """Weights whose outputs are laid out as (groups, phases, outputs of a group)."""
        if weights.quantization and weights.quantization.axis not in (None, 0):
            weights = self.dequantize(weights)
        outputs, depth = weights.shape[0], weights.shape[-1]
        zeros = weights.quantization.zero_points if weights.quantization else (0,)
        nothing = self.broadcast_to(
            self.constant(np.reshape(zeros, (-1, 1, 1)), weights.dtype), (outputs, 1, depth)
        )
        stored = self.reshape(self.reinterpret(weights, None), (outputs, -1, depth))
        picked = self.gather(self.concat([stored, nothing], 1), taps, 1)
        parts = (groups, outputs // groups, len(taps), taps[0].size * depth)
        kernel = self._regroup(picked, parts, (0, 2, 1, 3), (len(channels), *taps.shape[1:], depth))
        return self.reinterpret(kernel, _scales(weights, channels))


def _scales(x: Tensor, channels: Array) -> Quantization | None:
    given = x.quantization
    if given is None or given.axis is None:
        return given
    return Quantization(np.take(given.scales, channels), np.take(given.zero_points, channels), 0)


def _kept(
    sizes: dims.Shape, frame: Window, padding: PaddingLike, output_size: Sequence[Dim] | None
) -> list[tuple[Dim, Dim]]:
    """For each axis, where the result starts among all the positions that a window reaches, and its size."""
    named = padding if isinstance(padding, str) else "valid"
    require(named in ("valid", "same", "same_lower"), f"expected 'valid' or 'same', got {padding!r}")
    fits = len(frame.padding) == len(sizes) and (output_size is None or len(output_size) == len(sizes))
    require(fits, f"expected {len(sizes)} paddings and output sizes, got {padding} and {output_size}")
    result = []
    for axis, (n, stride, span) in enumerate(zip(sizes, frame.strides, frame.spans, strict=True)):
        full, (before, after) = (n - 1) * stride + span, frame.padding[axis]
        natural = full - before - after if named == "valid" else n * stride
        count = natural if output_size is None else as_shape(output_size)[axis]
        if named != "valid":
            before = (dims.maximum(full - count, 0) + int(named == "same_lower")) // 2
        result.append((before, count))
    return result


def _phase_taps(frame: Window, weights_per_tap: int) -> Array:
    """For (phase, *position in the convolution's window), the flat tap of `frame` there, or -1 for none."""
    steps = [d if s > 1 else 1 for s, d in zip(frame.strides, frame.dilations, strict=True)]
    lengths = [(n - 1) * d // s + 1 for n, d, s in zip(frame.size, steps, frame.strides, strict=True)]
    slots = math.prod((*lengths, *frame.strides))
    require_modest(f"a transpose convolution over {frame}", max(weights_per_tap, 1) * slots)
    empty = slots - math.prod(frame.size)
    require(empty <= _MOST_GAPS, f"{frame} leaves {empty} gaps, and at most {_MOST_GAPS} may be: check it")
    taps = np.arange(math.prod(frame.size)).reshape(frame.size)
    spread = np.full(np.multiply(lengths, frame.strides), -1)
    spread[tuple(slice(0, (n - 1) * d + 1, d) for n, d in zip(frame.size, steps, strict=True))] = taps
    # Each axis splits into (position, phase). Phases go first, and positions run backwards.
    positions = tuple(range(0, 2 * len(lengths), 2))
    split = np.flip(spread.reshape(np.column_stack((lengths, frame.strides)).ravel()), positions)
    return split.transpose(*(axis + 1 for axis in positions), *positions).reshape(-1, *lengths)
