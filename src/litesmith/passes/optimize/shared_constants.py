"""Keeps a large constant that several ops or signatures read from being stored more than once.

A fold into weights makes new weights. That is free only if every reader of the old ones gets the same new ones, which
a single rule cannot know. So the rewrites first run on a clone. Each constant that they would duplicate is then hidden
behind an op that does not fold, until the real run is over.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from litesmith.dialects import tfl
from litesmith.ir import (
    Array,
    Builder,
    ConstantOp,
    Dense,
    Module,
    Op,
    Outcome,
    Pass,
    Patterns,
    Shape,
    Value,
    rewrite,
    run_passes,
)
from litesmith.ir.cloning import clone
from litesmith.ir.declarations import Operand
from litesmith.ir.dense import SMALL
from litesmith.passes.matching import is_quantized, is_real_constant

_COMPARED_FIRST = 64


class Pinned(Op, name="litesmith.pinned"):
    """A constant that no rewrite may see."""

    x = Operand(0)
    is_foldable = False

    def infer_shape(self) -> Shape:
        return self.x.shape

    def evaluate(self, x: Array) -> Array:
        return x


def keeping_constants_shared(rewrites: Sequence[Pass], *, may_transpose: bool) -> list[Pass]:
    """`rewrites`, between the two passes that keep them from copying shared constants.

    With `may_transpose`, a dense layer whose weights are another's transposed becomes a BATCH_MATMUL that reads those.
    """
    shared: dict[Dense, list[Value]] = {}  # What the first pass found, for the last.
    return [
        Pass("tfl-pin-shared-constants", functools.partial(_pin, shared=shared, rewrites=rewrites)),
        *rewrites,
        Pass("tfl-unpin-shared-constants", functools.partial(_unpin, shared=shared, may_transpose=may_transpose)),
    ]


def _pin(module: Module, shared: dict[Dense, list[Value]], rewrites: Sequence[Pass]) -> None:
    derivations = _Derivations(module)
    shared.update((root, values) for root, values in derivations.of(module).items() if _uses(values) > 1)
    if not shared:
        return
    trial = clone(module)
    run_passes(trial, rewrites)
    after = derivations.of(trial)
    copied = (values for root, values in shared.items() if _is_copied(root, after[root], _uses(values)))
    for value in dict.fromkeys(value for values in copied for value in values):
        assert value.producer is not None
        pinned = Builder.after(value.producer).create(Pinned, [value])
        value.replace_with(pinned.result, except_in=pinned)


def _unpin(module: Module, shared: dict[Dense, list[Value]], *, may_transpose: bool) -> None:
    """Removes the pins, and gives equal constants one `Dense`, by which the quantizer knows that they are shared."""
    pins = [op for op in module.walk() if isinstance(op, Pinned)]
    for op in pins:
        op.result.replace_with(op.x)
        op.erase()
    if pins:
        rewrite(module, Patterns())
    for root, values in _Derivations(module).of(module).items():
        forms = _forms(root, values, may_be_equal=bool(shared))
        for form in forms:
            for value in form[1:]:
                assert value.producer is not None
                value.producer.attrs["value"] = value.constant = form[0].constant
        if may_transpose and len(forms) == 2:
            _read_transposed(module, *forms)
    shared.clear()


class _Derivations:
    """Groups the large float constants by the stored tensors that they are computed from."""

    def __init__(self, module: Module) -> None:
        self._has_several_signatures = len(module.entries) > 1
        self._roots: dict[Dense, set[Dense]] = {}
        self._alike: defaultdict[Hashable, list[Dense]] = defaultdict(list)

    def of(self, module: Module) -> defaultdict[Dense, list[Value]]:
        derived = defaultdict(list)
        for op in module.walk():
            if isinstance(op, ConstantOp) and is_real_constant(op.result) and op.result.users:
                for root in self._roots_of(op.value):
                    derived[root].append(op.result)
        return derived

    def _roots_of(self, data: Dense) -> set[Dense]:
        if data.size <= SMALL or data.is_splat:
            return set()
        if data not in self._roots:
            self._roots[data] = set().union(*map(self._roots_of, data.operands)) or {self._first_equal(data)}
        return self._roots[data]

    def _first_equal(self, data: Dense) -> Dense:
        """The first array seen that equals `data`. Files are read only if several signatures may hold copies."""
        if data.cost and not self._has_several_signatures:
            return data
        alike = self._alike[data.dtype.name, data.shape, next(data.pieces()).flat[:_COMPARED_FIRST].tobytes()]
        first = next((other for other in alike if np.array_equal(other.array(), data.array())), data)
        if first is data:
            alike.append(data)
        return first


def _uses(values: Sequence[Value]) -> int:
    return sum(len(value.users) for value in values)


def _data(form: Sequence[Value]) -> Dense:
    assert form[0].constant is not None
    return form[0].constant


def _forms(root: Dense, values: Sequence[Value], *, may_be_equal: bool = True) -> list[list[Value]]:
    """`values` in groups of equal arrays, cheapest first.

    No data is compared if together they fit in `root`, or if they all stem from one reader, as Winograd's filters do.
    """
    by_key = defaultdict(list)
    for value in values:
        by_key[_data([value]).key()].append(value)
    groups = sorted(by_key.values(), key=lambda group: _data(group).cost)
    if not may_be_equal or sum(_data(group).size for group in groups) <= root.size:
        return groups
    forms: list[list[Value]] = []
    for group in groups:
        alike = (form for form in forms if _data(form).type == _data(group).type)
        equal = next((form for form in alike if np.array_equal(_data(form).array(), _data(group).array())), None)
        if equal is None:
            forms.append(group)
        else:
            equal += group
    return forms


def _is_copied(root: Dense, values: Sequence[Value], readers: int) -> bool:
    """Whether the forms of `root` take more room than it does, because its readers got different ones."""
    forms = _forms(root, values)
    grows = len(forms) > 1 and sum(_data(form).size for form in forms) > root.size
    return grows and any(_uses(form) != readers for form in forms)


def _read_transposed(module: Module, kept: list[Value], other: list[Value]) -> None:
    """fully_connected(x, transpose(w), bias) -> x @ w + bias, where `w` is stored anyway"""
    if not _feeds_only_dense_layers(other):
        kept, other = other, kept
    weights, transposed = _data(kept), _data(other)
    if not (_feeds_only_dense_layers(other) and np.array_equal(weights.array(), transposed.array().T)):
        return
    layers = {user for value in other for user in value.users}
    patterns = Patterns(tfl.TflBuilder)

    @patterns.on(tfl.FullyConnected)
    def multiply_by_stored_weights(layer: tfl.FullyConnected, b: tfl.TflBuilder) -> Outcome:
        if layer not in layers:
            return None
        product = b.matmul(layer.x, b.constant(weights))
        if layer.bias is None and layer.activation == "NONE":
            return product
        return b.op(tfl.Add, product, layer.bias or b.constant(0.0), fused_activation_function=layer.activation)

    rewrite(module, patterns, folding=False)


def _feeds_only_dense_layers(values: Sequence[Value]) -> bool:
    """Whether each reader is a float layer that keeps the leading axes of its input."""
    return all(
        isinstance(user, tfl.FullyConnected)
        and user.x is not value
        and not is_quantized(user)
        and 2 <= len(user.x.type.dims or ()) <= 4
        and user.x.shape[:-1] == (user.result.type.dims or ())[:-1]
        for value in values
        for user in value.users
    )
