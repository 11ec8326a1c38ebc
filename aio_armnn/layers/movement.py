"""Layers that move values without changing them.

Each says what it does as a list of strided copies, so a backend needs one kernel for them all.
"""

from abc import abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Shape, dense_strides
from aio_armnn.layers.base import (
    Op,
    Rows,
    Spec,
    broadcast,
    broadcast_rows,
    broadcast_strides,
    require,
    require_axis,
    rows_beside,
)
from aio_armnn.layers.window import Padding
from aio_armnn.tensor import Array


class View(NamedTuple):
    """Element `index` is at `offset + sum(index * strides)` of a row-major tensor."""

    offset: Dim
    strides: Shape

    @staticmethod
    def at(shape: Shape, corner: Shape | None = None) -> "View":
        strides = dense_strides(shape)
        return View(sum(c * s for c, s in zip(corner or (), strides, strict=False)), strides)


class Move(NamedTuple):
    """Copies a box of `shape` from input number `source` to the output. No two moves overlap there."""

    source: int
    shape: Shape
    read: View
    write: View


@dataclass(frozen=True)
class Movement(Op):
    @abstractmethod
    def moves(self, *inputs: Shape) -> list[Move]:
        """Copies that together write the whole output."""


def _gather(shape: Shape, read: View) -> list[Move]:
    return [Move(0, shape, read, View.at(shape))]


@dataclass(frozen=True)
class Reshape(Movement):
    shape: Shape

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        fits = not dims.differ(dims.product(x.shape), dims.product(self.shape))
        require(
            fits and not any(dims.below(n, 0) for n in self.shape),
            f"cannot reshape {x.shape} to {self.shape}",
        )
        return (Spec(self.shape, x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        before, after = ([dims.product(s[:n]) for n in range(len(s))] for s in (inputs[0].shape, self.shape))
        return [Rows((axis,), after.index(outer)) for axis, outer in enumerate(before) if outer in after]

    def with_shape(self, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (inputs[0].reshape(dims.fixed(self.shape)),)

    def moves(self, *inputs: Shape) -> list[Move]:
        return _gather(self.shape, View.at(self.shape))


@dataclass(frozen=True)
class Constant(Movement):
    """Delivers a constant tensor as an output of the model. Other layers read constants directly."""

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        return (x,)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return inputs

    def moves(self, *inputs: Shape) -> list[Move]:
        return _gather(inputs[0], View.at(inputs[0]))


@dataclass(frozen=True)
class Transpose(Movement):
    """Output axis `i` is input axis `axes[i]`."""

    axes: tuple[int, ...]

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        complete = sorted(self.axes) == list(range(len(x.shape)))
        require(complete, f"expected each axis of {x.shape} once, got {self.axes}")
        return (Spec(tuple(x.shape[axis] for axis in self.axes), x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return [Rows((source,), axis) for axis, source in enumerate(self.axes)]

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (inputs[0].transpose(self.axes),)

    def moves(self, *inputs: Shape) -> list[Move]:
        shape, strides = (
            tuple(of[axis] for axis in self.axes) for of in (inputs[0], dense_strides(inputs[0]))
        )
        return _gather(shape, View(0, strides))


@dataclass(frozen=True)
class Slice(Movement):
    """Along each axis, `shape` elements from `starts` in `steps`, which may be negative."""

    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        ranks = {len(self.starts), len(self.steps), len(self.shape)}
        require(ranks == {len(x.shape)}, f"expected a range for each axis of {x.shape}, got {self}")
        for size, start, step, count in zip(x.shape, self.starts, self.steps, self.shape, strict=True):
            ends = () if count == 0 else (start, start + (count - 1) * step)
            outside = dims.below(count, 0) or any(dims.below(i, 0) or dims.below(size - 1, i) for i in ends)
            require(step and not outside, f"{self} reaches outside {x.shape}")
        return (Spec(self.shape, x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        ranges = zip(self.starts, self.steps, self.shape, inputs[0].shape, strict=True)
        return rows_beside(inputs, *(n for n, (*cut, size) in enumerate(ranges) if cut != [0, 1, size]))

    def with_shape(self, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        starts = tuple(slice(i, None, step) for i, step in zip(self.starts, self.steps, strict=True))
        return (inputs[0][starts][tuple(map(slice, self.shape))],)

    def moves(self, *inputs: Shape) -> list[Move]:
        offset, strides = View.at(inputs[0], self.starts)
        return _gather(
            self.shape, View(offset, tuple(a * b for a, b in zip(strides, self.steps, strict=True)))
        )


@dataclass(frozen=True)
class Broadcast(Movement):
    shape: Shape

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        (x,) = inputs
        joined = broadcast(x.shape, self.shape)
        fits = len(joined) == len(self.shape) and not any(map(dims.differ, joined, self.shape))
        require(
            fits and not any(dims.below(n, 0) for n in self.shape),
            f"cannot broadcast {x.shape} to {self.shape}",
        )
        return (Spec(self.shape, x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return broadcast_rows(inputs, len(self.shape))

    def with_shape(self, shape: Shape) -> Self:
        return replace(self, shape=shape)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (np.broadcast_to(inputs[0], dims.fixed(self.shape)),)

    def moves(self, *inputs: Shape) -> list[Move]:
        return _gather(
            self.shape, View(0, broadcast_strides(inputs[0], dense_strides(inputs[0]), self.shape))
        )


@dataclass(frozen=True)
class Pad(Movement):
    """Surrounds the first input with the second, a scalar."""

    padding: Padding

    def _shape(self, shape: Shape) -> Shape:
        return tuple(size + before + after for size, (before, after) in zip(shape, self.padding, strict=True))

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        x, fill = inputs
        require(fill == ((), x.dtype), f"expected a scalar {x.dtype} to pad with, got {fill}")
        negative = any(dims.below(side, 0) for sides in self.padding for side in sides)
        fits = len(self.padding) == len(x.shape) and not negative
        require(fits, f"expected two amounts of 0 or more for each axis of {x.shape}, got {self.padding}")
        return (Spec(self._shape(x.shape), x.dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, *(n for n, sides in enumerate(self.padding) if sides != (0, 0)), shared=1)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        x, fill = inputs
        return (
            np.pad(x, [dims.fixed(sides) for sides in self.padding], constant_values=fill) if x.ndim else x,
        )

    def moves(self, *inputs: Shape) -> list[Move]:
        inner, outer = inputs[0], self._shape(inputs[0])
        corner = tuple(before for before, _ in self.padding)
        moves = [Move(0, inner, View.at(inner), View.at(outer, corner))]
        for axis, (before, after) in enumerate(self.padding):
            for start, count in ((0, before), (before + inner[axis], after)):
                if count != 0:
                    slab = (*inner[:axis], count, *outer[axis + 1 :])
                    moves.append(
                        Move(1, slab, View(0, (0,) * len(slab)), View.at(outer, (*corner[:axis], start)))
                    )
        return moves


@dataclass(frozen=True)
class Concat(Movement):
    axis: int

    def _shape(self, shapes: tuple[Shape, ...]) -> Shape:
        # Where one input fixes a size that another leaves open, the fixed one says more.
        common = [
            min(sizes, key=lambda size: not isinstance(size, int)) for sizes in zip(*shapes, strict=True)
        ]
        common[self.axis] = sum(shape[self.axis] for shape in shapes)
        return tuple(common)

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        require(inputs, "expected at least one input")
        shapes = tuple(x.shape for x in inputs)
        require_axis(self.axis, shapes[0])
        alike = len({(len(x.shape), x.dtype) for x in inputs}) == 1
        require(alike, f"expected inputs of one rank and type, got {[tuple(x) for x in inputs]}")
        shape = self._shape(shapes)
        clash = any(dims.differ(s[a], shape[a]) for s in shapes for a in range(len(shape)) if a != self.axis)
        require(not clash, f"expected shapes that differ only along axis {self.axis}, got {shapes}")
        return (Spec(shape, inputs[0].dtype),)

    def rows(self, *inputs: Spec) -> list[Rows]:
        return rows_beside(inputs, self.axis)

    def compute(self, *inputs: Array) -> tuple[Array, ...]:
        return (np.concatenate(inputs, self.axis),)

    def moves(self, *inputs: Shape) -> list[Move]:
        whole = self._shape(inputs)
        moves = []
        start: Dim = 0
        for source, shape in enumerate(inputs):
            box = (*whole[: self.axis], shape[self.axis], *whole[self.axis + 1 :])
            moves.append(Move(source, box, View.at(box), View.at(whole, (*(0,) * self.axis, start))))
            start += shape[self.axis]
        return moves
