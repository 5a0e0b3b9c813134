"""A function's ops as the nodes of a picture, with everything that the page says of each."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from litesmith.ir import Block, Dense, Function, Op, Value
from litesmith.ir.builtin import ConstantOp, NoValue
from litesmith.report import describe, text
from litesmith.report.comparison import decibels
from litesmith.verify.layers import RESCALED

if TYPE_CHECKING:
    from litesmith.errors import Problem
    from litesmith.report.comparison import LayerRow

Node = dict[str, Any]

_LONGEST_TEXT = 120
_POOLING = ("pool", "mean", "sum", "reduce", "softmax", "norm", "arg")
_DULL_ATTRIBUTES = ("NONE", "DEFAULT", False, None)


class Graph:
    """Nodes in the order of execution, and edges as pairs of their indices. A region's ops come before its owner."""

    def __init__(self, function: Function, layers: Mapping[str, LayerRow], problems: Sequence[Problem]) -> None:
        self.nodes: list[Node] = []
        self.edges: list[tuple[int, int]] = []
        self._layers = layers
        self._problems = {problem.at.name: problem.message for problem in problems if problem.at and problem.at.name}
        self._makers: dict[Value, int] = {}
        self._weights: dict[Value, Value] = {}
        for name, value in zip(function.input_names, function.arguments, strict=True):
            self._add({"op": "input", "name": name, "kind": "io"} | self._errors([value]), [], [value])
        self._add_block(function.body, "")
        for name, value in zip(function.output_names, function.body.results, strict=True):
            self._add({"op": "output", "name": name, "kind": "io", "shape": _shape(value)}, [value], [])
        for node, label in zip(
            self.nodes,
            _without_shared_scopes([node["name"].removesuffix(RESCALED) for node in self.nodes]),
            strict=True,
        ):
            node["label"] = label

    def _add_block(self, block: Block, inside: str) -> None:
        for op in block:
            if op.is_terminator or isinstance(op, (ConstantOp, NoValue)):
                continue
            if op.name == "tfl.dequantize" and op.operands[0].constant is not None:
                self._weights[op.result] = op.operands[0]  # Packed weights are shown as part of their layer.
                continue
            for region in op.regions:
                starts = zip(region.arguments, op.operands, strict=False)
                self._makers |= {argument: self._makers[start] for argument, start in starts if start in self._makers}
                self._add_block(region, describe.display_name(op))
            yielded = [value for region in op.regions if region.last for value in region.results]
            index = self._add(self._describe(op) | {"inside": inside}, op.operands, op.results)
            self._connect(yielded, index)

    def _add(self, node: Node, operands: Sequence[Value], results: Sequence[Value]) -> int:
        index = len(self.nodes)
        present = [self._weights.get(value, value) for value in operands if not value.made_by(NoValue)]
        node["inputs"] = [[_type(value), _content(value), self._makers.get(value)] for value in present]
        node["outputs"] = [[_type(value), _name(value)] for value in results]
        node["bytes"] = sum(map(describe.constant_bytes, dict.fromkeys(present)))
        node.setdefault("shape", _shape(results[0]) if results else "")
        self.nodes.append(node)
        self._connect(operands, index)
        self._makers |= dict.fromkeys(results, index)
        return index

    def _connect(self, values: Sequence[Value], index: int) -> None:
        makers = dict.fromkeys(self._makers[value] for value in values if value in self._makers)
        self.edges += [(maker, index) for maker in makers]

    def _describe(self, op: Op) -> Node:
        origins = {origin.name: origin.source_op for origin in op.location.origins() if origin.name}
        macs = describe.multiply_adds(op)
        activation = op.attrs.get("fused_activation_function", "NONE")
        return {
            "op": describe.display_name(op),
            "name": next(filter(None, map(_name, op.results)), op.location.name),
            "kind": _kind(op, macs),
            "activation": "" if activation == "NONE" else activation,
            "macs": macs or 0,
            "origins": list(origins.items()),
            "source": [str(frame) for frame in op.location.frames],
            "device": op.attrs.get("tac.device", ""),
            "problem": next(
                (self._problems[name] for name in (*origins, *map(_name, op.results)) if name in self._problems), ""
            ),
            "attributes": [
                [key, _clipped(str(value))]
                for key, value in sorted(op.attrs.items())
                if not key.startswith(("tac.", "litesmith.", "_"))
                and not any(value is dull or (isinstance(value, str) and value == dull) for dull in _DULL_ATTRIBUTES)
            ],
        } | self._errors(op.results)

    def _errors(self, values: Sequence[Value]) -> Node:
        layer = next((self._layers[value.name] for value in values if value.name in self._layers), None)
        if layer is None:
            return {}
        figures = {
            "own": layer.own_snr_db,
            "accumulated": layer.accumulated_snr_db,
            "low": layer.low,
            "high": layer.high,
        }
        finite = {key: round(value, 6) for key, value in figures.items() if math.isfinite(value)}
        return finite | {"ownText": decibels(layer.own_snr_db), "accumulatedText": decibels(layer.accumulated_snr_db)}


def _without_shared_scopes(names: list[str]) -> list[str]:
    """Shortens names by the leading scopes that most of them share."""
    while scopes := Counter(name.partition("/")[0] for name in names if "/" in name).most_common(1):
        [(scope, count)] = scopes
        if count < 2 or 2 * count <= len(names):
            break
        names = [name.removeprefix(f"{scope}/") for name in names]
    return names


def _kind(op: Op, macs: int | None) -> str:
    name = op.source_name.lower()
    if macs != 0:
        return "product"
    if op.regions or any(value.dtype.is_handle for value in (*op.operands, *op.results)):
        return "control"
    if "quant" in name or name == "cast":
        return "conversion"
    if op.is_elementwise:
        return "elementwise"
    return "reduction" if any(word in name for word in _POOLING) else "movement" if op.moves_data else "other"


def _name(value: Value) -> str:
    return "" if value.name.startswith(";") else value.name


def _shape(value: Value) -> str:
    sizes = value.type.sizes
    return "" if sizes is None else "\u00d7".join("?" if size < 0 else str(size) for size in sizes) or "scalar"


def _type(value: Value) -> str:
    quant = value.type.quant
    scales = f"  {text.plural(len(quant.scales), 'scale')}" if quant and not quant.is_per_tensor else ""
    return describe.TensorInfo.of("", value.type).type_text + scales


def _content(value: Value) -> str:
    dense: Dense | None = value.constant
    if dense is None:
        return ""
    if dense.size > 8 or dense.is_elided:
        return f"constant, {text.size(describe.constant_bytes(value))}"
    items = dense.array().ravel().tolist()
    return _clipped("= " + ", ".join(f"{item:.6g}" if isinstance(item, float) else str(item) for item in items))


def _clipped(words: str) -> str:
    return words if len(words) <= _LONGEST_TEXT else f"{words[:_LONGEST_TEXT]}..."
