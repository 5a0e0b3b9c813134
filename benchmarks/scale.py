"""Shows how conversion grows with a model: in nodes, deep and wide, and in bytes, past protobuf's 2 GB.

    python benchmarks/scale.py [--nodes 10000 100000] [--gigabytes 2.5]

The models are written by litesmith's own exporters, so this needs no TensorFlow. Time and peak memory are those
of the whole `litesmith convert --no-verify` process. The large file is then run in LiteRT, against NumPy.
"""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from race import measure

from litesmith.dialects import tf
from litesmith.exporters.tensorflow import write_graphdef, write_saved_model
from litesmith.ir import Block, Dense, Function, Module, Return, Type, dtypes

WIDTH = 8
LARGE_WIDTH = 4096


def model(width, compute):
    b = tf.TfBuilder(Block([Type(dtypes.F32, (1, width))]))
    b.create(Return, [compute(b, b.block.arguments[0])])
    function = Function.create("main", b.block)
    function.export_as("serving_default", ["x"], ["y"])
    return Module.create([function])


def layer(b, x, rng):
    """Five nodes, which become one op."""
    weights, bias = rng.normal(size=(WIDTH, WIDTH)), rng.normal(size=WIDTH)
    return b.relu(b.add(b.op(tf.MatMul, x, b.constant(weights, dtypes.F32)), bias))


def deep(b, x, nodes):
    rng = np.random.default_rng(0)
    return functools.reduce(lambda x, _: layer(b, x, rng), range(nodes // 5), x)


def wide(b, x, nodes):
    rng = np.random.default_rng(0)
    return b.concat([layer(b, x, rng) for _ in range(nodes // 5)], 1)


def large_weights(index):
    shape = (LARGE_WIDTH, LARGE_WIDTH)
    return (np.random.default_rng(index).random(shape, np.float32) - 0.5) * np.float32((12 / LARGE_WIDTH) ** 0.5)


def large(b, x, layers):
    for index in range(layers):
        weights = Dense.deferred(dtypes.F32, (LARGE_WIDTH, LARGE_WIDTH), functools.partial(large_weights, index))
        x = b.op(tf.MatMul, x, b.constant(weights))
    return x


def convert(source, output):
    return measure([sys.executable, "-m", "litesmith", "convert", str(source), "-o", str(output), "--no-verify"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--nodes", type=int, nargs="*", default=[10_000, 100_000])
    parser.add_argument("--gigabytes", type=float, default=2.5)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        source, output = Path(scratch, "model.pb"), Path(scratch, "model.tflite")
        for shape in (deep, wide):
            for nodes in args.nodes:
                with source.open("wb") as file:
                    write_graphdef(model(WIDTH, functools.partial(shape, nodes=nodes)), file)
                seconds, memory = convert(source, output)
                print(f"{shape.__name__} {nodes:>9,} nodes  {seconds:6.2f} s  {memory:5.0f} MiB", flush=True)
        if layers := round(args.gigabytes * 1e9 / (4 * LARGE_WIDTH**2)):
            (folder := Path(scratch, "large")).mkdir()
            write_saved_model(model(LARGE_WIDTH, functools.partial(large, layers=layers)), folder)
            seconds, memory = convert(folder, output)
            x = np.ones((1, LARGE_WIDTH), np.float32)
            got = Interpreter(model_path=str(output)).get_signature_runner()(x=x)["y"]
            want = functools.reduce(np.matmul, map(large_weights, range(layers)), x)
            gigabytes = output.stat().st_size / 1e9
            error = np.abs(got - want).max() / np.abs(want).max()
            print(f"{gigabytes:.2f} GB  {seconds:6.2f} s  {memory:5.0f} MiB  error in LiteRT {error:.1e}")
            return error > 1e-4
    return 0


if __name__ == "__main__":
    sys.exit(int(main()))
