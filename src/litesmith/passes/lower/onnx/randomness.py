"""Random numbers, which are drawn in float32."""

from __future__ import annotations

from typing import Any

import numpy as np

from litesmith.dialects.onnx import randomness as onnx
from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf import randomness as tf
from litesmith.ir import Outcome, Type, dtypes
from litesmith.passes.lower.onnx.rules import RULES


def _seeds(op: onnx.Random) -> dict[str, Any]:
    """The kernel's two seeds. With both at 0 it seeds itself anew each time that it is loaded."""
    return {} if op.seed is None else {"seed": int(np.float32(op.seed).view(np.uint32)), "seed2": 1}


@RULES.on(onnx.Uniform, onnx.Normal)
def lower_random_tensor(op: onnx.Uniform | onnx.Normal, b: TfBuilder) -> Outcome:
    shape = b.shape(op.operands[0] if op.operands else op.result)
    if isinstance(op, onnx.Uniform):
        drawn = b.add(b.mul(b.op(tf.RandomUniform, shape, **_seeds(op)), op.high - op.low), op.low)
    else:
        drawn = b.add(b.mul(b.op(tf.RandomStandardNormal, shape, **_seeds(op)), op.scale), op.mean)
    return b.cast(drawn, op.result.dtype)


@RULES.on(onnx.Bernoulli)
def lower_bernoulli(op: onnx.Bernoulli, b: TfBuilder) -> Outcome:
    drawn = b.op(tf.RandomUniform, b.shape(op.x), **_seeds(op))
    return b.cast(b.less(drawn, b.cast(op.x, dtypes.F32)), op.result.dtype)


@RULES.on(onnx.Multinomial)
def lower_multinomial(op: onnx.Multinomial, b: TfBuilder) -> Outcome:
    type = Type(op.result.dtype, None)
    return b.op(tf.Multinomial, op.logits, b.ints(op.sample_size), type=type, **_seeds(op))
