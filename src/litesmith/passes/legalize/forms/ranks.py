"""Reshapes around an op whose rank is too high, by merging the axes that it treats alike."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from litesmith.dialects import common, tfl
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, dims, dtypes
from litesmith.passes.expression import Expr, stack
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.blocks import batch_to_space, space_to_batch
from litesmith.targets import Target, operands

FORMS = Forms()

Groups = list[list[int]]
Replacement = Expr | list[Expr] | None

_LEAST_RANK = 3  # An axis, with all those before it and all those after it.


@FORMS.for_target(Op)
def lower_the_rank(target: Target, op: Op, b: TflBuilder) -> Outcome:
    data = operands.data_type(op)
    if data is None or not target.has(op.name) or (data.quant and len(data.quant.scales) > 1):
        return None
    most = target.max_rank(op.name, data, broadcast=op.is_elementwise and operands.broadcasts(op))
    if not _LEAST_RANK <= most < operands.highest_rank(op):
        return None
    rule = _elementwise if op.is_elementwise else next((r for kind, r in _RULES.items() if isinstance(op, kind)), None)
    made = rule(op, most, *(Expr(b, value) for value in op.operands)) if rule else None
    return [each.value for each in ([made] if isinstance(made, Expr) else made)] if made is not None else None


def _groups(keys: Iterable[Hashable]) -> Groups:
    """Runs of neighbouring axes with equal keys."""
    return [[axis for axis, _ in run] for _, run in itertools.groupby(enumerate(keys), lambda pair: pair[1])]


def _apart(rank: int, axes: Sequence[int]) -> Groups:
    """Each of these axes by itself, and the runs between them."""
    return _groups(axis if axis in axes else None for axis in range(rank))


def _merged(x: Expr, groups: Groups) -> Expr:
    return x.reshape(*(x.size(group[0], group[-1] + 1) for group in groups))


def _unmerged(y: Expr, x: Expr, groups: Groups) -> Expr:
    """`y` with the merged axes of `x` spread out again."""
    sizes = ([y.dim(i)] if len(group) == 1 else map(x.dim, group) for i, group in enumerate(groups))
    return y.reshape(*itertools.chain.from_iterable(sizes))


def _like(op: Op, *values: Expr | Sequence[Any] | int, **attrs: Any) -> list[Expr]:
    """The op on other operands. Its results keep their element types and quantization."""
    like = next(value for value in values if isinstance(value, Expr))
    made = [(value if isinstance(value, Expr) else like.constant(value, dtypes.I32)).value for value in values]
    return list(map(like.wrap, like.builder.rebuild(op, made, op.attrs | attrs)))


def _elementwise(op: Op, most: int, *values: Expr) -> Replacement:
    rank = op.result.rank
    ones = [(True,) * (rank - x.rank) + tuple(size == 1 for size in x.value.shape) for x in values]
    sizes = [[x.constant(1, dtypes.I32)] * (rank - x.rank) + x.dims() for x in values]
    whole = [
        functools.reduce(lambda a, b: a.equals(1).choose(b, a), (size[axis] for size in sizes)) for axis in range(rank)
    ]
    # Dynamic sizes that are not known to be equal may broadcast at run time.
    is_plain = all(
        size in (1, full)
        for x in values
        for size, full in zip(x.value.shape[::-1], op.result.shape[::-1], strict=False)
    )
    # An axis on which every operand has size 1 joins a neighbour.
    keys = list(zip(*ones, strict=True))
    first = next((key for key in keys if not all(key)), keys[0])
    groups = _groups(list(itertools.accumulate(keys, lambda old, new: old if all(new) else new, initial=first))[1:])
    if is_plain and len(groups) <= most:
        parts = [x if x.rank == 0 else _merged(x.reshape(*size), groups) for x, size in zip(values, sizes, strict=True)]
    else:
        parts = [x if x.rank == 0 else x.broadcast_to(*whole).reshape(-1) for x in values]
    return _like(op, *parts)[0].reshape(*whole)


def _by_axes(x: Expr, axes: Sequence[int], most: int, apply: Callable[[Expr, list[int | None]], Expr]) -> Expr:
    """For an op that works on each axis by itself. `apply` is told which of `axes` each axis of its operand is."""
    pending = list(axes)
    while pending:
        count = max(n for n in range(1, len(pending) + 1) if len(_apart(x.rank, pending[:n])) <= most)
        now, pending = pending[:count], pending[count:]
        groups = _apart(x.rank, now)
        x = _unmerged(apply(_merged(x, groups), [g[0] if g[0] in now else None for g in groups]), x, groups)
    return x


def _rows(table: Expr, axes: list[int | None], neutral: Any) -> Expr:
    """An operand with an entry for each axis, for these axes."""
    return stack([table.constant(neutral) if axis is None else table[axis] for axis in axes])


def _busy_axes(x: Expr, table: Expr, neutral: Any) -> list[int]:
    return [axis for axis in range(x.rank) if not table.value.is_known or (table.value.array[axis] != neutral).any()]


def _pad(op: Op, most: int, x: Expr, paddings: Expr, *value: Expr) -> Replacement:
    return _by_axes(
        x, _busy_axes(x, paddings, 0), most, lambda y, axes: _like(op, y, _rows(paddings, axes, [0, 0]), *value)[0]
    )


def _tile(op: Op, most: int, x: Expr, multiples: Expr) -> Replacement:
    return _by_axes(x, _busy_axes(x, multiples, 1), most, lambda y, axes: _like(op, y, _rows(multiples, axes, 1))[0])


def _broadcast(op: Op, most: int, x: Expr, shape: Expr) -> Replacement:
    def spread(y: Expr, axes: list[int | None]) -> Expr:
        return y.broadcast_to(
            *(y.dim(i) if axis is None else shape[axis].cast(dtypes.I32) for i, axis in enumerate(axes))
        )

    x = x.reshape(*[1] * (op.result.rank - x.rank), *x.dims())
    return _by_axes(x, [axis for axis, size in enumerate(op.result.shape) if size != x.value.shape[axis]], most, spread)


def _slice(op: Op, most: int, x: Expr, begin: Expr, size: Expr) -> Replacement:
    busy = [axis for axis, length in enumerate(op.result.shape) if length != x.value.shape[axis]]
    return _by_axes(x, busy, most, lambda y, axes: _like(op, y, _rows(begin, axes, 0), _rows(size, axes, -1))[0])


def _strided_slice(op: common.StridedSlice, most: int, x: Expr, *bounds: Expr) -> Replacement:
    spans = [span for span in op.spans if span is not None]

    def entry(axis: int | None) -> slice:
        span = common.WHOLE if axis is None else spans[axis]
        begin, end, stride = (None if part is None else dims.static(part) for part in span[:3])
        return slice(begin, (begin or 0) + 1 or None) if span.dropped else slice(begin, end, stride)

    busy = [axis for axis, span in enumerate(spans) if span != common.WHOLE]
    cut = _by_axes(x, busy, most, lambda y, axes: y[tuple(map(entry, axes))])
    sizes = iter(cut.dims())
    pairs = [(span, 1 if span is None else next(sizes)) for span in op.spans]
    return cut.reshape(*(size for span, size in pairs if span is None or not span.dropped))


def _reverse(op: common.Reverse, most: int, x: Expr, axes: Expr) -> Replacement:
    for axis in op.axes.ints:
        x = _by_axes(x, [axis % x.rank], most, lambda y, axes: _like(op, y, [int(axes[0] is None)])[0])
    return x


def _along_one_axis(op: Op, most: int, *values: Expr) -> Replacement:
    x = values[0].wrap(op.data_operands[0])
    match op:
        case common.Concat():
            axis = op.axis
        case common.Splitting() | common.Scan():
            axis = op.axis.scalar_int
        case _:
            axis = -1
    groups = _apart(x.rank, [axis % x.rank])
    inner = groups.index([axis % x.rank])
    if isinstance(op, common.Concat):
        results = _like(op, *(_merged(value, groups) for value in values), axis=inner)
    else:
        where = getattr(op, "axis", None)
        results = _like(
            op, *(_merged(x, groups) if v.value is x.value else inner if v.value is where else v for v in values)
        )
    return [_unmerged(result, x, groups) for result in results]


def _reduce(op: common.Reduction | common.ArgExtreme, most: int, x: Expr, _: Expr) -> Replacement:
    is_reduction = isinstance(op, common.Reduction)
    axes = op.reduced_axes if isinstance(op, common.Reduction) else (op.axis.scalar_int % x.rank,)
    keeps = isinstance(op, common.Reduction) and op.keep_dims
    shape = [1 if axis in axes else x.dim(axis) for axis in range(x.rank) if keeps or axis not in axes]
    is_reduced = [axis in axes for axis in range(x.rank)]
    if len(_groups(is_reduced)) > most:
        x, is_reduced = x.transpose(*sorted(range(x.rank), key=is_reduced.__getitem__)), sorted(is_reduced)
    groups = _groups(is_reduced)
    inner = [i for i, group in enumerate(groups) if is_reduced[group[0]]]
    return _like(op, _merged(x, groups), inner if is_reduction else inner[0])[0].reshape(*shape)


def _transpose(op: common.Transpose, most: int, x: Expr, _: Expr) -> Replacement:
    order = list(op.permutation)
    groups = _groups(order.index(axis) - axis for axis in range(x.rank))
    if len(groups) <= most:
        inner = sorted(range(len(groups)), key=lambda i: order.index(groups[i][0]))
        return _merged(x, groups).transpose(*inner).reshape(*map(x.dim, order))
    current, y = list(range(x.rank)), x
    for place, axis in enumerate(order):  # Each step turns the axes behind `place` round, which takes only rank 3.
        if (found := current.index(axis)) != place:
            runs = [current[:place], current[place:found], current[found:]]
            y = y.reshape(*(functools.reduce(Expr.__mul__, map(x.dim, run), x.size(0, 0)) for run in runs))
            y, current = y.transpose(0, 2, 1), runs[0] + runs[2] + runs[1]
    return y.reshape(*map(x.dim, order))


def _matrix_product(op: Op, most: int, x: Expr, y: Expr) -> Replacement:
    rank = op.result.rank - 2
    x, y = (z.reshape(*[1] * (rank + 2 - z.rank), *z.dims()) for z in (x, y))
    batch = [a.equals(1).choose(b, a) for a, b in zip(x.dims(0, -2), y.dims(0, -2), strict=True)]

    def flattened(z: Expr) -> Expr:
        z = z if set(z.value.shape[:-2]) == {1} else z.broadcast_to(*batch, *z.dims(-2))
        return z.reshape(z.size(0, -2), *z.dims(-2))

    product = _like(op, flattened(x), flattened(y))[0]
    return product.reshape(*batch, *product.dims(1))


def _fully_connected(op: Op, most: int, x: Expr, *weights: Expr) -> Replacement:
    product = _like(op, x.reshape(-1, weights[0].dim(1)), *weights, keep_num_dims=False)[0]
    return product.reshape(*x.dims(0, -1), product.dim(1)) if op.result.rank == x.rank else product


def _gather(op: common.Gather, most: int, x: Expr, indices: Expr) -> Replacement:
    axis, batch = op.axis % x.rank, op.batch_dims
    if batch and most < 4:
        return None
    outer = [x.size(0, batch)] if batch else []
    rows = x.reshape(*outer, x.size(batch, axis), x.dim(axis), x.size(axis + 1))
    picked = _like(op, rows, indices.reshape(*outer, indices.size(batch)), axis=len(outer) + 1, batch_dims=len(outer))
    return picked[0].reshape(*x.dims(0, axis), *indices.dims(batch), *x.dims(axis + 1))


def _pack(op: common.Pack, most: int, *values: Expr) -> Replacement:
    x, axis = values[0], op.axis % op.result.rank
    packed = _like(op, *(value.reshape(x.size(0, axis), x.size(axis)) for value in values), axis=1)[0]
    return packed.reshape(*x.dims(0, axis), len(values), *x.dims(axis))


def _unpack(op: common.Unpack, most: int, x: Expr) -> Replacement:
    axis = op.axis % x.rank
    parts = _like(op, x.reshape(x.size(0, axis), len(op.results), x.size(axis + 1)), axis=1)
    return [part.reshape(*x.dims(0, axis), *x.dims(axis + 1)) for part in parts]


def _squeeze(op: common.Squeeze, most: int, x: Expr) -> Replacement:
    dropped = {axis % x.rank for axis in op.squeeze_dims} or {i for i, n in enumerate(x.value.shape) if n == 1}
    return x.reshape(*(x.dim(axis) for axis in range(x.rank) if axis not in dropped))


_RULES: dict[type[Op] | tuple[type[Op], ...], Callable[..., Replacement]] = {
    common.Padding: _pad,
    common.Tile: _tile,
    common.BroadcastTo: _broadcast,
    common.Slice: _slice,
    common.StridedSlice: _strided_slice,
    common.Reverse: _reverse,
    (common.Concat, common.Splitting, common.Scan, common.AlongLastAxis): _along_one_axis,
    (common.Reduction, common.ArgExtreme): _reduce,
    common.Transpose: _transpose,
    common.BatchMatMul: _matrix_product,
    tfl.FullyConnected: _fully_connected,
    common.Gather: _gather,
    common.Pack: _pack,
    common.Unpack: _unpack,
    common.Squeeze: _squeeze,
    common.SpaceToBatchND: lambda op, most, *values: space_to_batch(*values),
    common.BatchToSpaceND: lambda op, most, *values: batch_to_space(*values),
}
