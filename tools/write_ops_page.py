"""Prints ops.md from the op registry, the tests' samples and the importers' tables.

python tools/write_ops_page.py > docs/ops.md
"""

import sys
import textwrap
from collections.abc import Iterable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from litesmith.formats.tflite.builtins import BY_OP_NAME
from litesmith.importers.keras.layers import BUILT_IN
from litesmith.importers.keras.operations import OPERATIONS
from litesmith.importers.keras.tf_functions import FUNCTIONS
from litesmith.importers.onnx import classical  # noqa: F401 - it registers the ops of ai.onnx.ml
from litesmith.importers.onnx.contrib import attention, fused, quantized  # noqa: F401 - and these, com.microsoft
from litesmith.importers.onnx.upgrades import upgraded_op_types
from litesmith.importers.pytorch import registry as pytorch
from litesmith.ir import registry
from litesmith.passes.lower.decompose import rules  # noqa: F401 - it states the bounds
from litesmith.passes.lower.decompose.bounds import BOUNDS, LARGEST
from litesmith.passes.lower.decompose.fourier import LONGEST_MATRIX
from litesmith.passes.lower.decompose.linear_algebra import MOST_ROWS
from support import hlo_samples, op_programs, op_samples

PAGE = """\
# Ops and layers

What litesmith converts to builtin operators for the default target; [other targets](targets.md) have fewer.
`python tools/write_ops_page.py > docs/ops.md` writes this page from the code.
For one model, `litesmith inspect MODEL` lists everything that would block its conversion.

## TensorFlow ops

The tests call each of these in eager TensorFlow, and compare litesmith's interpreter and the converted file in LiteRT
with it. An op marked † is tested with at most its batch size dynamic; the others are tested with every size dynamic.

{families}

### Control flow, state, random numbers and quantization

The tests convert a small program with each of these, and compare the file in LiteRT with TensorFlow.
[Control flow and state](control-flow.md) gives their conditions.

{others}

[TensorFlow 1's variables and control flow](tensorflow.md#what-is-read), [`XlaCallModule`](stablehlo.md) and
[uniform quantized ops](serving.md) convert too, as their own pages describe.

## Conditions

| ops | condition |
|---|---|
| MatrixInverse, determinants, solves, Cholesky | Static real or complex matrices of at most {most_rows} rows. A singular matrix gives infinities or NaN, where TensorFlow raises. |
| Fourier transforms | Constant lengths. A power of two uses RFFT2D; another length is a matrix product, and above {longest} it needs two factors of at most that. |
| Roll, scans, MatrixDiag and kin | Constant axes and diagonal numbers. |
| Non-maximum suppression | Equal scores, overlaps at the threshold and boxes without area behave as in TensorFlow, which costs a sort and a few ops. The soft and the combined form use WHILE. |
| Cumprod, CumulativeLogsumexp | A dynamic length uses WHILE. |
| TensorScatterUpdate | Of several updates to one place the last stands. |
| Stateless random ops, `tf.random.Generator` | They give TensorFlow's own numbers on a CPU, for the Philox generator. A generator's state is a variable of the file, so each call continues the sequence. Float64 numbers are rounded to float32. |
| StatelessMultinomial | It gives the classes that TensorFlow draws on one thread; on more, TensorFlow's rows after the first depend on the number of threads. The weights are float32, so a draw within rounding of the bound between two classes can take the other. |
| Other random ops | They have TensorFlow's distributions, but not its sequences. So has the noise of ExtractGlimpse. |
| Sparse and ragged ops | A static rank, and constant axes for a reduction. Sets hold integers. Indices are not validated. `tf.map_fn` over a ragged tensor is refused. |
| CTCBeamSearchDecoder | It uses WHILE, and keeps the beams that TensorFlow keeps, apart from ties. A step's time grows with the square of `beam_width`. |
| Igamma, Igammac, Betainc, Zeta, Polygamma | They use WHILE. The turns grow with the square root of the largest `a` or `b`. Against SciPy in float64, the tests hold `error / max(result, 1)` to 1e-5 for parameters up to 10,000, and for Betainc to 5e-5 up to 100. |

## Element types and ranks

| in the model | in the file |
|---|---|
| float16, bfloat16, float64, complex128 | Inputs and outputs keep their types; the ops between them compute in float32. A cast to half precision stays where its rounding can be seen. Float64 gives a warning, and [decisions](decisions.md) stay exact. |
| complex64 | Arithmetic is done on the real and the imaginary part. |
| small integers, bool | Cast to a type that the kernel has, and back. Overflow wraps as before. |
| int64, uint64 | Exact over the whole range, division included. A target that can only cast int64 computes in int32 where no input can make a number overflow, and refuses the rest. `micro` has no such cast. |
| a rank above a kernel's | Axes that the op treats alike are merged, and the op is applied in steps if that is not enough. |

## Error bounds

These functions have no builtin, and are computed from others. Each bound is on `|error| / max(|result|, floor)`. The
tests hold it against float64 at about 90,000 points, with XNNPACK and with the reference kernels, for float32 operands
and results of up to {largest:g} in size (AMD EPYC, Zen 3, AVX2). Softplus is also within 4e-4 of its result down to -80.

| op | bound | floor | operands |
|---|---|---|---|
{bounds}

## PyTorch operators

[The page on PyTorch](pytorch.md#what-is-read) gives the conditions of some. Each also converts in its in-place form, such as
`relu_`, and each view in its copying form, such as `view_copy`. Python's arithmetic on sizes converts too.

{aten}

Of `quantized_decomposed`:

{quantized_decomposed}

## ONNX ops

[The page on ONNX](onnx.md) gives the conditions of some. Any other op that ONNX defines by a function converts too, with
the `onnx` extra.

{onnx}

Of `ai.onnx.ml`:

{onnx_ml}

Of `com.microsoft`:

{microsoft}

## StableHLO ops

The tests convert a use of each of these, and compare the file in LiteRT with the interpreter.
[JAX and StableHLO](stablehlo.md#what-converts) gives their conditions.

{stablehlo}

## Keras

Layers:

{layers}

`keras.ops`:

{operations}

TensorFlow functions in `TFOpLambda` layers:

{functions}

## TFLite operators

Every builtin operator is read and written again. All but these can be interpreted too, which `run`, `compare` and the
check need:

{uninterpreted}
"""  # noqa: E501 - a row of a table has to be one line


def listed(names: Iterable[str]) -> str:
    return textwrap.fill(", ".join(sorted(set(names))), 120, break_on_hyphens=False)


def pytorch_names(namespace: str) -> list[str]:
    keys = (key.split(".") for key in pytorch.OPERATORS)
    return [f"`{name}`" if name.startswith("_") else name for space, name, *_ in keys if space == namespace]


def onnx_names(domain: str) -> list[str]:
    names = {op.name.removeprefix("onnx.") for op in registry.defined_ops("onnx")} | set(upgraded_op_types())
    names -= {"Yield", "ai.onnx.ml.Trees"}  # These are litesmith's own.
    return [name.rpartition(".")[2] for name in names if name.rpartition(".")[0] == domain]


def family(module) -> str:
    is_dynamic = {sample.op for sample in module.SAMPLES if sample.dynamic == "all"}
    names = (sample.op + ("" if sample.op in is_dynamic else "†") for sample in module.SAMPLES)
    return f"### {module.__doc__.strip().rstrip('.')}\n\n{listed(names)}"


def bound_row(op, bound) -> str:
    operands = "all" if bound.within == (-LARGEST, LARGEST) else "{:g} to {:g}".format(*bound.within)
    return f"| {op.name.removeprefix('tf.')} | {bound.relative:g} | {bound.floor:g} | {operands} |"


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8")
    page = PAGE.format(
        families="\n\n".join(map(family, op_samples.FAMILIES)),
        others=listed(op for program in op_programs.PROGRAMS.values() for op in program.ops),
        most_rows=MOST_ROWS,
        longest=LONGEST_MATRIX,
        largest=LARGEST,
        bounds="\n".join(sorted(bound_row(op, bound) for op, bound in BOUNDS.items())),
        aten=listed(pytorch_names("aten")),
        quantized_decomposed=listed(pytorch_names("quantized_decomposed")),
        onnx=listed(onnx_names("")),
        onnx_ml=listed(onnx_names("ai.onnx.ml")),
        microsoft=listed(onnx_names("com.microsoft")),
        stablehlo=listed(hlo_samples.OPS),
        layers=listed(sorted(BUILT_IN)),
        operations=listed(sorted(OPERATIONS)),
        functions=listed(f"`{name}`" if "__" in name else name for name in sorted(FUNCTIONS)),
        uninterpreted=listed(name.removeprefix("tfl.").upper() for name in BY_OP_NAME if not registry.find(name)),
    )
    print(page, end="")
