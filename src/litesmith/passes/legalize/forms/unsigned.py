"""Forms of ops on uint64, which few kernels take, as ops on int64 numbers with the same bits."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering, searching
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Value
from litesmith.ir.dtypes import F32, I64, U64
from litesmith.passes.expression import Expr
from litesmith.passes.legalize.form import Forms
from litesmith.passes.legalize.forms.element_types import lacks_type
from litesmith.passes.matching import is_plain
from litesmith.targets import Target

FORMS = Forms()

_TOP_BIT = I64.limits[0]
_SIGNLESS = (
    common.Add, common.Sub, common.Mul, common.Neg, common.Square, common.SquaredDifference, common.AddN, common.Sum,
    common.Prod, common.Cumsum, common.BatchMatMul, common.Equal, common.NotEqual, common.Select, common.SelectV2,
    common.OneHot, common.ZerosLike, scattering.ScatterNd, scattering.SparseToDense, searching.Where, searching.Unique,
    tfl.UnsortedSegmentSum,
)  # fmt: skip
_ORDERING = (
    common.Less, common.LessEqual, common.Greater, common.GreaterEqual, common.Maximum, common.Minimum, common.Max,
    common.Min, common.ArgExtreme, searching.TopK,
)  # fmt: skip


def _signed(b: TflBuilder, x: Value) -> Expr:
    source = x.made_by(tfl.Bitcast)
    if source is not None and source.x.dtype is I64:
        return Expr(b, source.x)
    return Expr(b, x).retyped(tfl.Bitcast, I64)


def _unsigned(x: Expr) -> Value:
    return x.retyped(tfl.Bitcast, U64).value


@FORMS.for_target(Op)
def compute_on_the_same_bits(target: Target, op: Op, b: TflBuilder) -> Outcome:
    """Wrapping arithmetic ignores the sign, and flipping the top bit maps the unsigned order to the signed one."""
    is_ordering = isinstance(op, _ORDERING)
    if not (is_ordering or op.moves_data or isinstance(op, _SIGNLESS)) or not is_plain(op):
        return None
    if all(x.dtype is not U64 for x in op.data_operands) or not lacks_type(target, op):
        return None

    def flipped(x: Expr) -> Expr:
        return x + _TOP_BIT if is_ordering else x

    operands = [flipped(_signed(b, x)).value if x.dtype is U64 else x for x in op.operands]
    types = [result.type.with_dtype(I64) if result.dtype is U64 else result.type for result in op.results]
    results = zip(b.results(type(op), *operands, types=types, **op.attrs), op.results, strict=True)
    return [_unsigned(flipped(Expr(b, new))) if old.dtype is U64 else new for new, old in results]


@FORMS.of(tfl.Cast)
def cast_by_way_of_int64(op: common.Cast, b: TflBuilder) -> Outcome:
    source, wanted = op.x.dtype, op.result.dtype
    if wanted is U64 and source.is_float:
        x = Expr(b, op.x).cast(F32)
        return _unsigned((x < 2.0**63).choose(x, x - 2.0**64).cast(I64))
    if wanted is U64:
        return _unsigned(Expr(b, op.x).cast(I64))
    if source is not U64:
        return None
    x = _signed(b, op.x)
    if wanted.is_float:
        x = (x < 0).choose(x.cast(F32) + 2.0**64, x.cast(F32))
    return x.cast(wanted).value


@FORMS.of(tfl.Div, tfl.FloorDiv, tfl.FloorMod)
def divide_without_sign(op: common.Binary, b: TflBuilder) -> Outcome:
    """Takes a multiple of the divisor off a dividend whose top bit is set, and divides the rest as int64."""
    if op.x.dtype is not U64 or not is_plain(op):
        return None
    x, y = _signed(b, op.x), _signed(b, op.y)
    divisor, top = y.at_least(1), x.constant(_TOP_BIT)
    rest = (x < 0).choose(x - top - top % divisor, x)
    holds_huge_divisor = (x < 0) & (x >= y)
    if isinstance(op, common.FloorMod):
        return _unsigned((y < 0).choose(holds_huge_divisor.choose(x - y, x), rest % divisor))
    quotient = rest // divisor - (x < 0).choose(top // divisor, 0)
    return _unsigned((y < 0).choose(holds_huge_divisor.cast(I64), quotient))


@FORMS.of(tfl.Abs, tfl.Sign)
def drop_the_sign(op: common.Unary, b: TflBuilder) -> Outcome:
    if op.x.dtype is not U64:
        return None
    return op.x if isinstance(op, common.Abs) else _unsigned(_signed(b, op.x).differs(0).cast(I64))
