"""Attention as one kernel: a few rows of scores, their softmax and its product with the values.

The scores of all the heads are never stored, so long sequences stay in the cache.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from aio_armnn import dims, layers
from aio_armnn.dims import Dim
from aio_armnn.graph import Graph, Layer
from aio_armnn.native import Index
from aio_armnn.tensor import FLOAT32
from aio_armnn_cpu.assembly import Assembly
from aio_armnn_cpu.buffers import Buffer, Region, Storage
from aio_armnn_cpu.codegen.kernel import Kernel
from aio_armnn_cpu.codegen.streams import Epilogue, Place, Result
from aio_armnn_cpu.dense import DenseLayer, GivenWeights
from aio_armnn_cpu.kernels.product import compute_tile, first_row
from aio_armnn_cpu.kernels.reduction import softmax_row
from aio_armnn_cpu.kernels.tiling import Stage, Tile, choose_tile
from aio_armnn_cpu.target import Target

if TYPE_CHECKING:
    from aio_armnn_cpu.lowering import Lowering

_SCORES = Region("stack", 0)


@dataclass(frozen=True)
class Attention:
    scores: Layer
    softmax: Layer
    mix: Layer

    @property
    def layers(self) -> list[Layer]:
        return [self.scores, self.softmax, self.mix]

    def lower(self, lowering: Lowering) -> None:
        assembly, (*heads, rows, keys) = lowering.assembly, self.scores.output.shape
        first, second = (lowering.dense_layers[layer] for layer in (self.scores, self.mix))
        assert isinstance(first, GivenWeights) and isinstance(second, GivenWeights)

        def scores(width: Dim, pitch: Dim) -> Buffer:
            strides = (*(0 for _ in heads), pitch, 1)
            return Buffer(_SCORES, FLOAT32, Storage(FLOAT32), (*heads, rows, width), strides)

        def in_place(layer: Layer) -> Result:
            return Result.of(layer.parts.epilogue, list(map(lowering.rows, layer.parts.operands)), weights)

        # Both products take the same rows at a time, so the second's tile serves the first as well.
        mixing = replace(
            second.product(scores(keys, keys), lowering.result(self.mix)), shared_rows=len(heads)
        )
        tile = choose_tile(mixing, assembly.target, whole_panels=True)._replace(span=rows)
        lanes = tile.vectors * assembly.target.lanes
        padded = dims.ceil_div(keys, lanes) * lanes
        weights = scores(keys, padded)
        mixing = replace(mixing, source=weights.broadcast((*heads, rows, keys)))
        scoring = first.product(lowering.data(self.scores), Result.plain(scores(padded, padded)))
        stages = (
            Stage(scoring, first.panels(assembly, lowering.input, weights.shape, lanes), tile),
            Stage(mixing, second.panels(assembly, lowering.input, self.mix.output.shape, lanes), tile),
        )
        op = self.softmax.parts.op
        assert isinstance(op, layers.Softmax)
        enough = dims.minimum(rows // tile.rows, 1)
        for form, share in ((tile, enough), (tile._replace(rows=1), 1 - enough)):
            tiles = dims.product(heads) * dims.ceil_div(rows, form.rows) * share
            if tiles != 0:
                _launch(assembly, stages, form, tiles, op, in_place(self.scores), in_place(self.softmax))


def _launch(
    assembly: Assembly,
    stages: tuple[Stage, Stage],
    tile: Tile,
    tiles: Dim,
    op: layers.Softmax,
    scaled: Result,
    normalised: Result,
) -> None:
    weights, pitch = scaled.output, scaled.output.strides[-2]
    # A thread uses the slot of its first tile for all of them, so few slots are ever touched.
    slots = assembly.temporary((tiles, tile.rows * pitch), FLOAT32)
    cost = sum(stage.job.cost(stage.panels, tile) for stage in stages) + normalised.cost * 3
    with assembly.kernel(tiles, cost) as k, k.units() as number:
        top = first_row(k, tile, number)
        k.bound[_SCORES] = k.pointer(slots) + (
            k.begin * tile.rows - k.word(top) % k.size(tile.span)
        ) * k.size(pitch)
        _multiply(k, stages[0], tile, top)
        with k.loop(top, top + tile.rows) as row:
            epilogue = Epilogue(
                k, replace(scaled, operands=(weights, *scaled.operands)), len(weights.shape) - 1
            )
            for column, lanes in k.strips(weights.shape[-1], k.target.lanes):
                epilogue.finish(None, [Place(row, column, lanes)])
        with k.loop(top, top + tile.rows) as row:
            softmax_row(k, op, weights, normalised, row)
        _multiply(k, stages[1], tile, top)


def _multiply(k: Kernel, stage: Stage, tile: Tile, top: Index) -> None:
    with k.loop(0, k.size(stage.panels.count)) as panel:
        compute_tile(k, stage.job, stage.panels, tile, k.word(top), panel)


def find(graph: Graph, dense: Mapping[Layer, DenseLayer], target: Target) -> list[Attention]:
    outputs = set(graph.outputs)

    def is_product(layer: Layer) -> bool:
        given = isinstance(dense.get(layer), GivenWeights) and isinstance(layer.parts.op, layers.MatMul)
        return given and len(layer.parts.inputs) == 2 and layer.inputs[0].dtype == FLOAT32

    def follower(layer: Layer) -> Layer | None:
        """The one layer that reads the result, as its first input alone."""
        readers = graph.consumers[layer.output]
        alone = len(readers) == 1 and layer.output not in outputs and layer.output.dtype == FLOAT32
        return readers[0] if alone and layer.output not in readers[0].inputs[1:] else None

    found: list[Attention] = []
    for scores in filter(is_product, graph.layers):
        softmax = follower(scores)
        if softmax is None or any(scores is earlier.mix for earlier in found):
            continue
        op, mix = softmax.parts.op, follower(softmax)
        if isinstance(op, layers.Softmax) and op.axis == scores.output.rank - 1 and mix and is_product(mix):
            *rows, width = mix.output.shape
            fits = (
                isinstance(width, int)
                and width % target.lanes == 0
                and 0 not in (*scores.output.shape, width)
            )
            if fits and tuple(rows) == scores.output.shape[:-1]:
                found.append(Attention(scores, softmax, mix))
    return found
