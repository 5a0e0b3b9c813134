"""Diagonals and bands of matrices, as index arithmetic that folds where the sizes are static."""

from __future__ import annotations

from litesmith.dialects.tf import matrices as tf
from litesmith.ir import dtypes
from litesmith.passes.expression import Expr
from litesmith.passes.lower.decompose import RULES


@RULES.formula(tf.MatrixBandPart)
def band_part(x: Expr, lower: Expr, upper: Expr) -> Expr:
    rows, columns = x.places(-2), x.places(-1)
    inside = None
    for limit, far, near in ((lower, rows, columns), (upper, columns, rows)):
        limit = limit.at_most(1 << 30).cast(dtypes.I32)
        if limit.value.is_known and limit.value.scalar_int < 0:
            continue
        side = far <= near + (limit < 0).choose(1 << 30, limit)
        inside = side if inside is None else inside & side
    return x if inside is None else inside.choose(x, 0)


def _length(rows: Expr, columns: Expr, high: Expr, low: Expr) -> Expr:
    return (rows + high.at_most(0)).at_most(columns - low.at_least(0))


def _gaps(band: tf.Band, diagonals: Expr, rows: Expr, columns: Expr) -> tuple[Expr, Expr]:
    """The length of the longest diagonal, and how many places of padding come before each diagonal."""
    longest = _length(rows, columns, rows.constant(band.high), rows.constant(band.low))
    leans = (diagonals < 0).choose(rows.constant(band.leans_right(-1)), band.leans_right(0))
    return longest, (longest - _length(rows, columns, diagonals, diagonals)) * leans


@RULES.rule(tf.DiagonalsOf)
def diagonals_of(op: tf.DiagonalsOf, x: Expr, k: Expr | None = None, padding: Expr | int = 0) -> Expr:
    band, (rows, columns) = op.band, x.dims(-2)
    diagonals = rows.constant([[d] for d in range(band.high, band.low - 1, -1)] if band.width > 1 else band.low)
    longest, gaps = _gaps(band, diagonals, rows, columns)
    steps = x.count(longest) - gaps
    places = (steps - diagonals.at_most(0)) * columns + steps + diagonals.at_least(0)
    flat = x.reshape(*x.dims(0, -2), rows * columns)
    if band.width == 1:
        return flat.gather(places, -1)
    exists = (steps >= 0) & (steps < _length(rows, columns, diagonals, diagonals))
    return exists.choose(flat.gather(exists.choose(places, 0), -1), padding)


def _with_diagonals(band: tf.Band, packed: Expr, rows: Expr, columns: Expr, elsewhere: Expr | int) -> Expr:
    down, across = packed.count(rows).expand(1), packed.count(columns)
    diagonals = across - down
    longest, gaps = _gaps(band, diagonals, rows, columns)
    inside = (diagonals >= band.low) & (diagonals <= band.high)
    places = (band.high - diagonals) * longest + down.at_most(across) + gaps
    flat = packed if band.width == 1 else packed.reshape(*packed.dims(0, -2), packed.size(-2))
    return inside.choose(flat.gather(inside.choose(places, 0), -1), elsewhere)


def has_builtin(op: tf.SetDiagonals | tf.FromDiagonals) -> bool:
    """Whether a builtin does the op. They handle only the main diagonal, and build only zero-filled square matrices."""
    rest = [value.uniform for value in op.operands[2:]] if isinstance(op, tf.FromDiagonals) else []
    return op.band[:2] == (0, 0) and rest in ([], [-1, -1, 0])


@RULES.rule(tf.SetDiagonals)
def set_diagonals(op: tf.SetDiagonals, x: Expr, packed: Expr, k: Expr | None = None) -> Expr | None:
    if has_builtin(op) or packed.dtype is not x.dtype:
        return None
    return _with_diagonals(op.band, packed, x.dim(-2), x.dim(-1), x)


@RULES.rule(tf.FromDiagonals)
def from_diagonals(op: tf.FromDiagonals, packed: Expr, k: Expr | None = None, *rest: Expr) -> Expr | None:
    if has_builtin(op) or (rest and rest[2].rank):
        return None
    band, length = op.band, packed.dim(-1)
    wanted = rest[:2] or [length.constant(-1)] * 2
    least = [length - min(band.high, 0), length + max(band.low, 0)]
    is_square = (wanted[0] < 0) & (wanted[1] < 0)
    rows, columns = (
        is_square.choose(least[0].at_least(least[1]), (size < 0).choose(fallback, size))
        for size, fallback in zip(wanted, least, strict=True)
    )
    return _with_diagonals(band, packed, rows, columns, rest[2] if rest else 0)


@RULES.formula(tf.Diag)
def diag(x: Expr) -> Expr:
    places = x.count(x.size())
    return places.expand(1).equals(places).choose(x.reshape(-1), 0).reshape(*x.dims(), *x.dims())


@RULES.formula(tf.DiagPart)
def diag_part(x: Expr) -> Expr:
    size = x.size(0, x.rank // 2)
    return x.reshape(-1).gather(x.count(size) * (size + 1)).reshape(*x.dims(0, x.rank // 2))
