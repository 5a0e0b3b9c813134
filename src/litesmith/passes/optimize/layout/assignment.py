"""Assigns a data format to image ops, and moves the resulting transposes until they cancel."""

from __future__ import annotations

from typing import Literal

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Op, Patterns, Unknown, Value, define_pass, rewrite
from litesmith.ir.dtypes import I64
from litesmith.passes.canonicalize.control.regions import inner_first, replace_op
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.movement import merge_transposes
from litesmith.passes.matching import inverse
from litesmith.passes.optimize import transposes
from litesmith.passes.optimize.layout import formats
from litesmith.passes.optimize.layout.formats import INTO, OTHER, DataFormat, Gpu, format_of
from litesmith.passes.optimize.transposes import Permutation

_MERGES = Patterns(TfBuilder)
_MERGES.on(tf.Transpose)(merge_transposes)


@define_pass("tf-layout-assignment")
def assign_layout(module: Module, *, force_data_format: Literal["NHWC", "NCHW", ""] = "") -> None:
    """Puts each layout-sensitive op in the forced format, or else in the best one for the module's GPUs."""
    gpu = Gpu.of(module)
    for op in module.walk():
        if op.dialect == "tf" and formats.image_operands(op):
            wanted = force_data_format or (gpu.best_format(op) if gpu else format_of(op))
            if wanted != format_of(op):
                _change_format(op, OTHER[format_of(op)])


@define_pass("tf-move-transposes")
def move_transposes(
    module: Module, *, direction: Literal["begin", "end"] = "begin", fold_transpose_in_ops: bool = True
) -> None:
    """Moves transposes past elementwise ops and, on the way to the end, past ops that name axes."""
    _merge_transposes(module)
    if direction == "begin":
        for op in inner_first(module, Op):
            _lift_transposes(op)
    else:
        _move_to_the_end(module, fold_transpose_in_ops)
    _merge_transposes(module)


@define_pass("tf-layout-optimization")
def optimize_layout(
    module: Module, *, force_data_format: Literal["NHWC", "NCHW", ""] = "", skip_fold_transpose_in_ops: bool = False
) -> None:
    """Assigns formats, then moves transposes to the beginning, and what is left of them to the end."""
    assign_layout(module, force_data_format=force_data_format)
    move_transposes(module, direction="begin")
    _move_to_the_end(module, not skip_fold_transpose_in_ops, forced=force_data_format)
    _merge_transposes(module)


def _move_to_the_end(module: Module, folds: bool, forced: str = "") -> None:
    """Sinks transposes. An op in the `forced` format keeps it, even if the other format would save a transpose."""
    for op in module.walk():
        if op.is_elementwise or (folds and not (formats.image_operands(op) and format_of(op) == forced)):
            _sink_transposes(op)


def _change_format(op: Op, wanted: DataFormat) -> None:
    b = TfBuilder.before(op)

    def transposed(image: Value, into: DataFormat) -> Value:
        return b.op(tf.Transpose, image, b.constant(INTO[into], I64))

    first, *rest = formats.in_other_format(op, b, lambda image: transposed(image, wanted))
    replace_op(op, [transposed(first, OTHER[wanted]) if formats.makes_image(op) else first, *rest])


def _merge_transposes(module: Module) -> None:
    rewrite(module, _MERGES, folding=False)
    merge_equal_ops(module)


def _permutation(op: Op | None) -> Permutation | None:
    return op.permutation if isinstance(op, tf.Transpose) and op.perm.is_known else None


def _transposed(b: TfBuilder, value: Value, order: Permutation) -> Value:
    """Transposes `value`, merging with a transpose that produces it."""
    if value.type.is_static and value.type.size == 1 and value.rank < len(order):
        return value
    if value.producer is not None and (inner := _permutation(value.producer)):
        return b.transpose(value.producer.operands[0], [inner[axis] for axis in order])
    return b.transpose(value, order)


def _operands_to_transpose(op: Op, rank: int) -> list[Value]:
    """The operands to transpose when a transpose of that rank moves past `op`; empty if it cannot."""
    if op.dialect != "tf" or transposes.permutable_rank(op) != rank:
        return []
    images = transposes.permutable_operands(op)
    return images if all(value.rank == rank or value.type.size == 1 for value in images) else []


def _lift_transposes(op: Op) -> None:
    """transpose(f(x, y)) -> f(transpose(x), transpose(y)), if f's result is needed in no other layout."""
    if not op.is_elementwise or len(orders := set(map(_permutation, op.result.users))) != 1:
        return
    order = orders.pop()
    if order is None or not (images := _operands_to_transpose(op, len(order))):
        return
    b = TfBuilder.before(op)
    moved = transposes.rebuilt(b, op, {value: _transposed(b, value, order) for value in dict.fromkeys(images)}, order)
    for user in list(op.result.users):
        replace_op(user, moved)
    _replace(op, [])


def _sink_transposes(op: Op) -> None:
    """f(transpose(x), transpose(y)) -> transpose(f(x, y))"""
    order = next(filter(None, (_permutation(value.producer) for value in op.operands)), None)
    if order is None:
        return
    b, layout = TfBuilder.before(op), inverse(order)
    if isinstance(op, tf.Transpose):
        if own := _permutation(op):
            _replace(op, [_transposed(b, op.x, own)])
    elif isinstance(op, (tf.Pool, tf.PerChannel)):
        images = [op.operands[index] for index in formats.image_operands(op)]
        if images and order == INTO[format_of(op)] and _all_transposed(images, order):
            first, *rest = formats.in_other_format(op, b, lambda image: _transposed(b, image, layout))
            _replace(op, [b.transpose(first, order), *rest])
    elif (images := _operands_to_transpose(op, len(order))) and _all_transposed(images, order):
        moved = transposes.rebuilt(b, op, {value: _transposed(b, value, layout) for value in images}, layout)
        _replace(op, [b.transpose(value, transposes.restoring_permutation(op, layout)) for value in moved])


def _all_transposed(images: list[Value], order: Permutation) -> bool:
    """Whether each operand is a transpose by `order`, apart from constants and scalars, which are free."""
    try:
        return {_permutation(v.producer) for v in images if v.constant is None and v.type.size != 1} == {order}
    except Unknown:
        return False


def _replace(op: Op, values: list[Value]) -> None:
    """Replaces `op` and erases the transposes that become dead, whose leftover uses would block the next move."""
    operands = op.operands
    replace_op(op, values)
    for value in operands:
        if isinstance(value.producer, tf.Transpose) and not value.users:
            value.producer.erase()
