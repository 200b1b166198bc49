import shutil
import sys

import fsspec
import numpy as np
import pydicom
import pytest
from PIL import Image
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

from tests.command import SAMPLES, refused, run, run_json
from tsvq_codec.evaluation.pictures import Window, parse_window, shown
from tsvq_codec.formats.reading import Display

SLICE = SAMPLES / "ct/004.dcm"


def rewrite(source, target, change=lambda pixels: pixels, **elements):
    dataset = pydicom.dcmread(source)
    pixels = dataset.pixel_array
    dataset.PixelData = np.where(pixels == -2000, pixels, change(pixels)).astype("<i2").tobytes()
    dataset.update(elements)
    dataset.save_as(target)
    return target


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    path = tmp_path_factory.mktemp("archive") / "ct.tsvq"
    return path, run_json("encode", SAMPLES / "ct", "--ratio", 10, "-o", path)[0]


def test_figures_equal_those_of_scikit_image(tmp_path):
    source = SAMPLES / "png/xray-16bit.png"
    before = np.asarray(Image.open(source))
    after = before // 64 * 64
    Image.fromarray(after).save(tmp_path / "b.png")
    [found] = run_json("compare", source, tmp_path / "b.png")
    peak = int(np.ptp(before))
    assert found["psnr"] == pytest.approx(peak_signal_noise_ratio(before, after, data_range=peak))
    assert found["ssim"] == pytest.approx(structural_similarity(before, after, data_range=peak))
    assert (found["peak"], found["max_error"], found["units"]) == (peak, 63, "stored")


def phantom():
    """Noise of 10 on a level of 1,000, a textured band, and four spots that stand 300 above."""
    rng = np.random.default_rng(0)
    noise, spots = rng.normal(0, 10, (128, 128)), np.zeros((128, 128))
    spots[[24, 24, 56, 56], [24, 88, 40, 104]] = 300
    level = np.full((128, 128), 1000.0)
    level[96:] += 400 * np.sin(np.arange(128) / 3)
    return level, noise, spots


def compare_arrays(folder, original, other, dtype="i2"):
    for name, array in (("a.npy", original), ("b.npy", other)):
        np.save(folder / name, np.rint(array).astype(dtype))
    return run_json("compare", folder / "a.npy", folder / "b.npy")[0]


def test_bias_noise_and_contrast_have_their_known_answers(tmp_path):
    level, noise, spots = phantom()
    shift = np.ones(level.shape)
    shift[64:80, 16:32] = -7
    shift[96:] = 20  # not uniform, so it counts only towards the mean
    found = compare_arrays(tmp_path, level + noise + spots, level + shift + noise / 2 + 0.8 * spots)
    assert found["mean_bias"] == pytest.approx(shift.mean(), abs=0.1)
    assert found["uniform_regions"] == 6 * 8
    assert found["worst_region_bias"] == pytest.approx(-7, abs=0.8)
    assert found["details"] == 4
    assert found["contrast_kept"] == pytest.approx(0.8, abs=0.015)
    found = compare_arrays(tmp_path, level + noise, level + noise / 2)
    assert found["noise_change"] == pytest.approx(-0.5, abs=0.01)
    assert (found["details"], found["contrast_kept"]) == (0, None)
    text = run("compare", tmp_path / "a.npy", tmp_path / "b.npy").stdout
    assert "48 uniform regions" in text and "noise -50.0%" in text


@pytest.mark.parametrize("dtype", ["i4", "f4"])
def test_wide_arrays_are_compared_by_their_values(tmp_path, dtype):
    level, noise, _ = phantom()
    original = np.rint(level + noise) + 1_000_000
    found = compare_arrays(tmp_path, original, original - 3, dtype)
    assert (found["mean_bias"], found["max_error"]) == (-3, 3)


def test_ct_errors_are_in_hounsfield_units_and_leave_out_the_padding(tmp_path):
    first = rewrite(SLICE, tmp_path / "a", RescaleSlope=2)
    second = rewrite(SLICE, tmp_path / "b", lambda pixels: pixels + 3, RescaleSlope=2)
    [found] = run_json("compare", first, second)
    assert (found["units"], found["rmse"], found["max_error"]) == ("HU", 6, 6)
    assert not found["background_changed"]
    assert "RMSE 6.000 HU, max error 6 HU" in run("compare", first, second).stdout


def test_another_intercept_is_no_error(tmp_path):
    intercept = pydicom.dcmread(SLICE).RescaleIntercept - 100
    other = rewrite(SLICE, tmp_path / "b", lambda pixels: pixels + 100, RescaleIntercept=intercept)
    [found] = run_json("compare", SLICE, other)
    assert found["psnr"] is None and found["ssim"] == 1 and found["background_changed"]


def test_folders_give_the_worst_slice_and_name_what_is_missing(tmp_path):
    shutil.copytree(SAMPLES / "ct", tmp_path / "b")
    rewrite(SAMPLES / "ct/002.dcm", tmp_path / "b/002.dcm", lambda pixels: pixels + 1)
    rewrite(SAMPLES / "ct/006.dcm", tmp_path / "b/006.dcm", lambda pixels: pixels - 7)
    (tmp_path / "b/003.dcm").unlink()
    [found] = run_json("compare", SAMPLES / "ct", tmp_path / "b", "-v", status=1)
    assert (found["worst"]["name"], found["worst"]["rmse"]) == ("006.dcm", 7)
    assert found["missing"] == ["003.dcm"] and found["slices"] == len(found["each"]) == 7
    assert found["rmse"] == pytest.approx((50 / 7) ** 0.5)


def test_an_archive_has_the_error_that_its_encoder_measured(archive):
    path, encoded = archive
    [found] = run_json("compare", SAMPLES / "ct", path, "-v")
    for name in ("psnr", "rmse", "max_error", "peak"):
        assert found[name] == pytest.approx(encoded[name])
    assert found["worst"]["psnr"] == pytest.approx(encoded["worst_psnr"])
    assert run_json("compare", SLICE, path)[0]["rmse"] == found["each"][3]["rmse"]


def test_a_tree_of_single_files(tmp_path):
    run("encode", SAMPLES / "png", "--each", "--max-error", 2, "--output-dir", tmp_path)
    [tree] = {path.parent for path in tmp_path.rglob("*.tsvq")}
    [found] = run_json("compare", SAMPLES / "png", tree)
    assert (found["slices"], found["max_error"]) == (4, 2)


def test_the_picture_shows_both_images_unresampled_and_then_the_bits(archive, tmp_path):
    run("compare", SLICE, archive[0], "--picture", tmp_path / "a.png", "--window", "Soft tissue")
    run("compare", SLICE, SLICE, "--picture", tmp_path / "b.png")
    four, three = (np.asarray(Image.open(tmp_path / name)) for name in ("a.png", "b.png"))
    assert four.shape[1] - 16 == (three.shape[1] - 16) * 4 // 3
    dataset = pydicom.dcmread(SLICE)
    units = dataset.pixel_array * dataset.RescaleSlope + dataset.RescaleIntercept
    expected = np.clip((units + 160) / 400, 0, 1) * 255
    assert np.abs(four[36 : 36 + 512 : 2, 16 : 16 + 512 : 2, 0] - expected)[2:-2, 2:-2].max() <= 1


def test_a_picture_is_no_more_readable_than_its_original(tmp_path):
    rewrite(SLICE, tmp_path / "a").chmod(0o600)
    run("compare", tmp_path / "a", SLICE, "--picture", tmp_path / "a.png")
    assert (tmp_path / "a.png").stat().st_mode & 0o777 == 0o600


def test_windows():
    assert parse_window("-600, 1500")[:2] == parse_window("LUNG")[:2]
    image, window = np.array([[[0, 25, 100]]]), Window(90, 100)
    assert shown(image, Display(rescale=(2, 15)), window)[0, :, 0].tolist() == [0, 0.25, 1]
    assert shown(image, Display("", "MONOCHROME1", (2, 15)), window)[0, 1, 0] == 0.75


def test_bad_input(archive, tmp_path, monkeypatch):
    png, picture = SAMPLES / "png/xray-8bit.png", ("--picture", tmp_path / "p.png")
    (tmp_path / "cut.tsvq").write_bytes(archive[0].read_bytes()[:5000])
    assert "differs in size or type" in refused("compare", SLICE, png)
    assert "No such file" in refused("compare", SLICE, tmp_path / "gone")
    assert "is one file" in refused("compare", SAMPLES / "ct", SLICE)
    assert "no file named like" in refused("compare", png, archive[0])
    assert "cut.tsvq" in refused("compare", SAMPLES / "ct", tmp_path / "cut.tsvq")
    assert "no images" in refused("compare", tmp_path, tmp_path)
    assert "is for CT" in refused("compare", png, png, *picture, "--window", "lung", status=2)
    assert "CENTRE,WIDTH" in refused("compare", png, png, *picture, "--window", "1,0", status=2)
    copy = shutil.copy(png, tmp_path)
    assert "the input itself" in refused("compare", png, copy, "-f", "--picture", copy)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install 'tsvq[evaluate]'" in refused("compare", png, png, *picture)
    assert not picture[1].exists()


def test_an_original_that_cannot_be_decoded_does_not_stop_the_rest(tmp_path):
    data = bytearray((SAMPLES / "png/mr-8bit.png").read_bytes())
    data[3000:3100] = bytes(100)
    (tmp_path / "bad.png").write_bytes(data)
    assert "damaged" in refused("compare", tmp_path, tmp_path)
    shutil.copy(SLICE, tmp_path)
    [result] = run_json("compare", tmp_path, tmp_path)
    assert (result["slices"], result["skipped"]) == (1, 1)


@pytest.mark.parametrize("command", ["compare", "evaluate"])
@pytest.mark.parametrize("url_first", [True, False])
def test_a_password_in_a_url_is_never_printed(command, url_first):
    names = ["memory://reader:hunter2@nowhere/a.tsvq", SLICE]
    error = refused(command, *(names if url_first else names[::-1]))
    assert "nowhere/a.tsvq" in error and "hunter2" not in error


def test_an_archive_may_be_at_a_url(archive):
    url = "memory://reader:hunter2@compared/ct.tsvq"
    with fsspec.open(url, "wb") as file:
        file.write(archive[0].read_bytes())
    [found] = run_json("compare", SAMPLES / "ct", url)
    assert found["psnr"] == pytest.approx(archive[1]["psnr"])
    assert found["other"] == "memory://compared/ct.tsvq"
