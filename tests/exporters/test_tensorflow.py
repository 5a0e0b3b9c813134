"""What the GraphDef and SavedModel exporters write is read back by us, and run by TensorFlow."""

import io

import numpy as np
import pytest

from litesmith.dialects import tf as tf_ops
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tensorflow import write_graphdef, write_saved_model
from litesmith.importers import Selection, load
from litesmith.ir.text import parse
from litesmith.runtime.interpreter import Interpreter
from support.serving_models import Net, conv_net, samples_for

X = np.array([1, -2, 4], np.float32)
T, B, I = "tensor<3xf32>", "tensor<i1>", "tensor<i32>"  # noqa: E741
HANDLE = f"tensor<!tf_type.resource<{T}>>"


def signature(key, body, outputs=("y",)):
    results = ", ".join(f'{T} {{tf_saved_model.index_path = ["{name}"]}}' for name in outputs)
    return f"""func.func @{key}(%x: {T} {{tf_saved_model.index_path = ["x"]}}) -> ({results})
        attributes {{tf_saved_model.exported_names = ["{key}"]}} {{ {body} }}\n"""


# Adds x three times, and then negates the sum if it is large: both regions capture values.
REGIONS = (
    signature(
        "serving_default",
        f"""%zero = "tf.Const"() {{value = dense<0> : {I}}} : () -> {I}
    %one = "tf.Const"() {{value = dense<1> : {I}}} : () -> {I}
    %three = "tf.Const"() {{value = dense<3> : {I}}} : () -> {I}
    %loop:2 = "tf.WhileRegion"(%zero, %x) ({{
      ^bb0(%i: {I}, %sum: {T}):
        %more = "tf.Less"(%i, %three) : ({I}, {I}) -> {B}
        "tf.Yield"(%more) : ({B}) -> ()
      }}, {{
      ^bb0(%i: {I}, %sum: {T}):
        %next = "tf.AddV2"(%i, %one) : ({I}, {I}) -> {I}
        %new = "tf.AddV2"(%sum, %x) : ({T}, {T}) -> {T}
        "tf.Yield"(%next, %new) : ({I}, {T}) -> ()
      }}) : ({I}, {T}) -> ({I}, {T})
    %large = "tf.Equal"(%loop#0, %three) : ({I}, {I}) -> {B}
    %y = "tf.IfRegion"(%large) ({{
        %negative = func.call @negate(%loop#1) : ({T}) -> {T}
        "tf.Yield"(%negative) : ({T}) -> ()
      }}, {{ "tf.Yield"(%x) : ({T}) -> () }}) : ({B}) -> {T}
    return %y : {T}""",
    )
    + f'func.func private @negate(%x: {T}) -> {T} {{ %y = "tf.Neg"(%x) : ({T}) -> {T}\n return %y : {T} }}'
)

VARIABLE = f'%v = "tf.VarHandleOp"() {{shared_name = "v", initial_value = dense<10.0> : {T}}} : () -> {HANDLE}'
READ = f'{VARIABLE}\n %y = "tf.ReadVariableOp"(%v) : ({HANDLE}) -> {T}'
# No result depends on the write.
STATE = signature("swap", f'{READ}\n "tf.AssignVariableOp"(%v, %x) : ({HANDLE}, {T}) -> ()\n return %y : {T}')
STATE += signature("peek", f"{READ}\n return %y : {T}")

EXECUTOR = signature(
    "serving_default",
    f"""%result = tf_executor.graph {{
      %p, %c0 = tf_executor.island wraps "tf.Const"() {{value = dense<true> : {B}}} : () -> {B}
      %no, %yes, %c1 = tf_executor.Switch %x, %p : {T}
      %a, %c2 = tf_executor.island(%c0) wraps "tf.Neg"(%yes) : ({T}) -> {T}
      %y, %index, %c3 = tf_executor.Merge %no, %a : {T}
      tf_executor.fetch %y : {T}
    }}
    return %result : {T}""",
)


def graphdef_bytes(module):
    write_graphdef(module, file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(params=["litesmith", pytest.param("tensorflow", marks=pytest.mark.slow)])
def runner(request):
    """Opens a written model, as a function of a signature's key and `x`."""

    def in_litesmith(path):
        interpreter = Interpreter(load(path))
        return lambda key, x: interpreter.run({"x": x}, key)["y"]

    def in_tensorflow(path):
        tf = pytest.importorskip("tensorflow")
        if path.is_dir():
            model = tf.saved_model.load(str(path))
            return lambda key, x: model.signatures[key](x=tf.constant(x))["y"].numpy()
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        return lambda key, x: tf.compat.v1.Session(graph=graph).run("y:0", {"x:0": x})

    return in_litesmith if request.param == "litesmith" else in_tensorflow


@pytest.mark.parametrize("is_folder", [False, True])
def test_regions_and_calls_become_functions(runner, tmp_path, is_folder):
    module, file = parse(REGIONS, "test"), tmp_path / "model.pb"
    write_saved_model(module, tmp_path) if is_folder else file.write_bytes(graphdef_bytes(module))
    np.testing.assert_array_equal(runner(tmp_path if is_folder else file)("serving_default", X), -4 * X)


def test_the_executor_form_is_written_as_it_is(runner, tmp_path):
    (tmp_path / "model.pb").write_bytes(graphdef_bytes(parse(EXECUTOR, "test")))
    np.testing.assert_array_equal(runner(tmp_path / "model.pb")("serving_default", X), -X)


def test_signatures_share_their_variables(runner, tmp_path):
    write_saved_model(parse(STATE, "test"), tmp_path)
    run = runner(tmp_path)
    got = [run(key, x).tolist() for key, x in (("swap", X), ("peek", X), ("swap", 2 * X), ("peek", X))]
    assert got == [[10] * 3, X.tolist(), X.tolist(), (2 * X).tolist()]


def test_large_weights_go_to_the_checkpoint(runner, tmp_path, monkeypatch):
    monkeypatch.setattr("litesmith.exporters.tensorflow.saved_model.LARGEST_INLINE_BYTES", 1000)
    module = conv_net()
    write_saved_model(module, tmp_path)
    assert (tmp_path / "saved_model.pb").stat().st_size < 8000
    (sample,) = samples_for(module, 1, 0, batch=2)
    want = Interpreter(module).run(sample)["y"]
    np.testing.assert_allclose(runner(tmp_path)("serving_default", sample["x"]), want, atol=1e-5)


def test_a_grouped_convolution_with_a_bias_runs(runner, tmp_path):
    net = Net((1, 5, 5, 4))
    module = net.finish(net.conv(net.x, 3, 8, tf_ops.Relu, groups=2))
    write_saved_model(module, tmp_path)
    (sample,) = samples_for(module, 1, 0)
    want = Interpreter(module).run(sample)["y"]
    np.testing.assert_allclose(runner(tmp_path)("serving_default", sample["x"]), want, atol=1e-5)


def test_the_same_module_gives_the_same_bytes():
    assert graphdef_bytes(conv_net()) == graphdef_bytes(conv_net())


def test_a_later_result_of_a_node_keeps_its_name(tmp_path):
    body = f'%y = "tf.Neg"(%x) : ({T}) -> {T}\n return %y, %x : {T}, {T}'
    (tmp_path / "model.pb").write_bytes(graphdef_bytes(parse(signature("f", body, ("pair:1", "x")), "test")))
    outputs = Interpreter(load(tmp_path / "model.pb", Selection(outputs=["pair:1", "x"]))).run({"x": X})
    assert {name: array.tolist() for name, array in outputs.items()} == {"pair:1": (-X).tolist(), "x": X.tolist()}


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        (STATE, UsageError, "holds one signature"),
        (signature("f", f"{READ}\n return %y : {T}"), ConversionError, "variables or tables"),
        (
            signature("f", f'%y = "tfl.neg"(%x) : ({T}) -> {T}\n return %y : {T}'),
            ConversionError,
            "'tfl.neg' cannot be",
        ),
        (signature("f", f"return %x : {T}", ("a b",)), ConversionError, "can be called 'a b'"),
    ],
)
def test_what_a_graphdef_cannot_hold_is_refused(text, error, message):
    with pytest.raises(error, match=message):
        graphdef_bytes(parse(text, "test"))
