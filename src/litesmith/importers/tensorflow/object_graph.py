"""Finds the checkpoint's keys by the graph of Python objects, for a SavedModel that has no graph to restore them.

`experimental_skip_saver` writes such a model. The SavedModel says which objects each function captures, and the
checkpoint has a copy of the object graph that says under which keys each object is stored.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.checkpoint import Checkpoint
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.schedule import CALLS, callees

_OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"
_VARIABLE = "VARIABLE_VALUE"
_TABLE_PARTS = ("-keys", "-values")


def stored_keys(file: GraphFile, objects: protos.Message, checkpoint: Checkpoint) -> dict[str, list[str]]:
    """For each node of the main graph that makes a stored resource, the key of its value, or of its keys and values."""
    serialized = checkpoint.tensor(_OBJECT_GRAPH_KEY).read(np.dtype(object))
    stored = _stored_objects(objects, protos.parse("TrackableObjectGraph", b"".join(serialized.flat)))
    keys = {node: _keys_of(stored[number]) for node, number in _captures(file, objects) if number in stored}
    return {node: found for node, found in keys.items() if found}


def _captures(file: GraphFile, objects: protos.Message) -> Iterator[tuple[str, int]]:
    """Each node that the main graph passes to a function for an object, with the number of that object."""
    captured = {entry.key: entry.value.bound_inputs for entry in objects.concrete_functions}
    for node in file.main.nodes.values():
        numbers = captured.get(callees(node, file)[0].name, ()) if node.op in CALLS else ()
        for (name, _), number in zip(reversed(node.inputs), reversed(numbers), strict=False):
            yield name, number


def _stored_objects(saved: protos.Message, stored: protos.Message) -> dict[int, protos.Message]:
    """The checkpoint's object for each of the SavedModel's, which is the one at the same path from the root."""
    found: dict[int, protos.Message] = {}
    pending = [(0, 0)]
    while pending:
        number, twin = pending.pop()
        if number not in found and 0 <= number < len(saved.nodes) and 0 <= twin < len(stored.nodes):
            found[number] = stored.nodes[twin]
            twins = dict(_references(found[number]))
            pending += ((child, twins[name]) for name, child in _references(saved.nodes[number]) if name in twins)
    return found


def _references(node: protos.Message) -> Iterator[tuple[tuple[int, str], int]]:
    """The numbers of an object's children, and of an optimizer's slots, by names that both graphs share."""
    for child in node.children:
        yield (-1, child.local_name), child.node_id
    for place, slot in enumerate(node.slot_variables):
        yield (place, slot.slot_name), slot.slot_variable_node_id


def _keys_of(stored: protos.Message) -> list[str]:
    keys = {attribute.name: attribute.checkpoint_key for attribute in stored.attributes}
    if _VARIABLE in keys:
        return [keys[_VARIABLE]]
    return [key + part for name, key in keys.items() if name == "table" for part in _TABLE_PARTS]
