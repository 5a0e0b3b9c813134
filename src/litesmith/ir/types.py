"""The types of values."""

from __future__ import annotations

from collections.abc import Iterable

from litesmith.ir import dims, dtypes
from litesmith.ir.dims import Dim, Shape, Unknown
from litesmith.ir.dtypes import DType
from litesmith.ir.quantization import Quantization


class Type:
    """An immutable tensor type. `dims` is None if it is unranked; `dtype` is the storage type if it is quantized.

    Two types are `==` only if their shapes are provably equal, so two unrelated `?` are not.
    """

    __slots__ = ("dims", "dtype", "is_static", "quant")

    def __init__(self, dtype: DType, shape: Shape | None, quant: Quantization | None = None) -> None:
        self.dtype = dtype
        self.dims = shape
        self.quant = quant
        self.is_static = shape is not None and dims.Sym not in map(type, shape)

    @staticmethod
    def of(dtype: DType, sizes: Iterable[int | None] | None, quant: Quantization | None = None) -> Type:
        """Makes a type from sizes as files store them, where None or a negative number is a dynamic size."""
        if sizes is None:
            return Type(dtype, None, quant)
        return Type(dtype, tuple(dims.unknown() if size is None or size < 0 else int(size) for size in sizes), quant)

    @property
    def shape(self) -> Shape:
        if self.dims is None:
            raise Unknown("the rank of a tensor is not known")
        return self.dims

    @property
    def static_shape(self) -> tuple[int, ...]:
        return tuple(map(dims.static, self.shape))

    @property
    def sizes(self) -> tuple[int, ...] | None:
        """The shape as files store it, with -1 for a dynamic size."""
        return None if self.dims is None else tuple(dim if isinstance(dim, int) else -1 for dim in self.dims)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Dim:
        return dims.product(self.shape)

    def with_shape(self, shape: Iterable[Dim] | None) -> Type:
        return Type(self.dtype, None if shape is None else tuple(shape), self.quant)

    def with_dtype(self, dtype: DType) -> Type:
        return Type(dtype, self.dims)

    def with_quant(self, quant: Quantization) -> Type:
        return Type(quant.storage, self.dims, quant)

    def with_fresh_symbols(self) -> Type:
        """Returns the type with each dynamic size replaced by a fresh symbol."""
        return self if self.is_static or self.dims is None else Type.of(self.dtype, self.sizes, self.quant)

    def shape_conflicts(self, other: Shape | None) -> bool:
        if self.dims is None or other is None or self.dims == other:
            return False
        return len(self.dims) != len(other) or any(
            isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(self.dims, other, strict=True)
        )

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Type)
            and self.dims == other.dims
            and self.dtype == other.dtype
            and self.quant == other.quant
        )

    def __hash__(self) -> int:
        return hash((self.dtype.name, self.dims))

    def __repr__(self) -> str:
        sizes = "*x" if self.dims is None else "".join(f"{dim}x" if isinstance(dim, int) else "?x" for dim in self.dims)
        return f"tensor<{sizes}{self.quant or self.dtype}>"


class OpaqueType(Type):
    """A type that is no tensor, such as `none`, `i32` or `!tf_executor.control`. It is known by its text."""

    __slots__ = ()

    def __init__(self, text: str) -> None:
        super().__init__(dtypes.named(text), None)

    def __repr__(self) -> str:
        return self.dtype.name


NONE = OpaqueType("none")

# The types of the values that only order ops, in the tf_executor dialect.
CONTROL = OpaqueType("!tf_executor.control")
TOKEN = OpaqueType("!tf_executor.token")
