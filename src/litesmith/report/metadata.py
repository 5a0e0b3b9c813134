"""Describes the metadata of a `.tflite` file."""

from __future__ import annotations

from typing import Any

from litesmith.formats.tflite import schema
from litesmith.importers.tflite.metadata import metadata_of
from litesmith.ir import Module
from litesmith.ir.attributes import string_bytes
from litesmith.report import text


def describe_metadata(module: Module) -> dict[str, Any] | None:
    """The metadata as plain data, with the number of lines in each appended file."""
    if (metadata := metadata_of(module)) is None:
        return None
    appended = module.attrs.get(schema.APPENDED_FILES_ATTR, {})
    return metadata._asdict() | {
        "inputs": [tensor._asdict() for tensor in metadata.inputs],
        "outputs": [tensor._asdict() for tensor in metadata.outputs],
        "lines": {name: len(string_bytes(data).splitlines()) for name, data in appended.items()},
    }


def metadata_rows(metadata: dict[str, Any] | None) -> list[tuple[str, str]]:
    if metadata is None:
        return []
    lines = [": ".join(filter(None, (metadata["name"], metadata["description"]))) or "no name"]
    for side in ("input", "output"):
        lines += [f"{side} '{each['name']}'{_details(each, metadata['lines'])}" for each in metadata[f"{side}s"]]
    # The text is the file's, so it may hold line breaks and the codes that steer a terminal.
    printable = ["".join(char if char.isprintable() else " " for char in line) for line in lines]
    return [("" if index else "metadata", line) for index, line in enumerate(printable)]


def _details(tensor: dict[str, Any], lines: dict[str, int]) -> str:
    details = []
    if tensor["normalization"]:
        mean, deviation = (", ".join(f"{number:g}" for number in each) for each in tensor["normalization"])
        details.append(f"mean {mean}; deviation {deviation}")
    if tensor["sample_rate"]:
        details.append(f"{tensor['sample_rate']} Hz")
    for name in tensor["files"]:
        details.append(f"{name} ({text.plural(lines[name], 'line') if name in lines else 'missing'})")
    return f": {'; '.join(details)}" if details else ""
