"""The custom forms of stablehlo, mhlo and chlo.

Whichever way an op is spelled, it gets the attributes of its generic form, under their names there:

| attribute | value |
|---|---|
| a list of integers (`HLO_LISTS`): `permutation`, `window_strides`, `slice_sizes`... | a `DenseArray`, which is a tuple |
| `padding` | a `Dense` of shape `[axes, 2]` |
| `dimension`, `iota_dimension`, `index`, `k`, `feature_group_count`... | an `int` |
| `comparison_direction`, `compare_type`, `fft_type`, each of `precision_config`... | an `EnumCase`, which is a `str` |
| `dot_dimension_numbers` | a `Struct` with `{lhs,rhs}_{batching,contracting}_dimensions` |
| a convolution's `dimension_numbers` | a `Struct` with `{input,output}_{batch,feature}_dimension`, `kernel_{input,output}_feature_dimension` and `{input,kernel,output}_spatial_dimensions` |
| those of gather and scatter | a `Struct` with the fields as written |
| `call_target_name`; a composite's `name` and `decomposition` | a `str`; a `str` and a `SymbolRef` |

An optional attribute, or a `Struct`'s field that is an empty list, may be absent. The region of `reduce` takes all the
accumulators and then all the elements, and `applies stablehlo.add` is read as such a region.
"""  # noqa: E501

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from litesmith.ir import dtypes
from litesmith.ir.attributes import DenseArray, EnumCase, Struct, TypedInt
from litesmith.ir.core import Block, Value
from litesmith.ir.dense import Dense
from litesmith.ir.dims import MOST_AXES
from litesmith.ir.location import Location
from litesmith.ir.text.builtin_forms import constant, finish_quantized_constant, result_types
from litesmith.ir.text.op_reader import Argument, Form, OpReader, Parts, build
from litesmith.ir.text.scanner import Malformed
from litesmith.ir.text.spellings import HLO_LISTS

DIALECTS = ("stablehlo", "mhlo", "chlo")

_LIST_KEYWORDS = {
    ("broadcast", "sizes"): "broadcast_sizes",
    ("broadcast_in_dim", "dims"): "broadcast_dimensions",
    ("dynamic_broadcast_in_dim", "dims"): "broadcast_dimensions",
    ("dynamic_slice", "sizes"): "slice_sizes",
    ("fft", "length"): "fft_length",
    ("pad", "low"): "edge_padding_low",
    ("pad", "high"): "edge_padding_high",
    ("pad", "interior"): "interior_padding",
    ("reverse", "dims"): "dimensions",
    ("transpose", "dims"): "permutation",
}
_ENUM_KEYWORDS = {
    ("fft", "type"): "fft_type",
    ("rng", "distribution"): "rng_distribution",
    ("rng_bit_generator", "algorithm"): "rng_algorithm",
}
_WINDOW_KEYWORDS = {
    "stride": "window_strides",
    "pad": "padding",
    "lhs_dilate": "lhs_dilation",
    "rhs_dilate": "rhs_dilation",
    "reverse": "window_reversal",
}
_FLOAT_FORMAT = re.compile(r"e(\d{1,9})m(\d{1,9})")
_RANGE = re.compile(r"(-?\d{1,19})\s*:\s*(-?\d{1,19})(?:\s*:\s*(-?\d{1,19}))?")


def form_of(name: str) -> Form:
    return _FORMS.get(name.partition(".")[2], _with_keywords)


def finish(parts: Parts) -> Parts:
    attrs = parts.attrs or {}
    for key in HLO_LISTS.intersection(attrs):
        if isinstance(value := attrs[key], Dense) and len(value.shape) <= 1 and not value.is_elided:
            if value.size > MOST_AXES:
                raise ValueError(f"has {value.size} values for '{key}', and no tensor has so many axes")
            attrs[key] = DenseArray(value.array().ravel().tolist(), value.dtype)
    return finish_quantized_constant(parts)


def _i64s(values: Any) -> DenseArray:
    return DenseArray(values, dtypes.I64)


def _with_keywords(reader: OpReader, name: str, result_count: int) -> Parts:
    """`%a, %b, keyword = value, ... {attrs} : types`"""
    dialect, _, kind = name.partition(".")
    is_enclosed = reader.take("(")
    operands = reader.uses()
    attrs: dict[str, Any] = {}
    if kind == "slice":
        ranges = reader.enclosed("[]", lambda: reader.require(_RANGE, "a range such as 0:4").groups("1"))
        for index, key in enumerate(("start_indices", "limit_indices", "strides")):
            attrs[key] = _i64s(int(each[index]) for each in ranges)
    elif kind == "get_tuple_element":
        reader.expect("[")
        attrs["index"] = TypedInt(reader.integer(), dtypes.I32)
        reader.expect("]")
    while reader.take(",") or (kind == "iota" and not attrs):
        _keyword(reader, dialect, kind, attrs)
    if is_enclosed:
        reader.expect(")")
    attrs |= reader.properties() | reader.dictionary()
    return Parts(name, operands, attrs, result_types(reader, operands, result_count))


def _keyword(reader: OpReader, dialect: str, kind: str, attrs: dict[str, Any]) -> None:
    start = reader.position
    keyword = reader.word()
    reader.expect("=")
    if key := _LIST_KEYWORDS.get((kind, keyword)):
        attrs[key] = _i64s(reader.integers())
    elif key := _ENUM_KEYWORDS.get((kind, keyword)):
        attrs[key] = EnumCase(reader.word(), dialect, key)
    elif keyword in ("dim", "k"):
        attrs["k" if keyword == "k" else "iota_dimension" if "iota" in kind else "dimension"] = reader.integer()
    elif keyword in ("lower", "largest", "is_stable"):
        attrs[keyword] = reader.word() == "true"
    elif keyword in ("batching_dims", "contracting_dims"):
        fields = attrs.setdefault("dot_dimension_numbers", Struct(f"{dialect}.dot", {})).fields
        for side, separator in (("lhs", "x"), ("rhs", "")):
            if axes := reader.integers():
                fields[f"{side}_{keyword.removesuffix('_dims')}_dimensions"] = axes
            reader.expect(separator)
    elif keyword == "precision":
        attrs["precision_config"] = tuple(reader.enclosed("[]", lambda: EnumCase(reader.word(), dialect, keyword)))
    elif keyword == "algorithm":
        reader.expect("<")
        attrs[keyword] = Struct(f"{dialect}.dot_algorithm", reader.fields())
        reader.expect(">")
    elif keyword == "format":
        bits = reader.require(_FLOAT_FORMAT, "a format such as e5m10")
        attrs["exponent_bits"], attrs["mantissa_bits"] = (TypedInt(int(n), dtypes.I32) for n in bits.groups())
    else:
        raise Malformed(f"'{dialect}.{kind}' has no keyword '{keyword}'", start)


def _compare(reader: OpReader, name: str, result_count: int) -> Parts:
    dialect = name.partition(".")[0]
    attrs: dict[str, Any] = {"comparison_direction": EnumCase(reader.word(), dialect, "comparison_direction")}
    reader.expect(",")
    operands = reader.uses()
    if reader.take(","):
        attrs["compare_type"] = EnumCase(reader.word(), dialect, "comparison_type")
    return Parts(name, operands, attrs | reader.dictionary(), result_types(reader, operands, result_count))


def _convolution(reader: OpReader, name: str, _: int) -> Parts:
    operands = reader.enclosed("()", reader.use)
    reader.expect("dim_numbers", "=")
    attrs: dict[str, Any] = {"dimension_numbers": Struct(f"{name.partition('.')[0]}.conv", reader.convolution_axes())}
    reader.expect(",", "window", "=")
    attrs |= reader.enclosed("{}", lambda: _window_entry(reader))
    return Parts(name, operands, attrs | reader.dictionary(), reader.signature(operands))


def _window_entry(reader: OpReader) -> tuple[str, Any]:
    key = _WINDOW_KEYWORDS.get(reader.next_word())
    if key is None:
        raise reader.malformed(f"expected one of {', '.join(_WINDOW_KEYWORDS)}")
    reader.word()
    reader.expect("=")
    start = reader.position
    if key == "padding":
        pairs = reader.enclosed("[]", reader.integers)
        if any(len(pair) != 2 for pair in pairs):
            raise Malformed("expected a low and a high padding for each axis", start)
        return key, Dense.of(np.array(pairs, np.int64).reshape(-1, 2))
    if key == "window_reversal":
        return key, DenseArray(map(bool, reader.enclosed("[]", reader.attribute)), dtypes.BOOL)
    return key, _i64s(reader.integers())


def _reduce(reader: OpReader, name: str, _: int) -> Parts:
    start = reader.position
    inputs: list[Value] = []
    initials: list[Value] = []
    while not inputs or reader.take(","):
        reader.expect("(")
        inputs.append(reader.use())
        reader.expect("init", ":")
        initials.append(reader.use())
        reader.expect(")")
    applied = reader.word() if reader.take_word("applies") else None
    reader.expect("across", "dimensions", "=")
    attrs = {"dimensions": _i64s(reader.integers())} | reader.dictionary()
    types = reader.signature(inputs + initials)
    if applied:
        scalar, location = initials[0].type.with_shape(()), Location(frames=(reader.frame(start),))
        body = Block([scalar, scalar])
        body.insert(combined := build(Parts(applied, body.arguments, {}, [scalar]), location))
        body.insert(build(Parts(f"{name.partition('.')[0]}.return", combined.results), location))
    else:
        reader.expect("reducer")
        pairs = [reader.enclosed("()", reader.argument) for _ in inputs]
        if any(len(pair) != 2 for pair in pairs):
            raise reader.malformed("expected two arguments for each input before this")
        body = reader.region([pair[side] for side in (0, 1) for pair in pairs])
    return Parts(name, inputs + initials, attrs, types, [body])


def _while(reader: OpReader, name: str, _: int) -> Parts:
    start = reader.position

    def binding() -> tuple[str, Any]:
        argument = reader.value_name()
        reader.expect("=")
        return argument, reader.use()

    bindings = reader.enclosed("()", binding)
    operands = [value for _, value in bindings]
    types = reader.separated(reader.type) if reader.take(":") else []
    reader.check_types(operands, types, start)
    attrs = reader.dictionary() if reader.take_word("attributes") else {}
    regions = []
    for keyword in ("cond", "do"):
        reader.expect(keyword)
        pairs = zip(bindings, types, strict=True)
        regions.append(
            reader.region([Argument(n, type.with_fresh_symbols(), {}, None, start) for (n, _), type in pairs])
        )
    return Parts(name, operands, attrs, types, regions)


def _named_first(key: str, read: Callable[[OpReader], str]) -> Form:
    def form(reader: OpReader, name: str, result_count: int) -> Parts:
        first = str(read(reader))
        parts = _with_keywords(reader, name, result_count)
        return parts._replace(attrs={key: first} | (parts.attrs or {}))

    return form


_FORMS: dict[str, Form] = {
    "compare": _compare,
    "composite": _named_first("name", OpReader.string),
    "constant": constant,
    "convolution": _convolution,
    "custom_call": _named_first("call_target_name", OpReader.symbol),
    "reduce": _reduce,
    "while": _while,
}
