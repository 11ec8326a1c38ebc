"""What a matrix product is to compute, and the tile of sums that suits it on a target."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from aio_armnn import dims
from aio_armnn.dims import Dim
from aio_armnn_cpu.buffers import Buffer, merged
from aio_armnn_cpu.codegen.dot import Dot
from aio_armnn_cpu.codegen.streams import Result
from aio_armnn_cpu.kernels import matrix_unit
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
    on_matrix_unit: bool = False


class Stage(NamedTuple):
    """A product that is ready to be computed, alone or as a part of a larger kernel."""

    job: Product
    panels: Panels
    tile: Tile


def typical(size: Dim) -> int:
    return size if isinstance(size, int) else 128


def choose_tile(job: Product, target: Target, span: int | None = None, whole_panels: bool = False) -> Tile:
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
        rows, vectors, span, _ = tile
        sums = rows * vectors
        step = max(sums / 2, (rows / together + vectors) / 1.7, 4.5 if dot.accumulates else 1) + 0.3
        addresses = rows * sum(scattered(axes, span) for axes in row_axes)
        whole = job.runs * (typical(job.steps) * step + 3) + sums * 1.5 + addresses + 10
        if tile.on_matrix_unit:
            layout = matrix_layout(job, tile)
            loads = layout.stacked * layout.rows + vectors * layout.steps
            step = max(layout.stacked * vectors * matrix_unit.ROWS, loads)
            whole = job.runs * typical(job.steps) / layout.steps * step + sums * 3 + addresses + 200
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
        and not (whole_panels and needed % vectors)
    ]
    tiles += [
        Tile(rows, vectors, span, on_matrix_unit=True)
        for span in dict.fromkeys(tile.span for tile in tiles if dot.matrix)
        for rows in (
            *range(4, matrix_unit.ROWS + 1),
            *range(matrix_unit.ROWS + 2, 2 * matrix_unit.ROWS + 1, 2),
        )
        for vectors in range(1, min(needed, matrix_unit.SUMS // math.ceil(rows / matrix_unit.ROWS)) + 1)
        if not dims.below(span, rows) and not scattered(row_axes[0], span)
    ]
    return min(tiles, key=cycles)


def matrix_layout(job: Product, tile: Tile) -> matrix_unit.Layout:
    return matrix_unit.Layout.of(tile.rows, tile.vectors, dims.fixed((job.steps,))[0])
