"""How an op class declares its operands and attributes. Each declaration is also the accessor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Generic, Self, TypeVar, overload

from litesmith.ir.types import NONE

if TYPE_CHECKING:
    from litesmith.ir.core import Op, Value

T = TypeVar("T")
REQUIRED: Any = object()


class Operand:
    """The operand at `index`, which may count from the end. The verifier checks its `rank`, if that is given."""

    def __init__(self, index: int, *, rank: int | None = None) -> None:
        self.index = index
        self.rank = rank

    def __get__(self, op: Op, owner: type | None = None) -> Value:
        return op.operands[self.index]


class OptionalOperand:
    """An operand that may be missing from the end of the list, or be of type `none`."""

    def __init__(self, index: int) -> None:
        self.index = index

    def __get__(self, op: Op, owner: type | None = None) -> Value | None:
        if self.index >= len(op.operands) or op.operands[self.index].type == NONE:
            return None
        return op.operands[self.index]


class Operands:
    """Any number of operands: `operands[start:stop]`."""

    def __init__(self, start: int = 0, stop: int | None = None) -> None:
        self.span = slice(start, stop)

    def __get__(self, op: Op, owner: type | None = None) -> list[Value]:
        return op.operands[self.span]


class Attr(Generic[T]):
    """An attribute, which is required if it has no default.

    `name` is its key in `Op.attrs`, where that is not the Python name. `spelling` is its MLIR type, where that is
    not the usual one for the Python value: `i32`, `f64`, `array<i64>`, `tfl<mirror_pad_attr>`, `tfl<const_bytes>`.
    """

    def __init__(
        self,
        default: T = REQUIRED,
        *,
        name: str = "",
        spelling: str | None = None,
        choices: tuple[T, ...] = (),
        what: str = "",
    ) -> None:
        self.default = default
        self.name = name
        self.spelling = spelling
        self.choices = choices
        self.what = what

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = self.name or name

    @overload
    def __get__(self, op: None, owner: type) -> Self: ...
    @overload
    def __get__(self, op: Op, owner: type | None = None) -> T: ...
    def __get__(self, op: Op | None, owner: type | None = None) -> Self | T:
        if op is None:
            return self
        value: T = op.attrs.get(self.name, self.default)
        if value is REQUIRED:
            raise op.invalid(f"requires attribute '{self.name}'")
        return value

    def check(self, op: Op) -> None:
        value = self.__get__(op)
        if self.choices and value not in self.choices:
            *others, last = map(repr, self.choices)
            allowed = f"{', '.join(others)} or {last}" if others else last
            raise op.invalid(f"attribute '{self.name}' failed to satisfy constraint: {allowed} {self.what}".rstrip())
