import numpy as np
import pytest

from litesmith.errors import ConversionError
from litesmith.ir import Block, Function, Return, Type, dtypes
from litesmith.samples.reading import count_samples, fit_sample, read_calls, read_samples

DATA = np.arange(24.0).reshape(4, 2, 3)


def signature(key="serving_default", **types):
    body = Block(types.values())
    body.insert(Return(body.arguments))
    function = Function.create(key, body)
    function.export_as(key, types, types)
    return function


def floats(*sizes):
    return Type.of(dtypes.F32, sizes)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "stored", [DATA, DATA[:, None], DATA.astype(">f4"), np.asfortranarray(DATA), DATA.astype(np.uint8)]
)
def test_every_way_to_store_samples_gives_the_same_ones(tmp_path, save, stored):
    save(tmp_path / "x.npz", x=stored)
    function = signature(x=floats(1, 2, 3))
    samples = [sample["x"] for sample in read_samples(tmp_path / "x.npz", function)]
    assert all(sample.dtype == np.float32 and sample.flags.c_contiguous for sample in samples)
    np.testing.assert_array_equal(samples, DATA[:, None])
    assert count_samples(tmp_path / "x.npz", function) == 4


def test_an_npy_file_serves_a_model_with_one_input_whatever_its_suffix(tmp_path):
    with open(tmp_path / "x.bin", "wb") as file:
        np.save(file, DATA[0])
    [sample] = read_samples(tmp_path / "x.bin", signature(x=floats(1, 2, 3)))
    np.testing.assert_array_equal(sample["x"], DATA[:1])


def test_with_a_dynamic_batch_the_caller_says_whether_rows_are_samples():
    function = signature(x=floats(None, 2, 3))
    assert [sample["x"].shape for sample in read_samples(DATA, function)] == [(1, 2, 3)] * 4
    assert [sample["x"].shape for sample in read_samples(DATA, function, stacked=False)] == [(4, 2, 3)]


def test_a_lone_value_goes_with_every_sample():
    samples = list(read_samples({"x": DATA, "rate": 0.5}, signature(x=floats(2, 3), rate=floats())))
    assert [float(sample["rate"]) for sample in samples] == [0.5] * 4


def test_samples_may_be_lists_dicts_or_addressed_to_a_signature():
    first, second = signature("first", a=floats(1), b=floats(1)), signature("second", c=floats(1))
    assert fit_sample([[1], [2]], first) == fit_sample({"b": [2], "a:0": [1]}, first) == {"a": 1, "b": 2}
    calls = read_calls(lambda: iter([("second", {"c": [3]}), {"a": [1], "b": [2]}]), [first, second])
    assert list(calls) == [("second", {"c": 3}), ("first", {"a": 1, "b": 2})]


def test_text_becomes_bytes():
    sample = fit_sample(["caf\u00e9", "tea"], signature(x=Type.of(dtypes.STRING, [None])))
    assert sample["x"].tolist() == [b"caf\xc3\xa9", b"tea"]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"y": DATA}, "holds 'y', but the model's input is 'x'"),
        ({"x": DATA[..., :2]}, r"sample 0, input 'x' has the shape \[1, 2, 2\], but the model takes \[1, 2, 3\]"),
        ({"x": np.where(DATA == 13, np.nan, DATA)}, "sample 2, input 'x' holds values that are not finite"),
        ({"x": DATA * 1e300}, "sample 0, input 'x' holds values that are not finite"),
        ({"x": DATA.astype(str)}, "but the model takes float32"),
        ({"x": DATA[:0]}, "there are no samples"),
        ({"x": DATA.astype(object)}, "pickled Python objects, which are never loaded"),
    ],
)
def test_data_that_does_not_fit_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "x.npz", **arrays)
    with pytest.raises(ConversionError, match=rf"x\.npz: .*{message}"):
        list(read_samples(tmp_path / "x.npz", signature(x=floats(1, 2, 3))))


def test_fractions_do_not_fit_an_integer_input():
    with pytest.raises(ConversionError, match="cannot hold its values"):
        fit_sample([1.5], signature(x=Type.of(dtypes.I32, [1])))


def test_inputs_need_as_many_samples_as_each_other():
    with pytest.raises(ConversionError, match="4 for 'a', 3 for 'b'"):
        list(read_samples({"a": DATA, "b": DATA[:3]}, signature(a=floats(2, 3), b=floats(2, 3))))


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_damaged_file_gives_samples_or_one_message(tmp_path, save):
    path = tmp_path / "x"
    with path.open("wb") as file:
        save(file, DATA)
    whole, random = path.read_bytes(), np.random.default_rng(0)
    for length in range(0, len(whole), 17):
        path.write_bytes(whole[:length])
        with pytest.raises(ConversionError):
            list(read_samples(path, signature(x=floats(1, 2, 3))))
    for position in range(len(whole)):
        path.write_bytes(whole[:position] + random.bytes(1) + whole[position + 1 :])
        try:
            assert all(sample["x"].shape == (1, 2, 3) for sample in read_samples(path, signature(x=floats(1, 2, 3))))
        except ConversionError as error:
            assert str(path) in str(error)
