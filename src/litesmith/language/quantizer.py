"""Quantizes a decoder layer by layer, and gives 8 bits to the parts where they buy the most."""

from __future__ import annotations

import functools
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.ir import Array, Dense, DType, Quantization, dtypes
from litesmith.language import reference
from litesmith.language.decoder import Decoder, Matrix, Projection
from litesmith.language.rounding import Basis, BlockRounder, round_rows
from litesmith.language.sensitivity import Sensitivity, measure_sensitivity
from litesmith.progress import Progress

_SENSITIVITY_TOKENS = 640
_LOUDEST_TOKEN = 16.0
"""No token counts for more than so many typical ones. The first of a text can be a million times as strong."""

_ROW_BYTES = 12
"""An 8-bit row's scale and zero point, which the file repeats in each signature."""


class Part(NamedTuple):
    """A matrix of a projection, in both precisions."""

    wide: Matrix
    narrow: Matrix | None = None
    divergence: float = 0.0
    """What the narrow form is expected to add to the KL divergence."""


class Quantizer:
    """Rounds every matrix to 8 bits, and with a `block_size` to 4 bits too. The integers wait in files in `folder`."""

    def __init__(self, decoder: Decoder, tokens: Array, block_size: int | None, folder: Path) -> None:
        self._decoder, self._block_size, self._folder, self._files = decoder, block_size, folder, 0
        self._bases: dict[str, Basis] = {}
        self._parts: dict[tuple[str, int], Part] = {}
        self._sensitivity: Sensitivity | None = None
        if block_size is not None:
            self._sensitivity = measure_sensitivity(decoder, tokens[: -(-_SENSITIVITY_TOKENS // tokens.shape[1])])
        x = reference.embed(decoder, tokens)
        with Progress("quantizing", len(decoder.layers) + 1) as progress:
            for layer in progress.counting(decoder.layers):
                x = reference.run_layer(decoder, layer, x, self._quantize_and_project)
            self._quantize(decoder.head, reference.normalize(decoder.final_norm, x))
            if not decoder.is_tied:
                self._quantize(decoder.embedding, None)

    def mix(self, room: float, signatures: int) -> Decoder:
        """The decoder with the least expected divergence whose weights take `room` bytes; or else the smallest."""
        size = functools.partial(_stored_bytes, signatures=signatures)
        room -= sum(size(part.narrow or part.wide) for part in self._parts.values())
        costs = {key: size(part.wide) - size(part.narrow) for key, part in self._parts.items() if part.narrow}
        widened = set()
        for key in sorted(costs, key=lambda key: -self._parts[key].divergence / costs[key]):
            if costs[key] <= room:
                widened.add(key)
                room -= costs[key]
        return self._with_wide(widened)

    def _with_wide(self, widened: Collection[tuple[str, int]]) -> Decoder:
        def choose(key: tuple[str, int]) -> Matrix:
            part = self._parts[key]
            return part.wide if key in widened else part.narrow or part.wide

        def quantized(projection: Projection) -> Projection:
            parts = tuple(choose((projection.name, index)) for index in range(len(projection.parts)))
            basis = self._bases[projection.name]
            return projection._replace(parts=parts, input_scales=basis.scales, rotation=basis.rotation)

        return self._decoder.with_projections(list(map(quantized, self._decoder.projections)))

    def _quantize_and_project(self, projection: Projection, x: Array) -> Array:
        held = projection._replace(parts=tuple(Matrix(Dense.of(part.data.array())) for part in projection.parts))
        self._quantize(held, x)
        return reference.project(held, x)

    def _quantize(self, projection: Projection, x: Array | None) -> None:
        """`x` is the input in the float model; None for a table that is only looked up."""
        rows = np.zeros((1, projection.width), np.float32) if x is None else _evened(x.reshape(-1, projection.width))
        information, floor = self._information(projection, is_multiplied=x is not None)
        weight_power = sum(_column_powers(part.data.array()) for part in projection.parts) / projection.rows
        input_power = _column_powers(rows) / len(rows) + floor
        if not np.isfinite(weight_power + input_power).all():
            raise ConversionError(f"the weights or the inputs of {projection.name} are not all finite")
        basis = self._bases[projection.name] = Basis.balancing(input_power, np.asarray(weight_power))
        rounder = None
        if self._block_size is not None and projection.width % self._block_size == 0:
            gram = rows.T @ rows
            gram /= len(rows)
            gram[np.diag_indices_from(gram)] += floor
            gram = basis.of_gram(gram)
            rounder = BlockRounder(gram, len(rows), self._block_size)
            del gram
        for index, (span, matrix) in enumerate(projection.spans()):
            weights = basis.of_weights(matrix.data.array())
            blocks = None if rounder is None else rounder.round(weights)
            stored, scales = round_rows(weights)
            quant = Quantization(dtypes.I8, tuple(scales.tolist()), (0,) * len(scales), 0, (-127, 127))
            part = Part(Matrix(self._spooled(stored, dtypes.I8), quant))
            if blocks is not None:
                quant = Quantization(dtypes.I4, _shared_floats(blocks.scales), (0,), block_size=self._block_size)
                narrow = Matrix(self._spooled(blocks.stored, dtypes.I4), quant)
                part = Part(part.wide, narrow, float(information[span] @ blocks.noise) / 2)
            self._parts[projection.name, index] = part

    def _information(self, projection: Projection, *, is_multiplied: bool) -> tuple[Array, float]:
        """The information of each output, and the power of a white input that stands for lookups in the same rows."""
        if self._sensitivity is None:
            return np.ones(projection.rows), float(not is_multiplied)
        if not is_multiplied:
            return self._sensitivity.lookups, 1.0
        information = self._sensitivity.outputs[projection.name]
        is_looked_up = projection is self._decoder.embedding
        return information, float(self._sensitivity.lookups.sum() / (information.sum() or 1)) * is_looked_up

    def _spooled(self, stored: Array, dtype: DType) -> Dense:
        self._files += 1
        path = self._folder / f"{self._files}.int8"
        path.write_bytes(np.ascontiguousarray(stored).data)
        return Dense.deferred(dtype, stored.shape, functools.partial(np.fromfile, path, np.int8))


def weight_bytes(decoder: Decoder, signatures: int) -> float:
    """What a quantized decoder's matrices take in a file."""
    return sum(_stored_bytes(part, signatures) for projection in decoder.projections for part in projection.parts)


def _stored_bytes(matrix: Matrix, signatures: int) -> float:
    assert matrix.quant is not None
    if matrix.quant.block_size:
        return matrix.data.size / 2 + 2 * len(matrix.quant.scales)
    return matrix.data.size + _ROW_BYTES * signatures * matrix.rows


def _column_powers(rows: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", rows, rows))


def _evened(rows: Array) -> Array:
    powers = np.vecdot(rows, rows) + 1e-30
    return np.asarray(rows * np.sqrt(np.minimum(1, _LOUDEST_TOKEN * np.median(powers) / powers))[:, None])


@functools.cache
def _halves() -> Array:
    return np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(object)


def _shared_floats(scales: Array) -> tuple[float, ...]:
    """The float16 scales as a tuple in which equal ones are one object, which takes a quarter of the memory."""
    return tuple(_halves()[scales.astype(np.float16).view(np.uint16).ravel()].tolist())
