"""The weights of the model-optimization toolkit's wrappers, which prune, cluster or quantize the layer inside them.

A wrapper stores weights of its own, and in a .keras file also some of its layer's. Once `unwrap_weights` has run, each
wrapped layer has the weights that it computes with, and only the ranges of quantization are left outside it.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from litesmith.errors import ConversionError
from litesmith.importers.keras.config import (
    CLUSTERING_WRAPPERS,
    QUANTIZING_WRAPPERS,
    TOOLKIT_WRAPPERS,
    Config,
    LayerSpec,
)
from litesmith.importers.keras.weight_roles import weight_roles
from litesmith.ir import Array, Dense, Location, dtypes

_OWN_WEIGHT = re.compile(
    r"(?:^|/)(?:(?:optimizer|pruning)_step|mask|threshold|[^/]+_m(?:in|ax)|ori_weights_vars_tf"
    r"|(?:cluster_centroids|pulling_indices)_.+)(?:_\d+)?:0$"
)
_KERNELS = ("kernel", "recurrent_kernel", "pointwise_kernel", "embeddings")
_STOCK_QUANTIZE_CONFIG = re.compile(
    r"Default[8N]Bit(Conv(Transpose)?|Activation|Output)?QuantizeConfig|NoOpQuantizeConfig"
)
_MODIFIERS = {
    "OutputOnlyConfig": "quantize_config",
    "FixedQuantizeConfig": "config",
}  # With the key of what they modify.
_QUANTIZED_BEFORE = ("softmax", "sigmoid", "tanh", "gelu")
_QUANTIZED_AFTER = ("linear", "relu", "swish", "gelu")
_EXPORT = "save the model as a SavedModel, with model.save('folder'), and convert that"


class Slot(NamedTuple):
    """The place of a weight among those of a layer."""

    owner: LayerSpec
    position: int


class Grid(NamedTuple):
    """The levels that a range is divided into. A narrow one leaves out the lowest integer."""

    num_bits: int
    narrow_range: bool


class QuantizeConfig(NamedTuple):
    """What a quantizing wrapper rounds. Its own weights are the ranges of `weights`, and then any of its output."""

    weights: list[Slot]
    of_weights: Grid
    of_activations: Grid


def take_own_weights(spec: LayerSpec, weights: Sequence[Dense], names: Sequence[str]) -> tuple[list[Dense], list[str]]:
    """Gives the toolkit's layers in `spec` their own weights from an .h5 file's list, and returns the others."""
    owners = [layer for layer in spec.walk() if layer.kind in (*TOOLKIT_WRAPPERS, "QuantizeLayer")]
    others: tuple[list[Dense], list[str]] = [], []
    for weight, name in zip(weights, names, strict=True):
        folders = name.split("/")[:-1]
        named = (layer for layer in reversed(owners) if layer.name in folders or len(owners) == 1)
        if _OWN_WEIGHT.search(name) and (owner := next(named, None)):
            owner.weights.append(weight)
        else:
            others[0].append(weight)
            others[1].append(name)
    return others


def unwrap_weights(model: LayerSpec) -> None:
    """Gives each wrapped layer its effective weights. The entries of a shared layer share their lists of weights."""
    done = set()
    for wrapper in model.walk():
        if wrapper.kind in TOOLKIT_WRAPPERS and wrapper.weights and id(wrapper.weights) not in done:
            done.add(id(wrapper.weights))
            if wrapper.kind in QUANTIZING_WRAPPERS:
                _keep_ranges(wrapper)
            elif wrapper.kind in CLUSTERING_WRAPPERS:
                _apply_clusters(wrapper)
            elif wrapper.kind == "PruneLowMagnitude":
                _apply_masks(wrapper)


def quantize_config(wrapper: LayerSpec) -> QuantizeConfig:
    layer, entries = wrapper.parts["layer"], _nested_configs(wrapper)
    config, roles = list(entries.values())[-1], [role.name for role in weight_roles(layer) or ()]
    attributes = [] if "OutputOnlyConfig" in entries else config.get("weight_attrs", ())
    attributes = [name.removeprefix("depthwise_") for name in attributes]
    if not set(attributes) <= set(roles):
        raise _unreadable(wrapper, f"it quantizes {', '.join(attributes)}, which a {layer.kind} is not known to have")
    slots, fixed = [Slot(layer, roles.index(name)) for name in attributes], entries.get("FixedQuantizeConfig")
    # The toolkit ignores the bits of a fixed range.
    activations = Grid(8, fixed["narrow_range"]) if fixed else Grid(config.get("num_bits_activation", 8), False)
    return QuantizeConfig(slots, Grid(config.get("num_bits_weight", 8), True), activations)


def custom_quantize_config(wrapper: LayerSpec) -> str | None:
    """The class of the wrapper's QuantizeConfig, if it is the user's own, whose code is not in the file."""
    *_, kind = _nested_configs(wrapper)
    return None if _STOCK_QUANTIZE_CONFIG.fullmatch(kind) else kind


def fixed_range(config: Config) -> list[Dense]:
    return [Dense.of(config[key], dtypes.F32) for key in ("init_min", "init_max")]


def rounds_around(activation: LayerSpec) -> tuple[bool, bool]:
    """Whether a QuantizeAwareActivation rounds its input, and whether its output."""
    name = activation.config["activation"]
    return name in _QUANTIZED_BEFORE, name in _QUANTIZED_AFTER


def _nested_configs(wrapper: LayerSpec) -> dict[str, Config]:
    """The settings of the wrapper's QuantizeConfig and of those that it modifies, by class, from the outside in."""
    entry = wrapper.config["quantize_config"]
    found = {entry["class_name"]: entry["config"]}
    while key := _MODIFIERS.get(entry["class_name"]):
        entry = entry["config"][key]
        found.setdefault(entry["class_name"], entry["config"])
    return found


def _keep_ranges(wrapper: LayerSpec) -> None:
    """The trainable weights come first and end in the quantized ones. The ranges follow an integer count of steps."""
    if custom_quantize_config(wrapper):
        return  # It is refused if the conversion needs this layer.
    slots, stored = quantize_config(wrapper).weights, wrapper.weights
    step = next((place for place, weight in enumerate(stored) if weight.dtype.is_integer), len(stored))
    _restore(wrapper, slots, stored[max(0, step - len(slots)) : step])
    ranges, start = [weight for weight in stored[step:] if weight.dtype.is_float], 2 * len(slots)
    activation = wrapper.parts["layer"].parts.get("activation")
    count = sum(rounds_around(activation)) if activation and activation.kind == "QuantizeAwareActivation" else 0
    if fixed := _nested_configs(wrapper).get("FixedQuantizeConfig"):
        ranges += fixed_range(fixed) * (count + _rounds_output(wrapper))
    end = start + 2 * count
    if len(ranges) - end not in (0, 2):
        raise _unreadable(wrapper, f"its {len(ranges)} ends of ranges do not fit its QuantizeConfig")
    if activation and count:
        activation.weights[:] = ranges[start:end]
    stored[:] = ranges[:start] + ranges[end:]


def _rounds_output(wrapper: LayerSpec) -> bool:
    *_, (kind, config) = _nested_configs(wrapper).items()
    is_unbounded = wrapper.parts["layer"].config.get("activation") in ("relu", "relu6", "swish", "gelu")
    return bool(config.get("quantize_output", kind != "NoOpQuantizeConfig")) and (
        "Activation" not in kind or is_unbounded
    )


def _apply_masks(wrapper: LayerSpec) -> None:
    """The weights end in a mask and a threshold for each kernel, and a count of steps."""
    slots, stored = _kernels(wrapper), wrapper.weights
    masks = stored[-1 - 2 * len(slots) : -1 : 2]
    if sum(not weight.shape for weight in stored) != len(slots) + 1 or _shapes(masks) != _shapes(_held(slots)):
        raise _unreadable(wrapper, f"its masks do not fit the kernels of a {wrapper.parts['layer'].kind}")
    for (owner, position), mask in zip(slots, masks, strict=True):
        kernel = owner.weights[position]
        owner.weights[position] = Dense.deferred(kernel.dtype, kernel.shape, functools.partial(_masked, kernel, mask))
    stored.clear()


def _masked(kernel: Dense, mask: Dense) -> Array:
    return np.where(mask.array() != 0, kernel.array(), 0)  # A product would leave -0.0, which compresses worse.


def _apply_clusters(wrapper: LayerSpec) -> None:
    """The weights are each kernel's centroids, in a .keras file after the kernel, and then each kernel's indices."""
    slots, stored = _kernels(wrapper), wrapper.weights
    indices, trained = ([w for w in stored if w.dtype.is_integer == side] for side in (True, False))
    if len(trained) == 2 * len(indices):
        _restore(wrapper, slots, trained[::2])
        trained = trained[1::2]
    if len(trained) != len(indices) or _shapes(indices) != _shapes(_held(slots)):
        raise _unreadable(wrapper, f"its clusters do not fit the kernels of a {wrapper.parts['layer'].kind}")
    # The toolkit takes a channels-first layer's kernel to have its channels second.
    axis = 1 if wrapper.parts["layer"].config.get("data_format") == "channels_first" else -1
    for (owner, position), centroids, last in zip(slots, trained, indices, strict=True):
        kernel, pruned_by = owner.weights[position], last if wrapper.config.get("preserve_sparsity") else None
        owner.weights[position] = Dense.of(_clustered(kernel, centroids, axis, pruned_by))
    stored.clear()


def _clustered(kernel: Dense, centroids: Dense, axis: int, pruned_by: Dense | None) -> Array:
    """Each weight's nearest centroid. `centroids` has one row, or one for each index of `axis`.

    Stored indices are those from before the last step of training, so they serve only to tell which weights are
    pruned. The toolkit does not save that mask.
    """
    table = np.atleast_2d(centroids.array()).copy()
    channels = np.moveaxis(kernel.array(), axis, 0)
    rows = channels.reshape(len(table), -1)
    if pruned_by is not None:
        zero = np.abs(table).argmin(1)[:, None]
        np.put_along_axis(table, zero, 0, 1)
        rows = np.where(np.moveaxis(pruned_by.array(), axis, 0).reshape(rows.shape) == zero, 0, rows)
    nearest, distance = np.zeros_like(rows), np.full_like(rows, np.inf)
    for centroid in table.T[..., None]:
        away = np.abs(rows - centroid)
        np.copyto(nearest, centroid, where=away < distance)
        np.minimum(distance, away, out=distance)
    return np.moveaxis(nearest.reshape(channels.shape), 0, axis)


def _kernels(wrapper: LayerSpec) -> list[Slot]:
    """The weights that the toolkit prunes and clusters, in its order. It leaves depthwise kernels alone."""
    return [
        Slot(layer, position)
        for layer in wrapper.parts["layer"].walk()
        for position, role in enumerate(weight_roles(layer) or ())
        if role.name in _KERNELS and not (role.name == "kernel" and layer.kind.startswith(("Depthwise", "Separable")))
    ]


def _restore(wrapper: LayerSpec, slots: list[Slot], weights: Sequence[Dense]) -> None:
    """Puts back the weights that a .keras file stores with the wrapper, since it has replaced them in its layer."""
    if all(len(owner.weights) >= len(weight_roles(owner) or ()) for owner, _ in slots):
        return
    if len(weights) != len(slots):
        raise _unreadable(wrapper, "some weights of its layer are missing")
    for (owner, position), weight in sorted(zip(slots, weights, strict=True), key=lambda pair: pair[0].position):
        owner.weights.insert(position, weight)


def _held(slots: list[Slot]) -> list[Dense]:
    return [owner.weights[position] for owner, position in slots if position < len(owner.weights)]


def _shapes(weights: Sequence[Dense]) -> list[tuple[int, ...]]:
    return [weight.shape for weight in weights]


def _unreadable(wrapper: LayerSpec, cause: str) -> ConversionError:
    return ConversionError(f"this {wrapper.kind} cannot be read: {cause}", at=Location(wrapper.name), hint=_EXPORT)
