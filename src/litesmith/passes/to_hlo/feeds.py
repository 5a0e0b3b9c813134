"""Infeed and outfeed. TensorFlow runs them in the order of the program, and XLA only in that of their tokens."""

from __future__ import annotations

from litesmith.dialects import stablehlo as hlo
from litesmith.dialects.tf.feeds import InfeedDequeueTuple, OutfeedEnqueueTuple
from litesmith.ir import Block, Function, Module, Op, Outcome, Skip, Value
from litesmith.ir.types import OpaqueType
from litesmith.passes.canonicalize.control.calls import references
from litesmith.passes.canonicalize.control.regions import replace_op
from litesmith.passes.to_hlo.builder import RULES, HloLowering

_TOKEN = OpaqueType("!stablehlo.token")
_FEEDS = (InfeedDequeueTuple, OutfeedEnqueueTuple, hlo.Feed)


@RULES.on(InfeedDequeueTuple, OutfeedEnqueueTuple)
def lower_feed(op: Op, b: HloLowering) -> Outcome:
    if not all(value.type.is_static for value in (*op.operands, *op.results)):
        return Skip("a queue needs static shapes")
    if not _can_be_ordered(op):
        return Skip("the model also uses the queues in another branch, loop or function")
    kind = hlo.Infeed if isinstance(op, InfeedDequeueTuple) else hlo.Outfeed
    operands = [*op.operands, b.emit(hlo.CreateToken, type=_TOKEN)]
    return b.create(kind, operands, types=[*(result.type for result in op.results), _TOKEN]).results[:-1]


def _can_be_ordered(op: Op) -> bool:
    """Whether one chain of tokens in the op's block reaches every feed that runs in the same call."""
    module, function = op.enclosing(Module), op.enclosing(Function)
    if module is None or function is None:
        return False
    called = set(references(module))
    feeds = [
        each
        for f in module.functions
        for each in f.walk()
        if isinstance(each, _FEEDS) and (f is function or f.sym_name in called)
    ]
    return function.sym_name not in called and all(each.block is op.block for each in feeds)


def chain_tokens(module: Module) -> None:
    """Makes each feed that starts from a token of its own wait for the feed before it in its block."""
    latest: dict[Block | None, Value] = {}
    for op in [op for op in module.walk() if isinstance(op, hlo.Feed)]:
        fresh = op.operands[-1].made_only_for_this_by(hlo.CreateToken)
        if fresh is not None and op.block in latest:
            replace_op(fresh, [latest[op.block]])
        latest[op.block] = op.results[-1]
