"""Formulas as vector code."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from aio_armnn.expressions import Formula, Step
from aio_armnn.native import Type, Value
from aio_armnn.native.values import concat
from aio_armnn.tensor import FLOAT16, FLOAT32, INT32, UINT8, Array, DType
from aio_armnn_cpu.codegen import functions
from aio_armnn_cpu.codegen.kernel import Kernel, held_as
from aio_armnn_cpu.codegen.rounding import Narrow, Rounded

Rendered: TypeAlias = Value | Narrow

_OPERATORS: dict[str, Callable[..., Value]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "neg": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "lt": operator.lt,
    "le": operator.le,
    "eq": Value.equals,
    "select": Value.where,
}
_INTRINSICS = {
    "round": "rint",
    **{n: n for n in ("sqrt", "floor", "ceil", "exp", "log", "sin", "cos", "pow")},
}
_APPROXIMATED = {"exp": functions.exp, "log": functions.log, "tanh": functions.tanh, "erf": functions.erf}


def obstacle(formula: Formula) -> str | None:
    """What keeps a formula from being rendered."""
    dtypes = formula.dtypes
    for step in formula.steps:
        involved = {step.dtype, *(dtypes[arg] for arg in step.args)}
        if FLOAT16 in involved and step.op not in ("const", "select", "lookup", "cast"):
            return f"it computes {step.op} in float32, not in float16"
    return None


def plain(value: Rendered) -> Value:
    return value.plain() if isinstance(value, Narrow) else value


def render(
    k: Kernel, formula: Formula, arguments: Sequence[Rendered], lanes: int, limits: Sequence[float] = ()
) -> Rendered:
    """`limits` bound the size of the first arguments, where more is known than their type says."""
    dtypes, bounds = formula.dtypes, _bounds(formula, limits)
    steps = dict(enumerate(formula.steps, len(formula.parameters)))

    def number(position: int) -> float | None:
        step = steps.get(position)
        return step.detail.values[0] if step is not None and step.op == "const" else None

    def emit(step: Step, args: list[Rendered]) -> Rendered:
        match step.op:
            case "const":
                held = held_as(step.dtype)
                return k.constant(step.detail.values.view(held)[0], Type(held, lanes))
            case "cast":
                return _cast(k, args[0], dtypes[step.args[0]], step.dtype)
            case "lookup":
                return _lookup(k, step.detail.values, plain(args[0]))
            case "quantize":
                return Rounded(
                    step.dtype, plain(args[0]), step.detail, bounds[step.args[0]] < 2**31, k.target
                )
        return _arithmetic(step.op, [plain(arg) for arg in args], number(step.args[-1]))

    return formula.render(arguments, emit)


def _bounds(formula: Formula, limits: Sequence[float]) -> list[float]:
    """How large each value can be. Infinity also stands for NaN."""

    def of_type(dtype: DType) -> float:
        return math.inf if dtype.kind == "f" else 2.0 ** (8 * dtype.itemsize - (dtype.kind == "i"))

    bounds = [
        min(of_type(t), limits[i] if i < len(limits) else math.inf) for i, t in enumerate(formula.parameters)
    ]
    for step in formula.steps:
        args = [bounds[arg] for arg in step.args]
        bound = math.inf
        if step.op == "const":
            bound = abs(float(step.detail.values[0]))
        elif step.op in ("cast", "add", "sub", "mul", "min", "max") and step.dtype.kind != "u":
            bound = 1.001 * (math.prod(args) if step.op == "mul" else sum(args))
        bounds.append(min(bound if bound < 1e30 else math.inf, of_type(step.dtype)))
    return bounds


def _arithmetic(op: str, args: list[Value], constant: float | None) -> Value:
    """`constant` is the value of the last argument, if that is known."""
    a, b = args[0], args[-1]
    if op in _OPERATORS:
        return _OPERATORS[op](*args)
    if op in ("min", "max"):
        return extreme(op, a, b, constant is not None and not np.isnan(constant))
    if a.dtype.kind != "f":
        return _integer(op, a, b)
    if op == "pow" and constant in (2, 3):
        return a * a if constant == 2 else a * a * a
    if op in _APPROXIMATED and a.dtype == FLOAT32:
        return _APPROXIMATED[op](a)
    if op in _INTRINSICS:
        return a.intrinsic(_INTRINSICS[op], *args[1:])
    match op:
        case "div":
            return a / b
        case "rem":
            return a.remainder(b)
        case "abs":
            return a.intrinsic("fabs")
    return functions.by_lane(op, a)


def extreme(op: str, a: Value, b: Value, b_is_number: bool = False) -> Value:
    """The "min" or "max", where NaN wins."""
    result = b.minimum(a) if op == "min" else b.maximum(a)
    return result if b_is_number or a.dtype.kind != "f" else b.equals(b).where(result, b)


def _integer(op: str, a: Value, b: Value) -> Value:
    signed = a.dtype.kind == "i"
    if op == "abs":
        return (a < 0).where(-a, a) if signed else a
    if op in ("shl", "shr"):
        inside = (b >= 0) & (b < a.type.bits)
        if op == "shr" and signed:
            return a >> inside.where(b, a.type.bits - 1)
        return inside.where(a << b if op == "shl" else a >> b, 0)
    # Processors trap on a divisor of 0, and on the lowest value over -1.
    awkward = b.equals(0) | b.equals(-1) if signed else b.equals(0)
    divisor = awkward.where(1, b)
    return awkward.where(a * b, a / divisor) if op == "div" else a.remainder(divisor)


def _cast(k: Kernel, x: Rendered, source: DType, dtype: DType) -> Value:
    value = x.widened() if isinstance(x, Narrow) and dtype.itemsize >= 4 else plain(x)
    if source == FLOAT16:
        value = functions.from_half(value, k.target)
    if dtype == FLOAT16:
        return functions.to_half(value, k.target)
    if value.dtype.kind != "f" or dtype.kind not in "iu":
        return value.cast(dtype)
    result = Type(dtype, value.lanes)
    name = "fptosi" if dtype.kind == "i" else "fptoui"
    return k.call(f"llvm.{name}.sat.{result.suffix}.{value.type.suffix}", result, value)


def _lookup(k: Kernel, table: Array, index: Value) -> Value:
    table = table.view(held_as(table.dtype))
    if table.itemsize == 1 and table.dtype.kind != "b" and (k.target.is_avx or k.target.is_neon):
        return _lookup_bytes(k, table, index)
    entries = k.literal(table)
    wide = index.cast(INT32)
    return k.vector([entries[wide.lane(lane)] for lane in range(index.lanes)])


def _lookup_bytes(k: Kernel, table: Array, index: Value) -> Value:
    """Byte shuffles look up 16 entries at a time, 64 with NEON, or 128 with AVX-512's VBMI."""
    width = k.target.vector_bytes
    vector = Type(UINT8, width)
    entries = table.view(UINT8)

    def by_halves(part: Value) -> Value:
        quarters = [k.constants(quarter) for quarter in entries.reshape(4, 64)]
        low, high = (
            k.call("llvm.x86.avx512.vpermi2var.qi.512", vector, quarters[i], part, quarters[i + 1])
            for i in (0, 2)
        )
        return (part < 128).where(low, high)

    def by_sixteenths(part: Value) -> Value:
        name = "llvm.x86.avx2.pshuf.b" if width == 32 else "llvm.x86.avx512.pshuf.b.512"
        result = part.like(0)
        for number, row in enumerate(entries.reshape(16, 16)):
            # A lane whose top bit is set gives 0: that is all those that belong to other rows.
            inside = (part - 16 * number).intrinsic("uadd.sat", 112)
            result |= k.call(name, vector, k.constants(np.tile(row, width // 16)), inside)
        return result

    def by_quarters(part: Value) -> Value:
        result = part.like(0)
        for number, rows in enumerate(entries.reshape(4, 4, 16)):
            # A lane whose index is past the four rows keeps what it has.
            arguments = result, *map(k.constants, rows), part - 64 * number
            result = k.call("llvm.aarch64.neon.tbx4.v16i8", vector, *arguments)
        return result

    on_x86 = by_halves if width == 64 and k.target.has("avx512vbmi") else by_sixteenths
    look = by_quarters if k.target.is_neon else on_x86
    parts = index.resized(math.ceil(index.lanes / width) * width).split(width)
    return concat([look(part) for part in parts]).resized(index.lanes).cast(table.dtype)
