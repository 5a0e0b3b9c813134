"""The frequencies of rotary position embeddings, with the scalings that stretch them over a longer context."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array
from litesmith.language.decoder import Rotary
from litesmith.language.settings import Settings


class _Lengths(NamedTuple):
    original: int
    """The context that the model was first trained on."""

    longest: int
    context: int


def read_rotary(rope: Settings, head_size: int, longest: int, context: int) -> Rotary:
    """`rope` holds `rope_theta`, and the scaling's type and parameters. `longest` is the model's own limit."""
    size = int(head_size * rope.number("partial_rotary_factor", 1.0))
    if size % 2 or not 0 < size <= head_size:
        raise rope.error(f"{size} of a head's {head_size} channels cannot be rotated in pairs")
    frequencies = rope.number("rope_theta") ** -(np.arange(0, size, 2) / size)
    scaling = rope.choice("rope_type", _SCALINGS, rope.get("type", "default"))
    lengths = _Lengths(rope.count("original_max_position_embeddings", longest), longest, context)
    frequencies, magnitude = scaling(rope, frequencies, lengths)
    rope.require_all_read()
    return Rotary(tuple(frequencies.tolist()), magnitude)


def _dynamic(rope: Settings, frequencies: Array, lengths: _Lengths) -> tuple[Array, float]:
    """It changes the frequencies only beyond the model's limit, which no context passes."""
    rope.number("factor")
    return frequencies, 1.0


def _llama3(rope: Settings, frequencies: Array, lengths: _Lengths) -> tuple[Array, float]:
    turns = lengths.original * frequencies / (2 * math.pi)
    kept = np.interp(turns, [rope.number("low_freq_factor"), rope.number("high_freq_factor")], [0, 1])
    return frequencies * (kept + (1 - kept) / rope.number("factor")), 1.0


def _yarn(rope: Settings, frequencies: Array, lengths: _Lengths) -> tuple[Array, float]:
    factor, pairs = rope.number("factor", lengths.longest / lengths.original), len(frequencies)

    def pair_with(turns: float) -> float:
        return pairs * math.log(lengths.original / (2 * math.pi * turns), rope.number("rope_theta"))

    def magnitude(weight: float) -> float:
        return 1 + 0.1 * weight * math.log(max(factor, 1))

    low, high = pair_with(rope.number("beta_fast", 32)), pair_with(rope.number("beta_slow", 1))
    if rope.flag("truncate", True):
        low, high = math.floor(low), math.ceil(high)
    low, high = max(low, 0), min(high, 2 * pairs - 1)
    stretched = np.clip((np.arange(pairs) - low) / (high - low or 0.001), 0, 1)
    top, bottom = rope.optional_number("mscale"), rope.optional_number("mscale_all_dim")
    default = magnitude(top) / magnitude(bottom) if top and bottom else magnitude(1)
    return frequencies * (1 - stretched + stretched / factor), rope.number("attention_factor", default)


def _longrope(rope: Settings, frequencies: Array, lengths: _Lengths) -> tuple[Array, float]:
    if lengths.context > lengths.original:
        message = f"past {lengths.original} tokens, 'longrope' turns all earlier keys anew, which a cache cannot do"
        raise rope.error(message, f"give --context {lengths.original} or less")
    factors, _ = rope.get("short_factor"), rope.get("long_factor")
    is_list = isinstance(factors, list) and len(factors) == len(frequencies)
    if not is_list or not all(isinstance(factor, (int, float)) and factor > 0 for factor in factors):
        raise rope.error(f"'short_factor' must list {len(frequencies)} positive numbers")
    stretch = max(rope.number("factor", lengths.longest / lengths.original), 1)
    return frequencies / factors, rope.number("attention_factor", math.sqrt(1 + math.log(stretch, lengths.original)))


_SCALINGS: dict[str, Callable[[Settings, Array, _Lengths], tuple[Array, float]]] = {
    "default": lambda rope, frequencies, lengths: (frequencies, 1.0),
    "linear": lambda rope, frequencies, lengths: (frequencies / rope.number("factor"), 1.0),
    "dynamic": _dynamic,
    "llama3": _llama3,
    "yarn": _yarn,
    "longrope": _longrope,
}
