"""Imports a SavedModel. TensorFlow 1 and 2 both write a main graph with signatures, a saver and an init op."""

from __future__ import annotations

import re
from pathlib import Path

from litesmith.dialects.common.state import TableHandle, VariableHandle
from litesmith.dialects.nodedef.decoding import decode_dtype, decode_shape
from litesmith.errors import ConversionError
from litesmith.formats.mapped import MappedFile
from litesmith.formats.protobuf import wire
from litesmith.formats.tensorflow import protos
from litesmith.importers.selection import Selection, no_such
from litesmith.importers.tensorflow import state
from litesmith.importers.tensorflow.duplicate_signatures import are_same_signature
from litesmith.importers.tensorflow.entries import Entry, build_entries, build_initializer, build_module, raise_problems
from litesmith.importers.tensorflow.graph import Graph, Node, parse_tensor
from litesmith.importers.tensorflow.graphdef import source_stacks
from litesmith.importers.tensorflow.keras_exports import refuse_active_augmentation
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.restoring import StoredValues
from litesmith.importers.tensorflow.translation import Source
from litesmith.ir import Dense, Module, Type, dtypes
from litesmith.ir.builtin import DEFAULT_SIGNATURE

_INIT_COLLECTIONS = ("saved_model_main_op", "legacy_init_op")
_KERAS_ENDPOINT = "serve"
_ASSETS_COLLECTION = "saved_model_assets"


def import_saved_model(path: Path, selection: Selection) -> Module:
    folder = path if path.is_dir() else path.parent
    file, meta, objects = _read_meta_graph(mapped := _open(path), selection.tags)
    debug_file = folder / "debug" / "saved_model_debug_info.pb"
    if selection.debug_info is None and debug_file.exists():
        selection = selection._replace(debug_info=debug_file)
    stored = StoredValues(file, parse_tensor(meta.saver_def.restore_op_name)[0], folder / "variables" / "variables")
    if not meta.saver_def.restore_op_name and objects != (0, 0):
        stored.follow_objects(protos.parse("SavedObjectGraph", mapped.data[slice(*objects)]))
    asset_paths = _bind_assets(file.main, meta)
    source = Source(
        file, source_stacks(file, selection), lambda name: asset_paths.get(name) or next(iter(stored.of(name)), None)
    )
    module = build_module(build_entries(source, _entries(file, meta, selection), selection))
    for entry in module.entries:
        if entry.signature_key in (DEFAULT_SIGNATURE, _KERAS_ENDPOINT):
            refuse_active_augmentation(entry)
    if any(map(_may_be_initialized, module.walk())):
        initializer, translator = build_initializer(source, _init_targets(file.main, meta, stored))
        state.trim_initializer(initializer, module.entries)
        state.read_vocabularies(initializer, folder / "assets")
        raise_problems(translator)
        if unfed := [value.name for value in initializer.arguments if value.users]:
            raise ConversionError(f"the model's init op needs a value for '{unfed[0]}', which is none of its assets")
        initializer.arguments.clear()
        if initializer.body.first is not initializer.body.last:
            initializer.attrs["sym_name"] = module.unused_name(initializer.sym_name)
            module.body.insert(initializer)
        state.require_values(module, "the SavedModel's checkpoint does not cover it; export the model again")
    return module


def _open(path: Path) -> MappedFile:
    if path.is_dir():
        path = path / "saved_model.pb" if (path / "saved_model.pb").exists() else path / "saved_model.pbtxt"
    mapped = MappedFile.open(path)
    if path.suffix == ".pbtxt" or mapped.data[:1].isalpha():
        return MappedFile(protos.parse_text("SavedModel", mapped.data[:]).SerializeToString())
    return mapped


def _read_meta_graph(
    mapped: MappedFile, wanted: frozenset[str] = frozenset()
) -> tuple[GraphFile, protos.Message, wire.Span]:
    """Returns the graph with the `wanted` tags or else for serving, and its MetaGraphDef without the large fields.

    The third result is where its graph of Python objects lies, which most models do not need.
    """
    data = mapped.data
    tagged: dict[frozenset[bytes], wire.Span] = {}
    for span in wire.spans(data, (0, len(data)), 2):
        tags = frozenset(data[a:b] for info in wire.spans(data, span, 1) for a, b in wire.spans(data, info, 4))
        tagged.setdefault(tags, span)
    if not tagged:
        raise ConversionError("saved_model.pb holds no graph: it is empty, truncated, or no SavedModel")
    chosen = frozenset(tag.encode() for tag in wanted)
    if wanted and chosen not in tagged and len(tagged) > 1:
        known = (b",".join(sorted(tags)).decode(errors="replace") for tags in tagged)
        raise no_such("tag set", ",".join(sorted(wanted)), known)
    span = tagged[min(tagged, key=lambda tags: (not wanted or tags != chosen, b"serve" not in tags, len(tags)))]
    graph, op_list, objects, small = (0, 0), (0, 0), (0, 0), []
    previous = span[0]
    for number, start, stop in wire.fields(data, *span):
        if number == 1:
            op_list = next(iter(wire.spans(data, (start, stop), 2)), op_list)
        elif number == 2:
            graph = start, stop
        elif number == 7:
            objects = start, stop
        elif number <= 6:
            small.append(data[previous:stop])
        previous = stop
    return GraphFile(mapped, graph, op_list), protos.parse("MetaGraphDef", b"".join(small)), objects


def _entries(file: GraphFile, meta: protos.Message, selection: Selection) -> dict[str, Entry]:
    signatures = {entry.key: entry.value for entry in meta.signature_def if not entry.key.startswith("__saved_model_")}
    if not signatures and selection.outputs:
        return {DEFAULT_SIGNATURE: Entry({}, {})}
    if not signatures:
        hint = "save it with tf.saved_model.save(model, path, signatures=...), or with model.export(path)"
        raise ConversionError("the SavedModel has no signature", hint=hint)
    keys = sorted(signatures, key=lambda key: (key != DEFAULT_SIGNATURE, _natural_order(key)))
    entries = {key: _entry(key, signatures[key]) for key in selection.chosen_signatures(keys)}
    # Keras exports its one endpoint under two keys. Like TensorFlow's converter, we keep the default one.
    default, endpoint = entries.get(DEFAULT_SIGNATURE), entries.get(_KERAS_ENDPOINT)
    if default and endpoint and not selection.signatures and are_same_signature(file, default, endpoint):
        del entries[_KERAS_ENDPOINT]
    return entries


def _entry(key: str, signature: protos.Message) -> Entry:
    inputs, outputs = (
        {entry.key: entry.value for entry in sorted(side, key=lambda entry: _natural_order(entry.key))}
        for side in (signature.inputs, signature.outputs)
    )
    for name, info in (*inputs.items(), *outputs.items()):
        if not info.name:
            hint = "export a signature of dense tensors, or choose another with --signature"
            raise ConversionError(f"'{name}' of the signature '{key}' is a sparse or ragged tensor", hint=hint)
    return Entry(
        {
            name: (parse_tensor(info.name), Type.of(decode_dtype(info.dtype), decode_shape(info.tensor_shape).sizes))
            for name, info in inputs.items()
        },
        {name: parse_tensor(info.name) for name, info in outputs.items()},
    )


def _natural_order(name: str) -> list[str | int]:
    """Sorts `output_2` before `output_10`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d{1,18})", name))]


def _collection(meta: protos.Message, key: str) -> protos.Message:
    return next((entry.value for entry in meta.collection_def if entry.key == key), protos.new("CollectionDef"))


def _bind_assets(main: Graph, meta: protos.Message) -> dict[str, Dense]:
    """Makes each asset's path a constant. Returns the variables that TensorFlow 2 would assign those paths to."""
    listed = [protos.parse("AssetFileDef", item.value) for item in _collection(meta, _ASSETS_COLLECTION).any_list.value]
    paths = {
        parse_tensor(asset.tensor_info.name): Dense.of(f"assets/{asset.filename}".encode(), dtypes.STRING)
        for asset in meta.asset_file_def or listed
    }
    variables = {}
    for node in list(main.nodes.values()) if paths else ():
        if (node.name, 0) in paths:
            main.nodes[node.name] = Node(node.name, "Const", attrs={"value": paths[node.name, 0]})
        elif node.op == "AssignVariableOp" and len(node.inputs) == 2 and node.inputs[1] in paths:
            variables[node.inputs[0][0]] = paths[node.inputs[1]]
            main.nodes[node.name] = Node(node.name, "NoOp")
    return variables


def _may_be_initialized(op: object) -> bool:
    return isinstance(op, TableHandle) or (isinstance(op, VariableHandle) and op.initial_value is None)


def _init_targets(main: Graph, meta: protos.Message, stored: StoredValues) -> list[str]:
    """The nodes that run at loading: new ones that restore tables, and then the init op."""
    targets = []
    for table in stored.tables:
        contents = [
            Node(main.unused_name(f"{table}/{part}"), "Const", attrs={"value": value})
            for part, value in zip(("keys", "values"), stored.of(table), strict=True)
        ]
        inputs = [(table, 0), *((node.name, 0) for node in contents)]
        restore = Node(main.unused_name(f"{table}/restore"), "LookupTableImportV2", inputs)
        main.nodes.update((node.name, node) for node in (*contents, restore))
        targets.append(restore.name)
    named = [
        info.value.name
        for entry in meta.signature_def
        if entry.key == protos.INIT_SIGNATURE
        for info in entry.value.outputs
    ]
    named = named or [name for key in _INIT_COLLECTIONS for name in _collection(meta, key).node_list.value][:1]
    return targets + [parse_tensor(name)[0] for name in named]
