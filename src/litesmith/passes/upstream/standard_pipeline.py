"""The clean-up that upstream runs on a graph that was just imported, and the two steps that only it has."""

from __future__ import annotations

import numpy as np

from litesmith.dialects import common, tf
from litesmith.dialects.other.executor import V1ControlFlow
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Module, Outcome, Patterns, Skip, define_pass, rewrite
from litesmith.passes.canonicalize.control.calls import inline, remove_unused_functions
from litesmith.passes.canonicalize.cse import cse
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.matching import is_real_constant, varies_only_on, with_constant
from litesmith.passes.upstream.executor import TRIVIAL_GRAPHS, coarsen_islands, prune_graphs
from litesmith.passes.upstream.shape_inference import infer_shapes

SCALES = Patterns(TfBuilder)


@define_pass("tf-standard-pipeline")
def standard_pipeline(module: Module, *, enable_inliner: bool = False) -> None:
    """Prunes and coarsens graphs, infers shapes, canonicalizes, optimizes and merges equal ops."""
    prune_graphs(module)
    coarsen_islands(module)
    if any(isinstance(op, V1ControlFlow) for op in module.walk()):
        infer_shapes(module)
        return  # Folding an op to a constant would move it out of its branch or loop frame.
    canonicalize(module)
    infer_shapes(module)
    if enable_inliner:
        inline(module)
    remove_unused_functions(module)
    rewrite(module, CANONICAL)
    optimize_tf(module)
    cse(module)


@define_pass("canonicalize")
def canonicalize(module: Module) -> None:
    """Folds constants, and removes dead ops and ops that change nothing."""
    rewrite(module, CANONICAL + TRIVIAL_GRAPHS)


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
