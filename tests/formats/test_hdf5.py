"""h5py writes every file here, and so says what each holds."""

import io
import struct

import h5py
import ml_dtypes
import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.formats.hdf5 import Hdf5File, index
from litesmith.formats.mapped import MappedFile, Span

NUMBERS = np.arange(-3, 3).reshape(2, 3)
ARRAYS = {
    **{code: NUMBERS.astype(code) for code in ("i1", "u1", "i2", "u4", "i8", "f2", "f4", "f8", ">f4", ">i2", "?")},
    "complex": (NUMBERS * (1 + 2j)).astype("c8"),
    "bfloat16": NUMBERS.astype(ml_dtypes.bfloat16),
    "scalar": np.float32(7),
    "empty": np.zeros((0, 3), "f4"),
    "a/b/kernel:0": np.ones(5, "f4"),
    "words": np.array([b"one", b"", b"three"], object),
}
TEXTS = {"text": "größe" * 30_000, "bytes": b"plain", "fixed": np.bytes_("fixed"), "blank": ""}
LISTS = {"variable": ["a", "", "bc"], "padded": np.array([b"a", b"bcd"]), "none": []}


def written(fill, **options):
    stream = io.BytesIO()
    with h5py.File(stream, "w", **options) as file:
        fill(file)
    return stream.getvalue()


def opened(data):
    return Hdf5File(Span(MappedFile(b"before" + bytes(data) + b"after"), 6, len(data)))


def values_of(file, path):
    stored = file.array(path)
    return stored.read().reshape(stored.shape)


def fill_with_everything(file):
    file.update(ARRAYS)
    file.attrs.update(TEXTS | {"number": 3})
    file["a/b"].attrs.update(LISTS | {"parts0": ["a", "b"], "parts1": ["c"]})
    for number in range(600):  # Enough for a B-tree of two levels.
        file[f"many/{number}"] = np.int32(number)


def assert_holds_everything(file):
    assert set(file.paths) == {"", "a", "a/b", "many", *ARRAYS, *(f"many/{number}" for number in range(600))}
    for path, array in ARRAYS.items():
        got = values_of(file, path)
        assert (got.dtype, got.shape, got.tolist()) == (array.dtype.newbyteorder("="), array.shape, array.tolist())
    assert [values_of(file, f"many/{number}") for number in range(600)] == list(range(600))
    assert [file.text("/", name) for name in (*TEXTS, "absent")] == ["größe" * 30_000, "plain", "fixed", "", None]
    lists = [file.texts("a//b", name) for name in (*LISTS, "parts", "absent")]
    assert lists == [["a", "", "bc"], ["a", "bcd"], [], ["a", "b", "c"], []]


def test_a_plain_file_is_read():
    assert_holds_everything(opened(written(fill_with_everything)))


@pytest.mark.parametrize("options", [{"libver": "latest"}, {"track_order": True}, {"userblock_size": 512}], ids=str)
def test_other_forms_hold_the_same(options):
    assert_holds_everything(opened(written(fill_with_everything, **options)))


def test_other_ways_to_store_an_array():
    large = np.arange(70 << 18, dtype="i4").reshape(70, -1) // 1000  # More than one slab.

    def fill(file):
        file.create_dataset("large", data=large, compression="lzf", chunks=(7, 1 << 16))
        file.create_dataset("packed", data=NUMBERS, compression="gzip", shuffle=True, fletcher32=True)
        file.create_dataset("unwritten", (2,), "f4", fillvalue=3)
        file["größe/ä:0"] = NUMBERS  # Such a name makes its group one of the newer kind.
        file["soft"], file["hard"], file["dangling"] = h5py.SoftLink("/packed"), file["packed"], h5py.SoftLink("/x")

    file = opened(written(fill))
    assert np.array_equal(values_of(file, "large"), large)
    assert [values_of(file, path).tolist() for path in ("packed", "soft", "hard", "größe/ä:0")] == [
        NUMBERS.tolist()
    ] * 4
    assert values_of(file, "unwritten").tolist() == [3, 3]


def test_an_array_that_unpacks_to_terabytes_is_refused():
    with pytest.raises(ConversionError, match="bytes when unpacked"):
        opened(written(lambda file: file.create_dataset("x", (1 << 20, 1 << 20), "f4", chunks=(8, 8))))


@pytest.mark.parametrize("path", ["group", "absent", "records"])
def test_a_path_with_no_numbers_is_named(path):
    file = opened(written(lambda file: file.update({"group/x": 1, "records": np.zeros(2, "i4,f8")})))
    with pytest.raises(ConversionError, match=f"no array of numbers at '{path}'"):
        file.array(path)


def with_config(**options):
    return written(lambda file: file.attrs.update(config="x" * 777), **options)


def test_a_string_that_claims_gigabytes_is_refused():
    data = with_config()
    heap = struct.pack("<Q", data.index(b"GCOL"))
    with pytest.raises(ConversionError, match="probably damaged"):
        opened(data.replace(struct.pack("<I", 777) + heap, struct.pack("<I", 2**31 - 1) + heap))


def test_a_tree_that_holds_itself_is_refused():
    data = written(lambda file: file.update(x=1))
    leaf, tree = (struct.pack("<Q", data.index(signature)) for signature in (b"SNOD", b"TREE"))
    with pytest.raises(ConversionError, match="probably damaged"):
        opened(data.replace(leaf, tree))


def test_an_array_with_too_few_bytes_is_refused():
    data = written(lambda file: file.update(x=np.zeros(77, "f4")))
    with pytest.raises(ConversionError, match="probably damaged"):
        opened(data.replace(struct.pack("<Q", 77), struct.pack("<Q", 78))).array("x")


def test_a_hang_of_the_library_is_a_message(monkeypatch):
    """The library walks a heap by the size of each object, and never ends on one that takes no room."""
    monkeypatch.setattr(index, "_LEAST_SECONDS", 1)
    data = bytearray(with_config(libver="latest"))
    free_space = data.index(b"x" * 777) + 784
    data[free_space : free_space + 16] = bytes(16)
    with pytest.raises(ConversionError, match="HDF5 library cannot read the file"):
        opened(data)


def test_a_crash_of_the_library_is_a_message(tmp_path, monkeypatch):
    data = with_config(libver="latest")
    (tmp_path / "h5py.py").write_text("import os; os.abort()")
    monkeypatch.syspath_prepend(tmp_path)
    index._indexer.cache_clear()
    with pytest.raises(ConversionError, match="HDF5 library cannot read the file: it crashed"):
        opened(data)
