"""The outermost model as a module with one signature."""

from __future__ import annotations

import json
from typing import Any

from litesmith.dialects.tf import TfBuilder
from litesmith.errors import ConversionError
from litesmith.importers.keras import layers  # noqa: F401 - registers the built-in lowerings
from litesmith.importers.keras.config import LayerSpec, Ref, leaves
from litesmith.importers.keras.graph import calls_needed_for, declared_shape, run_graph, unsupported_layers
from litesmith.importers.keras.layer import Layer, lowering_of, unsupported
from litesmith.importers.keras.tensor import Tensor, building, dtype_named
from litesmith.importers.keras.vocabularies import LOOKUPS, text_lookups_in
from litesmith.importers.selection import VOCABULARIES, InputSpec, Selection, tensor_name
from litesmith.ir import Block, Function, Location, Module, Return, Type, dtypes, erase_dead_ops
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.names import UniqueNames

_GIVE_INDICES = (*LOOKUPS, "Hashing", "HashedCrossing")


def build_module(model: LayerSpec, selection: Selection) -> Module:
    """Builds the module. Layers outside the selection are skipped, so a cut can avoid an unsupported one."""
    graph = model.graph
    if graph is None or model.is_custom:
        raise ConversionError(
            f"the model is of the class {model.kind}, whose code is not in the file",
            hint="add --trust-code to load it with Keras, or convert what model.export('saved_model') writes",
        )
    if lowering_of(model) is None:
        raise ConversionError([unsupported(model, "")])
    members = {member.name: member for member in model.members}
    asked = [tensor_name(name) for name in selection.outputs]
    wanted = [Ref(name, 0, 0) for name in asked] if asked and members.keys() >= set(asked) else graph.outputs
    inputs = {ref.layer: key or ref.layer for key, ref in _keyed(graph.inputs)}
    is_cut = wanted is not graph.outputs
    for spec in selection.inputs:
        if (name := tensor_name(spec.name)) in members and name not in inputs and _can_cut(members[name], spec):
            inputs[name], is_cut = name, True

    calls = calls_needed_for(graph, wanted, inputs)
    if problems := unsupported_layers(model, [call for call in calls if call[0] not in inputs]):
        raise ConversionError(problems)
    if is_cut:
        reached = {name for name, _ in calls}
        inputs = {layer: name for layer, name in inputs.items() if layer in reached}

    body = Block()
    given = {
        layer: Tensor(body.add_argument(_input_type(members[layer], selection.input(name)), name))
        for layer, name in inputs.items()
    }
    b = TfBuilder(body)
    root = Layer(model)
    with building(b):
        computed = run_graph(root, leaves(wanted), given)
        outputs = [[x.value for x in leaves(output) if isinstance(x, Tensor)] for output in computed]
    if not all(outputs):
        raise ConversionError("one of the model's outputs is no tensor")
    b.create(Return, [value for values in outputs for value in values])
    erase_dead_ops(body.ops())
    names = [key or ref.layer for (key, ref), values in zip(_keyed(wanted), outputs, strict=True) for _ in values]
    function = Function.create("main", body)
    function.export_as(DEFAULT_SIGNATURE, inputs.values(), _numbered(names))
    module = Module.create([function, *root.tables.initializers()])
    cuts = [members[name] for spec in selection.inputs if (name := tensor_name(spec.name)) in members]
    if lookups := {name: found for layer in cuts for name, found in text_lookups_in(layer).items()}:
        module.attrs[VOCABULARIES] = json.dumps(lookups, ensure_ascii=False)
    return module


def _can_cut(layer: LayerSpec, spec: InputSpec) -> bool:
    """Whether `--input` makes this inner layer an input here. Without a shape, most are cut after the import."""
    return spec.shape is not None or (_last_of(layer).kind in _GIVE_INDICES and _result_type(layer).dims is not None)


def _last_of(layer: LayerSpec) -> LayerSpec:
    return _last_of(layer.members[-1]) if layer.members else layer


def _result_type(layer: LayerSpec) -> Type:
    """The type of a layer that is cut off, as far as the file tells."""
    last = _last_of(layer)
    mode = last.config.get("output_mode", "int")
    gives_integers = mode == "int" or (last.kind in LOOKUPS and last.version >= (3, 0) and mode != "tf_idf")
    dtype = dtypes.I64 if last.kind in _GIVE_INDICES and gives_integers else dtypes.F32
    if last.kind != "TextVectorization":
        return Type.of(dtype, layer.output_shape)
    width = (
        "output_sequence_length"
        if mode == "int"
        else "max_tokens"
        if last.config.get("pad_to_max_tokens")
        else "vocabulary_size"
    )
    return Type.of(dtype, [None, last.config.get(width)])


def _keyed(nest: Any) -> list[tuple[str, Ref]]:
    """Returns each `Ref` with its dict key, or with an empty key if it is not in a dict."""
    if isinstance(nest, dict):
        return [(key, ref) for key in sorted(nest) for ref in leaves(nest[key])]
    return [("", ref) for ref in leaves(nest)]


def _numbered(names: list[str]) -> list[str]:
    """Makes names unique as Keras does for the outputs of one layer: `name`, `name_1` and so on."""
    numbered = UniqueNames(reserved=names)
    return [numbered.take(name) if name in names[:index] else name for index, name in enumerate(names)]


def _input_type(layer: LayerSpec, spec: InputSpec) -> Type:
    at = Location(layer.name)
    if layer.kind != "InputLayer":
        found = _result_type(layer)
        return spec.applied_to(found.with_dtype(spec.dtype or found.dtype))
    if layer.config.get("ragged") or layer.config.get("sparse"):
        raise ConversionError("a .tflite file has no sparse or ragged inputs", at=at, hint="declare a dense input")
    if lowering_of(layer) is None:
        raise ConversionError([unsupported(layer, layer.name)])
    try:
        declared = Type.of(dtype_named(layer.config.get("dtype") or "float32"), declared_shape(layer))
    except (TypeError, ValueError, KeyError) as error:
        raise ConversionError(f"the input's type or shape is not valid: {error}", at=at) from error
    if declared.dims is None and spec.shape is None:
        raise ConversionError(
            "the file does not record the shape of the model's input",
            at=at,
            hint=f"give it, as in --input {spec.name}=1,224,224,3",
        )
    return spec.applied_to(declared)
