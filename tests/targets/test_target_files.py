from pathlib import Path

import numpy as np
import pytest

from litesmith.dialects.tfl.quantization import dequantize
from litesmith.errors import UsageError
from litesmith.targets import find_target
from support.rules import build

SAMPLE = Path(__file__).with_name("board-v1.toml")


def test_the_committed_sample():
    target = find_target(str(SAMPLE))
    assert (target.name, target.dynamic_shapes, target.costs) == ("my-board", False, {"tfl.conv_2d": 0.5})
    assert target.has("tfl.gelu") and not target.has("tfl.hard_swish") and not target.has("tfl.squared_difference")
    assert target.takes("tfl.conv_2d", "qi8", "qi8") and not target.takes("tfl.conv_2d", "qi16")
    assert (target.max_rank("tfl.gelu"), target.max_rank("tfl.add")) == (3, 4)
    concatenation = target.kernels["tfl.concatenation"]
    assert (concatenation.most_inputs, concatenation.without) == (4, ("activation",))
    assert not find_target("micro").has("tfl.gelu")


def test_a_file_saved_on_windows(tmp_path):
    (path := tmp_path / "board.toml").write_bytes(b"\xef\xbb\xbf" + SAMPLE.read_text().replace("\n", "\r\n").encode())
    assert find_target(str(path)) == find_target(str(SAMPLE))


def test_only_keeps_the_listed_operators(tmp_path):
    (path := tmp_path / "npu.toml").write_text('version = 1\nextends = "micro"\nonly = "add reshape"')
    target = find_target(str(path))
    assert (target.name, list(target.kernels)) == ("npu", ["tfl.add", "tfl.reshape"])
    assert not target.takes("tfl.add", "i64")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no version"),
        ("version = 3", "upgrade litesmith"),
        ("version = 2\n[nanoseconds]\ndense = [1, 2]", "a number for each of float, dynamic"),
        ("version = 1\nrank = ", "not TOML"),
        ('version = 1\nrank = "4"', "rank has to be a whole number"),
        ("version = 1\nruntime = 2.14", "in quotes"),
        ('version = 1\nextends = "mikro"', "did you mean 'micro'"),
        ('version = 1\nremove = ["conv2d"]', "did you mean 'conv_2d'"),
        ("version = 1\nremove = [3]", "list of names"),
        ("version = 1\ndynamic = true", "did you mean 'dynamic_shapes'"),
        ('version = 1\n[ops]\nadd = { types = "float" }', "'float' is not known in ops.add.types"),
        ("version = 1\n[ops]\nadd = 3", "ops.add has to be a table"),
        ("version = 1\n[costs]\nadd = -1", "not negative"),
    ],
)
def test_mistakes_name_the_file_and_the_key(tmp_path, text, message):
    (path := tmp_path / "bad.toml").write_text(text)
    with pytest.raises(UsageError, match=rf"(?s)bad\.toml.*{message}"):
        find_target(str(path))


@pytest.mark.parametrize(("name", "message"), [("mirco", "no target 'mirco'"), ("litert:1.2", "too old")])
def test_unknown_names(name, message):
    with pytest.raises(UsageError, match=message):
        find_target(name)


def test_runtimes_by_version():
    assert find_target("2.14") == find_target("litert:2.14")
    assert find_target("litert:2.9").runtime == (2, 9, 0)
    assert find_target("litert:2.19").max_rank("tfl.slice") == 5 < find_target("litert:2.23").max_rank("tfl.slice")


def test_dequantizing_a_constant_costs_time_only_in_a_static_arena():
    module = build(lambda g: g.add(g.input(64), dequantize(g, g.constant(np.arange(64, dtype=np.float16)))))
    (op,) = (op for op in module.walk() if op.name == "tfl.dequantize")
    assert find_target("litert").cost(op) == 0 < find_target("micro").cost(op)
