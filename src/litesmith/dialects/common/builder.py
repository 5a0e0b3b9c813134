"""NumPy-like shorthands for the ops that tf and tfl share, so that one rewrite can serve both."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from litesmith.dialects.common import elementwise as ew
from litesmith.dialects.common import indexing, joining, products, reductions, shapes, slicing
from litesmith.dialects.common.base import op_in_dialect
from litesmith.errors import ConversionError
from litesmith.ir import Builder, Dim, DType, Op, Sym, Type, Unknown, Value, dims, dtypes
from litesmith.ir.dims import Atom

Tensor: TypeAlias = Value | ArrayLike
"""A value, or numbers that become a constant of the other operand's element type."""

Size: TypeAlias = Dim | Value
"""A size: a number, a dimension of one of the op's operands, or an i32 scalar."""

Sizes: TypeAlias = Sequence[Size] | Value
Axes: TypeAlias = int | Iterable[int]


class _OpMethod:
    def __init__(self, kind: type[Op]) -> None:
        self.kind = kind


class _UnaryMethod(_OpMethod):
    def __get__(self, builder: TensorBuilder, owner: type) -> Callable[[Value], Value]:
        return functools.partial(builder.common, self.kind)


class _BinaryMethod(_OpMethod):
    def __get__(self, builder: TensorBuilder, owner: type) -> Callable[[Tensor, Tensor], Value]:
        return lambda x, y: builder.common(self.kind, *builder.alike(x, y))


class _ReductionMethod(_OpMethod):
    def __get__(self, builder: TensorBuilder, owner: type) -> Reducer:
        return functools.partial(builder.reduce, self.kind)


class Reducer(Protocol):
    def __call__(self, x: Value, axes: Axes | Value, keep_dims: bool = False) -> Value: ...


class TensorBuilder(Builder):
    """A builder with tensor shorthands. They omit ops that change nothing, such as a reshape to the same shape."""

    dialect: ClassVar[str]

    def common(self, kind: type[Op], *operands: Value | None, type: Type | None = None, **attrs: Any) -> Value:
        """Creates this dialect's form of an op from `dialects.common`."""
        return self.op(op_in_dialect(kind, self.dialect), *operands, type=type, **attrs)

    def alike(self, *tensors: Tensor) -> list[Value]:
        """Converts tensors to values. Plain numbers take the element type of the first value among them."""
        dtype = next((tensor.dtype for tensor in tensors if isinstance(tensor, Value)), None)
        return [tensor if isinstance(tensor, Value) else self.constant(tensor, dtype) for tensor in tensors]

    def ints(self, values: int | Iterable[Any] | Value) -> Value:
        """An i32 operand: an axis, a permutation, paddings."""
        if isinstance(values, Value):
            # A slice "to the end" is often spelled with the largest i64, which would wrap to -1.
            return self.cast(self.clip(values, *dtypes.I32.limits) if _exceeds_i32(values) else values, dtypes.I32)
        return self.constant(np.array(list(values) if isinstance(values, Iterable) else values, np.int32))

    def saturated(self, values: Value) -> Value:
        """Returns an i32 operand for values that may saturate, such as a slice's bounds."""
        is_known = values.content is not None and all(map(dims.fits_int32, values.elements))
        widening = values.made_by(ew.Cast)
        is_known = is_known or (widening is not None and widening.x.dtype is dtypes.I32)
        if values.dtype is dtypes.I64 and not is_known:
            values = self.clip(values, *dtypes.I32.limits)
        return self.cast(values, dtypes.I32)

    # Elementwise.

    abs = _UnaryMethod(ew.Abs)
    neg, sign, square = map(_UnaryMethod, (ew.Neg, ew.Sign, ew.Square))
    sqrt, rsqrt, exp, log, sin, cos = map(_UnaryMethod, (ew.Sqrt, ew.Rsqrt, ew.Exp, ew.Log, ew.Sin, ew.Cos))
    floor, ceil, round = map(_UnaryMethod, (ew.Floor, ew.Ceil, ew.Round))
    tanh, sigmoid, relu, relu6, elu = map(_UnaryMethod, (ew.Tanh, ew.Sigmoid, ew.Relu, ew.Relu6, ew.Elu))
    logical_not, zeros_like = map(_UnaryMethod, (ew.LogicalNot, ew.ZerosLike))
    add, sub, mul, div, pow = map(_BinaryMethod, (ew.Add, ew.Sub, ew.Mul, ew.Div, ew.Pow))
    floor_div, floor_mod, squared_difference = map(_BinaryMethod, (ew.FloorDiv, ew.FloorMod, ew.SquaredDifference))
    maximum, minimum, logical_and, logical_or = map(
        _BinaryMethod, (ew.Maximum, ew.Minimum, ew.LogicalAnd, ew.LogicalOr)
    )
    equal, not_equal, less, less_equal = map(_BinaryMethod, (ew.Equal, ew.NotEqual, ew.Less, ew.LessEqual))
    greater, greater_equal = map(_BinaryMethod, (ew.Greater, ew.GreaterEqual))

    def leaky_relu(self, x: Value, alpha: float) -> Value:
        return self.common(ew.LeakyRelu, x, alpha=float(alpha))

    def clip(self, x: Value, low: Tensor, high: Tensor) -> Value:
        return self.maximum(self.minimum(x, high), low)

    def where(self, condition: Value, x: Tensor, y: Tensor) -> Value:
        return self.common(ew.SelectV2, condition, *self.alike(x, y))

    def cast(self, x: Value, dtype: DType) -> Value:
        return x if x.dtype is dtype else self.common(ew.Cast, x, type=x.type.with_dtype(dtype))

    # Shapes.

    def shape(self, x: Value) -> Value:
        return self.constant(np.array(x.shape, np.int32)) if x.type.is_static else self.common(shapes.ShapeOf, x)

    def dim(self, x: Value, axis: int) -> Value:
        """The size of one axis, as an i32 scalar."""
        if x.type.dims is not None and isinstance(size := x.shape[axis], int):
            return self.ints(size)
        return self.index(self.shape(x), axis)

    def size(self, size: Size, *sources: Value) -> Value:
        """An i32 scalar. A symbolic size is read from the shape of one of `sources`, or computed from those."""
        if not isinstance(size, Sym):
            return self.ints(size)
        for source in sources:
            if source.type.dims is not None and size in source.shape:
                return self.dim(source, source.shape.index(size))
        for source in sources:
            for axis, own in enumerate(source.type.dims or ()):
                if (linear := _as_linear(size, own)) is not None:
                    return self.add(self.mul(self.dim(source, axis), linear[0]), linear[1])
        if (atom := size.atom) is not None:
            return self._atom(atom, sources)
        terms = []
        for monomial, coefficient in size.terms.items():
            factors = [self.size(Sym({(atom,): 1}), *sources) for atom in monomial]
            if coefficient != 1 or not factors:
                factors.append(self.ints(coefficient))
            terms.append(functools.reduce(self.mul, factors))
        return functools.reduce(self.add, terms)

    def _atom(self, atom: Atom, sources: Sequence[Value]) -> Value:
        combine = {"floordiv": self.floor_div, "max": self.maximum, "min": self.minimum}.get(atom.kind)
        if combine is None:
            raise Unknown("a dynamic size cannot be read from the operands")
        return combine(*(self.size(argument, *sources) for argument in atom.args))

    def sizes(self, sizes: Sizes, *sources: Value) -> Value:
        """An i32 vector, such as a shape."""
        if isinstance(sizes, Value):
            return self.ints(sizes)
        if not any(isinstance(size, (Sym, Value)) for size in sizes):
            return self.ints(sizes)
        for source in sources:
            if source.type.dims == tuple(sizes):
                return self.shape(source)
        return self.pack([self.size(size, *sources) for size in sizes])

    def reshape(self, x: Value, shape: Sizes, *sources: Value) -> Value:
        """Reshapes `x`. Symbolic sizes are read from the shapes of `x` and `sources`; a single one becomes -1."""
        if not isinstance(shape, Value):
            if x.type.dims == tuple(shape):
                return x
            if sum(isinstance(size, (Sym, Value)) or size == -1 for size in shape) == 1 and 0 not in shape:
                shape = [-1 if isinstance(size, (Sym, Value)) else size for size in shape]
        return self.common(shapes.Reshape, x, self.sizes(shape, x, *sources))

    def expand_dims(self, x: Value, axis: int) -> Value:
        return self.common(shapes.ExpandDims, x, self.ints(axis))

    def squeeze(self, x: Value, axes: Axes) -> Value:
        axes = _listed(axes)
        return self.common(shapes.Squeeze, x, squeeze_dims=axes) if axes else x

    def transpose(self, x: Value, permutation: Iterable[int]) -> Value:
        permutation = list(permutation)
        return (
            x
            if permutation == list(range(len(permutation)))
            else self.common(shapes.Transpose, x, self.ints(permutation))
        )

    def move_axis(self, x: Value, source: int, destination: int) -> Value:
        order = list(range(x.rank))
        order.insert(destination % x.rank, order.pop(source))
        return self.transpose(x, order)

    def broadcast_to(self, x: Value, shape: Sizes, *sources: Value) -> Value:
        if not isinstance(shape, Value) and x.type.dims == tuple(shape):
            return x
        return self.common(shapes.BroadcastTo, x, self.sizes(shape, x, *sources))

    def tile(self, x: Value, multiples: Sizes, *sources: Value) -> Value:
        return self.common(shapes.Tile, x, self.sizes(multiples, x, *sources))

    def fill(self, shape: Sizes, value: Tensor, *sources: Value) -> Value:
        return self.common(shapes.Fill, self.sizes(shape, *sources), *self.alike(value))

    def range(self, start: Tensor, limit: Tensor, delta: Tensor = 1) -> Value:
        return self.common(shapes.Range, *self.alike(start, limit, delta))

    # Cutting and joining.

    def slice(self, x: Value, begin: Sizes, size: Sizes, *sources: Value) -> Value:
        return self.common(slicing.Slice, x, self.sizes(begin, x, *sources), self.sizes(size, x, *sources))

    def index(self, x: Value, *index: Any) -> Value:
        """`x[index]`, where an entry is a `Size`, a slice of those, None or an ellipsis."""
        masks = dict.fromkeys(("begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"), 0)
        bounds: list[tuple[Size, Size, Size]] = []
        for position, entry in enumerate(index):
            if isinstance(entry, slice):
                masks["begin_mask"] |= (entry.start is None) << position
                masks["end_mask"] |= (entry.stop is None) << position
                bounds.append((entry.start or 0, entry.stop or 0, entry.step or 1))
            elif entry is None or entry is ...:
                masks["new_axis_mask" if entry is None else "ellipsis_mask"] |= 1 << position
                bounds.append((0, 0, 1))
            else:
                masks["shrink_axis_mask"] |= 1 << position
                bounds.append((entry, self.add(entry, 1) if isinstance(entry, Value) else entry + 1, 1))
        begin, end, strides = (self.sizes([bound[part] for bound in bounds], x) for part in range(3))
        return self.common(slicing.StridedSlice, x, begin, end, strides, **masks)  # type: ignore[arg-type]

    def along(self, x: Value, axis: int, entry: Any) -> Value:
        """`index` on one axis."""
        if x.type.dims is not None and not -x.rank <= axis < x.rank:
            raise ConversionError(f"axis {axis} is out of range for {x.type}")
        return self.index(x, *[slice(None)] * (axis if axis >= 0 else axis + x.rank), entry)

    def pad(self, x: Value, pairs: Sequence[Sequence[Size]] | Value, value: Tensor | None = None) -> Value:
        if not isinstance(pairs, Value):
            amounts = [amount for pair in pairs for amount in pair]
            if not any(amounts):
                return x
            pairs = self.reshape(self.sizes(amounts, x), [len(pairs), 2])
        if value is None:
            return self.common(slicing.Pad, x, pairs)
        return self.common(slicing.PadV2, x, pairs, self.alike(x, value)[1])

    def reverse(self, x: Value, axes: Axes) -> Value:
        return self.common(slicing.Reverse, x, self.ints(_listed(axes)))

    def concat(self, values: Sequence[Tensor], axis: int) -> Value:
        raise NotImplementedError

    def pack(self, values: Sequence[Tensor], axis: int = 0) -> Value:
        raise NotImplementedError

    def unpack(self, x: Value, axis: int = 0) -> list[Value]:
        return self.results(op_in_dialect(joining.Unpack, self.dialect), x, axis=axis, num=dims.static(x.shape[axis]))

    def split(self, x: Value, parts: int | Sequence[int], axis: int) -> list[Value]:
        """Splits `x` into a number of equal parts, or into parts of the given sizes."""
        count = parts if isinstance(parts, int) else len(parts)
        if count == 1:
            return [x]
        kind = op_in_dialect(joining.Split if isinstance(parts, int) else joining.SplitV, self.dialect)
        operands = (self.ints(axis), x) if isinstance(parts, int) else (x, self.ints(parts), self.ints(axis))
        return list(self.results(kind, *operands, types=(), **{kind.declared_attrs["count"].name: count}))

    def gather(self, params: Value, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> Value:
        raise NotImplementedError

    def gather_nd(self, params: Value, indices: Tensor) -> Value:
        return self.common(indexing.GatherNd, params, *self.alike(indices))

    def one_hot(self, indices: Value, depth: Size, on: Tensor = 1.0, off: Tensor = 0.0, axis: int = -1) -> Value:
        return self.common(indexing.OneHot, indices, self.size(depth, indices), *self.alike(on, off), axis=axis)

    # Reductions and products.

    def reduce(self, kind: type[Op], x: Value, axes: Axes | Value, keep_dims: bool = False) -> Value:
        return self.common(kind, x, self.ints(axes if isinstance(axes, Value) else _listed(axes)), keep_dims=keep_dims)

    sum, mean, prod = map(_ReductionMethod, (reductions.Sum, reductions.Mean, reductions.Prod))
    max, min = map(_ReductionMethod, (reductions.Max, reductions.Min))
    all, any = map(_ReductionMethod, (reductions.AllOf, reductions.AnyOf))

    def argmax(self, x: Value, axis: int, dtype: DType = dtypes.I32) -> Value:
        return self.common(reductions.ArgMax, x, self.ints(axis), type=Type(dtype, None))

    def argmin(self, x: Value, axis: int, dtype: DType = dtypes.I32) -> Value:
        return self.common(reductions.ArgMin, x, self.ints(axis), type=Type(dtype, None))

    def cumsum(self, x: Value, axis: int, *, exclusive: bool = False, reverse: bool = False) -> Value:
        return self.common(reductions.Cumsum, x, self.ints(axis), exclusive=exclusive, reverse=reverse)

    def softmax(self, x: Value) -> Value:
        return self.common(reductions.Softmax, x)

    def log_softmax(self, x: Value) -> Value:
        return self.common(reductions.LogSoftmax, x)

    def matmul(self, x: Tensor, y: Tensor, *, adj_x: bool = False, adj_y: bool = False) -> Value:
        """Multiplies operands of rank 2 or more, whose leading axes broadcast."""
        return self.common(products.BatchMatMul, *self.alike(x, y), adj_x=adj_x, adj_y=adj_y)


def _as_linear(size: Sym, other: Dim) -> tuple[int, int] | None:
    """(a, b), if `size` is `a * other + b` and `other` is more than one symbol, which may be no tensor's size."""
    if not isinstance(other, Sym) or other.atom is not None:
        return None
    monomial = next(filter(None, other.terms))
    factor = size.terms.get(monomial, 0) // other.terms[monomial]
    rest = size - other * factor
    return (factor, rest) if isinstance(rest, int) else None


def _exceeds_i32(value: Value) -> bool:
    if value.dtype is not dtypes.I64 or (value.content is None and not value.is_known):
        return False
    bounds = value.elements if dims.static(value.type.size) <= dims.MOST_AXES else ()
    return any(isinstance(bound, int) and not -(1 << 31) <= bound < 1 << 31 for bound in bounds)


def _listed(axes: Axes) -> tuple[int, ...]:
    return tuple(axes) if isinstance(axes, Iterable) else (axes,)
