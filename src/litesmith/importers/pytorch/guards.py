"""The conditions on the inputs' sizes under which a program was traced.

A model that branches on a size leaves only one branch in the graph, and a guard such as `L['x'].size()[2] % 4 == 0`.
Guards are Python, which is only parsed.
"""

from __future__ import annotations

import ast
import contextlib
import operator
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from litesmith.errors import UsageError
from litesmith.importers.pytorch.symbols import EXPORT_DYNAMIC, LONGEST_EXPRESSION, UNREADABLE
from litesmith.ir import Shape, Sym, Unknown, dims

_ARITHMETIC: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}  # fmt: skip
_COMPARISONS: dict[type, Callable[[int, int], bool]] = {
    ast.Eq: operator.eq, ast.NotEq: operator.ne, ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}  # fmt: skip
_SIZE = re.compile(r"L((?:\['[^']*'\]|\[\d+\]|\.\w+)+)\.size\(\)")
_DIVISIBILITY = re.compile(r"% \d+\) [=!]= \d+$")


def check_guards(guards: Iterable[str], shapes: Mapping[str, Shape]) -> None:
    """Refuses fixed sizes that break a guard, and warns of a guard that most dynamic sizes would break.

    PyTorch traces as if no dynamic size were 1, and runs that size all the same, so it counts as 2 as well.
    """
    for guard in guards:
        text = _SIZE.sub(lambda found: "_".join(re.findall(r"\w+", found[1])) + ".shape", guard)
        holds = _decide(text, shapes)
        if holds is False and _decide(text, {name: _without_ones(shape) for name, shape in shapes.items()}) is False:
            raise UsageError(f"the program was traced for sizes with {text}, and these are not", hint=EXPORT_DYNAMIC)
        if holds is None and _DIVISIBILITY.search(text):
            warnings.warn(f"the program was traced for sizes with {text}, and holds only for those", stacklevel=2)


def _without_ones(shape: Shape) -> Shape:
    return tuple(2 if size == 1 else size for size in shape)


def _decide(guard: str, shapes: Mapping[str, Shape]) -> bool | None:
    """None if it depends on a dynamic size, or cannot be read."""

    def visit(node: ast.expr) -> Any:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Subscript(ast.Attribute(ast.Name(name), "shape"), ast.Constant(int(axis))):
                return (shapes.get(name) or shapes[name.partition("_")[2]])[axis]  # The second is in `**kwargs`.
            case ast.UnaryOp(ast.USub(), operand):
                return -visit(operand)
            case ast.BinOp(left, op, right):
                return _ARITHMETIC[type(op)](visit(left), visit(right))
            case ast.Call(ast.Name("max" | "min" as name), [left, right]):
                return (dims.maximum if name == "max" else dims.minimum)(visit(left), visit(right))
            case ast.BoolOp(op, values):
                return (all if isinstance(op, ast.And) else any)(map(visit, values))
            case ast.Compare(left, [op], [right]) if not isinstance(gap := visit(left) - visit(right), Sym):
                return _COMPARISONS[type(op)](gap, 0)
        raise Unknown

    if len(guard) <= LONGEST_EXPRESSION:
        with contextlib.suppress(*UNREADABLE):
            return bool(visit(ast.parse(guard, mode="eval").body))
    return None
