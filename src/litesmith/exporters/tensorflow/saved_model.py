"""Writes a SavedModel: a function for each signature, and a main graph that holds variables, tables and the saver.

It has no object graph, so `tf.saved_model.load` offers its `signatures`, and a Session loads it as it is.
"""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path

from litesmith.dialects.common.state import Handle, VariableHandle
from litesmith.dialects.nodedef.encoding import Fields, encode_dtype, encode_shape, new_node, node_attrs, node_name
from litesmith.errors import ConversionError
from litesmith.exporters.tensorflow.nodes import VERSIONS, GraphWriter, Library, Resource
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.checkpoint import NewTensor, write_checkpoint
from litesmith.ir import ConstantOp, Dense, Function, Module, Op, Type, Value, dtypes
from litesmith.ir.attributes import ShapeAttr

LARGEST_INLINE_BYTES = 1 << 14
"""A larger constant goes to the checkpoint, so that the graph stays far below protobuf's 2 GB."""


def write_saved_model(module: Module, folder: Path) -> None:
    """Fills `folder`, which exists."""
    if not module.entries:
        raise ConversionError("the model has no function to write")
    graph = _MainGraph(module)
    signatures = {function.signature_key: graph.signature(function) for function in module.entries}
    initializers = [graph.call(function, [])[0] for function in module.functions if function.is_initializer]
    if targets := graph.assignments + initializers:
        init = graph.writer.add("NoOp", "init", [f"^{target}" for target in targets])
        signatures[protos.INIT_SIGNATURE] = {"outputs": [{"key": protos.INIT_SIGNATURE, "value": {"name": init}}]}
    meta = {
        "meta_info_def": {"tags": ["serve"]},
        "signature_def": [{"key": key, "value": value} for key, value in signatures.items()],
        **(graph.saver() if graph.stored else {}),
    }
    library = {"function": graph.writer.library.function_defs}
    meta["graph_def"] = {"node": graph.nodes, "library": library, "versions": VERSIONS}
    data = protos.new("SavedModel", saved_model_schema_version=1, meta_graphs=[meta]).SerializeToString()
    if len(data) > protos.MOST_BYTES:
        raise ConversionError("the graph passes the 2 GB that saved_model.pb can hold, even without its weights")
    (folder / "saved_model.pb").write_bytes(data)
    (folder / "variables").mkdir()
    if graph.stored:
        tensors = (NewTensor(key, encode_dtype(d.dtype), d.shape, d.pieces()) for key, d in graph.stored.items())
        write_checkpoint(folder / "variables" / "variables", tensors)


class _MainGraph:
    def __init__(self, module: Module) -> None:
        self.nodes: list[protos.Message] = []
        self.writer = GraphWriter(Library(module, self._resource_for), self.nodes.append)
        self.stored: dict[str, Dense] = {}  # By the variable's node name, which is its key in the checkpoint too.
        self.assignments: list[str] = []
        self._resources: dict[Hashable, Resource] = {}

    def signature(self, function: Function) -> Fields:
        arguments = [Value(argument.type) for argument in function.arguments]
        for name, value in zip(function.input_names, arguments, strict=True):
            placeholder = self.writer.add(
                "Placeholder", f"{function.signature_key}_{name}", dtype=value.dtype, shape=value.type
            )
            self.writer.tensors[value] = placeholder
        _, results = self.call(function, arguments)
        return {
            "inputs": self._infos(function.input_names, arguments),
            "outputs": self._infos(function.output_names, results),
            "method_name": "tensorflow/serving/predict",
        }

    def call(self, function: Function, arguments: list[Value]) -> tuple[str, list[Value]]:
        callee = self.writer.library.function(function.sym_name)
        results = [Value(value.type) for value in function.body.results]
        self.writer.forget_order()
        return self.writer.call(callee, "StatefulPartitionedCall", arguments, results), results

    def saver(self) -> Fields:
        """The nodes that restore and save the variables, and the fields of the MetaGraph that name them."""
        add, keys, string = self.writer.add, list(self.stored), dtypes.STRING
        elements = tuple(dense.dtype for dense in self.stored.values())
        file = add("Placeholder", "save/filename", dtype=string, shape=ShapeAttr(()))
        names = add("Const", "save/names", dtype=string, value=Dense.of([key.encode() for key in keys], string))
        parts = add("Const", "save/parts", dtype=string, value=Dense.splat(b"", string, (len(keys),)))
        restore = add("RestoreV2", "save/RestoreV2", [file, names, parts], dtypes=elements)
        reads, assigns, variables = [], [], []
        for index, (key, dtype) in enumerate(zip(keys, elements, strict=True)):
            reads.append(add("ReadVariableOp", f"{key}/Read", [key], dtype=dtype))
            assigns.append(add("AssignVariableOp", f"{key}/Assign", [key, f"{restore}:{index}"], dtype=dtype))
            names_of = {"variable_name": f"{key}:0", "initializer_name": assigns[-1], "snapshot_name": f"{reads[-1]}:0"}
            variables.append(protos.new("VariableDef", is_resource=True, **names_of).SerializeToString())
        save = add("SaveV2", "save/SaveV2", [file, names, parts, *reads], dtypes=elements)
        saver = {
            "filename_tensor_name": f"{file}:0",
            "save_tensor_name": f"{add('Identity', 'save/done', [file, f'^{save}'], T=string)}:0",
            "restore_op_name": add("NoOp", "save/restore_all", [f"^{assign}" for assign in assigns]),
            "version": "V2",
        }
        return {
            "saver_def": saver,
            "collection_def": [{"key": "variables", "value": {"bytes_list": {"value": variables}}}],
        }

    def _infos(self, names: list[str], values: list[Value]) -> list[Fields]:
        infos = []
        for name, value in zip(names, values, strict=True):
            tensor = self.writer.tensor(value)
            info = {"name": tensor if ":" in tensor else f"{tensor}:0", "dtype": encode_dtype(value.dtype)}
            infos.append({"key": name, "value": info | {"tensor_shape": encode_shape(value.type.sizes)}})
        return infos

    def _resource_for(self, op: Op) -> Resource | None:
        dense = op.result.constant if isinstance(op, ConstantOp) else None
        if isinstance(op, Handle):
            key: Hashable = op.name, op.key
        elif (
            dense
            and not (dense.is_splat or dense.is_elided)
            and dense.size * dense.dtype.bits > 8 * LARGEST_INLINE_BYTES
        ):
            key = dense
        else:
            return None
        if key not in self._resources:
            wanted = op.attrs.get("shared_name") or op.result.name or op.location.name or "weight"
            self._resources[key] = Resource(name := self.writer.names.take(node_name(wanted)))
            if dense:
                self._add_variable(name, dense.type, dense)
            elif isinstance(op, VariableHandle):
                self._add_variable(name, _held_type(op), op.initial_value)
            else:
                self.nodes.append(new_node(op.source_name, name, (), node_attrs(op) | {"shared_name": name}))
        return self._resources[key]

    def _add_variable(self, name: str, type: Type, value: Dense | None) -> None:
        self.nodes.append(new_node("VarHandleOp", name, (), {"dtype": type.dtype, "shape": type, "shared_name": name}))
        if value is not None and value.dtype.bits:
            self.stored[name] = value
        elif value is not None:  # Strings are set by the init op.
            constant = self.writer.add("Const", f"{name}/initial_value", dtype=value.dtype, value=value)
            self.assignments.append(
                self.writer.add("AssignVariableOp", f"{name}/Assign", [name, constant], dtype=value.dtype)
            )


def _held_type(handle: VariableHandle) -> Type:
    if handle.result.dtype.subtypes:
        return handle.result.dtype.subtypes[0]
    if handle.initial_value is None:
        raise handle.invalid("does not say which type its variable has")
    return handle.initial_value.type
