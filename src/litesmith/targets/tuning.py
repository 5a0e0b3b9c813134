"""What a target's kernels do that a price for each step of work cannot express."""

from __future__ import annotations

import math
from typing import NamedTuple


class Tuning(NamedTuple):
    """The defaults describe plain kernels, on a device where a speed rewrite may spend no memory."""

    depthwise_taps: tuple[int, ...] = ()
    """The sizes of the specialized depthwise kernels, in ascending order."""

    general_depthwise_slowdown: int = 1
    """How much slower each tap is in a filter that fits none of those kernels."""

    weight_growth: float = 0.0
    """The share by which a model's weights may grow to save multiplications."""

    fused_lstm_units: int = 0
    """Up to this many units, the fused LSTM kernel is faster than a loop."""

    chunked_loop_output: float = math.inf
    """From this many elements on, copying a loop's output on every iteration costs more than a second loop does."""

    def charged_taps(self, taps: int) -> int:
        """The taps that a depthwise filter pays for: those of the smallest kernel that holds it."""
        return next((size for size in self.depthwise_taps if size >= taps), taps * self.general_depthwise_slowdown)


PLAIN = Tuning()
XNNPACK = Tuning(
    depthwise_taps=(4, 9, 25),
    general_depthwise_slowdown=10,
    weight_growth=0.07,
    fused_lstm_units=48,
    chunked_loop_output=32_768,
)
"""LiteRT with XNNPACK, measured on the processor that litert.toml names."""
