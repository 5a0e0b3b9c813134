"""Times one LSTM in each form that litesmith can give it (LiteRT, one thread, CPU time, the best of 50 runs).

    python benchmarks/recurrent.py

The thresholds in `passes/optimize/rnn/lstm.py` and `passes/optimize/rnn/chunks.py` rest on this table.
"""

import time

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from litesmith.dialects.tf import TfBuilder
from litesmith.dialects.tf.loops import scan
from litesmith.driver.options import Options
from litesmith.driver.stages import to_tfl
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import Block, Function, Module, Return, Type, run_passes
from litesmith.ir.dtypes import F32
from litesmith.passes.optimize.rnn.chunks import chunk_loop_outputs
from litesmith.passes.optimize.rnn.lstm import fuse_lstms
from litesmith.passes.optimize.speed import speed_up_loops

SIZES = [(24, 8, 32), (50, 40, 48), (50, 40, 64), (50, 40, 128), (50, 128, 512), (256, 40, 128), (1000, 40, 128)]
"""Steps, inputs and units."""

FORMS = {
    "loop": (Options(), []),
    "chunked": (Options(), [chunk_loop_outputs]),
    "fused": (Options(), [fuse_lstms.with_options(most_units=4096)]),
    "unrolled": (Options(unroll_loops=True), []),
    "default": (Options(), [speed_up_loops]),
}


def lstm(steps, inputs, units):
    rng = np.random.default_rng(0)
    b = TfBuilder(Block([Type(F32, (steps, 1, inputs))]))
    weights, bias = (b.constant(rng.normal(0, 0.1, shape), F32) for shape in ((inputs + units, 4 * units), 4 * units))

    def step(b, rows, states):
        i, f, g, o = b.split(b.add(b.matmul(b.concat([rows[0], states[0]], 1), weights), bias), 4, 1)
        cell = b.add(b.mul(b.sigmoid(f), states[1]), b.mul(b.sigmoid(i), b.tanh(g)))
        output = b.mul(b.sigmoid(o), b.tanh(cell))
        return [output], [output, cell]

    b.create(Return, scan(b, step, b.block.arguments, [b.full((1, units), 0, F32)] * 2)[0])
    return Module.create([Function.create("main", b.block)])


def measure(size, options, last_passes):
    module = lstm(*size)
    run_passes(module, [each for each in to_tfl(options) if each.name != speed_up_loops.name] + last_passes)
    interpreter = Interpreter(model_content=tflite_bytes(module), num_threads=1)
    interpreter.allocate_tensors()
    x = np.random.default_rng(1).normal(size=(size[0], 1, size[1])).astype(np.float32)
    seconds = []
    for _ in range(50):
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
        started = time.thread_time()
        interpreter.invoke()
        seconds.append(time.thread_time() - started)
    return 1e6 * min(seconds), interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


if __name__ == "__main__":
    print(f"| steps, inputs, units | {' | '.join(FORMS)} |\n|{'---|' * (1 + len(FORMS))}")
    for size in SIZES:
        microseconds, outputs = zip(*(measure(size, *form) for form in FORMS.values()), strict=True)
        for output in outputs[1:]:
            np.testing.assert_allclose(output, outputs[0], atol=1e-4)
        print(f"| {str(size)[1:-1]} | {' | '.join(f'{each:.0f}' for each in microseconds)} |", flush=True)
