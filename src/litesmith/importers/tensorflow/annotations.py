"""Reads the annotations of a function.

`tf.function(experimental_implements=...)` names what a function computes. Most such functions have a real body, which
is inlined. Some have a stub that only gives TensorFlow something to trace, and those become one op.
"""

from __future__ import annotations

from collections.abc import Mapping

from litesmith.dialects.nodedef.decoding import decode_attr
from litesmith.dialects.tf.stubs import SHAPE_READERS, Implemented
from litesmith.errors import ConversionError
from litesmith.formats.tensorflow.protos import Message
from litesmith.importers.tensorflow.graph import Graph

IMPLEMENTS = "_implements"

HARMLESS = frozenset((
    # Keras's RNNs. Each function that implements the interface has a real body.
    "api_implements", "api_preferred_device", "time_major", "go_backwards",
    # Gradients.
    "forward_function_name", "backward_function_name",
    # How and where TensorFlow runs the function.
    "disable_summaries_at_runtime", "experimental_ints_on_device", "function_runs_at_most_once",
    "runtime_constant_optimization", "shared_rendezvous",
    # TensorFlow's quantizer, on functions with a real body.
    "tf_quant.composite_function", "tf_quant.quantized_ops",
))  # fmt: skip
"""Attributes that do not affect results. Those that start with `_` or `tf._` are internal to TensorFlow, too."""


def read_annotations(function: Graph, attrs: Mapping[str, Message]) -> Implemented | None:
    """Returns the op that replaces the function if its body is a stub, or else None."""
    if unknown := [name for name in attrs if name not in HARMLESS and not name.startswith(("_", "tf._"))]:
        raise ConversionError(
            f"the function '{function.name}' has the attribute '{unknown[0]}', which litesmith does not know",
            hint="upgrade litesmith, or export the model with an older TensorFlow",
        )
    if IMPLEMENTS not in attrs:
        return None
    value = attrs[IMPLEMENTS]
    name = value.func.name or value.s.decode(errors="replace")
    options = {entry.key: decode_attr(entry.value) for entry in value.func.attr}
    return Implemented.of(name, options, lambda: _ignores_its_arguments(function))


def _ignores_its_arguments(function: Graph) -> bool:
    """Whether the function has arguments, and reads no more of them than their shapes."""
    nodes = [node for node in function.ordered(allow_cycles=True) if node.op not in SHAPE_READERS]
    read = {*function.results, *(tensor for node in nodes for tensor in node.inputs)}
    return bool(function.arguments) and read.isdisjoint(function.arguments)
