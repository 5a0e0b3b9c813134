"""Refuses a model that its target could not load or run."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterator

from litesmith.dialects.tfl.custom import Custom
from litesmith.errors import ConversionError, Problem
from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Call, ConstantOp, Function, Module, Op, define_pass
from litesmith.ir.builtin import NoValue
from litesmith.passes.lower import REFUSAL
from litesmith.targets import Target, find_target
from litesmith.targets.flex import flex_ops
from litesmith.targets.target import operator_name

_CHECKPOINT_OPS = ("tf.Save", "tf.SaveSlices", "tf.SaveV2", "tf.Restore", "tf.RestoreSlice", "tf.RestoreV2")


@define_pass("tfl-runtime-verify")
def runtime_verify(module: Module, *, target: Target | str = "litert", is_final: bool = True) -> None:
    """Reports, all at once, the ops that the target has no kernel for.

    If the ops are final, it also warns of those that the target takes and the one that it prefers does not.
    """
    if problems := list(blockers(module, find_target(target))):
        raise ConversionError(problems)
    if (preferred := find_target(target).prefers) is not None and is_final:
        _warn_of_ops_beyond(find_target(preferred), module)


def _warn_of_ops_beyond(preferred: Target, module: Module) -> None:
    left = Counter(operator_name(op) for op in module.walk() if op.dialect == "tfl" and not preferred.accepts(op))
    if left:
        listed = ", ".join(f"{name} ({count})" for name, count in left.most_common())
        warnings.warn(
            f"the file is not for {preferred.name}, which does not take these ops as they are used: {listed}; "
            f"--target {preferred.name} gives the reasons",
            stacklevel=2,
        )


def blockers(module: Module, target: Target) -> Iterator[Problem]:
    """Everything that keeps `target` from running the module."""
    if not target.dynamic_shapes and (dynamic := list(_dynamic_inputs(module, target))):
        yield from dynamic
        target = target._replace(dynamic_shapes=True)  # Every op after such an input would repeat the complaint.
    if target.static_arena and len(module.entries) > 1:
        keys = ", ".join(function.signature_key for function in module.entries)
        yield Problem(
            f"{target.name} runs only one signature, but the model has {keys}", hint="choose one with --signature"
        )
    checkpointing = {f: op for f in module.entries for op in f.walk() if op.name in _CHECKPOINT_OPS}
    if checkpointing:
        yield _checkpoint_problem(checkpointing, module.entries, target)
    for function in module.functions:
        for op in () if function in checkpointing else function.walk():
            if problem := _problem(op, target):
                yield problem


def _checkpoint_problem(found: dict[Function, Op], entries: list[Function], target: Target) -> Problem:
    """One message for the signatures that save or restore weights, in place of one for each of their ops."""
    ops = " and ".join(dict.fromkeys(op.source_name for op in found.values()))
    keys = " and ".join(f"'{function.signature_key}'" for function in found)
    place = f"the signatures {keys}" if len(found) > 1 else f"the signature {keys}"
    message = f"{ops} in {place} cannot be converted: no builtin TFLite operator writes or reads a file"
    hint = "read and set the weights through signatures instead, as docs/training.md shows"
    if others := [f"--signature {function.signature_key}" for function in entries if function not in found]:
        hint = f"leave out {keys} with {' '.join(others)}, and {hint}"
    if target.flex and all(op.source_name in flex_ops() for op in found.values()):
        hint += f"; or keep {ops} with --allow-flex"
    return Problem(message, next(iter(found.values())).location, hint)


def _dynamic_inputs(module: Module, target: Target) -> Iterator[Problem]:
    for function in module.entries:
        for name, value in zip(function.input_names, function.arguments, strict=True):
            if not value.type.is_static:
                sizes = ",".join("N" if size < 0 else str(size) for size in value.type.sizes or (-1,))
                yield Problem(
                    f"{target.name} needs fixed sizes, but the input '{name}' is a {value.type}",
                    hint=f"give its sizes with --input {name}={sizes}",
                )


def _problem(op: Op, target: Target) -> Problem | None:
    if op.is_terminator or isinstance(op, (ConstantOp, NoValue, Call, Function)):
        return None
    source = op.location.source_op or op.source_name
    if op.name not in BY_OP_NAME:
        return _not_lowered(op, source, target)
    if isinstance(op, Custom) and op.is_flex and not target.flex:
        return Problem(f"{target.name} cannot run {op.custom_code}: it has no Flex delegate", op.location)
    reason = target.why_not(op)
    if reason is None:
        return None
    if source.lower().replace("_", "") != op.source_name.replace("_", ""):
        reason = f"{source} cannot be converted: {reason}"
    is_elsewhere = target.name != "litert" and find_target().why_not(op) is None
    return Problem(reason, op.location, "the default target, litert, can run it" if is_elsewhere else None)


def _not_lowered(op: Op, source: str, target: Target) -> Problem:
    reason = op.attrs.get(REFUSAL)
    message = f"{source} cannot be converted: {reason}" if reason else f"{source} has no builtin TFLite operator"
    hint = "compute it outside the model, and cut the graph there with --input or --output"
    if op.dialect == "tf" and not op.regions:
        from litesmith.formats.tensorflow.op_signatures import signature_of

        if signature_of(op.source_name) is None:
            hint = "if your application registers a kernel for it, keep it with --allow-custom"
        elif target.flex and op.source_name in flex_ops():
            hint += "; or keep it as a TensorFlow op with --allow-flex"
    if op.dialect == "aten" and not reason:
        hint = f"PyTorch may have simpler ops for it: save program.run_decompositions(); or else {hint}"
    return Problem(message, op.location, hint)
