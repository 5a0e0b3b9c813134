"""What each TensorFlow op takes and gives. A graph does not say how many results a node has, nor of which types.

`op_signatures.txt` has a line for each op, written by `tools/write_op_signatures.py`:

    Split; split_dim:DT_INT32 value:T; output:num_split*T; num_split:int T:type

These are the inputs, the outputs and the attributes. `&` marks a reference, and `stateful` an op with state.
"""

from __future__ import annotations

import functools
import os
from typing import NamedTuple

from litesmith.formats.tensorflow import data_types
from litesmith.formats.tensorflow.protos import Message

TABLE_PATH = os.path.join(os.path.dirname(__file__), "op_signatures.txt")


class Argument(NamedTuple):
    """One tensor, `count_attr` tensors of one type, or one tensor for each type of the list `type_attr`."""

    name: str
    data_type: int  # 0 if `type_attr` gives it.
    type_attr: str
    count_attr: str
    is_reference: bool


class Signature(NamedTuple):
    inputs: tuple[Argument, ...]
    outputs: tuple[Argument, ...]
    attr_kinds: dict[str, str]  # Such as `int` or `list(type)`.
    defaults: dict[str, int]  # Of the types and counts that arguments name.
    derived_attrs: frozenset[str]  # Attributes that only restate the types and counts of operands and results.
    is_stateful: bool

    def is_list(self, argument: Argument) -> bool:
        return bool(argument.count_attr) or self.attr_kinds.get(argument.type_attr) == "list(type)"


@functools.cache
def signature_of(op: str) -> Signature | None:
    table = _table()
    start = table.find(f"\n{op};") + 1
    if not start:
        return None
    _, inputs, outputs, attrs, *flags = (part.split() for part in table[start : table.index("\n", start)].split(";"))
    kinds, defaults = {}, {}
    for attr in attrs:
        name, kinds[name], *default = attr.replace("=", ":").split(":")
        if default:
            defaults[name] = data_types.NUMBERS.get(default[0]) or int(default[0])
    taken, given = tuple(map(_argument, inputs)), tuple(map(_argument, outputs))
    derived = _named_by(taken + given)
    for side in (taken, given):
        lengths = {
            arg.count_attr or arg.type_attr for arg in side if arg.count_attr or "list" in kinds.get(arg.type_attr, "")
        }
        if len(lengths) > 1:  # The total does not tell how long each list is.
            derived -= lengths
    return Signature(taken, given, kinds, defaults, derived, bool(flags))


def from_op_def(op_def: Message) -> Signature:
    """The signature of a function, or of a custom op that a SavedModel describes. None of its attributes is derived."""
    inputs, outputs = (
        tuple(Argument(a.name, a.type, a.type_attr or a.type_list_attr, a.number_attr, a.is_ref) for a in arguments)
        for arguments in (op_def.input_arg, op_def.output_arg)
    )
    named = _named_by(inputs + outputs)
    defaults = {
        attr.name: attr.default_value.type or attr.default_value.i
        for attr in op_def.attr
        if attr.name in named and attr.type in ("type", "int") and attr.HasField("default_value")
    }
    kinds = {attr.name: attr.type for attr in op_def.attr}
    return Signature(inputs, outputs, kinds, defaults, frozenset(), op_def.is_stateful)


def _named_by(arguments: tuple[Argument, ...]) -> frozenset[str]:
    return frozenset(name for argument in arguments for name in (argument.type_attr, argument.count_attr) if name)


def _argument(spelling: str) -> Argument:
    name, _, types = spelling.removeprefix("&").partition(":")
    count_attr, _, type = types.rpartition("*")
    data_type = data_types.NUMBERS.get(type, 0)
    return Argument(name, data_type, "" if data_type else type, count_attr, spelling[0] == "&")


@functools.cache
def _table() -> str:
    with open(TABLE_PATH, encoding="ascii") as file:
        return file.read()
