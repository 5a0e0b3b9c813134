"""The passes that simplify and fuse tfl ops, and the order of their rewrites."""

from __future__ import annotations

from litesmith.ir import Module, define_pass, rewrite
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.optimize import fusion
from litesmith.passes.optimize.activations import ACTIVATIONS, GELU, recognise_gelu, recognise_hard_swish
from litesmith.passes.optimize.broadcasts import BROADCASTS
from litesmith.passes.optimize.constants import CONSTANTS, broadcast_implicitly, shrink_uniform_constant
from litesmith.passes.optimize.dense import DENSE
from litesmith.passes.optimize.normalizations import NORMALIZATIONS
from litesmith.passes.optimize.regrouping import REGROUPING
from litesmith.passes.optimize.reshapes import RESHAPES
from litesmith.passes.optimize.rounded_weights import ROUNDED_WEIGHTS
from litesmith.passes.optimize.selects import SELECTS
from litesmith.passes.optimize.transposes import relayout
from litesmith.passes.optimize.upsampling import UPSAMPLING

RECOGNITION = CANONICAL + GELU + ACTIVATIONS + NORMALIZATIONS + DENSE + CONSTANTS + SELECTS
GENERAL = (
    RECOGNITION.without(recognise_gelu, recognise_hard_swish)
    + fusion.FUSIONS
    + ROUNDED_WEIGHTS
    + BROADCASTS
    + RESHAPES
    + REGROUPING
    + UPSAMPLING
)

_MOST_LAYOUT_ROUNDS = 4


@define_pass("tfl-optimize")
def optimize(
    module: Module,
    *,
    enable_canonicalization: bool = True,
    disable_fuse_mul_and_fc: bool = False,
    enable_strict_qdq_mode: bool = False,
    rounding: fusion.Rounding = "none",
) -> None:
    """Recognises activations and norms, removes transposes and reshapes, and fuses layers.

    Two of upstream's options are ignored: it always canonicalizes, and never rewrites across a quantize op.
    `rounding` says whether the weights will be quantized, which rules out some folds into them.
    """
    push_transposes(module)
    rewrite(module, RECOGNITION)  # Before fusion, which would hide a part of a formula inside a layer.
    rewrite(module, GENERAL)
    merge_equal_ops(module)
    push_transposes(module)
    inputs = fusion.input_fusions(rounding)
    inputs = inputs.without(fusion.fold_input_scale_into_weights) if disable_fuse_mul_and_fc else inputs
    rewrite(module, GENERAL + inputs)
    rewrite(module, inputs)  # A scale that several layers share is theirs alone only once the last has taken its shift.
    while merge_equal_ops(module):
        rewrite(module, GENERAL)


@define_pass("tfl-push-transpose-through-ewise")
def push_transposes(module: Module) -> None:
    """Gives ops that work in any layout the one that needs the fewest transposes."""
    for _ in range(_MOST_LAYOUT_ROUNDS):
        if not relayout(module):
            break
        rewrite(module, CANONICAL)


@define_pass("tfl-optimize-batch-matmul")
def optimize_matmuls(module: Module) -> None:
    """Turns products with weights into fully connected ops, and absorbs transposes into the others."""
    rewrite(module, CANONICAL + DENSE + REGROUPING)


@define_pass("tfl-optimize-broadcast-like")
def optimize_broadcasts(module: Module, *, unsafe_fuse_dynamic_shaped_broadcast: bool = False) -> None:
    """Leaves broadcasting to the elementwise ops that do it anyway.

    Upstream's option is ignored: a dynamic broadcast is removed exactly when the result provably keeps its shape.
    """
    rewrite(module, CANONICAL + CONSTANTS.only(broadcast_implicitly, shrink_uniform_constant) + BROADCASTS)
