"""A traced expression, as a flat list of steps that a backend renders with one loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from aio_armnn.expressions import primitives
from aio_armnn.expressions.expr import Expr
from aio_armnn.tensor import Array, DType

T = TypeVar("T")


class Step(NamedTuple):
    op: str
    args: tuple[int, ...]  # positions among the formula's parameters followed by its steps
    dtype: DType
    detail: Any  # a Table for const and lookup, a Rounding for quantize


@dataclass(frozen=True)
class Formula:
    parameters: tuple[DType, ...]
    steps: tuple[Step, ...]
    result: int

    @staticmethod
    def trace(function: Callable[..., Expr], *parameters: DType) -> Formula:
        """Record what `function` does to arguments of those types. Equal steps are kept once."""
        arguments = [Expr("parameter", (), dtype) for dtype in parameters]
        positions = {argument: position for position, argument in enumerate(arguments)}
        steps: dict[Step, int] = {}

        def place(expr: Expr) -> int:
            if expr not in positions:
                step = Step(expr.op, tuple(map(place, expr.args)), expr.dtype, expr.detail)
                positions[expr] = steps.setdefault(step, len(arguments) + len(steps))
            return positions[expr]

        result = place(function(*arguments))
        return Formula(parameters, tuple(steps), result)

    @staticmethod
    def identity(dtype: DType) -> Formula:
        return Formula((dtype,), (), 0)

    @property
    def dtypes(self) -> tuple[DType, ...]:
        """The type of each value: the parameters, then the steps."""
        return (*self.parameters, *(step.dtype for step in self.steps))

    @property
    def dtype(self) -> DType:
        return self.dtypes[self.result]

    @property
    def exact(self) -> bool:
        """Whether every backend gives the same bits."""
        return not any(step.op in primitives.INEXACT and step.dtype.kind == "f" for step in self.steps)

    def render(self, arguments: Sequence[T], emit: Callable[[Step, list[T]], T]) -> T:
        """Walk the steps, with `emit` making each one's value from the values that it reads."""
        values = list(arguments)
        for step in self.steps:
            values.append(emit(step, [values[position] for position in step.args]))
        return values[self.result]

    def __call__(self, *arguments: Expr) -> Expr:
        """This formula as a part of another."""
        return self.render(arguments, lambda step, args: Expr(step.op, tuple(args), step.dtype, step.detail))

    def compute(self, *arrays: Array) -> Array:
        """The NumPy rendering. The result has the shape that all the arrays broadcast to."""
        with np.errstate(all="ignore"):
            result = self.render(arrays, lambda s, args: primitives.compute(s.op, s.dtype, s.detail, args))
        return np.broadcast_to(result, np.broadcast_shapes(*(array.shape for array in arrays)))
