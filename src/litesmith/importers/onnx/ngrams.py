"""TfIdfVectorizer, as ops on tensors."""

from __future__ import annotations

import functools
import itertools

import numpy as np

from litesmith.dialects import onnx
from litesmith.formats.limits import REPETITIONS, TABLE_ELEMENTS
from litesmith.importers.onnx.node import Node, Unsupported
from litesmith.importers.onnx.upgrades import upgrade
from litesmith.ir import Array, Value, dtypes


@upgrade("TfIdfVectorizer")
def count_ngrams(node: Node) -> list[Value]:
    """Compares the tokens at each place with every n-gram of the pool, for each length and each gap."""
    b, attrs, x = node.b, node.attrs, node.required(0)
    if x.dtype is dtypes.STRING:
        raise Unsupported("its tokens are strings")
    pool, places, starts = (np.array(attrs.pop(name)) for name in ("pool_int64s", "ngram_indexes", "ngram_counts"))
    shortest, longest, widest_gap = (
        attrs.pop(name) for name in ("min_gram_length", "max_gram_length", "max_skip_count")
    )
    mode, weights = attrs.pop("mode"), attrs.pop("weights", ())
    node.require_no_attrs()
    REPETITIONS.check(len(starts) ** 2 * (widest_gap + 1))
    TABLE_ELEMENTS.check(places.max())
    column, zero = b.op(onnx.Unsqueeze, x, b.ints([-1])), b.constant(0.0)

    def counted(grams: Array, step: int) -> Value:
        length, hits = grams.shape[1], []
        for index in range(length):
            bounds = (index * step, (index + 1 - length) * step or np.iinfo(np.int64).max, -2)
            tokens = b.op(onnx.Slice, column, *(b.ints([bound]) for bound in bounds))
            hits.append(b.op(onnx.Equal, tokens, b.constant(grams[:, index], x.dtype)))
        found = b.op(onnx.Cast, functools.reduce(functools.partial(b.op, onnx.And), hits), to=dtypes.F32)
        return b.op(onnx.ReduceSum, found, b.ints([-2]), keepdims=False)

    counts = []
    for length, (start, stop) in enumerate(itertools.pairwise([*starts, len(pool)]), 1):
        if stop > start:
            steps = range(1, 2 + widest_gap * (length > 1))
            total = b.op(onnx.Sum, *(counted(pool[start:stop].reshape(-1, length), step) for step in steps))
            counts.append(total if shortest <= length <= longest else b.op(onnx.Mul, total, zero))
    # The output has a place for each n-gram, and zeros in the places that none takes.
    sources = np.full(places.max() + 1, 0)
    sources[places] = range(len(places))
    result = b.op(onnx.Gather, b.op(onnx.Concat, *counts, axis=-1), b.ints(sources.tolist()), axis=-1)
    scales = np.isin(range(len(sources)), places) * (np.array(weights) if weights and mode != "TF" else 1)
    result = b.op(onnx.Min, result, b.constant(1.0)) if mode == "IDF" else result
    return [b.op(onnx.Mul, result, b.constant(scales, dtypes.F32))]
