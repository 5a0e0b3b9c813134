"""Our tables against the classes that LiteRT generates from its schema."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as official
from hypothesis import given, settings
from hypothesis import strategies as st

from litesmith.formats.tflite import schema, tensor_data
from litesmith.formats.tflite.builtins import BY_CODE
from litesmith.formats.tflite.flatbuffer import INT, Table, View, encode

_RENAMED = {"session_init_function": "init_subgraph_index"}
_DEPRECATED = ("new_height", "new_width", "reduce_function")
_REFUSED = {"quantspec"}  # A file that sets one is not read.


def numbered(enum):
    return {number: name for name, number in vars(enum).items() if not name.startswith("_")}


def test_every_operator_has_its_official_code():
    names = numbered(official.BuiltinOperator)
    del names[schema.LAST_BYTE_CODE]
    assert {code: builtin.name for code, builtin in BY_CODE.items()} == names
    assert len(schema.TENSOR_TYPE.cases) == len(numbered(official.TensorType))


def test_a_field_of_a_later_schema_is_noticed():
    later, known = Table(stride=INT, dilation=INT), Table(stride=INT)
    rows = {"stride": 2}, {"stride": 2, "dilation": 3}
    assert [View.root(memoryview(encode(later, row, b"")), known).has_unknown_fields for row in rows] == [False, True]


def unusual_value(field, number):
    if field.cases:
        return field.cases[-1]
    if field.kind == "scalar":
        return not field.default if field.code == "?" else number + 2
    return {"vector": (1, 0, 1), "string": "text", "bytes": b"\1\0\1"}[field.kind]


@pytest.mark.parametrize("builtin", [b for b in BY_CODE.values() if b.options.fields], ids=lambda b: b.name)
def test_options_read_back_with_the_official_classes(builtin):
    fields = {name: field for name, field in builtin.options.fields.items() if name not in _DEPRECATED}
    row = {name: unusual_value(field, number) for number, (name, field) in enumerate(fields.items())}
    for options in (row, {}):
        operator = {f"{builtin.union}_type": builtin.options_tag, builtin.union: (builtin.options, options)}
        data = encode(schema.OPERATOR, operator, b"")
        read = official.OperatorT.InitFromPackedBuf(data, 0)
        theirs = read.builtinOptions or read.builtinOptions2
        ours = View.root(memoryview(data), schema.OPERATOR).member(builtin.union, builtin.options)
        by_name = {name.lower(): value for name, value in vars(theirs).items()} if fields else {}
        assert len(by_name.keys() - _REFUSED) == len(fields), "the schema has gained an option"
        for name, field in fields.items():
            wanted = options.get(name, field.default)
            assert wanted is None or ours[name] == wanted
            got = by_name[_RENAMED.get(name, name).replace("_", "")]
            if field.cases:
                assert got == field.cases.index(wanted)
            elif isinstance(wanted, (str, bytes)):
                assert bytes(got) == (wanted.encode() if isinstance(wanted, str) else wanted)
            else:
                assert np.array_equal(got, wanted)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.data())
def test_blocks_hold_any_strided_array_in_order(data):
    shape = data.draw(st.lists(st.sampled_from([1, 3, 17, 200]), min_size=1, max_size=3))
    array = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    array = array.transpose(data.draw(st.permutations(range(len(shape)))))[:: data.draw(st.sampled_from([1, -1, 2]))]
    assert np.array_equal(np.concatenate(list(tensor_data.row_major_blocks(array))), array.ravel())


def test_a_splat_is_never_expanded_whole():
    sizes = [block.nbytes for block in tensor_data.row_major_blocks(np.broadcast_to(np.float32(1), (2, 3, 1 << 20)))]
    assert sum(sizes) == 24 << 20
    assert max(sizes) <= tensor_data.BLOCK_BYTES


@pytest.mark.parametrize(
    ("bits", "values", "packed"), [(4, [1, -1, -8, 7, 2], [0xF1, 0x78, 0x02]), (2, [1, -1, -2, 0, 1], [0b101101, 1])]
)
def test_small_integers_pack_from_the_low_bits(bits, values, packed):
    blocks = np.split(np.array(values, np.int8), [1, 4])
    assert np.concatenate(list(tensor_data.pack_bits(blocks, bits))).tolist() == packed
    assert tensor_data.unpack_bits(memoryview(bytes(packed)), bits, len(values), signed=True).tolist() == values
