import numpy as np
import pydicom
import pytest
from PIL import Image, PngImagePlugin

from tests.command import run, run_json
from tests.dicom_files import ct_pixels, write_dicom, write_png
from tests.restored import judge, round_trip

pytestmark = pytest.mark.usefixtures("here")
KINDS = pytest.mark.parametrize(
    ("channels", "dtype"), [(1, "u1"), (1, "u2"), (2, "u1"), (3, "u1"), (4, "u1")]
)


@KINDS
def test_samples_and_ancillary_chunks_come_back(channels, dtype):
    notes = PngImagePlugin.PngInfo()
    notes.add_itxt("Comment", "größer")
    path = write_png("a", channels, dtype, pnginfo=notes, dpi=(300, 300), compress_level=0)
    report, restored = round_trip(path)
    assert report["mode"] == "lossless" and judge(path, restored, 0) == "same pixels"


@KINDS
def test_a_bound_holds_and_alpha_stays_exact(channels, dtype):
    path = write_png("a", channels, dtype)
    assert judge(path, round_trip(path, "--max-error", 3)[1], 3) == "approximated"


def test_a_transparent_grey_is_padding():
    path = write_png("a", transparency=170)
    assert judge(path, round_trip(path, "--max-error", 4)[1], 4) == "approximated"


@pytest.mark.parametrize("cut", [20, 60, 1000, -13, -1])
def test_a_damaged_file_is_stored(cut):
    path = write_png("a")
    data = path.read_bytes()
    for damaged in (data[:cut], data[:cut] + bytes([data[cut] ^ 1]) + data[cut:][1:]):
        path.write_bytes(damaged)
        report, restored = round_trip(path)
        assert restored.read_bytes() == damaged or cut == -1
        assert restored.read_bytes()[-1] == damaged[-1]
        assert report["mode"] == "stored" or cut == -1


def test_dicom_pixels_as_png(here):
    pixels = ct_pixels() - 1000
    run("encode", write_dicom("a.dcm", pixels))
    [report] = run_json("decode", "a.dcm.tsvq", "--format", "png")
    assert report["output"] == "a.dcm.png" and "32768 was added" in report["notices"][0]
    assert np.array_equal(np.array(Image.open("a.dcm.png"), int) - 32768, pixels)
    run("decode", "a.dcm.tsvq", "-o", "named.png")
    assert (here / "named.png").read_bytes() == (here / "a.dcm.png").read_bytes()


def test_frames_become_a_folder_of_pictures(here):
    run("encode", write_dicom("study/a", ct_pixels(3).astype("u2")).parent)
    run("decode", "study.tsvq", "--format", "png", "-o", "pictures")
    frames = [np.array(Image.open(path)) for path in sorted(here.glob("pictures/a.png/*"))]
    assert np.array_equal(frames, pydicom.dcmread("study/a").pixel_array)
