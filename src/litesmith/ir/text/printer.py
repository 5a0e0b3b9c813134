"""Writes a module as MLIR text.

Ops are in the generic form, which every MLIR tool reads, with all their attributes in one sorted `{...}`. Only the ops
that give a program its outline, and `arith.constant`, are in their custom forms.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from litesmith.ir.attributes import DenseArray
from litesmith.ir.builtin import Call, Constant, Function, Module, Return
from litesmith.ir.core import Block, Op, Value
from litesmith.ir.declarations import REQUIRED
from litesmith.ir.dense import Dense
from litesmith.ir.text.attribute_writer import AttributeWriter, location_text, name_text
from litesmith.ir.text.elements import quoted
from litesmith.ir.text.spellings import FORMAT_COMMENT, FORMAT_VERSION, HLO_LISTS

_NAMED_AS_CONSTANTS = ("arith.constant", "tf.Const")
_REPEAT_THEIR_TYPE = ("tfl.quantize", "tfl.pseudo_qconst")


def print_module(module: Module, *, locations: bool = False, elide_above: int | None = None) -> str:
    """`elide_above` leaves out the data of constants with more elements than that."""
    return "".join(module_lines(module, locations=locations, elide_above=elide_above))


def module_lines(module: Module, *, locations: bool = False, elide_above: int | None = None) -> Iterator[str]:
    """Yields the text in pieces, so that a file can be written without holding all its weights."""
    yield f"{FORMAT_COMMENT}{FORMAT_VERSION}\n"
    yield from _Printer(locations, elide_above).op(module, "")


def print_op(op: Op) -> str:
    return "".join(_Printer(locations=False, elide_above=None).op(op, ""))


class _Printer(AttributeWriter):
    def __init__(self, locations: bool, elide_above: int | None) -> None:
        super().__init__(elide_above)
        self._locations = locations
        self._names: dict[Value, str] = {}
        self._counts: Counter[str] = Counter()

    def op(self, op: Op, indent: str) -> Iterator[str]:
        head = f"{indent}{self._definition(op)} = " if op.results else indent
        located = (op.regions and _wrapped_by(op)) or op
        tail = f" {location_text(located.location)}\n" if self._locations else "\n"
        if op.regions or isinstance(op, Function):
            yield head
            yield from self._op_with_regions(op, indent)
            yield tail
        else:
            yield head + self._simple_op(op) + tail

    def _simple_op(self, op: Op) -> str:
        if type(op) is Constant and isinstance(value := op.attrs.get("value"), Dense) and value.type == op.result.type:
            return f"arith.constant{self._attrs(op, 'value')} {self.attribute(value)}"
        if type(op) is Call and "callee" in op.attrs:
            call = f"func.call @{name_text(op.callee)}({self._uses(op.operands)})"
            return f"{call}{self._attrs(op, 'callee')} : {self._signature(op)}"
        if (type(op) is Return or op.name in ("tf_executor.fetch", "tf_executor.yield")) and not op.attrs:
            name = "return" if type(op) is Return else op.name
            return f"{name} {self._uses(op.operands)} : {self._types_of(op.operands)}" if op.operands else name
        return f'"{op.name}"({self._uses(op.operands)}){self._attrs(op)} : {self._signature(op)}'

    def _op_with_regions(self, op: Op, indent: str) -> Iterator[str]:
        if isinstance(op, Function):
            yield from self._function(op, indent)
        elif isinstance(op, Module) and len(op.regions) == 1:
            name = f" @{name_text(op.attrs['sym_name'])}" if "sym_name" in op.attrs else ""
            attrs = self._attrs(op, "sym_name")
            yield f"module{name}{' attributes' * bool(attrs)}{attrs} "
            yield from self._region(op.body, indent)
        elif op.name in ("tf_executor.graph", "tf_executor.island") and self._yields_its_results(op):
            yield op.name + (f"({self._uses(op.operands)}) " if op.operands else " ")
            wrapped = _wrapped_by(op)
            if wrapped is None:
                yield from self._region(op.regions[0], indent)
                yield self._attrs(op)
            else:
                yield "wraps "
                yield from self._op_with_regions(wrapped, indent) if wrapped.regions else (self._simple_op(wrapped),)
        else:
            yield f'"{op.name}"({self._uses(op.operands)}) ('
            for index, region in enumerate(op.regions):
                yield ", " * bool(index)
                yield from self._region(region, indent, label=bool(region.arguments))
            yield f"){self._attrs(op)} : {self._signature(op)}"

    def _yields_its_results(self, op: Op) -> bool:
        """Whether a graph or an island has its terminator's types, as its custom form requires."""
        if op.regions[0].last is None:
            return False
        count = len(op.results) - (op.name == "tf_executor.island")
        return self._types_of(op.regions[0].results[:count]) == self._types_of(op.results[:count])

    def _function(self, function: Function, indent: str) -> Iterator[str]:
        self._names, self._counts = {}, Counter()
        if function.regions:
            inputs = [self._argument(value) for value in function.arguments]
            places = [self._argument_location(value) for value in function.arguments]
            results = [self.type(value.type) for value in function.body.results] if function.body.last else []
        else:
            inputs, results = ([self.type(type) for type in side] for side in function.attrs["function_type"])
            places = [""] * len(inputs)
        for texts, key in ((inputs, "arg_attrs"), (results, "res_attrs")):
            for index, attrs in enumerate(function.attrs.get(key, ())[: len(texts)]):
                texts[index] += f" {self.dictionary(attrs)}" if attrs else ""
        visibility = "" if function.sym_visibility == "public" else f"{function.sym_visibility} "
        yield f"func.func {visibility}@{name_text(function.sym_name)}({', '.join(map(str.__add__, inputs, places))})"
        if results:
            is_bare = len(results) == 1 and results[0][0] != "(" and results[0][-1] != "}"
            yield f" -> {results[0]}" if is_bare else f" -> ({', '.join(results)})"
        if attrs := self._attrs(function, "sym_name", "sym_visibility", "function_type", "arg_attrs", "res_attrs"):
            yield f" attributes{attrs}"
        if function.regions:
            yield " "
            yield from self._region(function.body, indent)

    def _region(self, block: Block, indent: str, *, label: bool = False) -> Iterator[str]:
        yield "{\n"
        if label:
            arguments = (self._argument(value) + self._argument_location(value) for value in block.arguments)
            yield f"{indent}^bb0({', '.join(arguments)}):\n"
        for op in block.ops():
            yield from self.op(op, indent + "  ")
        yield indent + "}"

    def _attrs(self, op: Op, *hidden: str) -> str:
        spellings, defaults = _declarations(type(op))  # type: ignore[arg-type]
        attrs = defaults | op.attrs
        for key in hidden:
            attrs.pop(key, None)
        if op.name in _REPEAT_THEIR_TYPE:
            attrs["qtype"] = op.result.type
        elif op.dialect == "mhlo":
            for key in HLO_LISTS.intersection(attrs):
                if isinstance(value := attrs[key], DenseArray):
                    attrs[key], spellings = Dense.of(value, value.dtype), {**spellings, key: ""}
        text = self.dictionary(attrs, spellings) if attrs else "{}"
        return "" if text == "{}" else f" {text}"

    def _signature(self, op: Op) -> str:
        return self.function_type([value.type for value in op.operands], [value.type for value in op.results])

    def _types_of(self, values: Iterable[Value]) -> str:
        return self.types([value.type for value in values])

    def _uses(self, values: Iterable[Value]) -> str:
        return ", ".join([self._names.get(value) or self._name(value) for value in values])

    def _argument(self, value: Value) -> str:
        return f"{self._uses([value])}: {self.type(value.type)}"

    def _argument_location(self, value: Value) -> str:
        return f" loc({quoted(value.name)})" if self._locations and value.name else ""

    def _definition(self, op: Op) -> str:
        groups = [name.partition("#")[0] for name in self._uses(op.results).split(", ")]
        if len(groups) == 1:
            return groups[0]
        return ", ".join(group if count == 1 else f"{group}:{count}" for group, count in Counter(groups).items())

    def _name(self, value: Value) -> str:
        """Names a value, and its producer's other results, at the first mention."""
        op = value.producer
        if op is None:
            self._names[value] = f"%arg{self._next('arg')}"
        elif op.name == "tf_executor.island":
            self._name_group(op.results[:-1], "outputs")
            self._name_group(op.results[-1:], "control")
        else:
            self._name_group(op.results, "cst" if op.name in _NAMED_AS_CONSTANTS else "")
        return self._names[value]

    def _name_group(self, values: list[Value], stem: str) -> None:
        if not values:
            return
        number = self._next(stem)
        name = f"%{number}" if not stem else f"%{stem}_{number - 1}" if number else f"%{stem}"
        for index, value in enumerate(values):
            self._names[value] = f"{name}#{index}" if len(values) > 1 else name

    def _next(self, stem: str) -> int:
        self._counts[stem] += 1
        return self._counts[stem] - 1


def _wrapped_by(island: Op) -> Op | None:
    """The op that an island holds, if it holds nothing else and yields just that op's results."""
    body = island.regions[0]
    op = body.first
    if island.name != "tf_executor.island" or island.attrs or op is None or op.next is not body.last:
        return None
    return op if op.results == body.results and op.dialect not in ("arith", "func") else None


@functools.cache
def _declarations(kind: type[Op]) -> tuple[dict[str, str], dict[str, Any]]:
    """Returns the spellings of an op's attributes, and the defaults to print, as upstream's tfl ops have none."""
    declared = kind.declared_attrs.values()
    spellings = {attr.name: attr.spelling for attr in declared if attr.spelling}
    defaults = {attr.name: attr.default for attr in declared if kind.dialect == "tfl" and attr.default is not REQUIRED}
    return spellings, defaults
