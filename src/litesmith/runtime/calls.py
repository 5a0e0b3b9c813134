"""Calls of a model's signatures, and their outputs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Array, Effect, Module, Op
from litesmith.runtime.interpreter import Interpreter, Watcher

Outputs: TypeAlias = "list[dict[str, Array]]"
"""For each call, its outputs by name."""


class Call(NamedTuple):
    signature: str
    inputs: dict[str, Array]


def run_calls(interpreter: Interpreter, calls: Sequence[Call], watch: Watcher | None = None) -> Outputs:
    return [interpreter.run(call.inputs, call.signature, watch=watch) for call in calls]


def is_stateful(module: Module) -> bool:
    """Whether a call may change what the next one computes."""
    return any(_writes_state(op) for f in module.functions if not f.is_initializer for op in f.walk())


def _writes_state(op: Op) -> bool:
    """Through a handle, or into the variable tensors of a fused RNN."""
    has_place = any(v.dtype.kind == "resource" for v in op.operands) or (
        op.name in BY_OP_NAME and BY_OP_NAME[op.name].state
    )
    return bool(has_place) and not op.regions and op.effect is Effect.WRITES
