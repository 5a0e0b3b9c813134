import io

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
