"""Between the two forms of TensorFlow's control flow: ops that name functions, and ops that hold regions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.dialects.tf import control as tf
from litesmith.ir import Block, Builder, Call, ConstantOp, Function, Module, Op, Return, Value, define_pass
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.cloning import clone, clone_block
from litesmith.ir.dtypes import BOOL
from litesmith.ir.types import Type
from litesmith.passes.canonicalize.control.regions import replace_op

_FUNCTION_ATTRS = ("then_branch", "else_branch", "branches", "cond", "body")


@define_pass("tf-functional-control-flow-to-regions")
def functional_to_regions(module: Module) -> None:
    """Turns tf.If, tf.Case and tf.While into region ops that call their functions."""
    functions = {function.sym_name: function for function in module.functions}
    for op in [op for op in module.walk() if isinstance(op, tf.Functional)]:
        for name in op.callees:
            if name not in functions:
                raise op.invalid(f"refers to an undefined function: @{name}")
        _to_region(op, [functions[name] for name in op.callees])


@define_pass("tf-region-control-flow-to-functional")
def regions_to_functional(module: Module) -> None:
    """Outlines the regions of tf.IfRegion, tf.CaseRegion and tf.WhileRegion into functions."""
    for op in reversed(list(module.walk())):
        if isinstance(op, (tf.IfRegion, tf.CaseRegion, tf.WhileRegion)):
            _to_functional(op, module)


def _to_region(op: tf.Functional, callees: list[Function]) -> None:
    builder = Builder.before(op)
    attrs = {name: value for name, value in op.attrs.items() if name not in _FUNCTION_ATTRS}
    kind: type[Op]
    if isinstance(op, tf.While):
        kind, operands = tf.WhileRegion, op.operands
        regions = [Block(value.type.with_fresh_symbols() for value in callees[1].arguments) for _ in callees]
        inside = builder.at(regions[0])
        inside.create(tf.Yield, [_as_bool(inside, _call(inside, callees[0], regions[0].arguments)[0])])
        inside = builder.at(regions[1])
        inside.create(tf.Yield, _call(inside, callees[1], regions[1].arguments))
    else:
        kind = tf.IfRegion if isinstance(op, tf.If) else tf.CaseRegion
        operands = [_as_bool(builder, op.operands[0]) if isinstance(op, tf.If) else op.operands[0]]
        regions = [Block() for _ in callees]
        for region, callee in zip(regions, callees, strict=True):
            inside = builder.at(region)
            inside.create(tf.Yield, _call(inside, callee, op.operands[1:]))
    types = [result.type for result in op.results]
    replace_op(op, builder.create(kind, operands, attrs, types=types, regions=regions).results)


def _call(builder: Builder, callee: Function, arguments: Sequence[Value]) -> list[Value]:
    types = [value.type.with_fresh_symbols() for value in callee.body.results]
    return builder.create(Call, arguments, {"callee": SymbolRef(callee.sym_name)}, types=types).results


def _as_bool(builder: Builder, value: Value) -> Value:
    return value if value.type == Type(BOOL, ()) else builder.op(tf.ToBool, value)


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
    """A function of the region's arguments and then `shared`. It gets its own copy of the constants that it uses."""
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
