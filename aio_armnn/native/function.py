"""A generated function: its variables, its control flow and its calls."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from aio_armnn.native.values import WORD, Index, Operand, Pointer, Type, Value, even_lanes
from aio_armnn.tensor import INT64, Array, DType


class Variable:
    """A value that changes. LLVM keeps it in a register."""

    def __init__(self, function: Function, initial: Value) -> None:
        lanes = initial.type.lanes
        self._function, self._type = function, initial.type
        self._held = Type(initial.dtype, lanes and even_lanes(lanes))
        self._slot = function.reserve(str(self._held))
        self.value = initial

    @property
    def value(self) -> Value:
        held = self._function.emit(self._held, f"load {self._held}, ptr {self._slot}")
        return held.resized(self._type.lanes or 1)

    @value.setter
    def value(self, value: Operand) -> None:
        given = value if isinstance(value, Value) else self._function.constant(value, self._type)
        self._function.write(f"store {given.resized(self._held.lanes or 1, repeat=False)}, ptr {self._slot}")


class Function:
    """Takes 64-bit words, which may be addresses, and returns one: 0 unless `finish` says otherwise."""

    def __init__(self, arguments: int) -> None:
        self.arguments = [Value(self, WORD, f"%a{number}") for number in range(arguments)]
        self.declarations: dict[str, str] = {}
        self.modules: dict[str, str] = {}  # LLVM modules to link in, by the function that each defines
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._exits: list[str] = []

    def text(self, name: str) -> str:
        """The definition, in LLVM's assembly language."""
        head = f"define i64 @{name}({', '.join(map(str, self.arguments))}) #0 {{"
        return "\n".join([head, *self._prologue, *self._lines, "ret i64 0", "}"])

    def _fresh(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def write(self, instruction: str) -> None:
        self._lines.append(instruction)

    def emit(self, type: Type, instruction: str) -> Value:
        name = self._fresh("%v")
        self._lines.append(f"{name} = {instruction}")
        return Value(self, type, name)

    def constant(self, number: float, type: Type = WORD) -> Value:
        return Value(self, type, type.literal(number))

    def constants(self, values: Array) -> Value:
        scalar = Type(values.dtype)
        lanes = ", ".join(f"{scalar} {scalar.literal(value)}" for value in values.tolist())
        return Value(self, Type(values.dtype, len(values)), f"<{lanes}>")

    def literal(self, values: Array) -> Pointer:
        """A small table that is part of the code."""
        name = f"table{hashlib.sha256(values.tobytes()).hexdigest()[:32]}"
        text = "\\" + values.tobytes().hex("\\")
        self.declarations[name] = f'@{name} = private constant [{values.nbytes} x i8] c"{text}", align 64'
        return Pointer(self, values.dtype, f"@{name}")

    def pin(self, vector: Value) -> Value:
        """The same x86 vector, as a step that LLVM cannot regroup with the arithmetic around it."""
        return self.emit(vector.type, f'call {vector.type} asm "", "=v,0"({vector}) memory(none) nounwind')

    def hide(self, index: Index) -> Index:
        """The same index, opaque to LLVM, whose loop passes are slow on dozens of addresses made from one."""
        text = f'call i64 asm "", "=r,0"({index}) memory(none) nounwind willreturn'
        return index if isinstance(index, int) else self.emit(WORD, text)

    def assemble(self, instruction: str, *words: Index) -> None:
        """An instruction that may touch memory, with `$0`, `$1`... in registers."""
        constraints, arguments = "r," * len(words), ", ".join(str(self.word(word)) for word in words)
        self.write(f'call void asm sideeffect "{instruction}", "{constraints}~{{memory}}"({arguments})')

    def word(self, index: Index) -> Value:
        return index.cast(INT64) if isinstance(index, Value) else self.constant(index)

    def vector(self, scalars: Sequence[Value]) -> Value:
        result = Value(self, Type(scalars[0].dtype, len(scalars)), "poison")
        for lane, scalar in enumerate(scalars):
            result = self.emit(result.type, f"insertelement {result}, {scalar}, i32 {lane}")
        return result

    def minimum(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.word(a).minimum(b)

    def maximum(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.word(a).maximum(b)

    def reserve(self, what: str) -> str:
        name = self._fresh("%s")
        self._prologue.append(f"{name} = alloca {what}")
        return name

    def variable(self, initial: Index) -> Variable:
        return Variable(self, initial if isinstance(initial, Value) else self.constant(initial))

    def stack(self, dtype: DType, count: Index) -> Pointer:
        """Memory until the function returns. Ask for a run-time count outside loops only."""
        if isinstance(count, int):
            return Pointer(self, dtype, self.reserve(f"i8, i64 {count * dtype.itemsize}, align 64"))
        return Pointer(self, dtype, self.emit(WORD, f"alloca i8, {count * dtype.itemsize}, align 64").name)

    def _target(self, callee: str | Value, result: str, arguments: Sequence[Index | Pointer]) -> str:
        values = [self.constant(a) if isinstance(a, int) else a for a in arguments]
        if isinstance(callee, Value):
            name = callee.pointer().name
        else:
            name = f"@{callee}"
            types = ", ".join("ptr" if isinstance(a, Pointer) else str(a.type) for a in values)
            self.declarations[callee] = f"declare {result} {name}({types})"
        return f"call {result} {name}({', '.join(map(str, values))})"

    def call(self, callee: str | Value, result: Type, *arguments: Index | Pointer) -> Value:
        """Call a function by its name or its address."""
        return self.emit(result, self._target(callee, str(result), arguments))

    def run(self, callee: str, *arguments: Index | Pointer) -> None:
        """Call a function that returns nothing."""
        self.write(self._target(callee, "void", arguments))

    def _jump(self, label: str, then: str) -> None:
        self._lines += [f"br label %{label}", f"{then}:"]

    def finish(self, result: Index = 0) -> None:
        self._lines += [f"ret {self.word(result)}", f"{self._fresh('b')}:"]

    @contextmanager
    def when(self, condition: Value | bool) -> Iterator[None]:
        yes, end = self._fresh("b"), self._fresh("b")
        test = condition if isinstance(condition, Value) else f"i1 {int(condition)}"
        self._lines += [f"br {test}, label %{yes}, label %{end}", f"{yes}:"]
        yield
        self._jump(end, end)

    @contextmanager
    def repeat(self) -> Iterator[None]:
        """Loop until `leave`."""
        top, end = self._fresh("b"), self._fresh("b")
        self._jump(top, top)
        self._exits.append(end)
        yield
        self._jump(top, self._exits.pop())

    def leave(self, condition: Value) -> None:
        """Leave the innermost loop if the condition holds."""
        rest = self._fresh("b")
        self._lines += [f"br {condition}, label %{self._exits[-1]}, label %{rest}", f"{rest}:"]

    @contextmanager
    def loop(self, start: Index, stop: Index, step: Index = 1) -> Iterator[Index]:
        """`for index in range(start, stop, step)`, with a positive step."""
        if isinstance(start, int) and isinstance(stop, int) and isinstance(step, int):  # noqa: SIM102
            if len(range(start, stop, step)) == 1:
                yield start
                return
        counter = self.variable(self.word(start))
        with self.when(self.word(start) < stop), self.repeat():
            index = counter.value
            yield index
            following = self.emit(WORD, f"add nsw {index}, {self.word(step).name}")
            counter.value = following
            self.leave(following >= stop)
