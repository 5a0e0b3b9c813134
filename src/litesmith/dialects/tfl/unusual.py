"""Builtins that litesmith never writes by itself, but that files from other converters hold."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import Reshaping, requested_shape
from litesmith.dialects.common.scattering import scatter
from litesmith.dialects.kernels import convolution
from litesmith.dialects.kernels.window import Window
from litesmith.dialects.tfl.affine import Pool
from litesmith.ir import Array, Attr, DType, Op, Operand, Shape, Value, dims, dtypes


class L2Pool2D(Pool, name="tfl.l2_pool_2d"):
    def evaluate(self, x: Array) -> Array:
        return self.activate(np.sqrt(convolution.average_pool(x * x, self.window)))


class Densify(Reshaping, name="tfl.densify"):
    """A sparse constant is held with its zeros, so nothing is left to do."""

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array) -> Array:
        return x


class Lookup(Op):
    """An op that picks rows of its last operand."""

    ids = Operand(0, rank=1)
    table = Operand(-1)

    @property
    def data_operands(self) -> list[Value]:
        return [self.table]


class EmbeddingLookup(Lookup, name="tfl.embedding_lookup"):
    def infer_shape(self) -> Shape:
        return (*self.ids.shape, *self.table.shape[1:])

    def evaluate(self, ids: Array, table: Array) -> Array:
        if (ids < 0).any():
            raise IndexError(f"index {ids.min()} is not in [0, {len(table)})")
        return np.asarray(table[ids])


class HashtableLookup(Lookup, name="tfl.hashtable_lookup"):
    """The row of each id among the sorted keys, or zeros; and whether it was found."""

    keys = Operand(1, rank=1)

    def infer_dtype(self) -> list[DType]:
        return [self.table.dtype, dtypes.U8]

    def infer_shape(self) -> list[Shape | None]:
        return [(*self.ids.shape, *self.table.shape[1:]), self.ids.shape]

    def evaluate(self, ids: Array, keys: Array, table: Array) -> list[Array]:
        places = np.minimum(np.searchsorted(keys, ids), len(keys) - 1)
        rows, found = table[places], keys[places] == ids
        rows[~found] = b"" if table.dtype.hasobject else 0
        return [rows, found]


class EmbeddingLookupSparse(Lookup, name="tfl.embedding_lookup_sparse"):
    """Combines weighted rows over the last axis of a sparse tensor of ids."""

    indices = Operand(1, rank=2)
    dense_shape = Operand(2, rank=1)
    weights = Operand(3, rank=1)
    combiner = Attr("SUM", choices=("SUM", "MEAN", "SQRTN"))

    def infer_shape(self) -> Shape:
        return (*requested_shape(self.dense_shape)[:-1], *self.table.shape[1:])

    def evaluate(self, ids: Array, indices: Array, dense_shape: Array, weights: Array, table: Array) -> Array:
        def totals(rows: Array) -> Array:
            return scatter(np.zeros((*dense_shape[:-1], *rows.shape[1:])), indices[:, :-1], rows, "sum")

        weights = weights.reshape(-1, *[1] * (table.ndim - 1))
        if self.combiner == "SUM":
            return totals(table[ids] * weights)
        divisor = totals(weights) if self.combiner == "MEAN" else np.sqrt(totals(weights * weights))
        return np.asarray(totals(table[ids] * weights) / np.where(divisor == 0, 1, divisor))


class Dilate(Op, name="tfl.dilate"):
    """Spreads the elements apart, with `value` between them."""

    x = Operand(0)
    dilations = Operand(1, rank=1)
    value = Operand(2)

    def infer_shape(self) -> Shape:
        return tuple((n - 1) * d + 1 for n, d in zip(self.x.shape, requested_shape(self.dilations), strict=True))

    def evaluate(self, x: Array, dilations: Array, value: Array) -> Array:
        result = np.full(np.maximum((np.array(x.shape) - 1) * dilations + 1, 0), value, x.dtype)
        result[tuple(slice(None, None, step) for step in dilations.tolist())] = x
        return result


class ReduceWindow(Op, name="tfl.reduce_window"):
    x = Operand(0)
    initial = Operand(1)
    window_shape = Operand(2, rank=1)
    strides = Operand(3, rank=1)
    dilations = Operand(4, rank=1)
    reduce_function = Attr[str](choices=("ADD", "MUL", "MINIMUM", "MAXIMUM", "ALL", "ANY"))

    def infer_shape(self) -> Shape:
        return Window(self.window_shape.ints, self.strides.ints, self.dilations.ints, "VALID").output(self.x.shape)

    def evaluate(self, x: Array, initial: Array, size: Array, strides: Array, dilations: Array) -> Array:
        ufuncs = {"MUL": "multiply", "ALL": "logical_and", "ANY": "logical_or"}
        combine = getattr(np, ufuncs.get(self.reduce_function, self.reduce_function.lower()))
        window = Window(tuple(size.tolist()), tuple(strides.tolist()), tuple(dilations.tolist()), "VALID")
        total = np.full(list(map(dims.static, window.output(x.shape))), initial)
        for _, part in window.taps(total.shape):
            total = combine(total, x[part[1:]])
        return total
