"""Converts cases for an old runtime and for LiteRT Micro, runs each file there, and counts, beside TensorFlow's files.

    python benchmarks/tensorflow_files.py theirs ../shared/models ../shared/cases
    python benchmarks/targets.py micro theirs ../shared/models ../shared/cases
    python benchmarks/targets.py litert:2.14 theirs ../shared/models ../shared/cases --python old-env/bin/python

A target with fixed sizes is given those of the case's first call, and runs the calls that have them.
"""

import argparse
import contextlib
import io
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from litesmith.cli.main import main as litesmith
from litesmith.errors import LitesmithError
from litesmith.importers import load
from litesmith.targets import find_target
from support.runtimes import run_all


class Case:
    def __init__(self, folder, fixed_sizes):
        self.folder, self.spec = folder, json.loads((folder / "case.json").read_text())
        arrays = np.load(folder / "io.npz") if (folder / "io.npz").exists() else {}
        self.calls = [
            tuple(
                {name: arrays[f"{call}/{side}/{name}"] for name in self.spec[f"{side}puts"]} for side in ("in", "out")
            )
            for call in sorted({int(key.split("/")[0]) for key in arrays})
        ]
        self.flags = [str(folder / word) if (folder / word).is_file() else word for word in self.spec["flags"]]
        if fixed_sizes and self.calls:
            shapes = {name: array.shape for name, array in self.calls[0][0].items()}
            self.calls = [call for call in self.calls if all(call[0][name].shape == shapes[name] for name in shapes)]
            for name, shape in shapes.items():
                if None in self.spec["inputs"][name]["shape"] or self.spec["format"].startswith("graphdef"):
                    self.flags = with_sizes(self.flags, name, shape)

    def convert(self, target, output):
        """None, or the first line of the refusal."""
        words = ["convert", str(self.folder / self.spec["model"]), "-o", str(output), *self.flags]
        with contextlib.redirect_stderr(io.StringIO()) as said:
            status = litesmith([*words, "--target", target, "--no-verify", "--quiet"])
        errors = [line for line in said.getvalue().splitlines() if "error" in line]
        return f"exit {status}: {errors[0] if errors else ''}" if status else None

    def job(self, path):
        """A file that has no signature takes its inputs in the case's order."""
        names = load(path).entries[0].input_names
        names = names if set(names) == set(self.spec["inputs"]) else self.spec["inputs"]
        return path.read_bytes(), [[inputs[name] for name in names] for inputs, _ in self.calls]

    def outcome(self, answer):
        if isinstance(answer, str):
            return "fails"
        pairs = zip(answer, self.calls, strict=True)
        matches = all(any(self.matches(a, want) for a in got) for got, (_, wanted) in pairs for want in wanted.values())
        return "matches" if matches else "differs"

    def matches(self, got, want):
        if got.shape != want.shape or want.dtype.kind not in "fc":
            return np.array_equal(got, want)
        finite = np.isfinite(want)
        if not np.array_equal(got[~finite], want[~finite], equal_nan=True):
            return False
        signal, noise = np.abs(want[finite]).astype(float), np.abs(got[finite] - want[finite]).astype(float)
        if "min_snr_db" in self.spec:
            return np.sum(signal**2) >= np.sum(noise**2) * 10 ** (self.spec["min_snr_db"] / 10)
        return noise.max(initial=0) <= self.spec.get("tolerance", 1e-4) * signal.max(initial=1e-6)


def with_sizes(flags, name, shape):
    given = next((at for at, word in enumerate(flags) if word.partition("=")[0] == name), None)
    dtype = "".join(flags[given].partition("=")[2].partition(":")[1:]) if given else ""
    others = flags if given is None else flags[: given - 1] + flags[given + 1 :]
    return [*others, "--input", f"{name}={','.join(map(str, shape))}{dtype}"]


def judge(files, args):
    """The outcome of each case's file, and what the runtime said if it failed."""
    jobs = {}
    for case, path in files.items():
        with contextlib.suppress(LitesmithError):
            jobs[case] = case.job(path)
    answers = run_all("micro" if args.target == "micro" else "old", jobs.values(), args.python)
    return {
        case: (case.outcome(answer), answer if isinstance(answer, str) else "")
        for case, answer in zip(jobs, answers, strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=["micro", "litert:2.14"])
    parser.add_argument("theirs", type=Path, help="the folder of TensorFlow's files")
    parser.add_argument("roots", nargs="+", type=Path)
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the runtime")
    parser.add_argument("--only", nargs="+", metavar="CASE")
    args = parser.parse_args()
    folders = [path.parent for root in args.roots for path in sorted(root.resolve().glob("*/case.json"))]
    fixed_sizes = not find_target(args.target).dynamic_shapes
    cases = [Case(folder, fixed_sizes) for folder in folders if not args.only or folder.name in args.only]
    with tempfile.TemporaryDirectory() as scratch:
        paths = {case: Path(scratch, f"{case.folder.name}.tflite") for case in cases}
        refusals = {case: case.convert(args.target, path) for case, path in paths.items()}
        ours = judge({case: path for case, path in paths.items() if not refusals[case]}, args)
    theirs = judge({c: path for c in cases if (path := args.theirs / f"{c.folder.name}.tflite").exists()}, args)
    counts = {"litesmith": Counter(), "TensorFlow": Counter()}
    faults = 0
    for case in cases:
        (mine, said), (other, _) = ours.get(case, ("refused", refusals[case])), theirs.get(case, ("refused", ""))
        counts["litesmith"][mine] += 1
        counts["TensorFlow"][other] += 1
        is_fault = mine != "matches" and (mine != "refused" or other == "matches" or not said.startswith("exit 1"))
        faults += is_fault
        if mine != "matches":
            print(f"{'FAULT ' * is_fault}{case.folder.name}: {mine} (TensorFlow: {other}) {said[:200]}")
    for who, count in counts.items():
        print(f"{who}: " + ", ".join(f"{count[key]} {key}" for key in ("matches", "refused", "fails", "differs")))
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
