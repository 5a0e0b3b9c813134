"""Gives each layer its weights. A .keras file finds them by the layer's place, an .h5 file by their order."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File
from litesmith.importers.keras.config import LayerSpec
from litesmith.ir import Dense, Location, dtypes

_KERNEL_AND_BIAS = re.compile(r"(Ternary)?Dense|(Depthwise)?Conv\dD(Transpose)?|LocallyConnected\dD")
_TWO_KERNELS_AND_BIAS = re.compile(r"SeparableConv\dD|(SimpleRNN|(CuDNN)?GRU|(CuDNN|Conv)?LSTM)Cell")
_AFFINE = re.compile(r"(Sync)?BatchNormalization(V\d)?|(Layer|Group)Normalization")


def weight_counts(spec: LayerSpec) -> tuple[int, int] | None:
    """How many weights of its own a built-in layer has: those that training learns, and the rest.

    None is for the layers that have no weights, and for those that we do not know.
    """
    config, kind = spec.config, spec.kind

    def one_if(key: str, default: bool = True) -> int:
        return int(bool(config.get(key, default)))

    if _KERNEL_AND_BIAS.fullmatch(kind):
        return 1 + one_if("use_bias"), 0
    if _TWO_KERNELS_AND_BIAS.fullmatch(kind):
        return (2 + one_if("use_bias")) * config.get("separate_gates", 1), 0
    if _AFFINE.fullmatch(kind):
        learned = 1 if config.get("rms_scaling") else one_if("scale") + one_if("center")
        return learned, ("Batch" in kind) * (5 if config.get("renorm") else 2)
    match kind:
        case "EinsumDense":
            return 1 + one_if("bias_axes", False), 0
        case "Embedding" | "PReLU" | "RMSNormalization":
            return 1, 0
        case "ReversibleEmbedding":
            return 2 - one_if("tie_weights"), 0
        case "Attention" | "AdditiveAttention":
            return one_if("use_scale", False) + (config.get("score_mode") == "concat"), 0
        case "Normalization":
            return 0, 3 * (config.get("mean") is None)
        case "SpectralNormalization":
            return 0, 1
    return (0, 0) if spec.parts or spec.members else None


class WeightTree:
    """The weights of a .keras file, which lie at paths such as `layers/lstm_1/cell/vars/0`."""

    def __init__(self, files: Iterable[Hdf5File]) -> None:
        self._own: dict[str, dict[int, tuple[Hdf5File, str]]] = defaultdict(dict)
        self._folders: set[str] = set()  # Those with a weight somewhere below them.
        self._placed: dict[str, list[LayerSpec]] = defaultdict(list)
        for file in files:
            for path in file.paths:
                folder, _, number = path.rpartition("vars/")
                if number.isdecimal() and not folder.startswith(("optimizer", "metrics")):
                    folder = _plain(folder)
                    self._own[folder][int(number)] = file, path
                    while folder and folder not in self._folders:
                        self._folders.add(folder)
                        folder = folder.rpartition("/")[0]

    def attach(self, spec: LayerSpec, path: str = "") -> None:
        spec.weights = [_dense(file, name) for _, (file, name) in sorted(self._own.get(path, {}).items())]
        spec.attach_inside = functools.partial(self._attach_inside, path)
        for attribute, part in spec.parts.items():
            self.attach(part, _joined(path, attribute))
        self._attach_members(spec, _joined(path, "cells" if spec.kind == "StackedRNNCells" else "layers"))

    def _attach_inside(self, path: str, spec: LayerSpec, attribute: str) -> None:
        inner = _joined(path, _plain(attribute))
        if inner not in self._folders:
            known = sorted(folder[len(path) + 1 :] for folder in self._own if folder.startswith(f"{path}/"))
            raise ConversionError(
                f"no weights lie at '{attribute}'", hint=f"the layer has {', '.join(known) or 'none'}"
            )
        self.attach(spec, inner)

    def _attach_members(self, model: LayerSpec, folder: str) -> None:
        """Members are numbered by class. A layer that several models share is stored with the first of them only.

        Keras 3 then leaves its number unused. Keras 2 skips it, so that only a lack of numbers gives it away.
        """
        layers = [member for member in model.members if not member.is_operation]
        remaining, used = Counter(layer.kind for layer in layers), Counter[str]()
        for layer in layers:
            first, last = (_numbered(folder, layer.kind, used[layer.kind] + n) for n in (0, remaining[layer.kind] - 1))
            is_left_out = (first if model.version >= (3, 0) else last) not in self._folders
            twin = self._twin(layer) if is_left_out else None
            remaining[layer.kind] -= 1
            used[layer.kind] += twin is None or model.version >= (3, 0)
            if twin is None:
                self.attach(layer, first)
                self._placed[layer.name].append(layer)
                continue
            for copy, original in zip(layer.walk(), twin.walk(), strict=True):
                copy.weights, copy.attach_inside = original.weights, original.attach_inside

    def _twin(self, spec: LayerSpec) -> LayerSpec | None:
        """The earlier entry of the same layer. Some entries record their identity, and others only a name."""
        twins = [
            other
            for other in self._placed[spec.name]
            if [(x.kind, x.name) for x in other.walk()] == [(x.kind, x.name) for x in spec.walk()]
            and (other.identity == spec.identity or None in (other.identity, spec.identity))
            and any(inner.weights for inner in other.walk())
        ]
        if len(twins) > 1:
            raise ConversionError(
                f"several layers are named '{spec.name}', and the file does not say whose weights this one shares",
                hint="give the layers different names, or export the model with model.export('saved_model')",
            )
        return twins[0] if twins else None


def _numbered(folder: str, kind: str, number: int) -> str:
    return f"{folder}/{snake_case(kind)}" + (f"_{number}" if number else "")


def attach_listed(model: LayerSpec, file: Hdf5File) -> None:
    """An .h5 file has a flat list of weights for each layer of the outermost model."""
    root = "model_weights" if "model_weights" in file.paths else ""
    for member in model.members:
        group = _joined(root, member.name)
        if group not in file.paths:
            continue
        names = file.texts(group, "weight_names")
        weights = [_dense(file, f"{group}/{name}") for name in names]
        attach_in_order(member, weights, names)


def attach_in_order(spec: LayerSpec, weights: Sequence[Dense], names: Sequence[str] = ()) -> None:
    """Deals out a list that has the trainable weights of every layer in `spec` first, and then the others."""
    if not spec.parts and not spec.members:
        spec.weights = list(weights)
        return
    trainable: list[LayerSpec] = []
    frozen: list[LayerSpec] = []
    shared: dict[int, LayerSpec] = {}
    folders = Counter(folder for name in names for folder in set(name.split("/")[:-1]))

    def list_slots(layer: LayerSpec, learns: bool) -> None:
        if layer.identity is not None and (first := shared.setdefault(layer.identity, layer)) is not layer:
            for copy, original in zip(layer.walk(), first.walk(), strict=True):
                copy.weights = original.weights
            return
        learns &= bool(layer.config.get("trainable", True))
        learned, others = weight_counts(layer) or (folders[layer.name], 0)
        (trainable if learns else frozen).extend([layer] * learned)
        frozen.extend([layer] * others)
        for part in layer.parts.values():
            list_slots(part, learns)
        for member in layer.members:
            list_slots(member, True)

    list_slots(spec, True)
    owners = trainable + frozen
    # A custom layer does not say which of its weights are trainable, so their names have to bear the guess out.
    misplaced = any(
        weight_counts(owner) is None and owner.name not in name.split("/")
        for owner, name in zip(owners, names, strict=False)
    )
    if len(owners) != len(weights) or misplaced:
        raise ConversionError(
            f"its {len(weights)} weights cannot be matched with the {len(owners)} that its layers need",
            at=Location(spec.name),
            hint="load the model in Keras and save it as a .keras file, which names each weight's layer",
        )
    for owner, weight in zip(owners, weights, strict=True):
        owner.weights.append(weight)


@functools.cache
def snake_case(name: str) -> str:
    """As Keras spells a class in a path: `Conv2DTranspose` is `conv2d_transpose`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def _dense(file: Hdf5File, path: str) -> Dense:
    stored = file.array(path)
    return Dense.deferred(dtypes.from_numpy(stored.dtype), stored.shape, stored.read, pieces=stored.pieces)


def _plain(path: str) -> str:
    """One spelling for what versions of Keras and operating systems write differently."""
    steps = path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers").split("/")
    return "/".join(step.lstrip("_") for step in steps if step)


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
