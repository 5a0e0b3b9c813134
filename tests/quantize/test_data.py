import numpy as np
import pytest
from PIL import Image

from litesmith.errors import ConversionError
from litesmith.quantize import QuantizeOptions
from litesmith.quantize.data import CalibrationData
from support.rules import build


def data_for(source, *shape, holds_out=False, **options):
    module = build(lambda g: g.relu(g.input(*shape)))
    return CalibrationData(module, QuantizeOptions("int8", calibration=source, **options), holds_out=holds_out)


def arrays(calls):
    return [call.inputs["input_0"] for call in calls]


@pytest.mark.parametrize(("count", "held_out"), [(1, []), (2, [1]), (7, [6]), (8, [7]), (17, [7, 15])])
def test_held_out_samples_are_never_calibrated_on(count, held_out):
    def reusing_one_buffer():
        buffer = np.zeros((1, 1), np.float32)
        for index in range(count):
            buffer[:] = index
            yield buffer

    data = data_for(reusing_one_buffer(), 1, 1, holds_out=True)
    assert [array.item() for array in arrays(data.stream())] == [n for n in range(count) if n not in held_out]
    assert [array.item() for array in arrays(data.held_out)] == held_out
    assert data_for(np.zeros((count, 1)), 1, 1, holds_out=True).expected_count() == count - len(held_out)


def test_a_folder_of_arrays_with_strays(tmp_path):
    np.save(tmp_path / "b.npy", np.full((2, 3), 2.0))
    np.savez(tmp_path / "a.npz", input_0=np.ones(3))
    for stray in ("labels.txt", "._a.npy", ".DS_Store"):
        (tmp_path / stray).write_text("?")
    assert [array.tolist() for array in arrays(data_for(tmp_path, 1, 3).stream())] == [[[1] * 3], [[2] * 3], [[2] * 3]]


def test_a_bad_sample_is_named_with_its_file(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0.0], [np.nan]]))
    with pytest.raises(ConversionError, match=r"a\.npy: sample 1.*not finite"):
        list(data_for(tmp_path, 1, 1).stream())


def test_a_folder_with_nothing_to_read(tmp_path):
    (tmp_path / "notes.txt").write_text("?")
    with pytest.raises(ConversionError, match=r"holds no \.npy"):
        data_for(tmp_path, 1, 1)


@pytest.mark.parametrize(
    ("mode", "colour", "name", "want"),
    [
        ("RGB", (10, 20, 30), "no suffix.x", (10, 20, 30)),
        ("L", 77, "grey.png", (77, 77, 77)),
        ("I;16", 77 * 256, "deep.png", (77, 77, 77)),
        ("CMYK", (255, 0, 0, 0), "print.tiff", (0, 255, 255)),
        ("RGBA", (9, 9, 9, 0), "clear.png", (255, 255, 255)),
    ],
)
def test_photos_of_any_kind(tmp_path, mode, colour, name, want):
    (tmp_path / "cats").mkdir()
    Image.new(mode, (9, 5), colour).save(tmp_path / "cats" / name, "TIFF" if mode == "CMYK" else "PNG")
    (tmp_path / "Thumbs.db").write_text("?")
    (photo,) = arrays(data_for(tmp_path, 1, 4, 4, 3).stream())
    np.testing.assert_array_equal(photo, np.broadcast_to(want, (1, 4, 4, 3)))


def test_a_photo_is_turned_upright_scaled_and_laid_out_channels_first(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    Image.fromarray(np.array([[0, 255]], np.uint8)).save(tmp_path / "a.png", exif=exif)
    (photo,) = arrays(data_for(tmp_path, 1, 3, 2, None, image_mean=(127.5,), image_scale=(1 / 127.5,)).stream())
    np.testing.assert_array_equal(photo, [[[[-1], [1]]] * 3])


@pytest.mark.parametrize(("resize", "is_centre_only"), [("crop", True), ("stretch", False)])
def test_crop_and_stretch(tmp_path, resize, is_centre_only):
    Image.fromarray(np.array([[255, 0, 0, 0, 0, 255]] * 2, np.uint8)).save(tmp_path / "a.png")
    (photo,) = arrays(data_for(tmp_path, 1, 2, 2, 1, image_resize=resize).stream())
    assert (photo.max() == 0) == is_centre_only


def test_a_damaged_photo_and_a_model_that_takes_none(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(ConversionError, match="no image"):
        list(data_for(tmp_path, 1, 10).stream())
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    with pytest.raises(ConversionError, match=r"a\.png: cannot read the photo"):
        list(data_for(tmp_path, 1, 4, 4, 3).stream())
