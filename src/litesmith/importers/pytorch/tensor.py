"""A tensor as PyTorch has it: it promotes types, can be a view of another, and can be written in place.

The IR is functional. A write gives the tensor a new value, and each view on the way up gives its base a new one. Other
views of the same storage are taken again when they are next read.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from litesmith.dialects import aten
from litesmith.formats.pytorch.program import TensorMeta
from litesmith.importers.pytorch import promotion
from litesmith.ir import Dim, DType, Op, Shape, Type, Value, dims, dtypes, op_class

Number: TypeAlias = bool | int | float | complex
Operand: TypeAlias = "Tensor | Number"
Int: TypeAlias = "Tensor | int"
"""An integer that may be known only at run time: PyTorch's `SymInt`."""


class Unsupported(Exception):
    """A call that litesmith cannot convert. The message says why."""


class GraphBuilder(aten.AtenBuilder):
    """The builder of one program. It knows what the file declares of the call that is being imported."""

    operand_meta: TensorMeta | None = None
    """The type and the strides of its first operand."""

    result_metas: Sequence[TensorMeta | None] = ()
    shape_of: Callable[[TensorMeta], Shape]

    def result_shape(self, index: int = 0) -> Shape:
        if (meta := self.result_metas[index]) is None:
            raise ValueError("its result is no tensor")
        return self.shape_of(meta)

    @property
    def result_dtype(self) -> DType:
        """The element type of the first result. For a factory such as `zeros` it shows the default type."""
        if (meta := self.result_metas[0]) is None:
            raise ValueError("its result is no tensor")
        return aten.ELEMENT_TYPES[meta.dtype.name]

    def tensor(self, data: Operand | Sequence[Any] | np.ndarray[Any, Any], dtype: DType) -> Tensor:
        """Numbers as a tensor of this type. They wrap and round as in C."""
        if isinstance(data, Tensor):
            return Tensor(self, self.cast(data.value, dtype))
        with np.errstate(all="ignore"):
            return Tensor(self, self.constant(np.asarray(data).astype(dtype.numpy), dtype))

    def filled(self, shape: Sequence[Int], value: Operand, dtype: DType) -> Tensor:
        element = self.tensor(value, dtype).reshape([])
        return Tensor(self, self.fill(unwrapped(shape), element.value)) if shape else element

    def count(self, limit: Int, dtype: DType = dtypes.I32) -> Tensor:
        """0, 1, ... up to `limit`."""
        return Tensor(self, self.range(0, self.tensor(limit, dtypes.I32).value)).to(dtype)


class View(NamedTuple):
    """How a tensor is taken from `base`, and what `base` becomes if the tensor is given a new value."""

    base: Tensor
    read: Callable[[Tensor], Tensor]
    write: Callable[[Tensor, Tensor], Tensor] | None


def _binary(kind: type[Op], of_bools: type[Op] | None = None) -> Callable[[Operand, Operand], Tensor]:
    return lambda x, y: binary(kind, x, y, of_bools)


def _reflected(function: Callable[[Operand, Operand], Tensor]) -> Callable[[Operand, Operand], Tensor]:
    return lambda y, x: function(x, y)


def _function(name: str) -> Callable[[Tensor], Tensor]:
    return lambda x: x.floating().apply(aten.REAL_FUNCTIONS[name])


def _reduction(kind: type[Op]) -> Callable[..., Tensor]:
    def reduce(x: Tensor, axes: Iterable[int], keepdim: bool = False) -> Tensor:
        axes = sorted(map(x.axis, axes))
        return x.apply(kind, x.b.ints(axes), keep_dims=bool(keepdim)) if axes and x.rank else x.copy()

    return reduce


class Tensor:
    """A value of the graph. With `is_number` it is a Python number that is known only at run time, such as a size."""

    __slots__ = ("_root", "_seen", "_value", "_view", "b", "is_number", "version")

    def __init__(self, b: GraphBuilder, value: Value, *, is_number: bool = False) -> None:
        self.b, self._value, self.is_number = b, value, is_number
        self._view: View | None = None
        self._root = self  # The tensor that owns the storage.
        self.version = 0  # On a root: the number of writes to the storage.
        self._seen = 0  # The root's version when `_value` was computed.

    def __bool__(self) -> bool:
        raise Unsupported("it needs a number that is known only at run time")

    # Storage.

    @property
    def value(self) -> Value:
        stale, tensor = [], self
        while tensor._seen != self._root.version and tensor._view is not None:
            stale.append((tensor, tensor._view))
            tensor = tensor._view.base
        for tensor, view in reversed(stale):
            tensor._value, tensor._seen = view.read(view.base.copy()).value, self._root.version
        return self._value

    def copy(self) -> Tensor:
        return Tensor(self.b, self.value, is_number=self.is_number)

    def write(self, new: Tensor) -> None:
        """Overwrites the elements with those of `new`, which has this shape and type."""
        views, tensor = [], self
        while tensor._view is not None:
            views.append(tensor._view)
            tensor = tensor._view.base
        # Elements of an expanded or an unfolded view may share their storage, so only those of `self` may be written.
        count = max((index for index, view in enumerate(views, 1) if view.write is None), default=0)
        written = [(views[count - 1].base, _write_by_position(views[:count], new)) if count else (self, new.copy())]
        for view in views[count:]:
            assert view.write is not None
            written.append((view.base, view.write(view.base.copy(), written[-1][1]).copy()))
        self._root.version += 1
        for tensor, result in written:
            tensor._value, tensor._seen = result._value, self._root.version

    def view(
        self,
        read: Callable[[Tensor], Tensor],
        write: Callable[[Tensor, Tensor], Tensor] | None = None,
        value: Value | None = None,
    ) -> Tensor:
        """`read(self)`, sharing this storage. `write(base, new)` inverts it; by default, element by element."""
        result = self.wrap(value or read(self.copy()).value)
        result._view = View(self, read, write)
        result._root, result._seen = self._root, self._root.version
        return result

    # Ops.

    def wrap(self, value: Value) -> Tensor:
        return Tensor(self.b, value)

    def results(self, kind: type[Op], *others: Tensor | Value | None, **attrs: Any) -> list[Tensor]:
        operands = (other.value if isinstance(other, Tensor) else other for other in others)
        return list(map(self.wrap, self.b.results(kind, self.value, *operands, **attrs)))

    def apply(self, kind: type[Op], *others: Tensor | Value | None, **attrs: Any) -> Tensor:
        return self.results(kind, *others, **attrs)[0]

    def retyped(self, kind: type[Op], dtype: DType, *others: Tensor | Value, **attrs: Any) -> Tensor:
        """As `apply`, for an op whose element type has to be given."""
        return self.apply(kind, *others, types=[Type(dtype, None)], **attrs)

    # Types and sizes.

    @property
    def dtype(self) -> DType:
        return self._value.dtype

    @property
    def rank(self) -> int:
        return self._value.rank

    @property
    def shape(self) -> Shape:
        return self._value.shape

    def to(self, dtype: DType | None) -> Tensor:
        return self.copy() if dtype is None else self.b.tensor(self, dtype)

    def floating(self) -> Tensor:
        """The tensor as functions such as `sin` take it: integers and booleans become the default float."""
        return self if self.dtype.kind in ("float", "complex") else self.to(dtypes.F32)

    def axis(self, dim: int, extra: int = 0) -> int:
        """`dim` counted from the front, among the axes and `extra` more. A scalar takes 0 and -1."""
        count = max(self.rank + extra, 1)
        if not -count <= dim < count:
            raise ValueError(f"a tensor with {self.rank} axes has no axis {dim}")
        return operator.index(dim) % count

    def size(self, dim: int) -> Int:
        size = self.shape[self.axis(dim)] if self.rank else 1
        return size if isinstance(size, int) else Tensor(self.b, self.b.dim(self.value, self.axis(dim)), is_number=True)

    def sizes(self, start: int = 0, stop: int | None = None) -> list[Int]:
        return [self.size(axis) for axis in range(self.rank)[start:stop]]

    def numel(self, start: int = 0, stop: int | None = None) -> Int:
        return product(self.sizes(start, stop))

    def places(self, dim: int) -> Tensor:
        """The indices along one axis, shaped to broadcast against this tensor."""
        return self.b.count(self.size(dim)).reshape([-1, *[1] * (self.rank - 1 - self.axis(dim))])

    # Arithmetic.

    __add__, __mul__ = _binary(aten.Add, aten.LogicalOr), _binary(aten.Mul, aten.LogicalAnd)
    __sub__, __floordiv__, __mod__ = _binary(aten.Sub), _binary(aten.FloorDivide), _binary(aten.Remainder)
    __radd__, __rmul__, __rsub__ = __add__, __mul__, _reflected(__sub__)
    __rfloordiv__, __rmod__ = _reflected(__floordiv__), _reflected(__mod__)
    __lt__, __le__, __gt__, __ge__ = _binary(aten.Lt), _binary(aten.Le), _binary(aten.Gt), _binary(aten.Ge)
    __and__, __or__ = _binary(aten.BitwiseAnd, aten.LogicalAnd), _binary(aten.BitwiseOr, aten.LogicalOr)
    __rand__, __ror__ = __and__, __or__
    eq, ne = _binary(aten.Eq, aten.Eq), _binary(aten.Ne, aten.Ne)
    exp, log, log1p, sqrt, rsqrt = map(_function, ("exp", "log", "log1p", "sqrt", "rsqrt"))

    def __truediv__(self, other: Operand) -> Tensor:
        return divide(self, other)

    def __rtruediv__(self, other: Operand) -> Tensor:
        return divide(other, self)

    def __neg__(self) -> Tensor:
        return Tensor(self.b, self.b.neg(self.value), is_number=self.is_number)

    def __abs__(self) -> Tensor:
        if self.dtype.kind == "complex":
            return self.apply(op_class("aten.complex_abs"))
        return self.copy() if self.dtype.kind in ("uint", "bool") else self.apply(aten.Abs)

    def __invert__(self) -> Tensor:
        return self.apply(aten.LogicalNot if self.dtype is dtypes.BOOL else aten.BitwiseNot)

    sum, mean, prod = _reduction(aten.Sum), _reduction(aten.Mean), _reduction(aten.Prod)
    amax, amin = _reduction(aten.Amax), _reduction(aten.Amin)
    all, any = _reduction(aten.AllOf), _reduction(aten.AnyOf)

    # Views.

    def reshape(self, shape: Sequence[Int]) -> Tensor:
        return self.view(lambda x: x.wrap(x.b.reshape(x.value, unwrapped(shape))), _reshape_back)

    def flatten(self, start: int = 0, end: int = -1) -> Tensor:
        start, stop = self.axis(start), self.axis(end) + 1
        if stop - start == 1 and self.rank:
            return self
        return self.reshape([*self.sizes(0, start), self.numel(start, stop), *self.sizes(stop)])

    def unflatten(self, dim: int, sizes: Sequence[Int]) -> Tensor:
        return self.reshape([*self.sizes(0, self.axis(dim)), *sizes, *self.sizes(self.axis(dim) + 1)])

    def unsqueeze(self, dim: int) -> Tensor:
        return self.view(lambda x: x.wrap(x.b.expand_dims(x.value, x.axis(dim, 1))), lambda _, new: new.squeeze([dim]))

    def squeeze(self, axes: Iterable[int]) -> Tensor:
        axes = sorted(map(self.axis, axes))
        return self.view(lambda x: x.wrap(x.b.squeeze(x.value, axes)), _reshape_back)

    def with_rank(self, rank: int) -> Tensor:
        """The tensor with as many leading axes of size 1 as give it this rank."""
        return functools.reduce(lambda x, _: x.unsqueeze(0), range(rank - self.rank), self)

    def permute(self, order: Iterable[int]) -> Tensor:
        order = list(map(self.axis, order))
        back = np.argsort(order).tolist()
        return self.view(lambda x: x.wrap(x.b.transpose(x.value, order)), lambda _, new: new.permute(back))

    def transpose(self, first: int, second: int) -> Tensor:
        swapped = {self.axis(first): self.axis(second), self.axis(second): self.axis(first)}
        return self.permute(swapped.get(axis, axis) for axis in range(self.rank))

    def movedim(self, source: int, destination: int) -> Tensor:
        order = [axis for axis in range(self.rank) if axis != self.axis(source)]
        order.insert(self.axis(destination), self.axis(source))
        return self.permute(order[: self.rank])

    def expand(self, shape: Sequence[Int]) -> Tensor:
        if tuple(map(known, shape)) == self.shape:
            return self
        if not self.rank:
            return self.view(lambda x: x.b.filled(shape, x, x.dtype))
        return self.view(lambda x: x.wrap(x.b.broadcast_to(x.value, unwrapped(shape))))

    def expand_as(self, other: Tensor) -> Tensor:
        return self if self.shape == other.shape else self.expand(other.sizes())

    def select(self, dim: int, index: Int, value: Value | None = None) -> Tensor:
        dim = self.axis(dim)

        def write(base: Tensor, new: Tensor) -> Tensor:
            return base.with_part(dim, base.position(dim, index), new.unsqueeze(dim))

        return self.view(lambda x: x.wrap(x.b.along(x.value, dim, *unwrapped([index]))), write, value)

    def slice(self, dim: int, start: Int | None, end: Int | None, step: int = 1) -> Tensor:
        """`x[start:end:step]` along one axis, with Python's clamping."""
        dim = self.axis(dim)
        start = None if isinstance(start, int) and start == 0 else start
        end = None if isinstance(end, int) and end >= dtypes.I32.limits[1] else end
        if start is None and step == 1 and (end is None or known(end) == self.shape[dim]):
            return self

        def read(x: Tensor) -> Tensor:
            first, last = (None if bound is None else x._bound(bound) for bound in (start, end))
            return x.wrap(x.b.along(x.value, dim, slice(first, last, step)))

        def write(base: Tensor, new: Tensor) -> Tensor:
            first = 0 if start is None else minimum(maximum(base.position(dim, start), 0), base.size(dim))
            if step == 1:
                return base.with_part(dim, first, new)
            places = base.b.count(new.size(dim)) * step + first
            return base.movedim(dim, 0).apply(aten.IndexPut, new.movedim(dim, 0), places).movedim(0, dim)

        return self.view(read, write)

    def narrow(self, dim: int, start: Int, length: Int, value: Value | None = None) -> Tensor:
        """`length` elements from `start` on, which all exist."""
        dim = self.axis(dim)
        if known(length) == self.shape[dim]:
            return self

        def read(x: Tensor) -> Tensor:
            before, after = [0] * dim, [0] * (x.rank - dim - 1)
            sizes: list[Int] = [size if isinstance(size, int) else -1 for size in x.shape]
            sizes[dim] = length
            return x.wrap(x.b.slice(x.value, unwrapped([*before, start, *after]), unwrapped(sizes)))

        return self.view(read, lambda base, new: base.with_part(dim, start, new), value)

    def split(self, dim: int, lengths: Sequence[Int]) -> list[Tensor]:
        values: Sequence[Value | None] = [None] * len(lengths)
        static = [length for length in lengths if isinstance(length, int) and length > 0]
        if len(static) == len(lengths) > 1:
            axis, count = self.b.ints(self.axis(dim)), len(static)
            if len(set(static)) == 1:
                values = self.b.results(aten.Chunk, axis, self.value, num_split=count)
            else:
                values = self.b.results(aten.SplitWithSizes, self.value, self.b.ints(static), axis, num_split=count)
        parts: list[Tensor] = []
        start: Int = 0
        for length, value in zip(lengths, values, strict=True):
            parts.append(self.narrow(dim, start, length, value))
            start += length
        return parts

    # Copies.

    def position(self, dim: int, index: Int) -> Int:
        """An index that may count from the end, as one that counts from the front."""
        if isinstance(index, int):
            return index + self.size(dim) if index < 0 else index
        if dims.is_nonnegative(known(index)):
            return index
        return as_number(where(index < 0, index + self.size(dim), index))

    def with_part(self, dim: int, start: Int, part: Tensor) -> Tensor:
        return self.apply(aten.SliceScatter, part, self.b.tensor(start, dtypes.I32), dim=dim)

    def index_select(self, dim: int, indices: Tensor) -> Tensor:
        """The slices at `indices`, which have any shape and are not negative."""
        return self.wrap(self.b.gather(self.value, indices.value, self.axis(dim)))

    def pad(self, pairs: dict[int, tuple[Int, Int]], value: Operand = 0) -> Tensor:
        """Adds `(before, after)` elements to each axis in `pairs`. Neither is negative."""
        by_axis = {self.axis(dim): unwrapped(pair) for dim, pair in pairs.items()}
        is_zero = not isinstance(value, Tensor) and value == 0
        filler = None if is_zero else self.b.tensor(value, self.dtype).value
        return self.wrap(self.b.pad(self.value, [by_axis.get(axis, [0, 0]) for axis in range(self.rank)], filler))

    def _bound(self, bound: Int) -> int | Value:
        low, high = dtypes.I32.limits
        return min(max(bound, low), high) if isinstance(bound, int) else self.b.saturated(bound.value)


def _reshape_back(base: Tensor, new: Tensor) -> Tensor:
    return new.reshape(base.sizes())


def _write_by_position(views: Sequence[View], new: Tensor) -> Tensor:
    """Writes through a chain of views, innermost first, by taking the same views of the elements' positions."""
    base = views[-1].base.copy()
    if new.dtype.kind == "complex" or any(view.base.dtype is not new.dtype for view in views):
        raise Unsupported("it writes through a view that changes the type, and through one that repeats or skips")
    positions = base.b.count(base.numel()).reshape(base.sizes())
    for view in reversed(views):
        positions = view.read(positions)
    return base.flatten().apply(aten.IndexPut, new.flatten(), positions.flatten()).reshape(base.sizes())


def unwrapped(sizes: Iterable[Int]) -> list[int | Value]:
    """Sizes as the builder takes them."""
    return [size.value if isinstance(size, Tensor) else operator.index(size) for size in sizes]


def known(size: Int) -> Dim:
    """What inference knows of an integer: its value, a polynomial of sizes, or else a fresh symbol."""
    if not isinstance(size, Tensor):
        return size
    return dims.unknown_value() if size.value.content is None and not size.value.is_known else size.value.elements[0]


def as_number(x: Tensor) -> Tensor:
    """A tensor with one element as a Python number."""
    return Tensor(x.b, x.reshape([]).value, is_number=True)


def product(sizes: Iterable[Int]) -> Int:
    factors = list(sizes)
    static = math.prod(size for size in factors if isinstance(size, int))
    varying: list[Any] = [size for size in factors if isinstance(size, Tensor)]
    total: Int = functools.reduce(operator.mul, varying + [static] * (static != 1 or not varying))
    return total


def default_type(number: Operand) -> DType:
    """The type that a Python number has as a tensor."""
    kind = number.dtype.kind.replace("uint", "int") if isinstance(number, Tensor) else type(number).__name__
    return promotion.DEFAULTS[kind]


def common_type(*operands: Operand) -> DType:
    """The type in which PyTorch computes an elementwise operator on these operands."""
    tensors = [x for x in operands if isinstance(x, Tensor) and not x.is_number]
    numbers = [default_type(x) for x in operands if not isinstance(x, Tensor) or x.is_number]
    dtype = promotion.result_type(
        (x.dtype for x in tensors if x.rank), (x.dtype for x in tensors if not x.rank), numbers
    )
    if tensors:
        return dtype
    # Python's own arithmetic. Sizes stay in 32 bits, as a .tflite file has them.
    is_narrow = all(x.dtype.bits <= 32 if isinstance(x, Tensor) else abs(x) < 1 << 31 for x in operands)
    return dtypes.F64 if dtype.is_float else dtypes.I32 if dtype.is_integer and is_narrow else dtype


def builder_of(*operands: Operand) -> GraphBuilder:
    if (tensor := next((x for x in operands if isinstance(x, Tensor)), None)) is None:
        raise TypeError("none of its operands is a tensor")
    return tensor.b


def promoted(*operands: Operand) -> list[Tensor]:
    b, dtype = builder_of(*operands), common_type(*operands)
    return [b.tensor(x, dtype) for x in operands]


def binary(kind: type[Op], x: Operand, y: Operand, of_bools: type[Op] | None = None) -> Tensor:
    """An elementwise op with PyTorch's promotion. Booleans go to the op `of_bools`, or else count as integers."""
    b, dtype = builder_of(x, y), common_type(x, y)
    wide = dtype
    if dtype is dtypes.BOOL:
        kind, wide = (of_bools, dtype) if of_bools else (kind, dtypes.I32)
    elif dtype.is_float and dtype.bits == 16 and kind.result_dtype is None and any(map(_needs_32_bits, (x, y))):
        wide = dtypes.F32
    value = b.op(kind, b.tensor(x, wide).value, b.tensor(y, wide).value)
    is_number = all(not isinstance(each, Tensor) or each.is_number for each in (x, y))
    return Tensor(b, value if kind.result_dtype else b.cast(value, dtype), is_number=is_number)


def _needs_32_bits(x: Operand) -> bool:
    """PyTorch does not round a Python number to a 16-bit float before it computes with it."""
    return isinstance(x, (int, float)) and x != 0 and not 1e-4 < abs(x) < 6e4


def divide(x: Operand, y: Operand) -> Tensor:
    if common_type(x, y).kind in ("float", "complex"):
        return binary(aten.Div, x, y)
    real = common_type(x, y, 1.0)
    x, y = (Tensor(v.b, v.to(real).value, is_number=v.is_number) if isinstance(v, Tensor) else v for v in (x, y))
    return binary(aten.Div, x, y)


def maximum(x: Any, y: Any) -> Any:
    is_static = not (isinstance(x, Tensor) or isinstance(y, Tensor))
    return max(x, y) if is_static else binary(aten.Maximum, x, y, aten.LogicalOr)


def minimum(x: Any, y: Any) -> Any:
    is_static = not (isinstance(x, Tensor) or isinstance(y, Tensor))
    return min(x, y) if is_static else binary(aten.Minimum, x, y, aten.LogicalAnd)


def where(condition: Tensor, x: Operand, y: Operand) -> Tensor:
    dtype = common_type(x, y) if condition.is_number else common_type(x, y, condition.to(dtypes.BOOL))
    return condition.to(dtypes.BOOL).apply(aten.Where, condition.b.tensor(x, dtype), condition.b.tensor(y, dtype))


def cat(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0].wrap(parts[0].b.concat([part.value for part in parts], parts[0].axis(dim)))


def stack(parts: Sequence[Tensor], dim: int) -> Tensor:
    return parts[0].wrap(parts[0].b.pack([part.value for part in parts], parts[0].axis(dim, 1)))


def broadcast_sizes(*tensors: Tensor) -> list[Int]:
    """The sizes that the tensors broadcast to. PyTorch never broadcasts an axis of dynamic size."""
    sizes: list[Int] = []
    for axis in range(-max(x.rank for x in tensors), 0):
        having = [x for x in tensors if x.rank >= -axis and x.shape[axis] != 1]
        sizes.append(min(having, key=lambda x: not isinstance(x.shape[axis], int)).size(axis) if having else 1)
    return sizes
