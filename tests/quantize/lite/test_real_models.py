import json

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import litesmith
from support.paths import SHARED
from support.runtimes import run_all

MODELS = SHARED / "models"


@pytest.mark.slow
@pytest.mark.skipif(not MODELS.exists(), reason="needs the shared models")
@pytest.mark.parametrize("name", ["mlperf_kws", "mlperf_resnet8", "mlperf_ad"])
def test_int8_files_run_in_litert_micro_and_agree_with_litert(name):
    pytest.importorskip("tflite_micro")
    case, recorded = json.loads((MODELS / name / "case.json").read_text()), np.load(MODELS / name / "io.npz")
    x = recorded["0/in/input_1"][:1]
    samples = x + np.random.default_rng(0).normal(0, 0.05 * x.std(), (16, *x.shape))
    options = {"quantize": "int8", "calibration": samples, "io_type": "int8", "target": "micro"}
    file = bytes(litesmith.convert(MODELS / name / case["model"], inputs={"input_1": x.shape}, **options))

    # XNNPACK rounds ties another way, which a softmax magnifies. The reference kernels round as Micro does.
    run = Interpreter(
        model_content=file, experimental_op_resolver_type=OpResolverType.BUILTIN_REF
    ).get_signature_runner()
    scale, zero_point = run.get_input_details()["input_1"]["quantization"]
    stored = np.rint(x / scale + zero_point).clip(-128, 127).astype(np.int8)
    (((got,),),) = run_all("micro", [(file, [[stored]])])
    (want,) = run(input_1=stored).values()
    assert np.ptp(want.astype(int)) > 50
    assert np.abs(got.astype(int) - want).max() <= 1
