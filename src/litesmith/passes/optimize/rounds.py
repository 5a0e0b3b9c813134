"""The order in which the tfl rewrites run."""

from __future__ import annotations

from collections.abc import Callable

from litesmith.ir import Module, Pass, Patterns, define_pass, rewrite
from litesmith.passes.canonicalize.simplify import CANONICAL, merge_equal_ops
from litesmith.passes.optimize import fusion
from litesmith.passes.optimize.activations import ACTIVATIONS, GELU, recognise_gelu, recognise_hard_swish
from litesmith.passes.optimize.broadcasts import BROADCASTS
from litesmith.passes.optimize.constants import CONSTANTS, broadcast_implicitly, shrink_uniform_constant
from litesmith.passes.optimize.dense import DENSE
from litesmith.passes.optimize.depthwise import depthwise_splits
from litesmith.passes.optimize.normalizations import NORMALIZATIONS
from litesmith.passes.optimize.parallel import PARALLEL
from litesmith.passes.optimize.profitability import (
    REGROUPS_WEIGHTS,
    SPLITS_A_SUM,
    TRANSFORMS_WEIGHTS,
    Deployment,
    Quantization,
)
from litesmith.passes.optimize.regrouping import REGROUPING
from litesmith.passes.optimize.reordering import ATTENTION, AVERAGES, RESIDUAL_AVERAGES
from litesmith.passes.optimize.reshapes import RESHAPES
from litesmith.passes.optimize.rounded_weights import ROUNDED_WEIGHTS
from litesmith.passes.optimize.selects import SELECTS
from litesmith.passes.optimize.slice_propagation import SLICE_PROPAGATION
from litesmith.passes.optimize.transposes import relayout
from litesmith.passes.optimize.winograd import winograd_convolutions
from litesmith.targets import Target, find_target

RECOGNITION = CANONICAL + GELU + ACTIVATIONS + NORMALIZATIONS + DENSE + CONSTANTS + SELECTS
GENERAL = (
    RECOGNITION.without(recognise_gelu, recognise_hard_swish)
    + fusion.FUSIONS
    + ROUNDED_WEIGHTS
    + BROADCASTS
    + RESHAPES
    + REGROUPING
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

    It always canonicalizes, and never rewrites across a quantize op, whatever upstream's two options for those say.
    With `rounding`, it keeps out of the weights what would not survive their quantization.
    """
    push_transposes(module)
    rewrite(module, RECOGNITION)  # Before fusion, which would hide a part of a formula inside a layer.
    rewrite(module, GENERAL)
    merge_equal_ops(module)
    push_transposes(module)
    inputs = fusion.input_fusions(rounding)
    rewrite(
        module, GENERAL + (inputs.without(fusion.fold_input_scale_into_weights) if disable_fuse_mul_and_fc else inputs)
    )
    while merge_equal_ops(module):
        rewrite(module, GENERAL)


@define_pass("tfl-push-transpose-through-ewise")
def push_transposes(module: Module) -> None:
    """Gives ops that work in any layout the one that needs the fewest transposes."""
    for _ in range(_MOST_LAYOUT_ROUNDS):
        if not relayout(module):
            break
        rewrite(module, CANONICAL)


def _speed_pass(name: str) -> Callable[[Callable[[Module, Deployment], None]], Pass]:
    """Defines a pass that may add ops to save work. Its options are the target and the mode of `--quantize`.

    With `from_tflite` it does nothing: such a model may have been shaped for some device, so it gains no ops.
    """

    def define(function: Callable[[Module, Deployment], None]) -> Pass:
        def run(
            module: Module,
            *,
            target: Target | str = "litert",
            quantize: Quantization = "none",
            from_tflite: bool = False,
        ) -> None:
            if not from_tflite:
                function(module, Deployment(find_target(target), quantize))

        run.__doc__ = function.__doc__
        return Pass(name, run)

    return define


@_speed_pass("tfl-compute-only-what-is-read")
def propagate_slices(module: Module, deployment: Deployment) -> None:
    """Moves slices, strides and averages up through the layers that feed them."""
    # A slice only takes work away, whatever the target.
    if rewrite(module, SLICE_PROPAGATION + deployment.profitable(AVERAGES), folding=False).fired:
        merge_equal_ops(module)
        rewrite(module, GENERAL)


@_speed_pass("tfl-reorder-products")
def reorder_products(module: Module, deployment: Deployment) -> None:
    """Applies a layer after the average or the few queries that read it, rather than to every row."""
    patterns = (
        deployment.profitable(AVERAGES)
        + deployment.profitable(RESIDUAL_AVERAGES, SPLITS_A_SUM)
        + deployment.profitable(ATTENTION, REGROUPS_WEIGHTS)
    )
    if rewrite(module, patterns, folding=False).fired:
        rewrite(module, CANONICAL)


@_speed_pass("tfl-merge-parallel-layers")
def merge_parallel_layers(module: Module, deployment: Deployment) -> None:
    """Makes one layer of two whose results are added."""
    rewrite(module, deployment.profitable(PARALLEL, REGROUPS_WEIGHTS), folding=False)


@_speed_pass("tfl-split-large-depthwise")
def split_depthwise(module: Module, deployment: Deployment) -> None:
    """Splits depthwise filters that are too large for the target's fast kernels."""
    rewrite(module, deployment.profitable(depthwise_splits(deployment.target), SPLITS_A_SUM), folding=False)


@_speed_pass("tfl-winograd")
def winograd(module: Module, deployment: Deployment) -> None:
    """Computes large 3x3 convolutions with a third to a half fewer multiplications, if the weights may grow."""
    if patterns := winograd_convolutions(module, deployment.target.tuning.weight_growth):
        rewrite(module, deployment.profitable(patterns, TRANSFORMS_WEIGHTS), folding=False)


@define_pass("tfl-speed-up-loops")
def speed_up_loops(module: Module, *, target: Target | str = "litert", fuse_lstm: bool = True) -> None:
    """Gives loops the forms that the target runs fastest. Run it last, because folding would undo a part of it."""
    if any(op.name == "tfl.while" for op in module.walk()):
        from litesmith.passes.optimize.rnn.chunks import chunk_loop_outputs
        from litesmith.passes.optimize.rnn.lstm import fuse_lstms

        tuning = find_target(target).tuning
        if fuse_lstm:
            fuse_lstms(module, most_units=tuning.fused_lstm_units)
        chunk_loop_outputs(module, least_elements=tuning.chunked_loop_output)
        rewrite(module, Patterns(), folding=False)


@define_pass("tfl-optimize-batch-matmul")
def optimize_matmuls(module: Module) -> None:
    """Turns products with weights into fully connected ops, and absorbs transposes into the others."""
    rewrite(module, CANONICAL + DENSE + REGROUPING)


@define_pass("tfl-optimize-broadcast-like")
def optimize_broadcasts(module: Module, *, unsafe_fuse_dynamic_shaped_broadcast: bool = False) -> None:
    """Leaves broadcasting to the elementwise ops that do it anyway.

    Whatever upstream's option says, a dynamic broadcast goes if, and only if, the result provably keeps its shape.
    """
    rewrite(module, CANONICAL + CONSTANTS.only(broadcast_implicitly, shrink_uniform_constant) + BROADCASTS)
