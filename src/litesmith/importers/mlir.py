"""Imports MLIR text."""

from __future__ import annotations

import contextlib
import warnings
from pathlib import Path

from litesmith.dialects.other.saved_model import GlobalTensor, bound_inputs, remove_arguments
from litesmith.errors import ConversionError, Problem
from litesmith.importers.detection import MLIR_BYTECODE
from litesmith.importers.selection import Selection
from litesmith.ir import Module, Op, op_class
from litesmith.ir.inference import infer, infer_block
from litesmith.ir.text import parse
from litesmith.ir.verifier import Leniency, verify

_HELD_TO_THEIR_SHAPES = (
    "tf.Conv2D",
    "tf.Conv3D",
    "tf.Reshape",
    "tf.Transpose",
    "tfl.conv_2d",
    "tfl.reshape",
    "tfl.transpose",
)
_UNCHECKED_UPSTREAM = ("tf.MatMul", "tf.Multinomial", "tfl.multinomial", "tfl.while")


def import_mlir(path: Path, selection: Selection) -> Module:
    module = parse(decode_text(path.read_bytes(), str(path)), str(path))
    for problem in verify_text(module):
        warnings.warn(problem.render().replace("error: ", "", 1), stacklevel=2)
    if not module.entries:
        raise ConversionError("the module has no public function", hint="name the model's function @main")
    _make_variables_of_global_tensors(module)
    infer_block(module.body)
    return module


def _make_variables_of_global_tensors(module: Module) -> None:
    """Turns the global tensors of upstream's SavedModel form from bound arguments into variables."""
    for function, bound in bound_inputs(module):
        for argument, tensor in bound.items():
            attrs = {"shared_name": tensor.sym_name, "initial_value": tensor.value}
            handle = op_class("tf.VarHandleOp")((), attrs, [argument.type], (), tensor.location)
            function.body.insert(handle, function.body.first)
            argument.replace_with(handle.result)
        remove_arguments(function, bound)
    for op in module.walk():
        # A cast of a handle only refines its type.
        if isinstance(op, GlobalTensor) or (op.name == "tf.Cast" and op.result.dtype.kind == "resource"):
            for result in op.results:
                result.replace_with(op.operands[0])
            op.erase()


def verify_text(module: Module) -> list[Problem]:
    """Verifies a module that was parsed, and returns the faults that do not stop the import.

    Text that was written by hand often declares shapes that its ops cannot give, since upstream checks those of a few
    ops only. Passes then keep the declared shapes, as upstream's do.
    """
    excuses = verify(module, _as_lenient_as_upstream)
    module.trusts_declared_shapes = bool(excuses)
    return excuses


def relate_dynamic_sizes(module: Module) -> None:
    """Infers which `?` are the same size, which text cannot express. Every type prints as before."""
    for function in module.functions:
        if all(result.type.is_static for op in function.walk() for result in op.results):
            continue
        for op in function.walk():
            declared = [result.type for result in op.results]
            if declared and not op.regions:
                with contextlib.suppress(ConversionError):
                    infer(op)
                for result, type in zip(op.results, declared, strict=True):
                    result.type = result.type if result.type.sizes == type.sizes else type


def _as_lenient_as_upstream(op: Op) -> Leniency:
    if op.name in _UNCHECKED_UPSTREAM:
        return Leniency.OWN_RULES
    is_held = op.name in _HELD_TO_THEIR_SHAPES or (op.is_elementwise and all(r.type.is_static for r in op.results))
    return Leniency.NONE if is_held else Leniency.RESULT_SHAPES


def decode_text(raw: bytes, file: str) -> str:
    if raw.startswith(MLIR_BYTECODE):
        hint = "`litesmith convert FILE -o x.mlir` reads StableHLO bytecode"
        raise ConversionError("this is MLIR bytecode, not text", file=file, hint=hint)
    if b"\0" in raw[:4096]:
        raise ConversionError("this is not MLIR text", file=file, hint="`litesmith convert FILE -o x.mlir` makes some")
    return raw.decode("utf-8-sig", errors="surrogateescape")
