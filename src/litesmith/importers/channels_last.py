"""Turns a model's channels-first inputs and outputs into channels-last ones, as apps hold images.

Each gets a transpose, which later cancels against the one that lowering puts at a convolution.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.dialects.common.builder import TensorBuilder
from litesmith.errors import UsageError
from litesmith.importers.adapters import Adapters
from litesmith.importers.selection import no_such, tensor_name
from litesmith.ir import Array, Module, Type, Value


class MoveAxis(NamedTuple):
    source: int
    destination: int

    def build(self, b: TensorBuilder, x: Value) -> Value:
        return b.move_axis(x, self.source, self.destination)

    def apply(self, x: Array) -> Array:
        return np.moveaxis(x, self.source, self.destination).copy()

    def outer_type(self, inner: Type) -> Type:
        sizes = list(inner.shape)
        sizes.insert(self.source % inner.rank, sizes.pop(self.destination))
        return inner.with_shape(sizes)


TO_CHANNELS_FIRST, TO_CHANNELS_LAST = MoveAxis(-1, 1), MoveAxis(1, -1)


def channels_last_adapters(names: Sequence[str]) -> Adapters:
    names = list(map(tensor_name, names))
    return Adapters(dict.fromkeys(names, TO_CHANNELS_FIRST), dict.fromkeys(names, TO_CHANNELS_LAST))


def make_channels_last(module: Module, names: Sequence[str]) -> None:
    """Moves axis 1 to the end, in every signature's input and output that has one of these `names`."""
    tensors = [
        pair
        for entry in module.entries
        for pair in zip(entry.input_names + entry.output_names, [*entry.arguments, *entry.body.results], strict=True)
    ]
    for name in names:
        values = [value for own, value in tensors if tensor_name(own) == tensor_name(name)]
        if not values:
            raise no_such("input or output", name, (own for own, _ in tensors))
        for value in values:
            _check_rank(value, name)
    channels_last_adapters(names).add_to(module)


def _check_rank(value: Value, name: str) -> None:
    if value.type.dims is None:
        raise UsageError(f"--channels-last needs the rank of '{name}'", hint="give the inputs' shapes with --input")
    if value.rank < 4:
        raise UsageError(
            f"--channels-last cannot tell which axis of '{name}', a {value.type}, holds the channels",
            hint="it turns [batch, channels, height, width], with or without a depth",
        )
