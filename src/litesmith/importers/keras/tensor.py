"""Symbolic tensors with Python's operators, so that a layer's lowering reads like its `call` method."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.errors import ConversionError
from litesmith.formats.limits import PARTS
from litesmith.ir import DType, Op, Type, Value, dtypes, op_class
from litesmith.ir.builtin import UnknownOp

TensorLike: TypeAlias = "Tensor | ArrayLike"
Size: TypeAlias = "int | Tensor"

_builder: ContextVar[TfBuilder] = ContextVar("builder")
_KIND_ORDER = {"bool": 0, "uint": 1, "int": 1, "float": 2, "complex": 3}


def builder() -> TfBuilder:
    """The builder that tensors add their ops to."""
    return _builder.get()


@contextlib.contextmanager
def building(with_builder: TfBuilder) -> Iterator[None]:
    token = _builder.set(with_builder)
    try:
        yield
    finally:
        _builder.reset(token)


def binary(kind: type[Op]) -> Callable[[TensorLike, TensorLike], Tensor]:
    return lambda x1, x2: Tensor(builder().op(kind, *promoted(x1, x2)))


def _reflected(function: Callable[[TensorLike, TensorLike], Tensor]) -> Callable[[Tensor, TensorLike], Tensor]:
    return lambda x2, x1: function(x1, x2)


def divide(x1: TensorLike, x2: TensorLike) -> Tensor:
    return Tensor(builder().op(tf.RealDiv, *promoted(x1, x2, at_least_float=True)))


def matmul(x1: TensorLike, x2: TensorLike) -> Tensor:
    b, (left, right) = builder(), promoted(x1, x2)
    if right.rank == 1:
        return Tensor(b.squeeze(matmul(Tensor(left), Tensor(b.expand_dims(right, 1))).value, -1))
    if left.rank == 1:
        return Tensor(b.squeeze(b.matmul(b.expand_dims(left, 0), right), -2))
    return Tensor(b.op(tf.MatMul, left, right) if left.rank == right.rank == 2 else b.matmul(left, right))


class Tensor:
    """A value of the graph that is being built, with its implicit Keras mask."""

    __slots__ = ("mask", "value")
    __array_ufunc__ = None  # Makes NumPy leave `array * tensor` to us.

    def __init__(self, value: Value, mask: Tensor | None = None) -> None:
        self.value = value
        self.mask = mask

    @property
    def shape(self) -> tuple[int | None, ...]:
        """The static shape, with None for a dynamic size. `ops.shape` returns tensors for those."""
        return tuple(dim if isinstance(dim, int) else None for dim in self.value.shape)

    @property
    def ndim(self) -> int:
        return self.value.rank

    @property
    def dtype(self) -> str:
        return self.value.dtype.numpy_name

    def size(self, axis: int) -> Size:
        size = self.value.shape[axis]
        return size if isinstance(size, int) else Tensor(builder().dim(self.value, axis % self.ndim))

    def static_size(self, axis: int) -> int:
        size = self.value.shape[axis]
        if not isinstance(size, int):
            raise ConversionError(
                f"the size of axis {axis % self.ndim} of {self.value.type} has to be known",
                hint="give the model's input a fixed shape with --input NAME=1,224,224,3",
            )
        return size

    def with_mask(self, mask: Tensor | None) -> Tensor:
        return Tensor(self.value, mask)

    __add__, __sub__, __mul__, __pow__ = map(binary, (tf.AddV2, tf.Sub, tf.Mul, tf.Pow))
    __floordiv__, __mod__, __and__, __or__ = map(binary, (tf.FloorDiv, tf.FloorMod, tf.LogicalAnd, tf.LogicalOr))
    __lt__, __le__, __gt__, __ge__ = map(binary, (tf.Less, tf.LessEqual, tf.Greater, tf.GreaterEqual))
    __truediv__, __matmul__ = divide, matmul
    __radd__, __rmul__, __rand__, __ror__ = __add__, __mul__, __and__, __or__
    __rsub__, __rpow__, __rfloordiv__, __rmod__ = map(_reflected, (__sub__, __pow__, __floordiv__, __mod__))
    __rtruediv__, __rmatmul__ = map(_reflected, (divide, matmul))

    def __eq__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return binary(tf.Equal)(self, other)

    def __ne__(self, other: TensorLike) -> Tensor:  # type: ignore[override]
        return binary(tf.NotEqual)(self, other)

    def __neg__(self) -> Tensor:
        return Tensor(builder().neg(self.value))

    def __invert__(self) -> Tensor:
        return Tensor(builder().logical_not(self.value))

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no truth value while the model is converted; use ops.where")

    def __iter__(self) -> Iterator[Tensor]:
        PARTS.check(self.static_size(0))
        return (self[index] for index in range(self.static_size(0)))

    def __getitem__(self, key: Any) -> Tensor:
        entries = key if isinstance(key, tuple) else (key,)
        if any(np.ndim(entry) for entry in entries if not isinstance(entry, slice)):
            raise ConversionError("indexing with an array is not supported", hint="use take or take_along_axis")
        return Tensor(builder().index(self.value, *map(_index_entry, entries)))

    def __repr__(self) -> str:
        return f"Tensor(shape={self.shape}, dtype={self.dtype})"


def _index_entry(entry: Any) -> Any:
    if isinstance(entry, slice):
        return slice(*map(_index_entry, (entry.start, entry.stop, entry.step)))
    if isinstance(entry, Tensor):
        return builder().ints(entry.value)
    return entry if entry is None or entry is ... else int(entry)


def dtype_named(name: str) -> DType:
    return {"bfloat16": dtypes.BF16, "string": dtypes.STRING}.get(name) or dtypes.from_numpy(np.dtype(name))


def as_value(x: TensorLike, dtype: DType | None = None) -> Value:
    if isinstance(x, Tensor):
        return x.value if dtype is None else builder().cast(x.value, dtype)
    if isinstance(x, (list, tuple)) and any(isinstance(item, Tensor) for item in x):
        return as_value(Tensor(builder().pack(promoted(*x))), dtype)
    return builder().constant(x, dtype or _own_dtype(x))


def as_classes(x: TensorLike) -> Value:
    """The indices of a one-hot. Int64 ones stay as they are: any is valid, and a huge one must not wrap to a class."""
    return x.value if isinstance(x, Tensor) and x.value.dtype is dtypes.I64 else as_value(x, dtypes.I32)


def as_tensor(x: TensorLike) -> Tensor:
    return x if isinstance(x, Tensor) else Tensor(as_value(x))


def promoted(*operands: TensorLike, at_least_float: bool = False) -> list[Value]:
    """The operands in one element type. Plain numbers adopt the tensors' type, if it is of their kind or above."""
    strong = {x.value.dtype for x in operands if isinstance(x, Tensor)}
    weak = {_own_dtype(x) for x in operands if not isinstance(x, Tensor)} | ({dtypes.F32} if at_least_float else set())
    if len(strong) == 1 and not weak:
        return [as_value(x) for x in operands]
    top = max(_KIND_ORDER[dtype.kind] for dtype in strong | weak)
    candidates = [d for d in strong if _KIND_ORDER[d.kind] == top] or [d for d in weak if _KIND_ORDER[d.kind] == top]
    dtype = functools.reduce(_wider, candidates)
    return [as_value(x, dtype) for x in operands]


def _own_dtype(x: Any) -> DType:
    if isinstance(x, (list, tuple)) and (tensors := [item for item in x if isinstance(item, Tensor)]):
        return tensors[0].value.dtype
    array = np.asarray(x)
    if array.dtype.kind == "i" and not isinstance(x, np.ndarray):
        return dtypes.I32
    return dtypes.F32 if array.dtype == np.float64 else dtypes.from_numpy(array.dtype)


def _wider(a: DType, b: DType) -> DType:
    if a is not b and dtypes.BF16 in (a, b):
        return dtypes.F64 if dtypes.F64 in (a, b) else dtypes.F32
    wider = dtypes.from_numpy(np.result_type(a.numpy, b.numpy))
    return dtypes.I32 if wider is dtypes.I64 and wider not in (a, b) else wider  # Keras never widens to 64 bits.


def size_values(sizes: Sequence[Size | None] | Size) -> list[int | Value] | Value:
    """Converts sizes to the form that the builder takes. None becomes -1."""
    if isinstance(sizes, Tensor) and sizes.ndim:
        return sizes.value
    listed = [sizes] if isinstance(sizes, (int, Tensor)) else sizes
    return [-1 if size is None else _index_entry(size) for size in listed]


def tf_op(name: str, *operands: Value, dtype: DType | None = None, **attrs: Any) -> list[Tensor]:
    """Creates a tf op by its name, and returns its results."""
    kind = op_class(f"tf.{name}")
    if issubclass(kind, UnknownOp):
        raise ConversionError(f"it needs the op {name}, which litesmith does not have")
    types = () if dtype is None else (Type(dtype, None),)
    return [Tensor(value) for value in builder().results(kind, *operands, types=types, **attrs)]
