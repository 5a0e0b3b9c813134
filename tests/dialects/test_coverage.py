"""No op goes without a sample, and the manual's table of ops is current."""

import importlib
import pkgutil
import re
import subprocess
import sys

import pytest

from litesmith.ir import Declared, Effect, registry
from support.op_samples import SAMPLES
from support.paths import ROOT

TESTED_ELSEWHERE = re.compile(
    # With their passes, because they take handles, are quantized, or are TensorFlow's internals.
    r"Tensor(List|Array).*|EmptyTensorList|Resource.*|Var[A-Z].*|Variable.*|.*VariableOp|.*Table.*|DisableCopyOnRead"
    r"|.*Region|ToBool|.*BlockCell|BlockLSTM.*|Cudnn.*|_Fused.*|DataFormat.*|StatelessRandomGetAlg"
    r"|FakeQuant.*|QuantizeAndDequantize.*|Uniform.*|Xla.*|CustomAggregator|DumpTensor|Const"
    # By tests of their own in this folder.
    r"|AsString|StringToHashBucket.*|BatchNormWithGlobalNormalization|Dequantize|TFLite_Detection_PostProcess"
)


def test_every_tf_op_that_computes_on_numbers_has_a_sample():
    pure = {
        op.name.removeprefix("tf.")
        for op in registry.defined_ops("tf")
        if op.own_effect is Effect.NONE and not issubclass(op, Declared)
    }
    missing = {name for name in pure - {sample.op for sample in SAMPLES} if not TESTED_ELSEWHERE.fullmatch(name)}
    assert not missing, "add a call of each to tests/support/op_samples"


def test_the_manual_is_current():
    script = ROOT / "tools" / "write_ops_page.py"
    written = subprocess.run([sys.executable, script], capture_output=True, check=True, encoding="utf-8").stdout
    assert (ROOT / "docs" / "ops.md").read_text("utf-8") == written, "run: python tools/write_ops_page.py > docs/ops.md"


@pytest.mark.parametrize("dialect", ["common", "tf", "tfl", "stablehlo"])
def test_no_module_of_a_dialect_is_hidden(dialect):
    """A dialect gathers its ops by star imports, which also bring along the modules that those import."""
    package = importlib.import_module(f"litesmith.dialects.{dialect}")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        bound = getattr(package, module.name.rpartition(".")[2], None)
        assert bound is None or bound is sys.modules.get(module.name), module.name
