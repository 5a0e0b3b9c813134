"""The tf ops that make or unpack sparse and ragged tensors."""

from __future__ import annotations

import numpy as np

from litesmith.dialects.common import shape_of_rank
from litesmith.ir import Array, Attr, DType, Op, Operand, Operands, Shape, dims
from litesmith.ir.dtypes import BOOL, I64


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


class CTCGreedyDecoder(Op, name="tf.CTCGreedyDecoder"):
    """From scores [time, batch, classes] to the best labels without blanks, as a sparse tensor."""

    scores = Operand(0, rank=3)
    lengths = Operand(1, rank=1)
    merge_repeated = Attr(False)
    blank_index = Attr(-1)
    result_names = ("decoded_indices", "decoded_values", "decoded_shape", "log_probability")

    def infer_dtype(self) -> list[DType]:
        return [I64, I64, I64, self.scores.dtype]

    def infer_shape(self) -> list[Shape | None]:
        count = dims.unknown()
        return [(count, 2), (count,), (2,), (shape_of_rank(self.scores, 3)[1], 1)]

    def evaluate(self, scores: Array, lengths: Array) -> list[Array]:
        if len(lengths) != scores.shape[1] or (lengths > len(scores)).any():
            raise ValueError(f"the lengths do not fit scores of shape {scores.shape}")
        labels, is_live = scores.argmax(2).T, np.arange(len(scores)) < lengths[:, None]
        kept = is_live & (labels != self.blank_index % scores.shape[2])
        if self.merge_repeated:
            kept &= np.diff(labels, prepend=-1) != 0
        indices = np.column_stack([kept.nonzero()[0], kept.cumsum(1)[kept] - 1])
        costs = -scores.max(2).T.sum(1, where=is_live, keepdims=True)
        return [indices, labels[kept], np.array([len(kept), kept.sum(1).max(initial=0)]), costs]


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
