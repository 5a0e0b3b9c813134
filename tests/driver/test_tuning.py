"""The choices are tested with made-up timings, since real ones depend on the computer."""

import json
from pathlib import Path

import pytest

import litesmith
from support.small_models import model_file

STORED = Path(__file__).with_name("timings_v1.json")


def network(g):
    """The estimate is that Winograd's F(4, 3) pays. The dense layer gives the filter room to grow."""
    return [
        g.conv(g.input(None, 28, 28, 64), outputs=64, padding="SAME"),
        g.matmul(g.input(1, 1000), g.weights(1000, 800)),
    ]


def convolutions(model, **keywords):
    return litesmith.convert(model, verify=False, **keywords).report.ops["CONV_2D"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    model, timings = model_file(folder, network), folder / "timings.json"
    return model, timings, litesmith.convert(model, tune=True, save_timings=timings)


def test_saved_timings_give_the_same_file(tuned):
    model, timings, result = tuned
    again = litesmith.convert(model, timings=timings, verify=False)
    assert bytes(again) == bytes(result)
    assert (result.report.tuning, again.report.tuning) == ("4 forms: 4 timed", "4 forms: 4 from stored timings")
    assert result.report.check.status == "passed"


def test_the_timings_overrule_the_estimate(tuned, tmp_path):
    model, timings, _ = tuned
    slower = {key: [1e6, 2e6] for key in json.loads(timings.read_text())["nanoseconds"]}
    (tmp_path / "slower.json").write_text(json.dumps({"version": 1, "nanoseconds": slower}))
    assert (convolutions(model), convolutions(model, timings=tmp_path / "slower.json")) == (6, 1)


def test_timings_of_version_1_open(tuned):
    assert convolutions(tuned[0], timings=STORED) == 4  # In that file, only a form of F(2, 3) is faster.


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"version": 2}', "version 2"),
        ("[]", "no file of timings"),
        ('{"version": 1, "nanoseconds": {"a": 1}}', "no file"),
    ],
)
def test_other_files_are_refused(tuned, tmp_path, content, message):
    (tmp_path / "x.json").write_text(content)
    with pytest.raises(litesmith.ConversionError, match=message):
        convolutions(tuned[0], timings=tmp_path / "x.json")


def test_another_device_cannot_be_timed_here(tuned):
    with pytest.raises(litesmith.UsageError, match="says nothing of"):
        convolutions(tuned[0], tune=True, target="micro")
