"""The tf ops that exist for XLA: its scatter and its queues."""

import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.dialects import stablehlo as hlo
from litesmith.importers import load
from litesmith.ir.text import parse, print_module
from litesmith.passes.lower import REFUSAL
from litesmith.passes.to_hlo.lowering import lower_to_stablehlo
from litesmith.runtime.interpreter import Interpreter
from support.converting import converted, run_in_litert
from support.rules import assert_keeps_numbers

S, T = "tensor<f32>", "tensor<4x2xf32>"
X, ROWS, UPDATES = np.arange(8, dtype="f4").reshape(4, 2), np.array([[2], [9], [0]], "i4"), np.full((3, 2), 3, "f4")


def scatter(combination):
    """Each index names a row."""
    return parse(
        rf"""func.func @main(%x: {T}, %rows: tensor<3x1xi32>, %updates: tensor<3x2xf32>) -> {T} {{
          %0 = "tf.XlaScatter"(%x, %rows, %updates) {{dimension_numbers = "\0A\01\01\12\01\00\1A\01\00 \01",
            update_computation = @combine}} : ({T}, tensor<3x1xi32>, tensor<3x2xf32>) -> {T}
          return %0 : {T}
        }}
        func.func private @combine(%old: {S}, %new: {S}) -> {S} {{
          %0 = {combination} : ({", ".join([S] * combination.count("%"))}) -> {S}
          %1 = "tf.Identity"(%0) : ({S}) -> {S}
          return %1 : {S}
        }}""",
        "scatter.mlir",
    )


def refusals(module):
    lower_to_stablehlo(module, explain=True)
    return {op.attrs.get(REFUSAL) for op in module.function("main").walk() if op.dialect == "tf"} - {None}


@pytest.mark.parametrize(
    ("combination", "combine"),
    [
        ('"tf.Identity"(%new)', lambda old: 3),
        ('"tf.AddV2"(%new, %old)', lambda old: old + 3),
        ('"tf.Sub"(%old, %new)', lambda old: old - 3),
        ('"tf.Mul"(%old, %new)', lambda old: old * 3),
        ('"tf.Minimum"(%old, %new)', lambda old: np.minimum(old, 3)),
    ],
)
def test_scatter(combination, combine):
    want, module = X.copy(), scatter(combination)
    want[[0, 2]] = combine(X[[0, 2]])  # Row 9 lies outside, and is dropped.
    np.testing.assert_array_equal(Interpreter(module).call(module.function("main"), [X, ROWS, UPDATES])[0], want)
    assert_keeps_numbers(module, lower_to_stablehlo)
    assert isinstance(module.function("main").body.results[0].producer, hlo.Scatter)
    np.testing.assert_array_equal(run_in_litert(converted(scatter(combination)), X, ROWS, UPDATES)[0], want)


def test_a_scatter_by_another_function_stays():
    reason = "its function does not choose, add, subtract, multiply or take the extreme of its two arguments"
    assert refusals(scatter('"tf.Atan2"(%old, %new)')) == {reason}


def test_a_scatter_survives_a_graphdef(tmp_path):
    """The first file gets its function from the module, and the second from the region that the importer made."""
    (tmp_path / "0.mlir").write_text(print_module(scatter('"tf.Sub"(%old, %new)')), "utf-8")
    assert main(["opt", str(tmp_path / "0.mlir"), "-o", str(tmp_path / "1.pb")]) == 0
    assert main(["convert", str(tmp_path / "1.pb"), "-o", str(tmp_path / "2.pb"), "--no-verify"]) == 0
    again, want = load(tmp_path / "2.pb"), X.copy()
    want[[0, 2]] -= 3
    np.testing.assert_array_equal(Interpreter(again).call(again.entries[0], [X, ROWS, UPDATES])[0], want)


def echo(type=T, then=""):
    return parse(
        f"""func.func @main(%c: tensor<i1>) -> {type} {{
          %0 = "tf.InfeedDequeueTuple"() : () -> {type}
          "tf.OutfeedEnqueueTuple"(%0) : ({type}) -> ()
          %1 = "tf.InfeedDequeueTuple"() : () -> {type}
          {then}
          return %1 : {type}
        }}""",
        "echo.mlir",
    )


def test_feeds_keep_their_order():
    module = echo()
    assert not refusals(module)
    token, first, out, second, ending = module.function("main").body.ops()
    assert list(map(type, (token, first, out, second))) == [hlo.CreateToken, hlo.Infeed, hlo.Outfeed, hlo.Infeed]
    assert (first.operands, out.operands, second.operands) == (token.results, first.results, out.results)
    assert ending.operands == second.results[:1]


def test_feeds_that_stay():
    assert refusals(echo("tensor<?xf32>")) == {"a queue needs static shapes"}
    branch = f""""tf.IfRegion"(%c) ({{
      "tf.OutfeedEnqueueTuple"(%1) : ({T}) -> ()
      "tf.Yield"() : () -> ()
    }}, {{ "tf.Yield"() : () -> () }}) {{is_stateless = false}} : (tensor<i1>) -> ()"""
    assert refusals(echo(then=branch)) == {"the model also uses the queues in another branch, loop or function"}


@pytest.mark.slow
def test_a_saved_model_with_feeds_is_valid_stablehlo(tmp_path):
    tf = pytest.importorskip("tensorflow")
    mlir = pytest.importorskip("jax.interpreters.mlir")

    @tf.function(input_signature=[tf.TensorSpec([2])], autograph=False)
    def serve(x):
        (fed,) = tf.raw_ops.InfeedDequeueTuple(dtypes=[tf.float32], shapes=[[2]])
        tf.raw_ops.OutfeedEnqueueTuple(inputs=[fed * x])
        return fed + x

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), signatures=serve)
    assert main(["convert", str(tmp_path / "model"), "-o", str(tmp_path / "out.mlir"), "--op-set", "stablehlo"]) == 0
    text = (tmp_path / "out.mlir").read_text("utf-8")
    assert text.index("stablehlo.infeed") < text.index("stablehlo.outfeed")
    with mlir.make_ir_context():
        assert mlir.ir.Module.parse(text).operation.verify()


@pytest.mark.slow
def test_a_saved_model_with_a_scatter(tmp_path):
    tf = pytest.importorskip("tensorflow")
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    add = tf.function(lambda old, new: old + new, autograph=False).get_concrete_function(*[tf.TensorSpec([])] * 2)

    @tf.function(input_signature=[tf.TensorSpec([4, 2])], autograph=False)
    def serve(x):
        return gen_xla_ops.xla_scatter(x, ROWS, UPDATES, add, b"\n\x01\x01\x12\x01\x00\x1a\x01\x00 \x01", False)

    tf.saved_model.save(tf.Module(), str(tmp_path / "model"), signatures=serve)
    assert main(["convert", str(tmp_path / "model"), "-o", str(tmp_path / "out.tflite")]) == 0
    want = tf.function(serve.python_function, jit_compile=True, autograph=False)(X)
    np.testing.assert_array_equal(run_in_litert(load(tmp_path / "out.tflite"), X)[0], want)
