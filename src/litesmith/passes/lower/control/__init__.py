"""The two steps of a conversion that deal with control flow, lists, state and run-time sizes.

Most models have none of these, so each step scans the module first, and imports its passes only if it has to.
"""

from __future__ import annotations

from litesmith.dialects import common
from litesmith.ir import Module, Op, define_pass
from litesmith.passes.canonicalize.shapes.share import share_dynamic_sizes
from litesmith.passes.canonicalize.simplify import simplify

_FUSED_CELLS = {"tf.BlockLSTM", "tf.BlockLSTMV2", "tf.LSTMBlockCell", "tf.GRUBlockCell"}


@define_pass("tf-simplify-control-flow")
def simplify_control_flow(module: Module, *, unroll: bool = False) -> None:
    """Simplifies loops, branches, variables and run-time sizes, and lowers lists. Inline and simplify first.

    It also takes TensorFlow's fused kernels apart, since the same scan finds them.
    """
    has_flow = has_sizes = has_fused = False
    for op in module.body.walk():
        has_flow = has_flow or op.name in _FUSED_CELLS or (op.dialect == "tf" and _is_control_flow_or_state(op))
        has_sizes = has_sizes or isinstance(op, common.ShapeOf)
        has_fused = has_fused or op.name.startswith("tf._Fused")
    if has_fused:
        from litesmith.passes.lower.unfuse import unfuse_kernels

        unfuse_kernels(module)
    if has_flow:
        from litesmith.passes.lower.control.pipeline import simplify_loops_and_state

        simplify_loops_and_state(module, unroll=unroll)
    elif has_sizes:
        share_dynamic_sizes(module)
        simplify(module)


@define_pass("tfl-legalize-control-flow-and-state")
def legalize_control_flow_and_state(module: Module) -> None:
    """Turns tf's loops, branches, variables and tables into tfl's, with one initializer for all signatures."""
    if any(function.is_initializer for function in module.functions) or any(
        op.dialect == "tf" and _is_control_flow_or_state(op) for op in module.walk()
    ):
        from litesmith.passes.lower.control import regions, resources

        resources.legalize_tables(module)
        resources.legalize_variables(module)
        resources.insert_call_once(module)
        regions.legalize_control_flow(module)


def _is_control_flow_or_state(op: Op) -> bool:
    return bool(op.regions) or (bool(op.results) and op.results[0].dtype.is_handle)
