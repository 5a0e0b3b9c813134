"""The tf ops on ragged tensors, each of which is its values and, for each ragged axis, where the rows split."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import requested_shape, shape_of_rank
from litesmith.dialects.tf.sparse import SparseFillEmptyRows, count_in_rows
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, Value, dims
from litesmith.ir.dtypes import BOOL, I64


def _lengths(splits: Array, count: int) -> Array:
    """The lengths of the rows into which `splits` cuts `count` values."""
    lengths = np.diff(splits)
    if not len(splits) or splits[0] or splits[-1] != count or (lengths < 0).any():
        raise ValueError(f"the row splits do not rise from 0 to {count}")
    return lengths


def _splits(lengths: Array) -> Array:
    return np.concatenate([[0], lengths.cumsum()])


def _rows_and_columns(lengths: Array) -> tuple[Array, Array]:
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return rows, np.arange(len(rows)) - _splits(lengths)[rows]


class RaggedRange(Op, name="tf.RaggedRange"):
    """A range for each row. An operand is a vector, or a scalar for all rows."""

    starts = Operand(0)
    limits = Operand(1)
    deltas = Operand(2)
    result_names = ("rt_nested_splits", "rt_dense_values")

    def infer_dtype(self) -> list[DType]:
        return [self.attrs.get("Tsplits", I64), self.starts.dtype]

    def infer_shape(self) -> list[Shape | None]:
        rows = next((value.shape[0] for value in self.operands if value.shape), 1)
        return [(rows + 1,), (dims.unknown(),)]

    def evaluate(self, *operands: Array) -> list[Array]:
        if len({each.shape for each in operands} - {()}) > 1 or not operands[2].all():
            raise ValueError("the starts, limits and steps differ in shape, or a step is 0")
        starts, limits, deltas = np.broadcast_arrays(*map(np.atleast_1d, operands))
        lengths = np.ceil((limits - starts) / deltas) if starts.dtype.kind == "f" else -((starts - limits) // deltas)
        lengths = lengths.clip(0).astype(np.int64)
        rows, columns = _rows_and_columns(lengths)
        return [_splits(lengths), starts[rows] + columns * deltas[rows]]


class RaggedGather(Op, name="tf.RaggedGather"):
    """Picks rows. Each axis of `indices` but the first becomes a ragged axis too."""

    splits = Operands(0, -2)
    values = Operand(-2)
    indices = Operand(-1)
    data_slice = slice(-2, -1)

    def infer_dtype(self) -> list[DType]:
        return [self.splits[0].dtype] * (len(self.splits) + self.indices.rank - 1) + [self.values.dtype]

    def infer_shape(self) -> list[Shape | None]:
        sizes = self.indices.shape
        known: list[Shape | None] = [(dims.product(sizes[: axis + 1]) + 1,) for axis in range(len(sizes))]
        inner = [dims.unknown_shape(1) for _ in self.splits[1:]]
        return [*known, *inner, (dims.unknown(), *self.values.shape[1:])]

    def evaluate(self, *operands: Array) -> list[Array]:
        *nested, values, indices = operands
        if ((indices < 0) | (indices >= len(nested[0]) - 1)).any():
            raise IndexError(f"an index is not in [0, {len(nested[0]) - 1})")
        shape, picks = indices.shape, indices.ravel()
        results = [np.arange(np.prod(shape[:axis]) + 1) * shape[axis] for axis in range(1, len(shape))]
        for splits in nested:
            lengths = np.diff(splits)[picks]
            rows, columns = _rows_and_columns(lengths)
            picks = splits[picks][rows] + columns
            results.append(_splits(lengths))
        return [*results[len(results) + 1 - len(self.results) :], values[picks]]


class RaggedTensorToSparse(Op, name="tf.RaggedTensorToSparse"):
    splits = Operands(0, -1)
    values = Operand(-1)
    result_names = ("sparse_indices", "sparse_values", "sparse_dense_shape")

    def infer_dtype(self) -> list[DType]:
        return [I64, self.values.dtype, I64]

    def infer_shape(self) -> list[Shape | None]:
        count, rank = dims.product(self.values.shape), len(self.splits) + self.values.rank
        return [(count, rank), (count,), (rank,)]

    def evaluate(self, *operands: Array) -> list[Array]:
        *nested, values = operands
        places, *inner = np.indices(values.shape).reshape(values.ndim, -1)
        count, sizes = len(values), list(values.shape[1:])
        for splits in reversed(nested):
            lengths = _lengths(splits, count)
            rows, columns = _rows_and_columns(lengths)
            places, inner = rows[places], [columns[places], *inner]
            count, sizes = len(lengths), [lengths.max(initial=0), *sizes]
        return [np.stack([places, *inner], 1), values.ravel(), np.array([count, *sizes])]


class RaggedBincount(Op, name="tf.RaggedBincount"):
    splits = Operand(0, rank=1)
    ids = Operand(1)
    bins = Operand(2)
    weights = Operand(3)
    binary_output = Attr(False)

    @property
    def data_operands(self) -> list[Value]:
        return [self.weights]

    def infer_shape(self) -> Shape:
        return (shape_of_rank(self.splits, 1)[0] - 1, *requested_shape(self.bins))

    def evaluate(self, splits: Array, ids: Array, bins: Array, weights: Array) -> Array:
        rows, _ = _rows_and_columns(_lengths(splits, ids.size))
        return count_in_rows(rows, ids.ravel(), weights.ravel(), (len(splits) - 1, bins.item()), self.binary_output)


class RaggedFillEmptyRows(Op, name="tf.RaggedFillEmptyRows"):
    """Gives each empty row one default value. The tensor is given by the row of each value."""

    rows = Operand(0, rank=1)
    values = Operand(1, rank=1)
    count = Operand(2)
    default = Operand(3)
    result_names = ("output_value_rowids", "output_values", "empty_row_indicator", "reverse_index_map")

    def infer_dtype(self) -> list[DType]:
        return [I64, self.values.dtype, BOOL, I64]

    def infer_shape(self) -> list[Shape | None]:
        after = dims.unknown_shape(1)
        return [after, after, requested_shape(self.count), shape_of_rank(self.rows, 1)]

    def evaluate(self, rows: Array, values: Array, count: Array, default: Array) -> list[Array]:
        indices, *rest = SparseFillEmptyRows().evaluate(rows[:, None], values, count.reshape(1), default)
        return [indices[:, 0], *rest]


class RaggedTensorToTensor(Op, name="tf.RaggedTensorToTensor"):
    """Each ragged axis is given by its row splits or by each value's row. A size of -1 is that of the longest row."""

    shape = Operand(0)
    values = Operand(1)
    default = Operand(2)
    partitions = Operands(3)
    kinds = Attr[tuple[str, ...]](name="row_partition_types")
    data_slice = slice(1, 3)

    @property
    def ragged_rank(self) -> int:
        return sum(kind != "FIRST_DIM_SIZE" for kind in self.kinds)

    def wanted(self, shape: Array) -> list[int]:
        """The sizes of the first axis and of the ragged ones."""
        return list(shape.tolist()[: self.ragged_rank + 1]) if shape.ndim else [-1] * (self.ragged_rank + 1)

    def infer_shape(self) -> Shape:
        return (*(dims.unknown() if n < 0 else n for n in self.wanted(self.shape.array)), *self.values.shape[1:])

    def evaluate(self, shape: Array, values: Array, default: Array, *partitions: Array) -> Array:
        count, splits = 0, []
        for kind, partition in zip(self.kinds, partitions, strict=True):
            if kind == "FIRST_DIM_SIZE":
                count = partition.item()
                continue
            if (np.diff(partition, prepend=0) < 0).any() or (kind == "ROW_SPLITS" and partition[0]):
                raise ValueError("the rows of a ragged tensor do not rise from 0")
            splits.append(partition if kind == "ROW_SPLITS" else np.searchsorted(partition, np.arange(count + 1)))
            count = splits[-1][-1]
        outermost = np.array([0, len(splits[0]) - 1])
        for bounds, size in reversed(list(zip([outermost, *splits], self.wanted(shape), strict=True))):
            lengths = np.diff(bounds)
            steps = np.arange(lengths.max(initial=0) if size < 0 else size)
            dense = np.full((len(lengths), len(steps), *values.shape[1:]), default, values.dtype)
            inside = steps < lengths[:, None]
            dense[inside] = values[(bounds[:-1, None] + steps)[inside]]
            values = dense
        return np.asarray(values[0])
