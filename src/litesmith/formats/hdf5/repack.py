"""Has a child process copy an HDF5 file into its plain form. The library's crash or hang is then our message."""

from __future__ import annotations

import json
import subprocess
import tempfile

from litesmith.errors import ConversionError
from litesmith.formats.children import python_child
from litesmith.formats.mapped import MappedFile, Span

REFUSED = 3  # The child's exit status when its last line is a message and a hint.
OUT_OF_MEMORY = 4

_SECONDS_TO_START = 20
_SLOWEST_BYTES_PER_SECOND = 1 << 20


def repacked(span: Span) -> Span:
    command, environment = python_child("-m", "litesmith.formats.hdf5.repack_worker")
    patience = _SECONDS_TO_START + span.size // _SLOWEST_BYTES_PER_SECOND
    with tempfile.TemporaryFile() as source, tempfile.TemporaryFile() as copy:
        source.write(span.view())
        source.seek(0)
        try:
            done = subprocess.run(
                command, stdin=source, stdout=copy, stderr=subprocess.PIPE, env=environment, timeout=patience
            )
        except subprocess.TimeoutExpired:
            raise _unreadable(f"it gave no answer in {patience} s") from None
        if not done.returncode:
            return Span.whole(MappedFile.of(copy))
    if done.returncode in (OUT_OF_MEMORY, -9):  # SIGKILL is how Linux ends a process when memory runs out.
        raise MemoryError("the HDF5 file cannot be unpacked")
    last_line = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    if done.returncode == REFUSED and last_line.startswith("["):
        message, hint = json.loads(last_line)
        raise ConversionError(message, hint=hint)
    raise _unreadable(last_line or "it crashed")


def _unreadable(cause: str) -> ConversionError:
    return ConversionError(
        f"the HDF5 library cannot read the file: {cause}", hint="it is probably damaged; copy or save the model again"
    )
