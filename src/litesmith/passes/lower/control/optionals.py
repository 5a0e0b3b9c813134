"""Replaces the optionals that carry values out of branches with plain results of those branches."""

from __future__ import annotations

from litesmith.dialects.common.control import Branching, common_shape
from litesmith.dialects.tf import TfBuilder, optionals
from litesmith.ir import Module, Type, Value
from litesmith.passes.canonicalize.control.regions import replace_op


def unwrap_optionals(module: Module) -> None:
    """A branch that yields no value yields zeros instead. Nothing reads them, as the gradient takes the same branch."""
    for op in module.walk():
        if isinstance(op, optionals.OptionalGetValue) and _is_traceable(op.optional):
            values = [_component(op.optional, index, result.type) for index, result in enumerate(op.results)]
            if None not in values:
                replace_op(op, [value for value in values if value is not None])


def _is_traceable(optional: Value) -> bool:
    """Whether only branches lie between the optional and the ops that made it."""
    if (branch := optional.made_by(Branching)) is not None:
        return all(_is_traceable(region.results[branch.results.index(optional)]) for region in branch.regions)
    return isinstance(optional.producer, optionals.MakesOptional)


def _component(optional: Value, index: int, wanted: Type) -> Value | None:
    """One of the values that the optional holds, or None if it never holds one that fits `wanted`.

    TensorFlow hands unrelated values of its two branches out in one optional, and so the types may differ.
    """
    maker = optional.producer
    assert maker is not None
    if not isinstance(maker, Branching):
        held = maker.operands[index] if index < len(maker.operands) else None
        fits = held and held.dtype.name == wanted.dtype.name and not wanted.shape_conflicts(held.type.dims)
        return held if fits else None
    parts = [_component(region.results[maker.results.index(optional)], index, wanted) for region in maker.regions]
    if (held := next((part for part in parts if part is not None), None)) is None:
        return None
    for region, part in zip(maker.regions, parts, strict=True):
        part = part or _placeholder(TfBuilder.before(region.terminator), held.type)
        region.terminator.set_operands([*region.results, part])
    shape = common_shape([region.results[-1].type.dims for region in maker.regions])
    maker.results.append(Value(held.type.with_shape(shape).with_fresh_symbols(), maker))
    return maker.results[-1]


def _placeholder(b: TfBuilder, type: Type) -> Value:
    if type.dtype.is_handle:  # The optional of a branch inside this one.
        return b.create(optionals.OptionalNone, types=[type]).result
    return b.full([size if size >= 0 else 1 for size in type.sizes or ()], 0, type.dtype)
