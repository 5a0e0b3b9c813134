"""Freezes the variables that a model rewrites on every call without ever changing what it computes.

A layer that was pruned or clustered in training does that: each call masks its kernel again, or looks up its
centroids again. Such assignments do not depend on the inputs, so all states that calls can lead to are found by
running them here.
"""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import TypeAlias

import numpy as np

from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.variables import AssignVariableOp, ReadVariableOp, VarHandleOp
from litesmith.ir import Array, Dense, Effect, Function, Module, Op, Value
from litesmith.ir.inference import EVALUATION_ERRORS, results_of
from litesmith.passes.canonicalize.state.handles import handles_by_state, users_of

_State: TypeAlias = dict[Hashable, Array]

_MOST_STATES = 8


def freeze_settled_variables(module: Module) -> bool:
    """Replaces reads by constants where no result depends on what is assigned, and returns whether it did.

    The ops on variables have to be decomposed into reads and assignments.
    """
    variables = {handles[0].key: handles for handles in handles_by_state(module, VarHandleOp) if _is_candidate(handles)}
    while variables:
        search = _Search(module, variables)
        if not (unsettled := search.unsettled()):
            search.freeze()
            return True
        variables = {key: handles for key, handles in variables.items() if key not in unsettled}
    return False


def _is_candidate(handles: list[VarHandleOp]) -> bool:
    """Whether the variable has a stored value, and is only read, or assigned outside of any loop or branch."""
    users = users_of(handles)
    return any(handle.initial_value for handle in handles) and all(
        isinstance(user, ReadVariableOp)
        or (isinstance(user, AssignVariableOp) and isinstance(user.parent, Function) and not user.parent.is_initializer)
        for user in users
    )


class _Search:
    """Runs the assignments of every signature, in every order, from the variables' stored values."""

    def __init__(self, module: Module, variables: dict[Hashable, list[VarHandleOp]]) -> None:
        self._variables = variables
        self._keys = {user: key for key, handles in variables.items() for user in users_of(handles)}
        self._functions = [function for function in module.functions if not function.is_initializer]
        self._known: set[Op] = set()  # The ops that depend on constants and on these variables alone.
        for op in module.walk():
            if self._is_known(op):
                self._known.add(op)
        self._assignments = [op for op in self._keys if isinstance(op, AssignVariableOp)]
        self._needed = self._sources(self._assignments)
        others = (op for op in module.walk() if op not in self._needed and not op.is_dead)
        self._observed = self._sources(others)
        self._read: dict[Op, Array] = {}

    def _is_known(self, op: Op) -> bool:
        if isinstance(op, ReadVariableOp):
            return op in self._keys
        is_pure = op.is_foldable and op.effect is Effect.NONE and bool(op.results) and not op.regions
        return is_pure and all(map(self._has_known, op.operands)) and not op.result.dtype.is_handle

    def _has_known(self, value: Value) -> bool:
        return value.constant is not None or value.producer in self._known

    def _sources(self, roots: Iterable[Op]) -> set[Op]:
        """`roots`, and the known ops that they depend on."""
        found, pending = set(), list(roots)
        while pending:
            if (op := pending.pop()) not in found:
                found.add(op)
                pending += (v.producer for v in op.operands if v.producer in self._known and v.constant is None)
        return found

    def unsettled(self) -> set[Hashable]:
        """Some variables that have to stay; none if all of them can be frozen."""
        if by_inputs := {self._keys[op] for op in self._assignments if not self._has_known(op.value)}:
            return by_inputs
        stored = {key: next(filter(None, (h.initial_value for h in each))) for key, each in self._variables.items()}
        states = [{key: value.array() for key, value in stored.items()}]
        seen: set[tuple[bytes, ...]] = set()
        taken: defaultdict[Hashable, set[bytes]] = defaultdict(set)
        while states:
            state = states.pop()
            digests = {key: _digest(array) for key, array in state.items()}
            for key, digest in digests.items():
                taken[key].add(digest)
            if changing := {key for key, values in taken.items() if len(values) > 2}:
                return changing
            if len(seen) > _MOST_STATES:
                return set(state)
            if (fingerprint := tuple(digests.values())) not in seen:
                seen.add(fingerprint)
                for function in self._functions:
                    states.append(after := dict(state))
                    if differing := self._run(function, after):
                        return differing
        return set()

    def _run(self, function: Function, state: _State) -> set[Hashable]:
        """Updates `state` as a call does. Returns the variables whose reads differ from those of earlier calls."""
        arrays: dict[Value, Array] = {}
        differing = set()

        def array(value: Value) -> Array:
            return arrays[value] if value.constant is None else value.constant.array()

        for op in function.walk():
            if op in self._keys and isinstance(op, AssignVariableOp):
                state[self._keys[op]] = array(op.value)
            elif op in self._keys:
                now = arrays[op.result] = state[self._keys[op]]
                if op in self._observed and not np.array_equal(self._read.setdefault(op, now), now):
                    differing.add(self._keys[op])
            elif op in self._needed:
                try:
                    with np.errstate(all="ignore"):
                        arrays.update(
                            zip(op.results, results_of(op, op.evaluate(*map(array, op.operands))), strict=True)
                        )
                except EVALUATION_ERRORS:
                    return set(state)
        return differing

    def freeze(self) -> None:
        for op, array in self._read.items():
            constant = TfBuilder.before(op).constant(Dense.of(array, op.result.dtype))
            constant.name = self._variables[self._keys[op]][0].shared_name
            op.result.replace_with(constant)
        for op in self._assignments:
            op.erase()


def _digest(array: Array) -> bytes:
    content = repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()
    return hashlib.sha256(repr(array.shape).encode() + content).digest()
