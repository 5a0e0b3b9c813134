"""Upstream's target-aware conversion: which ops it assumes that a GPU and NNAPI run, and the forms it gives them."""

from __future__ import annotations

from litesmith.ir import Module, Op, define_pass, rewrite
from litesmith.passes.canonicalize.simplify import CANONICAL
from litesmith.passes.legalize.adapters import ADAPTERS
from litesmith.passes.legalize.forms import FORMS, accelerators, arithmetic, axes, layers, movement, ranks
from litesmith.passes.legalize.legalizer import legalize
from litesmith.passes.legalize.stages import fit_kernels, substitute_ops
from litesmith.passes.optimize.broadcasts import BROADCASTS
from litesmith.passes.partition.costs import TargetCosts, priced_count
from litesmith.passes.partition.marks import CPU, FLOAT, converts, inference_type, runs
from litesmith.targets import Target, find_target
from litesmith.targets.operands import highest_rank

_FOR_BOTH = FORMS.only(movement.pack_by_concatenation) + FORMS.only(arithmetic.square_the_difference)
PREFERRED_FORMS = {
    "GPU": _FOR_BOTH
    + FORMS.only(
        movement.split_by_slices,
        arithmetic.add_the_negative,
        layers.add_a_zero_bias,
        axes.slice_in_four_axes,
        axes.concatenation_in_four_axes,
        accelerators.fully_connected_as_convolution,
    ),
    "NNAPI": _FOR_BOTH + FORMS.only(accelerators.spatial_mean_as_pooling, accelerators.requantize_after_mean),
}


class UpstreamCosts(TargetCosts):
    """Upstream's cost model. Its GPU takes a short list of float ops, and its NNAPI takes every op."""

    targets = TargetCosts.targets | {"GPU": "tac-gpu"}

    def supports(self, device: str, op: Op) -> bool:
        if device == "GPU" and op.dialect == "tfl" and not converts(op):
            is_float = not any(value.type.quant for value in op.operands) and inference_type(op) == FLOAT
            return is_float and op.name in self.target(device).costs
        return super().supports(CPU if device == "NNAPI" else device, op)

    def adapt(self, root: Op, device: str) -> None:
        if device in PREFERRED_FORMS:
            rewrite(root, PREFERRED_FORMS[device].as_patterns(find_target()))


@define_pass("tfl-device-transform-gpu")
def transform_for_gpu(module: Module) -> None:
    """Rewrites ops into the forms that a GPU takes."""
    UpstreamCosts().adapt(module, "GPU")


@define_pass("tfl-device-transform-nnapi")
def transform_for_nnapi(module: Module) -> None:
    """Rewrites ops into the forms that NNAPI takes."""
    UpstreamCosts().adapt(module, "NNAPI")


@define_pass("tfl-gpu-compatibility")
def legalize_for_gpu(module: Module) -> None:
    """Replaces each op that the GPU delegate rejects by ops that it takes, as `--target gpu` does."""
    rewrite(module, BROADCASTS)
    for step in (fit_kernels, substitute_ops):
        step(module, target="gpu", from_tflite=True)


@define_pass("tfl-rank-reduction")
def reduce_ranks(module: Module, *, target: Target | str = "gpu") -> None:
    """Merges the axes of each op that has more of them than the target takes, which for a GPU is four."""
    limited = find_target()._replace(rank=find_target(target).rank)
    rewrite(module, CANONICAL)
    legalize(
        module, limited, ranks.FORMS, selects=lambda op: highest_rank(op) > limited.rank, cleanup=CANONICAL + ADAPTERS
    )


@define_pass("tfl-get-arithmetic-count")
def count_arithmetic(module: Module) -> None:
    """Gives each op the attribute `_arithmetic_count`, in which a multiply-add is 2; -1 if it is dynamic."""
    for op in filter(runs, module.walk()):
        if op.dialect == "tfl" and not op.regions:
            count = 0 if op.moves_data else priced_count(op)
            op.attrs["_arithmetic_count"] = -1 if count is None else count
