import errno
import io

import pytest

from litesmith.formats.background import background_writer


def test_blocks_arrive_in_order():
    file = io.BytesIO()
    with background_writer(file) as write:
        assert sum(write(memoryview(bytes([n]) * n)) for n in range(50)) == sum(range(50))
    assert file.getvalue() == b"".join(bytes([n]) * n for n in range(50))


@pytest.mark.parametrize("blocks", [1, 100])
def test_a_full_disk_is_reported_even_on_the_last_block(blocks):
    class FullDisk(io.BytesIO):
        def write(self, data):
            raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(OSError, match="No space"), background_writer(FullDisk()) as write:
        for _ in range(blocks):
            write(memoryview(b"x"))
