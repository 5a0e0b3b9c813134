"""Finds the weights that several ops or signatures read. They have to be rounded alike, to be stored once."""

from __future__ import annotations

from collections import defaultdict

from litesmith.dialects import tfl
from litesmith.ir import Dense, Op
from litesmith.quantize.lite.graph import Use, real_operands

_LEAST_SIZE = 1024  # A copy of fewer weights costs less than what each reader's own repairs gain.


def tied_weights(root: Op) -> dict[Dense, list[Use]]:
    """All uses of each float matrix or filter that has more than one."""
    uses = defaultdict(list)
    for op in root.walk():
        for index, value in real_operands(op):
            data = value.constant
            if data is not None and data.size >= _LEAST_SIZE and len(data.shape) > 1 and not data.is_splat:
                uses[data].append((op, index))
    return {data: each for data, each in uses.items() if len(each) > 1}


def tied_embeddings(root: Op) -> set[Op]:
    """The lookups and the dense layers that read the rows of one table."""
    found: set[Op] = set()
    for uses in tied_weights(root).values():
        lookups = [op for op, _ in uses if isinstance(op, tfl.Gather) and op.axis == 0 and not op.batch_dims]
        layers = [op for op, index in uses if isinstance(op, tfl.FullyConnected) and index == 1]
        if lookups and layers:
            found.update(lookups, layers)
    return found
