"""Gives each layer of a .keras file its weights, which are stored by the layer's place in the model."""

from __future__ import annotations

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File
from litesmith.importers.keras.config import LayerSpec
from litesmith.importers.keras.vocabularies import LOOKUPS, stored_vocabulary
from litesmith.ir import Dense, dtypes


class WeightTree:
    """The weights of a .keras file, which lie at paths such as `layers/lstm_1/cell/vars/0`."""

    def __init__(self, files: Iterable[Hdf5File], vocabularies: Mapping[str, Callable[[], bytes]]) -> None:
        """`vocabularies` has a function that reads each vocabulary file, by the folder of its layer."""
        self._vocabularies = {_plain(folder): read for folder, read in vocabularies.items()}
        self._own: dict[str, dict[int, tuple[Hdf5File, str]]] = defaultdict(dict)
        self._folders: set[str] = set()  # Those with a weight somewhere below them.
        self._placed: dict[str, list[LayerSpec]] = defaultdict(list)
        for file in files:
            for path in file.paths:
                folder, _, number = path.rpartition("vars/")
                number = "0" if number == "idf_weights" else number  # The one weight of a lookup layer has a name.
                if number.isdecimal() and not folder.startswith(("optimizer", "metrics")):
                    self._own[_plain(folder)][int(number)] = file, path
        for folder in (*self._own, *self._vocabularies):
            while folder and folder not in self._folders:
                self._folders.add(folder)
                folder = folder.rpartition("/")[0]

    def attach(self, spec: LayerSpec, path: str = "") -> None:
        spec.weights = [stored_weight(file, name) for _, (file, name) in sorted(self._own.get(path, {}).items())]
        if spec.kind in LOOKUPS and path in self._vocabularies:
            spec.weights.append(stored_vocabulary(self._vocabularies[path]()))
        spec.attach_inside = functools.partial(self._attach_inside, path)
        for attribute, part in spec.parts.items():
            inner = _joined(path, attribute)
            if part.is_implied:
                self.attach(part, inner)
            else:
                self._attach_or_share(part, inner, None if inner in self._folders else self._original_of(part))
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
            original = self._original_of(layer) if is_left_out else None
            remaining[layer.kind] -= 1
            used[layer.kind] += original is None or model.version >= (3, 0)
            self._attach_or_share(layer, first, original)

    def _attach_or_share(self, layer: LayerSpec, path: str, original: LayerSpec | None) -> None:
        if original is None:
            self.attach(layer, path)
            self._placed[layer.name].append(layer)
        else:
            layer.share_weights_of(original)

    def _original_of(self, spec: LayerSpec) -> LayerSpec | None:
        """Returns the earlier entry of the same shared layer, matched by its identity or else by its name."""
        originals = [
            other
            for other in self._placed[spec.name]
            if other.outline == spec.outline
            and (other.identity == spec.identity or None in (other.identity, spec.identity))
            and any(inner.weights for inner in other.walk())
        ]
        if len({tuple(id(inner.weights) for inner in original.walk() if inner.weights) for original in originals}) > 1:
            raise ConversionError(
                f"several layers are named '{spec.name}', and the file does not say whose weights this one shares",
                hint="give the layers different names, or export the model with model.export('saved_model')",
            )
        return originals[0] if originals else None


def _numbered(folder: str, kind: str, number: int) -> str:
    return f"{folder}/{snake_case(kind)}" + (f"_{number}" if number else "")


@functools.cache
def snake_case(name: str) -> str:
    """As Keras spells a class in a path: `Conv2DTranspose` is `conv2d_transpose`."""
    return re.sub(r"(?<=.)(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])", "_", name).lower()


def stored_weight(file: Hdf5File, path: str) -> Dense:
    stored = file.array(path)
    return Dense.deferred(dtypes.from_numpy(stored.dtype), stored.shape, stored.read, pieces=stored.pieces)


def _plain(path: str) -> str:
    """Normalizes a path, which versions of Keras and operating systems write differently."""
    steps = path.replace("\\", "/").replace("_layer_checkpoint_dependencies", "layers").split("/")
    return "/".join(step.lstrip("_") for step in steps if step)


def _joined(folder: str, name: str) -> str:
    return f"{folder}/{name}" if folder else name
