"""Merges layers that run side by side, where that saves passes over their results."""

from __future__ import annotations

from litesmith.dialects import tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Outcome, Patterns, Skip, Value, dims
from litesmith.passes.matching import is_quantized, is_real_constant, plain

PARALLEL = Patterns(TflBuilder)

_LEAST_WIDENING = 2  # Then the inputs and their concatenation together take no more memory than one result.


def _pointwise_layer(value: Value) -> tfl.Conv2D | None:
    """The ungrouped 1x1 convolution of stride 1, with float constants, that makes `value`, if `value` has one use."""
    conv = plain(value, tfl.Conv2D) if value.has_one_use else None
    if conv is None or conv.bias is None or not (is_real_constant(conv.filter) and is_real_constant(conv.bias)):
        return None
    is_ungrouped = conv.x.shape[3] == conv.filter.shape[3]
    return conv if conv.is_pointwise and is_ungrouped and conv.filter.dtype is value.dtype else None


@PARALLEL.on(tfl.Add)
def merge_summed_convolutions(add: tfl.Arithmetic, b: TflBuilder) -> Outcome:
    """conv(x, v) + conv(y, w) -> conv(concat(x, y), concat(v, w)): a residual block with a projected shortcut"""
    if not all(value.made_by(tfl.Conv2D) for value in add.operands) or is_quantized(add):
        return None
    first, second = map(_pointwise_layer, add.operands)
    if first is None or second is None:
        return Skip("a term is not a linear 1x1 convolution of stride 1 with one use")
    if add.x.shape != add.y.shape:
        return Skip("a term is broadcast")
    inputs, outputs = dims.static(first.x.shape[3] + second.x.shape[3]), dims.static(add.x.shape[3])
    if _LEAST_WIDENING * inputs > outputs:
        return Skip("the inputs are too wide to be joined")
    assert first.bias and second.bias
    x, filter = b.concat([first.x, second.x], 3), b.concat([first.filter, second.filter], 3)
    return b.copy_of(first, x=x, filter=filter, bias=b.add(first.bias, second.bias), activation=add.activation)
