"""Linking in a process whose free addresses lie further apart than an instruction can reach."""

import ctypes
import mmap

import numpy as np

from aio_armnn.native import Function
from aio_armnn.native.machine import Library, Machine


def read_table_beside_a_large_mapping():
    f = Function(1)
    f.finish(f.literal(np.arange(100, 104))[f.arguments[0]])
    code = Machine.baseline().compile({"read": f})
    kept = [Library(code, ["read"])]  # the linker's first use may map memory of its own
    with mmap.mmap(-1, mmap.PAGESIZE):  # leaves room for the code or for its table, but not for both
        kept.append(mmap.mmap(-1, 5 << 30, mmap.MAP_PRIVATE, prot=0))
        kept += [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(4000)]  # fills the other gaps
    library = Library(code, ["read"])
    return list(map(ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(library.addresses["read"]), range(4)))
