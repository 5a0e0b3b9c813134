"""Measures a target's `[nanoseconds]` table: the CPU time of one multiply-add or element, on one thread.

python benchmarks/op_costs.py litert
python benchmarks/op_costs.py micro  # The reference kernels of the tflite-micro wheel, on this computer.
"""

import argparse
import time

import numpy as np

from litesmith.dialects import tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Function, Module, Return, Type, dtypes
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.lite import finish
from litesmith.quantize.lite.build import CandidateBuilder
from litesmith.quantize.lite.calibrated import CalibratedModule, name_layers
from litesmith.quantize.lite.fuse import simplify_conversions
from litesmith.quantize.recipe import Precision, Recipe
from litesmith.targets import find_target
from litesmith.targets.operands import ARITHMETICS
from litesmith.targets.quantized import Kernels

RANDOM = np.random.default_rng(0)
WINDOW = {"padding": "SAME", "stride_h": 1, "stride_w": 1}


def weights(b, *shape):
    return b.constant(RANDOM.normal(0, 0.05, shape).astype(np.float32))


LAYERS = {
    "convolution": (
        (1, 28, 28, 128),
        lambda b, x: b.op(tfl.Conv2D, x, weights(b, 128, 3, 3, 128), weights(b, 128), **WINDOW),
    ),
    "dense": ((1, 197, 768), lambda b, x: b.fully_connected(x, weights(b, 768, 768), weights(b, 768))),
    "product": ((1, 12, 197, 64), lambda b, x: b.matmul(x, x, adj_y=True)),
    "depthwise": (
        (1, 56, 56, 144),
        lambda b, x: b.op(tfl.DepthwiseConv2D, x, weights(b, 1, 3, 3, 144), weights(b, 144), **WINDOW),
    ),
    "arithmetic": ((1, 197, 768), lambda b, x: b.mul(x, weights(b, 768))),
    "reduction": ((1, 197, 768), lambda b, x: b.mean(x, -1, True)),
    "function": ((1, 197, 3072), lambda b, x: b.op(tfl.Gelu, x)),
    "softmax": ((1, 12, 197, 197), lambda b, x: b.softmax(x)),
    "copy": ((1, 197, 12, 64), lambda b, x: b.transpose(x, (0, 2, 1, 3))),
    "conversion": ((1, 197, 768), lambda b, x: b.add(x, x)),
}
FUNCTION_WITHOUT_GELU = ((1, 197, 768), lambda b, x: b.tanh(x))


def quantized(target, shape, layer, mode, *, keep_conversions):
    body = Block([Type(dtypes.F32, shape)])
    b = tfl.TflBuilder(body)
    b.create(Return, [layer(b, body.arguments[0])])
    module = Module.create([Function.create("main", body)])
    builder = CandidateBuilder(
        CalibratedModule(module, {}, name_layers(module)), Kernels(target), QuantizeOptions(default_range=(-4, 4))
    )
    result = builder.build(Recipe(Precision(mode))).module
    if not keep_conversions:
        finish.expose_integers(result.entries[0])
        simplify_conversions(result)
    return module, result


def random_input(detail):
    return RANDOM.normal(0, 1 if detail["dtype"] == np.float32 else 30, detail["shape"]).astype(detail["dtype"])


def load_in_litert(model):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_content=model, num_threads=1)
    interpreter.allocate_tensors()
    detail = interpreter.get_input_details()[0]
    interpreter.set_tensor(detail["index"], random_input(detail))
    return interpreter


def load_in_micro(model):
    from tflite_micro.python.tflite_micro.runtime import Interpreter

    interpreter = Interpreter.from_bytes(model, arena_size=1 << 26)
    interpreter.set_input(random_input(interpreter.get_input_details(0)), 0)
    return interpreter


RUNTIMES = {"litert": load_in_litert, "micro": load_in_micro}


def seconds(interpreter):
    """The best CPU time of a call."""
    times = []
    while len(times) < 3 or (sum(times) < 0.1 and len(times) < 50):
        started = time.process_time()
        interpreter.invoke()
        times.append(time.process_time() - started)
    return min(times)


def nanoseconds(target, kind, mode):
    shape, layer = FUNCTION_WITHOUT_GELU if kind == "function" and not target.has("tfl.gelu") else LAYERS[kind]
    is_conversion = kind == "conversion"
    original, module = quantized(target, shape, layer, mode, keep_conversions=is_conversion)
    count = max(op.work.typical_count for op in original.walk()) * (2 if is_conversion else 1)
    return float(f"{seconds(RUNTIMES[target.name](tflite_bytes(module))) * 1e9 / count:.2g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("target", choices=RUNTIMES)
    target = find_target(parser.parse_args().target)
    has_hybrid = target.takes("tfl.fully_connected", "f32", "qi8")
    modes = [mode if has_hybrid or mode != "dynamic" else "float" for mode in ARITHMETICS]
    print("[nanoseconds]")
    for kind in LAYERS:
        times = {mode: nanoseconds(target, kind, mode) for mode in dict.fromkeys(modes)}
        print(f"{kind} = {[times[mode] for mode in modes]}", flush=True)


if __name__ == "__main__":
    main()
