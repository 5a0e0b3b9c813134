"""Small models for tests of the pipeline and the commands, and a way to break a conversion on purpose."""

from litesmith.driver import stages
from litesmith.ir import Location, Pass
from litesmith.ir.text import print_module
from support.paths import ROOT
from support.rules import TfGraph, build

EXAMPLE = ROOT / "examples" / "shapes"
EXAMPLE_SAMPLES = EXAMPLE.with_suffix(".npz")


def tf_module(make):
    """`make(g)` builds tf ops. The nodes are named `<op>_<n>`, and the signature `input_<n>` and `output_<n>`."""
    module = build(make, graph=TfGraph)
    for index, op in enumerate(op for op in module.entries[0].walk() if op.results and op.result.constant is None):
        op.result.name = f"{op.source_name}_{index}"
        op.location = Location(op.result.name, source_op=op.source_name)
    return module


def model_file(folder, make):
    path = folder / "model.mlir"
    path.write_text(print_module(tf_module(make), locations=True))
    return path


def add_pass(monkeypatch, function, *, after="tfl-legalize-tf"):
    """Slips `function` into every conversion, as the pass `broken-on-purpose`."""
    original = stages.to_tfl

    def to_tfl(options, **facts):
        passes = original(options, **facts)
        position = [each.name for each in passes].index(after) + 1
        return [*passes[:position], Pass("broken-on-purpose", function), *passes[position:]]

    monkeypatch.setattr(stages, "to_tfl", to_tfl)


def swap_subtractions(module):
    for op in module.walk():
        if op.name == "tfl.sub":
            op.set_operands(op.operands[::-1])
