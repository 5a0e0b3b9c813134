"""Keeps a float32 model within the range of float16, for devices that compute in that."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from litesmith.ir import Value

LARGEST = 65504.0


class Magnitudes(NamedTuple):
    """What some runs have shown of a float tensor, or what a constant holds. Infinities and NaNs do not count."""

    peak: float = 0.0
    unmasked_peak: float = 0.0  # Without the elements below `-LARGEST`.
    is_binary: bool = True  # Whether every element was 0 or 1.


Profile = Mapping[Value, Magnitudes]
