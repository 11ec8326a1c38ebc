"""Matrix products: the kernel of convolution, fully connected layers and attention.

A tile of sums stays in registers: a few rows (pixels) by a few vectors of columns (output channels). Each
step broadcasts one input of each row against the next weights of a panel. The last tile of each direction
moves back to overlap its neighbour, so there is no code for remainders.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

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

RowOf: TypeAlias = Callable[[Index], Index]  # from a tile's number to its first row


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
    excess: int = 0  # by how much the weights were lowered to fit the instruction
    row_terms: Buffer | None = None  # room for what that leaves out of each row's sums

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

    def cost(self, panels: Panels, tile: Tile) -> Dim:
        return self.rows * panels.count * tile.vectors * (self.runs * self.steps + 4)


class Tile(NamedTuple):
    rows: int
    vectors: int
    span: Dim  # tiles start afresh every so many rows


def typical(size: Dim) -> int:
    return size if isinstance(size, int) else 128


def choose_tile(job: Product, target: Target, span: int | None = None) -> Tile:
    """The tile with the fewest estimated cycles for each row, and with that span if one is given."""
    dot, shape = job.dot, job.result.output.shape
    columns = typical(shape[-1] // job.groups)
    needed = max(math.ceil(columns / dot.lanes(target)), 1)
    together = dot.groups_a_load(target, job.steps)
    row_axes = [merged(b.shape[:-1], b.strides[:-1]) for b in (job.source, *job.result.buffers)]

    def scattered(axes: list[tuple[Dim, Dim]], span: Dim) -> bool:
        """Whether each row of a tile needs an address of its own."""
        return len(axes) > 1 and axes[-1][0] % span != 0

    def cycles(tile: Tile) -> float:
        rows, vectors, span = tile
        sums = rows * vectors
        step = max(sums / 2, (rows / together + vectors) / 1.7, 4.5 if dot.accumulates else 1) + 0.3
        addresses = rows * sum(scattered(axes, span) for axes in row_axes)
        whole = job.runs * (typical(job.steps) * step + 3) + sums * 1.5 + addresses + 10
        share = math.ceil(span / rows) / span if isinstance(span, int) else 1.1 / rows
        return whole * share * math.ceil(needed / vectors)

    spans = [dims.product(shape[axis:-1]) for axis in range(job.shared_rows, len(shape))]
    spans = [span] if span else spans
    spare = target.registers - 1 - (not dot.accumulates)
    tiles = [
        Tile(rows, vectors, span)
        for span in dict.fromkeys([spans[0], *(span for span in spans if isinstance(span, int))])
        for vectors in range(1, min(needed, 8) + 1)
        for rows in range(1, 15)
        if (rows + (rows > 1)) * vectors + (rows - 1) * (together > 1) <= spare
        and not dims.below(span, rows)
        and (rows <= 8 or not scattered(row_axes[0], span))
        and (vectors * dot.lanes(target) <= columns or vectors == needed)
    ]
    return min(tiles, key=cycles)


def product(assembly: Assembly, job: Product, panels: Panels, tile: Tile) -> None:
    if job.row_terms is not None:
        with assembly.kernel(job.rows, job.rows * job.runs * (job.steps // 16 + 6)) as k:
            sum_rows(k, job, k.begin, k.end)
    spans = job.rows // tile.span
    enough = dims.minimum(tile.span // tile.rows, 1)
    _launch(assembly, job, panels, tile, spans * dims.ceil_div(tile.span, tile.rows) * enough)
    if enough != 1:  # only a call can say whether there are rows enough for a tile
        _launch(assembly, job, panels, tile._replace(rows=1), job.rows * (1 - enough))


def _weight_bytes(job: Product, panels: Panels) -> int:
    return typical(panels.count * panels.lanes) * job.runs * typical(job.run) * job.dot.weights.itemsize


def _block(job: Product, tile: Tile, room: int) -> int:
    """How many tiles use a panel before the next one: as many as have their inputs in `room` bytes."""
    return max(room // (tile.rows * max(typical(job.run), 1) * job.dot.data.itemsize), 4)


def _launch(assembly: Assembly, job: Product, panels: Panels, tile: Tile, tiles: Dim) -> None:
    """Threads share the rows, as in the layers around, unless each would then fetch many weights."""
    target, cost, weight_bytes = assembly.target, job.cost(panels, tile), _weight_bytes(job, panels)
    few_rows = tile.rows == 1 or dims.below(tiles, 4)
    if weight_bytes <= (target.l1_bytes // 2 if few_rows or job.shared_rows else target.l2_bytes // 4):
        with assembly.kernel(tiles, cost, _block(job, tile, target.l1_bytes // 2)) as k:
            compute_tiles(k, job, panels, tile, k.begin, k.end, partial(_first_row, k, tile))
        return
    room = target.l1_bytes // 2 if weight_bytes <= target.l2_bytes // 2 else target.l2_bytes // 3
    matrices = dims.product(job.result.output.shape[: job.shared_rows])
    blocks = matrices * dims.ceil_div(tiles // matrices, _block(job, tile, room))
    with assembly.kernel(blocks * panels.count, cost) as k, k.units() as unit:
        part, panel = k.divide(unit, panels.count)
        first, last = (edge * k.argument(tiles) // k.argument(blocks) for edge in (part, part + 1))
        _compute_panel(k, job, panels, tile, first, last, partial(_first_row, k, tile), panel)


def compute_tiles(
    k: Kernel, job: Product, panels: Panels, tile: Tile, first: Index, last: Index, row_of: RowOf
) -> None:
    """All the columns of some tiles."""
    if _weight_bytes(job, panels) <= k.target.l1_bytes // 2:
        with k.loop(first, last) as number:
            row = row_of(number)
            with k.loop(0, k.size(panels.count)) as panel:
                compute_tile(k, job, panels, tile, row, panel)
        return
    block = _block(job, tile, k.target.l1_bytes // 2)
    with k.loop(first, last, block) as start, k.loop(0, k.size(panels.count)) as panel:
        _compute_panel(k, job, panels, tile, start, k.minimum(start + block, last), row_of, panel)


def _compute_panel(
    k: Kernel,
    job: Product,
    panels: Panels,
    tile: Tile,
    first: Index,
    last: Index,
    row_of: RowOf,
    panel: Index,
) -> None:
    # The tiles take turns to fetch the next panel, so that it comes at an even pace.
    pace = k.size(panels.stride) // (last - first) + 1
    with k.loop(first, last) as number:
        ahead = (number - first) * pace * k.size(job.runs * job.steps) + panels.following
        compute_tile(k, job, panels, tile, row_of(number), panel, (ahead, pace) if panels.following else None)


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

    together = dot.groups_a_load(k.target, job.steps)

    def step(offset: Index, number: int, weights: Pointer) -> None:
        width = lanes * dot.group
        vectors = [(weights + n * width).load(width) for n in range(tile.vectors)]
        for pointer, totals in zip(inputs, sums, strict=True):
            data = dot.broadcast(pointer + offset, lanes, number, together)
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
        unroll = max(_unroll(job.steps, tile), together)
        with k.loop(0, steps, unroll) as first:
            if fetch is not None:
                (origin + fetch[0] + (run * steps + first) * fetch[1]).prefetch()
            for number in range(unroll):
                step(offset + first * dot.group, number, weights + (first + number) * stride)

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


def sum_rows(k: Kernel, job: Product, first: Index, last: Index) -> None:
    """Fill in `row_terms`: the weights' excess times the sum of each row's inputs."""
    assert job.row_terms is not None
    with k.loop(first, last) as row:
        total = k.variable(k.constant(0, Type(job.dot.total)))
        pointer = Stream(k, job.source, len(job.source.shape) - 1).row(row)
        with ExitStack() as loops:
            for count, stride in job.taps:
                pointer += loops.enter_context(k.loop(0, count)) * k.size(stride)
            for position, lanes in k.strips(job.run, k.target.vector_bytes):
                total.value += (pointer + position).load(lanes).cast(job.dot.total).reduce("add")
        k.pointer(job.row_terms)[row] = total.value * k.argument(job.excess).cast(job.dot.total)
