"""Lowers the fused RNN ops that OpHint leaves in TensorFlow 1 graphs. Each maps to exactly one builtin."""

from __future__ import annotations

from typing import Any

from litesmith.dialects.tfl import TflBuilder
from litesmith.ir import Op, Outcome, Patterns, Skip, op_class
from litesmith.ir.builtin import UnknownOp

HINTS = Patterns(TflBuilder)

# For each: the builtin, its number of operands, and its other attributes.
_BUILTINS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "tf.UnidirectionalSequenceLstm": ("tfl.unidirectional_sequence_lstm", 24, {"cell_clip": 0.0, "proj_clip": 0.0}),
    "tf.UnidirectionalSequenceRnn": ("tfl.unidirectional_sequence_rnn", 5, {}),
}


@HINTS.on(UnknownOp)
def lower_hinted_rnn(op: Op, b: TflBuilder) -> Outcome:
    if op.name not in _BUILTINS or not op.results:
        return None
    name, count, attrs = _BUILTINS[op.name]
    if any(result.users for result in op.results[:-1]):
        return Skip("the builtin does not give its last state")
    given = dict(zip(op.attrs.get("_tflite_input_indices", ()), op.operands, strict=False))
    if 0 not in given:
        return Skip("it does not say which of the builtin's operands it has")
    output = b.op(
        op_class(name),
        *map(given.get, range(count)),
        type=op.results[-1].type,
        fused_activation_function="TANH",
        time_major=True,
        **attrs,
    )
    return [output] * len(op.results)
