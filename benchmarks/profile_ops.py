"""Shows where a file that litesmith wrote spends its time in LiteRT, by running each operator alone on one thread.

    python benchmarks/profile_ops.py MODEL.tflite [--each]

Alone, an operator finds its weights in the cache, so the sum is somewhat less than the whole file's latency.
"""

import argparse
import sys
import time
from collections import Counter

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from litesmith.formats.tflite.stages import StagedFile

RUNS = 5


def timed_operators(path):
    """Yields each operator's name and type, its result's shape, and its best seconds."""
    file, whole, rng = StagedFile(path, 0), Interpreter(model_path=path), np.random.default_rng(0)
    if not file.stages:
        sys.exit(f"{path} has dynamic shapes, state or more than one graph")
    tensors = {
        each["index"]: (rng.normal(size=each["shape"]) if each["dtype"] == np.float32 else np.ones(each["shape"]))
        for each in whole.get_input_details()
    }
    names = [op["op_name"] for op in whole._get_ops_details()]
    for stage in file.stages:
        interpreter, best = Interpreter(model_content=file.content(stage), num_threads=1), float("inf")
        interpreter.allocate_tensors()
        for _ in range(RUNS):
            for each in interpreter.get_input_details():
                interpreter.set_tensor(each["index"], tensors[each["index"]].astype(each["dtype"]))
            start = time.perf_counter()
            interpreter.invoke()
            best = min(best, time.perf_counter() - start)
        tensors |= {index: interpreter.get_tensor(index) for index in stage.outputs}
        result = tensors[stage.outputs[-1]]
        yield f"{names[stage.operators[-1]]} {result.dtype}", list(result.shape), best


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--each", action="store_true", help="a row for each shape, not for each kind of operator")
    args = parser.parse_args()
    seconds, counts = Counter(), Counter()
    for kind, shape, best in timed_operators(args.model):
        row = f"{kind} {shape}" if args.each else kind
        seconds[row] += best
        counts[row] += 1
    for row, total in seconds.most_common():
        print(f"{total * 1e3:8.2f} ms {total / seconds.total():6.1%} {counts[row]:4} x {row}")
    print(f"{seconds.total() * 1e3:8.2f} ms in all")


if __name__ == "__main__":
    main()
