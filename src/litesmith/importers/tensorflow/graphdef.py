"""Imports a GraphDef, which does not say what its inputs and outputs are."""

from __future__ import annotations

import re
from collections import defaultdict
from pathlib import Path

from litesmith.errors import ConversionError
from litesmith.formats.mapped import MappedFile
from litesmith.formats.tensorflow import protos
from litesmith.importers.selection import Selection
from litesmith.importers.tensorflow.debug_info import SourceStacks
from litesmith.importers.tensorflow.entries import Entry, build_entries, build_module
from litesmith.importers.tensorflow.graph import Node, Tensor, parse_tensor
from litesmith.importers.tensorflow.op_creation import declared_sizes, result_dtypes
from litesmith.importers.tensorflow.reader import GraphFile
from litesmith.importers.tensorflow.state import require_values
from litesmith.importers.tensorflow.translation import Source
from litesmith.ir import Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.names import result_name

_NEVER_OUTPUTS = r"Placeholder.*|Const|Switch|Assign.*|.*Summary(V2)?|.*Apply.*|Save.*|Restore.*|NextIteration"
_BOOKKEEPING_NAMES = r"(.*/)?(save(_\d+)?/.*|gradients(_\d+)?/.*|switch_[tf]|pred_id|control_dependency(_\d+)?)"
_LAST_AMBIGUOUS_PRODUCER = 21  # The last graph version that spells an unknown shape like a scalar's.
_FIRST_RESULT_ONLY = ("FusedBatchNorm", "Merge")


def import_graphdef(path: Path, selection: Selection) -> Module:
    return _import(open_graphdef(path, is_text=False), selection)


def import_text_graphdef(path: Path, selection: Selection) -> Module:
    return _import(open_graphdef(path, is_text=True), selection)


def open_graphdef(path: Path, *, is_text: bool) -> GraphFile:
    if is_text:
        mapped = MappedFile(protos.parse_text("GraphDef", path.read_bytes()).SerializeToString())
    else:
        mapped = MappedFile.open(path)
    return GraphFile(mapped, (0, len(mapped.data)))


def source_stacks(file: GraphFile, selection: Selection) -> SourceStacks | None:
    if selection.debug_info is not None:
        return SourceStacks.read(selection.debug_info)
    return SourceStacks(protos.parse("GraphDebugInfo", file.debug_info)) if file.debug_info else None


def _import(file: GraphFile, selection: Selection) -> Module:
    selection.chosen_signatures([DEFAULT_SIGNATURE])
    outputs = {} if selection.outputs else {result_name(*tensor): tensor for tensor in _guess_outputs(file, selection)}
    source = Source(file, source_stacks(file, selection), lambda name: None)
    try:
        (function,) = build_entries(source, {DEFAULT_SIGNATURE: Entry({}, outputs)}, selection)
    except ConversionError as error:
        error.problems[-1] = error.problems[-1]._replace(hint=error.problems[-1].hint or _shape_hint(file, selection))
        raise
    function.attrs["sym_name"] = "main"
    module = build_module([function])
    require_values(module, "freeze the graph, or export it as a SavedModel")
    return module


def _shape_hint(file: GraphFile, selection: Selection) -> str | None:
    """Returns a hint for an old graph whose scalar input may really have an unknown shape, or None."""
    for node in file.main.nodes.values() if file.producer <= _LAST_AMBIGUOUS_PRODUCER else ():
        is_scalar = node.op == "Placeholder" and declared_sizes(node, 0, "shape") == ()
        if is_scalar and selection.input(node.name).shape is None:
            return f"if the input '{node.name}' is no scalar, give its shape: --input {node.name}=1,224,224,3"
    return None


def _guess_outputs(file: GraphFile, selection: Selection) -> list[Tensor]:
    """Returns the unused results that depend on an input, except for those of saving, training and logging."""
    nodes = file.main.nodes
    users: dict[str, list[str]] = defaultdict(list)
    for node in nodes.values():
        for name, _ in node.inputs:
            users[name].append(node.name)
    ordering = {name for node in nodes.values() for name in node.controls}
    ends = [
        node
        for node in nodes.values()
        if node.name not in users
        and node.name not in ordering
        and not re.fullmatch(_NEVER_OUTPUTS, node.op)
        and not re.fullmatch(_BOOKKEEPING_NAMES, node.name)
    ]
    pending = [name for spec in selection.inputs if (name := parse_tensor(spec.name)[0]) in nodes]
    if not pending or any(nodes[name].op == "Placeholder" for name in pending):
        pending += [node.name for node in nodes.values() if node.op == "Placeholder"]
    affected = set()
    while pending:
        fresh = [name for name in users.get(pending.pop(), ()) if name not in affected]
        affected.update(fresh)
        pending += fresh
    ends = [node for node in ends if node.name in affected] or ends
    ends = [node for node in ends if node.op != "Exit"] or ends  # A loop has an Exit for each variable, used or not.
    outputs = [(node.name, index) for node in ends for index in range(_result_count(node, file))]
    if not outputs:
        raise ConversionError("the graph has no node that looks like an output", hint="name one with --output")
    return outputs


def _result_count(node: Node, file: GraphFile) -> int:
    signature = file.signature(node.op)
    if signature is None or node.op.startswith(_FIRST_RESULT_ONLY):
        return 1
    return len(result_dtypes(node, signature, file.main, []))
