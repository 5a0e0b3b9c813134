"""The meanings of tfl's recurrent ops against LiteRT's own kernels, over calls that carry state."""

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as LiteRT

from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Type, op_class
from litesmith.ir.dtypes import F32
from litesmith.runtime.interpreter import Interpreter
from support.rules import TflGraph

BATCH, STEPS, INPUTS, UNITS = 2, 3, 5, 4
TANH = {"fused_activation_function": "TANH"}


def state(g, width=UNITS):
    return g.full((BATCH, width), 0, F32)


def rnn(g):
    return [g.weights(UNITS, INPUTS), g.weights(UNITS, UNITS), g.weights(UNITS), state(g)]


def gates(g, *shape, coupled=False):
    return [None if coupled and not index else g.weights(UNITS, *shape) for index in range(4)]


def lstm(g, *, coupled=False, peepholes=False, width=UNITS):
    projection = [None, None] if width == UNITS else [g.weights(width, UNITS), g.weights(width)]
    peeps = gates(g, coupled=coupled)[:3] if peepholes else [None] * 3
    return [
        *gates(g, INPUTS, coupled=coupled),
        *gates(g, width, coupled=coupled),
        *peeps,
        *gates(g, coupled=coupled),
        *projection,
    ]


def sequence(g):
    return g.input(BATCH, STEPS, INPUTS)


OUTPUTS = (BATCH, STEPS, UNITS)
LAYERS = {
    "rnn": lambda g: ([g.input(BATCH, INPUTS), *rnn(g)], TANH, [(BATCH, UNITS)]),
    "unidirectional_sequence_rnn": lambda g: ([sequence(g), *rnn(g)], TANH, [OUTPUTS]),
    "bidirectional_sequence_rnn": lambda g: ([sequence(g), *rnn(g), *rnn(g), None, None, None], TANH, [OUTPUTS] * 2),
    "bidirectional_sequence_rnn with auxiliary weights": lambda g: (
        [sequence(g), *rnn(g), *rnn(g), sequence(g), g.weights(UNITS, INPUTS), g.weights(UNITS, INPUTS)],
        TANH | {"merge_outputs": True},
        [(BATCH, STEPS, 2 * UNITS)],
    ),
    "svdf": lambda g: (
        [g.input(BATCH, INPUTS), g.weights(8, INPUTS), g.weights(8, 2), g.weights(UNITS), state(g, 16)],
        {"rank": 2, "fused_activation_function": "RELU"},
        [(BATCH, UNITS)],
    ),
    "lstm with layer norms": lambda g: (
        [g.input(BATCH, INPUTS), *lstm(g, peepholes=True), state(g), state(g), *gates(g)],
        TANH,
        [(BATCH, UNITS)],
    ),
    "unidirectional_sequence_lstm coupled and projected": lambda g: (
        [
            g.input(STEPS, BATCH, INPUTS),
            *lstm(g, coupled=True, peepholes=True, width=3),
            state(g, 3),
            state(g),
            *[None] * 4,
        ],
        TANH | {"time_major": True, "cell_clip": 0.5, "proj_clip": 0.75},
        [(STEPS, BATCH, 3)],
    ),
    "bidirectional_sequence_lstm with two inputs": lambda g: (
        [sequence(g), *lstm(g), *lstm(g), *(state(g) for _ in range(4)), sequence(g), *[None] * 8],
        TANH | {"time_major": False},
        [OUTPUTS] * 2,
    ),
    "basic_lstm": lambda g: (
        [g.input(BATCH, INPUTS), g.input(BATCH, UNITS), g.weights(16, 9), g.weights(16), g.input(BATCH, UNITS)],
        TANH,
        [(BATCH, UNITS), (BATCH, UNITS), (BATCH, 9), (BATCH, 16)],
    ),
}


@pytest.mark.parametrize("name", LAYERS)
def test_meaning_is_the_kernels(name):
    g = TflGraph(Block())
    operands, attrs, shapes = LAYERS[name](g)
    op = g.create(op_class(f"tfl.{name.split()[0]}"), operands, attrs, types=[Type(F32, shape) for shape in shapes])
    module = g.module(op.results[:2])
    ours, theirs = Interpreter(module), LiteRT(model_content=tflite_bytes(module)).get_signature_runner()
    rng = np.random.default_rng(0)
    for _ in range(3):
        inputs = {f"input_{i}": rng.normal(size=v.shape).astype(np.float32) for i, v in enumerate(g.block.arguments)}
        got = ours.run(inputs)
        for output, want in theirs(**inputs).items():
            np.testing.assert_allclose(got[output], want, atol=1e-4)
