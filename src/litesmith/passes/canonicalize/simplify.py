"""Rewrites that only ever make a graph simpler, in the tf dialect and in tfl alike."""

from litesmith.ir import Module, define_pass, rewrite
from litesmith.passes.canonicalize.arithmetic import ARITHMETIC
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.identities import IDENTITIES
from litesmith.passes.canonicalize.movement import MOVEMENT

__all__ = ["CANONICAL", "merge_equal_ops", "simplify"]

CANONICAL = IDENTITIES + MOVEMENT + ARITHMETIC


@define_pass("simplify")
def simplify(module: Module) -> None:
    """Canonicalizes and merges equal ops, until neither finds more."""
    rewrite(module, CANONICAL)
    while merge_equal_ops(module):
        rewrite(module, CANONICAL)
