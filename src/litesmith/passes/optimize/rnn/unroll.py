"""Unrolls loops whose trip count is known."""

from __future__ import annotations

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.control import WhileRegion
from litesmith.ir import Effect, Module, Op, Value, define_pass
from litesmith.ir.cloning import inline_block
from litesmith.passes.canonicalize.control.induction import trip_count
from litesmith.passes.canonicalize.control.regions import inner_first, replace_op

MOST_OPS = 200_000
"""A loop that would unroll to more stays a loop."""


def unroll_counted_loops(module: Module, *, most_turns: int = MOST_OPS) -> bool:
    """Replaces each loop with a constant trip count by copies of its body."""
    changed = False
    for loop in inner_first(module, WhileRegion):
        turns = trip_count(loop)
        if not isinstance(turns, int) or turns > most_turns or turns * sum(1 for _ in loop.body.walk()) > MOST_OPS:
            continue
        if all(op.effect is not Effect.WRITES for op in loop.condition):
            _unroll(loop, turns)
            changed = True
    return changed


unroll_loops = define_pass("tf-unroll-loops")(unroll_counted_loops)


def _unroll(loop: WhileRegion, turns: int) -> None:
    b = TfBuilder.before(loop)
    variables = loop.operands
    for turn in range(turns):
        first = len(b.made)
        variables = inline_block(b, loop.body, variables)
        if turn < turns - 1:  # Names are unique, so only the last iteration keeps them.
            for op in b.made[first:]:
                for result in op.results:
                    result.name = ""
    replace_op(loop, variables)
    _unpack_walked_sequences(b.made)


def _unpack_walked_sequences(ops: list[Op]) -> None:
    """Replaces gathers that between them read every row of a tensor by one unpack."""
    reads: dict[Value, list[tf.GatherV2]] = {}
    for op in ops:
        if not isinstance(op, tf.GatherV2) or not all(value.is_known for value in op.operands[1:]):
            continue
        if op.axis == 0 and op.indices.rank == 0 and op.operands[0].constant is None:
            reads.setdefault(op.operands[0], []).append(op)
    for sequence, gathers in reads.items():
        indices = [gather.indices.scalar_int for gather in gathers]
        count = len(set(indices))
        if count > 1 and (sequence.type.dims or ())[:1] == (count,) and set(indices) == set(range(count)):
            rows = TfBuilder.before(gathers[0]).unpack(sequence)
            for gather, index in zip(gathers, indices, strict=True):
                replace_op(gather, [rows[index]])
