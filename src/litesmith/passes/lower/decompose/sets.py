"""Sets of integers. A member is a row of its set's place and its value, so one sort brings equal members together."""

from __future__ import annotations

from litesmith.dialects.tf import sets as tf
from litesmith.dialects.tf.scattering import ScatterNd
from litesmith.dialects.tf.searching import Where
from litesmith.ir import Unknown, dims
from litesmith.ir.dtypes import BOOL, I32, I64
from litesmith.passes.expression import Expr, concat, stack
from litesmith.passes.lower.decompose import RULES
from litesmith.passes.lower.decompose.scattering import tally
from litesmith.passes.lower.decompose.sparse import grouped, places_of


def _members(*tensor: Expr) -> tuple[Expr, Expr]:
    """The members of a dense tensor, or of a sparse one in three parts, and its shape."""
    if len(tensor) == 1:
        (x,) = tensor
        tensor = x.full(True, dtype=BOOL).op(Where), x.reshape(-1), stack(x.dims()).cast(I64)
    indices, values, shape = tensor
    if not values.dtype.is_integer:
        raise Unknown("only sets of integers are supported")
    return concat([indices[:, :-1], values.cast(I64).expand(1)], 1), shape


@RULES.rule(tf.SetOperation)
def combine(op: tf.SetOperation, *parts: Expr) -> list[Expr]:
    (first, shape), (second, _) = _members(*parts[: op.first_parts]), _members(*parts[op.first_parts :])
    members, groups = grouped(concat([first, second]), range(dims.static(shape.value.shape[0])))
    if op.set_operation != "union":
        a, b = (tally(side, members.dim(0)) > 0 for side in (groups[: first.dim(0)], groups[first.dim(0) :]))
        members = members.gather(places_of({"a-b": ~b, "b-a": ~a, "intersection": a & b}[op.set_operation]))
    places, sets = grouped(members[:, :-1], ())
    sizes = tally(sets, places.dim(0) + 1)  # The spare one gives an empty result a size too.
    columns = sets.count(sets.dim(0)) - sizes.cumsum(0, exclusive=True).gather(sets)
    return [
        concat([members[:, :-1], columns.cast(I64).expand(1)], 1),
        members[:, -1].cast(op.results[1].dtype),
        concat([shape[:-1], sizes.max(0, keep_dims=True).cast(I64)]),
    ]


@RULES.formula(tf.SetSize)
def set_size(indices: Expr, values: Expr, shape: Expr) -> Expr:
    members, _ = grouped(_members(indices, values, shape)[0], range(dims.static(shape.value.shape[0])))
    return members[:, :-1].op(ScatterNd, members.full(1, [members.dim(0)], I32), shape[:-1])
