"""The part of a file's TFLITE_METADATA entry that says how to normalize an input."""

from __future__ import annotations

from litesmith.formats.tflite.flatbuffer import FLOATS, STRING, TAG, UNION, Table, View, table, tables

METADATA_NAME = "TFLITE_METADATA"
NORMALIZATION_TAG = 1

# The leading fields of the tables of TFLite Support's metadata_schema.fbs.
NORMALIZATION = Table(mean=FLOATS, std=FLOATS)
_PROCESS_UNIT = Table(options_type=TAG, options=UNION)
_TENSOR = Table(
    name=STRING, description=STRING, dimension_names=UNION, content=table(Table()), process_units=tables(_PROCESS_UNIT)
)
_SUBGRAPH = Table(name=STRING, description=STRING, input_tensor_metadata=tables(_TENSOR))
MODEL = Table(name=STRING, description=STRING, version=STRING, subgraph_metadata=tables(_SUBGRAPH))


def read_normalization(data: bytes) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
    """The mean and the standard deviation for the main subgraph's first input. Raises `DamagedError`."""
    for subgraph in View.root(memoryview(data), MODEL)["subgraph_metadata"][:1]:
        for tensor in subgraph["input_tensor_metadata"][:1]:
            for unit in tensor["process_units"]:
                if unit["options_type"] == NORMALIZATION_TAG and (options := unit.member("options", NORMALIZATION)):
                    return options["mean"], options["std"]
    return None
