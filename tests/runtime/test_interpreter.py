import weakref

import numpy as np
import pytest

from litesmith.errors import UsageError
from litesmith.ir import Dense, dtypes
from litesmith.ir.text import parse
from litesmith.runtime.interpreter import ExecutionError, Interpreter
from support.small_models import tf_module

COUNTER = """
func.func @main(%step: tensor<f32>) -> tensor<f32> {
  %v = "tf.VarHandleOp"() {shared_name = "total", initial_value = dense<10.0> : tensor<f32>}
      : () -> tensor<!tf_type.resource<tensor<f32>>>
  "tf.AssignAddVariableOp"(%v, %step) : (tensor<!tf_type.resource<tensor<f32>>>, tensor<f32>) -> ()
  %0 = "tf.ReadVariableOp"(%v) : (tensor<!tf_type.resource<tensor<f32>>>) -> tensor<f32>
  return %0 : tensor<f32>
}"""
DOUBLING = """
func.func @main(%x: tensor<f32>, %limit: tensor<f32>) -> tensor<f32> {
  %0 = "tf.WhileRegion"(%x) ({
    ^bb0(%a: tensor<f32>):
      %c = "tf.Less"(%a, %limit) : (tensor<f32>, tensor<f32>) -> tensor<i1>
      "tf.Yield"(%c) : (tensor<i1>) -> ()
  }, {
    ^bb0(%a: tensor<f32>):
      %b = "tf.AddV2"(%a, %a) : (tensor<f32>, tensor<f32>) -> tensor<f32>
      "tf.Yield"(%b) : (tensor<f32>) -> ()
  }) {is_stateless = true} : (tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}"""
QUANTIZED = """
!a = tensor<3x!quant.uniform<i8:f32, 0.5:-1>>
!b = tensor<3x!quant.uniform<i8:f32, 0.25:10>>
func.func @main(%x: !a) -> !b {
  %0 = "tfl.add"(%x, %x) {fused_activation_function = "NONE"} : (!a, !a) -> !b
  return %0 : !b
}"""


def test_state_lasts_from_call_to_call_but_not_into_another_interpreter():
    module = parse(COUNTER, "counter.mlir")
    interpreter = Interpreter(module)
    assert [interpreter.run({"input_0": step})["output_0"] for step in (1, 2)] == [11, 13]
    assert Interpreter(module).run({"input_0": 1})["output_0"] == 11


def test_a_loop_sees_captured_values_on_every_turn():
    assert Interpreter(parse(DOUBLING, "loop.mlir")).run({"input_0": 3, "input_1": 100})["output_0"] == 192


def test_an_endless_loop_is_stopped():
    with pytest.raises(ExecutionError, match="had not ended after 50 steps"):
        Interpreter(parse(DOUBLING, "loop.mlir"), most_steps=50).run({"input_0": 0, "input_1": 1})


def test_quantized_ops_compute_on_the_reals_that_their_integers_stand_for():
    # The inputs are 0, 1 and 50; their doubles are stored as 10, 18 and (clipped) 127.
    result = Interpreter(parse(QUANTIZED, "q.mlir")).run({"input_0": np.int8([-1, 1, 99])})["output_0"]
    assert result.dtype == np.int8
    assert result.tolist() == [10, 18, 127]


def test_float64_mode_keeps_what_float32_rounds_away():
    module = tf_module(lambda g: g.sub(g.add(g.input(1), 1e8), 1e8))
    assert Interpreter(module).run({"input_0": [1.0]})["output_0"] == 0
    assert Interpreter(module, float64=True).run({"input_0": [1.0]})["output_0"] == 1


def test_values_are_freed_after_their_last_use():
    module = tf_module(lambda g: g.exp(g.sin(g.cos(g.neg(g.input(4))))))
    references, alive = [], []

    def watch(value, array):
        references.append(weakref.ref(array))
        alive.append(sum(reference() is not None for reference in references[1:]))

    Interpreter(module).run({"input_0": np.ones(4)}, watch=watch)
    assert max(alive) == 2


def test_lazy_weights_are_read_on_use_and_let_go():
    read = []

    def weights():
        assert all(reference() is None for reference in read), "an earlier weight is still in memory"
        array = np.ones(5000, np.float32)
        read.append(weakref.ref(array))
        return array

    def make(g):
        first, second = (g.constant(Dense.deferred(dtypes.F32, (5000,), weights)) for _ in range(2))
        return g.add(g.add(g.input(5000), first), second)

    assert (Interpreter(tf_module(make)).run({"input_0": np.zeros(5000)})["output_0"] == 2).all()
    assert len(read) == 2


def test_a_watcher_can_replace_a_tensor():
    module = tf_module(lambda g: g.neg(g.square(g.input(1))))
    replaced = Interpreter(module).run({"input_0": [3]}, watch=lambda v, x: x + 1 if v.name == "Square_0" else None)
    assert replaced["output_0"] == -10


def test_a_failure_names_the_node():
    module = tf_module(lambda g: g.gather(g.weights(4), g.input(1, dtype=dtypes.I32)))
    with pytest.raises(ExecutionError, match=r"(?s)GatherV2 cannot run.*at node 'GatherV2_0'"):
        Interpreter(module).run({"input_0": [4]})


def test_an_unknown_signature_lists_the_known_ones():
    with pytest.raises(UsageError, match=r"(?s)no signature 'other'.*serving_default"):
        Interpreter(parse(COUNTER, "counter.mlir")).run({"input_0": 1}, "other")
