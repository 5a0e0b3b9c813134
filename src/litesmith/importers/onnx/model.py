"""Imports a whole model as a module with one signature."""

from __future__ import annotations

from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.mapped import MappedFile
from litesmith.formats.onnx.protos import read_model
from litesmith.importers.onnx.boundary import input_types, true_inputs
from litesmith.importers.onnx.graphs import GraphImporter
from litesmith.importers.onnx.tensors import TensorReader
from litesmith.importers.selection import Selection
from litesmith.ir import Block, Function, Module, Return
from litesmith.ir.builtin import DEFAULT_SIGNATURE


def import_onnx(path: Path, selection: Selection) -> Module:
    file = MappedFile.open(path)
    model = read_model(file.data)
    graph = model.graph
    if not graph.output or not model.opset_import:
        lacking = "opset" if graph.output else "outputs"
        raise ConversionError(f"the file is truncated or damaged: the model has no {lacking}")
    inputs = true_inputs(graph)
    body = Block(input_types(inputs, selection))
    for argument, info in zip(body.arguments, inputs, strict=True):
        argument.name = info.name
    results = GraphImporter(model, TensorReader(file, path), selection).import_into(body)
    outputs = {info.name: value for info, value in zip(graph.output, results, strict=True)}
    body.insert(Return(outputs.values()))
    function = Function.create("main", body)
    function.export_as(DEFAULT_SIGNATURE, [info.name for info in inputs], outputs)
    return Module.create([function])
