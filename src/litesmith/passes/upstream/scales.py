"""Folds a constant factor into the convolution before it."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Outcome, Patterns, Skip, define_pass, rewrite
from litesmith.passes.matching import is_real_constant, varies_only_on, with_constant

SCALES = Patterns(TfBuilder)


@define_pass("tf-optimize")
def optimize_tf(module: Module) -> None:
    """Folds a multiplication by a constant into the filter of the Conv2D before it."""
    rewrite(module, SCALES, folding=False)


@SCALES.on(tf.Mul)
def fold_scale_into_filter(op: common.Binary, b: TfBuilder) -> Outcome:
    """conv(x, w) * c -> conv(x, w * c)"""
    for product, scale in with_constant(op):
        conv = product.made_by(tf.Conv2D)
        if conv is None:
            continue
        if not product.has_one_use:
            return Skip("the unscaled result is needed too")
        if not (is_real_constant(conv.filter) and is_real_constant(scale)):
            return Skip("the filter is not a float constant")
        if not varies_only_on(scale, conv.channel_axis, 4) or scale.type.size not in (1, conv.filter.shape[-1]):
            return Skip("the factor is neither one value nor one for each output channel")
        filter = b.mul(conv.filter, b.reshape(scale, [-1]))
        if not np.isfinite(filter.array).all():
            return Skip("the scaled filter would not be finite")
        return b.copy_of(conv, filter=filter)
    return None
