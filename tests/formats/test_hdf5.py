import io
import struct

import h5py
import pytest

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File, Span
from litesmith.formats.mapped import MappedFile


def text_of(data):
    with Hdf5File(Span.whole(MappedFile(bytes(data)))) as file:
        return file.text("/", "config")


def test_a_heap_that_would_hang_the_library_is_refused():
    stream = io.BytesIO()
    with h5py.File(stream, "w") as file:
        file.attrs["config"] = "12345678"
    data = bytearray(stream.getvalue())
    assert text_of(data) == "12345678"
    free_space = data.index(b"12345678") + 8
    data[free_space : free_space + 16] = bytes(16)
    with pytest.raises(ConversionError, match="heap of strings is damaged"):
        text_of(data)


@pytest.mark.parametrize("others", [0, 30], ids=["first", "in a continuation"])
def test_a_string_that_claims_gigabytes_is_refused(others):
    stream, text = io.BytesIO(), "x" * 777
    with h5py.File(stream, "w") as file:
        file.attrs.update({f"other{number}": ["a", "b"] for number in range(others)} | {"config": text})
    data = stream.getvalue()
    assert text_of(data) == text
    heap = struct.pack("<Q", data.index(b"GCOL"))
    with pytest.raises(ConversionError, match="list of attributes is damaged"):
        text_of(data.replace(struct.pack("<I", len(text)) + heap, struct.pack("<I", 2**31 - 1) + heap))
