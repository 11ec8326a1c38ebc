"""A kernel's text as it is written, and the values of its parameters.

No size or constant goes into the body: each is a parameter. So layers that differ only in numbers share a
body, and `render` decides for each device which of the numbers are compiled in.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from aio_armnn import dims
from aio_armnn.dims import Dim, Open
from aio_armnn.graph import Tensor
from aio_armnn.tensor import FLOAT16, INT32, DType

GROUP = 128  # work-items in every work-group, which Mali and Intel devices also allow

_INTEGERS = {1: "char", 2: "short", 4: "int", 8: "long"}

PRELUDE = """\
#pragma OPENCL FP_CONTRACT OFF
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define HALF_ROUNDING(type) float half_of_##type(type x) { \\
    ushort bits; vstore_half_rte(x, 0, (half *)&bits); return vload_half(0, (half *)&bits); }
HALF_ROUNDING(float)
#ifdef cl_khr_fp64
HALF_ROUNDING(double)
#endif
// 1.0f / count, correctly rounded whatever the device's division does.
float exact_reciprocal(int count) {
    if (count == 0) return INFINITY;
    const ulong one = 1UL << 62, divisor = (ulong)(float)count;
    return convert_float_rte(one / divisor | (one % divisor != 0)) * 0x1p-62f;
}
"""


def c_type(dtype: DType) -> str:
    """The type of a value in a register. A float16 is a float there, since few devices compute with them."""
    if dtype.kind == "f":
        return "double" if dtype.itemsize == 8 else "float"
    return ("" if dtype.kind == "i" else "u") + _INTEGERS[dtype.itemsize]


def vector_type(dtype: DType, width: int) -> str:
    return c_type(dtype) + (str(width) if width > 1 else "")


def as_int(size: int) -> np.int32:
    """It wraps: a step too large for 32 bits leads outside any tensor, so it is never taken."""
    return np.int32((size + 2**31) % 2**32 - 2**31)


Number: TypeAlias = np.generic | Open  # an open one is an int32 once a plan has sized it


class Pointer(NamedTuple):
    name: str
    dtype: DType

    def load(self, index: str, width: int = 1) -> str:
        """A vector's index must be a multiple of its width."""
        if self.dtype == FLOAT16:
            return f"vload_half{width if width > 1 else ''}(0, {self.name} + ({index}))"
        if width == 1:
            return f"{self.name}[{index}]"
        return f"*(global const {vector_type(self.dtype, width)} *)({self.name} + ({index}))"

    def store(self, index: str, value: str, width: int = 1) -> str:
        if self.dtype == FLOAT16:
            return f"vstore_half{width if width > 1 else ''}_rte({value}, 0, {self.name} + ({index}));"
        if width == 1:
            return f"{self.name}[{index}] = {value};"
        return f"*(global {vector_type(self.dtype, width)} *)({self.name} + ({index})) = {value};"


class Launch(NamedTuple):
    """One kernel, over `groups` work-groups. With none, it is left out."""

    family: str
    body: str
    tensors: tuple[Tensor, ...]
    numbers: tuple[Number, ...]
    groups: Dim
    layer: str = ""  # its name in a profile


class Kernel:
    """The body sees `group` and `item`, its place in the group, and `thread`, its place among all."""

    def __init__(self, family: str) -> None:
        self._family = family
        self._declarations: list[str] = []
        self._lines: list[str] = []
        self._tensors: list[Tensor] = []
        self._numbers: list[Number] = []
        self._names = 0
        self._depth = 1

    def number(self, value: Number) -> str:
        self._numbers.append(np.float32(value) if isinstance(value, np.float16) else value)
        return f"n{len(self._numbers) - 1}"

    def size(self, dim: Dim) -> str:
        return self.number(dim if isinstance(dim, Open) else as_int(dim))

    def pointer(self, tensor: Tensor, dtype: DType | None = None, *, writable: bool = False) -> Pointer:
        """`dtype` reads the same bytes as another type."""
        dtype = tensor.dtype if dtype is None else dtype
        slot = len(self._tensors)
        self._tensors.append(tensor)
        kind = f"global {'' if writable else 'const '}{'half' if dtype == FLOAT16 else c_type(dtype)} *"
        self._declarations.append(f"    {kind}restrict p{slot} = ({kind})(buffer{slot} + offset{slot});")
        return Pointer(f"p{slot}", dtype)

    def local_array(self, dtype: DType, count: int) -> str:
        name = self._fresh("shared")
        self._declarations.append(f"    local {c_type(dtype)} {name}[{count}];")
        return name

    def _fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def add(self, *lines: str) -> None:
        self._lines += ["    " * self._depth + line for line in lines]

    def let(self, value: str, kind: str = "int") -> str:
        name = self._fresh("v")
        self.add(f"const {kind} {name} = {value};")
        return name

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        self.add(f"{head} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.add("}")

    def loop(self, name: str, stop: object, start: object = 0, step: object = 1, *, unroll: str = "") -> Any:
        """`unroll` is "ALL" or "SOME"."""
        hint = f"UNROLL_{unroll} " if unroll else ""
        return self.block(f"{hint}for (int {name} = {start}; {name} < {stop}; {name} += {step})")

    def launch(self, groups: Dim) -> Launch:
        body = "\n".join([*self._declarations, *self._lines])
        return Launch(self._family, body, tuple(self._tensors), tuple(self._numbers), groups)

    def each_thread(self, count: Dim) -> Dim:
        """Go on with `count` threads. Gives the groups that hold them."""
        self.add(f"if (thread >= {self.size(count)}) return;")
        return dims.ceil_div(count, GROUP)


def unrolling(wanted: bool) -> str:
    """What `Kernel.loop`'s hints mean."""
    hints = {"ALL": '_Pragma("unroll")', "SOME": '_Pragma("unroll 4")'}
    return "".join(f"#define UNROLL_{name} {hint if wanted else ''}\n" for name, hint in hints.items())


def render(body: str, tensors: int, numbers: Sequence[Number], specialise: bool) -> tuple[str, list[Number]]:
    """A kernel's text from its parameters on, and the numbers that it takes as its last arguments.

    The first argument is the number of groups, and each tensor is then a buffer and an offset.
    """
    parameters = ["int groups"]
    parameters += [f"global char *restrict buffer{slot}, ulong offset{slot}" for slot in range(tensors)]
    lines, passed = [], []
    for slot, number in enumerate(numbers):
        kind = c_type(INT32 if isinstance(number, Open) else number.dtype)
        if specialise and not isinstance(number, Open):
            bits = np.dtype(f"u{number.itemsize}")
            lines.append(f"    const {kind} n{slot} = as_{kind}(({c_type(bits)}){number.view(bits)}UL);")
        else:
            parameters.append(f"{kind} n{slot}")
            passed.append(number)
    lines += [
        "    const int group = get_group_id(1) * get_num_groups(0) + get_group_id(0);",
        "    if (group >= groups) return;",
        f"    const int item = get_local_id(0), thread = group * {GROUP} + item;",
    ]
    return "\n".join([f"({', '.join(parameters)}) {{", *lines, body, "}"]), passed
