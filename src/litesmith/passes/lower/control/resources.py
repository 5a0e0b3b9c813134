"""Lowers tf's variables and hash tables to tfl's, with one initializer that all signatures share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.dialects.common import state
from litesmith.dialects.tf import Reshape, ShapeOf, TfBuilder, variables
from litesmith.dialects.tfl import control as tfl
from litesmith.ir import Block, Builder, DType, Function, Module, Op, Return, Type, Value, define_pass, op_class
from litesmith.ir.builtin import INITIALIZER_TYPE
from litesmith.ir.dtypes import F32, I32, RESOURCE
from litesmith.passes.canonicalize.control.regions import replace_op, splice_block
from litesmith.passes.canonicalize.state.handles import handles_by_state, users_of
from litesmith.passes.lower import REFUSAL
from litesmith.passes.lower.control.constant_tables import BUILTIN_TYPES, adapt_constant_tables

_TFL_OPS: dict[type[Op], type[Op]] = {
    state.ReadVariable: tfl.ReadVariable,
    state.AssignVariable: tfl.AssignVariable,
    state.TableImport: tfl.HashtableImport,
    state.TableFind: tfl.HashtableFind,
    state.TableSize: tfl.HashtableSize,
}


@define_pass("tfl-legalize-variables-tf")
def legalize_variables(module: Module) -> None:
    """Turns tf's variables into tfl's. Their stored values become assignments in an initializer."""
    names: set[tuple[str, str]] = set()
    start = TfBuilder(Block())
    for handles in handles_by_state(module, variables.VarHandleOp):
        if not all(map(_tfl_op, users_of(handles))):
            continue
        first = handles[0]
        name = first.shared_name or first.location.name or "variable"
        while (first.container, name) in names:
            name += "_"
        names.add((first.container, name))
        attrs = {"container": first.container, "shared_name": name}
        type = _storage_type(first.result.type)
        if value := next((handle.initial_value for handle in handles if handle.initial_value), None):
            start.location = first.location
            resource = start.create(tfl.VarHandle, (), attrs, types=[type]).result
            _assign(start, resource, start.constant(value))
        _replace_handles(handles, tfl.VarHandle, attrs, type)
    if start.made:
        start.create(Return)
        initializer = Function.create(module.unused_name("initialize"), start.block, private=True)
        initializer.attrs[INITIALIZER_TYPE] = "restore_op"
        module.body.insert(initializer, module.body.first)


@define_pass("tfl-legalize-hashtables-tf")
def legalize_tables(module: Module) -> None:
    """Turns hash tables into LiteRT's builtin ones, or into arithmetic where their types have no kernel."""
    adapt_constant_tables(module)
    for table_id, handles in enumerate(handles_by_state(module, state.TableHandle)):
        types = (handles[0].key_dtype, handles[0].value_dtype)
        if handles[0].dialect != "tf":
            continue
        if types in BUILTIN_TYPES and all(map(_tfl_op, users_of(handles))) and _is_filled_once(handles):
            attrs = {"table_id": table_id, "key_dtype": types[0], "value_dtype": types[1]}
            _replace_handles(handles, tfl.Hashtable, attrs, Type(RESOURCE, (1,)))
        else:
            for op in (*handles, *users_of(handles)):
                op.attrs[REFUSAL] = "LiteRT's tables are filled once, and hold one number or string for each key"


@define_pass("tfl-insert-call-once-op")
def insert_call_once(module: Module) -> None:
    """Merges the initializers into one function, which each signature calls through CALL_ONCE."""
    initializers = [function for function in module.functions if function.is_initializer]
    if not initializers:
        return
    entries, joined = module.entries, Builder(Block())
    for function in initializers:
        splice_block(joined, function.body)
        function.erase()
    for op in module.body:
        if op.name == "tf_saved_model.session_initializer":
            op.erase()
    if any(not op.is_dead for op in joined.block):
        joined.create(Return)
        name = module.unused_name("initialize")
        module.body.insert(Function.create(name, joined.block, private=True))
        for entry in entries:
            entry.body.insert(tfl.CallOnce(attrs={"session_init_function": name}), entry.body.first)


def _tfl_op(op: Op) -> type[Op] | None:
    return next((lowered for kind, lowered in _TFL_OPS.items() if isinstance(op, kind)), None)


def _is_filled_once(handles: list[state.TableHandle]) -> bool:
    """Whether the table is immutable or has one import, in an initializer. LiteRT ignores any later import."""
    imports = [user for user in users_of(handles) if isinstance(user, state.TableImport)]
    is_immutable = handles[0].name == "tf.HashTableV2"
    return is_immutable or (len(imports) == 1 and getattr(imports[0].parent, "is_initializer", False))


def _replace_handles(handles: Sequence[state.Handle], kind: type[Op], attrs: dict[str, Any], type: Type) -> None:
    """Replaces the handles with one in each block that uses them, so that none is passed into a subgraph."""
    local: dict[Block, Value] = {}
    for handle in handles:
        for user in list(handle.result.users):
            assert user.block is not None
            if user.block not in local:
                at_start = Builder(user.block, user.block.first, handle.location)
                local[user.block] = at_start.create(kind, (), dict(attrs), types=[type]).result
            _replace_user(user, local[user.block])
        handle.erase()


def _replace_user(user: Op, resource: Value) -> None:
    b, lowered = TfBuilder.before(user), _tfl_op(user)
    assert lowered is not None
    if lowered is tfl.HashtableSize:
        replace_op(user, [b.reshape(b.op(lowered, resource), ())])
    elif lowered is tfl.ReadVariable and _changes_shape(resource):
        replace_op(user, [_read_any_shape(b, resource, user.result.type)])
    elif lowered is tfl.AssignVariable:
        _assign(b, resource, user.operands[1])
        user.erase()
    else:
        replace_op(user, b.results(lowered, resource, *user.operands[1:], types=[r.type for r in user.results]))


def _storage_type(handle: Type) -> Type:
    """The handle's type in tfl. A variable whose shape may change is stored unranked, and floats as int32 bits.

    READ_VARIABLE resizes only an unranked result, and XNNPACK would fix the shape of a float variable.
    """
    held = handle.dtype.subtypes[0] if handle.dtype.subtypes else None
    if held is None or held.is_static:
        return handle
    return handle.with_dtype(RESOURCE.holding(Type(I32 if held.dtype is F32 else held.dtype, None)))


def _changes_shape(resource: Value) -> bool:
    return any(held.dims is None for held in resource.dtype.subtypes)


def _read_any_shape(b: TfBuilder, resource: Value, type: Type) -> Value:
    value = b.op(tfl.ReadVariable, resource)
    if type.dims is not None:
        shape = b.op(ShapeOf, value, type=Type(I32, (type.rank,)))
        value = b.op(Reshape, value, shape, type=type.with_dtype(value.dtype))
    return _as_bits_of(b, value, type.dtype)


def _assign(b: TfBuilder, resource: Value, value: Value) -> None:
    stored = _as_bits_of(b, value, state.held_type(resource).dtype) if _changes_shape(resource) else value
    b.create(tfl.AssignVariable, [resource, stored])


def _as_bits_of(b: TfBuilder, value: Value, dtype: DType) -> Value:
    return value if value.dtype is dtype else b.op(op_class("tfl.bitcast"), value, type=value.type.with_dtype(dtype))
