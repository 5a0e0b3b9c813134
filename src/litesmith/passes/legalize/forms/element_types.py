"""Casts around an op whose kernel lacks an element type."""

from __future__ import annotations

from litesmith.dialects import common, tfl
from litesmith.dialects.common import scattering, searching
from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import DType, Op, Outcome, Sym, Value, dims
from litesmith.ir.dtypes import BOOL, F32, I8, I16, I32, I64, U8, U16, U32, WIDENED
from litesmith.passes.integer_bounds import fits_int32
from litesmith.passes.legalize.form import Forms
from litesmith.targets import Target, operands

FORMS = Forms()

_HOLDERS: dict[DType, tuple[DType, ...]] = {
    BOOL: (I8, I32, F32),
    I8: (I16, I32, F32),
    U8: (I16, I32, F32),
    I16: (I32, F32),
    U16: (I32, F32),
    I32: (I64,),
    U32: (I64,),
    **{narrow: (wide,) for narrow, wide in WIDENED.items()},
}
"""The types that hold every value of each type, best first. Float64 is the exception: there is nothing else."""

_ONLY_COMPARES = (
    common.Maximum, common.Minimum, common.Max, common.Min, common.ArgExtreme, common.Select, common.SelectV2,
    common.OneHot, common.ZerosLike, common.Relu, common.Relu6, tfl.MaxPool2D, searching.TopK, searching.Where,
    searching.Unique, searching.Bucketize,
)  # fmt: skip
_TAKE_ANY_INDEX = (common.StridedSlice, scattering.DynamicUpdateSlice, scattering.UnsortedSegments)
"""These clamp or drop an index that is out of range, so it must not wrap into the range."""

_GROWS = (common.Pow, common.Square, common.SquaredDifference, common.BatchMatMul)


def lacks_type(target: Target, op: Op) -> bool:
    """Whether the target has the op, but not for its plain element type."""
    data = operands.data_type(op)
    if data is None or data.quant or not target.has(op.name):
        return False
    return not target.takes(op.name, data, operands.second_type(op))


@FORMS.for_target(Op)
def fit_indices(target: Target, op: Op, b: TflBuilder) -> Outcome:
    """Casts indices and sizes to i32. That holds every valid index, as no axis has 2**31 elements."""
    indices = operands.index_type(op)
    if indices is None or indices.dtype is I32:
        return None
    if not target.has(op.name) or operands.type_name(indices) in target.kernels[op.name].indices:
        return None
    if isinstance(op, common.ShapeOf):
        return b.cast(b.shape(op.x), op.result.dtype)
    data = _data_positions(op)
    narrow = b.saturated if isinstance(op, _TAKE_ANY_INDEX) else b.ints
    fitted = [narrow(x) if x.dtype is indices.dtype and i not in data else x for i, x in enumerate(op.operands)]
    if isinstance(op, common.OneHot) and indices.dtype is I64 and not fits_int32(op.indices):
        fitted[0] = b.ints(b.clip(op.indices, -1, I32.limits[1]))  # Here an index out of range is valid.
    return b.rebuild(op, fitted) if fitted != op.operands else None


@FORMS.for_target(Op)
def compute_in_another_type(target: Target, op: Op, b: TflBuilder) -> Outcome:
    """Computes in a wider type. Integers wrap when they are cast back, as they would have in their own type."""
    if not lacks_type(target, op):
        return None
    dtype = op.operands[_data_positions(op)[0]].dtype
    if isinstance(op, common.Cast):
        for between in _HOLDERS.get(dtype, (I32,) if op.result.dtype.is_integer and op.result.dtype.bits < 32 else ()):
            if target.takes(op.name, dtype, between) and target.takes(op.name, between, op.result.dtype):
                return b.cast(b.cast(op.x, between), op.result.dtype)
        return None
    is_exact_in_float = op.moves_data or isinstance(op, _ONLY_COMPARES) or op.result.dtype is BOOL
    is_small = dtype is I64 and not isinstance(op, _GROWS) and all(map(_holds_sizes, op.operands))
    holders = [I32] if is_small else _HOLDERS.get(dtype, ())
    for holder in holders:
        if target.takes(op.name, holder) and (is_exact_in_float or dtype in WIDENED or not holder.is_float):
            return _computed_in(holder, op, b)
    return None


@FORMS.for_target(Op)
def narrow_to_int32(target: Target, op: Op, b: TflBuilder) -> Outcome:
    """Computes in i32, on a target that can only cast 64-bit integers, where no input can make a number overflow."""
    if not lacks_type(target, op):
        return None
    is_wide = op.operands[_data_positions(op)[0]].dtype is I64 and not isinstance(op, common.Cast)
    if not is_wide or target.takes("tfl.add", I64) or not target.takes(op.name, I32):
        return None
    if not (target.takes("tfl.cast", I64, I32) and target.takes("tfl.cast", I32, I64)):
        return None
    if not all(fits_int32(value) for value in (*op.operands, *op.results) if value.dtype is I64):
        return None
    return _computed_in(I32, op, b)


def _holds_sizes(value: Value) -> bool:
    if value.content is None and not value.is_known:
        return False
    return all(dims.fits_int32(n) if isinstance(n, Sym) else abs(n) < 1 << 15 for n in value.elements)


def _data_positions(op: Op) -> list[int]:
    if isinstance(op, (common.Select, common.SelectV2)):
        return [1, 2]
    if isinstance(op, (common.Range, tfl.Affine)):
        return [i for i, value in enumerate(op.operands) if value.dtype is op.result.dtype]
    data = op.data_operands
    if len(data) == len(op.operands):
        return list(range(len(data)))
    return [op.operands.index(value) for value in data[:1]] + [
        i for i, value in enumerate(op.operands) if value in data[1:] and i > op.operands.index(data[0])
    ]


def _computed_in(dtype: DType, op: Op, b: TflBuilder) -> list[Value] | None:
    data = _data_positions(op)
    if any(op.operands[i].type.quant for i in data):
        return None
    values = [b.cast(value, dtype) if i in data else value for i, value in enumerate(op.operands)]
    types = [result.type for result in op.results] if isinstance(op, common.TypedByAttr) else []
    results = b.results(type(op), *values, types=types, **op.attrs)
    if isinstance(op, scattering.Segments) and op.how in ("max", "min") and op.result.dtype in (I8, U8, I16, U16):
        # An empty segment holds the far end of the type that it was computed in, which a cast would wrap.
        results = [b.clip(results[0], *op.result.dtype.limits)]
    return [b.cast(new, old.dtype) for new, old in zip(results, op.results, strict=True)]
