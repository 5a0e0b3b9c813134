"""The passes that may add ops to save work."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, TypeAlias

from litesmith.ir import Module, Pass, Patterns, define_pass, rewrite
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.optimize.depthwise import depthwise_splits
from litesmith.passes.optimize.parallel import PARALLEL
from litesmith.passes.optimize.pricing import Pricing, Timer
from litesmith.passes.optimize.reordering import ATTENTION, AVERAGES, POOLING
from litesmith.passes.optimize.rounds import GENERAL
from litesmith.passes.optimize.scaling import SCALING
from litesmith.passes.optimize.slice_propagation import SLICE_PROPAGATION
from litesmith.passes.optimize.winograd import winograd_convolutions
from litesmith.targets import Target, find_target

Mode: TypeAlias = Literal["none", "fp16", "weights", "dynamic", "int8", "int16x8", "auto"]

# The modes of quantization that each kind of rewrite is allowed in. In the others it would add rounding error.
_TRANSFORMS_WEIGHTS = ("none",)  # Winograd's transform amplifies any error in the weights.
_REGROUPS_WEIGHTS = ("none", "fp16")  # Integer weights would lose their own scale for each output channel.
_AVERAGES_FIRST = ("none", "fp16", "weights")  # The mean would no longer average out the error of rounded inputs.
_SPLITS_DEPTHWISE = ("none", "fp16", "weights", "dynamic")  # Each partial sum would be rounded to integers.


def _speed_pass(name: str) -> Callable[[Callable[[Module, Pricing, Mode], None]], Pass]:
    """Defines a pass whose options are the target, and the mode in which the model will be quantized afterwards.

    With `from_tflite` it does nothing: such a model may have been shaped for some device, so it gains no ops.
    A `timer` measures what the target's costs would estimate.
    """

    def define(function: Callable[[Module, Pricing, Mode], None]) -> Pass:
        def run(
            module: Module,
            *,
            target: Target | str = "litert",
            mode: Mode = "none",
            from_tflite: bool = False,
            timer: Timer | None = None,
        ) -> None:
            if not from_tflite:
                function(module, Pricing(find_target(target), timer), mode)

        run.__doc__ = function.__doc__
        return Pass(name, run)

    return define


@_speed_pass("tfl-compute-only-what-is-read")
def propagate_slices(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Moves slices, strides and pooling up through the layers that feed them. Every target and mode gets this."""
    if rewrite(module, SLICE_PROPAGATION + POOLING, folding=False).fired:
        merge_equal_ops(module)
        rewrite(module, GENERAL)


@_speed_pass("tfl-reorder-products")
def reorder_products(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Applies a layer after the average or the few queries that read it, rather than to every row."""
    patterns = AVERAGES + ATTENTION if mode in _REGROUPS_WEIGHTS else AVERAGES
    if mode in _AVERAGES_FIRST and rewrite(module, pricing.if_profitable(patterns), folding=False).fired:
        rewrite(module, CANONICAL)


@_speed_pass("tfl-merge-parallel-layers")
def merge_parallel_layers(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Makes one layer of two whose results are added."""
    if mode in _REGROUPS_WEIGHTS:
        rewrite(module, pricing.if_profitable(PARALLEL), folding=False)


@_speed_pass("tfl-split-large-depthwise")
def split_depthwise(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Splits depthwise filters that are too large for the target's fast kernels."""
    if mode in _SPLITS_DEPTHWISE:
        rewrite(module, pricing.if_profitable(depthwise_splits(pricing.target)), folding=False)


@_speed_pass("tfl-scale-in-one-pass")
def scale_in_one_pass(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Makes one op of a scale and a shift for each channel."""
    if mode in _REGROUPS_WEIGHTS:
        rewrite(module, pricing.if_profitable(SCALING), folding=False)


@_speed_pass("tfl-winograd")
def winograd(module: Module, pricing: Pricing, mode: Mode) -> None:
    """Computes large convolutions with a third to two thirds fewer multiplications, if the weights may grow."""
    if mode in _TRANSFORMS_WEIGHTS and (patterns := winograd_convolutions(module, pricing)):
        rewrite(module, pricing.if_profitable(patterns), folding=False)


PASSES = (propagate_slices, reorder_products, merge_parallel_layers, split_depthwise, scale_in_one_pass, winograd)


@define_pass("tfl-speed-up-loops")
def speed_up_loops(
    module: Module, *, target: Target | str = "litert", fuse_lstm: bool = True, keep_lstms: bool = False
) -> None:
    """Gives loops the forms that the target runs fastest. Run it last, because folding would undo a part of it."""
    if any(op.name == "tfl.while" for op in module.walk()):
        from litesmith.passes.optimize.rnn.chunks import chunk_loop_outputs
        from litesmith.passes.optimize.rnn.lstm import fuse_lstms

        tuning = find_target(target).tuning
        if fuse_lstm:
            fuse_lstms(module, most_units=tuning.fused_lstm_units)
        chunk_loop_outputs(module, least_elements=tuning.chunked_output, keep_lstms=keep_lstms)
        rewrite(module, Patterns(), folding=False)
