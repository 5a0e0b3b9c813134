"""Imports a program's signature: its weights, its inputs and outputs, and the buffers that are its state."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from litesmith.dialects import aten
from litesmith.errors import ConversionError
from litesmith.formats.pytorch.archive import Archive, StoredTensor, damaged
from litesmith.formats.pytorch.program import Program, Reference, Role
from litesmith.importers.pytorch.graph import GraphImporter, element_type
from litesmith.importers.pytorch.guards import check_guards
from litesmith.importers.pytorch.symbols import Symbols
from litesmith.importers.pytorch.tensor import GraphBuilder, Tensor, default_type
from litesmith.importers.selection import Selection
from litesmith.ir import Block, Dense, Function, Location, Module, Return, Type, Value, dtypes, erase_dead_ops
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.names import UniqueNames

UPDATED = "_updated"
"""Ends the name of the output that holds what the program writes into one of its inputs."""

_WEIGHTS = ("parameter", "buffer", "tensor_constant")
_MUTATIONS = ("buffer_mutation", "parameter_mutation", "user_input_mutation")


def import_pt2(path: Path, selection: Selection) -> Module:
    """Each program of the archive becomes a signature."""
    functions = []
    with Archive.open(path) as archive:
        for name in archive.programs:
            key = DEFAULT_SIGNATURE if len(archive.programs) == 1 else name
            importer = functools.partial(_ProgramImporter, archive.program(name), archive.weights(name), key, selection)
            first = importer(state=set())
            # Weights are constants, and fold as they are read. Only the end shows which of them are written.
            functions.append((importer(state=first.written) if first.written else first).function)
    return Module.create(functions)


def input_names(program: Program) -> list[str]:
    """A name for each of the user's inputs: that of `forward`'s parameter, with the keys inside it."""
    names = UniqueNames()
    return [names.take("_".join(map(str, path))) for path in program.input_paths]


class _ProgramImporter:
    """Builds `function`. The weights in `state` become variables, and `written` lists those that the program writes."""

    def __init__(
        self,
        program: Program,
        weights: Mapping[str, StoredTensor | None],
        key: str,
        selection: Selection,
        state: set[StoredTensor],
    ) -> None:
        self._program, self._stored, self._key, self._state = program, weights, key, state
        self._b = GraphBuilder(Block())
        self._symbols = Symbols(program.ranges)
        self._weights: dict[StoredTensor, Tensor] = {}
        self._variables: list[tuple[Value, Tensor]] = []
        self._targets: dict[str, Tensor] = {}  # What a mutation may name.
        self._inputs = self._add_inputs(selection)
        if not state:  # Once is enough.
            check_guards(program.guards, {name: x.shape for name, x in self._inputs.values()})

        arguments = list(map(self._argument, program.input_roles, program.graph.inputs))
        results = GraphImporter(self._b, self._symbols, program.graph).run(arguments)
        self._b.location = Location()
        outputs = self._outputs(results)
        self._store_state()
        self.written = {stored for stored, tensor in self._weights.items() if tensor.version}
        self._check_unshared()

        self._b.create(Return, outputs.values())
        erase_dead_ops(self._b.block.ops())
        self.function = Function.create("main" if key == DEFAULT_SIGNATURE else key, self._b.block)
        self.function.export_as(key, [name for name, _ in self._inputs.values()], outputs)

    def _add_inputs(self, selection: Selection) -> dict[str, tuple[str, Tensor]]:
        """The user's name and the tensor of each input, by its name in the graph. Python constants are no inputs."""
        program, graph = self._program, self._program.graph
        pairs = zip(program.input_roles, graph.inputs, strict=True)
        given = [argument for role, argument in pairs if role.kind in ("user_input", "constant_input")]
        named = zip(given, input_names(program), strict=True)
        names = {argument.name: name for argument, name in named if isinstance(argument, Reference)}
        metas = {name: graph.tensors[name] for name in names if name in graph.tensors}
        self._symbols.bind_inputs([(selection.input(names[name]), meta) for name, meta in metas.items()])
        inputs = {}
        for inner, name in names.items():
            meta = metas.get(inner)
            if meta is not None and not (meta.is_dense and meta.dtype.name in aten.ELEMENT_TYPES):
                what = f"of type {meta.dtype.name}" if meta.is_dense else "sparse"
                raise ConversionError(f"the input '{name}' is {what}, which a .tflite file cannot take")
            type = Type(dtypes.I64, ()) if meta is None else Type(element_type(meta.dtype), self._symbols.shape(meta))
            tensor = Tensor(self._b, self._b.block.add_argument(type, name), is_number=meta is None)
            inputs[inner] = name, self._targets.setdefault(inner, tensor)
        return inputs

    def _argument(self, role: Role, argument: Any) -> Any:
        if role.kind in _WEIGHTS:
            return self._targets.setdefault(role.target, self._weight(role.target))
        if role.kind == "user_input" and isinstance(argument, Reference):
            return self._inputs[argument.name][1]
        return None

    def _weight(self, name: str) -> Tensor:
        if name not in self._stored:
            raise damaged(f"it lacks the weight '{name}'")
        if (stored := self._stored[name]) is None:
            raise ConversionError(
                f"the weight '{name}' is a tensor subclass, which the file keeps in a pickle; loading one runs code",
                hint="export the model with plain tensors; torchao's unwrap_tensor_subclass makes them of its own",
            )
        if stored not in self._weights:
            self._b.location = Location(name)
            data = _data_of(name, stored)
            self._weights[stored] = self._variable(name, data) if stored in self._state else self._constant(name, data)
        return self._weights[stored]

    def _constant(self, name: str, data: Dense) -> Tensor:
        value = self._b.constant(data)
        value.name = name
        return Tensor(self._b, value)

    def _variable(self, name: str, data: Dense) -> Tensor:
        from litesmith.dialects.tf import variables

        shared_name = name if self._key == DEFAULT_SIGNATURE else f"{self._key}/{name}"
        handle = self._b.op(variables.VarHandleOp, shared_name=shared_name, initial_value=data)
        tensor = Tensor(self._b, self._b.op(variables.ReadVariableOp, handle))
        self._variables.append((handle, tensor))
        return tensor

    def _store_state(self) -> None:
        for handle, tensor in self._variables:
            from litesmith.dialects.tf import variables

            self._b.create(variables.AssignVariableOp, [handle, tensor.value])

    def _check_unshared(self) -> None:
        for name, stored in self._stored.items():
            if stored in self.written and any(x != stored and x.storage == stored.storage for x in self._weights):
                raise ConversionError(
                    f"the program writes to '{name}', which shares its storage with another weight",
                    hint="give each of them its own, with clone()",
                )

    def _outputs(self, results: list[Any]) -> dict[str, Value]:
        returned = []
        for role, result in zip(self._program.output_roles, results, strict=True):
            result = result.copy() if isinstance(result, Tensor) else result  # A later mutation must not change it.
            if role.kind not in ("user_output", "token", *_MUTATIONS):
                raise ConversionError("the program computes gradients", hint="export its forward pass alone")
            returned.append((role, result))
        for role, result in returned:
            if role.kind in _MUTATIONS:
                target = self._targets.get(role.target)
                if not isinstance(result, Tensor) or target is None or target.value.type.shape_conflicts(result.shape):
                    raise damaged(f"what it writes to '{role.target}' does not fit there")
                target.write(result.to(target.dtype))
        outputs: dict[str, Value] = {}
        names = UniqueNames()
        leaves = (result for role, result in returned if role.kind == "user_output")
        for path, result in zip(self._program.output_paths, leaves, strict=True):
            if result is not None:
                has_keys = any(isinstance(step, str) for step in path)
                name = names.take("/".join(map(str, path)) if has_keys else f"output_{len(outputs)}")
                outputs[name] = self._as_output(name, result)
        outputs |= {names.take(name + UPDATED): x.value for name, x in self._inputs.values() if x.version}
        if not outputs:
            raise ConversionError("the program returns no tensor")
        return outputs

    def _as_output(self, name: str, result: Any) -> Value:
        if not isinstance(result, (Tensor, int, float)):
            raise ConversionError(f"the output '{name}' is neither a tensor nor a number")
        if isinstance(result, Tensor) and not result.is_number:
            return result.value
        return self._b.tensor(result, default_type(result)).value


def _data_of(name: str, stored: StoredTensor) -> Dense:
    dtype = element_type(stored.dtype)
    if dtype.kind == "opaque":
        raise ConversionError(f"the weight '{name}' is of type {stored.dtype.name}", hint="export it in a wider type")
    stored.check(name, dtype.numpy)
    read, pieces = functools.partial(stored.array, dtype.numpy), functools.partial(stored.pieces, dtype.numpy)
    return Dense.deferred(dtype, stored.shape, read, pieces=pieces)
