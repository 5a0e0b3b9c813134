"""Removes transposes by changing the layout of whole groups of layout-agnostic ops.

Moving one transpose past one op at a time gets stuck at the first skip connection. This pass finds each connected
group of such ops, prices every layout that a transpose at the group's boundary suggests, and takes the cheapest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from litesmith.dialects import common
from litesmith.dialects.common import TensorBuilder
from litesmith.dialects.tfl.quantization import Dequantize, Quantize
from litesmith.ir import Block, Builder, Op, Unknown, Value
from litesmith.passes.matching import inverse, is_plain, is_quantized, moves_nothing

Permutation: TypeAlias = tuple[int, ...]

_ASSUMED_DYNAMIC_SIZE = 32


def relayout(root: Op) -> bool:
    """Relayouts every group, and returns whether anything changed. Canonicalize afterwards to merge transposes."""
    blocks = {op.block: None for op in root.walk() if isinstance(op, common.Transpose) and op.block}
    return sum(group.apply_cheapest_layout() for block in blocks for group in _groups(block)) > 0


def permutable_rank(op: Op) -> int:
    """The rank of the data operands of `op` if it can take their axes in any order, and otherwise 0."""
    if _rounds_to_one_scale(op) or (isinstance(op, Dequantize) and _rounds_to_one_scale(op.x.producer)):
        return 0 if op.operands[0].type.dims is None else len(op.result.type.dims or ())
    if op.dialect not in ("tf", "tfl") or is_quantized(op):
        return 0
    try:
        if op.is_elementwise:
            return op.result.rank if all(value.type.dims is not None for value in op.operands) else 0
        if isinstance(op, common.Concat):
            return op.result.rank if op.axis is not None and is_plain(op) else 0
        if isinstance(op, common.StridedSlice):
            is_simple = all(span is not None and not span.dropped for span in op.spans)
            return op.x.rank if is_simple and all(value.is_known for value in op.operands[1:]) else 0
        if isinstance(op, _WITH_AXES + _WITH_AN_ENTRY_PER_AXIS):
            image = op.data_operands[0]
            return image.rank if all(value.is_known for value in op.operands if value is not image) else 0
    except Unknown:
        pass
    return 0


def _rounds_to_one_scale(op: Op | None) -> bool:
    """Whether `op` quantizes floats per tensor for dequantize ops alone, which makes them one elementwise function."""
    if not isinstance(op, Quantize) or op.x.type.quant or op.x.constant or not (quant := op.result.type.quant):
        return False
    return quant.is_per_tensor and all(isinstance(user, Dequantize) for user in op.result.users)


_WITH_AXES = (common.Reduction, common.ArgExtreme, common.Scan, common.Reverse, common.Splitting)
_WITH_AN_ENTRY_PER_AXIS = (common.Padding, common.Slice, common.Tile)


def permutable_operands(op: Op) -> list[Value]:
    return op.data_operands if op.is_elementwise or isinstance(op, common.Concat) else op.data_operands[:1]


def _dropped_axes(op: Op) -> tuple[int, ...]:
    if isinstance(op, common.ArgExtreme):
        return (op.axis.scalar_int % op.x.rank,)
    return op.reduced_axes if isinstance(op, common.Reduction) and not op.keep_dims else ()


def _groups(block: Block) -> Iterator[_Group]:
    ranks = {op: rank for op in block if (rank := permutable_rank(op)) > 1}
    order = {op: index for index, op in enumerate(ranks)}
    for seed in list(ranks):
        if not (rank := ranks.pop(seed, 0)):
            continue
        members, seen = [seed], set()
        for op in members:
            for value in [*permutable_operands(op), *(() if _dropped_axes(op) else op.results)]:
                if value in seen or value.constant is not None or value.rank != rank:
                    continue
                seen.add(value)
                for other in (value.producer, *value.users):
                    if other is not None and ranks.get(other) == rank:
                        del ranks[other]
                        members.append(other)
        yield _Group(sorted(members, key=order.__getitem__), rank)


class _Cost(NamedTuple):
    transposes: int = 0
    elements: int = 0
    at_inputs: int = 0  # A tie goes to the later transpose, so that the ops before it can fuse with their layer.
    reshapes: int = 0  # Transposes that move nothing still stand between ops. One at an input counts twice.

    @staticmethod
    def of(value: Value, permutation: Permutation, *, is_input: bool = False) -> _Cost:
        shape = (1,) * (len(permutation) - value.rank) + value.shape
        if moves_nothing(shape, permutation):
            return _Cost(reshapes=(permutation != tuple(sorted(permutation))) * (1 + is_input))
        return _Cost(1, math.prod(n if isinstance(n, int) else _ASSUMED_DYNAMIC_SIZE for n in shape), is_input)


def _constant_transpose(op: Op | None, rank: int) -> common.Transpose | None:
    if isinstance(op, common.Transpose) and op.perm.is_known and len(op.permutation) == rank and not is_quantized(op):
        return op if op.x.type.dims is not None else None
    return None


def _compose(first: Permutation, second: Permutation) -> Permutation:
    return tuple(first[axis] for axis in second)


class _Group:
    """Connected layout-agnostic ops, in program order. Layout `p` replaces each data tensor x by transpose(x, p)."""

    def __init__(self, ops: list[Op], rank: int) -> None:
        self.ops, self.rank = ops, rank
        self.members = set(ops)
        self.inside = {result for op in ops if not _dropped_axes(op) for result in op.results}
        images = (value for op in ops for value in permutable_operands(op))
        self.inputs = list(dict.fromkeys(v for v in images if v not in self.inside and v.constant is None))

    def apply_cheapest_layout(self) -> bool:
        layouts = [tuple(range(self.rank))]
        layouts += [inverse(t.permutation) for v in self.inputs if (t := _constant_transpose(v.producer, self.rank))]
        users = (user for op in self.ops for result in op.results for user in result.users)
        layouts += [t.permutation for user in users if (t := _constant_transpose(user, self.rank))]
        if len(layouts) == 1:
            return False
        best = min(dict.fromkeys(layouts), key=lambda layout: tuple(map(sum, zip(*self._costs(layout), strict=True))))
        if best != layouts[0]:
            self._apply(best)
        return best != layouts[0]

    def _costs(self, layout: Permutation) -> Iterator[_Cost]:
        yield _Cost()
        for value in self.inputs:
            transpose = _constant_transpose(value.producer, self.rank)
            if transpose is None:
                yield _Cost.of(value, layout, is_input=True)
            elif layout != tuple(range(self.rank)) or self.members.issuperset(value.users):
                yield _Cost.of(transpose.x, _compose(transpose.permutation, layout), is_input=True)
        for op in self.ops:
            back = restoring_permutation(op, layout)
            for result in op.results:
                wanted = set()
                for user in result.users:
                    if isinstance(user, common.ShapeOf):
                        continue  # It reads the shape in any layout.
                    if user not in self.members or result not in self.inside:
                        transpose = _constant_transpose(user, len(back))
                        wanted.add(_compose(back, transpose.permutation) if transpose else back)
                moved = Value(result.type.with_shape(result.shape[axis] for axis in inverse(back)))
                yield from (_Cost.of(moved, permutation) for permutation in wanted)

    def _apply(self, layout: Permutation) -> None:
        moved: dict[Value, Value] = {}
        for op in self.ops:
            b = Builder.of_dialect[op.dialect].before(op)
            assert isinstance(b, TensorBuilder)
            for value in permutable_operands(op):
                if value not in moved:
                    moved[value] = _laid_out(b, value, layout)
            for old, new in zip(op.results, rebuilt(b, op, moved, layout), strict=True):
                restored = b.transpose(new, restoring_permutation(op, layout))
                restored.name = old.name
                old.replace_with(restored)
                if old in self.inside:
                    moved[restored] = new
            op.erase()


def restoring_permutation(op: Op, layout: Permutation) -> Permutation:
    """The permutation that restores a result of `op` to its original layout."""
    dropped = _dropped_axes(op)
    return inverse(tuple(axis for axis in layout if axis not in dropped))


def _laid_out(b: TensorBuilder, value: Value, layout: Permutation) -> Value:
    if value.type.size == 1 and value.rank < len(layout):
        return value
    while value.rank < len(layout):
        value = b.expand_dims(value, 0)
    return b.transpose(value, layout)


def rebuilt(b: TensorBuilder, op: Op, moved: dict[Value, Value], layout: Permutation) -> list[Value]:
    images, place = permutable_operands(op), inverse(layout)
    if isinstance(op, common.Concat):
        return [b.concat([moved[value] for value in images], place[op.axis])]
    if isinstance(op, common.StridedSlice):
        spans = [span for span in op.spans if span is not None]
        return [b.index(moved[op.x], *(slice(*spans[axis][:3]) for axis in layout))]
    operands = []
    for index, value in enumerate(op.operands):
        is_sizes = isinstance(op, common.SplitV) and index == 1
        if value in images:
            operands.append(moved[value])
        elif is_sizes or (isinstance(op, common.PadV2) and index == 2):
            operands.append(value)
        elif isinstance(op, _WITH_AXES):
            axes = sorted(place[axis] for axis in value.ints)
            operands.append(b.ints(axes if value.rank else axes[0]))
        else:
            operands.append(b.ints(value.array[list(layout)].tolist()))
    return b.rebuild(op, operands)
