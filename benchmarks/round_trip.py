"""Converts .tflite files again, and holds each result against its source in LiteRT.

    python benchmarks/tensorflow_files.py theirs ../shared/models
    python benchmarks/round_trip.py theirs ../shared/models

A result has to compute the same on the case's inputs, with no more operators.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from pathlib import Path

from targets import Case

from litesmith.cli.main import main as litesmith
from support.runtimes import run_all
from support.tflite_files import operator_names, unpack


def fault(case, source, result):
    with contextlib.redirect_stderr(io.StringIO()) as said:
        if litesmith(["convert", str(source), "-o", str(result), "--quiet"]):
            return said.getvalue().strip()
    before, after = run_all("litert", [case.job(source), case.job(result)])
    counts = [len(operator_names(unpack(path.read_bytes()))) for path in (source, result)]
    print(f"{source.stem}: {counts[0]} -> {counts[1]} ops, {source.stat().st_size} -> {result.stat().st_size} bytes")
    if isinstance(after, str) and not isinstance(before, str):
        return after
    pairs = () if isinstance(before, str) else zip(sum(after, []), sum(before, []), strict=True)  # noqa: RUF017
    if not all(case.matches(got, want) for got, want in pairs):
        return "the outputs differ"
    return "more operators" if counts[1] > counts[0] else None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("theirs", type=Path, help="the folder of TensorFlow's files")
    parser.add_argument("roots", nargs="+", type=Path)
    args = parser.parse_args()
    folders = [path.parent for root in args.roots for path in sorted(root.glob("*/case.json"))]
    sources = {folder: path for folder in folders if (path := args.theirs / f"{folder.name}.tflite").exists()}
    held = 0
    with tempfile.TemporaryDirectory() as scratch:
        for folder, source in sources.items():
            if why := fault(Case(folder, fixed_sizes=True), source, Path(scratch, source.name)):
                print(f"FAULT {folder.name}: {why}")
            held += not why
    print(f"{held} of {len(sources)} hold")
    return 0 if held == len(sources) else 1


if __name__ == "__main__":
    sys.exit(main())
