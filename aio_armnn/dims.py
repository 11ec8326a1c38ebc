"""Dimensions that stay open until a call gives them a size.

Shape rules do ordinary arithmetic on a `Dim`. An open result is a polynomial in a canonical form, so
two routes to the same size usually compare equal, and `==` means "equal for every input".
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

Sizes: TypeAlias = Mapping[str, int]
# An atom is ("name", text), or (function, left, right) for what a polynomial cannot say.
_Atom: TypeAlias = tuple[Any, ...]
_Terms: TypeAlias = dict[tuple[_Atom, ...], int]

_UNNAMED = "?"
_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "div": lambda a, b: a // b if b else 0,
    "max": max,
    "min": min,
}


class Open:
    """A size that depends on the shapes of a call's inputs."""

    __slots__ = ("_key", "terms")

    def __init__(self, terms: _Terms) -> None:
        self.terms = dict(sorted(terms.items(), key=repr))
        self._key = repr(self.terms)

    @property
    def symbol(self) -> str | None:
        """The symbol, where this is one bare symbol."""
        match list(self.terms.items()):
            case [((("name", str(name)),), 1)]:
                return name
        return None

    @property
    def name(self) -> str | None:
        """What users see in `TensorInfo.shape`."""
        symbol = self.symbol
        # A file may use one name for unrelated sizes, which primes then tell apart.
        return None if symbol is None or symbol.startswith(_UNNAMED) else symbol.rstrip("\N{PRIME}")

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        return _sum(
            (tuple(sorted(left + right, key=repr)), a * b)
            for left, a in self.terms.items()
            for right, b in _terms(other).items()
        )

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        if isinstance(other, Open):
            return _divide_open(self, other)
        if other <= 0:
            return -self // -other if other else 0
        whole = _sum((atoms, factor // other) for atoms, factor in self.terms.items())
        rest = self - whole * other
        if isinstance(rest, int):
            return whole
        common = math.gcd(other, *rest.terms.values())
        return whole + _atom("div", _sum((k, v // common) for k, v in rest.terms.items()), other // common)

    def __rfloordiv__(self, other: Dim) -> Dim:
        return _atom("div", other, self) if other != 0 else 0

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: Dim) -> Dim:
        return other - other // self * self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Open) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        def show(atoms: tuple[_Atom, ...], factor: int) -> str:
            parts = [atom[1] if atom[0] == "name" else f"{atom[0]}{atom[1:]}" for atom in atoms]
            return "*".join(parts if factor == 1 and parts else [str(factor), *parts])

        return " + ".join(show(*term) for term in self.terms.items())


Dim: TypeAlias = int | Open
Shape: TypeAlias = tuple[Dim, ...]


def _terms(dim: Dim) -> _Terms:
    return dim.terms if isinstance(dim, Open) else {(): operator.index(dim)}


def _sum(terms: Iterable[tuple[tuple[_Atom, ...], int]]) -> Dim:
    total: _Terms = {}
    for atoms, factor in terms:
        total[atoms] = total.get(atoms, 0) + factor
    total = {atoms: factor for atoms, factor in total.items() if factor}
    return Open(total) if any(total) else total.get((), 0)


def _atom(*atom: Any) -> Open:
    return Open({(atom,): 1})


def _divide_open(top: Open, bottom: Open) -> Dim:
    """Cancel exactly where long division ends, as it does for the -1 of a reshape."""

    def leading(dim: Dim) -> tuple[tuple[_Atom, ...], int]:
        return max(_terms(dim).items(), key=lambda term: (len(term[0]), repr(term[0])))

    divisor, scale = leading(bottom)
    quotient: Dim = 0
    rest: Dim = top
    for _ in top.terms:
        atoms, factor = leading(rest)
        if factor % scale or any(atoms.count(atom) < divisor.count(atom) for atom in divisor):
            break
        left = list(atoms)
        for atom in divisor:
            left.remove(atom)
        quotient += _sum([(tuple(left), factor // scale)])
        rest = top - quotient * bottom
        if rest == 0:
            return quotient
    return _atom("div", top, bottom)


def named(name: str) -> Open:
    """The open dimension called `name`."""
    return _atom("name", name)


def unnamed(number: int) -> Open:
    """An open dimension that users see as `None`; `number` tells it from the others."""
    return named(f"{_UNNAMED}{number}")


def _never_negative(dim: Dim) -> bool:
    return all(
        factor >= 0 and all(atom[0] == "name" or all(map(_never_negative, atom[1:])) for atom in atoms)
        for atoms, factor in _terms(dim).items()
    )


def _extreme(function: str, a: Dim, b: Dim) -> Dim:
    for high, low in ((a, b), (b, a)):
        if _never_negative(high - low):
            return high if function == "max" else low
    return _atom(function, *sorted((a, b), key=repr))


def maximum(a: Dim, b: Dim) -> Dim:
    return _extreme("max", a, b)


def minimum(a: Dim, b: Dim) -> Dim:
    return _extreme("min", a, b)


def ceil_div(a: Dim, b: Dim) -> Dim:
    return (a + b - 1) // b


def product(dims: Iterable[Dim]) -> Dim:
    result: Dim = 1
    for dim in dims:
        result = result * dim
    return result


def dense_strides(shape: Shape) -> Shape:
    """Row-major strides, in elements."""
    return tuple(product(shape[axis + 1 :]) for axis in range(len(shape)))


def evaluate(dim: Dim, sizes: Sizes) -> int:
    """The value of `dim` once every symbol has a size."""
    if not isinstance(dim, Open):
        return dim
    total = 0
    for atoms, factor in dim.terms.items():
        for function, *args in atoms:
            if function == "name":
                factor *= sizes[args[0]]
            else:
                factor *= _FUNCTIONS[function](evaluate(args[0], sizes), evaluate(args[1], sizes))
        total += factor
    return total


def evaluate_shape(shape: Shape, sizes: Sizes) -> tuple[int, ...]:
    return tuple(evaluate(dim, sizes) for dim in shape)


def is_fixed(shape: Iterable[Dim]) -> bool:
    return not any(isinstance(dim, Open) for dim in shape)


def fixed(shape: Shape) -> tuple[int, ...]:
    """`shape`, which is known to have no open dimension."""
    return evaluate_shape(shape, {})


def differ(a: Dim, b: Dim) -> bool:
    """Whether two sizes are known to differ. Open ones are checked again when a call fixes them."""
    gap = a - b
    return isinstance(gap, int) and gap != 0


def below(a: Dim, b: Dim) -> bool:
    """Whether `a` is known to be less than `b`."""
    gap = a - b
    return isinstance(gap, int) and gap < 0
