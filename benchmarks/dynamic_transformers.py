"""Converts transformers with dynamic sizes, holds them against TensorFlow at two sizes, and times them.

    python benchmarks/dynamic_transformers.py DIR [NAME...]

DIR comes from `make_dynamic_transformers.py`. Each model is also converted for the last size alone, to show what
being dynamic costs in operators and in latency (one thread, CPU time, the best of several runs).
"""

import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter

import litesmith

TOLERANCE = 1e-4


def calls_of(folder):
    calls = {}
    with np.load(folder / "io.npz") as arrays:
        for key in arrays:
            index, side, name = key.split("/")
            calls.setdefault(index, {"in": {}, "out": {}})[side][name] = arrays[key]
    return list(calls.values())


def measure(folder, calls, **options):
    """The operator count, the worst error relative to an output's peak, and the last call's milliseconds."""
    result = litesmith.convert(folder / "saved_model", verify=False, **options)
    interpreter = Interpreter(model_content=bytes(result), num_threads=1)
    run = interpreter.get_signature_runner()
    errors = []
    for call in calls:
        outputs = run(**call["in"])
        errors += [np.abs(outputs[name] - want).max() / np.abs(want).max() for name, want in call["out"].items()]
    seconds = []
    while len(seconds) < 2 or (len(seconds) < 20 and sum(seconds) < 2):
        started = time.thread_time()
        run(**calls[-1]["in"])
        seconds.append(time.thread_time() - started)
    return sum(result.report.ops.values()), np.max(errors), 1000 * min(seconds)


def main(root, names):
    print("| model | error | operators | if static | ms | if static |\n|---|---|---|---|---|---|")
    holds = True
    for folder in [root / name for name in names] or sorted(root.iterdir()):
        calls = calls_of(folder)
        ops, error, latency = measure(folder, calls)
        static_ops, static_error, static_latency = measure(folder, calls[-1:], inputs=calls[-1]["in"])
        print(
            f"| {folder.name} | {error:.1e} | {ops} | {static_ops} | {latency:.1f} | {static_latency:.1f} |", flush=True
        )
        holds &= bool(error <= TOLERANCE and static_error <= TOLERANCE)
    return 0 if holds else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), sys.argv[2:]))
