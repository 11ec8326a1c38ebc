"""Writing native code in Python: a small language on LLVM IR, its compiler and its linker."""

from aio_armnn.native.function import Function, Variable
from aio_armnn.native.values import Index, Pointer, Type, Value

__all__ = ["Function", "Index", "Pointer", "Type", "Value", "Variable"]
