"""The tf ops on sparse tensors, each of which is the indices of its entries, their values, and its shape."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from litesmith.dialects.common import named, normal_axis, requested_shape, shape_of_rank
from litesmith.dialects.common.scattering import Combination, reduce_segments, scatter
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, Value, dims, op_class
from litesmith.ir.dtypes import BOOL, I64


def _require_entries(indices: Array, values: Array, shape: Array) -> None:
    if indices.shape != (len(values), len(shape)) or ((indices < 0) | (indices >= shape)).any():
        raise ValueError(f"indices of shape {indices.shape} do not place {len(values)} values in {shape.tolist()}")


def _in_order(indices: Array, values: Array) -> list[Array]:
    order = np.lexsort(indices.T[::-1])
    return [indices[order], values[order]]


def _grouped(indices: Array) -> tuple[Array, Array]:
    """The distinct indices in order, and where each entry's is among them."""
    distinct, groups = np.unique(indices, axis=0, return_inverse=True)
    return distinct, groups.ravel()


def count_in_rows(rows: Array, ids: Array, weights: Array, shape: tuple[int, int], binary: bool) -> Array:
    """Adds each weight, or 1 if there are none, to the bin of its id in its row. Ids past the last bin are dropped."""
    kept = ids < shape[1]
    added = weights[kept] if weights.size and not binary else np.ones((), weights.dtype)
    return scatter(np.zeros(shape, weights.dtype), np.stack([rows, ids], 1)[kept], added, "max" if binary else "sum")


class OnSparse(Op):
    """An op whose first operands are a sparse tensor."""

    indices = Operand(0, rank=2)
    values = Operand(1, rank=1)
    dense_shape = Operand(2, rank=1)
    data_slice = slice(1, 2)

    @property
    def rank(self) -> dims.Dim:
        return dims.merge(shape_of_rank(self.indices, 2)[1], shape_of_rank(self.dense_shape, 1)[0])


class GivesSparse(OnSparse):
    """An op whose results are a sparse tensor with a number of entries that depends on the data."""

    result_names: ClassVar[tuple[str, ...]] = ("output_indices", "output_values", "output_shape")

    def infer_dtype(self) -> list[DType]:
        return [I64, self.values.dtype, I64][: len(self.result_names)]

    def infer_shape(self) -> list[Shape | None]:
        return _sparse_shapes(dims.unknown(), self.rank)[: len(self.result_names)]


def _sparse_shapes(count: dims.Dim, rank: dims.Dim) -> list[Shape | None]:
    return [(count, rank), (count,), (rank,)]


class SparseReshape(Op, name="tf.SparseReshape"):
    indices = Operand(0, rank=2)
    old_shape = Operand(1, rank=1)
    new_shape = Operand(2, rank=1)
    result_names = ("output_indices", "output_shape")
    result_dtype = (I64, I64)

    def infer_shape(self) -> list[Shape | None]:
        return [(shape_of_rank(self.indices, 2)[0], *self.new_shape.shape), self.new_shape.shape]

    def evaluate(self, indices: Array, old_shape: Array, new_shape: Array) -> list[Array]:
        shape = np.where(new_shape < 0, old_shape.prod() // max(abs(new_shape.prod()), 1), new_shape)
        flat = np.ravel_multi_index(tuple(indices.T), old_shape.tolist())
        return [np.stack(np.unravel_index(flat, shape.tolist()), -1), shape]


class SparseFillEmptyRows(Op, name="tf.SparseFillEmptyRows"):
    """Gives each empty row one default value, and sorts the entries by row."""

    indices = Operand(0, rank=2)
    values = Operand(1, rank=1)
    dense_shape = Operand(2, rank=1)
    default = Operand(3)
    result_names = ("output_indices", "output_values", "empty_row_indicator", "reverse_index_map")

    def infer_dtype(self) -> list[DType]:
        return [I64, self.values.dtype, BOOL, I64]

    def infer_shape(self) -> list[Shape | None]:
        (before, rank), after = shape_of_rank(self.indices, 2), dims.unknown()
        rows = self.dense_shape.ints[0] if self.dense_shape.is_known else dims.unknown()
        return [(after, rank), (after,), (rows,), (before,)]

    def evaluate(self, indices: Array, values: Array, dense_shape: Array, default: Array) -> list[Array]:
        if ((indices[:, 0] < 0) | (indices[:, 0] >= dense_shape[0])).any():
            raise IndexError(f"a row is not in [0, {dense_shape[0]})")
        if indices.shape != (len(values), len(dense_shape)):
            raise ValueError(f"indices of shape {indices.shape} do not fit {len(values)} values")
        is_empty = ~np.isin(np.arange(dense_shape[0]), indices[:, 0])
        added = np.pad(np.argwhere(is_empty), ((0, 0), (0, indices.shape[1] - 1)))
        entries, filled = np.concatenate([indices, added]), np.concatenate([values, np.full(len(added), default)])
        order = np.argsort(entries[:, 0], kind="stable")
        return [entries[order], filled[order], is_empty, np.argsort(order)[: len(indices)]]


class SparseReorder(GivesSparse, name="tf.SparseReorder"):
    """Sorts the entries by their indices."""

    result_names = ("output_indices", "output_values")

    def infer_shape(self) -> list[Shape | None]:
        return _sparse_shapes(shape_of_rank(self.indices, 2)[0], self.rank)[:2]

    def evaluate(self, indices: Array, values: Array, shape: Array) -> list[Array]:
        _require_entries(indices, values, shape)
        return _in_order(indices, values)


class SparseConcat(Op, name="tf.SparseConcat"):
    """Joins sparse tensors. The operands are the indices of each, then the values of each, and then the shapes."""

    parts = Operands()
    concat_dim = Attr[int]()
    result_names = GivesSparse.result_names

    @property
    def data_operands(self) -> list[Value]:
        return self.operands[len(self.operands) // 3 : -len(self.operands) // 3]

    def infer_dtype(self) -> list[DType]:
        return [I64, self.data_operands[0].dtype, I64]

    def infer_shape(self) -> list[Shape | None]:
        count = sum(shape_of_rank(values, 1)[0] for values in self.data_operands)
        return _sparse_shapes(
            count, dims.merge(shape_of_rank(self.parts[0], 2)[1], shape_of_rank(self.parts[-1], 1)[0])
        )

    def evaluate(self, *parts: Array) -> list[Array]:
        count, rank = len(parts) // 3, len(parts[-1])
        along = np.arange(rank) == normal_axis(self, self.concat_dim, rank)
        moved, offset = [], np.zeros(rank, np.int64)
        for indices, values, shape in (parts[index::count] for index in range(count)):
            _require_entries(indices, values, shape)
            if (shape != parts[-1])[~along].any():
                raise ValueError(f"the shapes {shape.tolist()} and {parts[-1].tolist()} cannot be joined")
            moved.append(indices + offset)
            offset = offset + shape * along
        entries = _in_order(np.concatenate(moved), np.concatenate(parts[count:-count]))
        return [*entries, np.where(along, offset, parts[-1])]


class SparseSlice(GivesSparse, name="tf.SparseSlice"):
    start = Operand(3, rank=1)
    size = Operand(4, rank=1)

    def evaluate(self, indices: Array, values: Array, shape: Array, start: Array, size: Array) -> list[Array]:
        _require_entries(indices, values, shape)
        kept = ((indices >= start) & (indices - start < size)).all(1)
        return [indices[kept] - start, values[kept], np.clip(shape - start, 0, size)]


class SparseSplit(OnSparse, name="tf.SparseSplit"):
    """Cuts an axis into parts, of which the first are longer by one if it does not divide evenly."""

    axis = Operand(0)
    indices = Operand(1, rank=2)
    values = Operand(2, rank=1)
    dense_shape = Operand(3, rank=1)
    num_split = Attr[int]()
    data_slice = slice(2, 3)

    def infer_dtype(self) -> list[DType]:
        return [dtype for dtype in (I64, self.values.dtype, I64) for _ in range(self.num_split)]

    def infer_shape(self) -> list[Shape | None]:
        parts = [_sparse_shapes(dims.unknown(), self.rank) for _ in range(self.num_split)]
        return [part[index] for index in range(3) for part in parts]

    def evaluate(self, axis: Array, indices: Array, values: Array, shape: Array) -> list[Array]:
        along = np.arange(len(shape)) == normal_axis(self, axis.item(), len(shape))
        size, longer = divmod(shape[along].item(), self.num_split)
        if not size:
            raise ValueError(f"an axis of size {longer} has no {self.num_split} parts")
        parts = [
            SparseSlice().evaluate(
                indices, values, shape, along * (n * size + min(n, longer)), np.where(along, size + (n < longer), shape)
            )
            for n in range(self.num_split)
        ]
        return [part[index] for index in range(3) for part in parts]


class OnUnion(GivesSparse):
    """Applies the op named `applied` wherever either of two sparse tensors has an entry. The other's is then 0."""

    applied: ClassVar[str]
    other = Operands(3, 6)
    result_names: ClassVar[tuple[str, ...]] = ("output_indices", "output_values")

    def evaluate(self, *operands: Array) -> list[Array]:
        first, second = operands[:3], operands[3:6]
        _require_entries(*first)
        _require_entries(*second)
        if first[2].tolist() != second[2].tolist():
            raise ValueError(f"the shapes {first[2].tolist()} and {second[2].tolist()} differ")
        indices, groups = _grouped(np.concatenate([first[0], second[0]]))
        sides = zip((first[1], second[1]), np.split(groups, [len(first[1])]), strict=True)
        return [indices, op_class(self.applied)().evaluate(*(reduce_segments(*s, len(indices), "sum") for s in sides))]


named("tf.SparseSparseMaximum", OnUnion, applied="tf.Maximum")
named("tf.SparseSparseMinimum", OnUnion, applied="tf.Minimum")


class SparseAdd(OnUnion, name="tf.SparseAdd"):
    """Adds sparse tensors, and drops each sum of two entries whose size is below `threshold`."""

    applied = "tf.AddV2"
    threshold = Operand(6)
    result_names = ("sum_indices", "sum_values", "sum_shape")

    def evaluate(self, *operands: Array) -> list[Array]:
        indices, sums = super().evaluate(*operands)
        is_single = np.bincount(_grouped(np.concatenate([operands[0], operands[3]]))[1]) < 2
        kept = is_single | (abs(sums) >= operands[6])
        return [indices[kept], sums[kept], operands[2]]


class WithDense(OnSparse):
    """Applies the op named `applied` to each entry and the element at its place in a broadcast dense tensor."""

    applied: ClassVar[str]
    dense = Operand(3)

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.values, 1)

    def evaluate(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        _require_entries(indices, values, shape)
        picked = np.broadcast_to(dense, shape.tolist())[tuple(indices.T)]
        return np.asarray(op_class(self.applied)().evaluate(values, picked))


for _name, _applied in (("Add", "tf.AddV2"), ("Mul", "tf.Mul"), ("Div", "tf.Div")):
    named(f"tf.SparseDenseCwise{_name}", WithDense, applied=_applied)


class SparseTensorDenseAdd(OnSparse, name="tf.SparseTensorDenseAdd"):
    dense = Operand(3)

    def infer_shape(self) -> Shape:
        return self.dense.shape

    def evaluate(self, indices: Array, values: Array, shape: Array, dense: Array) -> Array:
        if tuple(shape) != dense.shape:
            raise ValueError(f"the shapes {shape.tolist()} and {dense.shape} differ")
        return scatter(dense, indices, values, "sum")


class SparseReduction(OnSparse):
    """Combines the entries along some axes. The zeros between them take no part."""

    how: ClassVar[Combination]
    axes = Operand(3)
    keep_dims = Attr(False)

    def is_reduced(self, axes: Array, rank: int) -> Array:
        return np.isin(np.arange(rank), [normal_axis(self, axis, rank) for axis in axes.ravel().tolist()])

    def reduced(self, indices: Array, values: Array, shape: Array, axes: Array) -> list[Array]:
        _require_entries(indices, values, shape)
        is_reduced = self.is_reduced(axes, len(shape))
        distinct, groups = _grouped(indices * ~is_reduced)
        kept = ~is_reduced | self.keep_dims
        totals = reduce_segments(values, groups, len(distinct), self.how)
        return [distinct[:, kept], totals, np.where(is_reduced, 1, shape)[kept]]


class ReductionToDense(SparseReduction):
    def infer_shape(self) -> Shape:
        sizes = requested_shape(self.dense_shape)
        pairs = zip(sizes, self.is_reduced(self.axes.array, len(sizes)), strict=True)
        return tuple(1 if is_reduced else size for size, is_reduced in pairs if self.keep_dims or not is_reduced)

    def evaluate(self, *operands: Array) -> Array:
        indices, values, shape = self.reduced(*operands)
        dense = np.zeros((1, *shape.tolist()), values.dtype)
        dense[(np.zeros(len(values), int), *indices.T)] = values
        return np.asarray(dense[0])


class ReductionToSparse(SparseReduction, GivesSparse):
    def infer_shape(self) -> list[Shape | None]:
        rank = dims.static(self.rank)
        return _sparse_shapes(dims.unknown(), int((~self.is_reduced(self.axes.array, rank) | self.keep_dims).sum()))

    def evaluate(self, *operands: Array) -> list[Array]:
        return self.reduced(*operands)


for _name in ("Sum", "Max"):
    named(f"tf.SparseReduce{_name}", ReductionToDense, how=_name.lower())
    named(f"tf.SparseReduce{_name}Sparse", ReductionToSparse, how=_name.lower())


class SparseSoftmax(OnSparse, name="tf.SparseSoftmax"):
    """The softmax of the entries of each innermost row, in the order of their indices."""

    def infer_shape(self) -> Shape:
        return shape_of_rank(self.values, 1)

    def evaluate(self, indices: Array, values: Array, shape: Array) -> Array:
        _require_entries(indices, values, shape)
        indices, values = _in_order(indices, values)
        rows, groups = _grouped(indices[:, :-1])
        weights = np.exp(values - reduce_segments(values, groups, len(rows), "max")[groups])
        return np.asarray(weights / reduce_segments(weights, groups, len(rows), "sum")[groups])


class SparseBincount(OnSparse, name="tf.SparseBincount"):
    """Counts the ids of a sparse vector, or of each row of a sparse matrix."""

    bins = Operand(3)
    weights = Operand(4)
    binary_output = Attr(False)
    data_slice = slice(4, 5)

    def infer_shape(self) -> Shape:
        return (*requested_shape(self.dense_shape)[:-1][:1], *requested_shape(self.bins))

    def evaluate(self, indices: Array, ids: Array, shape: Array, bins: Array, weights: Array) -> Array:
        _require_entries(indices, ids, shape)
        if len(shape) > 1:
            return count_in_rows(indices[:, 0], ids, weights, (shape[0], bins.item()), self.binary_output)
        return np.asarray(count_in_rows(ids * 0, ids, weights, (1, bins.item()), self.binary_output)[0])
