"""The custom forms of the builtin, func, arith and tfl dialects, and the plain form that most others share."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from litesmith.ir import dtypes
from litesmith.ir.attributes import TypedFloat, TypedInt, Verbatim
from litesmith.ir.core import Value
from litesmith.ir.dense import Dense
from litesmith.ir.text.elements import from_bytes
from litesmith.ir.text.op_reader import Argument, Form, OpReader, Parts, spelled_alike
from litesmith.ir.text.scanner import Malformed
from litesmith.ir.text.spellings import FunctionType
from litesmith.ir.types import OpaqueType, Type

_PREDICATES = {
    "arith.cmpi": "eq ne slt sle sgt sge ult ule ugt uge",
    "arith.cmpf": "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true",
}
_ARITH_FLAGS = re.compile(r"(fastmath|overflow)<[^>]*>")
_VERBATIM_TYPE = re.compile(r" : (tensor<.*>|\w+)$", re.DOTALL)


def plain_op(reader: OpReader, name: str, result_count: int) -> Parts:
    """Reads `%a, %b {attrs} : types`, with or without parentheses. Unregistered ops may use this form too."""
    start = reader.position
    operands = reader.enclosed("()", reader.use) if reader.sees("(") else reader.uses()
    attrs = reader.properties()
    if flags := reader.match(_ARITH_FLAGS):
        attrs["overflowFlags" if flags[1] == "overflow" else flags[1]] = Verbatim(f"#arith.{flags[0]}")
    attrs |= reader.dictionary()
    if "." not in name or ((operands or result_count) and not reader.sees(":")):
        raise Malformed(
            f"the custom form of '{name}' is not known: write the op in the generic form",
            reader.text.rfind(name, 0, start),
        )
    return Parts(name, operands, attrs, result_types(reader, operands, result_count))


def result_types(reader: OpReader, operands: Sequence[Value], count: int) -> Sequence[Type]:
    """Reads `: (a, b) -> c`, `: a, b -> c`, `: a to c`, or a list of types whose last `count` are the results'."""
    start = reader.position
    if not reader.take(":"):
        return ()
    if reader.sees("("):
        reader.position = start
        return reader.signature(operands)
    types = reader.separated(reader.type)
    if reader.take("->") or reader.take_word("to"):
        return reader.types()
    if len(types) == len(operands):
        reader.check_types(operands, types, start)
    return types[max(len(types) - count, 0) :]


def constant(reader: OpReader, name: str, _: int) -> Parts:
    if reader.sees("("):  # The elements of a quantized constant are of another type than its result.
        return plain_op(reader, name, 1)
    attrs = reader.properties() | reader.dictionary()
    start = reader.position
    value = attrs["value"] = reader.attribute()
    type: Type
    if isinstance(value, Dense):
        type = value.type
    elif isinstance(value, (TypedInt, TypedFloat)):
        type = OpaqueType(value.dtype.name)
    elif isinstance(value, (int, float)):
        type = OpaqueType("i1" if isinstance(value, bool) else "i64" if isinstance(value, int) else "f32")
    elif isinstance(value, Verbatim) and (spelled := _VERBATIM_TYPE.search(value.text)):
        type = reader.type_from(spelled[1])
    else:
        raise Malformed("expected a constant with a type", start)
    return Parts(name, (), attrs, (type,))


def _module(reader: OpReader, *_: object) -> Parts:
    attrs: dict[str, Any] = {"sym_name": str(reader.symbol())} if reader.sees("@") else {}
    if reader.take_word("attributes"):
        attrs |= reader.dictionary()
    return Parts("builtin.module", attrs=attrs, regions=[reader.region(owner="builtin.module")])


def _function(reader: OpReader, *_: object) -> Parts:
    attrs: dict[str, Any] = {}
    if reader.next_word() in ("public", "private", "nested"):
        attrs["sym_visibility"] = reader.word()
    attrs["sym_name"] = str(reader.symbol())

    def unnamed() -> Argument:
        return Argument("", reader.type(), reader.dictionary(), reader.location(), reader.position)

    arguments = reader.enclosed("()", lambda: reader.argument() if reader.sees("%") else unnamed())
    results = []
    if reader.take("->"):
        results = reader.enclosed("()", unnamed) if reader.sees("(") else [Argument("", reader.type(), {}, None, 0)]
    for key, values in (("arg_attrs", arguments), ("res_attrs", results)):
        if any(value.attrs for value in values):
            attrs[key] = tuple(value.attrs for value in values)
    attrs["function_type"] = FunctionType(tuple(a.type for a in arguments), tuple(r.type for r in results))
    if reader.take_word("attributes"):
        attrs |= reader.dictionary()
    has_body = reader.sees("{") and not reader.sees("{-#")
    named = [argument for argument in arguments if argument.name]
    return Parts("func.func", attrs=attrs, regions=[reader.region(named, owner="func.func")] if has_body else [])


def finish_function(parts: Parts) -> Parts:
    """Checks a function's declared type against its body and drops it, since the IR derives it from the body."""
    if parts.name != "func.func":
        return parts
    attrs = parts.attrs or {}
    if attrs.get("sym_visibility") == "public":
        del attrs["sym_visibility"]
    declared = attrs.get("function_type")
    if not isinstance(declared, FunctionType) or not isinstance(attrs.get("sym_name"), str):
        raise ValueError("requires the attributes 'function_type' and 'sym_name'")
    for key, types in zip(("arg_attrs", "res_attrs"), declared, strict=True):
        table = attrs.get(key, ({},) * len(types))
        if not isinstance(table, tuple) or [type(entry) for entry in table] != [dict] * len(types):
            raise ValueError(f"requires '{key}' to hold {len(types)} dictionaries")
    if not parts.regions or parts.regions[0].last is None:
        return parts._replace(regions=())
    body = parts.regions[0]
    if body.terminator.name != "func.return":
        raise ValueError("must end in a 'return'")
    for what, values, types in (
        ("argument", body.arguments, declared.inputs),
        ("result", body.results, declared.results),
    ):
        if len(values) != len(types):
            raise ValueError(f"declares {len(types)} {what}s, but has {len(values)}")
        for index, (value, type_) in enumerate(zip(values, types, strict=True)):
            if not spelled_alike(value.type, type_):
                raise ValueError(f"declares {what} {index} as '{type_}', but it is '{value.type}'")
    del attrs["function_type"]
    return parts


def _return(reader: OpReader, *_: object) -> Parts:
    attrs = reader.dictionary()
    parts = plain_op(reader, "func.return", 0)
    return parts._replace(attrs=attrs | (parts.attrs or {}))


def _call(reader: OpReader, _: str, result_count: int) -> Parts:
    callee = reader.symbol()
    parts = plain_op(reader, "func.call", result_count)
    return parts._replace(attrs={"callee": callee} | (parts.attrs or {}))


def _compare(reader: OpReader, name: str, result_count: int) -> Parts:
    predicates = _PREDICATES[name].split()
    if reader.next_word() not in predicates:
        raise reader.malformed(f"expected one of {', '.join(predicates)}")
    predicate = predicates.index(reader.word())
    reader.expect(",")
    parts = plain_op(reader, name, result_count)
    types = [OpaqueType("i1") if isinstance(t, OpaqueType) else t.with_dtype(dtypes.BOOL) for t in parts.types]
    return parts._replace(attrs={"predicate": predicate} | (parts.attrs or {}), types=types)


def finish_quantized_constant(parts: Parts) -> Parts:
    """Casts a quantized constant to its storage type. MLIR stores `u8` and `i4` elements as plain `i8`."""
    value = (parts.attrs or {}).get("value")
    if parts.attrs and isinstance(value, Dense) and len(parts.types) == 1 and (quant := parts.types[0].quant):
        if value.is_elided:
            parts.attrs["value"] = Dense(quant.storage, value.shape)
        elif value.dtype is not quant.storage and value.dtype.is_integer:
            stored = value.array().flat[:1] if value.is_splat else value.array()
            parts.attrs["value"] = from_bytes(stored.astype(quant.storage.numpy).tobytes(), quant.storage, value.shape)
    return parts


FORMS: dict[str, Form] = {
    "module": _module,
    "builtin.module": _module,
    "func": _function,
    "func.func": _function,
    "return": _return,
    "func.return": _return,
    "call": _call,
    "func.call": _call,
    "arith.constant": constant,
    "arith.cmpf": _compare,
    "arith.cmpi": _compare,
}
