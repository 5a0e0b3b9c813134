"""The order in which loops, lists and state are simplified."""

from __future__ import annotations

from litesmith.ir import Module, rewrite
from litesmith.ir.inference import infer_block
from litesmith.passes.canonicalize.control.loop_bounds import LOOP_BOUNDS
from litesmith.passes.canonicalize.control.region_cleanup import simplify_regions
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.shapes.share import share_dynamic_sizes
from litesmith.passes.canonicalize.simplify import CANONICAL, simplify
from litesmith.passes.canonicalize.state.accesses import decompose_resource_ops, forward_accesses
from litesmith.passes.canonicalize.state.freeze import freeze_variables
from litesmith.passes.canonicalize.state.settled import freeze_settled_variables
from litesmith.passes.lower.control.optimizers import OPTIMIZERS
from litesmith.passes.lower.control.optionals import unwrap_optionals
from litesmith.passes.lower.control.rnn_cells import CELLS
from litesmith.passes.lower.lists.arrays import arrays_to_lists
from litesmith.passes.lower.lists.lower import lower_lists
from litesmith.passes.lower.lists.shortcuts import SHORTCUTS
from litesmith.passes.optimize.rnn.hoist import HOISTS
from litesmith.passes.optimize.rnn.unroll import unroll_counted_loops

_RULES = CANONICAL + LOOP_BOUNDS + SHORTCUTS


def simplify_loops_and_state(module: Module, *, unroll: bool) -> None:
    rewrite(module, CELLS)
    simplify_to_fixed_point(module)
    freeze_variables(module)  # The only write may have been in a branch that is never taken.
    decompose_resource_ops(module)
    rewrite(module, OPTIMIZERS, folding=False)
    arrays_to_lists(module)
    unwrap_optionals(module)
    simplify_to_fixed_point(module)
    if freeze_settled_variables(module):
        simplify_to_fixed_point(module)
    _unroll(module, most_turns=1)
    if rewrite(module, HOISTS).fired:
        simplify_to_fixed_point(module)
    if unroll:  # Before the lists are lowered: with constant indices most of them need no storage.
        _unroll(module)
    lower_lists(module)
    forward_accesses(module)
    simplify_to_fixed_point(module)
    share_dynamic_sizes(module)
    simplify(module)
    simplify_to_fixed_point(module)


def simplify_to_fixed_point(module: Module) -> None:
    """Simplifies ops and regions alternately, to a fixed point."""
    while True:
        infer_block(module.body)
        rewrite(module, _RULES)
        if not (merge_equal_ops(module) | simplify_regions(module)):
            return


def _unroll(module: Module, **limits: int) -> None:
    """Unrolls loops repeatedly, as an inner loop's trip count may become constant once the outer one is unrolled."""
    while unroll_counted_loops(module, **limits):
        simplify_to_fixed_point(module)
