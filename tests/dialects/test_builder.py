import pytest

from litesmith.errors import ConversionError
from litesmith.ir import Block, Type, dtypes
from support.rules import TfGraph


@pytest.mark.parametrize("axis", [2, -3, 2**31])
def test_an_axis_out_of_range_is_refused(axis):
    g = TfGraph(Block())
    with pytest.raises(ConversionError, match="out of range"):
        g.along(g.input(2, 3), axis, slice(1, None))


def test_an_axis_from_the_front_needs_no_rank():
    g = TfGraph(Block())
    x = g.block.add_argument(Type(dtypes.F32, None))
    assert g.along(x, 1, slice(2, None)).producer.begin.ints == (0, 2)
