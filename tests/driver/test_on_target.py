"""The check in the target's own runtime."""

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.driver import on_target
from litesmith.errors import CheckError, UsageError
from litesmith.ir import Quantization, Type, dtypes
from litesmith.runtime.devices import Device, DeviceUnavailable
from litesmith.runtime.runners import InterpreterRunner
from litesmith.targets import find_target
from support.gpu import require_gpu
from support.rules import build
from support.small_models import model_file


class Bench(Device):
    """Interprets the module, and adds `drift` to every float."""

    name = "the bench"

    def __init__(self, drift):
        self.drift = drift

    def load(self, path, module):
        if self.drift is None:
            raise DeviceUnavailable("it is unplugged")
        runner = InterpreterRunner(module)
        runner.watch = lambda _, x: x + np.float32(self.drift) if x.dtype.kind == "f" else x
        return runner

    def close(self):
        pass


@pytest.fixture
def convert(tmp_path):
    model = model_file(tmp_path, lambda g: g.tanh(g.conv(g.input(1, 6, 6, 2))))
    return lambda **options: litesmith.convert(model, **{"target": "gpu"} | options).report


def test_the_summary_says_where_it_ran(convert, monkeypatch):
    monkeypatch.setattr(on_target, "start_device", lambda _: Bench(0))
    report = convert()
    assert "the file was checked on the bench" in str(report)
    assert report.as_dict()["check"]["ran_on"] == "LiteRT's CPU kernels"
    assert report.as_dict()["target_check"]["status"] == "passed"


def test_without_the_runtime_the_file_is_written(convert, monkeypatch):
    monkeypatch.setattr(on_target, "start_device", lambda _: Bench(None))
    assert "not on the target: it is unplugged" in str(convert())


def test_a_file_that_is_wrong_there_is_refused(convert, monkeypatch):
    monkeypatch.setattr(on_target, "start_device", lambda _: Bench(0.1))
    with pytest.raises(CheckError, match="failed its check on the bench: output 'output_0' is off by"):
        convert()
    assert convert(keep_failed=True).target_check.status == "failed"


@pytest.mark.parametrize(("steps", "is_refused"), [(1, False), (12, True)])
def test_a_small_integer_output_may_be_off_by_a_step(tmp_path, steps, is_refused):
    class Rounding(Bench):
        def load(self, path, module):
            runner, (output,) = InterpreterRunner(module), module.entries[0].body.results
            runner.watch = lambda value, x: x - np.int8(steps) * np.sign(x) if value is output else x
            return runner

    def make(g):
        x = g.block.add_argument(Type(dtypes.I8, (1,), Quantization(dtypes.I8, (0.1,), (0,))))
        return g.op(tfl.Relu, x, type=x.type)

    samples = {"serving_default": [{"input_0": np.array([x], np.int8)} for x in (3, 40, 90)]}
    _, problem = on_target.check_on_device(Rounding(0), build(make), tmp_path, samples)
    assert (problem is not None) == is_refused


@pytest.mark.parametrize(
    ("text", "device"),
    [
        ('remove = "elu"', "gpu"),
        ("[ops]\nwhere = {}", None),
        ('device = "none"', None),
        ('device = "gpu"\nrank = 5', "gpu"),
    ],
)
def test_a_file_that_may_allow_more_does_not_inherit_the_device(tmp_path, text, device):
    (tmp_path / "t.toml").write_text(f'version = 2\nextends = "gpu"\n{text}')
    assert find_target(str(tmp_path / "t.toml")).device == device


def test_an_unknown_device(tmp_path):
    (tmp_path / "t.toml").write_text('version = 2\ndevice = "abacus"')
    with pytest.raises(UsageError, match="'abacus' is not known in device"):
        find_target(str(tmp_path / "t.toml"))


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"quantize": "int8", "io_type": "int8"}], ids=["float", "int8"])
def test_on_the_gpu(convert, options):
    require_gpu()
    samples = [{"input_0": x} for x in np.random.default_rng(0).normal(size=(20, 1, 6, 6, 2)).astype(np.float32)]
    verdict = convert(**options | ({"calibration": samples, "sample": samples[:3]} if options else {})).target_check
    assert (verdict.status, verdict.ran_on) == ("passed", "LiteRT's GPU accelerator")


@pytest.mark.slow
def test_an_op_that_the_gpu_leaves_to_the_cpu_is_named(tmp_path):
    require_gpu()
    (tmp_path / "t.toml").write_text('version = 2\nextends = "gpu"\ndevice = "gpu"\n[ops]\nlog_softmax = {}')
    model = model_file(tmp_path, lambda g: g.log_softmax(g.tanh(g.input(1, 4))))
    with pytest.raises(CheckError, match="LOG_SOFTMAX"):
        litesmith.convert(model, target=tmp_path / "t.toml")
