import itertools
import json

import numpy as np
import pytest

import litesmith
from litesmith.cli.main import main
from litesmith.exporters.tflite import tflite_bytes
from litesmith.importers import load
from litesmith.ir.cloning import clone
from litesmith.ir.text import parse
from litesmith.passes.legalize.blockers import runtime_verify
from litesmith.passes.schedule.order import order_for_memory
from litesmith.targets.arena import arena_bytes, planned_bytes
from support.paths import SHARED
from support.rules import assert_keeps_numbers, build, op_names
from support.runtimes import micro_arenas

MODELS = SHARED / "models"


def head(module):
    body = module.entries[0].body
    return planned_bytes(body, body.ops()[:-1])


def test_a_chain_needs_its_largest_neighbours():
    assert head(build(lambda g: g.dense(g.dense(g.dense(g.input(1, 100), 400), 200), 4))) == (400 + 200) * 4


def branches(g, widths):
    """Each branch grows and shrinks again. As they are built, all are wide at once."""
    x = g.input(1, 4)
    wide = [g.dense(x, width) for width in widths]
    return g.concat([g.dense(each, 4) for each in wide], 1)


def test_ops_are_ordered_as_well_as_by_trying_every_order():
    module = build(branches, [100, 400, 240])
    body = module.entries[0].body
    ops = [op for op in body.ops()[:-1] if op.result.constant is None]
    valid = (
        order
        for order in itertools.permutations(ops)
        if all(order.index(user) > at for at, op in enumerate(order) for user in op.result.users if user in ops)
    )
    least = min(planned_bytes(body, order) for order in valid)
    assert head(module) > 740 * 4
    assert_keeps_numbers(module, order_for_memory)
    assert head(module) == least < 420 * 4


def test_an_order_that_is_as_good_stays():
    module = build(lambda g: [g.relu(x := g.input(8)), g.neg(x), g.tanh(x)])
    order_for_memory(module)
    assert op_names(module) == ["relu", "neg", "tanh"]


def test_a_read_never_moves_past_a_write():
    handle, big = "tensor<!tf_type.resource<tensor<999xf32>>>", "tensor<999xf32>"
    module = parse(
        f"""func.func @main(%x: {big}) -> {big} {{
          %v = "tfl.var_handle"() {{shared_name = "v"}} : () -> {handle}
          %old = "tfl.read_variable"(%v) : ({handle}) -> {big}
          %new = "tfl.neg"(%x) : ({big}) -> {big}
          "tfl.assign_variable"(%v, %new) : ({handle}, {big}) -> ()
          return %old : {big}
        }}""",
        "test",
    )
    order_for_memory(module)
    names = op_names(module)
    assert names.index("read_variable") < names.index("assign_variable")


def assert_close_to_micro(modules):
    pytest.importorskip("tflite_micro")
    reported = micro_arenas(map(tflite_bytes, modules))
    assert list(map(arena_bytes, modules)) == pytest.approx(reported, rel=0.1)


@pytest.mark.slow
def test_the_estimate_for_small_graphs():
    def residual(g):
        x = g.conv(g.input(1, 8, 8, 3), outputs=16)
        return g.softmax(g.mean(g.add(x, g.depthwise(g.tanh(x))), [1, 2]))

    assert_close_to_micro([build(residual), build(branches, [100, 400, 240]), build(lambda g: g.relu(g.input(1)))])


@pytest.mark.slow
@pytest.mark.parametrize("quantize", [None, "int8"])
def test_the_printed_figure_for_loops_state_and_attention(tmp_path, quantize):
    """A loop's subgraphs have their own copies of what they read, and BATCH_MATMUL keeps a transposed operand."""
    pytest.importorskip("tflite_micro")
    keras = pytest.importorskip("keras")
    x = keras.Input((40, 16), batch_size=1, name="x")
    layers = keras.layers
    outputs = layers.GRU(24)(x), layers.LSTM(8, stateful=True)(x), layers.MultiHeadAttention(2, 32)(x, x)
    samples = (
        {"calibration": [{"x": each} for each in np.random.default_rng(0).random((4, *x.shape), "f4")]}
        if quantize
        else {}
    )
    results = []
    for output in outputs:
        keras.Model(x, output).save(tmp_path / "model.keras")
        results.append(
            litesmith.convert(tmp_path / "model.keras", target="micro", quantize=quantize, verify=False, **samples)
        )
    printed = [result.report.footprint["arena"] for result in results]
    assert printed == pytest.approx(micro_arenas(map(bytes, results)), rel=0.05)


def test_micro_refuses_several_signatures():
    module = build(lambda g: g.relu(g.input(1)))
    module.body.insert(second := clone(module.entries[0]))
    second.attrs["sym_name"] = "second"
    for function in module.functions:
        function.export_as(function.sym_name, ["x"], ["y"])
    runtime_verify(module)
    with pytest.raises(litesmith.ConversionError, match="--signature"):
        runtime_verify(module, target="micro")


@pytest.mark.slow
@pytest.mark.skipif(not MODELS.is_dir(), reason="needs the shared models")
def test_the_estimate_for_mlperf_tiny(tmp_path):
    outputs = []
    for case in sorted(MODELS.glob("mlperf_*/case.json")):
        outputs.append(tmp_path / f"{case.parent.name}.tflite")
        model = case.parent / json.loads(case.read_text())["model"]
        assert main(["convert", str(model), "-o", str(outputs[-1]), "--target", "micro", "--no-verify"]) == 0
    assert len(outputs) == 4
    assert_close_to_micro(list(map(load, outputs)))
