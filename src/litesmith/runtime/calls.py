"""Calls of a model's signatures, and their outputs."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias, TypeVar

import numpy as np

from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.ir import Array, Effect, Function, Module, Op
from litesmith.runtime.interpreter import Interpreter, Watcher, as_real

T = TypeVar("T")

Outputs: TypeAlias = "list[dict[str, Array]]"
"""For each call, its outputs by name."""


class Call(NamedTuple):
    signature: str
    inputs: dict[str, Array]


def run_calls(interpreter: Interpreter, calls: Sequence[Call], watch: Watcher | None = None) -> Outputs:
    return [interpreter.run(call.inputs, call.signature, watch=watch) for call in calls]


def real_outputs(function: Function, stored: Mapping[str, Array]) -> dict[str, Array]:
    """A signature's outputs, with quantized ones as the numbers that they stand for."""
    results = zip(function.output_names, function.body.results, strict=True)
    return {name: as_real(value, stored[name]) for name, value in results}


def evenly(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items from all over the sequence, in their order. Data sets are often sorted by class."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def by_signature(calls: Sequence[Call], items: Sequence[T]) -> dict[str, list[T]]:
    """Groups `items`, of which there is one for each call."""
    groups: dict[str, list[T]] = {}
    for call, item in zip(calls, items, strict=True):
        groups.setdefault(call.signature, []).append(item)
    return groups


def peak(call: Call) -> float:
    """The greatest magnitude among a call's float inputs."""
    return max((float(np.abs(x).max(initial=0)) for x in call.inputs.values() if x.dtype.kind == "f"), default=0)


def digest(call: Call) -> bytes:
    """A hash of a call's signature and inputs."""
    found = hashlib.sha256(call.signature.encode())
    for array in call.inputs.values():
        found.update(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes())
    return found.digest()


def is_stateful(module: Module) -> bool:
    """Whether a call may change what the next one computes."""
    return any(_writes_state(op) for f in module.functions if not f.is_initializer for op in f.walk())


def _writes_state(op: Op) -> bool:
    """Through a handle, or into the variable tensors of a fused RNN."""
    has_place = any(v.dtype.kind == "resource" for v in op.operands) or (
        op.name in BY_OP_NAME and BY_OP_NAME[op.name].state
    )
    return bool(has_place) and not op.regions and op.effect is Effect.WRITES
