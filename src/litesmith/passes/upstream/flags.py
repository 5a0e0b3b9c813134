"""Steps that a conversion runs inside larger passes, and that upstream exposes as passes of their own."""

from __future__ import annotations

from litesmith.dialects.common.control import Loop
from litesmith.dialects.tf import variables, xla
from litesmith.ir import Module, define_pass, rewrite
from litesmith.ir.inference import infer_block
from litesmith.passes.canonicalize.control.calls import inline
from litesmith.passes.canonicalize.control.functional import functional_to_regions
from litesmith.passes.canonicalize.control.region_cleanup import hoist_invariants, reduce_variables
from litesmith.passes.canonicalize.control.regions import forward_invariants, inner_first
from litesmith.passes.lower.dilation import DILATION
from litesmith.passes.lower.hlo import legalize_hlo
from litesmith.passes.lower.lists.lower import lower_lists
from litesmith.passes.lower.tf_to_tfl import legalize_tf


@define_pass("tfl-legalize-hlo", "tfl-legalize-chlo")
def legalize_hlo_to_tfl(module: Module) -> None:
    """Lowers StableHLO, MHLO and CHLO to tfl ops, by way of tf ops."""
    legalize_hlo(module)
    legalize_tf(module)


@define_pass("tf-xla-call-module-deserialization")
def deserialize_xla_calls(module: Module) -> None:
    """Moves the functions in each XlaCallModule's bytecode into the module."""
    xla.deserialize_calls(module)


@define_pass("tfl-reduce-while")
def reduce_loops(module: Module) -> None:
    """Removes the loop variables that never change, that equal another, or that nothing needs."""
    for loop in inner_first(module, Loop):
        reduce_variables(loop)


@define_pass("tf-hoist-loop-invariant", "loop-invariant-code-motion")
def hoist_loop_invariants(module: Module) -> None:
    """Hoists loop-invariant ops out of loops."""
    for loop in inner_first(module, Loop):
        forward_invariants(loop)
        hoist_invariants(loop)


@define_pass("tfl-identify-dilated-conv")
def identify_dilated_convolutions(module: Module) -> None:
    """Makes one dilated convolution of one between SpaceToBatchND and BatchToSpaceND."""
    rewrite(module, DILATION)


@define_pass("tfl-lower-static-tensor-list", "tf-tensor-list-ops-decomposition", "tf-tensor-array-ops-decomposition")
def lower_tensor_lists(
    module: Module,
    *,
    allow_tensorlist_pass_through: bool = True,
    default_to_single_batch: bool = False,
    enable_dynamic_update_slice: bool = True,
) -> None:
    """Lowers TensorLists and TensorArrays to tensors, whether or not their sizes are static. It inlines first.

    The options are accepted for compatibility and ignored: a list that cannot be lowered stays, and no size is guessed.
    """
    functional_to_regions(module)
    inline(module)
    infer_block(module.body)
    lower_lists(module)


@define_pass("tf-readonly-references-to-resources")
def references_to_resources(module: Module) -> None:
    """Rewrites TensorFlow 1's reference variables as resource variables."""
    variables.references_to_resources(module)
