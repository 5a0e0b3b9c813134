"""Arithmetic on complex numbers, as arithmetic on their two parts.

Each rule ends in a `Complex` op, which the next rule matches through, so only the model's results stay complex.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

from litesmith.dialects import common, tf
from litesmith.dialects.common.spectra import real_type
from litesmith.dialects.tf import matrices, scattering, signals
from litesmith.ir import Op, dtypes
from litesmith.passes.expression import Expr, Formulas, Replacement
from litesmith.passes.lower.decompose.functions import div_no_nan
from litesmith.passes.lower.decompose.statistics import scan

RULES = Formulas(takes_complex=True)

Parts = tuple[Expr, Expr]


def parts(z: Expr) -> Parts:
    if joined := z.value.made_by(signals.Complex):
        real, imag = map(z.wrap, joined.operands)
        return real.broadcast_with(imag), imag.broadcast_with(real)
    return z.op(signals.Real), z.op(signals.Imag)


def join(real: Expr, imag: Expr) -> Expr:
    return real.op(signals.Complex, imag)


def _is_complex(x: Expr) -> bool:
    return x.dtype.kind == "complex"


def conjugate(z: Expr) -> Expr:
    return z.op(signals.Conj) if _is_complex(z) else z


def magnitude(z: Expr) -> Expr:
    return z.retyped(signals.ComplexAbs, real_type(z.dtype)) if _is_complex(z) else abs(z)


def of_complex(*roots: type[Op]) -> Callable[[Callable[..., Parts | Expr]], object]:
    """Adds a formula that takes the parts of each operand, and gives the result's parts or a real result."""

    def add(formula: Callable[..., Parts | Expr]) -> object:
        @RULES.formula(*roots)
        @functools.wraps(formula)
        def apply(*operands: Expr) -> Expr | None:
            if not all(map(_is_complex, operands)):
                return None
            result = formula(*(part for z in operands for part in parts(z)))
            return result if isinstance(result, Expr) else join(*result)

        return formula

    return add


@RULES.rule(signals.Real, signals.Imag, signals.ComplexAbs)
def part_of_joined(op: Op, z: Expr) -> Expr | None:
    if not z.value.made_by(signals.Complex):
        return None
    a, b = parts(z)
    return a if isinstance(op, signals.Real) else b if isinstance(op, signals.Imag) else (a * a + b * b).sqrt()


@RULES.rule(tf.Cast)
def cast(op: Op, x: Expr) -> Expr | None:
    dtype = op.result.dtype
    if dtype.kind == "complex":
        real = real_type(dtype)
        return (
            join(*(part.cast(real) for part in parts(x))) if _is_complex(x) else join(x.cast(real), x.constant(0, real))
        )
    if not _is_complex(x):
        return None
    a, b = parts(x)
    return a.differs(0) | b.differs(0) if dtype is dtypes.BOOL else a.cast(dtype)


def _is_zero(x: Expr) -> bool:
    return bool(x.value.uniform == 0)


def product(a: Expr, b: Expr, c: Expr, d: Expr, times: Callable[[Expr, Expr], Expr] = Expr.__mul__) -> Parts:
    if _is_zero(b):  # A real factor, such as a mask, is the usual case.
        return times(a, c), times(a, d)
    if _is_zero(d):
        return times(a, c), times(b, c)
    return times(a, c) - times(b, d), times(a, d) + times(b, c)


def quotient(a: Expr, b: Expr, c: Expr, d: Expr) -> Parts:
    if _is_zero(d):
        return a / c, b / c
    scale = abs(c).at_least(abs(d))  # Keeps the squares from overflowing.
    unit = c / scale, d / scale
    norm = unit[0] * c + unit[1] * d
    real, imag = product(a, b, unit[0], -unit[1])
    return real / norm, imag / norm


def exp(a: Expr, b: Expr) -> Parts:
    size = a.exp()
    return size * b.cos(), size * b.sin()


def log(a: Expr, b: Expr) -> Parts:
    return (a * a + b * b).log() * 0.5, b.op(tf.Atan2, a)


def sqrt(a: Expr, b: Expr) -> Parts:
    larger = (((a * a + b * b).sqrt() + abs(a)) * 0.5).sqrt()
    smaller = div_no_nan(abs(b), larger * 2)
    imag = (a < 0).choose(larger, smaller)
    return (a < 0).choose(smaller, larger), (b < 0).choose(-imag, imag)


def _power(a: Expr, b: Expr, c: Expr, d: Expr) -> Parts:
    real, imag = exp(*product(*log(a, b), c, d))
    is_zero = a.equals(0) & b.equals(0)
    return is_zero.choose((c.equals(0) & d.equals(0)).cast(a.dtype), real), is_zero.choose(0, imag)


def zero_where_zero(a: Expr, b: Expr, otherwise: Parts) -> Parts:
    is_zero = a.equals(0) & b.equals(0)
    return is_zero.choose(0, otherwise[0]), is_zero.choose(0, otherwise[1])


def _quotient_or_zero(a: Expr, b: Expr, c: Expr, d: Expr) -> Parts:
    return zero_where_zero(c, d, quotient(a, b, c, d))


def reciprocal(a: Expr, b: Expr) -> Parts:
    return quotient(a.constant(1), a.constant(0), a, b)


of_complex(tf.Sqrt)(sqrt)
of_complex(tf.Pow)(_power)
of_complex(tf.DivNoNan)(_quotient_or_zero)
of_complex(tf.Sign)(lambda a, b: _quotient_or_zero(a, b, (a * a + b * b).sqrt(), a.constant(0)))
of_complex(tf.Mul)(product)
of_complex(tf.Div, tf.RealDiv)(quotient)
of_complex(tf.Exp)(exp)
of_complex(tf.Log)(log)
of_complex(tf.Square)(lambda a, b: (a * a - b * b, a * b * 2))
of_complex(tf.Reciprocal)(reciprocal)
of_complex(signals.Conj)(lambda a, b: (a, -b))
of_complex(signals.Angle)(lambda a, b: b.op(tf.Atan2, a))
of_complex(tf.Equal)(lambda a, b, c, d: a.equals(c) & b.equals(d))
of_complex(tf.NotEqual)(lambda a, b, c, d: a.differs(c) | b.differs(d))
of_complex(tf.OnesLike)(lambda a, b: (a.full(1), a.constant(0)))


@RULES.formula(signals.ConjugateTranspose)
def conjugate_transpose(z: Expr, perm: Expr) -> Expr:
    return conjugate(z).op(tf.Transpose, perm)


@RULES.rule(tf.EuclideanNorm)
def euclidean_norm(op: Op, z: Expr, axes: Expr) -> Expr | None:
    return magnitude(z).op(tf.EuclideanNorm, axes, **op.attrs).cast(z.dtype) if _is_complex(z) else None


@RULES.rule(tf.Prod, tf.Cumprod)
def product_along_axes(op: common.Reduction | common.Scan, z: Expr, axes: Expr) -> Expr | None:
    if not _is_complex(z):
        return None
    if isinstance(op, common.Scan):
        return scan(z, op.axis.scalar_int, Expr.__mul__, 1, exclusive=op.exclusive, reverse=op.reverse)
    reduced = sorted({axis % z.rank for axis in axes.value.ints})
    for axis in reduced:
        z = scan(z.pad({axis: (1, 0)}, 1), axis, Expr.__mul__, 1).along(axis, slice(-1, None))
    return z if op.keep_dims else z.wrap(z.builder.squeeze(z.value, reduced))


@RULES.rule(common.BatchMatMul, tf.Einsum)
def matrix_product(op: Op, *operands: Expr) -> Expr | None:
    if not _is_complex(operands[0]):
        return None
    if len(operands) == 1:
        return join(*(part.op(type(op), **op.attrs) for part in parts(operands[0])))
    (a, b), (c, d) = map(parts, operands)
    if isinstance(op, common.BatchMatMul) and not isinstance(op, tf.MatMul):
        b, d = -b if op.adj_x else b, -d if op.adj_y else d
    attrs = {name: value for name, value in op.attrs.items() if name != "Tout"}
    return join(*product(a, b, c, d, lambda x, y: x.op(type(op), y, **attrs)))


_LINEAR = (
    common.Add, common.Sub, common.AddN, common.Neg, common.ZerosLike, common.Sum, common.Mean, common.Cumsum,
    common.Select, common.SelectV2, tf.BiasAdd, tf.Roll, matrices.OnDiagonals, matrices.MatrixBandPart, matrices.Diag,
    matrices.DiagPart, scattering.ScatterNd, scattering.SparseToDense, scattering.SegmentSum, scattering.SegmentMean,
    scattering.UnsortedSegmentSum, scattering.TensorScatterUpdate, scattering.TensorScatterAdd,
    scattering.TensorScatterSub, scattering.TensorStridedSliceUpdate, scattering.DynamicPartition, scattering.Stitch,
    common.OneHot,
)  # fmt: skip


@RULES.rule(Op)
def each_part(op: Op, *operands: Expr) -> Replacement:
    """An op that is linear, or only moves data, works on each part alone."""
    if op.dialect != "tf" or not any(map(_is_complex, operands)):
        return None
    is_joined = any(x.value.made_by(signals.Complex) for x in operands)
    if isinstance(op, (common.Reshaping, common.ShapeOf, tf.SizeOf)) and not is_joined:
        return None
    sides: Sequence[Parts] = [parts(x) if _is_complex(x) else (x, x) for x in operands]
    if isinstance(op, (common.ShapeOf, tf.SizeOf)):
        return sides[0][0].retyped(type(op), op.result.dtype)
    if not (op.moves_data or isinstance(op, _LINEAR)):
        return None
    real, imag = (first.results(type(op), *rest, **op.attrs) for first, *rest in zip(*sides, strict=True))
    return list(map(join, real, imag))
