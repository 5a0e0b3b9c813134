"""Compares two forms of a model, layer by layer. Layers are matched by `Value.name`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from litesmith.ir import Array, Function, Module, Value
from litesmith.runtime.interpreter import Interpreter, as_real, as_stored, find_signature
from litesmith.samples.reading import Sample
from litesmith.verify.metrics import Difference

RESCALED = ";scaled"
"""Ends the name of a tensor that equals the one without this suffix, times a factor for each last-axis channel."""

_LEAST_ROWS_TO_FIT = 16  # With fewer, the fitted factors would swallow the error.


class LayerComparison(NamedTuple):
    """One tensor that both models compute.

    `own` is the error that its layer makes when it is fed the reference's tensors. `accumulated` is the error that the
    tensor has in a normal run, in which those of all the layers before it add up.
    """

    value: Value
    own: Difference
    accumulated: Difference


def compare_layers(
    reference: Module, other: Module, samples: Iterable[Sample], signature: str | None = None
) -> list[LayerComparison]:
    """The tensors of `other` that `reference` has too, in the order of their computation.

    Both run in the reference interpreter, on `samples` fitted to `reference`. A loop's turns are matched in order.
    """
    functions = find_signature(reference, signature), find_signature(other, signature)
    values = [*functions[1].arguments, *(value for op in other.walk() for value in op.results)]
    names = {value.name.removesuffix(RESCALED) for value in values}
    layers: dict[str, LayerComparison] = {}
    interpreters = Interpreter(reference), Interpreter(other), Interpreter(other)
    for sample in samples:
        wanted = _record(interpreters[0], functions[0], sample, names - {""})
        inputs = inputs_for(functions[1], functions[0], sample)
        for interpreter, is_isolated in ((interpreters[1], False), (interpreters[2], True)):
            _measure(interpreter, functions[1], inputs, wanted, layers, is_isolated)
    return list(layers.values())


def inputs_for(function: Function, origin: Function, sample: Sample) -> Sample:
    """A sample that fits `origin`, for another form of the model. Inputs match by name, or else by position."""
    reals = {name: as_real(v, sample[name]) for name, v in zip(origin.input_names, origin.arguments, strict=True)}
    keys = function.input_names if set(function.input_names) <= set(reals) else origin.input_names
    inputs = zip(function.input_names, function.arguments, keys, strict=True)
    return {name: as_stored(value, reals[key]) for name, value, key in inputs}


def _record(interpreter: Interpreter, function: Function, sample: Sample, names: set[str]) -> dict[str, list[Array]]:
    tensors: dict[str, list[Array]] = {}
    owners: dict[str, Value] = {}

    def record(value: Value, array: Array) -> None:
        if value.name in names and owners.setdefault(value.name, value) is value:
            tensors.setdefault(value.name, []).append(as_real(value, array))

    interpreter.run(sample, function.signature_key, watch=record)
    return tensors


def _measure(
    interpreter: Interpreter,
    function: Function,
    inputs: Sample,
    wanted: dict[str, list[Array]],
    layers: dict[str, LayerComparison],
    is_isolated: bool,
) -> None:
    turns: dict[str, int] = {}

    def measure(value: Value, array: Array) -> Array | None:
        turn = turns.get(value.name, 0)
        known = wanted.get(value.name.removesuffix(RESCALED), ())
        if turn >= len(known) or known[turn].shape != array.shape:
            return None
        if value.name.endswith(RESCALED) and math.prod(array.shape[:-1]) < _LEAST_ROWS_TO_FIT:
            return None
        if value.name not in layers:
            layers[value.name] = LayerComparison(value, Difference(), Difference())
        layer = layers[value.name]
        if layer.value is not value:
            return None
        turns[value.name] = turn + 1
        got = as_real(value, array)
        want = _rescaled_like(known[turn], got) if value.name.endswith(RESCALED) else known[turn]
        (layer.own if is_isolated else layer.accumulated).add(want, got)
        return as_stored(value, want) if is_isolated else None

    interpreter.run(inputs, function.signature_key, watch=measure)


def _rescaled_like(want: Array, got: Array) -> Array:
    """`want` times the factor for each channel that brings it closest to `got`. A file does not record them."""
    rows, other_rows = (array.reshape(-1, array.shape[-1]) for array in (want, got))
    energies = np.einsum("ij,ij->j", rows, rows)
    return np.asarray(want * (np.einsum("ij,ij->j", rows, other_rows) / np.where(energies > 0, energies, 1)))
