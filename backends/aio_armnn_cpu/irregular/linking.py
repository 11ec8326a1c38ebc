"""Calling a Python routine from a kernel.

Numba only supplies LLVM IR, which is compiled with the kernels for their target. So the object file stands
alone, and a load from the cache never imports Numba.
"""

from __future__ import annotations

from functools import cache
from typing import Any

import llvmlite.binding as llvm

from aio_armnn.native import Function, Index, Pointer, Type
from aio_armnn.tensor import INT32, INT64, DType


def run(f: Function, routine: str, *arguments: Pointer | Index) -> None:
    """Call the function of that name in `routines`."""
    name, module = _compiled(routine, tuple(x.dtype if isinstance(x, Pointer) else None for x in arguments))
    f.modules[name] = module
    # Numba's convention: places for a result and an exception come first, and a status comes back.
    f.call(name, Type(INT32), f.stack(INT64, 1), f.stack(INT64, 1), *arguments)


@cache
def _compiled(routine: str, pointees: tuple[DType | None, ...]) -> tuple[str, str]:
    """The name and the module of a routine for those pointers. `None` stands for an index."""
    import numba

    from aio_armnn_cpu.irregular import routines

    pointer: Any = numba.types.CPointer
    types = [numba.int64 if x is None else pointer(numba.from_dtype(x)) for x in pointees]
    function = numba.cfunc(numba.void(*types), error_model="numpy")(getattr(routines, routine))
    name = "_".join([routine, *(x.name for x in pointees if x is not None)])
    with llvm.create_context() as context, llvm.parse_assembly(function.inspect_llvm(), context) as module:
        for symbol in (*module.functions, *module.global_variables):
            # Not the C wrapper itself, which calls into Python to report exceptions.
            if f"cfunc.{symbol.name}" == function.native_name:
                symbol.name = name
            elif not symbol.is_declaration:
                symbol.linkage = llvm.Linkage.private
        return name, str(module)
