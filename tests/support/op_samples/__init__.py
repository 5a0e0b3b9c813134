"""Calls of every tf op that computes on numbers, for holding its definition and its lowering against TensorFlow."""

from support.op_samples import elementwise, gradients, images, indexing, matrices, movement, signals, windows

FAMILIES = (elementwise, movement, indexing, matrices, windows, images, signals, gradients)
SAMPLES = [sample for family in FAMILIES for sample in family.SAMPLES]
