"""Turns marked parts of a function into composites.

PyTorch's exporters to StableHLO pass each input and each output of a marked module through `custom_call @mark_tensor`.
Its `backend_config` is JSON: the composite's `name`, an `id` for this call of it, `is_input`, the position `pos`, and
on an output the composite's attributes, as `attr`.
"""

from __future__ import annotations

import json
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from litesmith.dialects import stablehlo as hlo
from litesmith.ir import Block, Builder, Dense, Effect, Function, Module, Op, Return, Value
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone
from litesmith.ir.core import replace_uses
from litesmith.ir.names import UniqueNames
from litesmith.ir.rewrite import erase_dead_ops
from litesmith.passes.canonicalize.control.regions import replace_op


class _Mark(NamedTuple):
    op: Op
    is_input: bool
    position: int
    attrs: dict[str, Any]


def outline_marked_ops(module: Module) -> None:
    """Outlines each marked part that is closed, and removes the marks. A part that is not stays where it is."""
    names = UniqueNames(reserved=(function.sym_name for function in module.functions))
    for function in module.functions:
        parts: dict[tuple[str, str], list[_Mark]] = defaultdict(list)
        for op in function.walk():
            if isinstance(op, hlo.CustomCall) and op.target == hlo.BOUNDARY_MARK:
                key, mark = _read(op)
                parts[key] = [*parts.pop(key, ()), mark]  # In the order in which they end, so inner ones come first.
        for (name, _), marks in parts.items():
            _outline(module, name, marks, names)
            for mark in marks:
                replace_op(mark.op, mark.op.operands)
        if parts:
            erase_dead_ops(function.body.ops())


def _read(op: Op) -> tuple[tuple[str, str], _Mark]:
    try:
        fields = json.loads(op.attrs["backend_config"])
        attrs = {key: _attribute(value) for key, value in (fields.get("attr") or {}).items()}
        return (str(fields["name"]), str(fields["id"])), _Mark(op, bool(fields["is_input"]), int(fields["pos"]), attrs)
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise op.invalid("requires a backend_config in JSON, with a name, an id, pos and is_input") from error


def _attribute(value: Any) -> Any:
    if isinstance(value, list):
        return Dense.of(np.array(value, np.float32 if any(isinstance(each, float) for each in value) else None))
    return "py_None" if value is None else value


def _outline(module: Module, name: str, marks: list[_Mark], names: UniqueNames) -> None:
    in_order = sorted(marks, key=lambda mark: mark.position)
    inputs, outputs = ([mark.op.result for mark in in_order if mark.is_input is side] for side in (True, False))
    last = marks[-1].op
    if not outputs or last.block is None or (inside := _ops_between(inputs, outputs, last.block)) is None:
        return
    earlier = set[Op]()  # The composite stands where the last mark does, so no user of an output may come before that.
    for op in last.block:
        if op is last:
            break
        earlier.add(op)
    users = (user for value in outputs for user in value.users)
    if any(user not in inside and (user in earlier or user.block is not last.block) for user in users):
        return
    body = Block(value.type.with_fresh_symbols() for value in inputs)
    mapping = dict(zip(inputs, body.arguments, strict=True))
    own = {mark.op for mark in marks}
    for op in last.block:
        if op in inside and op in own:
            mapping[op.result] = mapping[op.operands[0]]
        elif op in inside:
            body.insert(clone(op, mapping, same_run=False))
    body.insert(Return([mapping[value] for value in outputs], location=last.location))
    function = Function.create(names.take(f"{name}.impl"), body, private=True)
    module.body.insert(function)
    attrs: dict[str, Any] = {"name": name, "decomposition": SymbolRef(function.sym_name)}
    if options := {key: value for mark in marks for key, value in mark.attrs.items()}:
        attrs["composite_attributes"] = options
    composite = Builder.after(last).create(hlo.Composite, inputs, attrs, types=[value.type for value in outputs])
    for old, new in zip(outputs, composite.results, strict=True):
        replace_uses(old, new, [user for user in old.users if user not in inside])


def _ops_between(inputs: list[Value], outputs: list[Value], block: Block) -> set[Op] | None:
    """The ops that compute the outputs from the inputs; None if they need another argument, or have an effect."""
    inside: set[Op] = set()
    pending, stops = list(outputs), set(inputs)
    while pending:
        if (value := pending.pop()) in stops or (op := value.producer) in inside:
            continue
        if op is None or op.block is not block:
            return None
        is_mark = isinstance(op, hlo.CustomCall) and op.target == hlo.BOUNDARY_MARK
        if op.effect is not Effect.NONE and not is_mark:
            return None
        inside.add(op)
        pending += [*op.operands, *op.captured()]
    return inside
