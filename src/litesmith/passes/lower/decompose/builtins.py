"""The rarer tf ops that have a builtin of their own."""

from __future__ import annotations

from litesmith.dialects import tf, tfl
from litesmith.dialects.common import bits, op_in_dialect, randomness, scattering, searching, sequences, spectra
from litesmith.dialects.tf import matrices, signals
from litesmith.dialects.tf.boxes import DetectionPostProcess
from litesmith.dialects.tfl.custom import Custom
from litesmith.formats.tflite.custom_options import map_options
from litesmith.ir import Op, Patterns, dtypes
from litesmith.passes.expression import Expr, Formulas, stack
from litesmith.passes.lower.decompose import boxes
from litesmith.passes.lower.decompose.diagonals import has_builtin
from litesmith.passes.lower.decompose.fourier import is_power_of_two, real_transform
from litesmith.passes.lower.decompose.functions import atan2
from litesmith.passes.matching import attrs_in_common
from litesmith.targets import Target

_RULES = Formulas(takes_complex=True)
LAST = Formulas()

_I32_OPERANDS: dict[type[Op], tuple[int, ...]] = {
    bits.Bitcast: (),
    bits.BitwiseXor: (),
    scattering.DynamicUpdateSlice: (),
    scattering.ScatterNd: (0, 2),
    scattering.SparseToDense: (0, 1),
    searching.Bucketize: (),
    searching.Unique: (),
    searching.Where: (),
    sequences.BroadcastArgs: (),
    spectra.ComplexAbs: (),
    spectra.Imag: (),
    spectra.Real: (),
    randomness.Multinomial: (1,),
    randomness.RandomNormal: (0,),
    randomness.RandomUniform: (0,),
}
"""Ops that mean the same in both dialects, with the operands that their kernels take only as i32."""

_SEGMENTS = {
    kind.how: kind
    for kind in (tfl.UnsortedSegmentSum, tfl.UnsortedSegmentProd, tfl.UnsortedSegmentMax, tfl.UnsortedSegmentMin)
}


def patterns_for(target: Target) -> Patterns:
    fallbacks = Formulas()
    if not target.has(tfl.Atan2.name):
        fallbacks.formula(tf.Atan2)(atan2)
    if not target.has(tfl.Rfft2D.name):
        fallbacks.rule(signals.Rfft)(lambda op, x, lengths: real_transform(op, x, lengths, by_matrix=True))
    if target.name == "litert":
        fallbacks.formula(tf.RightShift)(right_shift)
    return fallbacks + _RULES + boxes.RULES


@_RULES.rule(*_I32_OPERANDS)
def same_op(op: Op, *operands: Expr) -> list[Expr] | None:
    base = type(op).__bases__[0]
    if op.dialect != "tf" or base not in _I32_OPERANDS:
        return None
    kind = op_in_dialect(base, "tfl")
    first, *rest = (x.cast(dtypes.I32) if i in _I32_OPERANDS[base] else x for i, x in enumerate(operands))
    if base is scattering.SparseToDense and _is_too_deep(first):
        return None  # The kernel takes four axes, and the decomposition found no more in the shape.
    if base is scattering.ScatterNd and first.rank == 1:
        first = first.expand(1)
    return first.results(kind, *rest, types=[result.type for result in op.results], **attrs_in_common(op, kind))


def _is_too_deep(indices: Expr) -> bool:
    shape = indices.value.type.dims or ()
    return len(shape) == 2 and isinstance(shape[1], int) and shape[1] > 4


@_RULES.rule(scattering.UnsortedSegments)
def unsorted_segments(op: scattering.UnsortedSegments, data: Expr, ids: Expr, count: Expr) -> Expr | None:
    """Ids of i64 are narrowed with those of the other ops, when the kernels are fitted."""
    return data.op(_SEGMENTS[op.how], ids, count.cast(dtypes.I32)) if op.dialect == "tf" else None


@_RULES.rule(searching.TopK)
def top_k(op: searching.TopK, x: Expr, k: Expr) -> list[Expr] | None:
    if op.dialect != "tf":
        return None
    values, indices = x.results(tfl.TopK, k.cast(dtypes.I32))
    return [values, indices.cast(op.results[1].dtype)]


@_RULES.rule(sequences.ReverseSequence)
def reverse_sequence(op: sequences.ReverseSequence, x: Expr, lengths: Expr) -> Expr | None:
    if op.dialect != "tf":
        return None
    return x.op(tfl.ReverseSequence, lengths, seq_dim=op.seq_dim % x.rank, batch_dim=op.batch_dim % x.rank)


@_RULES.rule(sequences.LocalResponseNormalization)
def local_response_normalization(op: sequences.LocalResponseNormalization, x: Expr) -> Expr | None:
    if op.dialect != "tf":
        return None
    return x.op(tfl.LocalResponseNormalization, radius=op.radius, bias=op.bias, alpha=op.alpha, beta=op.beta)


@_RULES.rule(matrices.SetDiagonals, matrices.FromDiagonals)
def main_diagonal(op: matrices.SetDiagonals | matrices.FromDiagonals, x: Expr, *rest: Expr) -> Expr | None:
    if not has_builtin(op):
        return None
    return x.op(tfl.MatrixSetDiag, rest[0]) if isinstance(op, matrices.SetDiagonals) else x.op(tfl.MatrixDiag)


def right_shift(x: Expr, count: Expr) -> Expr | None:
    """LiteRT's own kernel clamps the count to the type's width, as TensorFlow's does."""
    return None if x.dtype.bits == 64 else x.op(tfl.RightShift, count)


@_RULES.formula(tf.RightShift)
def clamped_right_shift(x: Expr, count: Expr) -> Expr | None:
    return (
        None if x.dtype.bits == 64 else right_shift(x, count.cast(dtypes.I64).clip(0, x.dtype.bits - 1).cast(x.dtype))
    )


@_RULES.formula(tf.Atan2)
def builtin_atan2(y: Expr, x: Expr) -> Expr:
    return y.broadcast_with(x).op(tfl.Atan2, x.broadcast_with(y))


@_RULES.rule(signals.Rfft)
def builtin_transform(op: signals.Rfft, x: Expr, lengths: Expr) -> Expr | None:
    sizes = lengths.value.ints
    if op.axes > 2 or not all(map(is_power_of_two, sizes)):
        return None
    if op.axes == 2:
        return x.op(tfl.Rfft2D, lengths)
    return x.expand(-2).op(tfl.Rfft2D, [1, *sizes]).reshape(*x.dims(0, -1), sizes[0] // 2 + 1)


@_RULES.rule(DetectionPostProcess)
def detection_post_process(op: DetectionPostProcess, encodings: Expr, *rest: Expr) -> list[Expr]:
    """Lowers to TFLite_Detection_PostProcess, a custom op whose kernel every runtime ships."""
    options = map_options(op.settings._asdict())
    return encodings.results(Custom, *rest, custom_code=op.source_name, custom_option=options)


@LAST.rule(signals.Complex)
def complex_by_cast(op: Op, real: Expr, imag: Expr) -> Expr | None:
    is_real = imag.value.uniform == 0 and real.dtype is dtypes.F32 and real.value.type.dims == op.result.type.dims
    return real.retyped(tfl.Cast, op.result.dtype) if is_real else None


@LAST.rule(signals.Complex)
def complex_product(op: Op, real: Expr, imag: Expr) -> Expr | None:
    """Puts a product together again whose factors and result all stayed whole, as MUL takes complex64."""
    sides = real.value.made_by(tf.Sub), imag.value.made_by(tf.AddV2)
    terms = [term.made_by(tf.Mul) for side in sides if side for term in side.operands]
    parts = [factor.producer for term in terms if term for factor in term.operands]
    kinds = [tfl.Real, tfl.Real, tfl.Imag, tfl.Imag, tfl.Real, tfl.Imag, tfl.Imag, tfl.Real]  # ac - bd, and ad + bc.
    if list(map(type, parts)) != kinds or real.dtype is not dtypes.F32:
        return None
    wholes = [part.operands[0] for part in parts if part]
    return real.wrap(wholes[0]).op(tfl.Mul, real.wrap(wholes[1])) if wholes == wholes[:2] * 4 else None


@LAST.rule(signals.Complex)
def complex_from_parts(op: Op, real: Expr, imag: Expr) -> Expr:
    """Bitcasts stacked pairs of floats to complex numbers, because no builtin constructs them."""
    return stack([real.broadcast_with(imag), imag.broadcast_with(real)], -1).retyped(tfl.Bitcast, op.result.dtype)
