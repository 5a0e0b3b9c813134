"""The data of constants, kept lazy so that weights are touched once and splats never expand."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from litesmith.ir import dtypes
from litesmith.ir.dims import Unknown
from litesmith.ir.dtypes import Array, DType
from litesmith.ir.types import Type

SMALL = 4096
"""Constants of up to this many elements are computed eagerly and kept. Larger ones are computed on each read."""


class Dense:
    """An immutable tensor of known type, whose elements are in memory, one repeated value, deferred or elided."""

    __slots__ = ("_array", "_compute", "_pieces", "_recipe", "cost", "dtype", "is_splat", "operands", "shape", "size")

    def __init__(self, dtype: DType, shape: tuple[int, ...]) -> None:
        """Makes an elided constant: one that has a type but no data, and so can be moved but never folded."""
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape)
        self.is_splat = False
        self.cost = 0
        self.operands: Sequence[Dense] = ()  # The constants that a deferred one is computed from.
        self._array: Array | None = None
        self._compute: Callable[[], Array] | None = None
        self._pieces: Callable[[], Iterator[Array]] | None = None
        self._recipe: Callable[[], Hashable] | None = None

    @staticmethod
    def of(values: ArrayLike, dtype: DType | None = None) -> Dense:
        array = np.asarray(values, dtype.numpy if dtype else None)
        dense = Dense(dtype or dtypes.from_numpy(array.dtype), array.shape)
        dense._array = array
        dense.is_splat = array.size == 1
        return dense

    @staticmethod
    def splat(value: ArrayLike, dtype: DType, shape: tuple[int, ...]) -> Dense:
        dense = Dense(dtype, shape)
        dense._array = np.broadcast_to(np.asarray(value, dtype.numpy).reshape(()), shape)
        dense.is_splat = dense.size > 0
        return dense

    @staticmethod
    def deferred(
        dtype: DType,
        shape: tuple[int, ...],
        compute: Callable[[], Array],
        *,
        cost: int = 1,
        pieces: Callable[[], Iterator[Array]] | None = None,
        recipe: Callable[[], Hashable] | None = None,
        operands: Sequence[Dense] = (),
    ) -> Dense:
        """A constant that `compute` makes each time that it is read.

        `cost` counts the steps behind it. `pieces` gives the same elements in row-major order, a part at a time.
        `recipe` describes the computation, so that two equal ones are known to be so without being done.
        """
        dense = Dense(dtype, shape)
        dense._compute, dense._pieces, dense._recipe, dense.cost = compute, pieces, recipe, cost
        dense.is_splat, dense.operands = dense.size == 1, operands
        return dense

    @property
    def type(self) -> Type:
        return Type(self.dtype, self.shape)

    @property
    def is_elided(self) -> bool:
        return self._array is None and self._compute is None

    def array(self) -> Array:
        """The elements. The array may be a view with any strides, and must not be written to."""
        if self._array is not None:
            return self._array
        if self._compute is None:
            raise Unknown("the data of a constant was elided")
        array = np.asarray(self._compute(), self.dtype.numpy).reshape(self.shape)
        if self.size <= SMALL:
            self._array, self._compute, self._pieces, self.cost, self.operands = array, None, None, 0, ()
        return array

    def pieces(self) -> Iterator[Array]:
        """Yields the elements in row-major order, in pieces, without holding them all if the source allows it."""
        return self._pieces() if self._pieces else iter((self.array(),))

    def uniform(self) -> Any:
        """The Python scalar that every element equals, or None. Large deferred constants are not read to find out."""
        if self.is_elided or not self.size or (self._array is None and self.size > SMALL):
            return None
        array = self.array()
        first = array.item(0)
        return first if self.is_splat or (array.item(-1) == first and (array == array.flat[0]).all()) else None

    def key(self) -> Hashable:
        """Returns a hashable key that is equal for constants that are known to hold the same bits."""
        if self._recipe is not None and self.size > SMALL:
            return self._recipe()
        if self.is_elided or self.dtype.numpy.hasobject or (self.size > SMALL and not self.is_splat):
            return id(self)
        array = self.array()
        return self.dtype.name, self.shape, (array.flat[0] if self.is_splat else array).tobytes()

    def __repr__(self) -> str:
        shown = self.array().tolist() if self.size <= 16 and not self.is_elided else "..."
        return f"dense<{shown}> : {self.type}"
