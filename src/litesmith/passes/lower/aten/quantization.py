"""PT2E's dynamic quantization. Static quantization needs no rules here: its ops are ONNX's."""

from __future__ import annotations

from litesmith.dialects import aten
from litesmith.dialects.aten.quantization import ChooseQparams, Dequantize, Quantize
from litesmith.dialects.common import Cast
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, Value, dtypes
from litesmith.passes.expression import Expr, Formulas

HYBRID = Patterns(TfBuilder)
RULES = Formulas(TfBuilder)


@HYBRID.on(aten.Linear, aten.Convolution)
def leave_rounding_to_the_kernel(op: Op, b: TfBuilder) -> Outcome:
    """layer(dequantize(quantize(x, choose_qparams(x))), dequantize(w)) -> layer(x, dequantize(w)), a hybrid kernel"""
    x, weights, *bias = op.operands
    restored = x.made_by(Dequantize)
    rounded = restored.x.made_by(Quantize) if restored else None
    chosen = _uncast(rounded.scale).made_by(ChooseQparams) if rounded else None
    if restored is None or rounded is None or chosen is None:
        return None
    if chosen.x is not rounded.x or any(
        list(map(_uncast, q.operands[1:])) != chosen.results for q in (rounded, restored)
    ):
        return Skip("the input is not rounded over its own range")
    stored = weights.made_by(Dequantize)
    if stored is None or stored.x.constant is None:
        return Skip("the weights are not quantized")
    return b.rebuild(op, [rounded.x, b.copy_of(stored, dynamic=True), *bias])


def _uncast(value: Value) -> Value:
    while cast := value.made_by(Cast):
        value = cast.x
    return value


@RULES.rule(ChooseQparams)
def choose_qparams(op: ChooseQparams, x: Expr) -> list[Expr]:
    row = x.reshape(-1).cast(dtypes.F32)
    low, high = row.min(0, True).at_most(0), row.max(0, True).at_least(0)
    scale = ((high - low) / (op.quant_max - op.quant_min)).at_least(op.eps)
    return [scale, (op.quant_min - (low / scale).round()).clip(op.quant_min, op.quant_max).cast(dtypes.I32)]
