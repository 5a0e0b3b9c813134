"""A file's TFLITE_METADATA entry, which tells an app what the inputs and outputs mean."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from litesmith.formats.tflite.flatbuffer import (
    BYTES,
    FLOATS,
    INT,
    STRING,
    TAG,
    UINT,
    UNION,
    Row,
    Table,
    View,
    encode,
    enum,
    table,
    tables,
    vector,
)

METADATA_NAME = "TFLITE_METADATA"
_IDENTIFIER = b"M001"
NORMALIZATION_TAG = 1

# The tables of TFLite Support's metadata_schema.fbs, up to the last field that we use.
_UNUSED = UNION
FEATURES = Table()
IMAGE = Table(color_space=enum("UNKNOWN", "RGB", "GRAYSCALE"))
BOXES = Table(
    index=vector("I"),
    type=enum("UNKNOWN", "BOUNDARIES", "UPPER_LEFT", "CENTER"),
    coordinate_type=enum("RATIO", "PIXEL"),
)
AUDIO = Table(sample_rate=UINT, channels=UINT)
_PROPERTIES = (None, FEATURES, IMAGE, BOXES, AUDIO)  # By tag.
_CONTENT = Table(properties_type=TAG, properties=UNION, range=table(Table(min=INT, max=INT)))
NORMALIZATION = Table(mean=FLOATS, std=FLOATS)
_FILE_TYPES = (
    "UNKNOWN DESCRIPTIONS TENSOR_AXIS_LABELS TENSOR_VALUE_LABELS TENSOR_AXIS_SCORE_CALIBRATION VOCABULARY "
    "SCANN_INDEX_FILE"
)
_TENSOR = Table(
    name=STRING,
    description=STRING,
    dimension_names=_UNUSED,
    content=table(_CONTENT),
    process_units=tables(Table(options_type=TAG, options=UNION)),
    stats=_UNUSED,
    associated_files=tables(Table(name=STRING, description=STRING, type=enum(*_FILE_TYPES.split()))),
)
_SUBGRAPH = Table(
    name=STRING,
    description=STRING,
    input_tensor_metadata=tables(_TENSOR),
    output_tensor_metadata=tables(_TENSOR),
    associated_files=_UNUSED,
    input_process_units=_UNUSED,
    output_process_units=_UNUSED,
    input_tensor_groups=_UNUSED,
    output_tensor_groups=_UNUSED,
    custom_metadata=tables(Table(name=STRING, data=BYTES)),
)
MODEL = Table(
    name=STRING,
    description=STRING,
    version=STRING,
    subgraph_metadata=tables(_SUBGRAPH),
    author=STRING,
    license=STRING,
    associated_files=_UNUSED,
    min_parser_version=STRING,
)

# MediaPipe's image_segmenter_metadata_schema.fbs.
_SEGMENTER = Table(activation=enum("NONE", "SIGMOID", "SOFTMAX"), min_parser_version=STRING)


class TensorMetadata(NamedTuple):
    """What the metadata says of one input or output."""

    name: str
    normalization: tuple[tuple[float, ...], tuple[float, ...]] | None
    """The mean and the standard deviation."""

    sample_rate: int | None
    files: list[str]


class ModelMetadata(NamedTuple):
    """What the metadata says of the model and of its main subgraph."""

    name: str
    description: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


def read_metadata(data: bytes) -> ModelMetadata:
    """Raises `DamagedError`."""
    model = View.root(memoryview(data), MODEL)
    inputs, outputs = (
        [_read_tensor(tensor) for subgraph in model["subgraph_metadata"][:1] for tensor in subgraph[side]]
        for side in ("input_tensor_metadata", "output_tensor_metadata")
    )
    return ModelMetadata(model["name"], model["description"], inputs, outputs)


def _read_tensor(tensor: View) -> TensorMetadata:
    units = (unit for unit in tensor["process_units"] if unit["options_type"] == NORMALIZATION_TAG)
    normalization = next((unit.member("options", NORMALIZATION) for unit in units), None)
    content = tensor["content"]
    is_audio = content and content["properties_type"] == _PROPERTIES.index(AUDIO)
    audio = content.member("properties", AUDIO) if is_audio else None
    return TensorMetadata(
        tensor["name"],
        normalization and (normalization["mean"], normalization["std"]),
        audio and audio["sample_rate"],
        [file["name"] for file in tensor["associated_files"]],
    )


def encode_metadata(description: str, inputs: list[Row], outputs: list[Row], custom: Mapping[str, bytes]) -> bytes:
    """The entry for a model of one subgraph."""
    subgraph = {
        "input_tensor_metadata": inputs,
        "output_tensor_metadata": outputs,
        "custom_metadata": [{"name": name, "data": data} for name, data in custom.items()] or None,
    }
    has_audio = any(tensor["content"]["properties"][0] is AUDIO for tensor in inputs)
    parser = "1.5.0" if custom else "1.3.0" if has_audio else "1.0.0"  # The versions that added those tables.
    model = {"description": description, "subgraph_metadata": [subgraph], "min_parser_version": parser}
    return bytes(encode(MODEL, model, _IDENTIFIER))


def tensor_row(name: str, properties: Table, **fields: Any) -> dict[str, Any]:
    """The row of an input or output. `properties` is one of FEATURES, IMAGE, BOXES and AUDIO, with these fields."""
    content = {"properties_type": _PROPERTIES.index(properties), "properties": (properties, fields)}
    return {"name": name, "content": content}


def normalization_fields(mean: float, deviation: float) -> Row:
    options = (NORMALIZATION, {"mean": [mean], "std": [deviation]})
    return {"process_units": [{"options_type": NORMALIZATION_TAG, "options": options}]}


def segmenter_entry(activation: str) -> dict[str, bytes]:
    """The custom metadata that tells MediaPipe how to turn a segmenter's output into confidences."""
    row = {"activation": activation, "min_parser_version": "1.0.0"}
    return {"SEGMENTER_METADATA": bytes(encode(_SEGMENTER, row, b"V001"))}
