"""Convolution and matrix multiplication, as one register-tiled product that reads windows in place."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.graph import Tensor
from aio_armnn.layers import Conv, MatMul, Window
from aio_armnn.layers.base import broadcast_strides
from aio_armnn.layers.dense import BLOCK, is_long_sum, sum_type
from aio_armnn.layers.movement import View
from aio_armnn_gpu.kernels.access import Position, Sink
from aio_armnn_gpu.kernels.source import GROUP, Launch, c_type, vector_type
from aio_armnn_gpu.kernels.tiling import Tiling, variants
from aio_armnn_gpu.kernels.windows import WIDTH, Slider, less_zero, multiply_add, widened


@dataclass(frozen=True)
class Product:
    """For each position in `batch`, `rows` by `depth` of `x` times `depth` by `columns` of `weights`.

    With a window, that is summed over its taps. The weights have no zero point, and rows of whole vectors.
    """

    x: Tensor
    weights: Tensor
    bias: Sequence[Tensor]
    zero: int
    rows: Dim
    depth: Dim
    columns: Dim
    window: Window | None = None
    batch: Shape = ()
    x_strides: Shape = ()
    weight_strides: Shape = ()
    is_grouped: bool = False  # the batch runs along the result's columns, and not along its rows

    @property
    def taps(self) -> int:
        return 1 if self.window is None else math.prod(self.window.size)

    @property
    def run(self) -> int:
        """How many values of `x` a thread loads at once."""
        return WIDTH if self.depth % WIDTH == 0 else 1


def convolution(op: Conv, x: Tensor, weights: Tensor, bias: Sequence[Tensor], sink: Sink) -> list[Launch]:
    """`weights` are packed as (groups, taps and inputs, outputs)."""
    window = op.window
    is_plain = {*window.size, *window.strides} <= {1} and all(sides == (0, 0) for sides in window.padding)
    depth = weights.shape[1] // dims.product(window.size)
    sizes = dims.product(sink.shape[:-1]), depth, sink.shape[-1] // op.groups
    batch = (op.groups,), (depth,), dims.dense_strides(weights.shape)[:1]
    frame = None if is_plain else window
    return _launches(Product(x, weights, bias, op.input_zero, *sizes, frame, *batch, is_grouped=True), sink)


def matmul(op: MatMul, x: Tensor, weights: Tensor, bias: Sequence[Tensor], sink: Sink) -> list[Launch]:
    *batch, rows, columns = sink.shape
    depth = x.shape[-1]
    if dims.product(weights.shape[:-2]) == 1:
        rows = dims.product(sink.shape[:-1])
        return _launches(Product(x, weights, bias, op.input_zero, rows, depth, columns), sink)
    of_x, of_weights = (
        broadcast_strides(side.shape[:-2], dims.dense_strides(side.shape)[:-2], tuple(batch))
        for side in (x, weights)
    )
    return _launches(
        Product(x, weights, bias, op.input_zero, rows, depth, columns, None, tuple(batch), of_x, of_weights),
        sink,
    )


def _launches(product: Product, sink: Sink) -> list[Launch]:
    count = dims.product(product.batch)
    choices = variants(product.rows * count, product.columns, product.taps, product.depth // product.run)
    launches = [(_Writer(product, tiling, sink).write(), factor) for tiling, factor in choices]
    return [launch._replace(groups=launch.groups * factor) for launch, factor in launches]


class _Writer:
    def __init__(self, product: Product, tiling: Tiling, sink: Sink) -> None:
        self.product, self.tiling, self.sink = product, tiling, sink
        self.kernel = kernel = sink.begin("matmul" if product.window is None else "conv")
        self.dtype = sum_type(product.x.dtype)
        self.vector = vector_type(self.dtype, WIDTH)
        self.rows, self.columns = kernel.size(product.rows), kernel.size(product.columns)
        self.across, self.slices = kernel.size(tiling.across), kernel.size(tiling.slices)
        self.pitch = kernel.size(product.weights.shape[-1])

    def write(self) -> Launch:
        groups = self._place()
        self._accumulate()
        if self.tiling.slices > 1:
            self._store_shared()
        else:
            self._store_own()
        return self.kernel.launch(groups)

    def _place(self) -> Dim:
        """Name the group's `top` row and `left` column, and the thread's own first `row` and `column`."""
        kernel, product, tiling = self.kernel, self.product, self.tiling
        down, wide = dims.ceil_div(product.rows, tiling.height), dims.ceil_div(product.columns, tiling.width)
        shape = (dims.product(product.batch), down, wide)
        place = Position(kernel, shape, ("group", 3))
        scale = kernel.size
        kernel.add(
            f"const int batch = {place.coordinate(0)};",
            f"const int top = (uint)group / {scale(wide)}"
            + (f" % {scale(down)}" if shape[0] != 1 else "")
            + f" * {scale(tiling.height)};",
            f"const int left = (uint)group % {scale(wide)} * {scale(tiling.width)};",
            f"const int slice = (uint)item / {self.across} % {self.slices};",
            f"const int row = top + (uint)item / ({self.across} * {self.slices}) * {tiling.rows};",
            f"const int column = left + (uint)item % {self.across} * {WIDTH};",
        )
        return dims.product(shape)

    @contextmanager
    def _each_sum(self) -> Iterator[None]:
        loop = self.kernel.loop
        with loop("r", self.tiling.rows, unroll="ALL"), loop("c", self.tiling.vectors, unroll="ALL"):
            yield

    @contextmanager
    def _taps(self) -> Iterator[tuple[str, str | None]]:
        """Set each row's `starts` in `x`. Gives the tap, and the test of whether row `r` sees the input."""
        kernel, product, count = self.kernel, self.product, self.tiling.rows
        # Rows beyond the last repeat it, and are not stored.
        pixel = f"min(row + r, {self.rows} - 1)"
        kernel.add(f"int starts[{count}];")
        if product.window is None:
            with kernel.loop("r", count, unroll="ALL"):
                kernel.add(f"starts[r] = {pixel} * {kernel.size(product.x.shape[-1])};")
            yield "0", None
            return
        slider, axes = Slider(kernel, product.window, product.x.shape), range(product.x.rank - 1)
        kernel.add(f"int corners[{count}][{len(axes)}];", f"bool inside[{count}];")
        with kernel.loop("r", count, unroll="ALL"):
            corner = slider.corner(kernel.let(pixel))
            kernel.add(*(f"corners[r][{axis}] = {corner[axis]};" for axis in axes))
        with slider.taps() as (tap, distances):
            with kernel.loop("r", count, unroll="ALL"):
                inside, offset = slider.locate([f"corners[r][{axis}]" for axis in axes], distances)
                kernel.add(f"inside[r] = {inside};", f"starts[r] = inside[r] ? {offset} : 0;")
            yield tap, "inside[r]"

    def _accumulate(self) -> None:
        kernel, product, tiling, dtype = self.kernel, self.product, self.tiling, self.dtype
        batch = Position(kernel, product.batch, ("batch", len(product.batch)))
        x_start = kernel.let(batch.offset(View(0, product.x_strides)))
        weight_start = kernel.let(batch.offset(View(0, product.weight_strides)))
        x, weights = kernel.pointer(product.x), kernel.pointer(product.weights)
        depth, run = kernel.size(product.depth), product.run
        values = vector_type(dtype, run)
        zero = less_zero(kernel, product.zero, dtype)
        kernel.add(f"{self.vector} sums[{tiling.rows}][{tiling.vectors}];")
        with self._each_sum():
            kernel.add("sums[r][c] = 0;")
        # With one count for all threads and no branch inside, the loads of several steps go out together.
        steps = kernel.size(product.depth // run // tiling.slices)
        with (
            self._in_blocks() as end_step,
            self._taps() as (tap, inside),
            kernel.loop("step", steps, unroll="SOME"),
        ):
            kernel.add(f"const int k = (step * {self.slices} + slice) * {run};")
            kernel.add(f"{values} a[{tiling.rows}];", f"{self.vector} b[{tiling.vectors}][{run}];")
            with kernel.loop("r", tiling.rows, unroll="ALL"):
                value = kernel.let(widened(x, f"{x_start} + starts[r] + k", run, dtype) + zero, values)
                kernel.add(f"a[r] = {inside} ? {value} : ({values})0;" if inside else f"a[r] = {value};")
            with kernel.loop("c", tiling.vectors, unroll="ALL"), kernel.loop("j", run, unroll="ALL"):
                column = f"min(column + c * {self.across} * {WIDTH}, {self.pitch} - {WIDTH})"
                index = f"{weight_start} + ({tap} * {depth} + k + j) * {self.pitch} + {column}"
                kernel.add(f"b[c][j] = {widened(weights, index, WIDTH, dtype)};")
            with self._each_sum():
                for lane in range(run):
                    value = f"({self.vector})(a[r]{f'.s{lane}' if run > 1 else ''})"
                    kernel.add(multiply_add(value, f"b[c][{lane}]", "sums[r][c]", dtype))
            end_step()

    @contextmanager
    def _in_blocks(self) -> Iterator[Callable[[], None]]:
        """Gives what to call after each step. Long float sums then restart now and then."""
        kernel, product, tiling = self.kernel, self.product, self.tiling
        if not is_long_sum(self.dtype, product.taps * product.depth):
            yield lambda: None
            return
        kernel.add(f"{self.vector} earlier[{tiling.rows}][{tiling.vectors}];", "uint taken = 0;")
        with self._each_sum():
            kernel.add("earlier[r][c] = 0;")

        def end_step() -> None:
            with kernel.block(f"if (++taken % {BLOCK // product.run} == 0)"), self._each_sum():
                kernel.add("earlier[r][c] += sums[r][c];", "sums[r][c] = 0;")

        yield end_step
        with self._each_sum():
            kernel.add("sums[r][c] += earlier[r][c];")

    def _store(self, row: str, column: str, total: str, width: int) -> None:
        kernel, product = self.kernel, self.product
        with kernel.block(f"if ({row} < {self.rows} && {column} < {self.columns})"):
            first = f"batch * {self.columns}" if product.is_grouped else "0"
            row = kernel.let(row if product.is_grouped else f"batch * {self.rows} + {row}")
            column = kernel.let(f"{first} + {column}")
            end = None if product.columns % width == 0 else kernel.let(f"{first} + {self.columns}")
            kind = vector_type(self.dtype, width)
            for bias in map(kernel.pointer, product.bias):
                if end is None:
                    total += f" + {bias.load(column, width)}"
                else:
                    lanes = (bias.load(f"min({column} + {lane}, {end} - 1)") for lane in range(width))
                    total += f" + ({kind})({', '.join(lanes)})"
            self.sink.store_run(kernel, row, column, kernel.let(total, kind), width, end)

    def _store_own(self) -> None:
        with self._each_sum():
            column = self.kernel.let(f"column + c * {self.across} * {WIDTH}")
            self._store("row + r", column, "sums[r][c]", WIDTH)

    def _store_shared(self) -> None:
        """The slices' sums meet in local memory, and are added in order."""
        kernel, tiling = self.kernel, self.tiling
        shared = kernel.local_array(self.dtype, GROUP * tiling.rows * tiling.vectors * WIDTH)
        width, area = kernel.size(tiling.width), kernel.size(tiling.width * tiling.height)
        with self._each_sum():
            place = (
                f"slice * {area} + (row - top + r) * {width} + column - left + c * {self.across} * {WIDTH}"
            )
            kernel.add(f"vstore{WIDTH}(sums[r][c], 0, {shared} + {place});")
        kernel.add("barrier(CLK_LOCAL_MEM_FENCE);")
        with kernel.loop("i", area, "item", GROUP):
            kernel.add(f"{c_type(self.dtype)} total = 0;")
            with kernel.loop("other", self.slices, unroll="ALL"):
                kernel.add(f"total += {shared}[other * {area} + i];")
            self._store(kernel.let(f"top + i / {width}"), kernel.let(f"left + i % {width}"), "total", 1)
