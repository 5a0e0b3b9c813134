"""Unpacks the zip, tar and gzip files that model hubs serve, within the limits and never outside the given folder."""

from __future__ import annotations

import gzip
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO, TypeAlias

from litesmith.errors import ConversionError
from litesmith.formats import limits

_Member: TypeAlias = tuple[str, int, IO[bytes] | BufferedIOBase]
"""A regular file: its name, the size that the archive claims for it, and its content."""

_CHUNK = 1 << 20
DAMAGE = (
    zipfile.BadZipFile,
    tarfile.TarError,
    gzip.BadGzipFile,
    lzma.LZMAError,
    zlib.error,
    EOFError,
    ValueError,
    IndexError,  # How tarfile meets the end of the file inside a sparse member's header.
    OverflowError,  # An offset that no file has.
    RuntimeError,  # How zipfile reports a password, or a compression method that it lacks.
    FileExistsError,  # These three: a member is both a file and a folder.
    IsADirectoryError,
    NotADirectoryError,
)
"""What the standard library raises on an archive that it cannot read."""


def unpack(archive: Path, folder: Path) -> None:
    """Writes the archive's regular files below `folder`. Links and devices are left out."""
    limit = limits.unpacking_limit(archive.stat().st_size)
    written = 0
    try:
        for count, (name, claimed_size, source) in enumerate(_members(archive), 1):
            limits.ARCHIVE_MEMBERS.check(count)
            limit.check(written + claimed_size)
            path = limits.path_inside(folder, name)
            limits.NESTING.check(len(path.parts) - len(folder.parts))
            path.parent.mkdir(parents=True, exist_ok=True)
            with source, path.open("wb") as target:
                while chunk := source.read(_CHUNK):
                    limit.check(written := written + len(chunk))
                    target.write(chunk)
    except DAMAGE as error:
        raise ConversionError(
            f"the archive cannot be unpacked: {error}", hint="download it again, or unpack it and pass the model inside"
        ) from None


def zip_names(archive: Path) -> list[str]:
    """The names in a zip file; none if it is damaged."""
    try:
        with _open_zip(archive) as opened:
            return opened.namelist()
    except DAMAGE:
        return []


def _open_zip(archive: Path) -> zipfile.ZipFile:
    """If a file's end is missing, zipfile takes a zip that is stored inside it for the whole, as in a `.pt2` file."""
    opened = zipfile.ZipFile(archive)
    if min((entry.header_offset for entry in opened.infolist()), default=0) > 0:
        opened.close()
        raise zipfile.BadZipFile("it is cut short")
    return opened


def _members(archive: Path) -> Iterator[_Member]:
    with archive.open("rb") as file:
        is_zip = file.read(2) == b"PK"
    if is_zip:
        with _open_zip(archive) as zipped:
            for entry in zipped.infolist():
                if not entry.filename.endswith("/"):  # `is_dir` fails on an empty name.
                    yield entry.filename, entry.file_size, zipped.open(entry)
    elif tarfile.is_tarfile(archive):
        with tarfile.open(archive) as tarred:
            for count, member in enumerate(tarred, 1):
                limits.ARCHIVE_MEMBERS.check(count)
                if member.isfile() and (content := tarred.extractfile(member)):
                    yield member.name, member.size, content
    else:
        yield archive.stem, 0, gzip.GzipFile(archive)
