"""Turns products with weights into FULLY_CONNECTED, and removes the reshapes and transposes around products."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims, dtypes
from litesmith.passes.canonicalize.movement import has_literal_shape
from litesmith.passes.matching import absorbable, inverse, is_quantized, is_real_constant, is_weight, plain

DENSE = Patterns(TflBuilder)

_NO_SWAP = Skip("no transpose swaps just the last two axes")


def _swapped(b: TflBuilder, matrix: Value) -> Value:
    return b.move_axis(matrix, -1, -2)


def _before_swap(value: Value) -> Value | None:
    """`x`, if `value` is `x` with its last two axes swapped."""
    if (transpose := plain(value, common.Transpose)) is None:
        return None
    *batch, row, column = range(value.rank)
    return transpose.x if transpose.permutation == (*batch, column, row) else None


@DENSE.on(tfl.BatchMatMul)
def matmul_by_weights_as_dense(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ w -> fully_connected(x, w.T), which takes a bias and an activation, and whose weights are packed once"""
    if not is_weight(op.y) or is_quantized(op) or not op.x.dtype.is_float:
        return None
    if any(size != 1 for size in op.y.shape[:-2]) or op.y.rank > op.x.rank:
        return Skip("each matrix of the batch has weights of its own")
    if op.y.constant is not None and op.y.constant.is_elided and not op.adj_y:
        return Skip("the weights have no data, so their transpose would stay")
    weights = b.reshape(op.y, op.y.shape[-2:])
    return b.fully_connected(_swapped(b, op.x) if op.adj_x else op.x, weights if op.adj_y else _swapped(b, weights))


@DENSE.on(tfl.BatchMatMul)
def matmul_by_integer_weights_as_dense(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ transpose(w) -> fully_connected(x, w), for quantized weights that are laid out as that op wants them"""
    transpose = op.y.made_by(common.Transpose)
    weights = transpose.x if transpose and transpose.permutation == (1, 0) else None
    if weights is None or weights.constant is None or (quant := weights.type.quant) is None or op.adj_x or op.adj_y:
        return None
    if quant.axis not in (None, 0) or any(quant.zero_points) or op.x.type.quant or op.result.type.quant:
        return Skip("the hybrid kernel takes floats, and symmetric weights with a scale for each unit")
    return b.fully_connected(op.x, weights)


@DENSE.on(tfl.BatchMatMul)
def integer_matmul_as_dense(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ w -> fully_connected(x, w.T) on int8, which more runtimes have tuned, and which alone reads 4-bit weights"""
    quant, is_int8 = op.y.type.quant, all(value.type.quant and value.dtype is dtypes.I8 for value in (op.x, op.result))
    if quant is None or quant.storage not in (dtypes.I4, dtypes.I8) or not is_int8:
        return None
    if op.y.rank != 2 or op.adj_x or not quant.is_per_tensor or any(quant.zero_points):
        return Skip("the weights are no symmetric matrix with one scale, or the input is transposed")
    weights = op.y if op.adj_y else _swapped(b, op.y)
    return b.op(tfl.FullyConnected, op.x, weights, None, type=op.result.type, keep_num_dims=True)


@DENSE.on(common.Reshaping)
def drop_reshapes_around_product(op: common.Reshaping, b: TflBuilder) -> Outcome:
    """reshape(reshape(x) @ y) -> x @ y, if the reshapes only merge the rows of x and part them again"""
    product = absorbable(op.x, tfl.BatchMatMul)
    before = plain(product.x, common.Reshaping) if product else None
    if product is None or before is None or product.adj_x or any(size != 1 for size in product.y.shape[:-2]):
        return None
    x, is_matrix = before.x, product.y.rank <= before.x.rank <= 5
    if not is_matrix or x.shape[-1] != product.x.shape[-1] or op.result.shape != (*x.shape[:-1], op.x.shape[-1]):
        return Skip("the reshapes do more than merge the rows and part them")
    return b.copy_of(product, x=x)


@DENSE.on(tfl.FullyConnected)
def dense_of_one_feature_as_mul(dense: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(x, w) -> x * w, since with one input feature there is nothing to sum"""
    if not is_real_constant(dense.filter) or is_quantized(dense) or dense.filter.shape[1] != 1:
        return None
    if dense.bias is not None or dense.x.shape != (*dense.result.shape[:-1], 1) or dense.x.rank < 3:
        return Skip("it has a bias, or its input is not a sequence of single features")
    if dense.x.rank > 4:
        return Skip("kernels are slower or missing for a broadcast of more than four axes")
    if any(isinstance(user, tfl.Arithmetic) for user in dense.result.users):
        return Skip("a bias or a scale may yet fold into it")
    return b.op(tfl.Mul, dense.x, b.reshape(dense.filter, [-1]), fused_activation_function=dense.activation)


@DENSE.on(tfl.BatchMatMul)
def absorb_transposed_operand(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ transpose(y) -> x @ y with adj_y"""
    if op.x.dtype.kind == "complex":
        return None
    if (y := _before_swap(op.y)) is not None:
        return b.copy_of(op, y=y, adj_y=not op.adj_y)
    if (x := _before_swap(op.x)) is not None and not is_weight(op.y):
        return b.copy_of(op, x=x, adj_x=not op.adj_x)
    return _NO_SWAP


@DENSE.on(tfl.Transpose)
def absorb_transposed_result(op: common.Transpose, b: TflBuilder) -> Outcome:
    """transpose(x @ y) -> transpose(y) @ transpose(x)"""
    product = absorbable(op.x, tfl.BatchMatMul)
    if product is None or op.x.dtype.kind == "complex" or is_weight(product.x):
        return None
    if _before_swap(op.result) is None:
        return _NO_SWAP
    return b.matmul(product.y, product.x, adj_x=not product.adj_y, adj_y=not product.adj_x)


@DENSE.on(tfl.FullyConnected)
def drop_reshape_before_dense(dense: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(reshape(x)) -> fully_connected(x), since the kernel cuts its input into rows itself"""
    reshape = dense.x.made_by(common.Reshaping)
    if reshape is None or dense.keep_num_dims or reshape.x.type.quant != dense.x.type.quant:
        return None
    if reshape.x.shape[-1:] != dense.filter.shape[-1:]:
        return Skip("delegates want the last axis to be the depth")
    return b.copy_of(dense, x=reshape.x)


@DENSE.on(common.Reshaping)
def drop_reshape_after_dense(reshape: common.Reshaping, b: TflBuilder) -> Outcome:
    """reshape(fully_connected(x)) -> fully_connected(x), if it restores the leading axes of x or flattens them"""
    dense = reshape.x.made_only_for_this_by(tfl.FullyConnected)
    if dense is None or reshape.result.type.quant != reshape.x.type.quant:
        return None
    units, depth = dense.filter.shape
    shape = reshape.result.shape
    if len(shape) == 2 and shape[-1] == units:
        return b.copy_of(dense, keep_num_dims=False)
    if (*shape[:-1], depth) == dense.x.shape and shape[-1:] == (units,):
        return b.copy_of(dense, keep_num_dims=True)
    before = dense.x.made_only_for_this_by(common.Reshaping)
    if before and shape[-1:] == (units,) and has_literal_shape(reshape.result):
        return b.copy_of(dense, x=b.reshape(dense.x, [*shape[:-1], depth]), keep_num_dims=True)
    return Skip("it neither restores nor flattens the leading axes")


@DENSE.on(common.Reshaping)
def leave_flattening_to_reshape(reshape: common.Reshaping, b: TflBuilder) -> Outcome:
    """In reshape(fully_connected(x)) the layer keeps the axes of x, which spares a delegate a reshape of its own."""
    dense = reshape.x.made_only_for_this_by(tfl.FullyConnected)
    if dense is None or dense.keep_num_dims or dense.x.rank <= 2 or not isinstance(reshape, common.Reshape):
        return None
    if dense.x.rank > 4 or dense.x.shape[-1] != dense.filter.shape[-1] or is_quantized(dense):
        return Skip("the layer regroups its input, has over four axes, or is quantized")
    return b.reshape(b.copy_of(dense, keep_num_dims=True), reshape.shape)


@DENSE.on(tfl.FullyConnected)
def fold_flattened_transpose_into_weights(dense: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """fully_connected(flatten(transpose(x)), w) -> fully_connected(flatten(x), w with its columns in x's order)"""
    flatten = absorbable(dense.x, common.Reshaping)
    transpose = absorbable((flatten or dense).operands[0], common.Transpose)
    if transpose is None or is_quantized(dense) or not is_real_constant(dense.filter):
        return None
    permutation, shape = transpose.permutation, transpose.result.shape
    units, depth = dense.filter.shape
    first = next((axis for axis in range(len(shape)) if dims.product(shape[axis:]) == depth), None)
    if first is None or permutation[:first] != tuple(range(first)) or dense.x.shape[-1] != depth:
        return Skip("the transpose moves elements between rows")
    order = [0, *(axis - first + 1 for axis in inverse(permutation)[first:])]
    weights = b.reshape(b.transpose(b.reshape(dense.filter, [units, *shape[first:]]), order), [units, depth])
    return b.copy_of(dense, x=b.reshape(transpose.x, dense.x.shape), filter=weights)
