"""Applies a selection to an imported module of any dialect, by the names of its values."""

from __future__ import annotations

from litesmith.errors import UsageError
from litesmith.importers.selection import Selection, no_such, tensor_name
from litesmith.ir import Block, Declared, Function, Module, Op, Type, Value, erase_dead_ops
from litesmith.ir.attributes import SymbolRef
from litesmith.ir.builtin import EXPORTED_NAMES
from litesmith.ir.inference import infer
from litesmith.ir.verifier import verify_op


def cut(module: Module, selection: Selection) -> None:
    entries = {function.signature_key: function for function in module.entries}
    chosen = selection.chosen_signatures(list(entries))
    drop_signatures(module, [function for key, function in entries.items() if key not in chosen])
    names = {key: _values_by_name(entries[key]) for key in chosen}
    check_names(selection, {key: list(values) for key, values in names.items()})
    for key in chosen:
        _cut_function(entries[key], names[key], selection)


def check_names(selection: Selection, tensors: dict[str, list[str]]) -> None:
    """Checks that each selected input is in some signature, and each output in all. `tensors` lists their names."""
    everywhere = [name for names in tensors.values() for name in names]
    for name in (*(spec.name for spec in selection.inputs), *selection.outputs):
        if tensor_name(name) not in everywhere:
            raise no_such("tensor", name, everywhere)
    for name in selection.outputs:
        for key, names in tensors.items():
            if tensor_name(name) not in names:
                raise UsageError(f"the signature '{key}' does not compute '{name}'", hint="choose one with --signature")


def called_functions(module: Module) -> set[str]:
    return {value for op in module.walk() for value in op.attrs.values() if isinstance(value, SymbolRef)}


def drop_signatures(module: Module, functions: list[Function]) -> None:
    """Removes signatures. A function that another one calls is kept, but made private."""
    called = called_functions(module)
    for function in functions:
        if function.sym_name in called:
            function.attrs.pop(EXPORTED_NAMES, None)
            function.attrs["sym_visibility"] = "private"
        else:
            function.erase()


def _values_by_name(function: Function) -> dict[str, Value]:
    values = {tensor_name(value.name): value for op in function.body for value in op.results if value.name}
    values.update(zip(map(tensor_name, function.output_names), function.body.results, strict=True))
    values.update(zip(map(tensor_name, function.input_names), function.arguments, strict=True))
    return values


def _cut_function(function: Function, values: dict[str, Value], selection: Selection) -> None:
    body, key = function.body, function.signature_key
    inputs = dict(zip(function.arguments, function.input_names, strict=True))
    outputs = [tensor_name(name) for name in selection.outputs] or function.output_names
    was_used = {value for value in inputs if value.users}
    if selection.outputs:
        body.terminator.set_operands(values[name] for name in outputs)
    retyped: set[Value] = set()
    named: set[Value] = set()
    for spec in selection.inputs:
        if (value := values.get(name := tensor_name(spec.name))) is None:
            continue
        wanted = spec.applied_to(value.type)
        if value not in inputs:
            inner, value = value, body.add_argument(value.type.with_fresh_symbols(), name)
            inner.replace_with(value)
            inputs[value] = name
            retyped.add(value)
        if wanted.sizes != value.type.sizes:
            value.type = wanted
            retyped.add(value)
        named.add(value)
    erase_dead_ops(body.ops())
    _infer_anew(body, retyped)
    body.arguments = [value for value in inputs if value.users or value in named or value not in was_used]
    was_exported = EXPORTED_NAMES in function.attrs
    function.attrs.pop("tf.entry_function", None)
    function.export_as(key, [inputs[value] for value in body.arguments], outputs)
    if not was_exported and len(function.block.ops() if function.block else ()) > 1:
        del function.attrs[EXPORTED_NAMES]  # Or it would hide the other public functions.


def _infer_anew(block: Block, changed: set[Value]) -> None:
    """Resets and re-infers everything that depends on the changed inputs, since inference can only refine."""
    for op in block.ops():
        if op.is_terminator or changed.isdisjoint(op.operands + op.captured()):
            continue
        changed.update(op.results)
        for region in op.regions:
            for argument in region.arguments:
                if argument.type.dims:
                    _forget_sizes(argument)
                    changed.add(argument)
            _infer_anew(region, changed)
        _infer_op_anew(op)


def _infer_op_anew(op: Op) -> None:
    for result in op.results:
        if not isinstance(op, Declared) or op.regions:
            _forget_sizes(result)
        result.content = None
    verify_op(op)
    infer(op)


def _forget_sizes(value: Value) -> None:
    if value.type.dims:
        value.type = Type.of(value.dtype, [-1] * value.rank, value.type.quant)
