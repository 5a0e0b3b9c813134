"""Einsum as sums, transposes, reshapes and one matrix product."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.tf import TfBuilder
from litesmith.ir import Dim, Outcome, Patterns, Value, dims
from litesmith.passes.matching import is_weight

EINSUM = Patterns(TfBuilder)

_MAX_BATCH_AXES = 3  # BATCH_MATMUL takes tensors of up to five axes.


class _Term(NamedTuple):
    value: Value
    labels: str

    def size(self, labels: Iterable[str]) -> Dim:
        return dims.product(self.value.shape[self.labels.index(label)] for label in labels)

    def arranged(self, b: TfBuilder, labels: str) -> Value:
        return b.transpose(self.value, map(self.labels.index, labels))


@EINSUM.on(tf.Einsum)
def einsum_as_matmul(op: tf.Einsum, b: TfBuilder) -> Outcome:
    inputs, output = op.labels([value.rank for value in op.values])
    terms = []
    for index, (value, labels) in enumerate(zip(op.values, inputs, strict=True)):
        needed = output + "".join(inputs[:index] + inputs[index + 1 :])
        terms.append(_without_unneeded_axes(b, _without_repeats(b, _Term(value, labels)), needed))
    if len(terms) > 2 or len(set(output)) != len(output):
        return None
    return (terms[0] if len(terms) == 1 else _product(b, terms[0], terms[1], output)).arranged(b, output)


def _without_repeats(b: TfBuilder, term: _Term) -> _Term:
    """Takes the diagonal of each pair of axes that share a label."""
    for label in term.labels:
        while term.labels.count(label) > 1:
            first, last = term.labels.index(label), term.labels.rindex(label)
            size = dims.static(dims.merge(term.value.shape[first], term.value.shape[last]))
            shape = [size if axis in (first, last) else 1 for axis in range(len(term.labels))]
            diagonal = b.where(b.constant(np.eye(size, dtype=bool).reshape(shape)), term.value, 0)
            term = _Term(b.sum(diagonal, last), term.labels[:last] + term.labels[last + 1 :])
    return term


def _without_unneeded_axes(b: TfBuilder, term: _Term, needed: str) -> _Term:
    axes = [axis for axis, label in enumerate(term.labels) if label not in needed]
    return _Term(b.sum(term.value, axes), _only(term.labels, needed)) if axes else term


def _only(labels: str, among: str) -> str:
    return "".join(label for label in labels if label in among)


def _except(labels: str, among: str) -> str:
    return "".join(label for label in labels if label not in among)


def _product(b: TfBuilder, x: _Term, y: _Term, output: str) -> _Term:
    summed = _except(x.labels, output)
    if not summed:
        return _Term(b.mul(_aligned(b, x, output), _aligned(b, y, output)), output)
    y_comes_first = _except(output, _only(x.labels, y.labels))[:1] in y.labels
    if not is_weight(y.value) and (is_weight(x.value) or y_comes_first):
        x, y = y, x
        summed = _except(x.labels, output)
    batch = _only(_only(output, x.labels), y.labels)
    rows, columns = _except(x.labels, y.labels), _except(_only(output, y.labels), x.labels)

    # Without batch axes the row axes need no merging, because the right operand broadcasts over them.
    row_groups = list(rows) if not batch and 0 < len(rows) <= _MAX_BATCH_AXES + 1 else [rows]
    is_mergeable = len(batch) > _MAX_BATCH_AXES and all(x.size(label) == y.size(label) for label in batch)
    batch_groups = [batch] if is_mergeable else list(batch)
    left = _grouped(b, x, [*batch_groups, *row_groups, summed])
    adj_y = bool(columns) and y.labels[-1] in summed
    right = _grouped(b, y, [*batch_groups, *([columns, summed] if adj_y else [summed, columns])])
    product = b.matmul(left, right, adj_y=adj_y)
    batch_shape = [x.size(label) for label in batch] if is_mergeable else product.shape[: len(batch)]
    shape = [*batch_shape, *map(x.size, rows), *map(y.size, columns)]
    return _Term(b.reshape(product, shape, x.value, y.value), batch + rows + columns)


def _grouped(b: TfBuilder, term: _Term, groups: list[str]) -> Value:
    """The term with one axis for each group of labels."""
    value = term.arranged(b, "".join(groups))
    if any(len(group) > 1 for group in groups):
        return b.reshape(value, [term.size(group) for group in groups])
    for axis, group in enumerate(groups):
        value = value if group else b.expand_dims(value, axis)
    return value


def _aligned(b: TfBuilder, term: _Term, output: str) -> Value:
    """The term in the output's axis order, with size 1 for each label that it lacks."""
    groups = [label if label in term.labels else "" for label in output]
    return _grouped(b, term, groups[next((axis for axis, group in enumerate(groups) if group), len(groups)) :])
