"""`litesmith opt` as its users call it."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest

from litesmith.cli.main import main
from litesmith.dialects import tf
from litesmith.driver import pass_table
from litesmith.importers import load
from litesmith.ir import Module, Pass
from litesmith.runtime.interpreter import Interpreter
from support.mlir_files import Failure, run_file
from support.small_models import EXAMPLE

T = "tensor<2xf32>"
PROGRAM = f"""func.func @main(%x: {T}) -> {T} {{
  %0 = "tf.Identity"(%x) : ({T}) -> {T}
  %1 = "tf.Exp"(%0) : ({T}) -> {T}
  %2 = "tf.Exp"(%x) : ({T}) -> {T}
  %3 = "tf.AddV2"(%1, %2) : ({T}, {T}) -> {T}
  return %3 : {T}
}}
"""

# Each flag that the passes are known by upstream, from import to quantization.
UPSTREAM_FLAGS = [
    "tf-executor-graph-pruning",
    "tf-executor-island-coarsening",
    "tf-executor-to-functional-conversion",
    "tf-functional-to-executor-conversion",
    "tf-executor-break-up-islands",
    "tf-functional-control-flow-to-regions",
    "tf-region-control-flow-to-functional",
    "tf-saved-model-optimize-global-tensors",
    "tf-saved-model-freeze-global-tensors",
    "tf-standard-pipeline",
    "tf-shape-inference=max-iterations=3",
    "tfl-runtime-verify",
    "tf-layout-assignment=force-data-format=NCHW",
    "tf-move-transposes=direction=end,fold-transpose-in-ops=false",
    "tf-layout-optimization=force-data-format=NHWC,skip-fold-transpose-in-ops",
    "tf-tpu-space-to-depth-pass",
    "tfl-identify-dilated-conv",
    "tf-fused-kernel-matcher",
    "tf-optimize",
    "tf-gpu-op-fusion",
    "test-tf-lower-tf",
    "tf-einsum",
    "tf-unroll-batch-matmul",
    "tf-device-decompose-resource-ops",
    "tfl-prepare-tf=unfold_batchmatmul,allow-bf16-and-f16-type-legalization,use-fake-quant-num-bits",
    "tfl-legalize-tf=run-tfl-runtime-verification=false,preserve-assert-op",
    "tfl-legalize-tf-while",
    "tfl-lower-static-tensor-list",
    "tfl-legalize-variables-tf",
    "tf-legalize-hlo",
    "prepare-hlo",
    "tfl-legalize-hlo",
    "tfl-optimize=enable-canonicalization,disable-fuse-mul-and-fc,enable-strict-qdq-mode",
    "tfl-push-transpose-through-ewise",
    "tfl-optimize-batch-matmul",
    "tfl-optimize-broadcast-like",
    "tfl-prepare-quantize=quantize-signed,post-training-quantize,disable-per-channel,activation-number-of-bits=8,legacy-float-scale",
    "tfl-quantize=numeric-verify,ops-blocklist=tfl.add,locs-blocklist=a",
    "tfl-post-quantize=emit-quant-adaptor-ops",
    "tfl-prepare-quantize-dynamic-range=min-elements-for-weights=16,enable-float16-quantization",
    "tfl-default-quant=default-min=-2.0,default-max=2,is-signed",
    "tfl-modify-io-nodes",
    "canonicalize",
    "cse",
    "inline",
    "symbol-dce",
]


@pytest.fixture
def opt(tmp_path, capsys):
    def run(*words, text=PROGRAM):
        (tmp_path / "in.mlir").write_text(text)
        status = main(["opt", str(tmp_path / "in.mlir"), *map(str, words)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def wrong_pass(monkeypatch):
    def swap_operands(module: Module) -> None:
        for op in module.walk():
            if isinstance(op, tf.AddV2):
                op.set_operand(0, module.functions[0].arguments[0])

    monkeypatch.setattr(pass_table, "wrong", Pass("wrong", swap_operands), raising=False)
    monkeypatch.setitem(pass_table.MODULE_OF_FLAG, "wrong", pass_table.__name__)


@pytest.mark.parametrize(
    ("words", "exponentials"),
    [
        (["-canonicalize", "--cse"], 1),
        (["--cse", "-canonicalize"], 2),
        (["--pass-pipeline=builtin.module(func.func(canonicalize, cse),tf-shape-inference{max-iterations=2})"], 1),
        (["-canonicalize", "-pass-pipeline", "cse"], 1),
    ],
)
def test_passes_run_in_the_order_given(opt, words, exponentials):
    status, out, err = opt(*words)
    assert (status, out.count("tf.Exp"), err) == (0, exponentials, "")


@pytest.mark.parametrize("flag", UPSTREAM_FLAGS)
def test_each_upstream_flag_and_its_options_exist(opt, flag):
    assert opt("-" + flag.replace(",", " "), text="module {}")[::2] == (0, "")


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("-canonicalise", "did you mean -canonicalize?"),
        ("-cse=fast", "-cse has no option 'fast'"),
        ("-tf-shape-inference=max-iterations=many", "give a whole number"),
        ("-tfl-optimize=enable-canonicalization=perhaps", "give true or false"),
        ("--pass-pipeline=func.func(cse", "lacks a ')'"),
        ("--print-ir-after=nothing", "there is no pass"),
        ("--tolerance=nan", "has to be a number"),
    ],
)
def test_a_wrong_flag_is_a_usage_error(opt, word, message):
    status, out, err = opt(word)
    assert (status, out) == (2, "") and message in err


def test_standard_input(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PROGRAM.encode())))
    assert main(["opt", "-", "-canonicalize"]) == 0
    assert "tf.AddV2" in capsys.readouterr().out


def test_the_result_as_json(opt):
    assert json.loads(opt("--json")[1]) == {"ok": True, "text": opt()[1]}


def test_a_model_is_found_and_other_files_are_named_as_in_convert(opt, tmp_path, capsys):
    assert main(["opt", shutil.make_archive(tmp_path / "shapes", "gztar", EXAMPLE)]) == 0
    assert "tf.Conv2D" in capsys.readouterr().out
    assert "Git LFS pointer" in opt(text="version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 5\n")[2]


def test_a_failure_reports_every_chunk_and_leaves_the_output_alone(opt, tmp_path):
    (output := tmp_path / "out.mlir").write_text("older")
    status, _, err = opt("-split-input-file", "-o", output, text=f"%\n// -----\n{PROGRAM}// -----\nfunc.func @f(")
    assert (status, output.read_text()) == (1, "older")
    assert "in.mlir:1:1: error" in err and "in.mlir:11:14: error" in err


def test_an_expected_error_that_does_not_come_is_a_failure(opt):
    status, _, err = opt("-verify-diagnostics", text="// expected-error @+1 {{too fast}}\n" + PROGRAM)
    assert status == 1 and 'expected error "too fast" was not produced' in err


def test_an_error_that_is_not_expected_is_a_failure(opt):
    status, _, err = opt("-verify-diagnostics", text=PROGRAM.replace('"tf.Exp"(%x)', '"tf.Exp"(%y)'))
    assert status == 1 and "unexpected error: use of undeclared" in err


def test_dumps_and_timing_go_to_standard_error(opt):
    status, out, err = opt("-canonicalize", "-cse", "--mlir-print-ir-after-all", "-print-ir-before=cse", "-timing")
    assert (status, out.count("module"), err.count("IR Dump After"), err.count("IR Dump Before")) == (0, 1, 2, 1)
    assert "%  canonicalize\n" in err


def test_the_list_of_passes(capsys):
    assert main(["opt", "--list-passes", "--json"]) == 0
    listed = {record["flag"]: record for record in json.loads(capsys.readouterr().out)}
    assert listed["tf-shape-inference"]["options"] == {"max-iterations": "10"}
    assert [flag for flag, record in listed.items() if not record["summary"]] == []


def test_the_numeric_check_names_the_pass_at_fault(opt, wrong_pass):
    status, out, err = opt("-canonicalize", "-wrong", "--check-numerics")
    assert (status, out) == (3, "")
    assert "-canonicalize: @main computes the same" in err and "-wrong changed what @main computes" in err


def test_the_numeric_check_says_what_it_could_not_run(opt):
    status, _, err = opt("-canonicalize", "--check-numerics", text=PROGRAM.replace("tf.Exp", "acme.op"))
    assert status == 0 and "@main was not checked" in err


@pytest.mark.parametrize(
    ("flag", "check", "fault"),
    [("-wrong", "tf.AddV2", "computes something else"), ("-canonicalize", "tf.Identity", "tf.Identity")],
)
def test_a_file_based_test_can_fail(tmp_path, wrong_pass, flag, check, fault):
    (path := tmp_path / "case.mlir").write_text(f"// CHECK: {check}\n{PROGRAM}")
    with pytest.raises(Failure, match=fault):
        run_file(path, f"litesmith opt %s {flag}")


def test_a_shape_that_upstream_does_not_check_is_a_warning_and_is_kept(opt):
    text = """func.func @f(%x: tensor<1x8x8x1xf32>) -> tensor<1x3x3x1xf32> {
      %0 = "tf.MaxPool"(%x) {ksize = [1, 2, 2, 1], padding = "VALID", strides = [1, 2, 2, 1]}
          : (tensor<1x8x8x1xf32>) -> tensor<1x3x3x1xf32>
      return %0 : tensor<1x3x3x1xf32>
    }"""
    status, out, err = opt("-tfl-legalize-tf", text=text)
    assert status == 0 and "tfl.max_pool_2d" in out and "1x4x4x1" not in out
    assert "warning: 'tf.MaxPool' op inferred type(s) 'tensor<1x4x4x1xf32>'" in err


@pytest.mark.parametrize(("suffix", "flags"), [(".tflite", ["-tfl-legalize-tf"]), (".pb", [])])
def test_binary_formats_out_and_in(opt, tmp_path, capsys, suffix, flags):
    path = tmp_path / f"out{suffix}"
    assert opt(*flags, "-o", path)[0] == 0
    (result,) = Interpreter(load(path)).run({"input_0": np.zeros(2, np.float32)}).values()
    assert result.tolist() == [2, 2]
    assert main(["opt", str(path)]) == 0
    assert ('"tfl.exp"' if flags else 'wraps "tf.Exp"') in capsys.readouterr().out


def test_convert_takes_text_with_graphs_and_writes_text(opt, tmp_path):
    graph, output = tmp_path / "graph.mlir", tmp_path / "out.mlir"
    assert opt("-tf-functional-to-executor-conversion", "-o", graph)[0] == 0
    assert main(["convert", str(graph), "-o", str(output), "--quiet"]) == 0
    assert '"tfl.exp"' in output.read_text()


def test_only_the_passes_that_are_named_are_imported(tmp_path):
    (tmp_path / "in.mlir").write_text(PROGRAM)
    script = "import sys; from litesmith.cli.main import main; main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "opt", str(tmp_path / "in.mlir"), "-cse"]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "litesmith.passes.canonicalize.cse" in modules
    assert not [name for name in modules if name.startswith(("litesmith.quantize.lite", "litesmith.passes.partition"))]


def test_a_flatbuffer_comes_through_a_pipe(tmp_path, monkeypatch, capsys):
    (tmp_path / "in.mlir").write_text(
        f"""func.func @main(%x: {T}) -> {T} {{
          %0, %first = tfl.control_node controls "tfl.abs"(%x) : ({T}) -> {T}
          %1, %second = tfl.control_node(%first) controls "tfl.exp"(%0) : ({T}) -> {T}
          return %1 : {T}
        }}"""
    )
    assert main(["opt", str(tmp_path / "in.mlir"), "-o", str(tmp_path / "out.tflite")]) == 0
    for data, status in (((tmp_path / "out.tflite").read_bytes(), 0), (PROGRAM.encode(), 1)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
        assert main(["opt", "--tflite-flatbuffer-to-mlir", "-"]) == status
    printed = capsys.readouterr()
    assert printed.out.index("tfl.abs") < printed.out.index("tfl.exp")
    assert "standard input is no .tflite file" in printed.err
