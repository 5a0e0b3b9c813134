"""Lowers the less common tf ops, to simpler tf ops or to a builtin of their own."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.ir import Declared, Module, Op, define_pass, rewrite
from litesmith.passes.lower import REFUSAL
from litesmith.targets import Target, find_target

_EVERYDAY = frozenset(kind for kind in vars(tf).values() if isinstance(kind, type)) - {tf.Erf, tf.Erfc}


@define_pass("tfl-decompose-tf")
def decompose(module: Module, *, target: Target | str = "litert") -> None:
    """Lowers the rarer tf ops, and all arithmetic on complex numbers, to what builtin ops can compute."""
    if not any(map(_may_need_it, module.walk())):
        return  # Most models end here, without having loaded the rules.
    from litesmith.passes.lower.decompose import builtins, rules

    rewrite(module, rules.DECOMPOSITIONS)
    # The builtins come second, because decompositions create some of their ops and match through others.
    done = rewrite(module, rules.DECOMPOSITIONS + builtins.patterns_for(find_target(target)))
    rewrite(module, builtins.LAST)
    for op, reason in done.skipped.items():
        if op.block is not None and _may_need_it(op):
            op.attrs[REFUSAL] = reason


def _may_need_it(op: Op) -> bool:
    if op.dialect != "tf" or isinstance(op, Declared) or op.regions:
        return False
    kinds = {value.dtype.kind for value in (*op.operands[:1], *op.results[:1])}
    return "complex" in kinds or not (type(op) in _EVERYDAY or kinds & {"resource", "variant"})
