"""Assigns the weights of an .h5 file, which has one flat list for each layer of the outermost model.

Keras lists trainable weights first, so the order depends on what was frozen, which a file does not fully record.
Weights are matched by name where possible, and otherwise by the order that the configuration implies.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File
from litesmith.importers.keras.config import ATTENTIONS, LayerSpec
from litesmith.importers.keras.lora import with_lora_merged
from litesmith.importers.keras.toolkit import take_own_weights
from litesmith.importers.keras.weight_roles import weight_roles
from litesmith.importers.keras.weights import stored_weight
from litesmith.ir import Dense, Location

_DIRECTIONS = ("forward_", "backward_")
_BRANCH = re.compile(r"(forward|backward)_.*|(query|key|value|gate)(?:_dense)?|(?:attention_)?(output)(?:_dense)?")


class _Label(NamedTuple):
    """What a weight's name says of it: `encoder/forward_gru/gru_cell/bias:0` is ("encoder", "forward", "bias")."""

    layer: str
    branch: str
    role: str


class _Slot(NamedTuple):
    """The place of one weight. A custom layer's slots have no role."""

    owner: LayerSpec
    position: int
    label: _Label


def attach_listed(model: LayerSpec, file: Hdf5File) -> None:
    root = "model_weights/" if "model_weights" in file.paths else ""
    for member in model.members:
        if (group := root + member.name) in file.paths:
            names = file.texts(group, "weight_names")
            weights = [stored_weight(file, f"{group}/{name}") for name in names]
            attach_in_order(member, *take_own_weights(member, *with_lora_merged(member, weights, names)))


def attach_in_order(spec: LayerSpec, weights: Sequence[Dense], names: Sequence[str] = ()) -> None:
    """Gives `spec` and the layers inside it their weights, from a list in Keras's order."""
    if not spec.parts and not spec.members and len(weight_roles(spec) or ()) != len(weights):
        spec.weights = list(weights)  # A plug-in takes them in the file's order; a built-in layer checks the count.
        return
    _note_quantized_attention(spec, names)
    listing = _Listing(spec, names, shares_by_name=False)
    if len(listing.slots) > len(weights):
        listing = _Listing(spec, names, shares_by_name=True)
    slots = listing.slots
    if len(slots) != len(weights):
        raise _unmatched(
            spec, f"its {len(weights)} weights cannot be matched with the {len(slots)} that its layers need"
        )
    if names:
        slots = listing.in_order_of(names)
    for slot, weight in sorted(zip(slots, weights, strict=True), key=lambda pair: pair[0].position):
        slot.owner.weights.append(weight)
    for copy, original in listing.copies:
        copy.share_weights_of(original)


def _note_quantized_attention(spec: LayerSpec, names: Sequence[str]) -> None:
    """Marks an attention layer's projections as quantized by their weights' names. No setting records it."""
    for layer in spec.walk():
        if layer.kind in ATTENTIONS:
            roles = {name.rpartition("/")[2] for name in names if layer.name in name.split("/")}
            for part in layer.parts.values() if "kernel_scale" in roles else ():
                part.config["dtype"] = "int4/1_from_float32" if "g_idx" in roles else "int8_from_float32"


class _Listing:
    """The slots of a layer and of those inside it, in the order that their configuration implies."""

    def __init__(self, spec: LayerSpec, names: Sequence[str], *, shares_by_name: bool) -> None:
        self._spec, self._shares_by_name = spec, shares_by_name
        self._folders = Counter(folder for name in names for folder in set(name.split("/")[:-1]))
        self._seen: dict[object, tuple[LayerSpec, list[_Slot], list[_Slot]]] = {}
        self._layer_of: dict[str, str] = {}  # A wrapper and what it wraps count as one layer.
        self._is_in_doubt = False
        self.copies: list[tuple[LayerSpec, LayerSpec]] = []
        trainable, frozen = self._list(spec, _Label(spec.name, "", ""))
        if spec.version >= (3, 0) and not spec.config.get("trainable", True):
            places = {layer: place for place, layer in enumerate(spec.walk())}
            trainable, frozen = [], sorted(trainable + frozen, key=lambda slot: places[slot.owner])
        self.slots = list(dict.fromkeys(trainable + frozen))

    def _list(self, layer: LayerSpec, label: _Label) -> tuple[list[_Slot], list[_Slot]]:
        """The trainable slots, and the others."""
        self._layer_of.setdefault(layer.name, label.layer)
        roles = weight_roles(layer)
        if roles is None:
            count = self._folders[layer.name]
            trainable, frozen = [_Slot(layer, position, label) for position in range(count)], []
        else:
            own = [(_Slot(layer, place, label._replace(role=role.name)), role) for place, role in enumerate(roles)]
            trainable, frozen = ([slot for slot, role in own if role.is_learned == side] for side in (True, False))
        learns, is_keras_3 = layer.config.get("trainable", True), layer.version >= (3, 0)
        if not learns:
            trainable, frozen = [], trainable + frozen
        inner = [self._list_part(layer, attribute, label) for attribute in layer.parts]
        inner += [
            self._list(member, label) if label.branch else self._list_once(member, _Label(member.name, "", ""))
            for member in layer.members
        ]
        inner_trainable, inner_frozen = ([slot for pair in inner for slot in pair[side]] for side in (0, 1))
        if layer.members and "trainable" not in layer.config and layer is not self._spec and inner_trainable:
            self._is_in_doubt |= not all(member.config.get("trainable", True) for member in layer.members)
        # In Keras 3 only a weight's own layer decides. In Keras 2, a frozen layer freezes all its sublayers.
        if learns or is_keras_3:
            return trainable + inner_trainable, frozen + inner_frozen
        if layer.is_model:
            return [], inner_trainable + inner_frozen
        return [], frozen + [slot for pair in inner for side in pair for slot in side]

    def _list_part(self, layer: LayerSpec, attribute: str, label: _Label) -> tuple[list[_Slot], list[_Slot]]:
        part, branch = layer.parts[attribute], _branch([attribute])
        if branch or label.branch or part.is_implied:  # A layer has made this part itself, so no other can share it.
            return self._list(part, label._replace(branch=branch or label.branch))
        return self._list_once(part, label)

    def _list_once(self, layer: LayerSpec, label: _Label) -> tuple[list[_Slot], list[_Slot]]:
        """Lists a layer's slots unless it was listed before. Not every Keras marks the entries of a shared layer."""
        key = layer.outline if self._shares_by_name else (layer.identity, layer.outline) if layer.identity else layer
        if key not in self._seen:
            self._seen[key] = layer, *self._list(layer, label)
        elif (original := self._seen[key][0]) is not layer:
            self.copies.append((layer, original))
            self._layer_of[label.layer] = self._layer_of[original.name]
        return self._seen[key][1:]

    def in_order_of(self, names: Sequence[str]) -> list[_Slot]:
        """The slot of each name. Slots with one label keep their order."""
        custom = {slot.label.layer for slot in self.slots if not slot.label.role}
        labels = [self._label(name) for name in names]
        labels = [_Label(label.layer, "", "") if label.layer in custom else label for label in labels]
        if Counter(labels) == Counter(slot.label for slot in self.slots):
            waiting = defaultdict(list)
            for slot in reversed(self.slots):
                waiting[slot.label].append(slot)
            return [waiting[label].pop() for label in labels]
        roles, expected = [label.role for label in labels], [slot.label.role for slot in self.slots]
        misplaced = any(
            not slot.label.role and slot.owner.name not in name.split("/")
            for slot, name in zip(self.slots, names, strict=True)
        )
        if self._is_in_doubt or misplaced or (roles != expected and sorted(roles) == sorted(expected)):
            raise _unmatched(self._spec, "neither the names nor the order of its weights say which layers they are of")
        return self.slots

    def _label(self, name: str) -> _Label:
        """Parses a weight's name. TensorFlow 1 adds suffixes, so `dense_1_2/kernel_1:0` may belong to `dense_1`."""
        *folders, last = name.split("/")
        role = re.sub(r"^depthwise_|(_\d+)?:0$", "", last)
        # The search stops at a direction of a Bidirectional, since the cells of both have the same name.
        turns = [depth + 1 for depth, folder in enumerate(folders) if folder.startswith(_DIRECTIONS)]
        for depth, folder in reversed(list(enumerate(folders[: max(turns, default=None)]))):
            if layer := self._layer_of.get(folder) or self._layer_of.get(re.sub(r"_\d+$", "", folder)):
                return _Label(layer, _branch(folders[depth + (layer == folder) :]), role)
        return _Label("", "", role)


def _branch(steps: Sequence[str]) -> str:
    """Which direction of a Bidirectional or which projection of an attention layer these steps lead to, if any."""
    return next((found[found.lastindex or 0] for step in steps if (found := _BRANCH.fullmatch(step))), "")


def _unmatched(spec: LayerSpec, message: str) -> ConversionError:
    return ConversionError(
        message,
        at=Location(spec.name),
        hint="save the model as a .keras file, which records each weight's layer",
    )
