"""Moves reshapes, transposes and slices past their neighbours, to where they merge or cost nothing."""

from __future__ import annotations

import math

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import (
    BROADCASTS_OPERAND,
    QUANTIZED,
    absorbable,
    is_plain,
    is_quantized,
    is_real_constant,
    is_weight,
    plain,
)

REGROUPING = Patterns(TflBuilder)

_NO_MATRIX_TRANSPOSE = Skip("the transpose does not swap the axes of the rows with those of the columns")


@REGROUPING.on(tfl.Transpose)
def merge_transposes_across_reshape(op: common.Transpose, b: TflBuilder) -> Outcome:
    """transpose(reshape(transpose(x))) -> one transpose, if the reshape only splits axes or only merges them"""
    reshape = absorbable(op.x, common.Reshaping)
    first = absorbable(reshape.x, common.Transpose) if reshape else None
    if first is None or is_quantized(op):
        return None if first is None else QUANTIZED
    shape = op.x.type.static_shape
    groups = _split_axes(first.result.type.static_shape, shape)
    if groups is None:
        if (merged := _split_axes(shape, first.result.type.static_shape)) is None:
            return Skip("the reshape both splits and merges axes")
        fine = [first.permutation[axis] for coarse in op.permutation for axis in merged[coarse]]
        return b.reshape(b.transpose(first.x, fine), op.result.shape)
    order = [axis for _, group in sorted(zip(first.permutation, groups, strict=True)) for axis in group]
    return b.transpose(b.reshape(first.x, [shape[axis] for axis in order]), map(order.index, op.permutation))


def _split_axes(coarse: tuple[int, ...], fine: tuple[int, ...]) -> list[list[int]] | None:
    """For each axis of `coarse`, the axes of `fine` that it splits into; None if the reshape also merges axes."""
    groups: list[list[int]] = []
    axis = 0
    for size in coarse:
        start = axis
        while axis < len(fine) and math.prod(fine[start:axis]) < size:
            axis += 1
        if math.prod(fine[start:axis]) != size:
            return None
        groups.append(list(range(start, axis)))
    if groups:
        groups[-1] += range(axis, len(fine))
    return groups or None


def _rotation_of(permutation: tuple[int, ...]) -> int | None:
    """k, if the permutation is a rotation that moves the first k axes to the end."""
    rotation = permutation[0]
    return rotation if rotation and permutation == (*range(rotation, len(permutation)), *range(rotation)) else None


@REGROUPING.on(tfl.BatchMatMul)
def absorb_flattened_transpose(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ matrix(transpose(y)) -> x @ matrix(y) with adj_y, if the transpose swaps the rows' axes with the columns'"""
    miss = None
    for side, matrix, is_adjoint in (("x", op.x, op.adj_x), ("y", op.y, op.adj_y)):
        reshape = absorbable(matrix, common.Reshaping)
        transpose = absorbable(reshape.x, common.Transpose) if reshape else None
        if transpose is None or matrix.dtype.kind == "complex" or is_weight(op.y):
            continue
        *batch, rows, columns = matrix.type.static_shape
        count, shape, order = len(batch), transpose.x.shape, transpose.permutation
        keeps_batch = len(order) > count and order[:count] == tuple(range(count)) and list(shape[:count]) == batch
        rotation = _rotation_of(tuple(axis - count for axis in order[count:])) if keeps_batch else None
        if rotation and dims.product(shape[count:][:rotation]) == columns:
            swapped = b.reshape(transpose.x, (*batch, columns, rows))
            return b.copy_of(op, **{side: swapped, f"adj_{side}": not is_adjoint})
        miss = _NO_MATRIX_TRANSPOSE
    return miss


@REGROUPING.on(tfl.Transpose)
def absorb_transpose_of_unflattened_product(op: common.Transpose, b: TflBuilder) -> Outcome:
    """transpose(reshape(x @ y)) -> reshape(y.T @ x.T), if the transpose swaps the rows' axes with the columns'"""
    reshape = absorbable(op.x, common.Reshaping)
    product = absorbable(reshape.x, tfl.BatchMatMul) if reshape else None
    if product is None or product.result.rank != 2 or op.x.dtype.kind == "complex" or is_weight(product.x):
        return None if product is None else Skip("the product is batched or complex, or its left operand is a weight")
    rotation = _rotation_of(op.permutation)
    if not rotation or dims.product(op.x.shape[:rotation]) != product.result.shape[0] or is_quantized(op):
        return _NO_MATRIX_TRANSPOSE
    swapped = b.matmul(product.y, product.x, adj_x=not product.adj_y, adj_y=not product.adj_x)
    return b.reshape(swapped, op.result.type.static_shape)


@REGROUPING.on(common.Reshaping)
def keep_unit_batch_through_product(op: common.Reshaping, b: TflBuilder) -> Outcome:
    """In reshape(reshape(x) @ y), removes a reshape that only adds or drops leading axes of size 1."""
    product = absorbable(op.x, tfl.BatchMatMul)
    before = absorbable(product.x, common.Reshaping) if product else None
    if product is None or before is None or product.result.rank != 2 or is_weight(product.y) or is_quantized(op):
        return None if before is None else Skip("the product is batched or quantized, or has weights")
    wanted, matrix = op.result.type.static_shape, product.x.type.static_shape
    if wanted[-2:] == product.result.shape:
        return b.copy_of(product, x=b.reshape(before.x, (*wanted[:-2], *matrix)))
    is_matrix = before.x.shape[-2:] == matrix
    return b.reshape(b.copy_of(product, x=before.x), wanted) if is_matrix else Skip("both reshapes regroup elements")


@REGROUPING.on(tfl.FullyConnected)
def multiply_by_untransposed_matrix(op: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(x, transpose(y)) -> x @ y, where y is computed at run time"""
    transpose = absorbable(op.filter, common.Transpose)
    if transpose is None or transpose.permutation != (1, 0) or is_weight(op.filter) or op.bias or not is_plain(op):
        return None if transpose is None else Skip("the layer has weights, a bias or an activation")
    if _comes_from_integers(transpose.x):
        return Skip("quantized weights stay with the op that has kernels for them")
    keeps_axes = (op.keep_num_dims and op.x.rank > 2) or (op.x.rank == 2 and op.x.shape[1] == op.filter.shape[1])
    return b.matmul(op.x, transpose.x) if keeps_axes else Skip("the layer reshapes its input")


@REGROUPING.on(tfl.FullyConnected)
def multiply_untransposed_input(op: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(transpose(x), y) -> x @ y with both adjoints, where y is computed at run time"""
    transpose = absorbable(op.x, common.Transpose)
    if transpose is None or transpose.permutation != (1, 0) or op.x.shape[1] != op.filter.shape[1]:
        return None
    if is_weight(op.filter) or _comes_from_integers(op.filter) or op.bias or not is_plain(op):
        return Skip("the layer has weights, a bias or an activation")
    return b.matmul(transpose.x, op.filter, adj_x=True, adj_y=True)


def _comes_from_integers(value: Value) -> bool:
    op = value.producer
    if op is not None and op.moves_data:
        op = op.data_operands[0].producer
    return op is not None and op.name == "tfl.dequantize"


@REGROUPING.on(tfl.BatchMatMul)
def sum_instead_of_multiplying_by_ones(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """A row of ones @ y -> the sum of the rows of y"""
    if op.x.uniform != 1:
        return None
    is_sum = is_plain(op) and not (op.adj_x or op.adj_y) and op.y.dtype is op.result.dtype
    is_sum = is_sum and op.result.shape == (*op.y.shape[:-2], 1, op.y.shape[-1])
    return b.sum(op.y, op.y.rank - 2, keep_dims=True) if is_sum else Skip("it is no plain product with one row")


@REGROUPING.on(tfl.FullyConnected)
def let_dense_flatten_its_input(op: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """Clears `keep_num_dims` where the input was reshaped to a matrix, so that another rule can drop the reshape."""
    if not (op.keep_num_dims and op.x.made_by(common.Reshaping)):
        return None
    return b.copy_of(op, keep_num_dims=False) if op.x.rank == 2 else Skip("the input is no matrix")


@REGROUPING.on(tfl.Add, tfl.Sub, tfl.Mul, tfl.Div)
def add_axes_after_arithmetic(op: common.Binary, b: TflBuilder) -> Outcome:
    """layer(x) + c -> reshape(layer(x) + c'), where c only adds axes of size 1, and c' can fold into the layer"""
    for layer, constant in op.either_order():
        if absorbable(layer, tfl.Affine) and is_real_constant(constant) and constant.rank > layer.rank:
            if op.result.shape[-layer.rank :] != layer.shape or op.result.type.size != layer.type.size:
                return BROADCASTS_OPERAND
            short = b.reshape(constant, constant.shape[-layer.rank :])
            (result,) = b.rebuild(op, [short if value is constant else value for value in op.operands])
            return b.reshape(result, op.result.shape)
    return None


@REGROUPING.on(tfl.Arithmetic)
def drop_reshape_that_broadcasting_does(op: common.Binary, b: TflBuilder) -> Outcome:
    """add(x, reshape(y, [1, 1, n])) -> add(x, y), where x has the rank of the result"""
    miss = None
    for padded, other in op.either_order():
        reshape = plain(padded, common.Reshaping)
        if reshape is None or other is padded or other.rank < padded.rank or other.shape == padded.shape:
            continue
        if not all(isinstance(user, tfl.Arithmetic) for user in padded.users):
            return Skip("another op needs the reshape")
        added = padded.rank - reshape.x.rank
        if added > 0 and padded.shape == (1,) * added + reshape.x.shape:
            return b.rebuild(op, [reshape.x if value is padded else value for value in op.operands])
        miss = Skip("the reshape does more than add leading axes")
    return miss


@REGROUPING.on(tfl.SelectV2)
def mask_rows_once(op: common.SelectV2, b: TflBuilder) -> Outcome:
    """select(m, k, dense(select(m, _, x))) -> select(m, k, dense(x)): the rows that m masks are thrown away"""
    miss = None
    for side in (1, 2):
        dense = absorbable(op.operands[side], tfl.FullyConnected)
        inner = plain(dense.x, tfl.SelectV2) if dense and dense.keep_num_dims else None
        if dense is None or inner is None or inner.condition is not op.condition or op.x is op.y:
            continue
        kept, masks_rows = inner.operands[side], op.condition.shape[-1:] in ((), (1,))
        if masks_rows and kept.shape == dense.x.shape and dense.result.shape == op.result.shape:
            unmasked = b.op(tfl.FullyConnected, kept, *dense.operands[1:], type=dense.result.type, **dense.attrs)
            return b.rebuild(op, [unmasked if value is dense.result else value for value in op.operands])
        miss = Skip("the mask varies within a row, or broadcasts")
    return miss


@REGROUPING.on(tfl.Gather)
def gather_before_widening(op: tfl.Gather, b: TflBuilder) -> Outcome:
    """gather(cast(x)) -> cast(gather(x)), if that moves narrower elements or casts fewer"""
    cast = absorbable(op.params, tfl.Cast)
    if cast is None or cast.x.dtype.name not in ("i8", "ui8", "i16", "i32") or cast.x.dtype.bits > op.result.dtype.bits:
        return None if cast is None else Skip("the cast does not widen integers")
    if dims.static(op.result.type.size) * cast.x.dtype.bits > dims.static(cast.x.type.size) * op.result.dtype.bits:
        return Skip("the gather makes far more elements than it reads")
    return b.cast(b.gather(cast.x, op.indices, op.axis, op.batch_dims), op.result.dtype)


@REGROUPING.on(tfl.Slice)
def take_fewer_of_top_k(op: Op, b: TflBuilder) -> Outcome:
    """top_k(x, k)[..., :n] -> top_k(x, n), if every user of either result takes the first n"""
    top = op.operands[0].producer
    if top is None or top.name != "tfl.topk_v2" or is_quantized(top):
        return None
    shape = op.result.shape
    users = [user for result in top.results for user in result.users]
    prefixes = (isinstance(u, tfl.Slice) and not any(u.operands[1].ints) and u.result.shape == shape for u in users)
    if shape[:-1] != top.result.shape[:-1] or not all(prefixes):
        return Skip("a user takes other elements")
    top_again = b.rebuild(top, [top.operands[0], b.ints(dims.static(shape[-1]))])
    return top_again[top.results.index(op.operands[0])]


@REGROUPING.on(tfl.TransposeConv)
def fix_output_shape(op: tfl.TransposedConvolution, b: TflBuilder) -> Outcome:
    """Gives a transposed convolution its static shape as a constant, without which it resizes itself on each call."""
    if op.operands[0].constant is not None:
        return None
    if not op.result.type.is_static:
        return Skip("its shape is known only at run time")
    return b.op(type(op), b.ints(op.result.shape), *op.operands[1:], type=op.result.type, **op.attrs)
