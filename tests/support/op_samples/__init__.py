"""Calls of every tf op that computes on numbers, for holding its definition and its lowering against TensorFlow."""

from support.op_samples import (
    elementwise,
    gradients,
    images,
    indexing,
    matrices,
    movement,
    seeded,
    signals,
    sparse,
    windows,
)

FAMILIES = (elementwise, movement, indexing, sparse, seeded, matrices, windows, images, signals, gradients)
SAMPLES = [sample for family in FAMILIES for sample in family.SAMPLES]
