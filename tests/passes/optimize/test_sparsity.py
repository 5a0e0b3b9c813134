"""Pruned weights are stored sparsely, and LiteRT computes the same from them, with XNNPACK and without it."""

import warnings

import numpy as np
import pytest

import litesmith
from litesmith.dialects import tfl
from litesmith.dialects.tfl.arrays import Densify, SparseConstant
from litesmith.exporters.tflite import tflite_bytes
from litesmith.formats.tflite.sparsity import encode, encoded_bytes, layouts_of
from litesmith.ir.text.printer import module_lines
from litesmith.passes.optimize.speed import winograd
from litesmith.verify.metrics import snr_db
from support.quantizing import normal_samples
from support.rules import build, op_names
from support.runtimes import run_all


def pruned(*shape, block=1, share=0.2):
    random = np.random.default_rng(shape)
    kept = np.repeat(random.random((*shape[:-1], shape[-1] // block)) < share, block, -1)
    return (random.normal(size=shape) * kept / 4).astype(np.float32)


def network(g, block=1, batch=None):
    x = g.input(batch, 4, 4, 16)
    window = {"padding": "SAME", "stride_h": 1, "stride_w": 1, "fused_activation_function": "RELU"}
    x = g.reshape(g.op(tfl.Conv2D, x, g.constant(pruned(32, 3, 3, 16)), g.weights(32), **window), [-1, 512])
    x = g.op(tfl.Tanh, g.fully_connected(x, g.constant(pruned(64, 512, block=block) / 2), g.weights(64)))
    return g.fully_connected(x, g.constant(pruned(48, 64, block=block)))


def saved(module, folder):
    (path := folder / "model.mlir").write_text("".join(module_lines(module)))
    return path


def assert_same_in_litert(files, calls, least_db):
    for runtime in ("litert", "litert-builtin"):
        want, got = run_all(runtime, [(bytes(file), calls) for file in files])
        assert not isinstance(got, str), got
        assert all(snr_db(a, b) > least_db for (a,), (b,) in zip(want, got, strict=True))


def test_litert_expands_each_layout_to_the_weights():
    weights = pruned(16, 3, 1, 32)

    def make(g, layout):
        stored = g.create(SparseConstant, [g.constant(weights)], layout._asdict()).result
        return g.add(g.create(Densify, [stored]).result, g.input(1))

    layouts = layouts_of(weights.shape)
    jobs = [(tflite_bytes(build(make, layout)), [[np.zeros(1, np.float32)]]) for layout in layouts]
    for layout, ((got,),) in zip(layouts, run_all("litert-builtin", jobs), strict=True):
        assert np.array_equal(got, weights), layout
        assert encode(weights, layout)[0].nbytes == encoded_bytes(weights != 0, layout, 4)[0]


@pytest.mark.parametrize(
    ("mode", "block"),
    [
        (None, 4),
        ("fp16", 1),
        ("weights", 16),
        ("dynamic", 1),
        ("dynamic", 16),
        ("int8", 1),
        ("int8", 16),
        ("int16x8", 16),
    ],
)
def test_the_file_is_smaller_and_computes_the_same(tmp_path, mode, block):
    module = build(network, block)
    options = {"quantize": mode, "calibration": normal_samples(module, 8)} if mode else {}
    dense, sparse = (
        litesmith.convert(saved(module, tmp_path), sparse=flag, verify=False, **options) for flag in (False, True)
    )
    assert len(bytes(sparse)) < 0.62 * len(bytes(dense))
    x = np.random.default_rng(0).normal(size=(3, 4, 4, 16)).astype(np.float32)
    assert_same_in_litert([dense, sparse], [[x[:1]], [x], [x[:1]]], 25 if mode in ("dynamic", "int8") else 70)


@pytest.mark.parametrize(("block", "expanded"), [(1, 3), (4, 2)])
def test_a_dense_layer_with_a_bias_reads_blocks_as_they_are(tmp_path, block, expanded):
    assert litesmith.convert(saved(build(network, block), tmp_path), sparse=True).report.ops["DENSIFY"] == expanded


def test_a_table_is_sparse_but_weights_with_few_zeros_are_not(tmp_path):
    def make(g):
        rows = g.gather(g.constant(pruned(100, 64)), g.argmax(g.input(2, 100), 1))
        return g.fully_connected(rows, g.constant(pruned(64, 64, share=0.9)))

    result = litesmith.convert(saved(build(make), tmp_path), sparse=True, require_check=True)
    assert result.report.ops["DENSIFY"] == 1


def test_a_sparse_file_stays_sparse_where_the_target_reads_it(tmp_path):
    first = litesmith.convert(saved(build(network, 4, 1), tmp_path), sparse=True)
    first.save(path := tmp_path / "sparse.tflite")
    assert len(bytes(litesmith.convert(path))) <= len(bytes(first)) + 64
    with pytest.warns(UserWarning, match="micro cannot read sparse weights"):
        dense = litesmith.convert(path, target="micro")
    calls = normal_samples(build(network), 1)
    assert (
        snr_db(run_all("litert", [(bytes(first), calls)])[0][0][0], run_all("micro", [(bytes(dense), calls)])[0][0][0])
        > 80
    )


def test_sparse_mlir_converts_for_a_target_without_the_encoding(tmp_path):
    litesmith.convert(saved(build(network, 4, 1), tmp_path), sparse=True, to="mlir").save(
        path := tmp_path / "sparse.mlir"
    )
    with warnings.catch_warnings(action="ignore"):
        assert "DENSIFY" not in litesmith.convert(path, target="micro", require_check=True).report.ops


def test_a_saved_model_cannot_be_sparse(tmp_path):
    with pytest.raises(litesmith.UsageError, match=r"--sparse is for a \.tflite file"):
        litesmith.convert(saved(build(network), tmp_path), sparse=True, to="saved-model")


@pytest.mark.parametrize("kind", ["plain", "pruned", "clustered"])
def test_winograd_leaves_pruned_and_clustered_filters(kind):
    def make(g):
        filter = pruned(64, 3, 3, 64, share=0.5 if kind == "pruned" else 1)
        filter = g.constant(np.sign(filter) if kind == "clustered" else filter)
        y = g.op(tfl.Conv2D, g.input(1, 32, 32, 64), filter, g.weights(64), padding="SAME", stride_h=1, stride_w=1)
        return [y, g.dense(g.input(1, 1024), 512)]  # The model has to be large enough for the filter to grow.

    winograd(module := build(make))
    assert (op_names(module).count("conv_2d") > 1) == (kind == "plain")


@pytest.mark.parametrize("mode", ["fp16", "dynamic"])
def test_rounded_weights_stay_dense_for_a_layer_that_xnnpack_may_leave(tmp_path, mode):
    def make(g):
        x = g.input(1, 64)
        return g.op(tfl.FullyConnected, x, g.constant(pruned(64, 64)), g.reshape(x, [64]))

    assert "DENSIFY" not in litesmith.convert(saved(build(make), tmp_path), sparse=True, quantize=mode).report.ops
