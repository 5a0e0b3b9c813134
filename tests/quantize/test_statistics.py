import itertools
from pathlib import Path

import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.quantize.histogram import Histogram, least_error_range, percentile_range
from litesmith.quantize.statistics import HUGE, Collector, Request, summarize
from litesmith.quantize.statistics_file import Entry, Origin, encode_statistics, read_statistics
from support.rules import build

SOURCE = build(lambda g: g.dense(g.input(1, 2)))
SAVED = Path(__file__).parent / "data" / "statistics_v1.npz"


def collected(batches, request=Request()):  # noqa: B008
    collector = Collector(request)
    for batch in batches:
        collector.add(summarize(np.asarray(batch, np.float32), request))
    return collector


def test_the_histogram_of_one_batch():
    histogram = Histogram.of(np.array([0.0, 1, 2, 3, 10]), 8)
    assert (histogram.lower, histogram.width, histogram.counts.tolist()) == (0, 2, [2, 2, 0, 0, 0, 1, 0, 0])


def test_later_batches_add_bins_and_share_their_counts_by_overlap():
    total = Histogram(0, 1, np.array([1, 1])).plus(Histogram(-2, 2, np.array([4, 0, 6])))
    assert (total.lower, total.width, total.counts.tolist()) == (-2, 1, [2, 2, 1, 1, 3, 3])


def test_a_histogram_stays_small_whatever_comes_after_its_first_batch():
    total = Histogram.of(np.zeros(3))
    for values in ([0, 0], [1e-9, 2e-9], [5, 5], [-1e9, 1e9]):
        total = total.plus(Histogram.of(np.array(values, np.float32)))
    assert len(total.counts) <= 2050
    assert total.counts.sum() == pytest.approx(11)


def test_min_max_and_average_min_max():
    batches = [[-1, 2], [-3, 6]]
    assert collected(batches).range() == (-3, 6)
    assert collected(batches, Request(method="average-min-max")).range() == (-2, 4)


def test_percentile():
    assert percentile_range(Histogram(0, 1, np.array([1, 9, 80, 9, 1])), 1, 99) == (1.5, 3.5)


def test_the_pruned_search_finds_what_trying_every_pair_does():
    counts = np.bincount(np.random.default_rng(0).laplace(20, 1.5, 10**6).astype(int).clip(0, 47), minlength=48)
    histogram = Histogram(-20, 1, counts)
    middles = histogram.middles

    def error(pair):
        scale = (pair[1] - pair[0]) / 255
        zero = np.rint(-pair[0] / scale)
        return np.sum(counts * (middles - scale * (np.clip(np.rint(middles / scale) + zero, 0, 255) - zero)) ** 2)

    assert least_error_range(histogram) == min(itertools.combinations(middles, 2), key=error)


@pytest.mark.slow
@pytest.mark.parametrize(("method", "number"), [("mse", 4), ("mse-max-frequency", 5), ("mse-symmetric", 6)])
def test_the_mse_methods_agree_with_tensorflow(method, number):
    package = "tensorflow.compiler.mlir.quantization"
    algorithm = pytest.importorskip(f"{package}.tensorflow.calibrator.calibration_algorithm")
    statistics = pytest.importorskip(f"{package}.tensorflow.calibrator.calibration_statistics_pb2")
    config = pytest.importorskip(f"{package}.stablehlo.quantization_config_pb2")
    histogram = Histogram.of(np.random.default_rng(1).standard_t(3, 10**5), 64)
    theirs = {"bin_width": histogram.width, "lower_bound": histogram.lower, "hist_freq": histogram.counts.tolist()}
    want = algorithm.get_min_max_value(
        statistics.CalibrationStatistics(histogram_statistics=theirs),
        config.CalibrationOptions(calibration_method=number),
    )
    assert least_error_range(histogram, method) == pytest.approx(want)


def test_channels_are_measured_apart_in_bounded_memory():
    batches = np.random.default_rng(0).normal([0, 10], [1, 0.1], (100, 50, 2))
    found = collected(batches, Request(2, keeps_rows=True)).statistics()
    np.testing.assert_allclose(found.highs.max(0), batches.max((0, 1)), rtol=1e-6)
    np.testing.assert_allclose(found.mean, batches.mean((0, 1)), rtol=1e-4)
    np.testing.assert_allclose(found.power, (batches**2).mean((0, 1)), rtol=1e-4)
    assert (found.highs.shape, found.rows.shape, found.row_count) == ((32, 2), (256, 2), 5000)


def test_infinities_count_as_huge_and_empty_tensors_not_at_all():
    collector = collected([[-np.inf, 1], []])
    assert collector.batches == 1
    assert collector.range() == pytest.approx((-HUGE, 1))


def test_saved_statistics_read_back_and_so_do_those_of_version_1(tmp_path):
    found = collected([[[1, -2], [3, 4]]], Request(2, keeps_rows=True)).statistics()
    (tmp_path / "s.npz").write_bytes(encode_statistics([Entry("0:x", Origin("x"), found)], SOURCE, "sample"))
    for path, version in ((tmp_path / "s.npz", 2), (SAVED, 1)):
        file = read_statistics(path, SOURCE)
        assert (file.version, file.is_proven, file.entries[0].origin) == (version, version == 2, Origin("x"))
        np.testing.assert_equal(tuple(file.entries[0].statistics), tuple(found))


def test_later_versions_and_other_files_are_refused(tmp_path):
    np.savez(tmp_path / "later.npz", header='{"version": 3}')
    with pytest.raises(ConversionError, match="have version 3"):
        read_statistics(tmp_path / "later.npz", SOURCE)
    np.savez(tmp_path / "samples.npz", x=np.zeros(3))
    (tmp_path / "cut.npz").write_bytes(SAVED.read_bytes()[:100])
    for name in ("samples.npz", "cut.npz"):
        with pytest.raises(ConversionError, match="not a file of statistics"):
            read_statistics(tmp_path / name, SOURCE)
    with pytest.raises(ConversionError, match="cannot read"):
        read_statistics(tmp_path / "absent.npz", SOURCE)
