"""Products of vectors and matrices, and linear algebra."""

from __future__ import annotations

import string
from collections.abc import Sequence

from litesmith.dialects import aten
from litesmith.importers.pytorch.operators.elementwise import scaled
from litesmith.importers.pytorch.registry import define, operator
from litesmith.importers.pytorch.tensor import Operand, Tensor, broadcast_sizes, promoted, stack
from litesmith.ir import op_class


@operator("matmul", "linalg_matmul")
def matmul(x: Tensor, other: Tensor) -> Tensor:
    """A vector counts as one row on the left, and as one column on the right."""
    if other.rank == 1:
        return matmul(x, other.unsqueeze(1)).squeeze([-1])
    return x.unsqueeze(0).apply(aten.Matmul, other).squeeze([-2]) if x.rank == 1 else x.apply(aten.Matmul, other)


@operator()
def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    if weight.rank != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        product = matmul(x, weight.transpose(0, -1))
        return product if bias is None else product + bias
    if x.rank == 1:
        return linear(x.unsqueeze(0), weight, bias).squeeze([0])
    return x.apply(aten.Linear, weight, *([] if bias is None else [bias]))


def _added(x: Tensor, product: Tensor, beta: Operand, alpha: Operand) -> Tensor:
    """With a `beta` of 0, even a NaN in `x` is ignored."""
    return scaled(product, alpha) if beta == 0 else scaled(product, alpha) + scaled(x, beta)


define(["mm", "bmm"], lambda x, mat2: matmul(x, mat2))
define(["mv"], lambda x, vec: matmul(x, vec))
define(["dot"], lambda x, tensor: (x * tensor).sum([0]))
define(["outer", "ger"], lambda x, vec2: x.unsqueeze(1) * vec2)
define(["addmm"], lambda x, mat1, mat2, beta=1, alpha=1: _added(x, matmul(mat1, mat2), beta, alpha))
define(["addmv"], lambda x, mat, vec, beta=1, alpha=1: _added(x, matmul(mat, vec), beta, alpha))
define(["addr"], lambda x, vec1, vec2, beta=1, alpha=1: _added(x, vec1.unsqueeze(1) * vec2, beta, alpha))
define(["baddbmm"], lambda x, batch1, batch2, beta=1, alpha=1: _added(x, matmul(batch1, batch2), beta, alpha))
define(["addbmm"], lambda x, batch1, batch2, beta=1, alpha=1: _added(x, matmul(batch1, batch2).sum([0]), beta, alpha))


@operator()
def tensordot(x: Tensor, other: Tensor, dims_self: Sequence[int], dims_other: Sequence[int]) -> Tensor:
    summed, summed_too = list(map(x.axis, dims_self)), list(map(other.axis, dims_other))
    for own, theirs in zip(summed, summed_too, strict=True):  # An axis of size 1 broadcasts.
        if x.shape[own] != other.shape[theirs] and 1 in (x.shape[own], other.shape[theirs]):
            x, other = x.sum([own], True), other.sum([theirs], True)
    kept = [axis for axis in range(x.rank) if axis not in summed]
    kept_too = [axis for axis in range(other.rank) if axis not in summed_too]
    left, right = x.permute(kept + summed), other.permute(summed_too + kept_too)
    rows = left.reshape([left.numel(0, len(kept)), left.numel(len(kept))])
    columns = right.reshape([right.numel(0, len(summed)), right.numel(len(summed))])
    return matmul(rows, columns).reshape([*left.sizes(0, len(kept)), *right.sizes(len(summed))])


define(["inner"], lambda x, other: tensordot(x, other, [-1], [-1]) if x.rank and other.rank else x * other)


@operator()
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    product = (tensordot(input1, weight, [-1], [1]) * input2.unsqueeze(-2)).sum([-1])
    return product if bias is None else product + bias


@operator()
def _trilinear(
    i1: Tensor,
    i2: Tensor,
    i3: Tensor,
    expand1: Sequence[int],
    expand2: Sequence[int],
    expand3: Sequence[int],
    sumdim: Sequence[int],
    unroll_dim: int = 1,
) -> Tensor:
    """The product of three tensors, each of which lacks the axes in its `expand`, summed over `sumdim`."""
    rank = i1.rank + len(expand1)

    def without(axes: Sequence[int]) -> str:
        return "".join(
            string.ascii_letters[axis] for axis in range(rank) if axis not in axes and axis - rank not in axes
        )

    return einsum(f"{','.join(map(without, (expand1, expand2, expand3)))}->{without(sumdim)}", [i1, i2, i3])


@operator()
def einsum(equation: str, tensors: Sequence[Tensor], path: Sequence[int] | None = None) -> Tensor:
    """Contracts the operands from left to right. `path` is another order, with the same result."""
    terms, result = _labels(equation, [x.rank for x in tensors])
    operands = promoted(*tensors)
    long = {
        label for term, x in zip(terms, operands, strict=True) for label, n in zip(term, x.shape, strict=True) if n != 1
    }
    for index, (term, x) in enumerate(zip(terms, operands, strict=True)):  # An axis of size 1 broadcasts.
        short = [axis for axis, label in enumerate(term) if x.shape[axis] == 1 and label in long]
        terms[index], operands[index] = "".join(c for i, c in enumerate(term) if i not in short), x.squeeze(short)
    left, x = terms[0], operands[0]
    for index, (right, y) in enumerate(zip(terms[1:], operands[1:], strict=True), 2):
        needed = "".join([result, *terms[index:]])
        kept = "".join(c for c in dict.fromkeys(left + right) if c in needed) if terms[index:] else result
        left, x = kept, x.apply(aten.Einsum, y, equation=f"{left},{right}->{kept}")
    return x if left == result else x.apply(aten.Einsum, equation=f"{left}->{result}")


def _labels(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the result, with each ellipsis spelled out."""
    left, arrow, result = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    counts = [rank - len(term) + 3 if "..." in term else 0 for term, rank in zip(terms, ranks, strict=True)]
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(counts)]
    if not arrow:
        result = "..." + "".join(sorted(letter for letter in left if letter.isalpha() and left.count(letter) == 1))
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, counts, strict=True)]
    return terms, result.replace("...", spare)


@operator("linalg_cross")
def cross(x: Tensor, other: Tensor, dim: int = -1) -> Tensor:
    a, b = ([each.select(dim, index) for index in range(3)] for each in (x, other))
    return stack([a[i - 2] * b[i - 1] - a[i - 1] * b[i - 2] for i in range(3)], dim)


define(["cross"], lambda x, other, dim=None: cross(x, other, x.shape.index(3) if dim is None else dim))
define(["linalg_vecdot"], lambda x, y, dim=-1: (x * y).sum([dim]))


@operator()
def kron(x: Tensor, other: Tensor) -> Tensor:
    x, other = x.with_rank(other.rank), other.with_rank(x.rank)
    left = x.reshape([n for size in x.sizes() for n in (size, 1)])
    right = other.reshape([n for size in other.sizes() for n in (1, size)])
    return (left * right).reshape([a * b for a, b in zip(x.sizes(), other.sizes(), strict=True)])


# Linear algebra uses the tf ops, which load on demand.


@operator("linalg_solve")
def solve(A: Tensor, B: Tensor, left: bool = True) -> Tensor:
    if B.rank == 1 or (B.rank == A.rank - 1 and B.shape == A.shape[:-1]):
        return solve(A, B.unsqueeze(-1)).squeeze([-1])
    if not left:
        return solve(A.transpose(-2, -1), B.transpose(-2, -1)).transpose(-2, -1)
    batch = broadcast_sizes(*(x.select(-1, 0).select(-1, 0) for x in (A, B)))
    return A.expand([*batch, *A.sizes(-2)]).apply(op_class("tf.MatrixSolve"), B.expand([*batch, *B.sizes(-2)]))


@operator("linalg_cholesky")
def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    lower = (x.transpose(-2, -1) if upper else x).apply(op_class("tf.Cholesky"))
    return lower.transpose(-2, -1) if upper else lower


define(["inverse"], lambda x: x.apply(op_class("tf.MatrixInverse")))
define(["linalg_inv"], lambda A: A.apply(op_class("tf.MatrixInverse")))
define(["linalg_inv_ex"], lambda A: (A.apply(op_class("tf.MatrixInverse")), None))
define(["_linalg_det"], lambda A: (A.apply(op_class("tf.MatrixDeterminant")), None, None))
define(["_linalg_solve_ex"], lambda A, B, left=True: (solve(A, B, left), None, None, None))
define(["linalg_cholesky_ex"], lambda x, upper=False: (cholesky(x, upper), None))
define(["det"], lambda x: x.apply(op_class("tf.MatrixDeterminant")))
define(["linalg_det"], lambda A: A.apply(op_class("tf.MatrixDeterminant")))
