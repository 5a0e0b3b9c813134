"""Turns the variables that never change into constants."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from litesmith.ir import Builder, Dense, Function, Module, Op, Value, define_pass, op_class
from litesmith.ir.dtypes import I32
from litesmith.ir.inference import infer_block
from litesmith.ops.common.control import Loop
from litesmith.ops.common.state import Handle
from litesmith.ops.tf import variables as tf
from litesmith.passes.control.regions import forward_invariants

_READERS = (tf.ReadVariableOp, tf.ReadThen, tf.VarIsInitializedOp, tf.DisableCopyOnRead)


@define_pass("tf-readonly-references-to-resources")
def references_to_resources(module: Module) -> None:
    """Rewrites TensorFlow 1's reference variables as resource variables."""
    tf.references_to_resources(module)


@define_pass("tf-saved-model-freeze-variables", "tf-freeze-variables")
def freeze_variables(module: Module) -> None:
    """Replaces the reads of each variable that no signature writes by its value. Inline first."""
    variables: dict[Hashable, list[tf.VarHandleOp]] = {}
    for handle in resolve_handles(module):
        if isinstance(handle, tf.VarHandleOp):
            variables.setdefault(handle.key, []).append(handle)
    shapes_may_follow = False
    for handles in variables.values():
        _absorb_initializer(handles)
        value = next((handle.initial_value for handle in handles if handle.initial_value), None)
        if value is not None and all(isinstance(user, _READERS) for user in _users(handles)):
            for handle in handles:
                shapes_may_follow |= _freeze(handle, value)
    for function in module.functions:
        if function.is_initializer and not function.arguments and all(op.is_dead for op in function.body.ops()[:-1]):
            _erase_initializer(module, function)
        elif shapes_may_follow and function.regions:
            infer_block(function.body)


def resolve_handles(module: Module) -> list[Handle]:
    """Connects the users of variables and tables straight to their handles, past identities and loops."""
    handles, loops = [], []
    for op in module.walk():
        if isinstance(op, Handle):
            handles.append(op)
        elif isinstance(op, Loop):
            loops.append(op)
    for loop in reversed(loops):
        forward_invariants(loop)
    for handle in handles:
        while copies := [user for user in handle.result.users if user.name == "tf.Identity"]:
            for copy in copies:
                copy.result.replace_with(handle.result)
                copy.erase()
    return handles


def _users(handles: Iterable[tf.VarHandleOp]) -> list[Op]:
    return [user for handle in handles for user in handle.result.users]


def _absorb_initializer(handles: list[tf.VarHandleOp]) -> None:
    """Where all that the initializers do with a variable is to assign it a constant, that is its initial value."""
    if not any(_in_initializer(handle) for handle in handles):
        return
    match [user for user in _users(handles) if _in_initializer(user)]:
        case [tf.AssignVariableOp() as assign] if assign.value.constant and isinstance(assign.parent, Function):
            for handle in handles:
                handle.attrs["initial_value"] = assign.value.constant
            assign.erase()


def _in_initializer(op: Op) -> bool:
    function = op.enclosing(Function)
    return function is not None and function.is_initializer


def _erase_initializer(module: Module, function: Function) -> None:
    if not any(function.sym_name in op.attrs.get("initializers", ()) for op in module.body):
        function.erase()


def _freeze(handle: tf.VarHandleOp, value: Dense) -> bool:
    """Returns whether the shapes of later ops may now be better known."""
    constant = op_class("tf.Const")(attrs={"value": value}, location=handle.location).result
    assert constant.producer is not None
    Builder.before(handle).insert(constant.producer)
    constant.name = handle.shared_name
    tells_more = value.dtype.is_integer
    for user in list(handle.result.users):
        if user.results:
            tells_more |= user.result.type.dims is None or not (user.result.type.is_static or user.operands[1:])
            user.result.replace_with(_read(user, constant))
        user.erase()
    handle.erase()
    return tells_more


def _read(reader: Op, value: Value) -> Value:
    if isinstance(reader, tf.ReadThen):
        return apply_to_value(reader, value)
    return value if isinstance(reader, tf.ReadVariableOp) else Builder.before(reader).constant(True)


def apply_to_value(reader: tf.ReadThen, value: Value) -> Value:
    """What `reader` gives, as an ordinary op on the variable's value."""
    builder = Builder.before(reader)
    operands, attrs = [value, *reader.operands[1:]], {}
    if isinstance(reader, tf.ResourceGather):
        axis = op_class("tf.Const")(attrs={"value": Dense.of(reader.axis, I32)})
        builder.insert(axis)
        operands, attrs = [*operands, axis.result], {"batch_dims": reader.axis}
    result = builder.create(op_class(reader.applied), operands, attrs, types=[reader.result.type]).result
    result.name = reader.result.name
    return result
