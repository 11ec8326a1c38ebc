"""Matrix products: the kernel of convolution, fully connected layers and attention.

A tile of sums stays in registers: a few rows (pixels) by a few vectors of columns (output channels). Each
step broadcasts one input of each row against the next weights of a panel. The last tile of each direction
moves back to overlap its neighbour, so there is no code for remainders.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import TypeAlias

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn.layers.dense import BLOCK, is_long_sum
from aio_armnn.native import Index, Pointer, Type, Value, Variable
from aio_armnn.native.values import concat
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import merged
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Stream
from aio_armnn_cpu.kernels import matrix_unit
from aio_armnn_cpu.kernels.panels import Panels
from aio_armnn_cpu.kernels.tiling import Product, Stage, Tile, matrix_layout, typical

RowOf: TypeAlias = Callable[[Index], Index]  # from a tile's number to its first row


def prepared(k: Kernel, job: Product, tile: Tile) -> AbstractContextManager[None]:
    """Around all the tiles that a thread computes in a row."""
    return matrix_unit.configured(k, matrix_layout(job, tile)) if tile.on_matrix_unit else nullcontext()


def product(
    assembly: Assembly,
    job: Product,
    panels: Panels,
    tile: Tile,
    few: Stage | None = None,
) -> None:
    """`few` is a better way, if there is one, for a call with fewer rows than a tile."""
    if job.row_terms is not None:
        with assembly.kernel(job.rows, job.rows * job.runs * (job.steps // 16 + 6)) as k:
            sum_rows(k, job, k.begin, k.end)
    spans = job.rows // tile.span
    enough = dims.minimum(tile.span // tile.rows, 1)
    _launch(assembly, job, panels, tile, spans * dims.ceil_div(tile.span, tile.rows) * enough)
    if enough != 1:  # only a call can say whether there are rows enough for a tile
        single = Tile(1, tile.vectors, tile.span)
        _launch(assembly, *(few or (job, panels, single)), job.rows * (1 - enough))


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
            compute_tiles(k, job, panels, tile, k.begin, k.end, partial(first_row, k, tile))
        return
    room = target.l1_bytes // 2 if weight_bytes <= target.l2_bytes // 2 else target.l2_bytes // 3
    matrices = dims.product(job.result.output.shape[: job.shared_rows])
    blocks = matrices * dims.ceil_div(tiles // matrices, _block(job, tile, room))
    with assembly.kernel(blocks * panels.count, cost) as k, prepared(k, job, tile), k.units() as unit:
        part, panel = k.divide(unit, panels.count)
        first, last = (edge * k.argument(tiles) // k.argument(blocks) for edge in (part, part + 1))
        _compute_panel(k, job, panels, tile, first, last, partial(first_row, k, tile), panel)


def compute_tiles(
    k: Kernel, job: Product, panels: Panels, tile: Tile, first: Index, last: Index, row_of: RowOf
) -> None:
    """All the columns of some tiles."""
    if _weight_bytes(job, panels) <= k.target.l1_bytes // 2:
        with prepared(k, job, tile), k.loop(first, last) as number:
            row = row_of(number)
            with k.loop(0, k.size(panels.count)) as panel:
                compute_tile(k, job, panels, tile, row, panel)
        return
    block = _block(job, tile, k.target.l1_bytes // 2)
    with (
        prepared(k, job, tile),
        k.loop(first, last, block) as start,
        k.loop(0, k.size(panels.count)) as panel,
    ):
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


def first_row(k: Kernel, tile: Tile, number: Index) -> Index:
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
    sums = _Sums(k, job, panels, tile, row, panel, fetch)
    (sums.on_matrix_unit if tile.on_matrix_unit else sums.in_vectors)()


class _Sums:
    """One tile, from its inputs to its epilogue."""

    def __init__(
        self,
        k: Kernel,
        job: Product,
        panels: Panels,
        tile: Tile,
        row: Index,
        panel: Index,
        fetch: tuple[Index, Index] | None,
    ) -> None:
        self.k, self.job, self.panels, self.tile, self.row, self.fetch = k, job, panels, tile, row, fetch
        group, inside = k.divide(panel, panels.count // job.groups) if job.groups > 1 else (0, panel)
        columns, split = k.size(job.result.output.shape[-1] // job.groups), len(job.source.shape) - 1
        self.column = group * columns + k.minimum(inside * panels.width, columns - panels.width)
        self.source, self.skipped = Stream(k, job.source, split), group * k.size(job.run)
        self.weights, self.bias = panels.weights(k, row, panel), panels.bias(k, panel)
        self.epilogue = Epilogue(k, job.result, split, job.limit)

    def _inputs(self, below: int) -> Pointer:
        return self.source.row(self.row, below, self.tile.span) + self.skipped

    def _with_row_term(self, sums: Value, below: Index) -> Value:
        terms = self.job.row_terms
        return sums if terms is None else sums + self.k.pointer(terms)[self.row + below].splat(sums.lanes)

    @contextmanager
    def _steps(self, count: int, prefetches: int = 1) -> Iterator[tuple[Index, Pointer]]:
        """Loop over all the steps, `count` at a time: the offset of their inputs, and their weights."""
        k, job = self.k, self.job
        with ExitStack() as loops:
            offset: Index = 0
            run: Index = 0
            for size, distance in job.taps:
                position = loops.enter_context(k.loop(0, size))
                offset, run = offset + position * k.size(distance), run * size + position
            first = loops.enter_context(k.loop(0, k.size(job.steps), count))
            done = run * k.size(job.steps) + first
            for part in range(prefetches):
                if self.fetch is not None:
                    (
                        self.weights + self.fetch[0] + (done + part * count // prefetches) * self.fetch[1]
                    ).prefetch()
            yield offset + first * job.dot.group, self.weights + done * k.size(self.panels.stride)

    @contextmanager
    def _in_blocks(self, sums: list[Variable], unroll: int) -> Iterator[Callable[[], None]]:
        """Gives what to call after each turn of the loop. Long float sums then restart now and then."""
        k, job = self.k, self.job
        if not is_long_sum(job.dot.total, job.runs * job.run):
            yield lambda: None
            return
        zero, turns = sums[0].value.like(0), k.variable(0)
        earlier = [k.stack(zero.dtype, zero.lanes) for _ in sums]
        for place in earlier:
            place.store(zero, alone=True)

        def end_step() -> None:
            turns.value += 1
            with k.when(turns.value.equals(BLOCK // unroll)):
                turns.value = 0
                for total, place in zip(sums, earlier, strict=True):
                    place.store(place.load(zero.lanes, again=True) + total.value, alone=True)
                    total.value = zero

        yield end_step
        for total, place in zip(sums, earlier, strict=True):
            total.value += place.load(zero.lanes, again=True)

    def in_vectors(self) -> None:
        k, dot, tile = self.k, self.job.dot, self.tile
        lanes, together = dot.lanes(k.target), dot.groups_a_load(k.target, self.job.steps)
        inputs = [self._inputs(below) for below in range(tile.rows)]
        bias = None if self.bias is None else self.bias.load(self.panels.lanes)
        late = bias is not None and bias.dtype != dot.total
        start = k.constant(0, Type(dot.total, self.panels.lanes)) if bias is None or late else bias
        sums = [list(map(k.variable, self._with_row_term(start, n).split(lanes))) for n in range(tile.rows)]
        unroll, width = max(_unroll(self.job.steps, tile), together), lanes * dot.group
        blocks = self._in_blocks([total for row_sums in sums for total in row_sums], unroll)
        with blocks as end_step, self._steps(unroll) as (offset, weights):
            for number in range(unroll):
                first = weights + number * k.size(self.panels.stride)
                vectors = [(first + n * width).load(width) for n in range(tile.vectors)]
                for pointer, row_sums in zip(inputs, sums, strict=True):
                    data = dot.broadcast(pointer + offset, lanes, number, together)
                    for total, vector in zip(row_sums, vectors, strict=True):
                        total.value = dot(total.value, data, vector)
            end_step()
        totals = [concat([total.value for total in row_sums]) for row_sums in sums]
        self._finish([t.cast(bias.dtype) + bias for t in totals] if bias is not None and late else totals, 0)

    def on_matrix_unit(self) -> None:
        k, dot, layout, lanes = self.k, self.job.dot, matrix_layout(self.job, self.tile), self.panels.lanes
        assert dot.matrix is not None
        apart = k.size(merged(self.job.source.shape[:-1], self.job.source.strides[:-1])[-1][1])
        matrix_unit.start(k, layout, self.bias)
        with self._steps(layout.steps, layout.steps * layout.vectors // 4 + 1) as (offset, weights):
            matrix_unit.step(
                k, layout, dot.matrix, self._inputs(0) + offset, apart, weights, k.size(self.panels.stride)
            )
        sums = k.stack(dot.total, self.tile.rows * lanes)
        matrix_unit.store(k, layout, sums)
        together = math.gcd(self.tile.rows, 4)
        with k.loop(0, self.tile.rows, together) as top:
            rows = [top + n for n in range(together)]
            self._finish([self._with_row_term((sums + n * lanes).load(lanes), n) for n in rows], top)

    def _finish(self, totals: list[Value], top: Index) -> None:
        """Narrow rows go through the epilogue together, so that packing them to bytes fills its vectors."""
        order, width = self.panels.order, self.panels.width
        together = max(self.job.result.width(self.job.dot.lanes(self.k.target)) // len(order), 1)
        shared: dict[int, dict[int, Value]] = {}
        for start in range(0, len(totals), together):
            part = totals[start : start + together]
            places = [
                Place(self.row, self.column, width, top + start + n, self.tile.span) for n in range(len(part))
            ]
            lanes = [lane + n * width if lane >= 0 else -1 for n in range(len(part)) for lane in order]
            if len(part) not in shared:
                shared[len(part)] = self.epilogue.shared(places, lanes)
            self.epilogue.finish(concat(part), places, lanes, shared[len(part)])


def _unroll(steps: Dim, tile: Tile) -> int:
    if isinstance(steps, int) and 0 < steps <= 6:
        return steps
    return 2 if steps % 2 == 0 and tile.rows * tile.vectors <= 16 else 1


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
