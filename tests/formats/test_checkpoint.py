"""Indices whose checksums hold, but whose entries make no sense."""

import pytest

from litesmith.errors import ConversionError
from litesmith.formats.tensorflow import protos
from litesmith.formats.tensorflow.checkpoint import Checkpoint
from litesmith.formats.tensorflow.table import write_table

WHOLE_AXIS_OF_W = b"\0w\0\x01\x01\x01\x80\x7f"


@pytest.mark.parametrize(
    ("sizes", "slice_rank", "message"),
    [
        ([0, 2**62, 2**62], None, "impossible shape"),
        ([2**40], None, "does not fit its shape"),
        ([2], 300, "slice that does not fit"),
        ([2], 1, "slice that does not fit"),  # The slice is made of itself.
    ],
)
def test_an_entry_that_makes_no_sense(tmp_path, sizes, slice_rank, message):
    slices = [] if slice_rank is None else [{"extent": [{}] * slice_rank}]
    entry = protos.new("BundleEntryProto", dtype=1, shape={"dim": [{"size": size} for size in sizes]}, slices=slices)
    (tmp_path / "c.index").write_bytes(write_table(dict.fromkeys([b"w", WHOLE_AXIS_OF_W], entry.SerializeToString())))
    with pytest.raises(ConversionError, match=message):
        Checkpoint(tmp_path / "c").tensor("w")
