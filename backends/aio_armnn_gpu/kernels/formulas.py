"""Formulas as OpenCL C, with the meaning that `aio_armnn.expressions.primitives` gives each step."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np

from aio_armnn.expressions import Formula
from aio_armnn.expressions.expr import Table
from aio_armnn.expressions.formula import Step
from aio_armnn.graph import Tensor
from aio_armnn.tensor import FLOAT16, DType
from aio_armnn_gpu.kernels.source import Kernel, c_type

_COMMON = {
    "eq": "{a} == {b}",
    "lt": "{a} < {b}",
    "le": "{a} <= {b}",
    "and": "{a} & {b}",
    "or": "{a} | {b}",
    "xor": "{a} ^ {b}",
    "select": "{a} ? {b} : {c}",
}
_FLOAT = {
    **_COMMON,
    **{name: name + "({a})" for name in ("sqrt", "floor", "ceil", "exp", "log", "sin", "cos", "erf")},
    "add": "{a} + {b}",
    "sub": "{a} - {b}",
    "mul": "{a} * {b}",
    "div": "{a} / {b}",
    "rem": "fmod({a}, {b})",
    "pow": "pow({a}, {b})",
    "min": "{a} < {b} || {a} != {a} ? {a} : {b}",
    "max": "{a} > {b} || {a} != {a} ? {a} : {b}",
    "neg": "-{a}",
    "abs": "fabs({a})",
    "round": "rint({a})",
    "tanh": "fabs({a}) > 20 ? sign({a}) : tanh({a})",  # some drivers never reach 1, which 1 + tanh needs
}
# Arithmetic goes through an unsigned type, where it wraps.
_UNSIGNED = {
    **_COMMON,
    "add": "({wide}){a} + ({wide}){b}",
    "sub": "({wide}){a} - ({wide}){b}",
    "mul": "({wide}){a} * ({wide}){b}",
    "div": "{b} == 0 ? 0 : {a} / {b}",
    "rem": "{b} == 0 ? 0 : {a} % {b}",
    "min": "{a} < {b} ? {a} : {b}",
    "max": "{a} > {b} ? {a} : {b}",
    "neg": "-({wide}){a}",
    "abs": "{a}",
    "shl": "({wide}){b} < {bits} ? ({wide}){a} << {b} : 0",
    "shr": "{b} < {bits} ? {a} >> {b} : 0",
}
_SIGNED = {
    **_UNSIGNED,
    "div": "{b} == 0 ? 0 : {b} == -1 ? -({wide}){a} : {a} / {b}",
    "rem": "{b} == 0 || {b} == -1 ? 0 : {a} % {b}",
    "abs": "{a} < 0 ? -({wide}){a} : {a}",
    "shr": "{a} >> (({wide}){b} < {bits} ? {b} : {bits} - 1)",
}
_TEMPLATES = {"f": _FLOAT, "i": _SIGNED, "u": _UNSIGNED, "b": _UNSIGNED}


def primitive(op: str, dtype: DType, *operands: str) -> str:
    """An operation on named values of that type."""
    wide = "ulong" if dtype.itemsize == 8 else "uint"
    names = dict(zip("abc", operands, strict=False))
    return _TEMPLATES[dtype.kind][op].format(**names, wide=wide, bits=8 * dtype.itemsize)


def _cast(value: str, source: DType, target: DType) -> str:
    if target.kind == "b":
        return f"{value} != 0"
    if source.kind == "f" and target.kind != "f":
        return f"isnan({value}) ? 0 : convert_{c_type(target)}_sat({value})"
    if target == FLOAT16 and source.kind == "f":
        return f"half_of_{c_type(source)}({value})"
    return value


@lru_cache(256)
def _table(table: Table) -> Tensor:
    return Tensor.constant("table", table.values)


def _emit(kernel: Kernel, formula: Formula, step: Step, operands: list[str]) -> str:
    source = formula.dtypes[step.args[-1]] if step.args else step.dtype
    match step.op:
        case "const":
            return kernel.number(step.detail.values[0])
        case "cast":
            value = _cast(operands[0], source, step.dtype)
        case "lookup":
            value = kernel.pointer(_table(step.detail)).load(operands[0])
        case "quantize":
            zero, low, high = (kernel.number(np.float32(number)) for number in step.detail)
            value = f"(int)fmin(fmax(rint({operands[0]}) + {zero}, {low}), {high})"
        case _:
            value = primitive(step.op, source, *operands)
    return kernel.let(f"half_of_float({value})" if step.dtype == FLOAT16 else value, c_type(step.dtype))


def evaluate(kernel: Kernel, formula: Formula, arguments: Sequence[str]) -> str:
    """Write out the steps, and give the name of the result."""
    named = [
        kernel.let(value, c_type(dtype)) for value, dtype in zip(arguments, formula.parameters, strict=True)
    ]
    return formula.render(named, partial(_emit, kernel, formula))
