"""Each tf op that has a lowering to StableHLO: the text runs in XLA, and gives what TensorFlow gives."""

import re

import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.driver.options import Options
from litesmith.driver.stages import to_stablehlo
from litesmith.importers import load
from litesmith.ir import op_class, run_passes
from litesmith.ir.text import print_module
from litesmith.passes.to_hlo.builder import RULES
from litesmith.passes.to_hlo.lowering import lower_to_stablehlo  # noqa: F401 - it loads the rules
from litesmith.runtime.interpreter import Interpreter
from support.op_samples import SAMPLES
from support.oracle import assert_matches, expected, write_graph
from support.small_models import EXAMPLE

pytestmark = pytest.mark.slow
pytest.importorskip("tensorflow")
jax = pytest.importorskip("jax")

# The last sample of an op is usually its least plain one.
BY_OP = {sample.op: sample for sample in SAMPLES if RULES.for_root(op_class(f"tf.{sample.op}"))}
NEEDS_STATIC_SIZES = re.compile(r"Cum.*|Resize.*|.*BackpropInput.*|.*FFT.*|XlaDynamicUpdateSlice")


def run_in_xla(text, arrays):
    device = jax.devices("cpu")[0]
    with jax.enable_x64():
        program = device.client.compile_and_load(text, [device])
        return list(map(np.asarray, program.execute([jax.device_put(array, device) for array in arrays])))


def lowered(sample, dynamic, folder):
    graph = write_graph(sample, dynamic, folder / "graph.pb")
    run_passes(module := graph.load(), to_stablehlo(Options()))
    return module, [graph.inputs[name] for name in module.entries[0].input_names]


@pytest.mark.parametrize("sample", BY_OP.values(), ids=BY_OP)
def test_op(sample, tmp_path):
    module, inputs = lowered(sample, "none", tmp_path)
    is_static = all(value.type.is_static for op in module.walk() for value in op.results)  # As XLA needs it.
    results = [
        run_in_xla(print_module(module), inputs) if is_static else Interpreter(module).call(module.entries[0], inputs)
    ]
    if sample.dynamic != "none" and not NEEDS_STATIC_SIZES.fullmatch(sample.op):
        module, inputs = lowered(sample, sample.dynamic, tmp_path)
        results.append(Interpreter(module).call(module.entries[0], inputs))
    for outputs in results:
        for got, want in zip(outputs, expected(sample), strict=True):
            assert_matches(got, want, max(sample.tolerance, 1e-5))


def test_a_converted_model(tmp_path):
    flags = ["-o", str(tmp_path / "model.mlir"), "--op-set", "stablehlo", "--input", "image=2,24,24,1"]
    assert main(["convert", str(EXAMPLE), *flags]) == 0
    image = np.random.default_rng(0).random((2, 24, 24, 1), np.float32)
    (got,) = run_in_xla((tmp_path / "model.mlir").read_text("utf-8"), [image])
    source = load(EXAMPLE)
    assert_matches(got, Interpreter(source).call(source.entries[0], [image])[0], 1e-5)
