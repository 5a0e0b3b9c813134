"""Opens the containers that Keras writes: .h5 files, and .keras archives or folders."""

from __future__ import annotations

import contextlib
import functools
import json
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File
from litesmith.formats.mapped import MappedFile, Span
from litesmith.formats.mapped_zip import MappedZip
from litesmith.importers.keras.config import MALFORMED_CONFIG, LayerSpec, Version, parse_layer
from litesmith.importers.keras.keras1 import modernize_weights
from litesmith.importers.keras.tf1 import note_pixel_centers
from litesmith.importers.keras.toolkit import unwrap_weights
from litesmith.importers.keras.weight_order import attach_listed
from litesmith.importers.keras.weight_roles import weight_roles
from litesmith.importers.keras.weights import WeightTree

_WEIGHTS = re.compile(r"model(_\d+)?\.weights\.h5")
_VOCABULARY = re.compile(r"assets/(.+)/vocabulary\.txt")
_NEWEST = Version(3, 16)
_SAVE_AGAIN = "it is damaged, or was not written by Keras; copy it again, or save it again with model.save()"


class _Members(NamedTuple):
    """The files of a .keras archive or folder."""

    names: list[str]
    read: Callable[[str], bytes]
    span: Callable[[str], Span]


@contextlib.contextmanager
def open_model(path: Path) -> Iterator[LayerSpec]:
    """The model at `path` with its weights attached. They can still be read after the `with` block."""
    with contextlib.ExitStack() as files:
        with _reading():
            container = _open(path, files)
            model = _read_h5(container) if isinstance(container, Hdf5File) else _read_keras(container, files)
            for layer in model.walk():
                weight_roles(layer)  # This reads settings that are needed before the layer is called.
            unwrap_weights(model)
        yield model


def read_config(path: Path) -> tuple[Any, Version]:
    """The model's configuration as plain JSON, and the release of Keras that wrote it."""
    with contextlib.ExitStack() as files, _reading():
        container = _open(path, files)
        return _h5_config(container) if isinstance(container, Hdf5File) else _keras_config(container)


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (*MALFORMED_CONFIG, OSError, RuntimeError, EOFError, struct.error, zlib.error, zipfile.BadZipFile) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ConversionError(f"the Keras file cannot be read: {cause}", hint=_SAVE_AGAIN) from error


def _open(path: Path, files: contextlib.ExitStack) -> Hdf5File | _Members:
    if path.is_dir():
        names = sorted(each.relative_to(path).as_posix() for each in (*path.iterdir(), *path.glob("assets/**/*")))
        return _Members(names, lambda name: (path / name).read_bytes(), lambda name: _span(path / name))
    whole = _span(path)
    if whole.file.data[:2] == b"PK":
        archive = files.enter_context(MappedZip.open(path))
        return _Members(archive.names, archive.read, archive.span)
    return files.enter_context(Hdf5File(whole))


def _span(path: Path) -> Span:
    return Span.whole(MappedFile.open(path))


def _h5_config(file: Hdf5File) -> tuple[Any, Version]:
    text = file.text("/", "model_config")
    if text is None:
        if file.texts("/", "layer_names") or any(path.endswith("vars") for path in file.paths):
            raise ConversionError(
                "this file holds only weights, and no model",
                hint="build the model in Keras, call load_weights() and then model.save('model.keras')",
            )
        raise ConversionError("this is an HDF5 file, but no Keras model")
    return json.loads(text), _version(file.text("/", "keras_version"), Version(1, 0, 0, True))


def _read_h5(file: Hdf5File) -> LayerSpec:
    config, version = _h5_config(file)
    model = parse_layer(config, version)
    attach_listed(model, file)
    if version < (2, 3) or version.is_standalone:
        note_pixel_centers(model)
    backend = file.text("/", "backend")
    if version < (2, 0) or backend == "theano":
        # Keras 1 does not record its back end, but only TensorFlow ends a weight's name in ":0".
        modernize_weights(model, theano=backend == "theano" or not any(path.endswith(":0") for path in file.paths))
    return model


def _keras_config(members: _Members) -> tuple[Any, Version]:
    if "config.json" not in members.names:
        raise KeyError("config.json")
    metadata = json.loads(members.read("metadata.json")) if "metadata.json" in members.names else {}
    return json.loads(members.read("config.json")), _version(metadata.get("keras_version"), _NEWEST)


def _read_keras(members: _Members, files: contextlib.ExitStack) -> LayerSpec:
    names, read, span = members
    model = parse_layer(*_keras_config(members))
    shards = [files.enter_context(Hdf5File(span(name))) for name in names if _WEIGHTS.fullmatch(name)]
    if not shards:
        raise ConversionError("the model has no model.weights.h5", hint="save it again with model.save('model.keras')")
    vocabularies = {found[1]: functools.partial(read, found[0]) for found in map(_VOCABULARY.fullmatch, names) if found}
    WeightTree(shards, vocabularies).attach(model)
    return model


def _version(text: str | None, default: Version) -> Version:
    found = re.match(r"(\d+)\.(\d+)(?:\.(\d+))?(-tf)?", text or "")
    if found is None:
        return default
    major, minor, patch = (int(number or 0) for number in found.groups()[:3])
    return Version(major, minor, patch, (major, minor) < (2, 4) and not found[4])
