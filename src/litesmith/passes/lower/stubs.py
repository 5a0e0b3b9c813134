"""Replaces stub functions in MLIR text by the ops that they name, as the importer does for a SavedModel."""

from __future__ import annotations

import functools

from litesmith.ir import Builder, CallOp, Function, Module, Return, define_pass

_IMPLEMENTS = "tf._implements"


@define_pass("tfl-prepare-composite-funcs-tf")
def replace_stubs(module: Module) -> None:
    """Gives each function that `tf._implements` an op, and has a stub for a body, that op as its body."""
    for function in module.functions:
        if function.is_defined and _IMPLEMENTS in function.attrs:
            _replace_body(module, function)


def _replace_body(module: Module, function: Function) -> None:
    from litesmith.dialects.tf.stubs import Implemented

    name, body = function.attrs[_IMPLEMENTS], function.body
    implemented = Implemented.of(str(name), getattr(name, "attrs", {}), functools.partial(_ignores_arguments, function))
    if implemented is None:
        return
    op = implemented.create(function.arguments, [value.type for value in body.results], function.location)
    if len(op.results) != len(body.results):
        raise function.invalid(f"implements {implemented.op}, which has {len(op.results)} results")
    for old in reversed(body.ops()):
        old.erase()
    b = Builder(body, None, function.location)
    b.insert(op)
    b.create(Return, op.results)
    del function.attrs[_IMPLEMENTS]
    for call in module.walk():
        if isinstance(call, CallOp) and call.callee == function.sym_name:
            for result, new in zip(call.results, op.results, strict=True):
                result.type = new.type


def _ignores_arguments(function: Function) -> bool:
    from litesmith.dialects.tf.stubs import SHAPE_READERS

    readers = (user.name.removeprefix("tf.") for value in function.arguments for user in value.users)
    return bool(function.arguments) and all(name in SHAPE_READERS for name in readers)
