"""Times whole processes that canonicalize a generated file: `litesmith opt`, and Python with upstream's pass.

python benchmarks/opt_speed.py [--ops 10000 100000] [--repeats 3]
"""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from litesmith.report.text import table

IMAGE = "tensor<1x8x8x4xf32>"
UPSTREAM = """
import sys, tensorflow as tf
sys.stdout.write(tf.mlir.experimental.run_pass_pipeline(open(sys.argv[1]).read(), "canonicalize"))
"""
OURS = "from litesmith.cli.main import run; run()"
OPS_PER_LAYER = 10


def layer(n: int) -> str:
    """Ten ops, of which canonicalization removes four: an identity, a double negation, and a dead op."""
    unary = f"({IMAGE}) -> {IMAGE}"
    return f"""
  %w{n} = "tf.Const"() {{value = dense<{n + 1}.0e-6> : tensor<3x3x4x4xf32>}} : () -> tensor<3x3x4x4xf32>
  %b{n} = "tf.Const"() {{value = dense<[{n}.0, 1.0, 2.0, 3.0]> : tensor<4xf32>}} : () -> tensor<4xf32>
  %c{n} = "tf.Conv2D"(%x{n}, %w{n}) {{padding = "SAME", strides = [1, 1, 1, 1]}}
      : ({IMAGE}, tensor<3x3x4x4xf32>) -> {IMAGE}
  %s{n} = "tf.BiasAdd"(%c{n}, %b{n}) : ({IMAGE}, tensor<4xf32>) -> {IMAGE}
  %i{n} = "tf.Identity"(%s{n}) : {unary}
  %m{n} = "tf.Neg"(%i{n}) : {unary}
  %p{n} = "tf.Neg"(%m{n}) : {unary}
  %d{n} = "tf.Exp"(%s{n}) : {unary}
  %r{n} = "tf.Relu"(%p{n}) : {unary}
  %x{n + 1} = "tf.AddV2"(%r{n}, %x{n}) : ({IMAGE}, {IMAGE}) -> {IMAGE}"""


def program(ops: int) -> str:
    layers = ops // OPS_PER_LAYER
    body = "".join(map(layer, range(layers)))
    return f"func.func @main(%x0: {IMAGE}) -> {IMAGE} {{{body}\n  return %x{layers} : {IMAGE}\n}}\n"


def measure(command: list[str], repeats: int) -> tuple[float, float, int]:
    """The least wall and CPU seconds, and the number of ops that are left."""
    walls, cpus = [], []
    for _ in range(repeats):
        started, before = time.perf_counter(), os.times()
        output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        walls.append(time.perf_counter() - started)
        cpus.append(sum(os.times()[2:4]) - sum(before[2:4]))
    return min(walls), min(cpus), output.count('"tf.')


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--ops", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    rows = [("ops", "tool", "wall s", "CPU s", "CPU us/op", "ops left")]
    with tempfile.TemporaryDirectory() as folder:
        for ops in args.ops:
            (path := Path(folder, f"{ops}.mlir")).write_text(program(ops))
            commands = {"litesmith": [OURS, "opt", str(path), "-canonicalize"], "upstream": [UPSTREAM, str(path)]}
            for tool, command in commands.items():
                wall, cpu, left = measure([sys.executable, "-c", *command], args.repeats)
                rows.append((f"{ops:,}", tool, f"{wall:.2f}", f"{cpu:.2f}", f"{1e6 * cpu / ops:.0f}", f"{left:,}"))
    print(table(rows, align="><>>>>"))


if __name__ == "__main__":
    main()
