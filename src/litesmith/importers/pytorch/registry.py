"""The table of PyTorch's operators.

An operator is a function whose parameters are those of its schema, with the schema's defaults; `self` and `input` are
spelled `x`. A call with an argument that the function lacks is refused, unless the argument is in `HARMLESS`. A
function with a parameter `g` gets the builder.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeVar

from litesmith.importers.pytorch.tensor import GraphBuilder, Unsupported

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])

HARMLESS = frozenset({
    "device", "layout", "memory_format", "pin_memory", "non_blocking", "implicit", "cudnn_enable", "cudnn_enabled",
    "sparse_grad", "scale_grad_by_freq", "check_errors",
})  # fmt: skip
"""Arguments that change where or how a result is stored, or its gradient, but not its elements."""

RENAMED = {"self": "x", "input": "x", "from": "start", "lambda": "lambd"}


class Operator(NamedTuple):
    function: Callable[..., Any]
    is_view: bool = False
    """Its results may share their storage with an operand."""

    is_in_place: bool = False
    """Its result is written to its first operand."""

    @property
    def parameters(self) -> tuple[str, ...]:
        code = self.function.__code__
        return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

    def parameter_for(self, argument: str) -> str | None:
        """The parameter that takes an argument of the schema. It ends in an underscore where the name is taken."""
        names = (argument + "_", argument, RENAMED.get(argument))
        return next((name for name in names if name in self.parameters and name != "g"), None)

    def call(self, g: GraphBuilder, arguments: Iterable[tuple[str, Any]]) -> Any:
        keywords = {"g": g} if "g" in self.parameters else {}
        if self.function.__code__.co_posonlyargcount:  # A Python function or a higher-order operator has no schema.
            return self.function(*keywords.values(), *(value for _, value in arguments))
        for name, value in arguments:
            if parameter := self.parameter_for(name):
                keywords[parameter] = value
            elif name not in HARMLESS:
                raise Unsupported(f"litesmith does not know its argument '{name}'")
        return self.function(**keywords)


OPERATORS: dict[str, Operator] = {}
"""By name, with or without an overload: `aten.add`, `aten.max.dim`."""


def define(names: Iterable[str], function: Callable[..., Any], *, is_view: bool = False) -> None:
    """Adds an operator. A name without a namespace is in `aten`; others are written `prims::name`."""
    for name in names:
        key = name.replace("::", ".") if "::" in name else f"aten.{name}"
        assert key not in OPERATORS, f"{key} is defined twice"
        OPERATORS[key] = Operator(function, is_view)


def operator(*names: str, is_view: bool = False) -> Callable[[FunctionT], FunctionT]:
    """Defines the operators of these names, or of the function's own name without a final underscore."""

    def add(function: FunctionT) -> FunctionT:
        define(names or [function.__name__.removesuffix("_")], function, is_view=is_view)
        return function

    return add


def view(*names: str) -> Callable[[FunctionT], FunctionT]:
    return operator(*names, is_view=True)


def find(name: str, overload: str) -> Operator | None:
    """The operator itself, or else the one of which it is the in-place or the copying form."""
    if found := OPERATORS.get(f"{name}.{overload}") or OPERATORS.get(name):
        return found
    if functional := functional_name(name):
        found = find(functional, overload)
        return found and found._replace(is_in_place=True)
    found = find(name.removesuffix("_copy"), overload) if name.endswith("_copy") else None
    return found._replace(is_view=False) if found and found.is_view else None


def functional_name(name: str) -> str | None:
    """For an in-place operator such as `aten.add_` or `aten.__iand__`, the one that returns its result instead."""
    if name.endswith("__"):
        return name.replace(".__i", ".__") if ".__i" in name else None
    return name[:-1] if name.endswith("_") else None
