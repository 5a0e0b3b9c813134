"""Model files as users have them: in archives, in odd places, or not models at all."""

import gzip
import io
import pickle
import shutil
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest

import litesmith
from litesmith.errors import ConversionError
from litesmith.formats import archives, limits
from litesmith.importers import load
from support.paths import ROOT

EXAMPLE = ROOT / "examples" / "shapes"
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n"


def converted(model, folder):
    litesmith.convert(model, verify=False).save(output := folder / "out.tflite")
    return output.read_bytes()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return converted(EXAMPLE, tmp_path_factory.mktemp("clean"))


@pytest.fixture
def model(tmp_path):
    """The example, two folders down, beside the litter that archives bring."""
    model = shutil.copytree(EXAMPLE, tmp_path / "hub" / "mój model 模型" / "1")
    (tmp_path / "hub" / "README.md").write_text("about")
    shutil.copytree(EXAMPLE, tmp_path / "hub" / "__MACOSX" / "1")
    return model


def refusal(path):
    with pytest.raises(ConversionError) as raised:
        load(path)
    return str(raised.value)


def zipped(path, files):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.mark.parametrize("way", [".", "saved_model.pb", "..", "../.."])
def test_paths_near_a_saved_model(way, model, tmp_path, clean):
    assert converted((model / way).resolve(), tmp_path) == clean


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
@pytest.mark.parametrize("is_at_the_top", [True, False])
def test_archives_under_a_wrong_suffix(kind, is_at_the_top, model, tmp_path, clean):
    archive = Path(shutil.make_archive(str(tmp_path / "a"), kind, model if is_at_the_top else tmp_path / "hub"))
    assert converted(archive.rename(tmp_path / "download.h5"), tmp_path) == clean


def test_a_graph_that_is_compressed_or_named_like_a_saved_model(tmp_path):
    litesmith.convert(EXAMPLE, to="pb", verify=False).save(graph := tmp_path / "graph.pb")
    want = converted(graph, tmp_path)
    (tmp_path / "graph.pb.gz").write_bytes(gzip.compress(graph.read_bytes()))
    (folder := tmp_path / "folder").mkdir()
    shutil.copy(graph, folder / "saved_model.pb")
    for path in (tmp_path / "graph.pb.gz", folder, folder / "saved_model.pb"):
        assert converted(path, tmp_path) == want


def test_a_read_only_folder_is_not_written_to(model, tmp_path, clean):
    before = sorted(model.rglob("*"))
    for path in (*before, model):
        path.chmod(0o555)
    assert converted(model, tmp_path) == clean
    assert sorted(model.rglob("*")) == before


def test_several_models_are_listed_and_not_guessed_from(model):
    shutil.copytree(model, model.with_name("2"))
    assert "2 models here: 1, 2" in refusal(model.parent)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "is empty"),
        (POINTER, "git lfs pull"),
        (pickle.dumps({"weight": 1}, 2), "pickle"),
        (b'\x02\0\0\0\0\0\0\0{"a":1}', "safetensors"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b'{"format": "layers-model", "modelTopology": {}}', "TensorFlow.js"),
        (b'{"class_name": "Sequential", "config": {}}', "without weights"),
        (b'model_checkpoint_path: "ckpt-1"', "checkpoint"),
        (b"\x89PNG\r\n", "image"),
        (b"PK\x03\x04 cut short", "cannot be unpacked"),
        (gzip.compress(b"x" * 999)[:20], "cannot be unpacked"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_foreign_file_is_named(content, words, tmp_path):
    (path := tmp_path / "model.pb").write_bytes(content)
    assert words in refusal(path)
    assert "model.pb" in refusal(path)


def test_foreign_zip_files_are_named(tmp_path):
    np.savez(tmp_path / "x.npz", x=[1])
    assert "--sample" in refusal(tmp_path / "x.npz")
    assert "PyTorch" in refusal(zipped(tmp_path / "model.pt", {"archive/data.pkl": "", "archive/version": "3"}))


@pytest.mark.parametrize("name", ["", "variables", "variables.index", "variables.data-00000-of-00001"])
def test_a_checkpoint_without_a_graph(name, tmp_path):
    folder = shutil.copytree(EXAMPLE / "variables", tmp_path / "training")
    assert "training checkpoint" in refusal(folder / name)


def test_a_missing_shard_and_a_pointer_in_its_place(model):
    shard = model / "variables" / "variables.data-00000-of-00001"
    shard.write_bytes(POINTER)
    assert "git lfs pull" in refusal(model)
    shard.unlink()
    assert shard.name in refusal(model)


@pytest.mark.parametrize("name", ["../out", "a/../../out", "/out", "..\\out", "C:out"])
def test_a_name_never_leads_out_of_its_folder(name, tmp_path):
    with pytest.raises(ConversionError, match="lies outside"):
        limits.path_inside(tmp_path, name)


def test_a_member_never_leads_out_of_the_archive(tmp_path):
    (folder := tmp_path / "unpacked").mkdir()
    with pytest.raises(ConversionError, match="lies outside"):
        archives.unpack(zipped(tmp_path / "a.zip", {"../out": "x"}), folder)
    assert not (tmp_path / "out").exists()


def test_archives_that_trip_the_standard_library(tmp_path):
    assert "cannot be unpacked" in refusal(zipped(tmp_path / "nameless.zip", {zipfile.ZipInfo(""): b"x"}))
    sparse = tarfile.TarInfo("cut")
    sparse.type = tarfile.GNUTYPE_SPARSE
    header = bytearray(sparse.tobuf(tarfile.GNU_FORMAT))
    header[482], header[0] = 1, header[0] - 1  # "More of this header follows", under the same checksum.
    (tmp_path / "cut.tar").write_bytes(header)
    assert "cannot be unpacked" in refusal(tmp_path / "cut.tar")


def test_links_in_an_archive_are_left_out(tmp_path):
    link, file = tarfile.TarInfo("link"), tarfile.TarInfo("link/file")
    link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        archive.addfile(link)
        archive.addfile(file, io.BytesIO())
    archives.unpack(tmp_path / "a.tar", tmp_path / "unpacked")
    assert (tmp_path / "unpacked" / "link" / "file").exists()
    assert not (tmp_path / "file").exists()


def test_an_archive_that_claims_too_much_is_refused_before_it_is_written(tmp_path):
    huge = tarfile.TarInfo("zeros")
    huge.size = 3 << 30
    (path := tmp_path / "a.tar.gz").write_bytes(gzip.compress(huge.tobuf() + bytes(1 << 16)))
    assert "3,221,225,472 bytes when unpacked" in refusal(path)


def test_a_stream_that_grows_past_the_limit_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "UNPACKED_BYTES", limits.UNPACKED_BYTES._replace(most=1000))
    (path := tmp_path / "a.gz").write_bytes(gzip.compress(b"x" * 2000))
    assert "the limit is 1,000" in refusal(path)


def test_archives_in_archives_end(tmp_path):
    path = zipped(tmp_path / "0.zip", {"a.txt": "x"})
    for level in range(1, 7):
        path = zipped(tmp_path / f"{level}.zip", {path.name: path.read_bytes()})
    assert "nested too deeply" in refusal(path)
