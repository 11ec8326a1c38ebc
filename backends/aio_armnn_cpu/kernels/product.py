"""Matrix products: the kernel of convolution, fully connected layers and attention.

A tile of sums stays in registers: a few rows (pixels) by a few vectors of columns (output channels). Each
step broadcasts one input of each row against the next weights of a panel. The last tile of each direction
moves back to overlap its neighbour, so there is no code for remainders.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.native import Index, Pointer, Type, Value
from aio_armnn.native.values import concat
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result, Stream
from aio_armnn_cpu.kernels.panels import Panels
from aio_armnn_cpu.target import Target


@dataclass(frozen=True)
class Product:
    dot: Dot
    source: Buffer  # for each row of the result, where its inputs start
    taps: tuple[tuple[int, Dim], ...]  # counts and strides of the loops around a run
    run: Dim  # contiguous inputs; each group's follow the last one's
    result: Result
    groups: int = 1
    shared_rows: int = 0  # the rows share their weights, except along so many leading axes
    limit: float = math.inf  # no sum is larger
    row_terms: Buffer | None = None  # added to all the sums of each row

    @property
    def rows(self) -> Dim:
        return dims.product(self.result.output.shape[:-1])

    @property
    def steps(self) -> Dim:
        """Dot instructions in one run."""
        return dims.ceil_div(self.run, self.dot.group)

    @property
    def runs(self) -> int:
        return math.prod(count for count, _ in self.taps)


class Tile(NamedTuple):
    rows: int
    vectors: int
    span: Dim  # tiles start afresh every so many rows


def typical(size: Dim) -> int:
    return size if isinstance(size, int) else 128


def choose_tile(job: Product, target: Target) -> Tile:
    """The tile with the fewest estimated cycles for each row."""
    dot, shape = job.dot, job.result.output.shape
    columns = typical(shape[-1] // job.groups)
    needed = max(math.ceil(columns / dot.lanes(target)), 1)
    row_axes = [merged(b.shape[:-1], b.strides[:-1]) for b in (job.source, *job.result.buffers)]

    def scattered(axes: list[tuple[Dim, Dim]], span: Dim) -> bool:
        """Whether each row of a tile needs an address of its own."""
        return len(axes) > 1 and axes[-1][0] % span != 0

    def cycles(tile: Tile) -> float:
        rows, vectors, span = tile
        sums = rows * vectors
        step = max(sums / 2, (rows + vectors) / 1.7, 4.5 if dot.accumulates else 1) + 0.3
        addresses = rows * sum(scattered(axes, span) for axes in row_axes)
        whole = job.runs * (typical(job.steps) * step + 3) + sums * 1.5 + addresses + 10
        share = math.ceil(span / rows) / span if isinstance(span, int) else 1.1 / rows
        return whole * share * math.ceil(needed / vectors)

    spans = [dims.product(shape[axis:-1]) for axis in range(job.shared_rows, len(shape))]
    spare = target.registers - 1 - (not dot.accumulates)
    tiles = [
        Tile(rows, vectors, span)
        for span in dict.fromkeys([spans[0], *(span for span in spans if isinstance(span, int))])
        for vectors in range(1, min(needed, 8) + 1)
        for rows in range(1, 15)
        if (rows + (rows > 1)) * vectors <= spare
        and not dims.below(span, rows)
        and (rows <= 8 or not scattered(row_axes[0], span))
        and (vectors * dot.lanes(target) <= columns or vectors == needed)
    ]
    return min(tiles, key=cycles)


def product(assembly: Assembly, job: Product, panels: Panels, tile: Tile) -> None:
    spans = job.rows // tile.span
    enough = dims.minimum(tile.span // tile.rows, 1)
    _launch(assembly, job, panels, tile, spans * dims.ceil_div(tile.span, tile.rows) * enough)
    if enough != 1:  # only a call can say whether there are rows enough for a tile
        _launch(assembly, job, panels, tile._replace(rows=1), job.rows * (1 - enough))


def _block(job: Product, panels: Panels, tile: Tile, target: Target) -> int:
    """How many tiles use a panel before the next one: as many as keep their inputs in a cache."""
    depth = job.runs * typical(job.run)
    weight_bytes = typical(panels.count * panels.lanes) * depth * job.dot.weights.itemsize
    if weight_bytes <= target.l1_bytes // 2:
        return 1
    room = target.l1_bytes // 2 if weight_bytes <= target.l2_bytes // 2 else target.l2_bytes // 3
    return max(room // (tile.rows * typical(job.run) * job.dot.data.itemsize), 4)


def _launch(assembly: Assembly, job: Product, panels: Panels, tile: Tile, tiles: Dim) -> None:
    block = _block(job, panels, tile, assembly.target)
    cost = tiles * panels.count * tile.rows * tile.vectors * (job.runs * job.steps + 4)
    if block == 1:
        with assembly.kernel(tiles, cost) as k, k.units() as number:
            row = _first_row(k, tile, number)
            with k.loop(0, k.size(panels.count)) as panel:
                compute_tile(k, job, panels, tile, row, panel)
        return
    matrices = dims.product(job.result.output.shape[: job.shared_rows])
    blocks = matrices * dims.ceil_div(tiles // matrices, block)
    with assembly.kernel(blocks * panels.count, cost) as k, k.units() as unit:
        part, panel = k.divide(unit, panels.count)
        first, last = (edge * k.argument(tiles) // k.argument(blocks) for edge in (part, part + 1))
        # The tiles of a block take turns to fetch the next panel, so that it comes at an even pace.
        pace = k.word(k.size(panels.stride)) // (last - first) + 1
        with k.loop(first, last) as number:
            ahead = (number - first) * pace * k.size(job.runs * job.steps) + panels.following
            fetch = (ahead, pace) if panels.following else None
            compute_tile(k, job, panels, tile, _first_row(k, tile, number), panel, fetch)


def _first_row(k: Kernel, tile: Tile, number: Index) -> Index:
    if tile.span % tile.rows == 0:
        return number * tile.rows
    span, inside = k.divide(number, dims.ceil_div(tile.span, tile.rows))
    return span * k.size(tile.span) + k.minimum(inside * tile.rows, k.size(tile.span) - tile.rows)


def compute_tile(
    k: Kernel,
    job: Product,
    panels: Panels,
    tile: Tile,
    row: Index,
    panel: Index,
    fetch: tuple[Index, Index] | None = None,
) -> None:
    """`fetch` says which weights to prefetch: how far from the panel's start, and how many a step."""
    dot, lanes = job.dot, job.dot.lanes(k.target)
    split = len(job.source.shape) - 1
    group, inside = k.divide(panel, panels.count // job.groups) if job.groups > 1 else (0, panel)
    columns = k.size(job.result.output.shape[-1] // job.groups)
    column = group * columns + k.minimum(inside * panels.width, columns - panels.width)
    source = Stream(k, job.source, split)
    inputs = [source.row(row, below, tile.span) + group * k.size(job.run) for below in range(tile.rows)]

    bias = panels.bias(k, panel)
    late = bias is not None and bias.dtype != dot.total
    start = k.constant(0, Type(dot.total, panels.lanes)) if bias is None or late else bias
    starts = [start] * tile.rows
    if job.row_terms is not None:
        terms = k.pointer(job.row_terms) + row
        starts = [start + terms[below].splat(panels.lanes) for below in range(tile.rows)]
    sums = [[k.variable(part) for part in start.split(lanes)] for start in starts]

    def step(offset: Index, weights: Pointer) -> None:
        width = lanes * dot.group
        vectors = [(weights + number * width).load(width) for number in range(tile.vectors)]
        for pointer, totals in zip(inputs, sums, strict=True):
            data = dot.broadcast(pointer + offset, lanes)
            for total, vector in zip(totals, vectors, strict=True):
                total.value = dot(total.value, data, vector)

    weights, stride, steps = panels.weights(k, row, panel), k.size(panels.stride), k.size(job.steps)
    with ExitStack() as loops:
        offset: Index = 0
        run: Index = 0
        for count, distance in job.taps:
            position = loops.enter_context(k.loop(0, count))
            offset, run = offset + position * k.size(distance), run * count + position
        origin, weights = weights, weights + run * (steps * stride)
        unroll = _unroll(job.steps, tile)
        with k.loop(0, steps, unroll) as first:
            if fetch is not None:
                (origin + fetch[0] + (run * steps + first) * fetch[1]).prefetch()
            for number in range(unroll):
                step(offset + (first + number) * dot.group, weights + (first + number) * stride)

    totals = [concat([total.value for total in row_sums]) for row_sums in sums]
    if bias is not None and late:
        totals = [total.cast(bias.dtype) + bias for total in totals]
    places = [Place(row, column, panels.width, below, tile.span) for below in range(tile.rows)]
    _finish(Epilogue(k, job.result, split, job.limit), totals, places, panels.order, job.result.width(lanes))


def _unroll(steps: Dim, tile: Tile) -> int:
    if isinstance(steps, int) and 0 < steps <= 6:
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


def row_sums(assembly: Assembly, job: Product, factor: int) -> Buffer:
    """`factor` times the sum of each row's inputs: what weights that were moved by `factor` leave out."""
    result = assembly.temporary((job.rows,), job.dot.total)
    width = assembly.target.vector_bytes
    with assembly.kernel(job.rows, job.rows * job.runs * (job.run // width + 6)) as k, k.units() as row:
        total = k.variable(k.constant(0, Type(result.dtype)))
        pointer = Stream(k, job.source, len(job.source.shape) - 1).row(row)
        with ExitStack() as loops:
            for count, stride in job.taps:
                pointer += loops.enter_context(k.loop(0, count)) * k.size(stride)
            for position, lanes in k.strips(job.run, width):
                total.value += (pointer + position).load(lanes).cast(result.dtype).reduce("add")
        k.pointer(result)[row] = total.value * k.argument(factor).cast(result.dtype)
    return result
