"""Depthwise convolution. A tile is a vector of channels by a few pixels of a row, which share their inputs.

Integers use the dot instruction too: the inputs of neighbouring taps are interleaved, so that each lane
holds one channel's. Where channels are few, a vector is made of pieces from several stretches of the row.
"""

from __future__ import annotations

import itertools
import math
import operator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers import Window
from aio_armnn.native import Index, Type, Value
from aio_armnn.native.values import concat
from aio_armnn.tensor import Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.target import Target

Tap = tuple[int, int]  # which line of the window, and which position along it


@dataclass(frozen=True)
class Depthwise:
    dot: Dot
    source: Buffer  # for each pixel of the result, the corner of its window
    window: Window
    input_strides: dims.Shape  # of the spatial axes
    weights: Array  # (channels, lines, positions)
    bias: Array
    result: Result
    limit: float


class Tile(NamedTuple):
    pixels: int
    channels: int
    pieces: int  # a vector holds `channels` of each of so many stretches of `pixels`

    @property
    def reach(self) -> int:
        return self.pixels * self.pieces


def _tap_groups(lines: int, positions: int, size: int) -> list[list[Tap]]:
    """Taps that one instruction takes. Some lie outside the window, and get no weight."""
    spare = lines % size
    upright = lines if 2 * spare > size else lines - spare
    groups = [[(y + n, x) for n in range(size)] for x in range(positions) for y in range(0, upright, size)]
    if upright < lines:
        taps = list(itertools.product(range(size // spare), range(upright, lines)))
        groups += [[(y, x + dx) for dx, y in taps] for x in range(0, positions, size // spare)]
    return sorted(groups, key=lambda group: group[0][1])


def _zip_lanes(lanes: int, size: int, unit: int) -> list[list[int]]:
    """The two shuffles that interleave runs of `unit` lanes of two vectors, within each 16 bytes."""
    halves = np.arange(2 * lanes).reshape(2, -1, 2, 8 // size // unit, unit)
    return [halves[:, :, half].transpose(1, 2, 0, 3).ravel().tolist() for half in (0, 1)]


def _interleave(vectors: list[Value]) -> list[Value]:
    """As many vectors, in which the values of each channel lie side by side."""
    if len(vectors) == 1:
        return vectors
    half = len(vectors) // 2
    shuffles = _zip_lanes(vectors[0].lanes, vectors[0].dtype.itemsize, half)
    pairs = zip(_interleave(vectors[:half]), _interleave(vectors[half:]), strict=True)
    return [a.shuffle(lanes, b) for a, b in pairs for lanes in shuffles]


def _interleaved_order(lanes: int, group: int) -> list[int]:
    """The channel in each lane of the sums."""
    order: list[int] = (
        np.arange(lanes).reshape(-1, group, 4 if group > 1 else 1).swapaxes(0, 1).ravel().tolist()
    )
    return order


def choose_tile(job: Depthwise, target: Target) -> Tile:
    lanes = job.dot.lanes(target) * job.dot.group
    channels, lines, positions = map(int, job.weights.shape)
    width = job.result.output.shape[-2]
    stride = job.window.strides[-1]
    products = len(_tap_groups(lines, positions, job.dot.group)) * job.dot.group

    def instructions(tile: Tile) -> float:
        columns = (tile.pixels - 1) * stride + positions
        loads = columns * lines * (tile.pieces + (job.dot.group > 1) * 2) / 2
        whole = tile.pixels * (products + 3 * job.dot.group + tile.pieces) + loads + products / 2 + 8
        across = (
            math.ceil(width / tile.reach) if isinstance(width, int) else (32 + tile.reach / 2) / tile.reach
        )
        return whole * across * math.ceil(channels / tile.channels)

    most = max(min(8, 200 // products), 1)  # beyond this the code grows for nothing
    tiles = [
        Tile(pixels, lanes // pieces, pieces)
        for pieces in (1, 2, 4, 8)
        for pixels in range(1, most + 1)
        if pieces == 1 or (pieces <= lanes and not dims.below(width, pixels * pieces))
        if not dims.below(width, pixels)
    ]
    return min(tiles, key=instructions)


def depthwise(assembly: Assembly, job: Depthwise) -> None:
    tile = choose_tile(job, assembly.target)
    *outer, width, _ = job.result.output.shape
    rows = dims.product(outer)
    enough = dims.minimum(width // tile.reach, 1)
    for form, count in (
        (tile, rows * enough),
        (Tile(1, tile.channels * tile.pieces, 1), rows * (1 - enough)),
    ):
        if count != 0:
            filters = Filters(assembly, job, form)
            with assembly.kernel(count, filters.cost(job, count)) as k, k.units() as row:
                compute_row(k, job, filters, row)


class Filters:
    """The weights and the bias, for each block of channels in the order of the lanes."""

    def __init__(self, assembly: Assembly, job: Depthwise, tile: Tile) -> None:
        channels, lines, positions = job.weights.shape
        self.tile = tile
        self.groups = _tap_groups(lines, positions, job.dot.group)
        self.width: int = min(tile.channels, channels)
        self.blocks: int = math.ceil(channels / self.width)
        piece, channel = np.divmod(
            _interleaved_order(tile.channels * tile.pieces, job.dot.group), tile.channels
        )
        self.order: list[int] = np.where(channel < self.width, piece * self.width + channel, -1).tolist()
        starts = np.minimum(np.arange(self.blocks) * self.width, channels - self.width)
        chosen = starts[:, None] + np.minimum(channel, self.width - 1)
        padded = np.pad(job.weights.astype(job.dot.weights), [(0, 0), (0, 4), (0, 4)])
        y, x = np.moveaxis(np.array(self.groups), -1, 0)
        self.weights = assembly.constant(padded[:, y, x][chosen].transpose(0, 2, 1, 3))
        self.bias = assembly.constant(job.bias[chosen])

    def cost(self, job: Depthwise, rows: Dim) -> Dim:
        pixels = rows * job.result.output.shape[-2]
        return pixels * self.blocks * (int(job.weights[0].size) + 6) // self.tile.pieces


def compute_row(
    k: Kernel, job: Depthwise, filters: Filters, row: Index, lines: list[Index] | None = None
) -> None:
    """`lines` are the offsets of the window's lines from its corner, if they are not evenly spaced."""
    spacing = [a * b for a, b in zip(job.window.dilations, job.input_strides, strict=True)]
    taps = itertools.product(*map(range, job.window.size[:-1]))
    lines = lines or [k.size(sum(map(operator.mul, tap, spacing))) for tap in taps]
    tile, width = filters.tile, k.size(job.result.output.shape[-2])
    with k.loop(0, width, tile.reach) as start, k.loop(0, filters.blocks) as block:
        pixel = row * width + k.minimum(k.hide(start), width - tile.reach)
        _compute_tile(k, job, filters, pixel, k.hide(block), lines)


def _compute_tile(
    k: Kernel, job: Depthwise, filters: Filters, pixel: Index, block: Index, offsets: list[Index]
) -> None:
    dot, tile, window = job.dot, filters.tile, job.window
    channels, lines, _ = job.weights.shape
    lanes, split = len(filters.order), len(job.source.shape) - 1
    span: Dim = job.source.shape[-2]
    channel = k.minimum(block * filters.width, channels - filters.width)
    corner = Stream(k, job.source, split).row(pixel) + channel
    stride, dilation, step = window.strides[-1], window.dilations[-1], k.size(job.input_strides[-1])
    last = (tile.pixels - 1) * stride + window.spans[-1] - 1
    line_starts = [corner + offset for offset in offsets]

    loaded: dict[Tap, Value] = {}

    def load(line: int, x: int) -> Value:
        """A tap without weight may be given anything that is there."""
        tap = min(line, lines - 1), min(x, last)
        if tap not in loaded:
            at = (
                line_starts[tap[0]] + (tap[1] + n * tile.pixels * stride) * step for n in range(tile.pieces)
            )
            loaded[tap] = concat([pointer.load(filters.width).resized(tile.channels) for pointer in at])
        return loaded[tap]

    # Each input is read once, in order along the row, and goes to all the pixels that it belongs to.
    uses: dict[tuple[Tap, ...], list[tuple[int, int]]] = {}
    for x, (number, group) in itertools.product(range(tile.pixels), enumerate(filters.groups)):
        uses.setdefault(tuple((line, x * stride + dx * dilation) for line, dx in group), []).append(
            (x, number)
        )

    bias = (k.pointer(filters.bias) + block * lanes).load(lanes)
    start = bias if bias.dtype == dot.total else k.constant(0, Type(dot.total, lanes))
    sums = [start.split(lanes // dot.group) for _ in range(tile.pixels)]
    missing = [len(filters.groups)] * tile.pixels
    packed = k.pointer(filters.weights) + block * (len(filters.groups) * dot.group * lanes)
    count = len(filters.groups) * dot.group
    # Weights that would not stay in registers are cheaper to read again than to spill.
    fit = count + (window.size[-1] + 2) * dot.group <= k.target.registers
    kept = [(packed + n * lanes).load(lanes) for n in range(count * fit)]

    def weights(number: int) -> list[Value]:
        vectors = range(number * dot.group, (number + 1) * dot.group)
        return [kept[n] if fit else (packed + n * lanes).load(lanes, again=True) for n in vectors]

    epilogue = Epilogue(k, job.result, split, job.limit)

    def places(x: int) -> list[Place]:
        return [Place(pixel, channel, filters.width, x + n * tile.pixels, span) for n in range(tile.pieces)]

    shared = epilogue.shared(places(0), filters.order)
    for taps in sorted(uses, key=lambda taps: (taps[-1][1], taps[0][0])):
        inputs = _interleave([load(*tap) for tap in taps])
        for x, number in uses[taps]:
            sums[x] = list(map(dot, sums[x], inputs, weights(number)))
            missing[x] -= 1
            if not missing[x]:
                total = concat(sums[x]) if start is bias else concat(sums[x]).cast(bias.dtype) + bias
                epilogue.finish(total, places(x), filters.order, shared)
