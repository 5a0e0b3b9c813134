"""Reads ops and regions, and resolves the names of values."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from litesmith.ir.builtin import op_class
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.location import NOWHERE, Location
from litesmith.ir.names import result_name
from litesmith.ir.text.attribute_reader import AttributeReader
from litesmith.ir.text.scanner import WORD, Malformed
from litesmith.ir.text.spellings import FunctionType
from litesmith.ir.types import NONE, Type

_NAME = r"%[\w$.-]+"
_VALUE_NAME = re.compile(_NAME)
_USE = re.compile(rf"({_NAME})(?:#(\d{{1,9}}))?")
_RESULT_GROUP = re.compile(rf"({_NAME})(?:\s*:\s*(\d{{1,9}}))?")
_LABEL = re.compile(r"\^[\w$.-]+")
_OP_NAME = re.compile(r'"([ !#-\[\]-~]+)"')  # Printable ASCII, but for a quote and a backslash.
_PLAIN_SIGNATURE = re.compile(r"\([^()/]*+\) -> tensor<[^<>/]*+>")  # Most are repeats, and are not read again.
_ISOLATED = ("func.func", "builtin.module")


class Parts(NamedTuple):
    """The parsed parts of an op, before it is created."""

    name: str
    operands: Sequence[Value] = ()
    attrs: dict[str, Any] | None = None
    types: Sequence[Type] = ()
    regions: Sequence[Block] = ()


class Argument(NamedTuple):
    """`%name: type {attrs} loc(...)`"""

    name: str
    type: Type
    attrs: dict[str, Any]
    location: Location | None
    position: int


Form: TypeAlias = Callable[["OpReader", str, int], Parts]
"""A parser for one op's custom syntax. It gets the op's name, and the number of results before the `=`."""


class OpReader(AttributeReader):
    def __init__(
        self,
        text: str,
        file: str,
        first_line: int,
        forms: Callable[[str], Form],
        finishers: Mapping[str, Callable[[Parts], Parts]],
    ) -> None:
        """`finishers` normalize each dialect's ops, so that the custom and the generic form give the same op."""
        super().__init__(text, file, first_line)
        self._forms = forms
        self._finishers = finishers
        self._signatures: dict[str, FunctionType] = {}
        self._values: dict[str, Sequence[Value]] = {}
        self._awaited: dict[str, dict[int, tuple[Value, int]]] = {}  # Forward references, and their positions.

    def use(self) -> Value:
        start = self.position
        name, suffix = self.require(_USE, "a value such as %0").groups()
        index = int(suffix) if suffix else 0
        group = self._values.get(name)
        if group is None:
            return self._awaited.setdefault(name, {}).setdefault(index, (Value(NONE), start))[0]
        if index >= len(group):
            raise Malformed(f"'{name}' has no result #{index}", start)
        return group[index]

    def uses(self) -> list[Value]:
        """Reads comma-separated values. It stops before a comma that is not followed by a value."""
        values: list[Value] = []
        while self.sees("%") and not (not values and self._sees_definition()):
            values.append(self.use())
            comma = self.position
            if not (self.take(",") and self.sees("%")):
                self.position = comma
                break
        return values

    def _sees_definition(self) -> bool:
        start = self.position
        while self.match(_RESULT_GROUP) and self.take(","):
            pass
        found, self.position = self.sees("="), start
        return found

    def check_types(self, operands: Sequence[Value], types: Sequence[Type], position: int) -> None:
        if len(operands) != len(types):
            raise Malformed(f"{len(operands)} operands are given, but {len(types)} types", position)
        for index, (value, type) in enumerate(zip(operands, types, strict=True)):
            if value.type is not type and value.type is not NONE and not spelled_alike(value.type, type):
                raise Malformed(f"operand #{index} is used as '{type}', but is defined as '{value.type}'", position)

    def signature(self, operands: Sequence[Value]) -> Sequence[Type]:
        """Reads `: (inputs) -> results`, and gives the results."""
        self.expect(":")
        start = self.position
        plain = _PLAIN_SIGNATURE.match(self.text, start)
        known = self._signatures.get(plain[0]) if plain else None
        if plain and known:
            self.move_to(plain.end())
        else:
            known = self.function_type()
            if plain:
                self._signatures[plain[0]] = known
        self.check_types(operands, known.inputs, start)
        return [type.with_fresh_symbols() for type in known.results]

    def argument(self) -> Argument:
        start = self.position
        name = self.value_name()
        self.expect(":")
        return Argument(name, self.type(), self.dictionary(), self.location(), start)

    def value_name(self) -> str:
        return self.require(_VALUE_NAME, "a name such as %arg0")[0]

    def region(self, arguments: Iterable[Argument] = (), *, owner: str = "") -> Block:
        """`{ ops }`. `arguments` are those that the op's own syntax has named."""
        self.expect("{")
        if self.match(_LABEL):
            arguments = self.enclosed("()", self.argument) if self.sees("(") else ()
            self.expect(":")
        outer = self._values, self._awaited
        if owner in _ISOLATED:
            self._values, self._awaited = {}, {}
        visible = len(self._values)
        block = Block()
        for argument in arguments:
            value = block.add_argument(argument.type, argument.location.name if argument.location else "")
            self._define(argument.name, (value,), argument.position)
        while not self.take("}"):
            if self.sees("^"):
                raise self.malformed("a region with several blocks is not supported: use structured control flow")
            if self.is_done:
                raise self.malformed("expected '}'")
            block.insert(self.op())
        while len(self._values) > visible:
            self._values.popitem()
        if owner in _ISOLATED:
            self.check_all_defined()
            self._values, self._awaited = outer
        return block

    def check_all_defined(self) -> None:
        for name, uses in self._awaited.items():
            raise Malformed(f"use of undeclared SSA value name '{name}'", min(at for _, at in uses.values()))

    def op(self) -> Op:
        groups = []
        if self.sees("%"):
            groups = self.separated(lambda: self.require(_RESULT_GROUP, "a result's name"))
            self.expect("=")
        counts = [int(group[2] or 1) for group in groups]
        start = self.position
        op = self.unnamed_op(sum(counts))
        if groups and sum(counts) != len(op.results):
            raise Malformed(f"the op has {len(op.results)} results, but {sum(counts)} are named", start)
        taken = 0
        for group, count in zip(groups, counts, strict=True):
            self._define(group[1], op.results[taken : taken + count], group.start())
            taken += count
        return op

    def unnamed_op(self, result_count: int = 0) -> Op:
        start = self.position
        place = Location(frames=(self.frame(start),))
        if quoted := self.match(_OP_NAME):
            parts = self._generic(quoted[1])
        else:
            name = self.require(WORD, "an op")[0]
            parts = self._forms(name)(self, name, result_count)
        location = self.location() or NOWHERE
        if finish := self._finishers.get(parts.name.partition(".")[0]):
            try:
                parts = finish(parts)
            except ValueError as error:
                raise Malformed(f"'{parts.name}' op {error}", start) from None
        op = build(parts, place if location is NOWHERE else location)
        if location.name:
            for index, result in enumerate(op.results):
                result.name = result_name(location.name, index)
        return op

    def _generic(self, name: str) -> Parts:
        operands = self.enclosed("()", self.use)
        attrs = self.properties()
        regions = self.enclosed("()", lambda: self.region(owner=name)) if self.sees("(") else ()
        attrs |= self.dictionary()
        return Parts(name, operands, attrs, self.signature(operands), regions)

    def properties(self) -> dict[str, Any]:
        """`<{...}>`, or nothing. They are attributes like any other."""
        if not self.take("<"):
            return {}
        attrs = self.dictionary()
        self.expect(">")
        return attrs

    def _define(self, name: str, values: Sequence[Value], position: int) -> None:
        if name in self._values:
            raise Malformed(f"redefinition of SSA value '{name}'", position)
        self._values[name] = values
        if name in self._awaited:
            for index, (stand_in, used_at) in self._awaited.pop(name).items():
                if index >= len(values):
                    raise Malformed(f"'{name}' has no result #{index}", used_at)
                stand_in.replace_with(values[index])


def build(parts: Parts, location: Location) -> Op:
    return op_class(parts.name)(parts.operands, parts.attrs, parts.types, parts.regions, location)


def spelled_alike(a: Type, b: Type) -> bool:
    """Whether two types are equal as MLIR sees them, where any `?` equals any other."""
    return a == b or (a.sizes == b.sizes and a.quant == b.quant and repr(a.dtype) == repr(b.dtype))
