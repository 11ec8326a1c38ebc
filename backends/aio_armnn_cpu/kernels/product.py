"""Matrix products with constant weights: convolution and fully connected layers.

A tile of sums stays in registers: a few rows (pixels) by a few vectors of output channels. Each step
broadcasts one input of each row against the next weights, which are packed in the order that they are read.
The last tile of each direction moves back to overlap its neighbour, so there is no code for remainders.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.native import Index, Pointer, Type, Value
from aio_armnn.native.values import concat
from aio_armnn.tensor import INT32, Array
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.rounding import free_order
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.target import Target


@dataclass(frozen=True)
class Product:
    dot: Dot
    source: Buffer  # for each row of the result, where its inputs start
    taps: tuple[tuple[int, Dim], ...]  # counts and strides of the loops around a contiguous run of inputs
    weights: Array  # (groups, outputs of a group, taps, run); each group's inputs follow the last one's
    bias: Array
    result: Result
    limit: float  # no sum is larger
    row_terms: Buffer | None = None  # added to all the sums of each row

    @property
    def rows(self) -> Dim:
        return dims.product(self.result.output.shape[:-1])

    @property
    def steps(self) -> int:
        """Dot instructions in one run."""
        return math.ceil(self.weights.shape[3] / self.dot.group)


class Tile(NamedTuple):
    rows: int
    vectors: int
    span: Dim  # tiles start afresh every so many rows


def _spans(product: Product) -> list[Dim]:
    shape = product.result.output.shape[:-1]
    fixed = [span for axis in range(len(shape)) if isinstance(span := dims.product(shape[axis:]), int)]
    return [*dict.fromkeys([product.rows, *fixed])]


def choose_tile(product: Product, target: Target) -> Tile:
    """The tile with the fewest estimated cycles for each row."""
    dot, (_, outputs, taps, _) = product.dot, product.weights.shape
    needed = math.ceil(outputs / dot.lanes(target))
    steps = taps * product.steps
    strided = [merged(b.shape[:-1], b.strides[:-1]) for b in (product.source, *product.result.buffers)]

    def cycles(tile: Tile) -> float:
        rows, vectors, span = tile
        sums = rows * vectors
        step = max(sums / 2, (rows + vectors) / 1.7, 4.5 if dot.accumulates else 1) + 0.3
        scattered = sum(len(axes) > 1 and axes[-1][0] % span != 0 for axes in strided)
        whole = steps * step + sums * 1.5 + rows * scattered + 10 + 3 * taps
        # An open count of rows is taken to be large, unless a fixed span shows how it grows.
        share = math.ceil(span / rows) / span if isinstance(span, int) else 1.1 / rows
        return whole * share * math.ceil(needed / vectors)

    spare = target.registers - 1 - (not dot.accumulates)
    tiles = [
        Tile(rows, vectors, span)
        for span in _spans(product)
        for vectors in range(1, min(needed, 8) + 1)
        for rows in range(1, 15)
        if (rows + (rows > 1)) * vectors <= spare
        and not dims.below(span, rows)
        and (rows <= 8 or len(strided[0]) <= 1 or strided[0][-1][0] % span == 0)  # a pointer for each row
        and (vectors * dot.lanes(target) <= outputs or vectors == needed)
    ]
    return min(tiles, key=cycles)


class Panels:
    """The weights, cut into panels as wide as a tile."""

    def __init__(self, assembly: Assembly, product: Product, vectors: int) -> None:
        dot, result = product.dot, product.result
        groups, self.outputs, taps, run = product.weights.shape
        self.lanes = vectors * dot.lanes(assembly.target)
        self.width = min(self.lanes, self.outputs)
        self.per_group = math.ceil(self.outputs / self.width)
        self.count = groups * self.per_group
        mixed = result.rounds and self.width == self.lanes and dot.total.itemsize == 4
        order = free_order(self.lanes, result.output.storage, assembly.target) if mixed else range(self.lanes)
        self.order = [lane if lane < self.width else -1 for lane in order]
        starts = np.minimum(np.arange(self.per_group) * self.width, self.outputs - self.width)
        columns = starts[:, None] + np.maximum(self.order, 0)
        padded = np.pad(product.weights.astype(dot.weights), [(0, 0)] * 3 + [(0, -run % dot.group)])
        packed = padded.reshape(groups, self.outputs, taps * product.steps, dot.group)[:, columns]
        self.weights = assembly.constant(packed.transpose(0, 1, 3, 2, 4))
        self.bias = assembly.constant(product.bias.reshape(groups, self.outputs)[:, columns])
        self.size = packed[0, 0].size


def product(assembly: Assembly, job: Product) -> None:
    tile = choose_tile(job, assembly.target)
    panels = Panels(assembly, job, tile.vectors)
    if isinstance(tile.span, int):
        _launch(assembly, job, panels, tile, job.rows // tile.span * math.ceil(tile.span / tile.rows))
        return
    # Only a call can say whether there are rows enough for a tile. One of these two has no work.
    enough = dims.minimum(job.rows // tile.rows, 1)
    _launch(assembly, job, panels, tile, dims.ceil_div(job.rows, tile.rows) * enough)
    _launch(assembly, job, panels, Tile(1, tile.vectors, job.rows), job.rows * (1 - enough))


def _block(job: Product, panels: Panels, tile: Tile, target: Target) -> int:
    """How many tiles use a panel before the next one: as many as keep their inputs in a cache."""
    weight_bytes = panels.count * panels.size * job.dot.weights.itemsize
    if weight_bytes <= target.l1_bytes // 2:
        return 1
    room = target.l1_bytes // 2 if weight_bytes <= target.l2_bytes // 2 else target.l2_bytes // 3
    return max(room // (tile.rows * job.weights.shape[3] * job.dot.data.itemsize), 4)


def _launch(assembly: Assembly, job: Product, panels: Panels, tile: Tile, tiles: Dim) -> None:
    block = _block(job, panels, tile, assembly.target)
    sums = tiles * panels.count * tile.rows * tile.vectors
    cost = sums * (job.weights.shape[2] * job.steps + 4)
    if block == 1:
        with assembly.kernel(tiles, cost) as k, k.units() as number, k.loop(0, panels.count) as panel:
            compute_tile(k, job, panels, tile, _first_row(k, tile, number), panel)
        return
    blocks = dims.ceil_div(tiles, block)
    with assembly.kernel(blocks * panels.count, cost) as k, k.units() as unit:
        part, panel = k.divide(unit, panels.count)
        first, last = (edge * k.argument(tiles) // k.argument(blocks) for edge in (part, part + 1))
        with k.loop(first, last) as number:
            compute_tile(k, job, panels, tile, _first_row(k, tile, number), panel)


def _first_row(k: Kernel, tile: Tile, number: Index) -> Index:
    if tile.span % tile.rows == 0:
        return number * tile.rows
    if not isinstance(tile.span, int):
        return k.minimum(number * tile.rows, k.size(tile.span) - tile.rows)
    span, inside = k.divide(number, math.ceil(tile.span / tile.rows))
    return span * tile.span + k.minimum(inside * tile.rows, tile.span - tile.rows)


def compute_tile(k: Kernel, job: Product, panels: Panels, tile: Tile, row: Index, panel: Index) -> None:
    dot, lanes = job.dot, job.dot.lanes(k.target)
    split = len(job.source.shape) - 1
    group, inside = k.divide(panel, panels.per_group) if panels.count > panels.per_group else (0, panel)
    column = group * panels.outputs + k.minimum(inside * panels.width, panels.outputs - panels.width)
    source = Stream(k, job.source, split)
    inputs = [source.row(row, below, tile.span) + group * job.weights.shape[3] for below in range(tile.rows)]

    bias = (k.pointer(panels.bias) + panel * panels.lanes).load(panels.lanes)
    starts = [bias if bias.dtype == dot.total else k.constant(0, Type(dot.total, panels.lanes))] * tile.rows
    if job.row_terms is not None:
        terms = k.pointer(job.row_terms) + row
        starts = [start + terms[below].splat(panels.lanes) for below, start in enumerate(starts)]
    sums = [[k.variable(part) for part in start.split(lanes)] for start in starts]

    def step(offset: Index, weights: Pointer) -> None:
        width = lanes * dot.group
        vectors = [(weights + number * width).load(width) for number in range(tile.vectors)]
        for pointer, totals in zip(inputs, sums, strict=True):
            data = dot.broadcast(pointer + offset, lanes)
            for total, vector in zip(totals, vectors, strict=True):
                total.value = dot(total.value, data, vector)

    with ExitStack() as loops:
        offset: Index = 0
        tap: Index = 0
        for count, stride in job.taps:
            position = loops.enter_context(k.loop(0, count))
            offset, tap = offset + position * k.size(stride), tap * count + position
        stride = panels.lanes * dot.group
        weights = k.pointer(panels.weights) + panel * panels.size + tap * (job.steps * stride)
        unroll = _unroll(job.steps, tile)
        with k.loop(0, job.steps, unroll) as first:
            for number in range(unroll):
                step(offset + (first + number) * dot.group, weights + (first + number) * stride)

    totals = [concat([total.value for total in row_sums]) for row_sums in sums]
    if bias.dtype != dot.total:
        totals = [total.cast(bias.dtype) + bias for total in totals]
    places = [Place(row, column, panels.width, below, tile.span) for below in range(tile.rows)]
    _finish(Epilogue(k, job.result, split, job.limit), totals, places, panels.order, job.result.width(lanes))


def _unroll(steps: int, tile: Tile) -> int:
    if steps <= 6:
        return steps
    return 2 if steps % 2 == 0 and tile.rows * tile.vectors <= 16 else 1


def _finish(
    epilogue: Epilogue, totals: list[Value], places: list[Place], order: list[int], width: int
) -> None:
    """Narrow rows go through the epilogue together, so that packing them to bytes fills its vectors."""
    together = max(width // len(order), 1)
    shared: dict[int, dict[int, Value]] = {}
    for start in range(0, len(totals), together):
        part = places[start : start + together]
        lanes = [lane + n * part[0].lanes if lane >= 0 else -1 for n in range(len(part)) for lane in order]
        if len(part) not in shared:
            shared[len(part)] = epilogue.shared(part, lanes)
        epilogue.finish(concat(totals[start : start + together]), part, lanes, shared[len(part)])


def row_sums(
    assembly: Assembly, source: Buffer, taps: tuple[tuple[int, Dim], ...], run: int, factor: int
) -> Buffer:
    """`factor` times the sum of each row's inputs: what weights that were moved by `factor` leave out."""
    rows = dims.product(source.shape[:-1])
    result = assembly.temporary((rows,), INT32)
    width = assembly.target.vector_bytes
    cost = rows * math.prod(count for count, _ in taps) * (run // width + 6)
    with assembly.kernel(rows, cost) as k, k.units() as row:
        total = k.variable(k.constant(0, Type(INT32)))
        pointer = Stream(k, source, len(source.shape) - 1).row(row)
        with ExitStack() as loops:
            for count, stride in taps:
                pointer += loops.enter_context(k.loop(0, count)) * k.size(stride)
            for position, lanes in k.strips(run, width):
                total.value += (pointer + position).load(lanes).cast(INT32).reduce("add")
        k.pointer(result)[row] = total.value * k.argument(factor).cast(INT32)
    return result
