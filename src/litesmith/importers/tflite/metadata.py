"""Reads the metadata that a module carries from its `.tflite` file, or for it."""

from __future__ import annotations

import warnings

from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import DamagedError
from litesmith.formats.tflite.model_metadata import METADATA_NAME, ModelMetadata, read_metadata
from litesmith.ir import Module
from litesmith.ir.attributes import string_bytes


def metadata_of(module: Module) -> ModelMetadata | None:
    data = module.attrs.get(schema.METADATA_ATTR, {}).get(METADATA_NAME)
    try:
        return None if data is None else read_metadata(string_bytes(data))
    except DamagedError as error:
        warnings.warn(f"the model's metadata is damaged, and is not used: {error}", stacklevel=2)
        return None
