"""Opens the containers that Keras writes: .h5 files, and .keras archives or folders."""

from __future__ import annotations

import contextlib
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File
from litesmith.formats.mapped import MappedFile, Span
from litesmith.formats.mapped_zip import MappedZip
from litesmith.importers.keras.config import MALFORMED_CONFIG, LayerSpec, Version, parse_layer
from litesmith.importers.keras.keras1 import modernize_weights
from litesmith.importers.keras.tf1 import note_pixel_centers
from litesmith.importers.keras.weight_order import attach_listed
from litesmith.importers.keras.weight_roles import weight_roles
from litesmith.importers.keras.weights import WeightTree

_WEIGHTS = re.compile(r"model(_\d+)?\.weights\.h5")
_NEWEST = Version(3, 16)
_SAVE_AGAIN = "it is damaged, or was not written by Keras; copy it again, or save it again with model.save()"


@contextlib.contextmanager
def open_model(path: Path) -> Iterator[LayerSpec]:
    """The model at `path` with its weights attached. They can still be read after the `with` block."""
    with contextlib.ExitStack() as files:
        try:
            model = _read(path, files)
            for layer in model.walk():
                weight_roles(layer)  # This reads settings that are needed before the layer is called.
        except (*MALFORMED_CONFIG, OSError, RuntimeError, struct.error, zlib.error) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ConversionError(f"the Keras file cannot be read: {cause}", hint=_SAVE_AGAIN) from error
        yield model


def _read(path: Path, files: contextlib.ExitStack) -> LayerSpec:
    if path.is_dir():
        names = sorted(child.name for child in path.iterdir())
        return _read_keras(names, lambda name: (path / name).read_bytes(), lambda name: _span(path / name), files)
    whole = _span(path)
    if whole.file.data[:2] == b"PK":
        return _read_archive(path, files)
    return _read_h5(files.enter_context(Hdf5File(whole)))


def _span(path: Path) -> Span:
    return Span.whole(MappedFile.open(path))


def _read_h5(file: Hdf5File) -> LayerSpec:
    text = file.text("/", "model_config")
    if text is None:
        if file.texts("/", "layer_names") or any(path.endswith("vars") for path in file.paths):
            raise ConversionError(
                "this file holds only weights, and no model",
                hint="build the model in Keras, call load_weights() and then model.save('model.keras')",
            )
        raise ConversionError("this is an HDF5 file, but no Keras model")
    version = _version(file.text("/", "keras_version"), Version(1, 0, 0, True))
    model = parse_layer(json.loads(text), version)
    attach_listed(model, file)
    if version < (2, 3) or version.is_standalone:
        note_pixel_centers(model)
    backend = file.text("/", "backend")
    if version < (2, 0) or backend == "theano":
        # Keras 1 does not record its back end, but only TensorFlow ends a weight's name in ":0".
        modernize_weights(model, theano=backend == "theano" or not any(path.endswith(":0") for path in file.paths))
    return model


def _read_keras(
    names: list[str], read: Callable[[str], bytes], span: Callable[[str], Span], files: contextlib.ExitStack
) -> LayerSpec:
    if "config.json" not in names:
        raise KeyError("config.json")
    metadata = json.loads(read("metadata.json")) if "metadata.json" in names else {}
    model = parse_layer(json.loads(read("config.json")), _version(metadata.get("keras_version"), _NEWEST))
    shards = [files.enter_context(Hdf5File(span(name))) for name in names if _WEIGHTS.fullmatch(name)]
    if not shards:
        raise ConversionError("the model has no model.weights.h5", hint="save it again with model.save('model.keras')")
    WeightTree(shards).attach(model)
    return model


def _read_archive(path: Path, files: contextlib.ExitStack) -> LayerSpec:
    try:
        archive = files.enter_context(MappedZip.open(path))
        return _read_keras(archive.names, archive.read, archive.span, files)
    except (zipfile.BadZipFile, EOFError) as error:
        raise ValueError(error) from error


def _version(text: str | None, default: Version) -> Version:
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(-tf)?", text or "")
    if found is None:
        return default
    major, minor, patch = (int(number or 0) for number in found.groups()[:3])
    return Version(major, minor, patch, (major, minor) < (2, 4) and not found[4])
