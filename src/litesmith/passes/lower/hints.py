"""Lowers the fused RNN ops that OpHint leaves in TensorFlow 1 graphs, and unwraps the ops in `tfl.custom_tf`."""

from __future__ import annotations

from typing import Any

from litesmith.dialects.tfl import TflBuilder
from litesmith.dialects.tfl.control import CustomTf
from litesmith.ir import Op, Outcome, Patterns, Skip, op_class
from litesmith.ir.builtin import UnknownOp
from litesmith.ir.cloning import inline_block
from litesmith.passes.matching import is_quantized

HINTS = Patterns(TflBuilder)
UNWRAPPING = Patterns(TflBuilder)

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


@UNWRAPPING.on(CustomTf)
def unwrap_known_op(op: CustomTf, b: TflBuilder) -> Outcome:
    if is_quantized(op) or any(isinstance(inner, UnknownOp) for inner in op.walk()):
        return Skip("it takes integers, or litesmith does not know the op inside")
    return inline_block(b, op.regions[0], op.operands)
