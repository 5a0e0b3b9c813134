"""The custom forms of tf_executor and tf_device, and of `tfl.control_node`, which is built like an island."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from litesmith.ir import dtypes
from litesmith.ir.attributes import DenseArray
from litesmith.ir.core import Block, Value
from litesmith.ir.location import NOWHERE
from litesmith.ir.text.op_reader import Argument, Form, OpReader, Parts, build
from litesmith.ir.types import CONTROL, TOKEN, OpaqueType, Type

_RESULT_COUNTS = {"tf.Unpack": "num", "tf.Split": "num_split", "tf.SplitV": "num_split"}
_MOST_COUNTED = 1 << 16


def finish(parts: Parts) -> Parts:
    """Adds the attribute that counts an op's results. Upstream's text leaves it out, but our ops need it."""
    if parts.name in _RESULT_COUNTS:
        return parts._replace(attrs={_RESULT_COUNTS[parts.name]: len(parts.types)} | (parts.attrs or {}))
    return parts


def _terminated(block: Block, terminator: str, values: Sequence[Value] = ()) -> Block:
    """Appends the terminator that these regions may leave out when it has no operands."""
    if block.last is None or block.last.name != terminator:
        block.insert(build(Parts(terminator, values), block.last.location if block.last else NOWHERE))
    return block


def _checked_count(reader: OpReader, count: int, what: str) -> int:
    """Checks a result count from the text against its limit, before that many results are created."""
    if not 0 <= count <= _MOST_COUNTED:
        raise reader.malformed(f"expected 0 to {_MOST_COUNTED} {what} before this")
    return count


def _types_of(values: Sequence[Value]) -> list[Type]:
    return [value.type.with_fresh_symbols() for value in values if value.type != CONTROL]


def _graph(reader: OpReader, name: str, _: int) -> Parts:
    body = _terminated(reader.region(), "tf_executor.fetch")
    return Parts(name, (), reader.dictionary(), _types_of(body.results), [body])


def _island(reader: OpReader, name: str, _: int) -> Parts:
    is_tfl = name == "tfl.control_node"
    keyword, terminator = ("controls", "tfl.yield") if is_tfl else ("wraps", "tf_executor.yield")
    controls = reader.enclosed("()", reader.use) if reader.sees("(") else []
    if reader.take_word(keyword):
        body = Block()
        body.insert(wrapped := reader.unnamed_op())
        _terminated(body, terminator, wrapped.results)
    else:
        body = _terminated(reader.region(), terminator)
    types = [*_types_of(body.results), OpaqueType("!tfl.control") if is_tfl else CONTROL]
    return Parts(name, controls, reader.dictionary(), types, [body])


def _v1_control_flow(reader: OpReader, name: str, _: int) -> Parts:
    """Reads a TensorFlow 1 control-flow op, with a full function type or with only the type of its data."""
    kind = name.removeprefix("tf_executor.")
    operands = reader.enclosed("[]", reader.use) if kind == "NextIteration.Sink" else []
    operands += reader.uses()
    attrs: dict[str, Any] = {}
    if kind == "_SwitchN":
        reader.expect("of")
        attrs["num_outs"] = _checked_count(reader, reader.integer(), "outputs")
        operands += reader.enclosed("()", reader.use) if reader.sees("(") else []
    elif kind == "Enter":
        reader.expect("frame")
        attrs["frame_name"] = reader.string()
        attrs["parallel_iterations"] = reader.integer() if reader.take_word("parallel_iterations") else 10
        attrs["is_constant"] = reader.take_word("constant")
    types: Sequence[Type] = [CONTROL]
    if kind != "ControlTrigger":
        reader.expect(":")
        if reader.sees("("):
            types = reader.function_type().results
        else:
            types = _short_form_results(kind, reader.type(), attrs.get("num_outs", 2))
    return Parts(name, operands, attrs | reader.dictionary(), types)


def _short_form_results(kind: str, data: Type, branches: int) -> list[Type]:
    match kind:
        case "Switch" | "_SwitchN":
            return [*(data.with_fresh_symbols() for _ in range(branches)), CONTROL]
        case "Merge":
            return [data, Type(dtypes.I32, ()), CONTROL]
        case "NextIteration.Source":
            return [data, TOKEN, CONTROL]
        case "NextIteration.Sink":
            return []
    return [data, CONTROL]


def _replicate(reader: OpReader, name: str, _: int) -> Parts:
    """`([%a, %b] as %each: type, %c as %packed: type) {n = 2 : i32} { ... }`"""
    replicated: list[tuple[list[Value], Argument]] = []
    packed: list[tuple[list[Value], Argument]] = []

    def binding() -> None:
        group, values = (
            (replicated, reader.enclosed("[]", reader.use)) if reader.sees("[") else (packed, [reader.use()])
        )
        reader.expect("as")
        group.append((values, reader.argument()))

    if reader.sees("("):
        reader.enclosed("()", binding)
    attrs = reader.dictionary()
    if not isinstance(replicas := attrs.get("n"), int):
        raise reader.malformed("expected the attribute 'n' before this")
    _checked_count(reader, replicas, "replicas")
    body = _terminated(reader.region([argument for _, argument in replicated + packed]), "tf_device.return")
    operands = [value for values, _ in replicated + packed for value in values]
    attrs["operandSegmentSizes"] = DenseArray((len(operands) - len(packed), len(packed)), dtypes.I32)
    types = _types_of([value for value in body.results for _ in range(replicas)])
    return Parts(name, operands, attrs, types, [body])


_V1_CONTROL_FLOW = (
    "ControlTrigger", "Enter", "Exit", "LoopCond", "Merge", "NextIteration.Sink", "NextIteration.Source", "Switch",
    "_SwitchN",
)  # fmt: skip

FORMS: dict[str, Form] = {
    "tf_executor.graph": _graph,
    "tf_executor.island": _island,
    "tfl.control_node": _island,
    "tf_device.replicate": _replicate,
    **{f"tf_executor.{kind}": _v1_control_flow for kind in _V1_CONTROL_FLOW},
}
