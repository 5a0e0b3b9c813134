"""Asks a runtime which types and ranks each of its kernels takes, by running one-op models against the reference.

    python benchmarks/probe_kernels.py litert
    python benchmarks/probe_kernels.py micro
    python benchmarks/probe_kernels.py old --python old-env/bin/python

Prints the `[ops]` lines of a target file. A type counts if the op runs and is right, with XNNPACK and without.
"""

import argparse
import sys
from collections import defaultdict
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from litesmith.errors import LitesmithError
from litesmith.targets.operands import PLAIN_TYPES, index_type
from support.kernel_probes import RECIPES, Probe, Question
from support.runtimes import run_all

TYPES = [name for name in PLAIN_TYPES if name not in ("i2", "i4", "u4", "bf16")] + ["qi8", "qu8", "qi16"]
STORED_ONLY = ["qi2", "qi4", "qi32"]
HIGHEST_RANK = 9


def accepted(questions, args):
    probes = []
    for question in questions:
        try:
            probe = Probe(question)
            probes.append((probe, probe.job))
        except (LitesmithError, TypeError, ValueError, IndexError):
            continue  # No such model can be built.
    for runtime in [args.runtime] if args.runtime == "micro" else [f"{args.runtime}-builtin", args.runtime]:
        answers = run_all(runtime, [job for _, job in probes], args.python)
        faults = [probe.fault(answer) for (probe, _), answer in zip(probes, answers, strict=True)]
        for (probe, _), fault in zip(probes, faults, strict=True):
            if fault and args.verbose:
                print(f"# {runtime} {tuple(probe.question)}: {fault[:200]!r}", file=sys.stderr)
        probes = [pair for pair, fault in zip(probes, faults, strict=True) if not fault]
    return {probe.question: probe for probe, _ in probes}


def type_questions(name):
    recipe = RECIPES[name]
    types = TYPES + STORED_ONLY * (name in ("dequantize", "quantize", "embedding_lookup"))
    if recipe.seconds and name not in ("cast", "embedding_lookup"):
        types = [data for data in types if data[0] == "q" or data in ("f16", "f32")]
    seconds = [second for second in recipe.seconds if second in TYPES + STORED_ONLY] or [None]
    return [Question(name, data, second, recipe.rank) for data in types for second in seconds]


def further_questions(question, probe):
    if RECIPES[question.op].broadcasts:
        yield question._replace(broadcast=True)
    if question.rank and question.op != "cast":
        for rank in range(5, HIGHEST_RANK + 1):
            for broadcast in {False, RECIPES[question.op].broadcasts}:
                yield question._replace(rank=rank, broadcast=broadcast)
    if question.data in ("f32", "bool") and index_type(probe.op):
        yield from (question._replace(index="i64"), question._replace(index="i16"), question._replace(computed=True))


def rank_limit(question, found):
    """The highest rank up to which every one is taken, or None if there seems to be no limit."""
    if question not in found:
        return 0
    refused = (rank for rank in range(5, HIGHEST_RANK + 1) if question._replace(rank=rank) not in found)
    return next((rank - 1 for rank in refused), None) if question.rank and question.op != "cast" else None


def describe(questions, found):
    by_data = defaultdict(list)
    for question in questions:
        by_data[question.data].append(question.second)
    if questions[0].second:
        by_seconds = defaultdict(list)
        for data, seconds in by_data.items():
            by_seconds[",".join(seconds)].append(data)
        types = " ".join(f"{','.join(data)}:{seconds}" for seconds, data in by_seconds.items())
    else:
        types = " ".join(by_data)
    fields = [f'types = "{types}"']
    for key, broadcast in {"rank": False, "broadcast_rank": True}.items():
        limits = {q.data: rank_limit(q._replace(broadcast=broadcast), found) for q in questions}
        if (broadcast and not RECIPES[questions[0].op].broadcasts) or set(limits.values()) == {None}:
            continue
        if len(set(limits.values())) == 1:
            fields.append(f"{key} = {limits[questions[0].data]}")
        else:
            fields.append(f"{key} = {{ {', '.join(f'{t} = {n}' for t, n in limits.items() if n is not None)} }}")
    plain = next((question for question in questions if question.data in ("f32", "bool")), None)
    if plain and index_type(found[plain].op):
        if wider := [index for index in ("i16", "i64") if plain._replace(index=index) in found]:
            fields.append(f'indices = "{" ".join(sorted(["i32", *wider]))}"')
        if plain._replace(computed=True) not in found:
            fields.append("constant_indices = true")
    return f"{{ {', '.join(fields)} }}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("runtime", choices=["litert", "old", "micro"])
    parser.add_argument("ops", nargs="*", default=sorted(RECIPES))
    parser.add_argument("--python", default=sys.executable, help="an interpreter that has the runtime")
    parser.add_argument("--verbose", action="store_true", help="say why each refused model was refused")
    args = parser.parse_args()
    typed = accepted([question for name in args.ops for question in type_questions(name)], args)
    found = typed | accepted([more for pair in typed.items() for more in further_questions(*pair)], args)
    for name in args.ops:
        if questions := [question for question in typed if question.op == name]:
            print(f"{name} = {describe(questions, found)}")


if __name__ == "__main__":
    main()
