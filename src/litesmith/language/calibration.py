"""Calibration text that the model writes itself, by sampling from its own distribution."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from litesmith.ir import Array, Dense
from litesmith.language import reference
from litesmith.language.decoder import Decoder, Matrix
from litesmith.progress import Progress

_WEIGHT_BYTES = 1 << 30
"""Every step reads all weights. So many bytes of them stay in float32, and the rest are widened each time."""

_CACHE_BYTES = 1 << 30
_DRAW_GROUP = 256


def write_text(decoder: Decoder, openings: Sequence[Sequence[int]], length: int) -> Array:
    """Continues each opening to `length` tokens. The same model and openings give the same text."""
    token_bytes = 2 * 4 * len(decoder.layers) * decoder.kv_heads * decoder.head_size
    batch = max(1, _CACHE_BYTES // (token_bytes * length))
    batches = [openings[start : start + batch] for start in range(0, len(openings), batch)]
    writer = _Writer(decoder)
    with Progress("writing calibration text", len(batches) * (length - 1)) as progress:
        return np.concatenate([writer.write(batch, length, progress) for batch in batches])


def draw(chances: Array, random: np.random.Generator) -> Array:
    """An index for each row of probabilities. It draws a group and then a member, which spares a long running sum."""

    def pick(weights: Array) -> Array:
        sums = np.cumsum(weights, -1, dtype=np.float64)
        return np.asarray((sums < random.random((len(sums), 1)) * sums[:, -1:]).sum(-1))

    size = chances.shape[1]
    starts = _DRAW_GROUP * pick(np.add.reduceat(chances, np.arange(0, size, _DRAW_GROUP), 1))
    members = starts[:, None] + np.arange(_DRAW_GROUP)
    return np.asarray(starts + pick(np.take_along_axis(chances, members % size, 1) * (members < size)))


class _Writer:
    def __init__(self, decoder: Decoder) -> None:
        self._random, room = np.random.default_rng(0), _WEIGHT_BYTES
        held = []
        for projection in reversed(decoder.projections):
            if (room := room - 4 * projection.rows * projection.width) >= 0:
                held.append(
                    projection._replace(parts=tuple(Matrix(Dense.of(p.data.array())) for p in projection.parts))
                )
        self._decoder = decoder.with_projections(held)

    def write(self, openings: Sequence[Sequence[int]], length: int, progress: Progress) -> Array:
        decoder, tokens = self._decoder, np.full((len(openings), length), -1)
        for row, opening in zip(tokens, openings, strict=True):
            row[: len(opening)] = opening[:length]
        shape = (2, len(tokens), decoder.kv_heads, length, decoder.head_size)
        caches = [reference.Cache(*np.empty(shape, np.float32)) for _ in decoder.layers]
        for position in progress.counting(range(length - 1)):
            x = reference.embed(decoder, tokens[:, position, None], position)
            for layer, cache in zip(decoder.layers, caches, strict=True):
                x = reference.run_layer(decoder, layer, x, cache=cache, start=position)
            drawn = draw(reference.softmax_in_place(reference.run_head(decoder, x[:, 0])), self._random)
            np.copyto(tokens[:, position + 1], drawn, where=tokens[:, position + 1] < 0)
        return tokens
