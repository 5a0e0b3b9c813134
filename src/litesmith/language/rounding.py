"""Rounds one matrix to 8 or 4 bits, after scaling and rotating its input channels so that it loses the least."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.language.decoder import hadamard
from litesmith.quantize.lite.repair.rounding import error_feedback
from litesmith.quantize.parameters import NARROWEST_RANGE, storable_block_scales

_LARGEST_ROTATION = 64
"""It lowers an outlier eightfold, for 64 multiplications a channel."""

_LARGEST_SCALE = 32.0
_DAMPING = 0.01
"""It grows with the channels for each token, since few tokens show correlations that are only chance."""

_LEAST, _MOST = -8, 7
_CLIPPINGS = (1.06, 1.0, 0.95, 0.9, 0.85, 0.8)
"""The scales that a block tries, as shares of the least one that clips no weight."""


class Basis(NamedTuple):
    """The input channels as the quantized layer sees them: `rotate(x * scales)`."""

    scales: Array
    rotation: int

    @staticmethod
    def balancing(input_power: Array, weight_power: Array) -> Basis:
        """The basis for channels with these mean squares in the inputs and in the weights.

        After a rotation, the noise from rounding either side grows with the product of the two sides' total powers.
        These scales make that product least. Their random signs keep the rotation from gathering a common offset.
        """
        inputs, weights = (power + 1e-3 * np.median(power) + 1e-20 for power in (input_power, weight_power))
        logs = (np.log(weights) - np.log(inputs)) / 4
        scales = np.exp(logs - logs.mean()).clip(1 / _LARGEST_SCALE, _LARGEST_SCALE)
        signs = np.random.default_rng(0).choice([-1, 1], len(scales))
        return Basis((scales * signs).astype(np.float32), math.gcd(len(scales), _LARGEST_ROTATION))

    def of_inputs(self, x: Array) -> Array:
        return self._rotated(x * self.scales)

    def of_weights(self, weights: Array) -> Array:
        return self._rotated(weights * (1 / self.scales))

    def of_gram(self, gram: Array) -> Array:
        return self.of_inputs(self.of_inputs(gram).T)

    def _rotated(self, x: Array) -> Array:
        return np.asarray(x.reshape(-1, self.rotation) @ hadamard(self.rotation)).reshape(x.shape)


def round_rows(weights: Array) -> tuple[Array, Array]:
    """The nearest 8-bit integers, and a scale for each row. `weights` is overwritten."""
    scales = np.maximum(np.maximum(weights.max(1), -weights.min(1)), NARROWEST_RANGE) / 127
    weights *= 1 / scales[:, None]
    return np.rint(weights, out=weights).astype(np.int8), scales


class Blocks(NamedTuple):
    stored: Array
    scales: Array
    noise: Array
    """For each row, the mean square of the error in its output."""


class BlockRounder:
    """Rounds to 4 bits with GPTQ: a weight's error moves into the later weights whose inputs correlate with its own."""

    def __init__(self, gram: Array, tokens: int, block_size: int) -> None:
        """`gram` is the mean of the outer products of so many `tokens`' inputs. It is overwritten."""
        self._block_size = block_size
        self._feedback = error_feedback(gram[None], min(_DAMPING * (1 + 2 * len(gram) / tokens), 1))[0]
        # What feedback leaves of each channel's power: the diagonal of the damped matrix's LDL form.
        self._powers = np.zeros(len(gram), np.float32)
        for index in reversed(range(len(gram))):
            self._powers[index] = (
                gram[index, index] - np.square(self._feedback[index + 1 :, index]) @ self._powers[index + 1 :]
            )
        self._powers = self._powers.clip(0)

    def round(self, weights: Array) -> Blocks:
        size, feedback = self._block_size, self._feedback
        errors = np.array(weights.T, order="C")  # A weight turns into its error once it is rounded.
        stored, scales = np.empty(errors.shape, np.int8), np.empty((len(errors) // size, len(weights)), np.float32)
        noise = np.zeros(len(weights), np.float32)
        for block, start in enumerate(range(0, len(errors), size)):
            here = slice(start, start + size)
            wanted = errors[here] + feedback[here, :start] @ errors[:start]
            scale = scales[block] = _best_scales(wanted, self._powers[here])
            for index, row in enumerate(range(start, start + size)):
                wanted[index] += feedback[row, start:row] @ errors[start:row]
                steps = np.rint(wanted[index] / scale)
                stored[row] = np.minimum(np.maximum(steps, _LEAST, out=steps), _MOST, out=steps)
                errors[row] -= steps * scale
            noise += self._powers[here] @ np.square(wanted - stored[here] * scale)
        return Blocks(np.ascontiguousarray(stored.T), np.ascontiguousarray(scales.T), noise)


def _best_scales(block: Array, powers: Array) -> Array:
    """For each column, the scale that rounds it with the least error, in which each row counts by its power."""
    widest = np.maximum(block.max(0) / _MOST, block.min(0) / _LEAST)
    choices = storable_block_scales(np.outer(np.array(_CLIPPINGS, np.float32), widest))
    errors = []
    for scale in choices:
        steps = block / scale
        steps -= np.rint(steps).clip(_LEAST, _MOST)
        errors.append(powers @ np.square(steps, out=steps) * scale * scale)
    return np.asarray(choices[np.argmin(errors, 0), np.arange(block.shape[1])])
