import json
from pathlib import Path

import pytest

from litesmith.errors import ConversionError, UsageError
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.recipe import INT8, Precision, Recipe, Rule, read_recipe

SAMPLE = Path(__file__).parent / "data" / "recipe_v1.json"
RULES = (Rule(Precision("int16x8"), "block_*/attention"), Rule(Precision("dynamic", 4, 32), op="FULLY_CONNECTED"))


def test_a_recipe_of_version_1_reads_and_writes_back():
    recipe = read_recipe(SAMPLE)
    assert recipe == Recipe(INT8, RULES, ("equalize", "bias"))
    assert recipe.encode() == SAMPLE.read_bytes().replace(b"\r\n", b"\n")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_from_a_windows_editor(tmp_path, encoding):
    (tmp_path / "r.json").write_text(SAMPLE.read_text(), encoding, newline="\r\n")
    assert read_recipe(tmp_path / "r.json") == read_recipe(SAMPLE)


def test_only_a_star_is_special_in_a_name():
    assert Rule(INT8, "a[0].*").matches(["a[0].weight"], "ADD")
    assert not Rule(INT8, "a[0].*").matches(["a0x"], "ADD")
    assert not Rule(INT8, "a").matches(["ab"], "ADD")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"mode": "int7"}, "needs a 'mode'"),
        ({"layer": []}, "unknown key 'layer'"),
        ({"repairs": ["magic"]}, "'repairs' must be"),
        ({"layers": [{"mode": "float"}]}, "entry 1 of 'layers' needs a 'layer' or an 'op'"),
        ({"layers": [3]}, "must be a JSON object"),
        ({"block_size": 32}, "needs the mode weights or dynamic"),
        ({"mode": "fp16", "weight_bits": 4}, "needs a mode with integer weights"),
        ({"mode": "weights", "block_size": 7}, "multiple of 32"),
    ],
)
def test_a_wrong_recipe_is_refused_with_its_cause(tmp_path, changes, message):
    (tmp_path / "r.json").write_text(json.dumps({"version": 1, "mode": "int8"} | changes))
    with pytest.raises(ConversionError, match=message):
        read_recipe(tmp_path / "r.json")


def test_a_syntax_error_names_its_line(tmp_path):
    (tmp_path / "r.json").write_text('{\n"version": 1,\n}')
    with pytest.raises(ConversionError, match=r"r\.json: the recipe is not JSON.*line [23]"):
        read_recipe(tmp_path / "r.json")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"calibration": "x.npz"}, "need a mode"),
        ({"mode": "int4"}, "cannot be 'int4'"),
        ({"mode": "auto"}, "needs samples"),
        ({"mode": "dynamic", "io_type": "int8"}, "integer --io-type"),
        ({"mode": "fp16", "integer_only": True}, "--integer-only needs"),
        ({"mode": "int8", "weight_bits": 4}, "weights or dynamic"),
        ({"mode": "int8", "default_range": (1, -1)}, "MIN below MAX"),
        ({"mode": "int8", "skip_repairs": ("all",)}, "--no-repair cannot be"),
    ],
)
def test_options_that_make_no_sense(options, message):
    with pytest.raises(UsageError, match=message):
        QuantizeOptions(**options).check()
