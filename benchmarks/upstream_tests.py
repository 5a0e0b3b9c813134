"""Scores litesmith on upstream's MLIR test files: the round trip of their text, and each pass on each function.

    python benchmarks/upstream_tests.py ../shared/mlir [--only REGEX] [--details]

Each function of a file goes alone through the passes of each RUN line, and gets two verdicts.

Numbers: the function is interpreted before and after. It cannot be if it has an op with no NumPy meaning, or if its
declared types are not those that its ops give. Quantization passes are allowed a tenth of the result's peak. The
ranges in their tests are arbitrary, and clamp most inputs; where that alone makes the difference, it does not count.

Rewrite:
- `as upstream`: the result has the ops that the CHECK lines describe (see check_lines.py).
- `better`: it does not, but computes the same with fewer ops than they list, or with as many after a rewrite of ours;
  or upstream leaves a tf op where we lower it, and the numbers are the same.
- `corrected`: the function is in `UPSTREAM_IS_WRONG`, and our numbers are right.
- `missed`: anything else, even where the result may be better but cannot be run to show it.
"""

from __future__ import annotations

import argparse
import re
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from check_lines import computing_ops, mismatch, read_expectation

from litesmith.cli.opt import read_command_line
from litesmith.driver.opt import Opt, as_flatbuffer
from litesmith.errors import LitesmithError, UsageError
from litesmith.importers import Selection
from litesmith.importers.mlir import relate_dynamic_sizes, verify_text
from litesmith.ir import Function, Module
from litesmith.ir.builtin import DEFAULT_SIGNATURE
from litesmith.ir.cloning import clone
from litesmith.ir.text import parse, print_module
from litesmith.ir.text.chunks import Chunk, split_chunks
from litesmith.passes.canonicalize.control.calls import references
from litesmith.report.text import table
from litesmith.verify.equivalence import Equivalence, compare_function
from litesmith.verify.verdict import TOLERANCE

SUITES = {
    "dilated convolution": ["tests/dilated-conv.mlir"],
    "legalize-tf": ["tests/legalize-tf.mlir", "tests/legalize-tf-assert.mlir", "tests/legalize-tf-no-*.mlir"],
    "prepare-tf": ["tests/prepare-tf*.mlir"],
    "optimize": ["tests/optimize.mlir", "tests/optimize_no_verify.mlir"],
    "optimize: transposes, matmul, broadcasts": ["tests/push-tpose-*.mlir", "tests/optimize_b*.mlir"],
    "quantization": [
        *("tests/prepare-quantize*.mlir", "tests/quantize.mlir", "tests/quantize-dynamic-range*.mlir"),
        *("tests/post-quantize.mlir", "tests/default_quant_params.mlir"),
    ],
    "HLO convolution": [f"stablehlo/tests/{name}.mlir" for name in ("legalize_hlo", "prepare_hlo", "tfl_legalize_hlo")],
}
CORE_SUITES = tuple(SUITES)
SUITES |= {
    "tf to StableHLO": ["stablehlo/tests/legalize-tf.mlir", "stablehlo/tests/legalize-skip-*.mlir"],
    "composites": ["stablehlo/tests/composite-lowering.mlir", "stablehlo/tests/torch-build-stablehlo-composite.mlir"],
    "fake quantization": ["quantization/tensorflow/tests/tf_to_quant*.mlir"],
    "quantization: given types": [
        *("tests/fuse-qdq.mlir", "tests/propagate-qsv.mlir", "tests/quantize-variables.mlir"),
        "stablehlo/tests/compose-uniform-quantized-type.mlir",
    ],
    "GPU and ranks": ["tests/gpu_compatibility.mlir", "tests/rank_reduction.mlir"],
    "flatbuffers": ["tests/flatbuffer2mlir/*.mlir"],
}
NUMBERS = ("same", "unchanged", "unchecked", "differs", "failed")
REWRITES = ("as upstream", "better", "corrected", "missed")
UPSTREAM_IS_WRONG = {
    r"L2NormalizePattern\w*": "the kernel's epsilon is 1e-12, and the formula's is another or none",
    r"testPaddedDilatedConv": "SAME padding is not the zeros that the Pad puts before the result",
    r"softplus": "log(exp(x) + 1) is infinite above 88.7",
}
QUANTIZED_TOLERANCE = 0.1
_DEFINITION = re.compile(r'\s*func\.func (?!private)(?:public )?@"?([\w.$-]+)')
_MENTION = re.compile(r"[\w.$-]+")


class Score(NamedTuple):
    where: str
    numbers: str
    rewrite: str  # Empty if there are no CHECK lines
    note: str


class ThroughFlatbuffer(Opt):
    """Runs the passes, writes the result as a .tflite file and reads that back, as the flatbuffer tests' pipes do."""

    def transform(self, module: Module) -> Module:
        module = super().transform(module)
        called = {name for function in module.functions for name in references(function)}
        [entry] = [function for function in module.functions if function.sym_name not in called]
        entry.export_as(DEFAULT_SIGNATURE, entry.input_names, entry.output_names)
        read = self.import_flatbuffer(as_flatbuffer(module), Selection())
        read.entries[0].attrs["sym_name"] = entry.sym_name
        return read


def round_trip(root: Path) -> tuple[int, list[str]]:
    """The number of chunks that expect no error, and the message of each that fails."""
    total, failures = 0, []
    for path in sorted(root.rglob("*.mlir")):
        for chunk in split_chunks(path.read_text("utf-8")):
            if "expected-error" in chunk.text:
                continue
            total += 1
            try:
                module = parse(chunk.text, str(path.relative_to(root)), chunk.first_line)
                verify_text(module)
                if print_module(parse(printed := print_module(module))) != printed:
                    failures.append(f"{path}:{chunk.first_line}: reads back to other text")
            except LitesmithError as error:
                failures.append(str(error).partition("\n")[0])
    return total, failures


def runs_of(text: str) -> Iterator[tuple[list[str], list[str]]]:
    """The flags of each RUN line's first command, with those that read a flatbuffer back, and its CHECK prefixes."""
    for line in re.findall(r"^// RUN: (.*)", re.sub(r"\\\n// RUN:", "", text), re.MULTILINE):
        command, _, checker = line.partition("|")
        command += "".join(re.findall(r"^ flatbuffer_translate( [^|]*)", checker))
        flags = [word for word in shlex.split(command)[1:] if word not in ("%s", "-o", "-")]
        # That only wraps FakeQuant ops, to keep upstream's folder away from them.
        flags = [flag for flag in flags if "test-raise-tf-targets" not in flag]
        prefixes = re.search(r"check-prefix(?:es)?[= ](\S+)", checker)
        yield flags, prefixes[1].split(",") if prefixes else ["CHECK"]


def check_lines_by_function(text: str, prefixes: list[str], names: set[str]) -> dict[str, list[tuple[str, str]]]:
    """A line belongs to the function that the last label named, or else to the last one defined."""
    directive = re.compile(
        rf"//\s*(?:{'|'.join(prefixes)})(?:-(LABEL|NEXT|SAME|DAG|NOT|COUNT-\d+))?(?:\{{LITERAL\}})?:(.*)"
    )
    lines, current = defaultdict(list), None
    for line in text.split("\n"):
        if defined := _DEFINITION.match(line):
            current = defined[1]
        elif found := directive.search(line):
            if found[1] == "LABEL" or re.search(r"func (private )?@", found[2]):
                current = next((word for word in _MENTION.findall(found[2]) if word in names), current)
            lines[current].append((found[1] or "", found[2]))
    return lines


def alone(module: Module, function: Function) -> Module:
    """A module of the function and what it refers to."""
    needed = [function]
    for each in needed:
        needed += {callee for name in references(each) if (callee := module.function(name))} - set(needed)
    single = Module.create(clone(each) for each in module.functions if each in needed)
    single.attrs = dict(module.attrs)
    return single


def unclamped(module: Module) -> Module:
    """A copy in which only constants are quantized."""
    copy = clone(module)
    for op in copy.walk():
        is_constant = op.results and all(value.constant for value in op.operands or op.results)
        for value in (*(() if is_constant else op.results), *(v for region in op.regions for v in region.arguments)):
            if value.type.quant:
                value.type = value.type.with_dtype(value.type.quant.expressed)
    return copy


def score_function(
    before: Module, name: str, opt: Opt, lines: list[tuple[str, str]], tolerance: float
) -> tuple[str, str, str]:
    expectation = read_expectation(lines)
    is_scored = bool(expectation.ops or expectation.forbidden)
    try:
        verify_text(before)
        relate_dynamic_sizes(before)
        after = clone(before)
        after.trusts_declared_shapes = before.trusts_declared_shapes
        result = opt.transform(after).function(name)
    except LitesmithError as error:
        return "failed", "missed" * is_scored, error.problems[0].message
    if result is None:
        return "failed", "missed" * is_scored, "the function is gone"
    _, verdict, reason = compare_function(before, after, name, tolerance)
    if verdict is Equivalence.DIFFERS and tolerance == QUANTIZED_TOLERANCE:
        _, verdict, reason = compare_function(unclamped(before), unclamped(after), name, tolerance)
        verdict = Equivalence.SAME if verdict is Equivalence.UNCHANGED else verdict
    departure = mismatch(result, expectation) if is_scored else None
    if verdict is Equivalence.DIFFERS:
        return verdict.value, "missed" * is_scored, reason
    if departure is None:
        return verdict.value, "as upstream" * is_scored, reason
    if any(re.fullmatch(pattern, name) for pattern in UPSTREAM_IS_WRONG):
        return verdict.value, "corrected", departure
    ours, names_before = computing_ops(result), {op.name for op in before.walk()}
    upstream_gives_up = any(op.name.startswith("tf.") for op in expectation.ops if op.name in names_before)
    if verdict is Equivalence.SAME and upstream_gives_up and all(op.dialect == "tfl" for op in ours):
        return verdict.value, "better", departure
    left_alone = {op.name for op in ours if op.dialect != "tfl"} & names_before
    is_lowered = left_alone <= {op.name for op in expectation.ops}
    is_better = (
        verdict is Equivalence.SAME and is_lowered and len(ours) <= expectation.op_count and tolerance == TOLERANCE
    )
    is_better |= (
        verdict is Equivalence.UNCHANGED and is_lowered and len(ours) < expectation.op_count and tolerance == TOLERANCE
    )
    listed = " ".join(op.name.removeprefix("tfl.") for op in ours[:12])
    return verdict.value, "better" if is_better else "missed", f"{departure}; we give: {listed}"


def score_run(path: Path, flags: list[str], prefixes: list[str], suite: str) -> Iterator[Score]:
    opt = (ThroughFlatbuffer if suite == "flatbuffers" else Opt)(read_command_line(flags)[1], lambda message: None)
    tolerance = QUANTIZED_TOLERANCE if suite.startswith("quantization") else TOLERANCE
    text = path.read_text("utf-8")
    for chunk in split_chunks(text) if opt.options.split_input else [Chunk(text)]:
        module = parse(chunk.text, path.name, chunk.first_line)
        functions = [function for function in module.functions if function.regions]
        lines = check_lines_by_function(chunk.text, prefixes, {function.sym_name for function in module.functions})
        for function in functions:
            name = function.sym_name
            if suite == "HLO convolution" and not any(op.name.endswith("hlo.convolution") for op in function.walk()):
                continue
            if lines[name] or (prefixes == ["CHECK"] and function.sym_visibility == "public"):
                before = alone(module, function)
                where = f"{path.name}:{function.location.frames[0].line if function.location.frames else ''} @{name}"
                yield Score(f"{where} [{prefixes[0]}]", *score_function(before, name, opt, lines[name], tolerance))


def score_suite(root: Path, suite: str, skipped: list[str]) -> Iterator[Score]:
    for path in (path for pattern in SUITES[suite] for path in sorted(root.glob(pattern))):
        for flags, prefixes in runs_of(path.read_text("utf-8")):
            try:
                yield from score_run(path, flags, prefixes, suite)
            except UsageError as error:
                skipped.append(f"{path.name} [{prefixes[0]}]: {error.problems[0].message}")


def summary(name: str, counts: Counter[str]) -> tuple[str, ...]:
    scored = sum(counts[verdict] for verdict in REWRITES)
    checked = scored - sum(counts[f"{verdict}, unchecked"] for verdict in REWRITES)
    pairs = (counts["missed"], scored), (counts["missed"] - counts["missed, unchecked"], checked)
    shares = [f"{1 - missed / total:.1%}" if total else "" for missed, total in pairs]
    return name, *(str(counts[column]) for column in ("functions", *NUMBERS, *REWRITES)), *shares


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("root", type=Path, help="the folder of upstream's test files")
    parser.add_argument("--only", default="", metavar="REGEX", help="the suites to run; `round trip` is one")
    parser.add_argument("--details", action="store_true", help="list each function that is wrong, failed or missed")
    args = parser.parse_args()
    if re.search(args.only, "round trip"):
        total, failures = round_trip(args.root)
        print(f"round trip: {total - len(failures)} of {total} chunks ({1 - len(failures) / total:.1%})")
        print(*(f"  {failure}\n" for failure in failures if args.details), sep="")
    rows = [("suite", "functions", *NUMBERS, *REWRITES, "score", "without unchecked")]
    totals: dict[str, Counter[str]] = {"all core passes": Counter(), "all further passes": Counter()}
    skipped: list[str] = []
    for suite in (suite for suite in SUITES if re.search(args.only, suite)):
        scores = list(score_suite(args.root, suite, skipped))
        counts = Counter(verdict for score in scores for verdict in (score.numbers, score.rewrite))
        counts["functions"] = len(scores)
        counts.update(f"{score.rewrite}, unchecked" for score in scores if score.numbers == "unchecked")
        totals["all core passes" if suite in CORE_SUITES else "all further passes"] += counts
        rows.append(summary(suite, counts))
        for score in scores if args.details else ():
            if score.rewrite == "missed" or score.numbers in ("differs", "failed"):
                print(f"{score.numbers.upper()} {score.where}: {score.note}")
    print(table([*rows, *(summary(*total) for total in totals.items())], align="<" + ">" * 12))
    print(*(f"not run: {line}" for line in skipped), sep="\n")


if __name__ == "__main__":
    main()
