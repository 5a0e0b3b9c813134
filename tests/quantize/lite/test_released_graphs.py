"""Saved statistics and recipes name the tensors and layers of the graph that the quantizer gets, so it must not change.

The files in ../data were written by release 0.1.0. A new rewrite belongs in `stages._for_speed`.
"""

import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

import litesmith
from litesmith.cli.main import build_parser
from litesmith.importers import load
from litesmith.ir import run_passes
from litesmith.pipeline.conversion import passes_for
from litesmith.pipeline.input_specs import parse_input
from litesmith.pipeline.options import Options
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.lite import compose, measure
from litesmith.quantize.lite.draft import name_layers

ROOT = Path(__file__).resolve().parents[3]
DATA, SHARED = ROOT / "tests" / "quantize" / "data", ROOT.parent / "shared"


def outline(folder):
    """A digest of the ops, the names that statistics use, and those that recipes use."""
    case = json.loads((folder / "case.json").read_text("utf-8"))
    args = build_parser().parse_args(["convert", "model", "-o", "model.tflite", *case["flags"]])
    options = Options(tuple(map(parse_input, args.input)), tuple(args.output), quantize=QuantizeOptions("int8"))
    module = load(folder / case["model"], options.selection)
    run_passes(module, passes_for(options))
    compose.prepare(module, for_integers=True)
    ops = [(op.name, [str(value.type) for value in op.results]) for op in module.walk()]
    names = [*measure.tensors_to_measure(module), *name_layers(module).values()]
    return hashlib.sha256(repr((ops, names)).encode()).hexdigest()[:12]


def test_the_released_statistics_and_recipe_of_the_example_give_a_good_file():
    samples = dict(np.load(ROOT / "examples" / "shapes.npz"))
    result = litesmith.convert(
        ROOT / "examples" / "shapes",
        statistics=DATA / "shapes_statistics_v1.npz",
        recipe=DATA / "shapes_recipe_v1.json",
        sample={name: array[0] for name, array in samples.items()},
    )
    assert result.report.quantization.status == "passed"
    assert result.report.quantization.fidelity.snr_db > 20


@pytest.mark.slow
@pytest.mark.skipif(not SHARED.exists(), reason="needs the shared models")
@pytest.mark.parametrize(("name", "released"), json.loads((DATA / "graphs_v1.json").read_text()).items())
def test_real_models_reach_the_quantizer_as_they_did(name, released):
    assert outline(SHARED / "models" / name) == released
