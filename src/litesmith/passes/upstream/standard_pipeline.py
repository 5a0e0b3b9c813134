"""The clean-up that upstream runs on a graph that was just imported."""

from __future__ import annotations

from litesmith.dialects.other.executor import V1ControlFlow
from litesmith.ir import Module, define_pass, rewrite
from litesmith.passes.canonicalize.control.calls import inline, remove_unused_functions
from litesmith.passes.canonicalize.cse import cse
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.upstream.executor import TRIVIAL_GRAPHS, coarsen_islands, prune_graphs
from litesmith.passes.upstream.scales import optimize_tf
from litesmith.passes.upstream.shape_inference import infer_shapes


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
