"""The dynamic sizes of a program: SymPy expressions over symbols, as dimensions of the IR."""

from __future__ import annotations

import ast
import contextlib
import functools
import operator
import re
from collections.abc import Callable, Mapping

from litesmith.errors import UsageError
from litesmith.formats.pytorch.program import Size, TensorMeta
from litesmith.importers.selection import InputSpec
from litesmith.ir import Dim, Shape, Sym, Unknown, dims
from litesmith.ir.dims import Atom

_FUNCTIONS: dict[str, Callable[[Dim, Dim], Dim]] = {
    "Add": operator.add, "Mul": operator.mul, "FloorDiv": operator.floordiv, "CleanDiv": operator.floordiv,
    "Mod": operator.mod, "PythonMod": operator.mod, "Max": dims.maximum, "Min": dims.minimum,
}  # fmt: skip
LONGEST_EXPRESSION = 4000
_EXAMPLE = 7  # Stands for a size that depends on data, and so has no example.
EXPORT_DYNAMIC = "export it with dynamic_shapes, or with example inputs of this shape"
UNREADABLE = (Unknown, ArithmeticError, LookupError, MemoryError, RecursionError, SyntaxError, TypeError, ValueError)
"""What parsing and evaluating an expression may raise."""


class Symbols:
    """What each symbol of a program stands for: a dimension of an input, or the size that the user gave it."""

    def __init__(self, ranges: Mapping[str, tuple[int | None, int | None]]) -> None:
        self._ranges = ranges
        self._values: dict[str, Dim] = {}
        self._dims: dict[str, Dim | None] = {}

    def bind_inputs(self, inputs: list[tuple[InputSpec, TensorMeta]]) -> None:
        """Gives the symbols of the inputs their values. A shape that the graph was not traced for is refused."""
        for spec, meta in inputs:
            if spec.shape is not None and len(spec.shape) != len(meta.sizes):
                raise UsageError(f"the input '{spec.name}' has {len(meta.sizes)} axes, which --input cannot change")
        given = [
            (spec.name, axis, size, wanted)
            for spec, meta in inputs
            for axis, (size, wanted) in enumerate(zip(meta.sizes, spec.shape or (), strict=False))
        ]
        for name, axis, size, wanted in given:
            if wanted >= 0 and not isinstance(size, int):
                self._solve(size.expression, wanted, f"axis {axis} of the input '{name}'")
        for size in (size for _, meta in inputs for size in meta.sizes if not isinstance(size, int)):
            for symbol in _symbols_in(size.expression):
                self._values.setdefault(symbol, dims.unknown())
        for name, axis, size, wanted in given:
            found = self.dim(size)
            if isinstance(size, int) and wanted != size:
                message = f"the program was exported with the fixed size {size} on axis {axis} of the input '{name}'"
                raise UsageError(message, hint=EXPORT_DYNAMIC)
            if wanted >= 0 and found != wanted:
                message = f"the size {wanted} on axis {axis} of the input '{name}' does not fit the other sizes"
                raise UsageError(message, hint=f"the program needs {found}" if isinstance(found, int) else None)

    def dim(self, size: Size) -> Dim | None:
        """None if the size depends on data, or is no expression that dimensions can hold."""
        if isinstance(size, int):
            return size
        if size.expression not in self._dims:
            self._dims[size.expression] = _evaluate(size.expression, self._values.__getitem__)
        return self._dims[size.expression]

    def shape(self, meta: TensorMeta) -> Shape:
        return tuple(dims.unknown() if (dim := self.dim(size)) is None else dim for size in meta.sizes)

    def refined(self, inferred: Dim, size: Size) -> Dim:
        """A dimension with what PyTorch knows of it, which is more, as it knows the range of each symbol.

        But it takes each to be at least 2, and so the length of `x[:2]` to be 2, even for a batch of 1.
        """
        declared = self.dim(size)
        if declared is None or isinstance(inferred, int):
            return inferred
        if isinstance(declared, int):
            least = {value: self._least(symbol) for symbol, value in self._values.items()}
            return inferred if dims.differ(_substituted(inferred, least), declared) else declared
        return declared

    def _least(self, symbol: str) -> int:
        """PyTorch traces for sizes of 2 or more, and runs 1 too."""
        low = self._ranges.get(symbol, (None, None))[0]
        return 1 if low is None or low <= 2 else low

    def _solve(self, expression: str, size: int, what: str) -> None:
        """Binds the symbol of `a * s + b`, which is all that an input's size may be."""
        for symbol in _symbols_in(expression)[:1]:
            offset, at_one = (_evaluate(expression, lambda _, value=value: value) for value in (0, 1))  # type: ignore[misc]
            if symbol in self._values or not (isinstance(offset, int) and isinstance(at_one, int) and at_one != offset):
                return
            value, rest = divmod(size - offset, at_one - offset)
            low, high = self._least(symbol), self._ranges.get(symbol, (None, None))[1]
            if rest or value < low or (high is not None and value > high):
                least, most = (None if bound is None else offset + bound * (at_one - offset) for bound in (low, high))
                steps = f" in steps of {at_one - offset}" if at_one - offset > 1 else ""
                sizes = f"from {least}{'' if most is None else f' to {most}'}{steps}"
                raise UsageError(f"the program takes sizes {sizes} on {what}, and not {size}", hint=EXPORT_DYNAMIC)
            self._values[symbol] = value


def example_of(size: Size) -> int:
    """A size for the example inputs of the export."""
    if isinstance(size, int):
        return size
    value = _evaluate(size.expression, lambda _: _EXAMPLE) if size.example is None else size.example
    return value if isinstance(value, int) else _EXAMPLE


def _substituted(dim: Dim, values: Mapping[Dim, int]) -> Dim:
    def factor(atom: Atom) -> Dim:
        combine = {"floordiv": "FloorDiv", "max": "Max", "min": "Min", "broadcast": "Max"}.get(atom.kind)
        if combine is None:
            return values.get(symbol := Sym({(atom,): 1}), symbol)
        return functools.reduce(_FUNCTIONS[combine], (_substituted(each, values) for each in atom.args))

    if not isinstance(dim, Sym):
        return dim
    return sum((dims.product(map(factor, atoms)) * coefficient for atoms, coefficient in dim.terms.items()), 0)


def _symbols_in(expression: str) -> list[str]:
    return re.findall(r"Symbol\('(\w+)'", expression)


def _evaluate(expression: str, value_of: Callable[[str], Dim]) -> Dim | None:
    """The expression is only parsed, never executed."""

    def visit(node: ast.expr) -> Dim:
        match node:
            case ast.Call(ast.Name("Symbol"), [ast.Constant(str(name))]):
                return value_of(name)
            case ast.Call(ast.Name("Integer"), [number]):
                return operator.index(ast.literal_eval(number))
            case ast.Call(ast.Name("Pow" | "PowByNatural"), [base, exponent]) if visit(exponent) in range(5):
                return _bounded(dims.product([visit(base)] * dims.static(visit(exponent))))
            case ast.Call(ast.Name(name), arguments) if name in _FUNCTIONS:
                return functools.reduce(lambda a, b: _bounded(_FUNCTIONS[name](a, b)), map(visit, arguments))
        raise Unknown

    if len(expression) <= LONGEST_EXPRESSION:
        with contextlib.suppress(*UNREADABLE):
            return visit(ast.parse(expression, mode="eval").body)
    return None


def _bounded(dim: Dim) -> Dim:
    terms = dim.terms if isinstance(dim, Sym) else {(): dim}
    if any(len(monomial) > dims.MOST_AXES or abs(factor) >> 64 for monomial, factor in terms.items()):
        raise Unknown
    return dim
