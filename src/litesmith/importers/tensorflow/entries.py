"""Builds a module's functions from parts of the main graph."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from typing import NamedTuple

from litesmith.dialects.tf.variables import references_to_resources
from litesmith.errors import ConversionError
from litesmith.importers.cutting import check_names
from litesmith.importers.selection import Selection, tensor_name
from litesmith.importers.tensorflow.boundary import Boundary
from litesmith.importers.tensorflow.graph import Tensor, parse_tensor
from litesmith.importers.tensorflow.translation import Scope, Source, Translator
from litesmith.ir import Function, Module, Return, Type, Value, erase_dead_ops
from litesmith.ir.builtin import INITIALIZER_TYPE


class Entry(NamedTuple):
    """A signature's tensors, by the names that it gives them."""

    inputs: Mapping[str, tuple[Tensor, Type]]
    outputs: Mapping[str, Tensor]

    def asked_outputs(self, selection: Selection) -> list[str]:
        return [_as_listed(name, [*self.outputs, *self.inputs]) for name in selection.outputs] or list(self.outputs)


def _as_listed(name: str, keys: Container[str]) -> str:
    """Returns the signature's key for a name that the user gave. TensorFlow 1's keys often end in `:0`."""
    spellings = (name, tensor_name(name), f"{name}:0")
    return next((spelling for spelling in spellings if spelling in keys), tensor_name(name))


def build_entries(source: Source, entries: Mapping[str, Entry], selection: Selection) -> list[Function]:
    translated = {key: _translate(source, entry, selection) for key, entry in entries.items()}
    if selection.inputs or selection.outputs:
        check_names(
            selection, {key: [*each.boundary.names_seen(), *spellings] for key, (each, spellings) in translated.items()}
        )
    functions = []
    for key, (translator, _) in translated.items():
        boundary = translator.boundary
        names = entries[key].asked_outputs(selection)
        function = _finish(key, translator, [boundary.fetched[name] for name in names])
        inputs = _kept_inputs(source, boundary, entries[key])
        function.body.arguments = [boundary.inputs[name] for name in inputs]
        function.export_as(key, inputs, names)
        functions.append(function)
    return functions


def build_module(functions: Sequence[Function]) -> Module:
    module = Module.create(functions)
    if any(op.name == "tf.XlaCallModule" for op in module.walk()):
        from litesmith.dialects.tf.xla import deserialize_calls

        deserialize_calls(module)
    return module


def build_initializer(source: Source, targets: Sequence[str]) -> tuple[Function, Translator]:
    """Builds the init function. Its errors are left to the caller, which may drop most of the function."""
    translator = Translator(source, Boundary(Selection()))
    translator.translate(source.file.main._replace(targets=targets), (), Scope(translator.boundary.body))
    function = _function("initialize", translator, ())
    function.attrs[INITIALIZER_TYPE] = "init_op"
    return function, translator


def raise_problems(translator: Translator) -> None:
    errors = [error for op, error in translator.problems.items() if op.block is not None]
    if errors:
        raise ConversionError([problem for error in errors for problem in error.problems])


def _translate(source: Source, entry: Entry, selection: Selection) -> tuple[Translator, list[str]]:
    """Translates one signature. Also returns the other names that the user gave for its inputs."""
    keys = {tensor: key for key, (tensor, _) in entry.inputs.items()}
    spellings = [_as_listed(spec.name, entry.inputs) for spec in selection.inputs]
    specs = [
        spec._replace(name=name if name in entry.inputs else keys.get(parse_tensor(name), name))
        for spec, name in zip(selection.inputs, spellings, strict=True)
    ]
    asked = entry.asked_outputs(selection)
    inner = [name for name in asked if name not in entry.outputs and name not in entry.inputs]
    cuts = [spec.name for spec in specs if spec.name not in entry.inputs]
    boundary = Boundary(selection._replace(inputs=specs), cuts, inner)
    main = source.file.main
    # A tensor inside a function is reached by translating the signature's own outputs.
    goes_deep = any(parse_tensor(name)[0] not in main.nodes for name in inner)
    outputs = {name: tensor for name, tensor in entry.outputs.items() if goes_deep or name in asked}
    arguments = {tensor: boundary.input(key, type) for key, (tensor, type) in entry.inputs.items()}
    graph = main._replace(arguments=list(arguments), results=list(outputs.values()))
    translator = Translator(source, boundary)
    results = translator.translate(graph, list(arguments.values()), Scope(boundary.body))
    boundary.fetched |= {name: boundary.inputs[name] for name in asked if name in entry.inputs}
    boundary.fetched |= zip(outputs, results, strict=True)
    return translator, [name for name in spellings if parse_tensor(name) in keys]


def _function(name: str, translator: Translator, results: Sequence[Value]) -> Function:
    body = translator.boundary.body
    body.insert(Return(results))
    function = Function.create(name, body)
    if translator.references:
        references_to_resources(function)
    return function


def _finish(name: str, translator: Translator, results: Sequence[Value]) -> Function:
    function = _function(name, translator, results)
    erase_dead_ops(function.body.ops())
    raise_problems(translator)
    return function


def _kept_inputs(source: Source, boundary: Boundary, entry: Entry) -> list[str]:
    """Returns the inputs in the signature's order; else in the user's, if they named all; else in the file's."""
    selection = boundary.selection
    named = [spec.name for spec in selection.inputs if spec.name in boundary.inputs]
    is_cut = bool(selection.outputs) or any(name not in entry.inputs for name in named)
    kept = [
        name
        for name, value in boundary.inputs.items()
        if value.users or name in named or (name in entry.inputs and not is_cut)
    ]
    if entry.inputs:
        return kept
    if set(kept) == set(named):
        return list(dict.fromkeys(named))
    positions = {name: position for position, name in enumerate(source.file.main.nodes)}
    return sorted(kept, key=lambda name: positions.get(parse_tensor(name)[0], len(positions)))
