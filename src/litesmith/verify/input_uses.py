"""What a graph does with an input, which tells what values and sizes the input may have."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from typing import NamedTuple

from litesmith.ir import CallOp, Dim, Function, Op, Unknown, Value

_NEARBY_OPS = 16


def _rows_at_axis(op: Op) -> Dim:
    axis = op.operands[2].scalar_int if len(op.operands) > 2 else op.attrs.get("axis", 0)
    return op.operands[0].shape[axis]


def _rows_at_each_axis(op: Op) -> Dim:
    return min(op.operands[0].shape[: op.operands[1].type.static_shape[-1]])


_INDEX_BOUNDS: dict[str, tuple[int, Callable[[Op], Dim]]] = {
    **dict.fromkeys(("tf.Gather", "tf.GatherV2", "tfl.gather", "onnx.Gather"), (1, _rows_at_axis)),
    **dict.fromkeys(("tf.GatherNd", "tfl.gather_nd", "tf.TensorScatterUpdate"), (1, _rows_at_each_axis)),
    **dict.fromkeys(("tf.OneHot", "tfl.one_hot"), (0, lambda op: op.operands[1].scalar_int)),
    **dict.fromkeys(("tf.UnsortedSegmentSum", "tfl.unsorted_segment_sum"), (1, lambda op: op.operands[2].scalar_int)),
    "tf.ResourceGather": (1, lambda op: op.operands[0].dtype.subtypes[0].shape[0]),
    "tfl.embedding_lookup": (0, lambda op: op.operands[1].shape[0]),
    "tfl.scatter_nd": (0, lambda op: min(op.operands[2].ints[: op.operands[0].type.static_shape[-1]])),
    "stablehlo.gather": (1, lambda op: op.operands[0].shape[0]),
}
"""For ops that take indices: which operand they are, and what they must stay below."""

_KEEPS_VALUES = ("cast", "convert", "identity", "select", "selectv2", "select_v2")
_TAKES_EXPONENT = ("shift", "pow")


class InputUses(NamedTuple):
    rows: int | None = None
    """The input is looked up in a table with this many rows."""

    may_be_negative: bool = False
    """Its integers only ever meet arithmetic, and serve as no index, size or count."""

    nearby_sizes: tuple[int, ...] = ()
    """The sizes of the first constants that it meets. A dynamic dimension may have to equal one of them."""


def uses_of(argument: Value) -> InputUses:
    bounds = []
    for op, value in _followed(argument, _keeps_values):
        position, bound = _INDEX_BOUNDS.get(op.name, (None, None))
        if bound is not None and position is not None and op.operands[position] is value:
            with contextlib.suppress(Unknown, IndexError, ValueError):
                bounds.append(bound(op))
    is_arithmetic = argument.dtype.is_integer and all(
        _is_arithmetic(op, value) for op, value in _followed(argument, lambda op, _, result: result.dtype.is_integer)
    )
    rows = min((bound for bound in bounds if isinstance(bound, int) and bound > 0), default=None)
    return InputUses(rows, is_arithmetic, _nearby_sizes(argument))


def outputs_fed_by_inputs(function: Function) -> list[bool]:
    """For each output, whether the elements of an input, and not just its shape, may affect it."""
    fed = set(function.arguments)
    for op in function.body:
        reads_shape_only = op.source_name.lower() in ("shape", "shapen", "size", "rank", "zeroslike", "zeros_like")
        if op.regions or (not reads_shape_only and not fed.isdisjoint(op.operands)):
            fed.update(op.results)
    return [value in fed for value in function.body.results]


def reads_inputs(function: Function) -> bool:
    """Whether some output depends on an input, if only on its shape."""
    reached = set(function.arguments)
    for op in function.body:
        if not reached.isdisjoint((*op.operands, *op.captured())):
            reached.update(op.results)
    return not reached.isdisjoint(function.body.results)


def _followed(start: Value, goes_on: Callable[[Op, Value, Value], bool]) -> Iterator[tuple[Op, Value]]:
    """Each use of `start` and, nearest first, of the results that `goes_on(op, operand, result)` accepts."""
    seen = {start}
    values = [start]
    for value in values:
        for op in value.users:
            yield op, value
            onward = [result for result in op.results if goes_on(op, value, result)] + _passed_inside(op, value)
            values += [each for each in onward if each not in seen]
            seen.update(onward)


def _passed_inside(op: Op, value: Value) -> list[Value]:
    """The arguments of a callee or of a loop's regions that stand for `value`."""
    callee = op.function if isinstance(op, CallOp) else None
    blocks = callee.regions if callee else op.regions
    return [
        argument
        for block in blocks
        for argument, operand in zip(block.arguments, op.operands, strict=False)
        if operand is value
    ]


def _keeps_values(op: Op, operand: Value, _: Value) -> bool:
    return op.source_name.lower() in _KEEPS_VALUES or (op.moves_data and operand in op.data_operands)


def _is_arithmetic(op: Op, operand: Value) -> bool:
    if op.is_terminator:
        return isinstance(op.parent, Function)
    if op.regions or (any(word in op.name.lower() for word in _TAKES_EXPONENT) and operand is op.operands[-1]):
        return False
    return op.is_elementwise or (op.moves_data and operand in op.data_operands)


def _nearby_sizes(argument: Value) -> tuple[int, ...]:
    sizes: dict[int, None] = {}
    for _, (op, _) in zip(range(_NEARBY_OPS), _followed(argument, lambda *_: True), strict=False):
        for value in (*op.operands, *op.results):
            sizes.update(dict.fromkeys(size for size in reversed(value.type.sizes or ()) if size > 1))
    return tuple(sizes)
