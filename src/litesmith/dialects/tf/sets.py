"""The ops of `tf.sets`. The last axis of a dense or a sparse tensor holds the members of one set."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, ClassVar

import numpy as np

from litesmith.dialects.common import named, requested_shape, require_equal
from litesmith.dialects.tf.sparse import OnSparse
from litesmith.ir import Array, Attr, DType, Op, Operands, Shape, dims
from litesmith.ir.dtypes import I32, I64

_Sets = defaultdict[tuple[int, ...], set[Any]]


def _sets(*tensor: Array) -> tuple[_Sets, list[int]]:
    """The set at each place of a dense tensor, or of a sparse one in three parts, and the shape of those places."""
    if len(tensor) == 1:
        tensor = np.argwhere(np.ones(tensor[0].shape)), tensor[0].ravel(), np.array(tensor[0].shape)
    indices, values, shape = tensor
    sets: _Sets = defaultdict(set)
    for index, value in zip(indices.tolist(), values.tolist(), strict=True):
        sets[tuple(index[:-1])].add(value)
    return sets, shape[:-1].tolist()


class SetOperation(Op):
    """Combines two tensors of sets into a sparse one whose members are sorted."""

    parts = Operands()
    set_operation = Attr[str](choices=("a-b", "b-a", "intersection", "union"))
    result_names = ("result_indices", "result_values", "result_shape")
    first_parts: ClassVar[int]  # How many operands the first tensor is.

    def infer_dtype(self) -> list[DType]:
        return [I64, self.parts[self.first_parts // 2].dtype, I64]

    def infer_shape(self) -> list[Shape | None]:
        count, rank = dims.unknown(), self.parts[0].rank if self.first_parts == 1 else self.parts[2].shape[0]
        return [(count, rank), (count,), (rank,)]

    def evaluate(self, *parts: Array) -> list[Array]:
        (first, shape), (second, other) = _sets(*parts[: self.first_parts]), _sets(*parts[self.first_parts :])
        require_equal("the shapes of the tensors of sets", shape, other)
        indices, values = [], []
        for place in sorted({*first, *second}):
            a, b = first[place], second[place]
            members = {"a-b": a - b, "b-a": b - a, "intersection": a & b, "union": a | b}[self.set_operation]
            indices += [(*place, column) for column in range(len(members))]
            values += sorted(members)
        longest = max((index[-1] + 1 for index in indices), default=0)
        dtype = parts[self.first_parts // 2].dtype
        return [np.reshape(indices, (-1, len(shape) + 1)), np.array(values, dtype), np.array([*shape, longest])]


for _name, _count in (("DenseToDense", 1), ("DenseToSparse", 1), ("SparseToSparse", 3)):
    named(f"tf.{_name}SetOperation", SetOperation, first_parts=_count)


class SetSize(OnSparse, name="tf.SetSize"):
    result_dtype = I32

    def infer_shape(self) -> Shape:
        return requested_shape(self.dense_shape)[:-1]

    def evaluate(self, *tensor: Array) -> Array:
        sets, shape = _sets(*tensor)
        return np.reshape([len(sets[place]) for place in np.ndindex(*shape)], shape)
