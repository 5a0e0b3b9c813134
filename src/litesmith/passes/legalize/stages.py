"""The passes that legalize a model for its target."""

from __future__ import annotations

import warnings
from collections.abc import Callable

from litesmith.dialects import tfl
from litesmith.ir import Function, Module, Op, Patterns, define_pass
from litesmith.ir.inference import infer_block
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.legalize import is_sized_while_running
from litesmith.passes.legalize.adapters import ADAPTERS
from litesmith.targets import Target, find_target

_CONVERSIONS = ("tfl.quantize", "tfl.dequantize")  # The quantizer may yet absorb these.
_REVEAL_SPECIAL_VALUES = frozenset(
    ("tfl.equal", "tfl.not_equal", "tfl.less", "tfl.greater", "tfl.floor", "tfl.ceil", "tfl.cast")
)


@define_pass("tfl-fit-kernels")
def fit_kernels(module: Module, *, target: Target | str = "litert", from_tflite: bool = False) -> None:
    """Reshapes and casts around each op whose rank or element type the target's kernel does not take.

    It also preserves the NaNs and infinities that the model tests for, which some kernels lose. `from_tflite` turns
    that off, because the ops of such a model already mean what the kernels do.
    """
    target = find_target(target)
    if not from_tflite and any(op.name in _REVEAL_SPECIAL_VALUES for op in module.walk()):
        from litesmith.passes.legalize.special_values import keep_special_values

        keep_special_values(module)
    _legalize(module, target, lambda op: target.has(op.name) and op.name not in _CONVERSIONS, CANONICAL + ADAPTERS)


@define_pass("tfl-substitute-ops")
def substitute_ops(module: Module, *, target: Target | str = "litert", from_tflite: bool = False) -> None:
    """Replaces each op that the target lacks by ops that it has. -tfl-runtime-verify reports those that remain.

    Unless `from_tflite`, it also works around kernels that fail on an empty tensor or in an untaken branch.
    """
    target = find_target(target)
    if target.dynamic_shapes and not from_tflite and any(map(_may_fail_if_empty, module.walk())):
        from litesmith.passes.legalize.empty import allow_empty_tensors

        allow_empty_tensors(module)
    # Only casts and reshapes are simplified here, where those of neighbouring forms cancel.
    adapters = Patterns(patterns=dict.fromkeys(CANONICAL.for_root(tfl.Cast) + CANONICAL.for_root(tfl.Reshape)))
    if target.npu is not None:
        from litesmith.passes.legalize.npu import legalize_for_npu

        legalize_for_npu(module, target, adapters)
    if target.prefers is not None:
        _legalize(module, find_target(target.prefers), _is_tfl, adapters, exactly=True)
    _legalize(module, target, _is_tfl, adapters)
    if not target.shared_outputs:
        from litesmith.passes.legalize.outputs import separate_outputs

        for function in module.entries:
            separate_outputs(function)
    if target.dynamic_shapes and not from_tflite and any(op.name == "tfl.if" for op in module.walk()):
        from litesmith.passes.legalize.branches import defer_preparing_branches

        defer_preparing_branches(module)
    if not target.resizes_subgraphs:
        for function in module.entries:
            _prevent_delegation(function)


def _legalize(
    module: Module, target: Target, considers: Callable[[Op], bool], cleanup: Patterns, *, exactly: bool = False
) -> None:
    """With `exactly`, an op stays if all its forms give something up."""

    def is_rejected(op: Op) -> bool:
        return considers(op) and not target.accepts(op)

    # Some limits are on an op's neighbours, which the cleanup and the merging may change. A second round sees those.
    for is_last in (False, True):
        if not any(map(is_rejected, module.walk())):
            return
        from litesmith.passes.legalize.forms import FORMS
        from litesmith.passes.legalize.legalizer import legalize

        legalize(module, target, FORMS.exact() if exactly else FORMS, selects=is_rejected, cleanup=cleanup)
        if not is_last:
            merge_equal_ops(module)


def _is_tfl(op: Op) -> bool:
    return op.dialect == "tfl"


def _may_fail_if_empty(op: Op) -> bool:
    is_affected = is_sized_while_running(op) or op.name in ("tfl.reverse_v2", "tfl.unpack")
    return is_affected and not all(value.type.is_static for value in op.results)


def _prevent_delegation(function: Function) -> None:
    """Adds a dynamic tensor to a function whose subgraphs have dynamic sizes, so that XNNPACK declines the model.

    An old XNNPACK would keep the sizes of the first call inside each subgraph. The tensor comes from a reshape whose
    shape the runtime cannot compute ahead of the call.
    """
    x = next((value for value in function.arguments if value.users and not value.type.is_static), None)
    inner = (value for op in function.walk() if op.parent is not function for value in op.results)
    if x is None or all(value.type.is_static for value in inner):
        return
    if any(isinstance(user, tfl.Reshape) and user.shape.made_by(tfl.Maximum) for user in x.users):
        return
    b, users = tfl.TflBuilder(function.body, function.body.first), list(x.users)
    shape = b.shape(x)
    copy = b.create(tfl.Reshape, [x, b.maximum(shape, shape)], types=[x.type]).result
    for user in users:
        user.set_operands(copy if operand is x else operand for operand in user.operands)


@define_pass("fix-batch-size")
def fix_batch_size(module: Module, *, target: Target | str = "micro") -> None:
    """For a target that needs fixed sizes, makes each input's first dimension 1 if it is open."""
    target = find_target(target)
    if target.dynamic_shapes:
        return
    for function in module.entries:
        fixed = []
        for name, value in zip(function.input_names, function.arguments, strict=True):
            if value.type.sizes and value.type.sizes[0] < 0:
                value.type = value.type.with_shape((1, *value.shape[1:]))
                fixed.append(f"'{name}'")
        if fixed:
            infer_block(function.body)
            warnings.warn(
                f"{target.name} needs fixed sizes, so the batch size of {', '.join(fixed)} is now 1; "
                "choose another with --input",
                stacklevel=2,
            )
