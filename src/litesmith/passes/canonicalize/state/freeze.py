"""Turns the variables that never change into constants."""

from __future__ import annotations

from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf import variables as tf
from litesmith.ir import Dense, Function, Module, Op, Value, define_pass, op_class
from litesmith.ir.inference import infer_block
from litesmith.passes.canonicalize.control.regions import without_identity
from litesmith.passes.canonicalize.state.handles import handles_by_state, users_of

_READERS = (tf.ReadVariableOp, tf.ReadAndApply, tf.VarIsInitializedOp, tf.DisableCopyOnRead)


@define_pass("tf-saved-model-freeze-variables", "tf-freeze-variables")
def freeze_variables(module: Module) -> None:
    """Replaces the reads of each variable that no signature writes by its value. Inline first."""
    needs_inference = False
    for handles in handles_by_state(module, tf.VarHandleOp):
        _absorb_initializer(handles)
        value = next((handle.initial_value for handle in handles if handle.initial_value), None)
        writers = [user for user in users_of(handles) if not isinstance(user, _READERS)]
        if value is not None and all(_writes_back(writer, handles) for writer in writers):
            for writer in writers:
                writer.erase()
            for handle in handles:
                needs_inference |= _freeze(handle, value)
    for function in module.functions:
        if function.is_initializer and not function.arguments and all(op.is_dead for op in function.body.ops()[:-1]):
            if not any(function.sym_name in op.attrs.get("initializers", ()) for op in module.body):
                function.erase()
        elif needs_inference and function.regions:
            infer_block(function.body)


def _writes_back(op: Op, handles: list[tf.VarHandleOp]) -> bool:
    """Whether `op` assigns a variable its own value, as Keras on JAX does for each non-trainable variable."""
    read = without_identity(op.value).made_by(tf.ReadVariableOp) if isinstance(op, tf.AssignVariableOp) else None
    return read is not None and read.resource.producer in handles


def _absorb_initializer(handles: list[tf.VarHandleOp]) -> None:
    """If the initializers only assign a constant to the variable, makes that constant its initial value."""
    if not any(_in_initializer(handle) for handle in handles):
        return
    match [user for user in users_of(handles) if _in_initializer(user)]:
        case [tf.AssignVariableOp() as assign] if assign.value.constant and isinstance(assign.parent, Function):
            for handle in handles:
                handle.attrs["initial_value"] = assign.value.constant
            assign.erase()


def _in_initializer(op: Op) -> bool:
    function = op.enclosing(Function)
    return function is not None and function.is_initializer


def _freeze(handle: tf.VarHandleOp, value: Dense) -> bool:
    """Replaces the reads of `handle` with `value`. Returns whether that may refine the shapes of later ops."""
    constant = TfBuilder.before(handle).constant(value)
    constant.name = handle.shared_name
    refines_shapes = value.dtype.is_integer
    for user in list(handle.result.users):
        if user.results:
            refines_shapes |= user.result.type.dims is None or not (user.result.type.is_static or user.operands[1:])
            user.result.replace_with(_read(user, constant))
        user.erase()
    handle.erase()
    return refines_shapes


def _read(reader: Op, value: Value) -> Value:
    if isinstance(reader, tf.ReadVariableOp):
        return value
    b = TfBuilder.before(reader)
    return apply_to_value(reader, value, b) if isinstance(reader, tf.ReadAndApply) else b.constant(True)


def apply_to_value(reader: tf.ReadAndApply, value: Value, b: TfBuilder) -> Value:
    """Builds the ordinary op that computes the result of `reader` from the variable's value."""
    operands, attrs = [value, *reader.operands[1:]], {}
    if isinstance(reader, tf.ResourceGather):
        operands, attrs = [*operands, b.ints(reader.axis)], {"batch_dims": reader.axis}
    result = b.create(op_class(reader.applied), operands, attrs, types=[reader.result.type]).result
    result.name = reader.result.name
    return result
