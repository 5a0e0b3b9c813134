"""Converts TensorFlow's functional control flow, whose ops name functions, to ops that hold regions."""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects.tf import control as tf
from litesmith.ir import Block, Builder, Call, Function, Module, Op, Value, define_pass
from litesmith.ir.attributes import SymbolRef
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
