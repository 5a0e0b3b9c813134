import numpy as np
import pytest
import soundfile

import litesmith
from litesmith.samples.opening import open_samples
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import read_calls
from support.small_models import tf_module


def tone(rate, seconds):
    return 0.5 * np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate)


def read(folder, *shape, **options):
    module = tf_module(lambda g: g.exp(g.input(*shape)))
    calls = read_calls(open_samples(folder, DataOptions(**options), module), module.entries)
    return [call.inputs["input_0"] for call in calls]


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
def test_a_recording_is_cut_into_clips(tmp_path, subtype):
    soundfile.write(tmp_path / "a.WAV", tone(8000, 0.25), 8000, subtype, format="WAV")
    np.testing.assert_allclose(read(tmp_path, None, 800, 1), tone(8000, 0.2).reshape(2, 1, 800, 1), atol=0.01)


def test_it_is_mixed_down_resampled_and_padded(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.outer(tone(44100, 0.1), [1.5, 0.5]), 44100)
    [[clip]] = read(tmp_path, 1, 1000, sample_rate=8000)
    np.testing.assert_allclose(clip[50:750], tone(8000, 0.1)[50:750], atol=2e-3)
    assert not clip[800:].any()


def test_an_open_length_takes_it_whole(tmp_path):
    soundfile.write(tmp_path / "a.flac", tone(8000, 0.1), 8000)
    assert [clip.shape for clip in read(tmp_path / "a.flac", None, None)] == [(1, 800)]


def test_what_is_unclear_is_refused(tmp_path):
    for rate in (8000, 16000):
        soundfile.write(tmp_path / f"{rate}.wav", tone(rate, 0.1), rate)
    with pytest.raises(litesmith.UsageError, match="differ in rate"):
        read(tmp_path, 1, 800)
    with pytest.raises(litesmith.ConversionError, match="can feed one waveform"):
        read(tmp_path, 1, 49, 10)
    (tmp_path / "cut.wav").write_bytes(b"RIFF")
    with pytest.raises(litesmith.ConversionError, match="cannot read the recording") as refusal:
        read(tmp_path, 1, 800, sample_rate=8000)
    assert refusal.value.file.endswith("cut.wav")
