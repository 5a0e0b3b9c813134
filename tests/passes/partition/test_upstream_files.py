"""Upstream's own test files: the same devices, subgraphs, calls and costs as their CHECK lines."""

import re
import shlex

import numpy as np
import pytest

from litesmith.cli.opt import read_command_line
from litesmith.driver.opt import Opt
from litesmith.ir.text import parse
from litesmith.ir.text.chunks import split_chunks
from support.paths import ROOT

FOLDER = ROOT.parent / "shared/mlir/experimental/tac/tests"
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="../shared is absent")

OPS = r'(?:tfl|tf)\.(?!pseudo_|Const|no_value|yield|entry_)(\w+)[" (]'


def outputs(name):
    """For each RUN line and chunk with CHECK lines: those lines, and what we print."""
    text = (FOLDER / f"{name}.mlir").read_text()
    for command, checker in re.findall(r"RUN: \S+ (.*)\|(.*)", text):
        prefix = (re.findall(r"prefix(?:es)?=(\S+)", checker) or ["CHECK"])[0]
        opt = Opt(read_command_line([word for word in shlex.split(command) if word != "%s"])[1], print)
        for chunk in split_chunks(text):
            if lines := re.findall(rf"// {prefix}(?:-(?:DAG|SAME|NEXT))?:(.*)", chunk.text):
                yield "\n".join(lines), opt.run(chunk.text, name)


def ops_by_function(text):
    _, *pieces = re.split(r"func (?:private )?@(\w+)", text)
    return {name: sorted(re.findall(OPS, body)) for name, body in zip(pieces[::2], pieces[1::2], strict=True)}


def test_annotation():
    marks = r'tac.device = "(\w+)", tac.inference_type = "(\w+)"'
    for wanted, got in outputs("target-annotation"):
        assert re.findall(marks, got) == re.findall(marks, wanted)


@pytest.mark.parametrize("name", ["compute-cost", "get-op-cost"])
def test_costs(name):
    def costs(text):
        spelled = re.findall(r"tac.cost = ([\w.+-]+)", text)
        return [parse(f"module attributes {{a = {cost} : f32}} {{}}").attrs["a"] for cost in spelled]

    for wanted, got in outputs(name):
        np.testing.assert_allclose(costs(got), costs(wanted), rtol=1e-7)


@pytest.mark.parametrize("name", ["raise-target-subgraphs", "get-alternative-subgraph", "pick-subgraphs"])
def test_subgraphs_and_calls(name):
    for wanted, got in outputs(name):
        wanted = re.sub(r"\[\[FUNC_NAME.*?\]\]", "func_0_GPU_FLOAT", wanted)  # One test leaves the name open.
        assert re.findall(r"call @(\w+)", got) == re.findall(r"call @(\w+)", wanted)
        ours, theirs = ops_by_function(got), ops_by_function(wanted)
        assert name == "pick-subgraphs" or {each for each in ours if each.startswith("func_")} <= set(theirs)
        for function, ops in theirs.items():
            assert ours[function] == ops or not ops
