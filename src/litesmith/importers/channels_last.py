"""Turns a model's channels-first inputs and outputs into channels-last ones, as apps hold images.

Each gets a transpose, which later cancels against the one that lowering puts at a convolution.
"""

from __future__ import annotations

from collections.abc import Sequence

from litesmith.dialects import tf, tfl
from litesmith.dialects.common.builder import TensorBuilder
from litesmith.errors import UsageError
from litesmith.importers.cutting import called_functions
from litesmith.importers.selection import no_such, tensor_name
from litesmith.ir import Function, Module, Value


def make_channels_last(module: Module, names: Sequence[str]) -> None:
    """Moves axis 1 to the end, in every signature's input and output that has one of these `names`."""
    known = [name for entry in module.entries for name in (*entry.input_names, *entry.output_names)]
    for name in names:
        if tensor_name(name) not in map(tensor_name, known):
            raise no_such("input or output", name, known)
    wanted, called = set(map(tensor_name, names)), called_functions(module)
    for entry in module.entries:
        inputs, outputs = _positions(entry.input_names, wanted), _positions(entry.output_names, wanted)
        if (inputs or outputs) and entry.sym_name in called:
            raise UsageError(
                f"--channels-last cannot change the signature '{entry.signature_key}', because another one calls it",
                hint="convert one of them, with --signature",
            )
        for position in inputs:
            _turn_input(entry, position)
        for position in outputs:
            _turn_output(entry, position)


def _positions(names: Sequence[str], wanted: set[str]) -> list[int]:
    return [position for position, name in enumerate(names) if tensor_name(name) in wanted]


def _turn_input(entry: Function, position: int) -> None:
    x = entry.arguments[position]
    _check_rank(x, entry.input_names[position])
    batch, channels, *space = x.shape
    x.type = x.type.with_shape((batch, *space, channels))
    channels_first = _builder(x)(entry.body, entry.body.first).move_axis(x, -1, 1)
    x.replace_with(channels_first, except_in=channels_first.producer)


def _turn_output(entry: Function, position: int) -> None:
    results = list(entry.body.results)
    y = results[position]
    _check_rank(y, entry.output_names[position])
    results[position] = _builder(y)(entry.body, entry.body.terminator).move_axis(y, 1, -1)
    entry.body.terminator.set_operands(results)


def _builder(value: Value) -> type[TensorBuilder]:
    """Only tfl ops take quantized tensors, and only tf ops can be written to every format."""
    return tfl.TflBuilder if value.type.quant else tf.TfBuilder


def _check_rank(value: Value, name: str) -> None:
    if value.type.dims is None:
        raise UsageError(f"--channels-last needs the rank of '{name}'", hint="give the inputs' shapes with --input")
    if value.rank < 4:
        raise UsageError(
            f"--channels-last cannot tell which axis of '{name}', a {value.type}, holds the channels",
            hint="it turns [batch, channels, height, width], with or without a depth",
        )
