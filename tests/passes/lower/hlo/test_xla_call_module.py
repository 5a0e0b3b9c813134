"""The functions of an XlaCallModule go into its bytecode and come out again."""

import numpy as np
import pytest

from litesmith.dialects.tf.xla import XlaCallModule
from litesmith.ir.text import parse
from litesmith.passes.lower.hlo.lowering import serialize_xla_calls
from litesmith.passes.upstream.flags import deserialize_xla_calls
from litesmith.runtime.interpreter import Interpreter

pytestmark = pytest.mark.slow

TEXT = """
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = "tf.XlaCallModule"(%x) {Sout = [#tf_type.shape<2>], _entry_function = @entry, module = "", platforms = ["CPU"],
                               version = 9 : i64} : (tensor<2xf32>) -> tensor<2xf32>
  %1 = func.call @square(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
func.func private @entry(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = func.call @square(%x) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = stablehlo.add %0, %x : tensor<2xf32>
  return %1 : tensor<2xf32>
}
func.func private @square(%x: tensor<2xf32>) -> tensor<2xf32> {
  %0 = stablehlo.multiply %x, %x : tensor<2xf32>
  return %0 : tensor<2xf32>
}
"""
X = np.float32([2, -3])


@pytest.fixture
def serialized():
    pytest.importorskip("jaxlib")
    module = parse(TEXT, "call.mlir")
    serialize_xla_calls(module)
    return module, next(op for op in module.walk() if isinstance(op, XlaCallModule))


def test_round_trip(serialized):
    module, call = serialized
    assert [function.sym_name for function in module.functions] == ["main", "square"]
    deserialize_xla_calls(module)
    assert [function.sym_name for function in module.functions] == ["main", "square", "main_0", "square_1"]
    assert (call.callee, call.bytecode) == ("main_0", "")
    assert Interpreter(module).call(module.entries[0], [X])[0].tolist() == [36, 36]


def test_tensorflow_runs_the_bytecode(serialized):
    xla = pytest.importorskip("tensorflow.compiler.tf2xla.python.xla")
    (y,) = xla.call_module(
        [X], version=9, module=serialized[1].bytecode, Tout=[np.float32], Sout=[[2]], platforms=["CPU"]
    )
    assert y.numpy().tolist() == [6, 6]
