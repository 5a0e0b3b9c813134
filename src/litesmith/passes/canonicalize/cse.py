"""Common subexpression elimination."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.dialects import common
from litesmith.dialects.common.state import Handle
from litesmith.ir import Block, ConstantOp, Effect, Function, Module, Op, define_pass
from litesmith.ir.attributes import attribute_key


@define_pass("cse")
def cse(module: Module) -> None:
    """Merges pure ops that have the same operands and attributes."""
    merge_equal_ops(module)


def merge_equal_ops(root: Op) -> bool:
    """Runs CSE inside `root`, and returns whether it merged anything other than constants."""
    return sum(_merge_in(region, {}) for region in root.regions) > 0


def _merge_in(block: Block, known: dict[Hashable, Op]) -> int:
    merged = 0
    added = []
    for op in block:
        for region in op.regions:
            merged += _merge_in(region, {} if isinstance(op, Function) else known)
        if op.regions or not op.results or op.effect is not Effect.NONE:
            continue
        key = _key(op)
        first = known.setdefault(key, op)
        if first is op:
            added.append(key)
            continue
        for old, new in zip(op.results, first.results, strict=True):
            new.name = new.name or old.name
            old.replace_with(new)
        merged += bool(op.operands)
        op.erase()
    for key in added:
        del known[key]  # What a region defines is not visible after it.
    return merged


def _key(op: Op) -> Hashable:
    if isinstance(op, ConstantOp) and op.result.constant is not None:
        return op.name, op.result.constant.key(), op.result.type
    if isinstance(op, Handle):  # Two equal handles without a shared name refer to different resources.
        return op.name, op.key, attribute_key(op.attrs), op.result.dtype, op.result.type.sizes
    is_commutative = isinstance(op, common.Binary) and op.is_commutative and op.x.dtype.kind != "string"
    operands = frozenset(op.operands) if is_commutative else tuple(op.operands)
    defaults = {attr.name: attr.default for attr in op.declared_attrs.values()} if op.attrs else {}
    attrs = frozenset(
        (name, attribute_key(value))
        for name, value in op.attrs.items()
        if name not in defaults or value != defaults[name]
    )
    return op.name, operands, attrs, tuple((value.dtype, value.type.sizes, value.type.quant) for value in op.results)
