"""Passes on the variables of a SavedModel in the form that upstream's importer gives them."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.other.saved_model import GlobalTensor, bound_inputs, remove_arguments
from litesmith.dialects.tf.variables import ReadAndApply, ReadVariableOp
from litesmith.ir import CallOp, Module, Value, define_pass
from litesmith.ir.builtin import EXPORTED_NAMES


@define_pass("tf-saved-model-optimize-global-tensors")
def optimize_global_tensors(module: Module) -> None:
    """Marks the global tensors that nothing writes as immutable, and removes those that nothing uses."""
    used: set[GlobalTensor] = set()
    written: set[GlobalTensor] = set()
    for function, bound in bound_inputs(module):
        remove_arguments(function, [argument for argument in bound if not argument.users])
        used.update(tensor for argument, tensor in bound.items() if argument.users)
        written.update(tensor for argument, tensor in bound.items() if _may_be_written(argument))
    for tensor in module.body:
        # Whoever loads the model may read and write an exported one.
        if isinstance(tensor, GlobalTensor) and not tensor.attrs.get(EXPORTED_NAMES):
            if tensor not in used:
                tensor.erase()
            elif tensor not in written:
                tensor.attrs.pop("is_mutable", None)


@define_pass("tf-saved-model-freeze-global-tensors")
def freeze_global_tensors(module: Module, *, allow_mutable_tensors: bool = False) -> None:
    """Replaces the reads of each immutable global tensor by its value. Inline first."""
    tensors = [op for op in module.body if isinstance(op, GlobalTensor)]
    frozen = [tensor for tensor in tensors if not tensor.is_mutable and tensor.value is not None]
    for tensor in tensors:
        if tensor.is_mutable and not allow_mutable_tensors:
            raise tensor.invalid("is not immutable; run -tf-saved-model-optimize-global-tensors first")
    for function, bound in bound_inputs(module):
        values = {argument: tensor.value for argument, tensor in bound.items() if tensor in frozen and tensor.value}
        for argument, value in values.items():
            for read in list(argument.users):
                if not isinstance(read, ReadVariableOp):
                    raise read.invalid("could not rewrite use of immutable bound input")
                read.result.replace_with(tf.TfBuilder.before(read).constant(value))
                read.erase()
        remove_arguments(function, values)
    for tensor in frozen:
        tensor.erase()


def _may_be_written(handle: Value) -> bool:
    reached = [handle]
    for value in reached:
        for user in value.users:
            callee = user.function if isinstance(user, CallOp) else None
            if callee is not None and callee.regions:
                pairs = zip(user.operands, callee.arguments, strict=False)
                reached += [argument for operand, argument in pairs if operand is value and argument not in reached]
            elif not isinstance(user, (ReadVariableOp, ReadAndApply)):
                return True
    return False
