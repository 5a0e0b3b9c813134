"""Outputs that appear whole or not at all. A failure leaves whatever was at the path untouched."""

from __future__ import annotations

import contextlib
import fnmatch
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from litesmith.errors import ConversionError

_FILE_MANAGER_LITTER = (".DS_Store", "Thumbs.db")


@contextlib.contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Gives the path for a scratch file, which takes the place of `path` if the block ends without an exception.

    The block may write it, close it and let another process check it. A replaced file keeps its permissions.
    """
    if os.path.isdir(path):
        raise ConversionError(f"cannot write {path}: it is a folder", hint="name a file")
    target = Path(os.path.realpath(path))
    is_fed = is_stream(path)
    with _private_folder(_temporary_folder() if is_fed else target.parent, path) as folder:
        scratch = folder / f"new{target.suffix}"
        yield scratch
        with _writing(path):
            if is_fed:
                Path(path).write_bytes(scratch.read_bytes())
            else:
                _copy_permissions(target, scratch)
                os.replace(scratch, target)


@contextlib.contextmanager
def atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """As `atomic_path`, but gives the scratch file open for writing."""
    with atomic_path(path) as scratch, _writing(path), scratch.open("w+b") as file:
        yield file


@contextlib.contextmanager
def atomic_folder(path: str | os.PathLike[str], *, parts: Sequence[str]) -> Iterator[Path]:
    """Gives an empty scratch folder, which takes the place of `path` if the block ends without an exception.

    An older folder is replaced only if it holds nothing but `parts`; see `require_replaceable_folder`.
    """
    target = Path(os.path.realpath(path))
    require_replaceable_folder(path, parts)
    with _private_folder(target.parent, path) as folder:
        scratch, older = folder / "new", folder / "old"
        with _writing(path):
            scratch.mkdir()
        yield scratch
        require_replaceable_folder(path, parts)  # The block may have taken minutes.
        with _writing(path):
            for written in (*scratch.rglob("*"), scratch):
                _copy_permissions(target / written.relative_to(scratch), written)
            try:
                if target.exists():
                    target.rename(older)
                scratch.rename(target)
            except BaseException:
                if older.exists() and not target.exists():
                    older.rename(target)
                raise


def require_replaceable_folder(path: str | os.PathLike[str], parts: Sequence[str]) -> None:
    """Raises if `path` is a file, or a folder with any file whose relative path matches none of the globs `parts`."""
    folder = Path(path)
    if folder.exists() and not folder.is_dir():
        raise ConversionError(f"cannot write the folder {path}: a file has that name")
    with _writing(path):
        for name in _files_below(folder) if folder.exists() else ():
            if not any(fnmatch.fnmatchcase(name, part) for part in parts):
                raise ConversionError(
                    f"will not replace the folder {path}: it holds {name}, which would be lost",
                    hint="name a new folder, or move away what you want to keep",
                )


def is_stream(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is a pipe or a device, which is written to and never replaced."""
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def _files_below(folder: Path, prefix: str = "") -> Iterator[str]:
    """The relative paths of all files and links. Unlike `os.walk`, it raises for a folder that it cannot read."""
    for entry in sorted(folder.iterdir()):
        if entry.is_dir() and not entry.is_symlink():
            yield from _files_below(entry, f"{prefix}{entry.name}/")
        elif entry.name not in _FILE_MANAGER_LITTER:
            yield prefix + entry.name


@contextlib.contextmanager
def _private_folder(parent: Path, output: str | os.PathLike[str]) -> Iterator[Path]:
    """Yields a temporary folder that only this user can read. It is in `parent`, so that renames are atomic."""
    folder = parent / f".litesmith-{os.urandom(6).hex()}"
    with _writing(output):
        folder.mkdir(mode=0o700)
    try:
        yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _copy_permissions(old: Path, new: Path) -> None:
    """Gives `new` the mode of `old`, if that exists, and its owner and group as far as the system allows."""
    if not old.exists():
        return
    status = old.stat()
    if hasattr(os, "chown"):
        for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
            with contextlib.suppress(OSError):
                os.chown(new, owner, group)
    with contextlib.suppress(PermissionError):  # FAT, as on a memory card, has no modes.
        new.chmod(stat.S_IMODE(status.st_mode))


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
