"""Upstream's passes for a model that brings its quantized types along. They add none that it does not imply."""

from __future__ import annotations

import math

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.control import VarHandle
from litesmith.ir import Function, Module, Op, Quantization, Value, define_pass, dtypes, rewrite
from litesmith.quantize.lite import graph
from litesmith.quantize.lite.annotate import annotate
from litesmith.quantize.lite.assign import Assignment, assign_types, given_type
from litesmith.quantize.lite.fuse import CONVERSIONS, fuse, skip_float_between_integers
from litesmith.quantize.parameters import quant_of
from litesmith.quantize.recipe import FLOAT, INT8, Precision
from litesmith.targets import find_target
from litesmith.targets.quantized import SAME_SCALE, Kernels, is_matmul_like


def kernels_for(root: Op, *, signed: bool = False, bits: int = 8) -> tuple[Kernels, int]:
    """The kernels and the width of the activations that the model has given types to, or else those asked for."""
    given = {value.dtype for op in root.walk() for value in (*op.operands, *op.results) if _is_given_activation(value)}
    is_wide = given == {dtypes.I16}
    return Kernels(find_target("litert"), signed or is_wide or dtypes.I8 in given), 16 if is_wide else bits


def _is_given_activation(value: Value) -> bool:
    return value.type.quant is not None and value.type.quant.is_per_tensor and value.dtype.bits in (8, 16)


@define_pass("tfl-propagate-qsv")
def propagate_types(module: Module) -> None:
    """Spreads the given types through the ops whose operands and results share one."""
    for function in module.functions:
        _propagate_in(function)
    rewrite(module, CONVERSIONS.only(skip_float_between_integers), folding=False)


def _propagate_in(function: Function) -> None:
    for op in function.walk():
        if isinstance(op, (common.Transpose, common.Reshaping)) and (quant := _moved_scales(op)):
            annotate(function, Assignment({op.result: quant}, {}, []))
    kernels, bits = kernels_for(function)

    def precision_of(op: Op) -> Precision:
        held = filter(None, map(graph.quantized_source, op.operands))
        if op.name not in SAME_SCALE or not all(quant_of(value).is_per_tensor for value in held):
            return FLOAT
        return Precision("int8" if bits == 8 else "int16x8")

    annotate(function, assign_types(function, precision_of, lambda value, bits: None, kernels))


def _moved_scales(op: Op) -> Quantization | None:
    """The type of the rearranged tensor, if it has a scale for each index of an axis that survives."""
    held = graph.quantized_source(op.operands[0])
    if held is None or (quant := quant_of(held)).axis is None or quant.block_size:
        return None
    if isinstance(op, common.Transpose):
        return quant._replace(axis=op.permutation.index(quant.axis)) if op.operands[1].is_known else None
    if not (held.type.is_static and op.result.type.is_static):
        return None
    old, new = held.type.static_shape, op.result.type.static_shape
    wanted = math.prod(old[: quant.axis]), old[quant.axis]
    axes = (axis for axis, size in enumerate(new) if (math.prod(new[:axis]), size) == wanted)
    return next((quant._replace(axis=axis) for axis in axes), None)


@define_pass("tfl-fuse-qdq")
def fuse_pairs(module: Module) -> None:
    """Makes each op between dequantize and quantize ops compute on the integers, and quantizes constants.

    A layer behind a `quant.fake_quant` composite without scales becomes hybrid, as does a lookup in a quantized table.
    """
    marks = {op: mark for op in module.walk() if is_matmul_like(op) and (mark := _dynamic_mark(op.operands[0]))}

    def precision_of(op: Op) -> Precision:
        return Precision("dynamic") if op in marks or op.name == "tfl.embedding_lookup" else INT8

    fuse(module, precision_of, Kernels(find_target("litert")))
    for layer, mark in marks.items():
        if layer.operands[1].type.quant:  # The kernel now rounds the input itself.
            mark.result.replace_with(mark.operands[-1])
            mark.erase()


def _dynamic_mark(value: Value) -> Op | None:
    """The composite that rounds `value` to int8 by its range at run time, for one reader. A pad may follow it."""
    if pad := value.made_only_for_this_by(tfl.Pad):
        value = pad.x
    op = value.producer
    if op is None or not value.has_one_use or op.attrs.get("name") != "quant.fake_quant":
        return None
    options = op.attrs.get("composite_attributes", {})
    return op if options.get("dtype") == "i8" and not getattr(options.get("scale"), "size", 0) else None


@define_pass("tfl-quantize-variables")
def quantize_variables(module: Module) -> None:
    """Stores each variable as integers, in the type that its readers quantize it to, or else that its writers have."""
    for variable in [each for each in graph.carried_values(module) if isinstance(each.owner, VarHandle)]:
        written = (graph.quantized_source(op.operands[index]) for op, index in variable.uses)
        types = [*map(given_type, variable.values), *(quant_of(value) for value in written if value)]
        if quant := next((quant for quant in types if quant and quant.is_per_tensor), None):
            annotate(module, Assignment(dict.fromkeys(variable.values, quant), dict.fromkeys(variable.uses, quant), []))
    fuse(module, lambda op: FLOAT, Kernels(find_target("litert")))
