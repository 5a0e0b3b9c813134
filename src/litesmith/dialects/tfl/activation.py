"""The activations that a tfl op can apply to its own result."""

from __future__ import annotations

import math

import numpy as np

from litesmith.ir import Array, Attr, Op

CLAMPS = {"NONE": (-math.inf, math.inf), "RELU": (0, math.inf), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1)}


class Fusable(Op):
    activation = Attr("NONE", name="fused_activation_function", choices=(*CLAMPS, "TANH", "SIGN_BIT"))

    def activate(self, x: Array) -> Array:
        if self.activation == "NONE":
            return x
        if self.activation in CLAMPS:
            low, high = CLAMPS[self.activation]
            return np.asarray(np.clip(x, low, None if high == math.inf else high))
        return np.asarray(np.tanh(x) if self.activation == "TANH" else np.signbit(x))
