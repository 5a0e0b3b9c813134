"""Facts about a target's kernels that a price for each step of work cannot express."""

from __future__ import annotations

import math
from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple


class Tuning(NamedTuple):
    """The defaults describe plain kernels, on a device with no memory to spare for speed."""

    depthwise_taps: tuple[int, ...] = ()  # The sizes of the specialized depthwise kernels, in ascending order.
    depthwise_slowdown: int = 1  # For each tap of a filter that fits none of them.
    weight_growth: float = 0.0  # The share by which a model's weights may grow to save multiplications.
    fused_lstm_units: int = 0  # Up to this many units, the fused LSTM kernel is faster than a loop.
    chunked_output: float = math.inf  # From this many elements on, a loop's output is faster to collect in chunks.
    sparse_blocks: Mapping[str, int] = MappingProxyType({})  # By type, the run of weights that a dense layer can skip.
    channel_run: int = 1  # An 8-bit convolution reads each pixel's channels in runs of this many.
    least_outputs_for_32_bit_sums: float = math.inf  # From here on, a 16-bit layer is faster with a 32-bit bias.

    def charged_channels(self, channels: int) -> int:
        """The channels that each tap of an 8-bit convolution pays for."""
        return -(-channels // self.channel_run) * self.channel_run

    def charged_taps(self, taps: int) -> int:
        """The taps that a depthwise filter pays for: those of the smallest kernel that holds it."""
        return next((size for size in self.depthwise_taps if size >= taps), taps * self.depthwise_slowdown)


PLAIN = Tuning()
XNNPACK = Tuning(
    (4, 9, 25),
    depthwise_slowdown=10,
    weight_growth=0.07,
    fused_lstm_units=48,
    chunked_output=32_768,
    sparse_blocks={"f32": 4, "qi8": 16},
    channel_run=8,
    least_outputs_for_32_bit_sums=16,
)
"""Measured on the processor that litert.toml names."""
