"""Prepares a float graph for calibration: widens stored weights, and replaces ops that have no integer kernel."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl.quantization import Dequantize, dequantize
from litesmith.dialects.tfl.recurrent import Lstm
from litesmith.ir import Dense, Module, Outcome, Patterns, Skip, dtypes, rewrite
from litesmith.passes.legalize.forms import arithmetic
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.matching import absorbable
from litesmith.quantize.lite.graph import is_constant, is_real
from litesmith.targets import Target
from litesmith.targets.quantized import weight_axes

WIDEN = Patterns(tfl.TflBuilder)
"""Undoes the smaller storage that a `.tflite` input may have, so that its ops can be quantized anew."""

INTEGER_FORMS = arithmetic.FORMS.only(
    arithmetic.square_by_product,
    arithmetic.square_the_difference,  # The kernel has no 16-bit form, and XNNPACK has no 8-bit one.
    arithmetic.negate_by_product,
    arithmetic.add_in_turn,
)
"""The legalizer's forms for the ops that have no usable integer kernel."""


@WIDEN.on(Dequantize)
def widen_halves(op: Dequantize, b: tfl.TflBuilder) -> Outcome:
    half = op.x.constant
    if half is None or half.is_elided or half.dtype is not dtypes.F16:
        return None
    return b.constant(Dense.deferred(dtypes.F32, half.shape, half.array, cost=half.cost + 1))


@WIDEN.on(tfl.Affine, tfl.BatchMatMul)
def separate_hybrid_weights(op: tfl.Affine | common.BatchMatMul, b: tfl.TflBuilder) -> Outcome:
    weights = op.operands[1]
    if not (is_real(op.x) and weight_axes(op) and weights.type.quant and weights.is_known):
        return None
    has_blocks = weights.type.quant.block_size is not None
    real = b.constant(weights.type.quant.dequantize(weights.array)) if has_blocks else dequantize(b, weights)
    attrs = {name: value for name, value in op.attrs.items() if name != "asymmetric_quantize_inputs"}
    return b.rebuild(op, [op.operands[0], real, *op.operands[2:]], attrs)


@WIDEN.on(Lstm)
def widen_lstm_weights(op: Lstm, b: tfl.TflBuilder) -> Outcome:
    """A hybrid LSTM -> a float one. Old files hold signed weights under the type uint8, and stay as they are."""
    stored = {v: v.type.quant for v in op.operands if v.type.quant and v.dtype is dtypes.I8 and v.is_known}
    if not (is_real(op.x) and stored):
        return None
    operands = [b.constant(stored[v].dequantize(v.array)) if v in stored else v for v in op.operands]
    return b.rebuild(op, operands, {k: v for k, v in op.attrs.items() if k != "asymmetric_quantize_inputs"})


@INTEGER_FORMS.of(tfl.Div)
def multiply_by_reciprocal(op: tfl.Arithmetic, b: tfl.TflBuilder) -> Outcome:
    """x / y -> x * (1 / y). The integer DIV fails if a divisor rounds to zero, and a table of reciprocals does not."""
    if is_constant(op.x) and op.x.type.size == 1:
        return Skip("it becomes a lookup table as it is")
    root = absorbable(op.y, tfl.Sqrt)
    return b.op(tfl.Mul, op.x, b.rsqrt(root.x) if root else b.div(1, op.y), **op.attrs)


def prepare(module: Module, target: Target, *, for_integers: bool) -> None:
    rewrite(module, WIDEN)
    if for_integers:
        legalize(module, target, INTEGER_FORMS, selects=lambda op: bool(op.operands) and is_real(op.operands[0]))
