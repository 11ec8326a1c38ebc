"""Sliding windows, and the kernels that keep channels apart: pooling and depthwise convolution."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape
from aio_armnn.graph import Tensor
from aio_armnn.layers import Conv, Pool, Window
from aio_armnn.layers.dense import sum_type
from aio_armnn.layers.reduction import lowest
from aio_armnn.tensor import DType
from aio_armnn_gpu.kernels.access import Sink
from aio_armnn_gpu.kernels.source import Kernel, Launch, Pointer, vector_type
from aio_armnn_gpu.kernels.totals import Total, mean, mean_total_type

WIDTH = 4  # values in a vector


def reaches(window: Window, shape: Shape) -> Iterator[Dim]:
    """Distances that a `Slider` must be able to count."""
    axes = zip(shape[1:-1], window.padding, window.size, window.dilations, strict=True)
    for extent, (before, after), size, dilation in axes:
        yield from (before + after, before + extent + after, (size - 1) * dilation)


class Slider:
    """Finds what a window sees of an input of `shape`."""

    def __init__(self, kernel: Kernel, window: Window, shape: Shape) -> None:
        self._kernel, self._window = kernel, window
        size = kernel.size
        self._extents = [size(extent) for extent in shape[1:-1]]
        self._steps = [size(step) for step in dims.dense_strides(shape)[:-1]]
        self._outputs = [size(extent) for extent in window.output(shape)]
        self._strides = [size(stride) for stride in window.strides]
        self._before = [size(before) for before, _ in window.padding]

    def corner(self, pixel: str) -> list[str]:
        """Where an output pixel's window begins: the batch, then a coordinate for each spatial axis."""
        corner: list[str] = []
        for extent, stride, before in zip(
            self._outputs[::-1], self._strides[::-1], self._before[::-1], strict=True
        ):
            corner.insert(0, self._kernel.let(f"(int)((uint){pixel} % {extent}) * {stride} - {before}"))
            pixel = self._kernel.let(f"(uint){pixel} / {extent}")
        return [pixel, *corner]

    @contextmanager
    def taps(self, unroll: str = "") -> Iterator[tuple[str, list[str]]]:
        """Loop over the window. Gives the tap's number, and its distance from the corner along each axis."""
        kernel, tap, distances = self._kernel, "0", []
        with ExitStack() as loops:
            for axis, (count, dilation) in enumerate(
                zip(self._window.size, self._window.dilations, strict=True)
            ):
                size = kernel.size(count)
                loops.enter_context(kernel.loop(f"tap{axis}", size, unroll=unroll))
                tap = kernel.let(f"{tap} * {size} + tap{axis}")
                distances.append(kernel.let(f"tap{axis} * {kernel.size(dilation)}"))
            yield tap, distances

    def locate(self, corner: Sequence[str], distances: Sequence[str]) -> tuple[str, str]:
        """Whether a tap is inside the input, and the offset of its first channel."""
        places = [f"({start} + {distance})" for start, distance in zip(corner[1:], distances, strict=True)]
        tests = [f"(uint){place} < {extent}" for place, extent in zip(places, self._extents, strict=True)]
        terms = [
            f"(uint){place} * {step}" for place, step in zip([corner[0], *places], self._steps, strict=True)
        ]
        return " && ".join(tests) or "true", f"(int)({' + '.join(terms)})"


def widened(pointer: Pointer, index: str, width: int, dtype: DType) -> str:
    return f"convert_{vector_type(dtype, width)}({pointer.load(index, width)})"


def less_zero(kernel: Kernel, zero: int, dtype: DType) -> str:
    """What follows a value to take its zero point off."""
    return "" if dtype.kind == "f" else f" - {kernel.number(dtype.type(zero))}"


def multiply_add(a: str, b: str, total: str, dtype: DType) -> str:
    return f"{total} = fma({a}, {b}, {total});" if dtype.kind == "f" else f"{total} += {a} * {b};"


def _each_run(kernel: Kernel, shape: Shape, width: int) -> Dim:
    """A thread for each `pixel`, and each `channel` at which a vector begins."""
    runs = kernel.size(shape[-1] // width)
    groups = kernel.each_thread(dims.product(shape) // width)
    kernel.add(f"const int pixel = (uint)thread / {runs}, channel = (uint)thread % {runs} * {width};")
    return groups


def pool(op: Pool, x: Tensor, sink: Sink) -> Launch:
    kernel = sink.begin("pool")
    groups = _each_run(kernel, sink.shape, 1)
    slider, is_mean = Slider(kernel, op.window, x.shape), op.reduction == "mean"
    dtype = mean_total_type(x.dtype) if is_mean else x.dtype
    corner = slider.corner("pixel")
    total = Total(kernel, "total", "add" if is_mean else "max", dtype, 0 if is_mean else lowest(dtype))
    kernel.add("int count = 0;")
    with slider.taps() as (_, distances):
        inside, offset = slider.locate(corner, distances)
        with kernel.block(f"if ({inside})"):
            total.join(kernel.pointer(x).load(f"{offset} + channel"))
        if is_mean:
            axes = zip(corner[1:], distances, x.shape[1:-1], op.counted, strict=True)
            tests = [
                f"(uint)({start} + {step} + {kernel.size(before)}) < {kernel.size(before + extent + after)}"
                for start, step, extent, (before, after) in axes
            ]
            kernel.add(f"count += {' && '.join(tests) or 1};")
    sink.store_run(
        kernel, "pixel", "channel", mean("total", "count", x.dtype) if is_mean else "total", 1, None
    )
    return kernel.launch(groups)


def depthwise(op: Conv, x: Tensor, weights: Tensor, bias: Sequence[Tensor], sink: Sink) -> Launch:
    """`weights` are packed as (1, taps, outputs), with their zero points taken off."""
    kernel = sink.begin("depthwise")
    multiplier = sink.shape[-1] // op.groups
    width = WIDTH if multiplier == 1 and op.groups % WIDTH == 0 else 1
    dtype = sum_type(x.dtype)
    kind = vector_type(dtype, width)
    groups = _each_run(kernel, sink.shape, width)
    slider = Slider(kernel, op.window, x.shape)
    corner = slider.corner("pixel")
    source = kernel.let(f"channel / {kernel.size(multiplier)}")
    zero = less_zero(kernel, op.input_zero, dtype)
    kernel.add(f"{kind} total = {kernel.pointer(bias[0]).load('channel', width) if bias else 0};")
    with slider.taps("SOME") as (tap, distances):
        inside, offset = slider.locate(corner, distances)
        value = widened(kernel.pointer(x), f"{offset} + {source}", width, dtype)
        seen = kernel.let(f"{inside} ? {value}{zero} : ({kind})0", kind)
        index = f"{tap} * {kernel.size(weights.shape[-1])} + channel"
        kernel.add(multiply_add(seen, widened(kernel.pointer(weights), index, width, dtype), "total", dtype))
    sink.store_run(kernel, "pixel", "channel", "total", width, None)
    return kernel.launch(groups)
