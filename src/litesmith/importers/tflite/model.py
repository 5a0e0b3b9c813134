"""The whole file: its signatures, its metadata, and the files appended to it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.mapped import MappedFile
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import DamagedError, View
from litesmith.importers.selection import Selection
from litesmith.importers.tflite.graphs import Graphs
from litesmith.importers.tflite.tensors import Buffers, entry
from litesmith.ir import Module, Value
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.names import UniqueNames

_STALE_METADATA = frozenset((
    "min_runtime_version", "buffer_location", "debug_metadata", "model_control_dependencies", "rtmeta",
    schema.OFFLINE_PLAN,
))  # fmt: skip
"""Metadata that refers to tensors and operators by number, and so is invalid once the file is rewritten."""

_ZIP_END = b"PK\x05\x06"
_ZIP_END_REACH = 22 + 0xFFFF


def import_tflite(path: Path, selection: Selection) -> Module:
    """The whole model; `importers.load` applies the selection."""
    file = MappedFile.open(path)
    try:
        module = _read(file, verbatim=selection.verbatim)
    except DamagedError as error:
        raise ConversionError(
            f"the .tflite file is damaged or cut short: {error}", hint="copy or export it again"
        ) from error
    if _ZIP_END in file.data[-_ZIP_END_REACH:] and (files := _appended_files(path)):
        module.attrs[schema.APPENDED_FILES_ATTR] = files
    return module


def _read(file: MappedFile, *, verbatim: bool) -> Module:
    model = View.root(memoryview(file.data), schema.MODEL)
    if model["version"] != schema.VERSION:
        raise ConversionError(f"the .tflite file has schema version {model['version']}, not {schema.VERSION}")
    module, buffers = Module.create(), Buffers(file, model["buffers"])
    graphs = Graphs(model, buffers, module, verbatim=verbatim)
    for signature in sorted(model["signature_defs"], key=lambda each: each["subgraph_index"]) or [None]:
        _read_signature(graphs, signature or View.empty(schema.SIGNATURE))
    module.attrs[schema.DESCRIPTION_ATTR] = model["description"]
    if any(tensor["sparsity"] for subgraph in graphs.subgraphs for tensor in subgraph["tensors"]):
        module.attrs[schema.SPARSE_ATTR] = True
    if any(item["name"] == schema.OFFLINE_PLAN for item in model["metadata"]):
        module.attrs[schema.OFFLINE_PLAN_ATTR] = True
    if kept := [item for item in model["metadata"] if item["name"] not in _STALE_METADATA]:
        module.attrs[schema.METADATA_ATTR] = {
            item["name"]: buffers.read(*buffers.span(item["buffer"])) for item in kept
        }
    return module


def _read_signature(graphs: Graphs, signature: View) -> None:
    index, key = signature["subgraph_index"], signature["signature_key"] or DEFAULT_SIGNATURE
    subgraph = entry(graphs.subgraphs, index, "subgraph")
    function = graphs.function(index, key if index else "main")
    function.export_as(
        key,
        _names(signature["inputs"], subgraph["inputs"], function.arguments, "input"),
        _names(signature["outputs"], subgraph["outputs"], function.body.results, "output"),
    )


def _names(listed: list[View], tensors: Sequence[int], values: Sequence[Value], side: str) -> list[str]:
    """Returns the signature's names in the subgraph's order, which applications without signatures rely on."""
    unused: dict[int, list[str]] = {}
    for item in listed:
        unused.setdefault(item["tensor_index"], []).append(item["name"])
    names: list[str] = []
    unique = UniqueNames()
    for position, (tensor, value) in enumerate(zip(tensors, values, strict=True)):
        name = unused[tensor].pop(0) if unused.get(tensor) else value.name
        names.append(unique.take(name if name and name not in names else f"{name or side}_{position}"))
    return names


def _appended_files(path: Path) -> dict[str, bytes]:
    import zipfile

    from litesmith.formats.archives import DAMAGE
    from litesmith.formats.limits import unpacking_limit

    try:
        archive = zipfile.ZipFile(path)
    except DAMAGE:
        return {}  # Weights that happen to look like the end of an archive.
    with archive:
        unpacking_limit(path.stat().st_size).check(sum(member.file_size for member in archive.infolist()))
        try:
            return {member.filename: archive.read(member) for member in archive.infolist()}
        except DAMAGE as error:
            raise ConversionError(f"the files appended to the model cannot be read: {error}") from error
