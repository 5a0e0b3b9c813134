"""The same op on other operands, for kernels that mind which operand is constant, repeated or broadcast."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering, searching
from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.quantization import quantize
from litesmith.ir import Op, Outcome, Skip, Value, dims
from litesmith.ir.dtypes import BOOL, F32
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.arithmetic import ACTIVATION_OPS
from litesmith.targets.features import uses
from litesmith.targets.gpu_features import CHANNEL_GROUP, is_constant, is_padded

FORMS = Forms()


def copy(b: TflBuilder, x: Value) -> Value:
    """The same elements in another tensor. A reshape would not do, as delegates remove it."""
    if x.type.quant:
        return quantize(b, x, x.type.quant)
    return b.logical_not(b.logical_not(x)) if x.dtype is BOOL else b.mul(x, 1)


@FORMS.of(common.Binary, tfl.SelectV2, tfl.BatchMatMul, tfl.Affine, tfl.DynamicUpdateSlice, quantized=True)
def copy_repeated_operand(op: Op, b: TflBuilder) -> Outcome:
    if not uses(op, "same_operands"):
        return Skip("no tensor is two of its operands")
    return b.rebuild(op, [copy(b, x) if x in op.operands[:place] else x for place, x in enumerate(op.operands)])


@FORMS.of(tfl.MaxPool2D, tfl.AveragePool2D, tfl.Add, quantized=True)
def copy_padded_operand(op: Op, b: TflBuilder) -> Outcome:
    """The copy keeps a delegate from merging the padding into the op."""
    if not any(map(is_padded, op.operands)):
        return Skip("no operand is padded")
    return b.rebuild(op, [copy(b, x) if is_padded(x) else x for x in op.operands])


@FORMS.of(tfl.Max, tfl.Min, quantized=True)
def copy_the_sum(op: common.Reduction, b: TflBuilder) -> Outcome:
    """The copy keeps a delegate from fusing the addition into the reduction."""
    return b.copy_of(op, x=copy(b, op.x)) if uses(op, "summed_input") else Skip("its input is no sum of two tensors")


@FORMS.of(tfl.Mean, quantized=True)
def copy_the_squares(op: common.Reduction, b: TflBuilder) -> Outcome:
    """The copy keeps a delegate from recognizing a layer norm."""
    return b.copy_of(op, x=copy(b, op.x)) if uses(op, "variance") else Skip("it is no variance")


@FORMS.of(common.Binary)
def compute_the_constant(op: common.Binary, b: TflBuilder) -> Outcome:
    """f(c, y) -> f(y * 0 + c, y), for integers only: in floats, an infinity times zero is NaN."""
    if op.x.constant is None or not op.x.dtype.is_integer:
        return Skip("its first operand is no constant of integers")
    return b.rebuild(op, [b.add(b.mul(op.y, 0), op.x), op.y])


@FORMS.of(tfl.DynamicUpdateSlice)
def compute_the_constants(op: scattering.DynamicUpdateSlice, b: TflBuilder) -> Outcome:
    """Selects each constant by a condition that always holds, but is computed from the start."""
    if op.start.is_known or (op.x.constant is None and op.update.constant is None):
        return Skip("its start is constant, or neither tensor is")
    always = b.reshape(b.equal(b.mul(b.slice(op.start, [0], [1]), 0), 0), [1] * op.x.rank)
    return b.rebuild(op, [*(x if x.constant is None else b.where(always, x, 0) for x in op.operands[:2]), op.start])


@FORMS.of(common.Binary, quantized=True)
def broadcast_the_batch(op: common.Binary, b: TflBuilder) -> Outcome:
    return _repeated_along(0, op, b)


@FORMS.of(common.Binary, quantized=True)
def broadcast_the_channels(op: common.Binary, b: TflBuilder) -> Outcome:
    return _repeated_along(op.result.rank - 1, op, b)


def _repeated_along(axis: int, op: common.Binary, b: TflBuilder) -> Outcome:
    """The op, with its computed operand repeated along an axis that only the constant has."""
    shape = op.result.type.static_shape
    lacks = [not is_constant(x) and x.rank == len(shape) > 0 and x.shape[axis] != shape[axis] for x in op.operands]
    if not any(lacks):
        return Skip("no computed operand lacks that axis")
    copies = [size if own == axis else 1 for own, size in enumerate(shape)]
    return b.rebuild(op, [b.tile(x, copies) if short else x for x, short in zip(op.operands, lacks, strict=True)])


@FORMS.of(tfl.LogicalAnd, tfl.LogicalOr)
def decide_by_the_constant(op: common.Binary, b: TflBuilder) -> Outcome:
    for x, constant in op.allowed_orders():
        if (truth := constant.uniform) is not None:
            is_neutral = truth == isinstance(op, tfl.LogicalAnd)
            return b.broadcast_to(x if is_neutral else constant, op.result.type.static_shape)
    return Skip("neither operand is all true or all false")


@FORMS.of(tfl.NotEqual)
def negate_equality(op: common.Binary, b: TflBuilder) -> Outcome:
    return b.logical_not(b.equal(op.x, op.y))


@FORMS.of(tfl.LogicalNot)
def negate_in_floats(op: common.Unary, b: TflBuilder) -> Outcome:
    return b.cast(b.sub(1, b.cast(op.x, F32)), BOOL)


@FORMS.of(tfl.SelectV2, quantized=True)
def broadcast_the_branches(op: common.SelectV2, b: TflBuilder) -> Outcome:
    def fitted(x: Value) -> Value:
        return b.reshape(x, ()) if x.type.size == 1 and x.constant is not None else b.broadcast_to(x, shape)

    shape = op.result.type.static_shape
    return b.rebuild(op, [op.condition, fitted(op.x), fitted(op.y)])


@FORMS.of(tfl.BatchMatMul, quantized=True)
def transpose_apart(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    if not (op.adj_x or op.adj_y):
        return Skip("it transposes neither operand")
    x, y = (b.move_axis(value, -1, -2) if flag else value for value, flag in ((op.x, op.adj_x), (op.y, op.adj_y)))
    return b.copy_of(op, x=x, y=y, adj_x=False, adj_y=False)


@FORMS.of(tfl.BatchMatMul, quantized=True)
def swap_the_factors(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    """x @ y -> (y.T @ x.T).T, which moves a constant to the right."""
    if not is_constant(op.x):
        return Skip("its first operand is no constant")
    return b.move_axis(b.copy_of(op, x=op.y, y=op.x, adj_x=not op.adj_y, adj_y=not op.adj_x), -1, -2)


@FORMS.of(tfl.BatchMatMul)
def product_as_fully_connected(op: common.BatchMatMul, b: TflBuilder) -> Outcome:
    if op.y.constant is None or dims.product(op.y.shape[:-2]) != 1:
        return Skip("its second operand is not one constant matrix")
    matrix = b.reshape(op.y, op.y.shape[-2:])
    x, weights = b.move_axis(op.x, -1, -2) if op.adj_x else op.x, matrix if op.adj_y else b.transpose(matrix, (1, 0))
    return b.reshape(b.fully_connected(x, weights), op.result.shape)


@FORMS.of(tfl.FullyConnected)
def swap_input_and_weights(op: tfl.FullyConnected, b: TflBuilder) -> Outcome:
    """x @ w.T -> (w @ x.T).T, which makes a constant input the weights."""
    if op.x.constant is None or op.bias is not None or op.activation != "NONE":
        return Skip("its input is no constant, or it has a bias or an activation")
    product = b.fully_connected(op.filter, b.reshape(op.x, [-1, op.filter.shape[1]]))
    return b.reshape(b.transpose(product, (1, 0)), op.result.shape)


@FORMS.of(tfl.FullyConnected, tfl.Conv2D, tfl.DepthwiseConv2D, tfl.TransposeConv)
def add_the_bias_apart(op: tfl.Affine, b: TflBuilder) -> Outcome:
    if op.activation not in ("NONE", *ACTIVATION_OPS) or (op.bias is None and op.activation == "NONE"):
        return Skip("it has no bias, or an activation that is no op of its own")
    is_convolution = isinstance(op, tfl.Convolution)  # Those kernels need a bias.
    zeros = b.full(op.result.type.static_shape[-1:], 0, op.x.dtype) if is_convolution else None
    total = b.copy_of(op, bias=zeros, activation="NONE")
    total = total if op.bias is None else b.add(total, op.bias)
    return total if op.activation == "NONE" else b.op(ACTIVATION_OPS[op.activation], total)


@FORMS.of(tfl.TopK)
def pad_the_candidates(op: searching.TopK, b: TflBuilder) -> Outcome:
    """Appends minus infinity, which loses every tie as it comes last."""
    *leading, count = op.x.type.static_shape
    if not op.x.dtype.is_float or not (missing := -count % CHANNEL_GROUP):
        return Skip(f"it is not on floats, or has a multiple of {CHANNEL_GROUP} candidates")
    padding = b.full([*leading, missing], float("-inf"), op.x.dtype)
    return b.rebuild(op, [b.concat([op.x, padding], op.x.rank - 1), op.k])
