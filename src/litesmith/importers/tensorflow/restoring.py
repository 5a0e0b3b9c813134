"""Finds each variable's value in the checkpoint, by following the graph that would restore it."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import NamedTuple, TypeAlias

from litesmith.dialects.nodedef.decoding import decode_dtype
from litesmith.errors import ConversionError
from litesmith.formats.limits import NESTING
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.checkpoint import Checkpoint, sliced_shape
from litesmith.importers.tensorflow.graph import Graph, Node, Tensor
from litesmith.importers.tensorflow.object_graph import stored_keys
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.schedule import CALLS, callees
from litesmith.ir import Dense

_RESTORING = {"Assign": 1, "AssignVariableOp": 1, "LookupTableImportV2": 2}  # The number of restored tensors for each.
_STORED = ("VarHandleOp", "MutableHashTableV2")


class _Key(NamedTuple):
    name: str
    part: str  # Empty, or the whole shape and then `start,length` or `-` for each axis: `4 6 0,2:-`.


_Origin: TypeAlias = Node | _Key | None


class StoredValues:
    """The values in a checkpoint. It is opened on first use, so a model that needs no value may lack it."""

    def __init__(self, file: GraphFile, restore_node: str, prefix: Path) -> None:
        self._file = file
        self._prefix = prefix
        self._keys: dict[str, list[_Key]] = {}
        self._values: dict[str, list[Dense]] = {}
        self._entered: set[str] = set()
        if restore_node:
            self._follow(file.main._replace(targets=[restore_node]), {}, depth=0)

    def follow_objects(self, objects: protos.Message) -> None:
        """Finds the keys by a SavedObjectGraph, for a model without a graph that restores them."""
        if any(node.op in _STORED for node in self._file.main.nodes.values()):
            for node, keys in stored_keys(self._file, objects, self._checkpoint).items():
                self._keys[node] = [_Key(key, "") for key in keys]

    @property
    def tables(self) -> list[str]:
        return [name for name, keys in self._keys.items() if len(keys) == 2]

    def of(self, node: str) -> list[Dense]:
        """A variable's value, or a table's keys and values; nothing if the node is not restored."""
        if node not in self._values:
            self._values[node] = [self._dense(key) for key in self._keys.get(node, ())]
        return self._values[node]

    @functools.cached_property
    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(self._prefix)

    def _follow(self, graph: Graph, origins: dict[Tensor, _Origin], depth: int) -> list[_Origin]:
        NESTING.check(depth)
        for node in graph.ordered(allow_cycles=True):
            operands = [origins.get(tensor) for tensor in node.inputs]
            results: list[_Origin] = [node]
            if node.op in ("Identity", "IdentityN"):
                results = operands
            elif node.op == "RestoreV2" and len(operands) == 3:
                results = [*map(_Key, _strings(operands[1]), _strings(operands[2]))]
            elif node.op in CALLS and (function := callees(node, self._file)[0]).name not in self._entered:
                self._entered.add(function.name)
                results = self._follow(function, dict(zip(function.arguments, operands, strict=False)), depth + 1)
            elif node.op in _RESTORING and operands and isinstance(target := operands[0], Node):
                keys = [key for key in operands[1:] if isinstance(key, _Key)]
                if len(keys) == _RESTORING[node.op]:
                    self._keys[target.name] = keys
            for index, origin in enumerate(results):
                origins[node.name, index] = origin
        return [origins.get(tensor) for tensor in graph.results]

    def _dense(self, key: _Key) -> Dense:
        stored = self._checkpoint.tensor(key.name)
        dtype = decode_dtype(stored.data_type)
        if dtype.is_handle or dtype.kind == "opaque":
            return Dense(dtype, stored.shape)
        if not key.part:
            return Dense.deferred(
                dtype, stored.shape, lambda: stored.read(dtype.numpy), pieces=lambda: stored.pieces(dtype.numpy)
            )
        where = _parse_part(key, len(stored.shape))
        return Dense.deferred(dtype, sliced_shape(stored.shape, where), lambda: stored.read(dtype.numpy)[where])


def _strings(origin: _Origin) -> list[str]:
    value = origin.attrs.get("value") if isinstance(origin, Node) else None
    is_text = isinstance(value, Dense) and value.dtype.kind == "string" and value.size < 1 << 24
    return [item.decode(errors="replace") for item in value.array().flat] if is_text and value else []


def _parse_part(key: _Key, rank: int) -> tuple[slice, ...]:
    with contextlib.suppress(IndexError, ValueError):
        bounds = [None if axis == "-" else [*map(int, axis.split(","))] for axis in key.part.split()[-1].split(":")]
        if len(bounds) == rank:
            return tuple(slice(None) if bound is None else slice(bound[0], bound[0] + bound[1]) for bound in bounds)
    raise ConversionError(f"the part '{key.part}' of the variable '{key.name}' makes no sense")
