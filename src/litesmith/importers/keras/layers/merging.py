"""Layers that combine a list of tensors. What they do with masks depends on Keras's version."""

from __future__ import annotations

import functools
import string

from litesmith.errors import ConversionError
from litesmith.importers.keras import ops
from litesmith.importers.keras.layer import Layer
from litesmith.importers.keras.registry import lowering
from litesmith.importers.keras.tensor import Tensor

_COMBINE = {
    "Add": ops.add,
    "Average": ops.add,
    "Subtract": ops.subtract,
    "Multiply": ops.multiply,
    "Maximum": ops.maximum,
    "Minimum": ops.minimum,
}


def _drops_masks(layer: Layer) -> bool:
    return (3, 0) <= layer.version < (3, 4)


def _skips_masked(layer: Layer) -> bool:
    """Whether a merged step is valid if any input's is. In Keras 2 it is valid only if all are."""
    return layer.version >= (3, 4)


@lowering(*_COMBINE)
def elementwise(layer: Layer, inputs: list[Tensor]) -> Tensor:
    kind, rank = layer.spec.kind, max(x.ndim for x in inputs)
    inputs = [ops.expand_dims(x, range(1, 1 + rank - x.ndim)) if 0 < x.ndim < rank else x for x in inputs]
    masks = [x.mask for x in inputs if x.mask is not None]
    if not masks or _drops_masks(layer):
        mask = None
    elif _skips_masked(layer):
        mask = functools.reduce(ops.logical_or, masks) if len(masks) == len(inputs) else None
    else:
        mask = functools.reduce(ops.logical_and, masks)
    if masks and _skips_masked(layer) and kind == "Multiply":
        product = functools.reduce(ops.multiply, [_masked_to(x, 1) for x in inputs])
        return _masked_to(product.with_mask(mask), 0).with_mask(mask)
    if masks and _skips_masked(layer) and kind in ("Maximum", "Minimum"):
        return functools.reduce(functools.partial(_extreme_of_present, kind), inputs)
    total = functools.reduce(_COMBINE[kind], inputs)
    return (total / len(inputs) if kind == "Average" else total).with_mask(mask)


def _masked_to(x: Tensor, filler: Tensor | int) -> Tensor:
    return x if x.mask is None else ops.where(ops.expand_dims(x.mask, -1), x, filler)


def _extreme_of_present(kind: str, first: Tensor, second: Tensor) -> Tensor:
    filled = _masked_to(second, first)
    mask = None if first.mask is None or second.mask is None else first.mask | second.mask
    return _COMBINE[kind](_masked_to(first, filled), filled).with_mask(mask)


@lowering("Concatenate")
def concatenate(layer: Layer, inputs: list[Tensor]) -> Tensor:
    axis = layer.config.get("axis", -1)
    joined = ops.concatenate(inputs, axis)
    if all(x.mask is None for x in inputs) or _drops_masks(layer):
        return joined
    combine, reduce = (ops.logical_or, ops.any) if _skips_masked(layer) else (ops.logical_and, ops.all)
    masks = [ops.ones(ops.shape(x)[:-1], "bool") if x.mask is None else x.mask for x in inputs]
    masks = [reduce(mask, -1) if mask.ndim == joined.ndim else mask for mask in masks]
    axis %= joined.ndim
    return joined.with_mask(
        functools.reduce(combine, masks) if axis == joined.ndim - 1 else ops.concatenate(masks, axis)
    )


@lowering("Dot")
def dot(layer: Layer, inputs: list[Tensor]) -> Tensor:
    (x, y), (x_axis, y_axis) = inputs, ops.per_axis(layer.config["axes"], 2)
    if max(x.ndim, y.ndim) > 3 and layer.version < ((2, 2, 5) if layer.version.is_standalone else (2, 3)):
        raise ConversionError("a Dot of more than three axes is not supported for a Keras this old, where it differed")
    if layer.config.get("normalize"):
        # Keras 2 bounds the sum of squares by 1e-12, and Keras 3 the norm by 1e-7.
        epsilon = 1e-12 if layer.version < (3, 0) else ops.EPSILON**2
        x, y = ops.l2_normalize(x, x_axis, epsilon), ops.l2_normalize(y, y_axis, epsilon)
    if x.ndim == y.ndim == 2:
        return ops.sum(x * y, 1, True)
    left, right = string.ascii_lowercase[: x.ndim], ["a", *string.ascii_uppercase[1 : y.ndim]]
    right[y_axis] = left[x_axis]
    kept = (left + "".join(right[1:])).replace(left[x_axis], "")
    return ops.einsum(f"{left},{''.join(right)}->{kept}", x, y)
