import numpy as np
import pytest

import litesmith
from litesmith.samples.opening import open_samples
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import read_calls
from support.small_models import tf_module

VALUES = [[1.5, -2, 300], [0.25, 4, 1e-3], [7, 8, 9]]
PLAIN = "1.5,-2,300\n0.25,4,0.001\n7,8,9\n"


def read(tmp_path, text, *shape, make=None, name="data.csv", **options):
    (path := tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    module = tf_module(make or (lambda g: g.exp(g.input(*shape or (None, 3)))))
    return [call.inputs for call in read_calls(open_samples(path, DataOptions(**options), module), module.entries)]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeffa,b,c\r\n" + PLAIN.replace("\n", "\r\n") + "\r\n",
        "a;b;c\n1,5;-2;300\n;;\n0,25;4;1,0E-03\n7;8;9",
        "sep=;\na;b;c\n" + PLAIN.replace(",", ";"),
        "Readings of March,,\n\na,b,c\n" + PLAIN,
        "Readings\na\tb\tc\n" + PLAIN.replace(",", "\t"),
        '"a", "b", "c"\n"1.5", "-2", "300"\n.25, +4, 1e-3\n7, 8, 9',
        ",0,1,2\n0,1.5,-2,300\n1,0.25,4,0.001\n2,7,8,9\n",
        "0,1,2\n" + PLAIN,
        "a,b,c,\n" + PLAIN.replace("\n", ",\n"),
        "Label,a,b,c\n0,1.5,-2,300\n1,0.25,4,0.001\n0,7,8,9\n",
        "x,y,z,class\n1.5,-2,300,0\n0.25,4,0.001,1\n7,8,9,1\n",
        "x,y,z\n" + PLAIN,
        "a,b,c,,remark,day\n" + PLAIN.replace("\n", ",,checked,2024-03-01\n"),
        PLAIN.replace("\n", ",setosa\n"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    np.testing.assert_array_equal([each["input_0"][0] for each in read(tmp_path, text)], np.float32(VALUES))


def test_the_label_column_by_number(tmp_path):
    assert read(tmp_path, "2,1,1,1\n0,3,4,5\n", label_column="1")[1]["input_0"].tolist() == [[3, 4, 5]]


def test_a_sequence_takes_several_rows(tmp_path):
    [sample] = read(tmp_path, PLAIN, 1, 2, 3)
    np.testing.assert_array_equal(sample["input_0"], np.float32([VALUES[:2]]))


def test_inputs_take_the_columns_of_their_names(tmp_path):
    text = "note,input_1,input_0\nfirst,1,2\nsecond,3,4\n"
    samples = read(tmp_path, text, make=lambda g: g.add(g.input(None, 1), g.input(None, 1)))
    assert [(each["input_0"].item(), each["input_1"].item()) for each in samples] == [(2, 1), (4, 3)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b,c\n1,2,3\n1,,3\n", "line 3 has '' in column 'b', which is no number"),
        ("a,b,c\n1,2,3\n1,NaN,3\n", "line 3 has 'NaN'"),
        ("a,b,c\n1,2,3\n1,2\n4,5,6\n", "line 3 has 2 cells, but the table has 3"),
        ('a,b,c\n"1,234",2,3\n', "may set thousands apart"),
        ("a;b;c\n1.234,5;2;3\n1;2;3\n", "line 2 has '1.234,5'"),
        ("1,2,3,4\n5,6,7,8\n", "rows have 4 values"),
        ("", "no rows"),
        (PLAIN.encode("utf-16"), "no table in UTF-8"),
    ],
)
def test_what_is_unclear_is_refused(tmp_path, text, message):
    with pytest.raises(litesmith.ConversionError, match=message):
        read(tmp_path, text)
