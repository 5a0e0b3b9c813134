"""Dimensions: plain integers, or polynomials over sizes that are known only at run time.

Arithmetic on a `Dim` just works. `a == b` means that the two are *provably* equal, and `differ(a, b)` that they
provably are not. Ordering a symbolic dimension raises `Unknown`.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, TypeAlias
from weakref import WeakValueDictionary


class Unknown(Exception):
    """A fact is not known at compile time.

    Shape inference falls back to an unranked result on it and a pattern does not match, so neither has to test
    for every rank and constant that it reads. The message says what was missing.
    """


AtomKind: TypeAlias = Literal["size", "value", "floordiv", "max", "min", "broadcast"]

MOST_AXES = 254  # TensorFlow's limit.

_serials = itertools.count(1)
_MOST_TERMS = 64  # A longer polynomial proves nothing useful, and products of them would grow without bound.


class Atom:
    """A factor of a polynomial: a run-time size or value, or a non-polynomial function of dimensions."""

    __slots__ = ("__weakref__", "args", "born", "is_size", "kind", "serial")

    def __init__(self, kind: AtomKind, args: tuple[Dim, ...] = ()) -> None:
        self.kind = kind
        self.args = args
        self.serial = next(_serials)
        self.born: int = max(map(born, args), default=self.serial)
        self.is_size: bool = kind != "value" and all(isinstance(arg, int) or arg.is_size for arg in args)

    def __lt__(self, other: Atom) -> bool:
        return self.serial < other.serial

    def __repr__(self) -> str:
        return f"{self.kind}{self.args}" if self.args else f"{self.kind[0]}{self.serial}"


Monomial: TypeAlias = tuple[Atom, ...]


class Sym:
    """A polynomial with integer coefficients that is not a constant."""

    __slots__ = ("_hash", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._hash = hash(frozenset(terms.items()))

    def atoms(self) -> Iterator[Atom]:
        return itertools.chain.from_iterable(self.terms)

    @property
    def atom(self) -> Atom | None:
        """The polynomial as a single atom, or None if it is more than that."""
        (monomial, coefficient), *others = self.terms.items()
        return monomial[0] if coefficient == 1 and len(monomial) == 1 and not others else None

    @property
    def is_size(self) -> bool:
        """Whether it is computed from tensors' sizes alone, and not from their contents."""
        return all(atom.is_size for atom in self.atoms())

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Sym) and self.terms == other.terms)

    def __add__(self, other: Dim) -> Dim:
        return _sum([*self.terms.items(), *_terms(other).items()])

    def __mul__(self, other: Dim) -> Dim:
        pairs = itertools.product(self.terms.items(), _terms(other).items())
        return _sum((tuple(sorted(m + n)), c * d) for (m, c), (n, d) in pairs)

    __radd__ = __add__
    __rmul__ = __mul__

    def __neg__(self) -> Dim:
        return self * -1

    def __sub__(self, other: Dim) -> Dim:
        return self + -other

    def __rsub__(self, other: Dim) -> Dim:
        return -self + other

    def __floordiv__(self, other: Dim) -> Dim:
        return _floordiv_by_sym(self, other) if isinstance(other, Sym) else _floordiv_by_int(self, int(other))

    def __rfloordiv__(self, other: int) -> Dim:
        return _floordiv_by_sym(int(other), self)

    def __mod__(self, other: Dim) -> Dim:
        return self - self // other * other

    def __rmod__(self, other: int) -> Dim:
        return other - other // self * self

    def __lt__(self, other: Dim) -> bool:
        raise Unknown("a size is known only at run time")

    __le__ = __gt__ = __ge__ = __lt__

    def __repr__(self) -> str:
        return " + ".join(
            "*".join(map(repr, monomial if coefficient == 1 and monomial else (coefficient, *monomial)))
            for monomial, coefficient in self.terms.items()
        )


Dim: TypeAlias = int | Sym
Shape: TypeAlias = tuple[Dim, ...]

_derived: WeakValueDictionary[tuple[AtomKind, tuple[Dim, ...]], Atom] = WeakValueDictionary()


def unknown() -> Sym:
    """Returns a fresh symbolic size, which is equal to no other."""
    return Sym({(Atom("size"),): 1})


def unknown_shape(rank: int) -> Shape:
    if rank > MOST_AXES:
        raise Unknown(f"no tensor has {rank} axes")
    return tuple(unknown() for _ in range(rank))


def unknown_value() -> Sym:
    """Returns a fresh symbol for an integer in a tensor. Unlike a size it may be negative, as a reshape's -1 is."""
    return Sym({(Atom("value"),): 1})


def now() -> int:
    """Returns a time stamp. Any dimension that depends on a symbol created later has a greater `born`."""
    return next(_serials)


def born(dim: Dim) -> int:
    return max(atom.born for atom in dim.atoms()) if isinstance(dim, Sym) else 0


def static(dim: Dim) -> int:
    if isinstance(dim, Sym):
        raise Unknown("a size is known only at run time")
    return dim


def as_size(dim: Dim) -> Dim:
    """Returns the size that an entry of a shape operand requests; a fresh symbol if it may be a sentinel such as -1."""
    return unknown() if isinstance(dim, Sym) and not dim.is_size else dim


def as_length(dim: Dim) -> Dim:
    """As `as_size`, for operands in which -1 means "the rest". A difference of two sizes may be -1 too."""
    return as_size(dim) if isinstance(dim, int) or is_nonnegative(dim) else unknown()


def fits_int32(dim: Dim) -> bool:
    """Whether `dim` cannot overflow int32, assuming that sizes are well below the limit. A multiple of one may."""
    if not isinstance(dim, Sym):
        return -(1 << 31) <= dim < 1 << 31
    terms_fit = all(len(m) < 2 and abs(c) < (2 if m else 1 << 15) for m, c in dim.terms.items())
    return terms_fit and dim.is_size and wraps_like_int32(dim)


def wraps_like_int32(dim: Dim) -> bool:
    """Whether int32 arithmetic gives the low 32 bits of `dim`: sums and products may wrap, but dividends may not."""
    if not isinstance(dim, Sym):
        return True
    return all(map(fits_int32, (*dim.terms.values(), *(each for atom in dim.atoms() for each in atom.args))))


def differ(a: Dim, b: Dim) -> bool:
    gap = a - b
    return isinstance(gap, int) and gap != 0


def is_nonnegative(dim: Dim) -> bool:
    """Whether `dim >= 0` is provable."""
    if not isinstance(dim, Sym):
        return dim >= 0
    return min(dim.terms.values()) > 0 and all(
        atom.kind in ("size", "broadcast")
        or (atom.kind != "value" and (any if atom.kind == "max" else all)(map(is_nonnegative, atom.args)))
        for atom in dim.atoms()
    )


def product(dims: Iterable[Dim]) -> Dim:
    total: Dim = 1
    for dim in dims:
        total = total * dim
    return total


def ceil_div(a: Dim, b: int) -> Dim:
    return (a + (b - 1)) // b


def maximum(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(a - b):
        return a
    return b if is_nonnegative(b - a) else _derive("max", (a, b))


def minimum(a: Dim, b: Dim) -> Dim:
    if is_nonnegative(a - b):
        return b
    return a if is_nonnegative(b - a) else _derive("min", (a, b))


def merge(a: Dim, b: Dim) -> Dim:
    """Returns the more precise of two dimensions that must be equal."""
    return b if isinstance(b, int) else a


def broadcast(a: Shape, b: Shape) -> Shape | None:
    """NumPy's broadcast of two shapes; None if they provably do not fit."""
    if a == b or not b:
        return a
    if len(a) < len(b):
        a, b = b, a
    result = list(a)
    for axis, y in enumerate(b, len(a) - len(b)):
        x = a[axis]
        if y == 1 or x == y:
            continue
        if isinstance(x, int):
            if x != 1 and isinstance(y, int):
                return None
            result[axis] = y if x == 1 else x
        else:
            result[axis] = y if isinstance(y, int) else _broadcast_syms(x, y)
    return tuple(result)


def permute(shape: Sequence[Dim], permutation: Iterable[int]) -> Shape:
    return tuple(shape[axis] for axis in permutation)


def _terms(dim: Dim) -> dict[Monomial, int]:
    return dim.terms if isinstance(dim, Sym) else {(): int(dim)}


def _sum(terms: Iterable[tuple[Monomial, int]]) -> Dim:
    total: dict[Monomial, int] = {}
    for monomial, coefficient in terms:
        total[monomial] = total.get(monomial, 0) + coefficient
    total = {monomial: coefficient for monomial, coefficient in total.items() if coefficient}
    if not any(total):
        return total.get((), 0)
    return Sym(total) if len(total) <= _MOST_TERMS else unknown_value()


def _derive(kind: AtomKind, args: tuple[Dim, ...]) -> Sym:
    atom = _derived.get((kind, args))
    if atom is None:
        atom = _derived[kind, args] = Atom(kind, args)
    return Sym({(atom,): 1})


def _floordiv_by_int(dividend: Sym, divisor: int) -> Dim:
    if divisor == 0:
        return unknown_value()
    if divisor < 0:
        return -dividend // -divisor
    whole = _sum((monomial, coefficient // divisor) for monomial, coefficient in dividend.terms.items())
    rest = _sum((monomial, coefficient % divisor) for monomial, coefficient in dividend.terms.items())
    if isinstance(rest, int):
        return whole
    offset = rest.terms.get((), 0)
    inner = rest - offset
    if isinstance(inner, Sym) and (atom := inner.atom) and atom.kind == "floordiv":
        # (p // e + c) // d is (p + c*e) // (e*d), so a chain of strides has one spelling.
        numerator, denominator = atom.args
        if isinstance(denominator, int):
            return whole + (numerator + offset * denominator) // (denominator * divisor)
    common = math.gcd(divisor, *(coefficient for monomial, coefficient in rest.terms.items() if monomial))
    reduced = _sum((monomial, coefficient // common) for monomial, coefficient in rest.terms.items())
    return whole + _derive("floordiv", (reduced, divisor // common))


def _floordiv_by_sym(dividend: Dim, divisor: Sym) -> Dim:
    """Polynomial long division. It assumes a nonzero divisor, since the model would fail otherwise."""
    lead, lead_coefficient = _leading(divisor)
    quotient: Dim = 0
    rest = dividend
    for _ in range(_MOST_TERMS):
        if rest == 0:
            return quotient
        monomial, coefficient = _leading(rest)
        factors = list(monomial)
        for atom in lead:
            if atom in factors:
                factors.remove(atom)
        if len(factors) != len(monomial) - len(lead) or coefficient % lead_coefficient:
            break
        step = _sum([(tuple(factors), coefficient // lead_coefficient)])
        quotient, rest = quotient + step, rest - step * divisor
    return _derive("floordiv", (dividend, divisor))


def _leading(dim: Dim) -> tuple[Monomial, int]:
    return max(_terms(dim).items(), key=lambda term: (len(term[0]), term[0]))


def _broadcast_syms(a: Sym, b: Sym) -> Sym:
    """Returns a symbol for the broadcast of two sizes, either of which may be 1. Equal sets get the same one."""
    parts: set[Dim] = set()
    for dim in (a, b):
        atom = dim.atom
        parts.update(atom.args if atom and atom.kind == "broadcast" else (dim,))
    return _derive("broadcast", tuple(sorted(parts, key=lambda part: sorted(_terms(part).items()))))
