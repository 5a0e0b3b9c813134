"""Samples from folders and photos, and how the scaling of photos is settled."""

import json

import numpy as np
import pytest
from PIL import Image

import litesmith
from litesmith.cli.main import main
from litesmith.errors import ConversionError, UsageError
from litesmith.exporters.tflite import tflite_bytes
from litesmith.importers import load
from litesmith.ir import Quantization, dtypes
from litesmith.option_schema import take
from litesmith.samples.opening import open_samples
from litesmith.samples.options import DataOptions
from litesmith.samples.reading import read_calls
from support.photo_models import normalizing_convolution, photos
from support.rules import TfGraph, build


def read_for(module, source, path=None, **options):
    opened = open_samples(source, DataOptions(**take(DataOptions, options)), module, path)
    return [call.inputs["input_0"] for call in read_calls(opened, module.entries)]


def read(source, *shape, **options):
    return read_for(build(lambda g: g.relu(g.input(*shape))), source, **options)


def test_a_folder_of_arrays_with_strays(tmp_path):
    np.save(tmp_path / "b.npy", np.full((2, 3), 2.0))
    np.savez(tmp_path / "a.npz", input_0=np.ones(3))
    for stray in ("labels.txt", "._a.npy", ".DS_Store"):
        (tmp_path / stray).write_text("?")
    with pytest.warns(UserWarning, match=r"1 of the 3 files .* are not .npy or .npz files: labels.txt$"):
        samples = read(tmp_path, 1, 3)
    assert [array.tolist() for array in samples] == [[[1] * 3], [[2] * 3], [[2] * 3]]


def test_a_bad_sample_is_named_with_its_file(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[0.0], [np.nan]]))
    with pytest.raises(ConversionError, match=r"a\.npy: sample 1.*not finite"):
        read(tmp_path, 1, 1)


def test_a_folder_with_nothing_to_read(tmp_path):
    (tmp_path / "notes.txt").write_text("?")
    with pytest.raises(ConversionError, match=r"holds no \.npy"):
        read(tmp_path, 1, 1)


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
    (photo,) = read(tmp_path, 1, 4, 4, 3, image_scale=1)
    np.testing.assert_array_equal(photo, np.broadcast_to(want, (1, 4, 4, 3)))


def test_a_photo_is_turned_upright_scaled_and_laid_out_channels_first(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6  # To be turned clockwise.
    Image.fromarray(np.array([[0, 255]], np.uint8)).save(tmp_path / "a.png", exif=exif)
    (photo,) = read(tmp_path, 1, 3, 2, None, image_mean=(127.5,), image_scale=(1 / 127.5,))
    np.testing.assert_array_equal(photo, [[[[-1], [1]]] * 3])


@pytest.mark.parametrize(("resize", "is_centre_only"), [("crop", True), ("stretch", False)])
def test_crop_and_stretch(tmp_path, resize, is_centre_only):
    Image.fromarray(np.array([[255, 0, 0, 0, 0, 255]] * 2, np.uint8)).save(tmp_path / "a.png")
    (photo,) = read(tmp_path, 1, 2, 2, 1, image_resize=resize, image_scale=1)
    assert (photo.max() == 0) == is_centre_only


def test_a_damaged_photo_and_a_model_that_takes_none(tmp_path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (64, 64), np.uint8)).save(tmp_path / "a.png")
    with pytest.raises(ConversionError, match="no image"):
        read(tmp_path, 1, 10)
    (tmp_path / "a.png").write_bytes((tmp_path / "a.png").read_bytes()[:500])
    with pytest.raises(ConversionError, match=r"a\.png: cannot read the photo"):
        read(tmp_path, 1, 4, 4, 3, image_scale=1)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "photos").mkdir()
    for index, pixels in enumerate(photos(20)):
        Image.fromarray(pixels).save(tmp_path / "photos" / f"{index:02}.png")
    return tmp_path / "photos"


PIXELS = photos(20)[:, None].astype(np.float32)


def test_files_that_are_no_photos_are_named(folder):
    (folder / "a.heic").write_bytes(b"ftypheic")
    (folder / "b.jpg").touch()
    with pytest.warns(UserWarning, match=r"2 of the 22 files .* could not be read as photos: a.heic, b.jpg"):
        assert len(read(folder, 1, 16, 16, 3, image_scale=1)) == 20


def test_a_model_that_does_not_tell_its_scaling_gets_none_by_default(folder):
    with pytest.raises(UsageError, match=r"does not tell(.|\n)*--image-mean 127.5 --image-scale 1/127.5"):
        read(folder, 1, 16, 16, 3)


@pytest.mark.parametrize(
    ("first", "want"),
    [
        (lambda g, x: g.mul(x, 1 / 255), PIXELS),
        (lambda g, x: g.sub(g.div(x, 127.5), 1), PIXELS),
        (lambda g, x: g.sub(x, g.constant(np.float32([124, 117, 104]))), PIXELS),
        (lambda g, x: g.sub(g.mul(x, 2), 1), PIXELS / 255),
        (lambda g, x: g.mul(x, 2), None),
        (lambda g, x: g.mul(x, 1e-5), None),
    ],
)
def test_a_model_that_scales_its_pixels_itself(folder, first, want):
    module = build(lambda g: g.conv(first(g, g.input(1, 16, 16, 3))), graph=TfGraph)
    if want is None:
        with pytest.raises(UsageError):
            read_for(module, folder)
    else:
        np.testing.assert_allclose(read_for(module, folder), want, rtol=1e-6)


def test_an_input_of_bytes_takes_the_pixels(folder):
    module = build(lambda g: g.cast(g.input(1, 16, 16, 3, dtype=dtypes.U8), dtypes.F32))
    np.testing.assert_array_equal(read_for(module, folder), PIXELS)
    (x,) = module.entries[0].arguments
    x.type = x.type.with_quant(Quantization(dtypes.I8, (1 / 128,), (0,)))
    np.testing.assert_array_equal(read_for(module, folder), PIXELS - 128)


@pytest.mark.parametrize("form", ["fused", "spelled-out", "negated-mean", "marked"])
@pytest.mark.parametrize(("mean", "scale"), [(0, 1), (0, 1 / 255), (127.5, 1 / 127.5)])
def test_a_batch_norm_tells_the_scaling_that_it_was_trained_with(folder, form, mean, scale):
    module = normalizing_convolution((photos(64, seed=1) - np.float32(mean)) * scale, form)
    np.testing.assert_allclose(read_for(module, folder), (PIXELS - mean) * scale, atol=1e-6)


def test_statistics_that_fit_no_usual_scaling_settle_nothing(folder):
    with pytest.raises(UsageError, match="come closest"):
        read_for(normalizing_convolution(photos(64) / 16, "fused"), folder)


def test_one_photo_settles_nothing(folder):
    with pytest.raises(UsageError, match="come closest to pixels from 0 to 1"):
        read_for(normalizing_convolution(photos(64) / 255, "fused"), folder / "00.png")


def test_an_image_processor_beside_the_model(folder, tmp_path):
    module, settings = build(lambda g: g.relu(g.input(1, 16, 16, 3))), tmp_path / "preprocessor_config.json"
    settings.write_text(json.dumps({"image_mean": [0.4, 0.5, 0.6], "image_std": 0.25}))
    want = (PIXELS / 255 - [0.4, 0.5, 0.6]) / 0.25
    np.testing.assert_allclose(read_for(module, folder, tmp_path / "model.h5"), want, atol=1e-6)
    settings.write_text("[1")
    with pytest.warns(UserWarning, match="cannot be read"), pytest.raises(UsageError):
        read_for(module, folder, tmp_path / "model.h5")


def tflite_metadata(mean, deviation):
    """Built with the flatbuffers package, by the field numbers of metadata_schema.fbs."""
    import flatbuffers

    builder = flatbuffers.Builder()

    def table(offsets, tag=0):
        builder.StartObject(5)
        builder.PrependUint8Slot(0, tag, 0)
        for number, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(number, offset, 0)
        return builder.EndObject()

    def listed(offset):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()

    options = table(
        {number: builder.CreateNumpyVector(np.float32(each)) for number, each in enumerate((mean, deviation))}
    )
    tensor = table({4: listed(table({1: options}, tag=1))})
    builder.Finish(table({3: listed(table({2: listed(tensor)}))}), b"M001")
    return bytes(builder.Output())


def test_run_compare_and_convert_take_photos_scaled_by_the_files_metadata(folder, tmp_path, capsys):
    module, model, saved = build(lambda g: g.neg(g.input(1, 16, 16, 3))), tmp_path / "m.tflite", tmp_path / "y.npz"
    module.attrs["tfl.metadata"] = {"TFLITE_METADATA": tflite_metadata([10, 20, 30], [2])}
    model.write_bytes(tflite_bytes(module))
    assert main(["run", str(model), "--sample", str(folder / "03.png"), "-o", str(saved)]) == 0
    np.testing.assert_array_equal(np.load(saved)["output_0"], (np.array([10, 20, 30]) - PIXELS[3]) / 2)
    assert "metadata says so" in capsys.readouterr().err
    assert main(["compare", str(model), str(model), "--sample", str(folder), "--image-scale", "1/255"]) == 0
    assert "20 samples" in capsys.readouterr().out
    assert "metadata says so" in litesmith.convert(model, sample=folder).report.photos
    assert litesmith.convert(model, sample=folder, image_mean=127.5).report.check.status == "passed"
    with pytest.raises(UsageError, match="how to read photos"):
        litesmith.convert(model, image_mean=127.5)


def test_a_file_for_each_signature(tmp_path):
    text = "\n".join(
        f"""func.func @{key}(%x: tensor<1x2xf32> {{tf_saved_model.index_path = ["x"]}})
            -> (tensor<1x2xf32> {{tf_saved_model.index_path = ["y"]}})
            attributes {{tf_saved_model.exported_names = ["{key}"]}} {{
          %y = "tf.Mul"(%x, %x) : (tensor<1x2xf32>, tensor<1x2xf32>) -> tensor<1x2xf32>
          return %y : tensor<1x2xf32>
        }}"""
        for key in ("small", "large")
    )
    (tmp_path / "model.mlir").write_text(text)
    words = ["convert", tmp_path / "model.mlir", "-o", tmp_path / "out.tflite", "--quantize=int8", "--io-type=int8"]
    for key, peak in (("small", 1), ("large", 100)):
        np.save(tmp_path / f"{key}.npy", np.tile(np.linspace(0, peak, 9), 10).reshape(-1, 2))
        words += ["--calibration", f"{key}={tmp_path / key}.npy"]
    assert main(list(map(str, words))) == 0
    scales = [entry.arguments[0].type.quant.scales[0] for entry in load(tmp_path / "out.tflite").entries]
    assert scales == pytest.approx([1 / 255, 100 / 255], rel=0.3)
