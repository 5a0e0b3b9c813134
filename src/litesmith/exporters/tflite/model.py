"""The whole file: its tables, then its buffers, then any appended files."""

from __future__ import annotations

import io
import struct
from collections.abc import Mapping
from typing import BinaryIO

from litesmith.errors import ConversionError
from litesmith.exporters.tflite.buffers import Buffers
from litesmith.exporters.tflite.graphs import Graphs
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import Row, encode
from litesmith.ir import Function, Module, Op
from litesmith.ir.attributes import string_bytes

FLATBUFFER_LIMIT = (1 << 31) - 1


def write_tflite(module: Module, file: BinaryIO, *, flatbuffer_limit: int = FLATBUFFER_LIMIT) -> None:
    """Writes `module` to a file that can seek. Types and shapes are written as they are declared.

    A model that would pass `flatbuffer_limit` bytes keeps its weights outside the flatbuffer, in the same file.
    """
    entries = module.entries
    if not entries:
        raise ConversionError("the model has no function to write")
    buffers = Buffers()
    graphs = Graphs(module, buffers)
    metadata = {name: string_bytes(data) for name, data in module.attrs.get(schema.METADATA_ATTR, {}).items()}
    metadata["min_runtime_version"] = ".".join(map(str, graphs.runtime)).encode().ljust(16, b"\0")
    if schema.OFFLINE_PLAN_ATTR in module.attrs:
        metadata |= _offline_plan(module, graphs)
    model = {
        "version": schema.VERSION,
        "operator_codes": [_operator_code(*key) for key in graphs.codes],
        "description": module.attrs.get(schema.DESCRIPTION_ATTR, "Converted by litesmith."),
        "signature_defs": [_signature(entry, number, graphs.rows[number]) for number, entry in enumerate(entries)],
        "subgraphs": graphs.rows,
    }
    if graphs.external_buffers:
        model["external_buffer_groups"] = [{"name": name} for name in graphs.external_groups]
        model["external_buffers"] = graphs.external_buffers

    def tables(*, outside: bool) -> bytearray:
        entries = [{"name": name, "buffer": buffers.add(data)} for name, data in metadata.items()]
        rest = {"metadata": entries, "buffers": buffers.rows(outside=outside)}
        return encode(schema.MODEL, model | rest, schema.IDENTIFIER)

    head = tables(outside=False)
    if outside := len(head) + buffers.size > flatbuffer_limit:
        metadata["buffer_location"] = b"outside flatbuffers"
        head = tables(outside=True)
    buffers.write(head, file, outside=outside)
    if files := module.attrs.get(schema.APPENDED_FILES_ATTR):
        _append_files(files, file)


def tflite_bytes(module: Module) -> bytes:
    file = io.BytesIO()
    write_tflite(module, file)
    return file.getvalue()


def operator_table(module: Module) -> list[dict[int, Op]]:
    """For each subgraph of the file, the op behind each operator. Copies that the writer adds have none."""
    return Graphs(module, Buffers()).ops


def _offline_plan(module: Module, graphs: Graphs) -> dict[str, bytes]:
    """LiteRT Micro's metadata: a version, the numbers of subgraphs and of tensors, and each offset or else -1."""
    from litesmith.targets.arena import offline_plan

    if (plan := offline_plan(module)) is None:
        return {}
    offsets, indices = [-1] * len(graphs.rows[0]["tensors"]), graphs.indices[module.entries[0]]
    for value, offset in plan.offsets.items():
        offsets[indices[value]] = offset
    return {schema.OFFLINE_PLAN: struct.pack(f"<{3 + len(offsets)}i", 1, 1, len(offsets), *offsets)}


def _operator_code(code: int, version: int, custom_code: str | None) -> Row:
    return {
        "deprecated_builtin_code": min(code, schema.LAST_BYTE_CODE),
        "builtin_code": code,
        "version": version,
        "custom_code": custom_code,
    }


def _signature(function: Function, number: int, graph: Row) -> Row:
    def side(names: list[str], tensors: list[int]) -> list[Row]:
        return [{"name": name, "tensor_index": index} for name, index in zip(names, tensors, strict=True)]

    return {
        "inputs": side(function.input_names, graph["inputs"]),
        "outputs": side(function.output_names, graph["outputs"]),
        "signature_key": function.signature_key,
        "subgraph_index": number,
    }


def _append_files(files: Mapping[str, str | bytes], file: BinaryIO) -> None:
    import zipfile

    with zipfile.ZipFile(file, "w") as archive:
        for name, data in files.items():
            archive.writestr(
                zipfile.ZipInfo(name), string_bytes(data)
            )  # With a fixed date, for the same bytes each time.
