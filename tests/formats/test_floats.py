"""Floats and 32-bit integers, through the command and the API."""

import gzip
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

import tsvq_codec
from tests.command import SAMPLES, refused, run, run_json
from tests.golden.cases_palettes import with_odd_floats
from tests.pictures import scan

pytestmark = [pytest.mark.usefixtures("here"), pytest.mark.filterwarnings("error::RuntimeWarning")]
COUNTS = scan((12, 1, 48, 40), noise=10)[:, 0]
RESCALED = with_odd_floats(COUNTS * 0.37)
NOISY = with_odd_floats(np.random.default_rng(0).normal(size=COUNTS.shape) * 1e30)


def save_dicom(path, pixels, position=0):
    dataset = pydicom.dcmread(SAMPLES / "ct/001.dcm")
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.SOPInstanceUID = generate_uid()
    dataset.ImagePositionPatient = [0, 0, position]
    dataset.NumberOfFrames, dataset.Rows, dataset.Columns = pixels.shape
    dataset.BitsAllocated = 8 * pixels.itemsize
    if pixels.dtype.kind == "f":
        del dataset.PixelData, dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation
        keyword = "FloatPixelData" if pixels.itemsize == 4 else "DoubleFloatPixelData"
        setattr(dataset, keyword, pixels.tobytes())
    else:
        dataset.BitsStored, dataset.HighBit = 32, 31
        dataset.PixelRepresentation = int(pixels.dtype.kind == "i")
        dataset.PixelData = pixels.tobytes()
    dataset.pop("PixelPaddingValue", None)
    dataset.save_as(path)


def assert_same_bits(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("target", [[], ["--ratio", "10"], ["--max-error", "2"]])
@pytest.mark.parametrize(
    "pixels",
    [RESCALED, NOISY, COUNTS / 7, COUNTS.astype("i4") * -70_000, COUNTS.astype("u4") << 21],
    ids=lambda pixels: pixels.dtype.name,
)
def test_dicom_is_coded_and_stays_exact(pixels, target):
    save_dicom("a.dcm", pixels)
    [report] = run_json("encode", "a.dcm", *target)
    assert report["mode"] == "lossless"
    run("decode", "a.dcm.tsvq", "-o", "b.dcm")
    assert Path("b.dcm").read_bytes() == Path("a.dcm").read_bytes()
    with tsvq_codec.open("a.dcm.tsvq") as archive:
        assert_same_bits(archive.pixels("a.dcm"), pixels)


def test_a_time_series_of_float_files_comes_back():
    Path("maps").mkdir()
    for number, frame in enumerate(RESCALED):
        save_dicom(f"maps/{number}.dcm", with_odd_floats(frame[None, ::-1]), number % 4)
    run("encode", "maps")
    run("decode", "maps.tsvq", "-o", "back")
    for path in Path("maps").iterdir():
        assert Path("back", path.name).read_bytes() == path.read_bytes()


@pytest.mark.parametrize("pixels", [RESCALED, NOISY, RESCALED.astype(">f4")])
def test_nifti_comes_back_and_beats_its_gzip(pixels):
    header = nibabel.Nifti1Header(endianness=pixels.dtype.str[0])
    volumes = pixels.reshape(3, 4, 48, 40).T
    data = nibabel.Nifti1Image(volumes, np.eye(4), header, dtype=pixels.dtype).to_bytes()
    Path("a.nii").write_bytes(data)
    run("encode", "a.nii")
    assert Path("a.nii.tsvq").stat().st_size < len(gzip.compress(data))
    run("decode", "a.nii.tsvq", "-o", "b.nii")
    assert Path("b.nii").read_bytes() == data


@pytest.mark.parametrize("options", [{}, {"psnr": 40, "padding": 0}, {"channel_axis": 0}])
@pytest.mark.parametrize("pixels", [RESCALED[:3], NOISY[:3], (COUNTS[:3] / 7).astype("f2")])
def test_arrays_keep_every_bit(pixels, options):
    assert_same_bits(tsvq_codec.decode(tsvq_codec.encode(pixels, **options)), pixels)


def test_what_needs_16_bits_says_so():
    save_dicom("a.dcm", RESCALED)
    run("encode", "a.dcm")
    assert "float pixels" in refused("decode", "a.dcm.tsvq", "-o", "a.png")
    assert "float pixels" in refused("compare", "a.dcm", "a.dcm.tsvq")
    assert "float pixels" in refused("train", "a.dcm", "-o", "a.model")
    [report] = run_json("evaluate", "a.dcm")
    assert report["disk"]["percent_saved"] > 60 and not report["results"]
