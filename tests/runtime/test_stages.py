"""A large file is checked in stages, which have to compute what the whole file does."""

import numpy as np
import pytest

from litesmith.dialects.tfl.quantization import dequantize
from litesmith.exporters.tflite import write_tflite
from litesmith.formats.tflite.stages import STAGE_BYTES, StagedFile
from litesmith.runtime.interpreter import Interpreter
from litesmith.runtime.litert import LiteRT
from support.rules import build

WIDTH = 1024


def residual(g, batch=2):
    """Its input, an early result and a shared matrix are all needed by later stages."""
    x, shared = g.input(batch, WIDTH), g.constant(g.weights(WIDTH, WIDTH).array / 32)
    y = early = g.tanh(g.fully_connected(x, shared))
    for _ in range(9):
        y = g.add(y, g.tanh(g.fully_connected(y, g.constant(g.weights(WIDTH, WIDTH).array / 32), g.weights(WIDTH))))
    return [g.add(g.fully_connected(y, shared), x), early]


def written(module, folder, **options):
    with (path := folder / "model.tflite").open("w+b") as file:
        write_tflite(module, file, **options)
    return str(path)


@pytest.mark.parametrize("options", [{}, {"flatbuffer_limit": 1 << 20}], ids=["plain", "as past 2 GB"])
def test_stages_compute_the_whole_model_from_part_of_its_weights_each(options, tmp_path):
    module = build(residual)
    file = StagedFile(path := written(module, tmp_path, **options))
    assert len(file.stages) >= 4
    assert max(len(file.content(stage)) for stage in file.stages) < STAGE_BYTES + (1 << 16)
    with LiteRT() as runtime:
        runtime.load_in_stages(path)
        for seed in range(2):
            inputs = {"input_0": np.random.default_rng(seed).normal(size=(2, WIDTH)).astype(np.float32)}
            want, got = Interpreter(module).run(inputs), runtime.run(inputs)
            assert got.keys() == want.keys()
            for name in want:
                np.testing.assert_allclose(got[name], want[name], atol=1e-3)


def test_a_file_with_dynamic_shapes_has_no_stages(tmp_path):
    assert not StagedFile(written(build(lambda g: g.dense(g.dense(g.input(None, 8), 8), 8)), tmp_path), 1).stages


def test_widened_weights_stay_in_the_stage_of_their_layer(tmp_path):
    def make(g):
        y = g.input(1, 8)
        for _ in range(3):
            y = g.fully_connected(y, dequantize(g, g.constant(g.weights(8, 8).array.astype(np.float16))), g.weights(8))
        return y

    stages = StagedFile(written(build(make), tmp_path), 1).stages
    assert [(stage.operators, len(stage.inputs)) for stage in stages] == [(range(i, i + 2), 1) for i in (0, 2, 4)]
