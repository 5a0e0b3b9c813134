"""Outlines the regions of TensorFlow's control flow into functions."""

from __future__ import annotations

from typing import Any

from litesmith.dialects.tf import control as tf
from litesmith.ir import Block, Builder, ConstantOp, Function, Module, Op, Return, Value, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone, clone_block
from litesmith.passes.canonicalize.control.regions import replace_op


@define_pass("tf-region-control-flow-to-functional")
def regions_to_functional(module: Module) -> None:
    """Outlines the regions of tf.IfRegion, tf.CaseRegion and tf.WhileRegion into functions."""
    for op in reversed(list(module.walk())):
        if isinstance(op, (tf.IfRegion, tf.CaseRegion, tf.WhileRegion)):
            _to_functional(op, module)


def _to_functional(op: Op, module: Module) -> None:
    captured = dict.fromkeys(op.captured())
    shared = [value for value in captured if not isinstance(value.producer, ConstantOp)]
    attrs: dict[str, Any] = {"is_stateless": False} | op.attrs
    types = [result.type for result in op.results]
    kind: type[Op]
    if isinstance(op, tf.WhileRegion):
        kind = tf.While
        attrs["cond"] = _outline(module, "tf.WhileRegion_cond", op.condition, shared, op.condition.results[:1])
        attrs["body"] = _outline(module, "tf.WhileRegion_body", op.body, shared, op.body.results + shared)
        types += [value.type for value in shared]
    elif isinstance(op, tf.IfRegion):
        kind = tf.If
        for side, region in zip(("then", "else"), op.regions, strict=True):
            attrs[f"{side}_branch"] = _outline(module, f"tf.IfRegion_{side}", region, shared, region.results)
    else:
        kind = tf.Case
        attrs["branches"] = tuple(
            _outline(module, f"tf.CaseRegion_branch{index}", region, shared, region.results)
            for index, region in enumerate(op.regions)
        )
    replace_op(op, Builder.before(op).create(kind, op.operands + shared, attrs, types=types).results)


def _outline(module: Module, name: str, region: Block, shared: list[Value], results: list[Value]) -> SymbolRef:
    """Outlines `region` into a function of its arguments and then `shared`, with a copy of each constant it uses."""
    mapping = {value: Value(value.type.with_fresh_symbols(), name=value.name) for value in shared}
    constants = [clone(v.producer, mapping) for v in region.captured() if v.producer and v not in mapping]
    body = clone_block(region, mapping, same_run=False)
    body.arguments += [mapping[value] for value in shared]
    for constant in constants:
        body.insert(constant, body.first)
    body.terminator.erase()
    body.insert(Return([mapping[value] for value in results]))
    function = Function.create(module.unused_name(name), body, private=True)
    module.body.insert(function)
    return SymbolRef(function.sym_name)
