"""Matrix products."""

from __future__ import annotations

from litesmith.dialects import onnx, tf
from litesmith.ir import Skip, op_class
from litesmith.passes.expression import Expr, Replacement
from litesmith.passes.lower.onnx.rules import RULES


def _squeezed(x: Expr, axes: list[int]) -> Expr:
    return x.wrap(x.builder.squeeze(x.value, axes))


@RULES.formula(onnx.MatMul)
def lower_matmul(x: Expr, y: Expr) -> Expr:
    left, right = x.expand(0) if x.rank == 1 else x, y.expand(1) if y.rank == 1 else y
    product = left.op(tf.MatMul, right) if left.rank == right.rank == 2 else left @ right
    return _squeezed(product, [product.rank - 2] * (x.rank == 1) + [product.rank - 1] * (y.rank == 1))


@RULES.rule(onnx.Gemm)
def lower_gemm(op: onnx.Gemm, x: Expr, y: Expr, bias: Expr | None = None) -> Replacement:
    if x.dtype.is_integer and (op.alpha % 1 or op.beta % 1):
        return Skip("it scales integers by a fraction")
    product = x.op(tf.MatMul, y, transpose_a=op.transpose_x, transpose_b=op.transpose_y)
    product = product if op.alpha == 1 else product * op.alpha
    if bias is None or not op.beta:
        return product
    return product + (bias if op.beta == 1 else bias * op.beta)


@RULES.rule(onnx.Einsum)
def lower_einsum(op: onnx.Einsum, *values: Expr) -> Expr:
    """Multiplies the operands in pairs, from the left, and sums over each label as soon as no other needs it."""
    (labels, output), sizes = op.labels([value.rank for value in values]), op.label_sizes()
    terms = []
    for value, term in zip(values, labels, strict=True):
        units = [axis for axis, label in enumerate(term) if value.value.shape[axis] == 1 != sizes[label]]
        terms.append((_squeezed(value, units), "".join(label for axis, label in enumerate(term) if axis not in units)))
    (total, held), *others = terms
    if not others:
        return total.op(tf.Einsum, equation=f"{held}->{output}")
    while others:
        (value, term), *others = others
        needed = output + "".join(later for _, later in others)
        kept = "".join(label for label in dict.fromkeys(held + term) if label in needed) if others else output
        total, held = total.op(tf.Einsum, value, equation=f"{held},{term}->{kept}"), kept
    return total


@RULES.formula(onnx.Det)
def lower_determinant(x: Expr) -> Expr:
    return x.op(op_class("tf.MatrixDeterminant"))
