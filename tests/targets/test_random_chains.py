"""Random graphs, converted for a target, in that target's own runtime."""

import os
import sys

import numpy as np
import pytest

from litesmith.driver import stages
from litesmith.driver.options import Options
from litesmith.errors import ConversionError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.ir import run_passes
from litesmith.passes.legalize.stages import fix_batch_size
from litesmith.runtime.interpreter import Interpreter
from support.chains import Chain
from support.runtimes import OLD_PYTHON, run_all

COUNT = int(os.environ.get("LITESMITH_TARGET_CHAINS", "60"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*batch size")
@pytest.mark.parametrize(
    ("target", "runtime"), [("micro", "micro"), ("litert:2.14", "old"), ("gpu", "litert"), ("nnapi", "litert")]
)
def test_what_converts_runs_and_matches(target, runtime):
    if runtime == "old" and not OLD_PYTHON:
        pytest.skip("LITESMITH_TFLITE_2_14_PYTHON names no interpreter with tflite-runtime 2.14")
    if runtime == "micro":
        pytest.importorskip("tflite_micro")
    jobs, expected = {}, {}
    for seed in range(COUNT):
        module = Chain.numbered(seed).build()
        fix_batch_size(module, target=target)
        function, random = module.entries[0], np.random.default_rng(seed)
        inputs = [random.normal(size=np.abs(value.type.sizes)).astype(np.float32) for value in function.arguments]
        expected[seed] = Interpreter(module).call(function, inputs)
        try:
            run_passes(module, stages.to_tfl(Options(target=target)))
        except ConversionError:
            continue
        jobs[seed] = tflite_bytes(module), [inputs]
    assert len(jobs) >= 0.7 * COUNT
    answers = run_all(runtime, jobs.values(), OLD_PYTHON if runtime == "old" else sys.executable)
    faults = {seed: fault(answer, expected[seed]) for seed, answer in zip(jobs, answers, strict=True)}
    assert {seed: why for seed, why in faults.items() if why} == {}


def fault(answer, expected):
    if isinstance(answer, str):
        return answer
    for got, want in zip(answer[0], expected, strict=True):
        peak = np.abs(want).max(initial=1, where=np.isfinite(want))
        if got.shape != want.shape or not np.allclose(got, want, 0, 1e-4 * peak, equal_nan=True):
            return "differs"
    return None
