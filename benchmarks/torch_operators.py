"""Converts the sample calls of PyTorch's own operator database, and holds each against eager PyTorch.

    python benchmarks/torch_operators.py [--dtype int64] [--decomposed] [NAME...]

Needs torch and expecttest. All samples of an operator become one program; if that is refused, each gets its own.
"""

import argparse
import contextlib
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from pathlib import Path

import torch
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils import _pytree as pytree

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import litesmith
from litesmith.importers import load
from litesmith.ir.builtin import UnknownOp
from litesmith.runtime.interpreter import Interpreter
from support.runtimes import run_all
from support.torch_models import differences, eager, exported, saved

MOST_SAMPLES, MOST_ELEMENTS = 12, 20_000
NOT_REPEATABLE = ("empty", "rand", "normal", "uniform", "dropout", "rrelu", "bernoulli", "multinomial", "resize")


def samples_of(op, dtype):
    """The flattened arguments of some calls, spread over all of them. None has an empty tensor."""
    torch.manual_seed(0)
    calls = [pytree.tree_flatten(((each.input, *each.args), each.kwargs)) for each in op.sample_inputs("cpu", dtype)]
    calls = [
        (leaves, tree)
        for leaves, tree in calls
        if all(0 < x.numel() <= MOST_ELEMENTS and x.layout == torch.strided for x in leaves if torch.is_tensor(x))
    ]
    return calls[:: -(-len(calls) // MOST_SAMPLES) or 1]


def program_of(op, calls):
    """A function that makes all the calls, and its inputs."""

    def function(*tensors):
        given, results = iter(tensors), {}
        for index, (leaves, tree) in enumerate(calls):
            arguments, keywords = pytree.tree_unflatten(
                [next(given) if torch.is_tensor(x) else x for x in leaves], tree
            )
            results[str(index)] = pytree.tree_leaves(op.op(*arguments, **keywords))
        return results

    return function, [x.detach().contiguous() for leaves, _ in calls for x in leaves if torch.is_tensor(x)]


def judge(op, calls, decomposed):
    """The outcome, and its detail."""
    function, inputs = program_of(op, calls)
    with tempfile.TemporaryDirectory() as folder:
        try:
            expected, program = eager(function, inputs), exported(function, inputs)
            path = saved(program.run_decompositions() if decomposed else program, Path(folder))
        except Exception:
            return "not exported", ""
        try:
            module = load(path)
            if lacking := sorted({op.name for op in module.walk() if isinstance(op, UnknownOp) and not op.attrs}):
                return "unknown", ", ".join(lacking)
            model = bytes(litesmith.convert(path, verify=False))
            [entry] = module.entries
            arrays = [x.resolve_conj().numpy() for x in inputs]
            interpreted = Interpreter(module).run(dict(zip(entry.input_names, arrays, strict=True)))
        except litesmith.ConversionError as error:
            return "refused", error.problems[0].message
        except Exception:
            return "crashed", traceback.format_exc(-2)
    [answer] = run_all("litert", [(model, [arrays])])
    if isinstance(answer, str):
        return "crashed", answer
    for where, outputs in (("as imported", interpreted), ("in LiteRT", dict(zip(interpreted, answer[0], strict=True)))):
        for name, difference in differences(outputs, expected, 1e-4).items():
            leaves, tree = calls[int(name.partition("/")[0])]
            shown = pytree.tree_unflatten(
                [f"{x.dtype}{list(x.shape)}" if torch.is_tensor(x) else x for x in leaves], tree
            )
            return "wrong", f"{where}, output {name} of {shown}: {difference}"
    return "right", ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--decomposed", action="store_true", help="call run_decompositions() before saving")
    args, counts = parser.parse_args(), Counter()
    dtype = getattr(torch, args.dtype)
    warnings.simplefilter("ignore")
    for op in op_db:
        is_chosen = op.name in args.names if args.names else not any(word in op.name for word in NOT_REPEATABLE)
        calls = []
        with contextlib.suppress(Exception):
            calls = samples_of(op, dtype) if is_chosen and dtype in op.supported_dtypes("cpu") else []
        outcomes = [judge(op, calls, args.decomposed)] if calls else []
        if len(calls) > 1 and outcomes[0][0] in ("refused", "not exported"):
            outcomes = [judge(op, [call], args.decomposed) for call in calls]
        order = ("wrong", "crashed", "refused", "unknown", "right", "not exported")
        for outcome, detail in sorted(outcomes, key=lambda each: order.index(each[0]))[:1]:
            counts[outcome] += 1
            if detail:
                print(f"{op.full_name}: {outcome}: {detail}", flush=True)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int(counts["wrong"] + counts["crashed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
