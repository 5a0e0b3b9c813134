"""Finds which kinds of op produce each output. The guard chooses its measures by that."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from litesmith.dialects import common
from litesmith.dialects.common.boxes import BoxSelection
from litesmith.dialects.common.searching import TopK
from litesmith.ir import Function, Op, Value


class Origin(NamedTuple):
    has_scores: bool  # A sigmoid or a softmax follows the last weights.
    is_joined: bool  # A concatenation follows the last weights.
    follows_nms: bool  # It is computed from the result of a non-maximum suppression.
    is_ranking: bool  # It holds the indices of the greatest elements.
    is_rounded: bool  # It holds real numbers that were cast to integers, such as pixels.
    is_vocabulary: bool  # A dense layer gives it a column for each row of an embedding table.


def origins_of(function: Function) -> dict[str, Origin]:
    after_nms: set[Value] = set()
    for op in function.body:
        if any(isinstance(each, BoxSelection) for each in (op, *op.walk())) or not after_nms.isdisjoint(op.operands):
            after_nms.update(op.results)
    vocabularies = {table.type.static_shape[0] for op in function.walk() if _looks_up(op) for table in _matrices(op)}
    origins = {}
    for name, value in zip(function.output_names, function.body.results, strict=True):
        head, last = list(_ops_after_weights(value)), _last_mixing_op(value)
        width = (value.type.sizes or (0,))[-1]
        is_dense = last is not None and not _looks_up(last) and bool(_matrices(last))
        origins[name] = Origin(
            has_scores=any(isinstance(op, (common.Sigmoid, common.Softmax)) for op in head),
            is_joined=any(isinstance(op, common.Concat) for op in head),
            follows_nms=value in after_nms,
            is_ranking=isinstance(last, TopK) and value.dtype.is_integer,
            is_rounded=_is_rounded(value),
            is_vocabulary=is_dense and width in vocabularies,
        )
    return origins


def _looks_up(op: Op) -> bool:
    return isinstance(op, common.Gather) or op.source_name == "embedding_lookup"


def _matrices(op: Op) -> list[Value]:
    return [value for value in op.operands if value.constant is not None and value.rank == 2]


def _has_weights(op: Op) -> bool:
    is_plain = op.is_elementwise or op.moves_data or isinstance(op, common.Joining)
    return not is_plain and any(
        value.constant is not None and value.dtype.kind == "float" and value.rank >= 2 for value in op.operands
    )


def _ops_after_weights(value: Value) -> Iterator[Op]:
    pending, seen = [value], set[Op]()
    while pending:
        op = pending.pop().producer
        if op is not None and op not in seen and not _has_weights(op):
            seen.add(op)
            yield op
            pending += op.operands


def _steps_back(value: Value) -> Iterator[Op]:
    """The ops before a value, up to and including the first that does more than map or move one tensor's elements."""
    while (op := value.producer) is not None:
        yield op
        sources = [each for each in op.data_operands if each.constant is None]
        if len(sources) != 1 or not (op.is_elementwise or op.moves_data or op.source_name == "BiasAdd"):
            return
        value = sources[0]


def _last_mixing_op(value: Value) -> Op | None:
    return [None, *_steps_back(value)][-1]


def _is_rounded(value: Value) -> bool:
    """Whether an integer tensor was real numbers before its last casts, and no comparison made it."""
    for op in _steps_back(value):
        if isinstance(op, common.Cast) and op.x.dtype.kind == "float":
            return value.dtype.is_integer
        if op.result.dtype.kind == "bool":
            break
    return False
