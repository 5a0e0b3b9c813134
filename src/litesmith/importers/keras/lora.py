"""LoRA in an .h5 file, which holds a kernel and its two factors apart. A .keras file holds their sum."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from litesmith.errors import ConversionError
from litesmith.importers.keras.config import LayerSpec
from litesmith.ir import Array, Dense, Location

_FIRST_FACTOR = re.compile(r"(?P<folder>(?:.*/)?(?P<layer>[^/]+))/lora_(?P<role>kernel|embeddings)_a")


def with_lora_merged(spec: LayerSpec, weights: Sequence[Dense], names: Sequence[str]) -> tuple[list[Dense], list[str]]:
    """The weights of `spec` and their names, with each pair of factors added to its kernel."""
    merged = dict(enumerate(weights))
    for found in filter(None, map(_FIRST_FACTOR.fullmatch, names)):
        role, layers = found["role"], [layer for layer in spec.walk() if layer.name == found["layer"]]
        if any(layer.is_custom for layer in layers):
            continue
        wanted = [f"{found['folder']}/{name}" for name in (role, f"lora_{role}_a", f"lora_{role}_b")]
        scales = {
            (layer.config.get("lora_alpha") or rank) / rank
            for layer in layers
            if (rank := layer.config.get("lora_rank"))
        }
        is_clear = len(scales) == 1 and all(names.count(name) == 1 for name in wanted)
        if not is_clear or not weights[names.index(wanted[0])].dtype.is_float:
            raise ConversionError(
                f"the file does not say how to add the LoRA factors of '{found['folder']}' to a kernel",
                at=Location(spec.name),
                hint="save the model as a .keras file, in which Keras adds them",
            )
        kernel, first, second = map(names.index, wanted)
        merged[kernel] = _sum(weights[kernel], merged.pop(first), merged.pop(second), scales.pop())
    return list(merged.values()), [names[index] for index in merged]


def _sum(kernel: Dense, first: Dense, second: Dense, scale: float) -> Dense:
    if (*first.shape[:-1], *second.shape[1:]) != kernel.shape or first.shape[-1:] != second.shape[:1]:
        raise ValueError(f"LoRA factors of {first.shape} and {second.shape} do not fit a kernel of {kernel.shape}")

    def compute() -> Array:
        return np.asarray(kernel.array() + scale * (first.array() @ second.array()), kernel.dtype.numpy).ravel()

    return Dense.deferred(kernel.dtype, kernel.shape, compute)
