import numpy as np
import pytest
from onnx.helper import make_node

from support.onnx_models import (
    Const,
    assert_model,
    assert_node,
    floats,
    model_of,
    node_model,
    op_names,
    run_in_reference,
)

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
UNITS = 3


def weights(op_type, directions=1):
    width = GATES[op_type] * UNITS
    shapes = [(directions, width, 4), (directions, width, UNITS), (directions, 2 * width)]
    return [Const(floats(*shape) / 2) for shape in shapes]


def settings(op_type, **attrs):
    return {"hidden_size": UNITS, "outputs": 2 + (op_type == "LSTM"), "tolerance": 1e-4, **attrs}


@pytest.mark.parametrize("op_type", GATES)
@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
def test_sequences_of_any_length_with_given_states(op_type, direction):
    count = 1 + (direction == "bidirectional")

    def operands(steps, lengths):
        states = [floats(count, len(lengths), UNITS, seed=seed) for seed in range(1 + (op_type == "LSTM"))]
        return [floats(steps, len(lengths), 4), *weights(op_type, count), np.int32(lengths), *states]

    attrs = settings(op_type, direction=direction, dynamic={"x0": [0, 1], "x4": [0], "x5": [1], "x6": [1]})
    tolerance = attrs.pop("tolerance")
    (model, first), (_, second) = (
        node_model(op_type, operands(*each), **attrs) for each in ((5, [5, 2]), (3, [1, 0, 3]))
    )
    assert_model(model, first, second, tolerance=tolerance)


@pytest.mark.parametrize(
    ("op_type", "attrs"),
    [
        ("RNN", {"activations": ["Relu"], "clip": 0.5}),
        ("GRU", {"linear_before_reset": 1}),
        ("GRU", {"clip": 0.5}),
        ("LSTM", {"clip": 0.5}),
        ("LSTM", {"input_forget": 1}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "Softsign", "ScaledTanh"],
                "activation_alpha": [0.3, 2.0],
                "activation_beta": [0.4, 0.5],
            },
        ),
    ],
)
def test_variants(op_type, attrs):
    assert_node(op_type, [floats(5, 2, 4), *weights(op_type)], dynamic=[0, 1], **settings(op_type, **attrs))


def test_peepholes_and_no_bias():
    operands = [floats(5, 2, 4), *weights("LSTM")[:2], None, None, None, None, Const(floats(1, 3 * UNITS))]
    assert_node("LSTM", operands, **settings("LSTM"))


@pytest.mark.parametrize("op_type", GATES)
def test_batch_first(op_type):
    attrs = settings(op_type, layout=1, outputs=2, oracle=run_in_reference)
    assert_node(op_type, [floats(2, 5, 4), *weights(op_type)], **attrs)


def test_weights_computed_at_run_time():
    assert_node("GRU", [floats(5, 2, 4), *(each.data for each in weights("GRU"))], **settings("GRU"))


def test_a_long_sequence_whose_length_follows_from_strides():
    """Its loop is cut into chunks, whose number is no tensor's size."""
    nodes = [
        make_node("Conv", ["x", "filter"], ["a"], strides=[4], pads=[2, 3]),
        make_node("Transpose", ["a"], ["b"], perm=[2, 0, 1]),
        make_node("LSTM", ["b", "w", "r"], ["y"], hidden_size=64),
    ]
    constants = {"filter": floats(4, 1, 3), "w": floats(1, 256, 4) / 4, "r": floats(1, 256, 64) / 16}
    calls = [{"x": floats(1, 1, length)} for length in (150, 9)]
    module = assert_model(model_of(nodes, calls[0], ["y"], constants, dynamic=[2]), *calls, tolerance=1e-4)
    assert op_names(module).count("while") == 2


def test_a_small_lstm_becomes_the_builtin():
    module = assert_node("LSTM", [floats(20, 1, 4), *weights("LSTM")], **settings("LSTM", outputs=1))
    assert "unidirectional_sequence_lstm" in op_names(module)
