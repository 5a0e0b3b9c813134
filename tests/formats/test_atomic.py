import os
import threading

import pytest

from litesmith.errors import ConversionError
from litesmith.formats.atomic import atomic_file, atomic_folder, atomic_path


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_a_file_appears_only_at_the_end(tmp_path):
    with atomic_file(tmp_path / "a") as file:
        file.write(b"new")
        assert not (tmp_path / "a").exists()
    assert (tmp_path / "a").read_bytes() == b"new"
    assert names(tmp_path) == ["a"]


@pytest.mark.parametrize("failure", [ValueError, KeyboardInterrupt])
def test_a_failure_leaves_the_older_file(tmp_path, failure):
    (tmp_path / "a").write_bytes(b"old")
    with pytest.raises(failure), atomic_path(tmp_path / "a") as scratch:
        scratch.write_bytes(b"half")
        raise failure
    assert (tmp_path / "a").read_bytes() == b"old"
    assert names(tmp_path) == ["a"]


@pytest.mark.parametrize(("name", "cause"), [("missing/a", "does not exist"), (".", "it is a folder")])
def test_a_bad_path_is_told_before_any_work(tmp_path, name, cause):
    with pytest.raises(ConversionError, match=cause), atomic_path(tmp_path / name):
        pytest.fail("the block ran")


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_and_pipes_are_written_through(tmp_path):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    os.mkfifo(tmp_path / "pipe")
    received = []
    reader = threading.Thread(target=lambda: received.append((tmp_path / "pipe").read_bytes()), daemon=True)
    reader.start()
    for name in ("link", "pipe"):
        with atomic_file(tmp_path / name) as file:
            file.write(b"new")
    reader.join(10)
    assert received == [b"new"] == [(tmp_path / "real").read_bytes()]
    assert (tmp_path / "link").is_symlink() and (tmp_path / "pipe").is_fifo()


def test_an_earlier_output_folder_is_replaced_whole(tmp_path):
    for extra in ("stale", "fresh"):
        with atomic_folder(tmp_path / "out", parts=["model", "stale", "fresh"]) as scratch:
            (scratch / "model").touch()
            (scratch / extra).touch()
    with pytest.raises(ValueError), atomic_folder(tmp_path / "out", parts=["model", "stale", "fresh"]):
        raise ValueError
    assert names(tmp_path / "out") == ["fresh", "model"]
    assert names(tmp_path) == ["out"]


def test_somebody_elses_folder_is_not_replaced(tmp_path):
    (tmp_path / "thesis.tex").touch()
    with (
        pytest.raises(ConversionError, match="holds thesis"),
        atomic_folder(tmp_path, parts=["model"]),
    ):
        pytest.fail("the block ran")
