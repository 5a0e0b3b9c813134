"""Tensors beyond the range of float16 are rescaled where that is exact, and else named."""

import warnings

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.driver.float16 import fit_float16
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir.cloning import clone
from litesmith.ir.dtypes import BOOL
from litesmith.runtime.calls import Call
from litesmith.runtime.interpreter import Interpreter
from litesmith.targets import find_target
from litesmith.verify.float16 import first_overflows, measure
from support.gpu import in_float16, require_gpu
from support.gpu_graphs import legalized
from support.rules import build, op_names
from support.small_models import model_file

GPU = find_target("gpu")
X = np.random.default_rng(0).normal(size=(1, 4, 8)).astype(np.float32)
KEEP = np.tri(4, 8, -1, np.float32)[None]  # The first row is all masked.


def layer_norm(g):
    x = g.mul(g.input(1, 4, 8), 2000)
    mean = g.mean(x, 2, True)
    return g.mul(g.sub(x, mean), g.rsqrt(g.add(g.mean(g.squared_difference(x, mean), 2, True), 1e-3)))


def wide_layers(g):
    hidden = g.relu(g.fully_connected(g.mul(g.input(1, 4, 8), 900), g.mul(g.weights(6, 8), 500), g.weights(6)))
    return g.fully_connected(hidden, g.mul(g.weights(3, 6), 1e-3), g.weights(3))


def activations(g):
    x = g.mul(g.mul(g.input(1, 4, 8), 900), g.mul(g.weights(8), 500))
    return g.mul(g.add(g.op(tfl.Gelu, x), g.mul(x, g.sigmoid(x))), 1e-3)


def log_energy(g):
    x = g.mul(g.input(1, 4, 8), 3000)
    return g.log(g.add(g.sum(g.mul(x, x), 2, True), 1))


def unit_length(g):
    x = g.mul(g.input(1, 4, 8), 3000)
    return g.div(x, g.sqrt(g.sum(g.square(x), 2, True)))


def attention_scores(g):
    x = g.mul(g.input(1, 4, 8), 200)
    return g.mul(g.matmul(x, x, adj_y=True), 1 / 128)


def added_mask(g):
    return g.softmax(g.add(g.input(1, 4, 8), g.mul(g.sub(1, g.input(1, 4, 8)), -1e9)))


def selected_mask(g):
    scores = g.input(1, 4, 8)
    return g.softmax(g.where(g.cast(g.input(1, 4, 8), BOOL), scores, np.finfo(np.float32).min))


FIXABLE = [layer_norm, wide_layers, activations, log_energy, unit_length, attention_scores, added_mask, selected_mask]


def fitted(make, second=KEEP):
    """The module before and after the pass, and the call that it was measured on."""
    before = legalized(build(make))
    call = Call("serving_default", dict(zip(before.entries[0].input_names, (X, second), strict=False)))
    after = clone(before)
    fit_float16(after, target=GPU, calls=[call])
    return before, after, call


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", FIXABLE)
def test_the_overflow_goes_and_the_numbers_stay(make):
    before, after, call = fitted(make)
    assert first_overflows(before, measure(before, [call]))
    assert not first_overflows(after, measure(after, [call]))
    want, got = (Interpreter(module).run(call.inputs)["output_0"] for module in (before, after))
    np.testing.assert_allclose(got, want, rtol=1e-6 if make is log_energy else 0)


@pytest.mark.slow
@pytest.mark.parametrize("make", FIXABLE)
def test_on_a_device_in_float16(make):
    require_gpu()
    before, after, call = fitted(make)
    want = Interpreter(before).run(call.inputs)["output_0"]
    got = in_float16(tflite_bytes(after), call.inputs)["output_0"]
    np.testing.assert_allclose(got, want, atol=0.01 * abs(want).max())


def test_there_is_room_for_inputs_beyond_those_measured():
    _, after, _ = fitted(lambda g: g.sqrt(g.mean(g.square(g.mul(g.input(1, 4, 8), 100)), 2, True)))
    assert np.square(100 * X).max() < 65504 < np.square(190 * X).max()
    assert not first_overflows(after, measure(after, [Call("serving_default", {"input_0": 1.9 * X})]))


def test_the_warning_names_the_layer(tmp_path):
    model = model_file(tmp_path, lambda g: g.log(g.sin(g.exp(g.add(g.tanh(g.input(1, 8)), 20)))))
    with pytest.warns(UserWarning, match=r"on generated inputs the model reaches .*e\+0\d at node 'Exp_2' \(Exp\)"):
        litesmith.convert(model, target="gpu", verify=False)


@pytest.mark.parametrize(
    ("make", "second", "place"),
    [
        (lambda g: g.square(g.mul(g.input(1, 4, 8), 1000)), None, "square"),  # No factor can be left on an output.
        (added_mask, KEEP * 0.5, "mul"),  # It is no mask.
        (lambda g: [y := g.add(g.input(1, 4, 8), g.mul(g.input(1, 4, 8), -1e9)), g.softmax(y)], KEEP, "mul"),
    ],
)
def test_what_cannot_be_rescaled_exactly_stays(make, second, place):
    with pytest.warns(UserWarning, match=f"on the samples the model reaches .* at {place}"):
        before, after, _ = fitted(make, second)
    assert op_names(after) == op_names(before)


def test_an_overflow_that_a_sigmoid_absorbs_is_no_fault():
    with warnings.catch_warnings(action="error"):
        before, after, _ = fitted(lambda g: g.sigmoid(g.exp(g.mul(g.input(1, 4, 8), 20))))
    assert op_names(after) == op_names(before)
