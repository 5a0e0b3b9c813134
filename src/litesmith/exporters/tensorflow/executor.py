"""Writes a `tf_executor.graph`, whose control tokens and TensorFlow 1 control flow map straight onto nodes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from litesmith.dialects.nodedef.encoding import new_node, node_name
from litesmith.ir import Op, Value
from litesmith.ir.types import CONTROL, TOKEN

if TYPE_CHECKING:
    from litesmith.exporters.tensorflow.nodes import GraphWriter

_ATTRS = ("frame_name", "is_constant", "parallel_iterations", "num_outs")
_OUTPUTS = {"Switch": ("output_false:0", "output_true:0"), "Merge": ("output:0", "value_index:0")}


def write_executor_graph(writer: GraphWriter, graph: Op) -> None:
    body = graph.regions[0]
    controls: dict[Value, list[str]] = {}
    for op in body.ops()[:-1]:
        data = [value for value in op.operands if not _is_token(value)]
        before = [name for value in op.operands for name in controls.get(value, ())]
        if op.name == "tf_executor.island":
            island = op.regions[0]
            written = [name for inner in island.ops()[:-1] if (name := writer.write(inner, before))]
            writer.tensors.update(zip(op.results, map(writer.tensor, island.results), strict=False))
            controls[op.results[-1]] = written or before
        elif op.name == "tf_executor.NextIteration.Sink":
            inputs = [writer.tensor(data[0]), *(f"^{name}" for name in before[1:])]
            writer.emit(new_node("NextIteration", before[0], inputs, {"T": data[0].dtype}))
        else:
            name = _write_control_flow(writer, op, data, before)
            controls.update((token, [name]) for token in op.results if _is_token(token))
    fetched = [writer.tensor(value) for value in body.results if not _is_token(value)]
    writer.tensors.update(zip(graph.results, fetched, strict=True))
    targets = [name for value in body.results for name in controls.get(value, ())]
    writer.writes = list(dict.fromkeys((*writer.writes, *targets)))


def _write_control_flow(writer: GraphWriter, op: Op, data: list[Value], before: list[str]) -> str:
    """Writes a control-flow node and returns its name. A NextIteration is named here, and written at its Sink."""
    kind = op.source_name.removesuffix(".Source")
    name = writer.names.take(node_name(op.location.name or kind))
    results = [value for value in op.results if not _is_token(value)]
    if kind != "NextIteration":
        attrs = {key: value for key, value in op.attrs.items() if key in _ATTRS}
        attrs |= {} if kind in ("LoopCond", "ControlTrigger") else {"T": data[0].dtype}
        attrs |= {"N": len(data)} if kind == "Merge" else {}
        writer.emit(new_node(kind, name, [*map(writer.tensor, data), *(f"^{node}" for node in before)], attrs))
    listed = "outputs" if kind == "_SwitchN" else "output"
    outputs = _OUTPUTS.get(kind) or [f"{listed}:{index}" for index in range(len(results))]
    for index, (result, output) in enumerate(zip(results, outputs, strict=True)):
        writer.tensors[result] = writer.spell(name, index, output)
    return name


def _is_token(value: Value) -> bool:
    return value.type in (CONTROL, TOKEN)
