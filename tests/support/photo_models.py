"""Small image models whose batch norm holds the statistics of some training data."""

import numpy as np

from litesmith.dialects import tf
from litesmith.dialects.common.moments import MOMENTS_ATTR
from litesmith.ir import Dense, Value
from litesmith.runtime.interpreter import Interpreter
from support.rules import TfGraph, build


def photos(count, seed=0):
    """Patches of random colours."""
    return np.random.default_rng(seed).integers(0, 256, (count, 4, 4, 3), np.uint8).repeat(4, 1).repeat(4, 2)


def normalizing_convolution(training, form):
    """A convolution and its batch norm, in one of the forms that importers give it."""

    def convolution(g, batch=1):
        return g.conv(g.input(batch, 16, 16, 3), outputs=16)

    alone = build(convolution, len(training), graph=TfGraph)
    (seen,) = Interpreter(alone).call(alone.entries[0], [training])
    mean, variance, gamma = seen.mean((0, 1, 2)), seen.var((0, 1, 2)), np.full(16, 2, np.float32)

    def make(g):
        x = convolution(g)
        if form == "fused":
            return g.create(
                tf.FusedBatchNormV3, [x, *map(g.constant, (gamma, gamma, mean, variance))], {"is_training": False}
            ).results[0]
        if form == "marked":
            x = g.op(tf.Identity, x, **{MOMENTS_ATTR: Dense.of(np.stack([mean, variance]))})
            return g.add(g.mul(x, g.constant(variance**-0.5)), g.constant(-mean * variance**-0.5))

        def unfolded(kind, *operands):
            return g.create(kind, [each if isinstance(each, Value) else g.constant(each) for each in operands]).result

        factor = unfolded(tf.Mul, unfolded(tf.Rsqrt, unfolded(tf.AddV2, variance, np.float32(1e-3))), gamma)
        if form == "negated-mean":
            return g.add(g.mul(x, factor), unfolded(tf.AddV2, unfolded(tf.Mul, unfolded(tf.Neg, mean), factor), gamma))
        return g.add(g.mul(x, factor), unfolded(tf.Sub, gamma, unfolded(tf.Mul, mean, factor)))

    return build(make, graph=TfGraph)
