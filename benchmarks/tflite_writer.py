"""Times the two hot parts of the .tflite writer against the plain way to do each, in CPU time.

python benchmarks/tflite_writer.py MODEL.tflite
"""

import argparse
import time
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as official

from litesmith.exporters.tflite.buffers import Buffers
from litesmith.exporters.tflite.graphs import Graphs
from litesmith.formats.tflite import schema
from litesmith.formats.tflite.flatbuffer import encode
from litesmith.formats.tflite.tensor_data import row_major_blocks
from litesmith.importers import load


def milliseconds(work):
    times = []
    for _ in range(9):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return f"{1000 * min(times):.1f} ms"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    rows = {"subgraphs": Graphs(load(parser.parse_args().model), Buffers()).rows}
    theirs = official.ModelT.InitFromPackedBuf(encode(schema.MODEL, rows, schema.IDENTIFIER), 0)
    print("tables:", milliseconds(lambda: encode(schema.MODEL, rows, schema.IDENTIFIER)))
    print("tables, by flatbuffers.Builder:", milliseconds(lambda: theirs.Pack(flatbuffers.Builder())))
    for shape, order in (
        ((768, 3072), (1, 0)),
        ((3072, 768), (1, 0)),
        ((4096, 4096), (1, 0)),
        ((3, 3, 512, 512), (3, 0, 1, 2)),
    ):
        weights = np.ones(shape, np.float32).transpose(order)
        blocks = milliseconds(lambda weights=weights: sum(map(len, row_major_blocks(weights))))
        print(f"transposing {shape}: {blocks}; whole, by NumPy: {milliseconds(weights.copy)}")


if __name__ == "__main__":
    main()
