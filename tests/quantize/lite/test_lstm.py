"""The fused int8 LSTM, from a loop and from a .tflite file's float op. Expected values are computed in NumPy."""

import json
import warnings

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tf
from litesmith.dialects.tf.loops import scan
from litesmith.dialects.tfl.recurrent import Lstm, SequenceLstm
from litesmith.exporters.tflite import tflite_bytes
from litesmith.importers import load
from litesmith.ir.text.printer import module_lines
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import find_target
from litesmith.targets.arena import arena_bytes
from litesmith.verify.metrics import snr_db
from support.quantizing import ops_named
from support.rules import TfGraph, build
from support.runtimes import micro_arenas, run_all

STEPS, FEATURES, UNITS = 12, 10, 32
FUSED = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(np.float32)


KERNEL, RECURRENT, BIAS = normal(FEATURES, 4 * UNITS) / 4, normal(UNITS, 4 * UNITS) / 8, normal(4 * UNITS) / 2


def lstm(x, backward=False, bias=BIAS):
    """The outputs of a batch of sequences in the order of the inputs, the last output, and the last cell."""
    h = c = np.zeros((len(x), UNITS))
    outputs = np.empty((*x.shape[:2], UNITS))
    for time in range(x.shape[1])[:: -1 if backward else 1]:
        gates = np.split(x[:, time] @ KERNEL + h @ RECURRENT + bias, 4, -1)
        i, f, _, o = 1 / (1 + np.exp(-np.array(gates)))
        c = f * c + i * np.tanh(gates[2])
        h = outputs[:, time] = o * np.tanh(c)
    return outputs, h, c


def loop_file(folder, result=0, batch=1, steps=STEPS, backward=False, bias=BIAS):
    """The same as a loop of tf ops, which returns one of those three results."""

    def step(b, items, states):
        products = b.matmul(items[0], b.constant(KERNEL)), b.matmul(states[0], b.constant(RECURRENT))
        i, f, g, o = b.split(b.add(b.add(products[0], b.constant(bias)), products[1]), 4, 1)
        c = b.add(b.mul(b.op(tf.Sigmoid, f), states[1]), b.mul(b.op(tf.Sigmoid, i), b.op(tf.Tanh, g)))
        h = b.mul(b.op(tf.Sigmoid, o), b.op(tf.Tanh, c))
        return [h], [h, c]

    def make(g):
        x, zeros = g.transpose(g.input(batch, steps, FEATURES), [1, 0, 2]), np.zeros((batch, UNITS), np.float32)
        (stack,), (h, c) = scan(g, step, [x], [g.constant(zeros), g.constant(zeros)], reverse=backward)
        return [g.transpose(stack, [1, 0, 2]), h, c][result]

    (path := folder / "lstm.mlir").write_text("".join(module_lines(build(make, graph=TfGraph))))
    return path


def converted(path, shape, quantize="int8", **options):
    with warnings.catch_warnings(action="ignore"):
        return litesmith.convert(path, quantize=quantize, calibration=[[x] for x in normal(16, *shape)], **options)


def assert_computes(result, function, shape, runtimes=("litert", "micro"), least_db=28):
    """Each call has to give the results of a fresh state, and the last repeats the first."""
    samples = list(normal(3, *shape, seed=1))
    for runtime in runtimes:
        (calls,) = run_all(runtime, [(bytes(result), [[x] for x in (*samples, samples[0])])])
        assert not isinstance(calls, str), calls
        assert snr_db(np.stack([function(x) for x in samples]), np.stack([y for (y,) in calls[:-1]])) > least_db
        assert np.array_equal(calls[0][0], calls[-1][0])


@pytest.mark.parametrize(
    ("result", "batch", "backward"), [(0, 1, False), (1, 1, False), (0, 3, True), (1, 3, True), (0, 1, True)]
)
def test_a_loop_is_fused_and_starts_each_call_from_zero(tmp_path, result, batch, backward):
    shape = batch, STEPS, FEATURES
    made = converted(loop_file(tmp_path, result, batch, backward=backward), shape, target="micro", integer_only=True)
    assert made.report.ops[FUSED] == 1 and not {"WHILE", "TRANSPOSE", "RESHAPE"} & made.report.ops.keys()
    assert_computes(made, lambda x: lstm(x, backward)[result], shape)


def test_the_last_output_of_a_sequence_of_any_length(tmp_path):
    made = converted(loop_file(tmp_path, result=1, steps=None), (1, STEPS, FEATURES))
    for steps in (5, 20):
        assert_computes(made, lambda x: lstm(x)[1], (1, steps, FEATURES), ["litert"], least_db=20)


def test_the_arena_holds_little_but_the_input_and_the_output(tmp_path):
    shape = 1, 49, FEATURES
    made = converted(loop_file(tmp_path, steps=49), shape, target="micro", io_type="int8")
    made.save(path := tmp_path / "lstm.tflite")
    (reported,) = micro_arenas([bytes(made)])
    assert reported < 49 * (FEATURES + UNITS) + 2700
    assert arena_bytes(load(path)) == pytest.approx(reported, rel=0.05)


def test_a_cell_that_grows_gets_a_wider_range(tmp_path):
    bias, shape = BIAS + np.repeat(np.float32([3, 6, 3, 0]), UNITS), (1, 24, FEATURES)
    assert lstm(normal(*shape), bias=bias)[2].max() > 16
    made = converted(loop_file(tmp_path, steps=24, bias=bias), shape)
    made.save(path := tmp_path / "lstm.tflite")
    (op,) = ops_named(load(path), FUSED.lower())
    assert op.operands[19].type.quant.scales == (2**-9,)
    assert_computes(made, lambda x: lstm(x, bias=bias)[0], shape)


def test_a_long_sequence_is_fused_rather_than_collected_in_chunks(tmp_path):
    path = loop_file(tmp_path, steps=1024)
    made = litesmith.convert(
        path, quantize="int8", calibration=[[normal(1, 1024, FEATURES)]], integer_only=True, verify=False
    )
    assert FUSED in made.report.ops


@pytest.mark.parametrize("integer_only", [False, True])
def test_xnnpack_keeps_the_faster_loop_of_a_batch_unless_the_model_is_integer_only(tmp_path, integer_only):
    made = converted(loop_file(tmp_path, batch=2), (2, STEPS, FEATURES), integer_only=integer_only, verify=False)
    assert (FUSED in made.report.ops) == integer_only


def test_a_loop_whose_cell_is_used_stays_a_loop(tmp_path):
    made = converted(loop_file(tmp_path, result=2), shape := (1, STEPS, FEATURES))
    assert "WHILE" in made.report.ops
    assert_computes(made, lambda x: lstm(x)[2], shape, ["litert"], least_db=20)


def test_auto_promotes_a_fused_lstm_as_its_whole_loop(tmp_path):
    path, shape, recipe = loop_file(tmp_path), (1, STEPS, FEATURES), tmp_path / "recipe.json"
    made = converted(path, shape, "auto", integer_only=True, min_snr=40, save_recipe=recipe)
    assert FUSED not in made.report.ops and {rule["mode"] for rule in json.loads(recipe.read_text())["layers"]} == {
        "int16x8"
    }
    assert_computes(made, lambda x: lstm(x)[0], shape, ["litert"], least_db=39)
    assert bytes(converted(path, shape, None, recipe=recipe, integer_only=True)) == bytes(made)


@pytest.mark.parametrize("first", [{}, {"quantize": "dynamic"}], ids=["float", "hybrid"])
def test_the_fused_op_of_a_file_becomes_integer_and_stays_stateless(tmp_path, first):
    path, shape = tmp_path / "lstm.tflite", (1, STEPS, FEATURES)
    litesmith.convert(loop_file(tmp_path)).save(path)
    litesmith.convert(path, **first).save(path := tmp_path / "first.tflite")
    converted(path, shape, integer_only=True).save(path := tmp_path / "int8.tflite")
    assert_computes(litesmith.convert(path, target="micro"), lambda x: lstm(x)[0], shape)


def fused_op(kind=SequenceLstm, coupled=False, peepholes=False, projection=False, norms=False):
    """A float op whose states persist, as in TensorFlow's files."""

    def make(g):
        def gates(*shape, count=4, scale=0.25):
            weights = [g.constant(normal(*shape, seed=len(g.made) + gate) * scale) for gate in range(count)]
            return [None if coupled else weights[0], *weights[1:]]

        width = 16 if projection else UNITS
        x = g.input(1, *[STEPS] * (kind is SequenceLstm), FEATURES)
        operands = [x, *gates(UNITS, FEATURES), *gates(UNITS, width, scale=0.125)]
        operands += [*(gates(UNITS, count=3) if peepholes else [None] * 3), *gates(UNITS)]
        operands += [g.constant(normal(width, UNITS) / 4), g.constant(normal(width) / 4)] if projection else [None] * 2
        operands += [g.constant(np.zeros((1, size), np.float32)) for size in (width, UNITS)]
        operands += gates(UNITS, scale=1) if norms else [None] * 4
        return g.op(kind, *operands, fused_activation_function="TANH", cell_clip=10.0)

    return build(make)


@pytest.mark.parametrize(
    "variant", [{}, {"kind": Lstm}, {"coupled": True}, {"peepholes": True}, {"projection": True}], ids=str
)
def test_a_stateful_op_keeps_its_state_in_each_variant(tmp_path, variant):
    module = fused_op(**variant)
    (path := tmp_path / "lstm.tflite").write_bytes(tflite_bytes(module))
    shape = module.entries[0].arguments[0].type.static_shape
    samples, reference = normal(4, *shape, seed=1), Interpreter(module)
    (calls,) = run_all("litert", [(bytes(converted(path, shape, integer_only=True)), [[x] for x in samples])])
    assert snr_db(np.stack([reference.call(module.entries[0], [x]) for x in samples]), np.stack(calls)) > 25
    (op,) = (op for op in module.walk() if isinstance(op, Lstm))
    assert find_target("micro").accepts(op) == (not variant)


def test_an_op_with_layer_norms_gets_dynamic_weights(tmp_path):
    (path := tmp_path / "lstm.tflite").write_bytes(tflite_bytes(fused_op(norms=True)))
    converted(path, (1, STEPS, FEATURES)).save(path := tmp_path / "int8.tflite")
    (op,) = ops_named(load(path), FUSED.lower())
    assert op.x.type.quant is None and op.operands[2].type.quant is not None
