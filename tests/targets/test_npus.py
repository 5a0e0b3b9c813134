"""The NPUs' target files against Vela, and the forms that bring each op within them."""

import contextlib
import importlib.util

import numpy as np
import pytest

from litesmith.dialects import tfl
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir.cloning import clone
from litesmith.passes.legalize.npu import legalize_for_npu
from litesmith.runtime.vela import Vela
from litesmith.targets import find_target
from support.converting import run_in_litert
from support.npu_probes import PROBES, in_integers, with_integers
from support.rules import assert_keeps_numbers, build

NPUS = ("ethos-u55", "ethos-u65", "ethos-u85", "edgetpu")
STRICTER_THAN_VELA = {"neg", "strided_slice, dropping", "reverse of two axes"}
NO_FORM = {
    "ethos-u55": {
        "sqrt", "greater", "equal", "conv, computed weights", "arg_max, deep", "arg_max of rows", "transpose, large",
        "gather of rows",
    },
    "ethos-u85": {"sqrt"},
}  # fmt: skip


@pytest.fixture(scope="module", params=NO_FORM)
def judged(request):
    """A target, and a function that says whether Vela puts all of a module on its NPU."""
    if importlib.util.find_spec("ethosu") is None:
        pytest.skip("Vela is not installed")
    target = find_target(request.param)

    def takes(module):
        with contextlib.suppress(ConversionError):
            return not vela.compile(tflite_bytes(module)).on_cpu
        return False

    with contextlib.closing(Vela(**target.device_settings)) as vela:
        yield target, takes


def is_whole(module, target):
    return all(target.npu.accepts(op) for op in module.walk() if op.dialect == "tfl")


def in_forms(make, target):
    """The graph in integers, with the forms that it gets before and after quantization."""
    legalize_for_npu(module := build(make), target.before_quantization())
    legalize_for_npu(with_integers(module), target)
    return module


def test_the_target_and_vela_agree(judged):
    target, takes = judged
    modules = {name: in_integers(make) for name, make in PROBES.items() if name not in STRICTER_THAN_VELA}
    assert [name for name, module in modules.items() if is_whole(module, target) != takes(module)] == []


def test_vela_takes_the_16_bit_ops_that_the_target_lists(judged):
    target, takes = judged
    modules = {name: in_integers(make, 16) for name, make in PROBES.items() if "," not in name}
    assert [name for name, module in modules.items() if is_whole(module, target) and not takes(module)] == []


def test_vela_takes_each_form(judged):
    target, takes = judged
    rejected = {name: make for name, make in PROBES.items() if not is_whole(in_integers(make), target)}
    assert {name for name, make in rejected.items() if not takes(in_forms(make, target))} == NO_FORM[target.name]


@pytest.mark.parametrize("name", PROBES)
def test_the_forms_keep_the_numbers(name):
    for target in map(find_target, ("ethos-u55", "edgetpu")):
        if not is_whole(module := build(PROBES[name]), floats := target.before_quantization()):
            assert_keeps_numbers(module, lambda module, t=floats: legalize_for_npu(module, t, is_final=True))
        before = in_integers(PROBES[name])
        legalize_for_npu(after := clone(before), target)
        if is_whole(after, target) and not is_whole(before, target):
            rng = np.random.default_rng(0)
            inputs = [rng.integers(-128, 128, x.shape, np.int8) for x in before.entries[0].arguments]
            steps = any(isinstance(op, tfl.Mean) for op in before.walk())  # Its kernels round in their own ways.
            outputs = (run_in_litert(each, *inputs, reference_kernels=True) for each in (before, after))
            for wanted, got in zip(*outputs, strict=True):
                assert np.abs(got.astype(int) - wanted).max() <= steps


@pytest.mark.parametrize("name", NPUS)
def test_litert_can_measure_whatever_the_npu_takes(name):
    litert, kernels = find_target(), find_target(name).npu.kernels
    pairs = [(op, type) for op, kernel in kernels.items() for type in kernel.types]
    assert [pair for pair in pairs if not litert.takes(*pair)] == []


def test_a_board_changes_the_npu_and_velas_settings(tmp_path):
    (tmp_path / "soc.ini").touch()
    text = 'version = 2\nextends = "ethos-u55"\nremove = "gelu"\n[vela]\nconfig = "soc.ini"\narena_cache_size = 4096'
    (path := tmp_path / "board.toml").write_text(text)
    board = find_target(str(path))
    assert (board.name, board.device, board.kernels) == ("board", "vela", find_target("micro").kernels)
    assert board.npu.has("tfl.tanh") and not board.npu.has("tfl.gelu")
    assert board.device_settings == {
        "accelerator_config": "ethos-u55-256",
        "config": str(tmp_path / "soc.ini"),
        "arena_cache_size": "4096",
    }
    path.write_text('version = 2\nextends = "ethos-u55"\n[vela]\noptimize = "Size"')
    with pytest.raises(UsageError, match="did you mean 'optimise'"):
        find_target(str(path))
