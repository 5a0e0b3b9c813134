"""The canonicalization patterns, which apply to the tf and tfl dialects alike, and the pass that runs them."""

from litesmith.ir import Module, define_pass, rewrite
from litesmith.passes.canonicalize.arithmetic import ARITHMETIC
from litesmith.passes.canonicalize.cse import merge_equal_ops
from litesmith.passes.canonicalize.identities import IDENTITIES
from litesmith.passes.canonicalize.movement import MOVEMENT

CANONICAL = IDENTITIES + MOVEMENT + ARITHMETIC


@define_pass("simplify")
def simplify(module: Module) -> None:
    """Alternates canonicalization and common subexpression elimination until neither changes anything."""
    rewrite(module, CANONICAL)
    while merge_equal_ops(module):
        rewrite(module, CANONICAL)
