"""Expressions: IR values with Python's operators, so that a long formula reads as it does on paper."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias, TypeVar

from numpy.typing import ArrayLike

from litesmith.dialects.common import TensorBuilder
from litesmith.ir import DType, Op, Outcome, Patterns, Skip, Type, Value, dtypes
from litesmith.ir.types import NONE

Term: TypeAlias = "Expr | ArrayLike"
"""An expression, or numbers that take the element type of the expression that they meet."""

Count: TypeAlias = "Expr | int"
Replacement: TypeAlias = "Expr | Sequence[Expr] | Skip | None"
FormulaT = TypeVar("FormulaT", bound=Callable[..., Any])


def _unary(name: str) -> Callable[[Expr], Expr]:
    return lambda x: x.wrap(getattr(x.builder, name)(x.value))


def _binary(name: str) -> Callable[[Expr, Term], Expr]:
    return lambda x, y: x.wrap(getattr(x.builder, name)(x.value, _unwrapped(y)))


def _reflected(name: str) -> Callable[[Expr, Term], Expr]:
    return lambda y, x: y.wrap(getattr(y.builder, name)(_unwrapped(x), y.value))


def _reduction(name: str) -> Callable[..., Expr]:
    return lambda x, axes, keep_dims=False: x.wrap(getattr(x.builder, name)(x.value, axes, keep_dims))


def _unwrapped(term: Any) -> Any:
    return term.value if isinstance(term, Expr) else term


def _as_size(count: Any) -> Any:
    """`count` as an int if it is a constant, so that the builder can use it in static shapes."""
    return count.value.scalar_int if isinstance(count, Expr) and count.value.is_known else _unwrapped(count)


class Expr:
    """A value with the builder that creates ops on it. Sizes are i32 scalars, which fold where they are static."""

    __slots__ = ("builder", "value")
    __array_ufunc__ = None  # So that `array * expr` comes here.

    def __init__(self, builder: TensorBuilder, value: Value) -> None:
        self.builder = builder
        self.value = value

    def __bool__(self) -> bool:
        raise TypeError("an expression has no truth value until the model runs")

    def wrap(self, value: Value) -> Expr:
        return Expr(self.builder, value)

    def constant(self, data: Term, dtype: DType | None = None) -> Expr:
        """Numbers as an expression, by default of this one's element type."""
        if isinstance(data, Expr):
            return data.cast(dtype or self.dtype)
        return self.wrap(self.builder.constant(data, dtype or self.dtype))

    def results(self, kind: type[Op], *others: Term, **attrs: Any) -> list[Expr]:
        """The results of an op on this and other operands."""
        values = (_unwrapped(each) if isinstance(each, Expr) else self.builder.constant(each) for each in others)
        return list(map(self.wrap, self.builder.results(kind, self.value, *values, **attrs)))

    def op(self, kind: type[Op], *others: Term, **attrs: Any) -> Expr:
        return self.results(kind, *others, **attrs)[0]

    def retyped(self, kind: type[Op], dtype: DType, *others: Term, **attrs: Any) -> Expr:
        """Builds an op whose result's element type has to be given."""
        return self.op(kind, *others, types=[Type(dtype, None)], **attrs)

    # Elementwise.

    __add__, __sub__, __mul__, __truediv__ = _binary("add"), _binary("sub"), _binary("mul"), _binary("div")
    __radd__, __rsub__, __rmul__, __rtruediv__ = _binary("add"), _reflected("sub"), _binary("mul"), _reflected("div")
    __floordiv__, __mod__, __pow__ = _binary("floor_div"), _binary("floor_mod"), _binary("pow")
    __lt__, __le__, __gt__, __ge__ = (
        _binary("less"),
        _binary("less_equal"),
        _binary("greater"),
        _binary("greater_equal"),
    )
    __and__, __or__, __invert__ = _binary("logical_and"), _binary("logical_or"), _unary("logical_not")
    __neg__, __abs__ = _unary("neg"), _unary("abs")
    equals, differs, at_least, at_most = _binary("equal"), _binary("not_equal"), _binary("maximum"), _binary("minimum")
    exp, log, sqrt, rsqrt = _unary("exp"), _unary("log"), _unary("sqrt"), _unary("rsqrt")
    sin, cos, tanh, elu = _unary("sin"), _unary("cos"), _unary("tanh"), _unary("elu")
    sign, floor, ceil, round = _unary("sign"), _unary("floor"), _unary("ceil"), _unary("round")
    softmax, log_softmax = _unary("softmax"), _unary("log_softmax")

    def clip(self, low: Term, high: Term) -> Expr:
        return self.at_most(high).at_least(low)

    def cast(self, dtype: DType) -> Expr:
        return self.wrap(self.builder.cast(self.value, dtype))

    def saturated(self) -> Expr:
        """These integers as i32, clamped to its range."""
        return self.wrap(self.builder.saturated(self.value))

    def choose(self, if_true: Term, if_false: Term) -> Expr:
        return self.wrap(self.builder.where(self.value, _unwrapped(if_true), _unwrapped(if_false)))

    def polynomial(self, coefficients: Sequence[float]) -> Expr:
        """By Horner's rule. The constant term comes first."""
        total = self * coefficients[-1] + coefficients[-2]
        for coefficient in coefficients[-3::-1]:
            total = total * self + coefficient
        return total

    # Types and sizes.

    @property
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def rank(self) -> int:
        return self.value.rank

    def dim(self, axis: int) -> Expr:
        return self.wrap(self.builder.dim(self.value, axis))

    def dims(self, start: int = 0, stop: int | None = None) -> list[Expr]:
        return [self.dim(axis) for axis in range(self.rank)[start:stop]]

    def size(self, start: int = 0, stop: int | None = None) -> Expr:
        """The product of the sizes of these axes."""
        first, *others = self.dims(start, stop) or [self.constant(1, dtypes.I32)]
        return functools.reduce(Expr.__mul__, others, first)

    def count(self, limit: Count) -> Expr:
        """0, 1, ... up to `limit`, as i32."""
        return self.wrap(self.builder.range(0, self.constant(limit, dtypes.I32).value))

    def places(self, axis: int) -> Expr:
        """The indices along one axis, shaped to broadcast against this tensor."""
        return self.count(self.dim(axis)).reshape(-1, *[1] * (self.rank - 1 - axis % self.rank))

    def full(self, value: Term, shape: Iterable[Count] | None = None, dtype: DType | None = None) -> Expr:
        """A tensor filled with `value`, in the given shape or else in this tensor's."""
        sizes = self.builder.shape(self.value) if shape is None else list(map(_as_size, shape))
        return self.wrap(self.builder.fill(sizes, self.constant(value, dtype).value))

    def reshape(self, *shape: Count) -> Expr:
        return self.wrap(self.builder.reshape(self.value, list(map(_as_size, shape))))

    def broadcast_to(self, *shape: Count) -> Expr:
        return self.wrap(self.builder.broadcast_to(self.value, list(map(_as_size, shape))))

    def broadcast_with(self, other: Expr) -> Expr:
        """This tensor in the shape that an elementwise op on the two would have."""
        if self.value.type.dims == other.value.type.dims or other.value.type.dims == ():
            return self
        return self * other.full(1, dtype=self.dtype)

    # Moving data.

    def __getitem__(self, index: Any) -> Expr:
        entries = [
            slice(_as_size(entry.start), _as_size(entry.stop), entry.step)
            if isinstance(entry, slice)
            else _as_size(entry)
            for entry in (index if isinstance(index, tuple) else (index,))
        ]
        return self.wrap(self.builder.index(self.value, *entries))

    def along(self, axis: int, entry: Count | slice) -> Expr:
        return self[(*[slice(None)] * (axis % self.rank), entry)]

    def expand(self, axis: int) -> Expr:
        return self.wrap(self.builder.expand_dims(self.value, axis))

    def transpose(self, *permutation: int) -> Expr:
        return self.wrap(self.builder.transpose(self.value, permutation))

    def move_axis(self, source: int, destination: int) -> Expr:
        return self.wrap(self.builder.move_axis(self.value, source, destination))

    def gather(self, indices: Term, axis: int = 0, batch_dims: int = 0) -> Expr:
        picks = self.constant(indices, dtypes.I32).value
        return self.wrap(self.builder.gather(self.value, picks, axis % self.rank, batch_dims))

    def pad(self, pairs: dict[int, tuple[Count, Count]], value: Term | None = None) -> Expr:
        """Pads each axis in `pairs` by its (before, after) amounts."""
        by_axis = {axis % self.rank: list(map(_as_size, pair)) for axis, pair in pairs.items()}
        amounts = [by_axis.get(axis, [0, 0]) for axis in range(self.rank)]
        return self.wrap(self.builder.pad(self.value, amounts, _unwrapped(value)))

    def cut_out(self, axis: int, start: Expr, length: Expr, padding: float | None = None) -> Expr:
        """`length` elements of one axis from `start` on, with padding where they lie outside of this tensor."""
        low, high = (-start).at_least(0), (start + length - self.dim(axis)).at_least(0)
        padded, start = self.pad({axis: (low, high)}, padding), start + low
        if start.value.uniform == 0 and (padded.dim(axis) - length).value.uniform == 0:
            return padded
        return padded.along(axis, slice(start, start + length))

    def unpack(self, axis: int = 0) -> list[Expr]:
        return list(map(self.wrap, self.builder.unpack(self.value, axis % self.rank)))

    # Reductions and products.

    sum, prod, mean = _reduction("sum"), _reduction("prod"), _reduction("mean")
    max, min, all = _reduction("max"), _reduction("min"), _reduction("all")

    def argmax(self, axis: int) -> Expr:
        return self.wrap(self.builder.argmax(self.value, axis % self.rank))

    def cumsum(self, axis: int, *, exclusive: bool = False) -> Expr:
        return self.wrap(self.builder.cumsum(self.value, axis % self.rank, exclusive=exclusive))

    def __matmul__(self, other: Term) -> Expr:
        return self.wrap(self.builder.matmul(self.value, _unwrapped(other)))


def concat(parts: Sequence[Expr], axis: int = 0) -> Expr:
    return parts[0].wrap(parts[0].builder.concat([part.value for part in parts], axis % parts[0].rank))


def stack(parts: Sequence[Expr], axis: int = 0) -> Expr:
    return parts[0].wrap(parts[0].builder.pack([part.value for part in parts], axis % (parts[0].rank + 1)))


class Formulas(Patterns):
    """Rewrite patterns written on expressions. The decorators return the function, so one may call another.

    An absent optional operand is passed as None.
    """

    def __init__(self, builder: type[TensorBuilder] | None = None, *, takes_complex: bool = False) -> None:
        super().__init__(builder)
        self._takes_complex = takes_complex

    def formula(self, *roots: type[Op]) -> Callable[[FormulaT], FormulaT]:
        """Adds `def f(*operands)` as a rule for these ops."""
        return self._adding(roots, takes_op=False)

    def rule(self, *roots: type[Op]) -> Callable[[FormulaT], FormulaT]:
        """Adds `def f(op, *operands)` as a rule for these ops."""
        return self._adding(roots, takes_op=True)

    def _adding(self, roots: Sequence[type[Op]], *, takes_op: bool) -> Callable[[FormulaT], FormulaT]:
        def add(function: FormulaT) -> FormulaT:
            @self.on(*roots)
            @functools.wraps(function)
            def apply(op: Op, builder: TensorBuilder) -> Outcome:
                if not self._takes_complex and any(value.dtype.kind == "complex" for value in op.operands):
                    return None
                operands = [None if value.type == NONE else Expr(builder, value) for value in op.operands]
                made: Replacement = function(op, *operands) if takes_op else function(*operands)
                if made is None or isinstance(made, Skip):
                    return made
                return [each.value for each in ([made] if isinstance(made, Expr) else made)]

            return function

        return add
