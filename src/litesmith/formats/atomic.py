"""Outputs that appear whole or not at all. A failure leaves whatever was at the path untouched."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from litesmith.errors import ConversionError


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives the path for a scratch file, which takes the place of `path` if the block ends without an exception.

    The block may write it, close it and let another process check it.
    """
    with _writing(path):
        if os.path.isdir(path):
            raise ConversionError(f"cannot write {path}: it is a folder", hint="name a file")
        is_stream = os.path.exists(path) and not os.path.isfile(path)  # A pipe or a device is fed, never replaced.
        target = Path(os.path.realpath(path))
        scratch = _scratch_beside(_temporary_folder() / target.name if is_stream else target)
        scratch.touch(exist_ok=False)  # Only to fail early.
        scratch.unlink()  # A writer would truncate it, and ext4 flushes a truncated file when it is closed.
    try:
        yield scratch
        with _writing(path):
            if is_stream:
                Path(path).write_bytes(scratch.read_bytes())
            else:
                os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)


@contextlib.contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """As `atomic_path`, but gives the scratch file open for writing."""
    with atomic_path(path) as scratch, _writing(path), scratch.open("w+b") as file:
        yield file


@contextlib.contextmanager
def atomic_folder(path: str | os.PathLike[str], *, marker: str) -> Iterator[Path]:
    """Gives an empty scratch folder, which takes the place of `path` if the block ends without an exception.

    An older folder is replaced only if it is empty or holds the file `marker`, which shows it to be an earlier output.
    """
    import shutil

    target = Path(os.path.realpath(path))
    with _writing(path):
        if target.exists() and not target.is_dir():
            raise ConversionError(f"cannot write the folder {path}: a file has that name")
        if target.is_dir() and any(target.iterdir()) and not (target / marker).exists():
            raise ConversionError(
                f"will not replace the folder {path}: it is not empty, and holds no {marker}", hint="name a new folder"
            )
        scratch = _scratch_beside(target)
        scratch.mkdir()
    try:
        yield scratch
        with _writing(path):
            older = _scratch_beside(target) if target.exists() else None
            if older:
                target.rename(older)
            try:
                scratch.rename(target)
            except BaseException:
                if older:
                    older.rename(target)
                raise
        if older:
            shutil.rmtree(older, ignore_errors=True)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def _scratch_beside(target: Path) -> Path:
    """In the same folder, because a rename is atomic only within one file system."""
    return target.with_name(f".litesmith-{os.urandom(6).hex()}{target.suffix}")


def _temporary_folder() -> Path:
    import tempfile

    return Path(tempfile.gettempdir())


@contextlib.contextmanager
def _writing(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if isinstance(error, FileNotFoundError) and not Path(path).parent.is_dir():
            cause = f"the folder {Path(path).parent} does not exist"
        raise ConversionError(f"cannot write {path}: {cause}") from error
