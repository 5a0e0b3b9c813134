"""Decomposes ops on variables into reads and assignments, and removes the redundant ones."""

from __future__ import annotations

from collections.abc import Hashable

from litesmith.dialects.tf import StridedSlice, TfBuilder
from litesmith.dialects.tf import variables as tf
from litesmith.ir import Block, Effect, Module, Op, Outcome, Patterns, Value, define_pass, op_class, rewrite
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.canonicalize.state.freeze import apply_to_value
from litesmith.passes.canonicalize.state.generators import GENERATORS
from litesmith.passes.canonicalize.state.handles import handles_by_state, users_of
from litesmith.passes.matching import attrs_in_common

DECOMPOSITIONS = Patterns(TfBuilder)


@define_pass("tf-device-decompose-resource-ops")
def decompose_resource_ops(module: Module) -> None:
    """Rewrites each op on a variable as a read, an ordinary op and an assignment."""
    rewrite(module, DECOMPOSITIONS + GENERATORS, folding=False)


@define_pass("tf-forward-variable-accesses")
def forward_accesses(module: Module) -> None:
    """Forwards assigned values to later reads, and removes dead assignments. Inline first."""
    variables = handles_by_state(module, tf.VarHandleOp)
    for op in module.walk():
        for region in op.regions:
            _forward_in(region)
    for handles in variables:
        users = users_of(handles)
        if all(isinstance(user, tf.AssignVariableOp) for user in users):
            for op in (*users, *handles):
                op.erase()


def _forward_in(block: Block) -> None:
    current: dict[Hashable, Value] = {}
    unread: dict[Hashable, Op] = {}
    for op in block:
        handle = op.operands[0].made_by(tf.VarHandleOp) if op.operands else None
        if handle and isinstance(op, tf.ReadVariableOp):
            if current.setdefault(handle.key, op.result) is not op.result:
                replace_op(op, [current[handle.key]])
        elif handle and isinstance(op, tf.AssignVariableOp):
            if handle.key in unread:
                unread[handle.key].erase()
            current[handle.key], unread[handle.key] = op.value, op
        elif (effect := op.effect) is not Effect.NONE:
            unread.clear()
            if effect is Effect.WRITES:
                current.clear()


@DECOMPOSITIONS.on(tf.ReadAndApply)
def read_then_apply(op: tf.ReadAndApply, b: TfBuilder) -> Outcome:
    return apply_to_value(op, b.op(tf.ReadVariableOp, op.resource), b)


@DECOMPOSITIONS.on(tf.VarIsInitializedOp)
def stored_variable_is_initialized(op: tf.VarIsInitializedOp, b: TfBuilder) -> Outcome:
    handle = op.resource.made_by(tf.VarHandleOp)
    return b.constant(True) if handle and handle.initial_value else None


@DECOMPOSITIONS.on(tf.UpdateVariable)
def read_update_assign(op: tf.UpdateVariable, b: TfBuilder) -> Outcome:
    old, operands = b.op(tf.ReadVariableOp, op.resource), op.operands[1:]
    if isinstance(op, tf.ScatterVariable) and not op.is_nd:
        updates = b.broadcast_to(op.updates, op.indices.shape + old.shape[1:], op.indices, old)
        operands = [b.expand_dims(op.indices, -1), updates]
    b.create(tf.AssignVariableOp, [op.resource, b.op(op_class(op.applied), old, *operands)])
    return []


@DECOMPOSITIONS.on(tf.ResourceStridedSliceAssign)
def scatter_into_slice(op: tf.ResourceStridedSliceAssign, b: TfBuilder) -> Outcome:
    """Slices a tensor of flat indices in the same way, and scatters the new values to those indices."""
    old = b.op(tf.ReadVariableOp, op.resource)
    positions = b.reshape(b.range(0, b.size(old.type.size, old)), old.shape, old)
    chosen = b.op(StridedSlice, positions, op.begin, op.end, op.strides, **attrs_in_common(op, StridedSlice))
    values = b.reshape(b.broadcast_to(op.value, chosen.shape, chosen), [-1])
    flat = b.op(op_class("tf.TensorScatterUpdate"), b.reshape(old, [-1]), b.reshape(chosen, [-1, 1]), values)
    b.create(tf.AssignVariableOp, [op.resource, b.reshape(flat, old.shape, old)])
    return []
