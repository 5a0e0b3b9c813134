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
    return fallbacks + _RULES + boxes.RULES


@_RULES.rule(*_I32_OPERANDS)
def same_op(op: Op, *operands: Expr) -> list[Expr] | None:
    base = type(op).__bases__[0]
    if op.dialect != "tf" or base not in _I32_OPERANDS:
        return None
    kind = op_in_dialect(base, "tfl")
    first, *rest = (x.cast(dtypes.I32) if i in _I32_OPERANDS[base] else x for i, x in enumerate(operands))
    if base is scattering.ScatterNd and first.rank == 1:
        first = first.expand(1)
    return first.results(kind, *rest, types=[result.type for result in op.results], **attrs_in_common(op, kind))


@_RULES.rule(scattering.UnsortedSegments)
def unsorted_segments(op: scattering.UnsortedSegments, data: Expr, ids: Expr, count: Expr) -> Expr | None:
    return data.op(_SEGMENTS[op.how], ids.saturated(), count.cast(dtypes.I32)) if op.dialect == "tf" else None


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


@_RULES.formula(tf.RightShift)
def right_shift(x: Expr, count: Expr) -> Expr | None:
    if x.dtype.bits == 64:
        return None
    return x.op(tfl.RightShift, count.cast(dtypes.I64).clip(0, x.dtype.bits - 1).cast(x.dtype))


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
def complex_from_parts(op: Op, real: Expr, imag: Expr) -> Expr:
    """Bitcasts stacked pairs of floats to complex numbers, because no builtin constructs them."""
    return stack([real.broadcast_with(imag), imag.broadcast_with(real)], -1).retyped(tfl.Bitcast, op.result.dtype)
