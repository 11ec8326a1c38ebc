"""Elementwise mathematics, written once and rendered by each backend."""

from aio_armnn.expressions.expr import Expr, Rounding, Table, constant, where
from aio_armnn.expressions.formula import Formula, Step

__all__ = ["Expr", "Formula", "Rounding", "Step", "Table", "constant", "where"]
