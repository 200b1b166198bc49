"""NIfTI files, .npy files and time series, from `encode` to `decode`, and in the other commands."""

import gzip
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.command import contents, run, run_json
from tests.dicom_files import ct_pixels, enhanced_dataset, save, time_series
from tests.formats.test_arrays import CODED, EXACT, NOT_WHOLE, STORED, nifti, npy, values_in
from tests.formats.test_time_series import write_volumes
from tests.restored import judge, round_trip

pytestmark = pytest.mark.usefixtures("here")


def written(data, name="a"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(data)
    return Path(name)


def content(path):
    data = path.read_bytes()
    gzipped = data.startswith(b"\x1f\x8b")
    return gzipped, gzip.decompress(data) if gzipped else data


def numbers_in(path):
    values = values_in(path.read_bytes())
    return np.stack([values[name] for name in "RGB"]).astype(int) if values.dtype.names else values


@pytest.mark.parametrize("kind", CODED)
def test_an_array_file_comes_back_with_the_same_content(kind):
    path = written(CODED[kind]())
    report, restored = round_trip(path)
    assert report["mode"] == "lossless" and content(restored) == content(path)
    assert report["bytes_out"] < 0.9 * path.stat().st_size


@pytest.mark.parametrize("kind", CODED)
def test_a_bound_holds_in_an_array_file(kind):
    path = written(CODED[kind]())
    report, restored = round_trip(path, "--max-error", 60)
    before, after = numbers_in(path), numbers_in(restored)
    assert (before.dtype, before.shape) == (after.dtype, after.shape)
    errors = np.maximum(before, after) - np.minimum(before, after)
    assert 0 < errors.max() == report["max_error"] <= 60


@pytest.mark.parametrize("form", [nifti, npy])
def test_errors_are_measured_right_where_loss_moves_the_least_value(form):
    path = written(form(ct_pixels(4, 96).astype("i4") + 10**6))
    report, restored = round_trip(path, "--ratio", 60)
    assert numbers_in(restored).min() > numbers_in(path).min()
    [decoded] = run_json("decode", "a.tsvq", "-o", "b", "--reference", "a")
    [compared] = run_json("compare", "a", "b")
    assert decoded["rmse"] == pytest.approx(report["rmse"]) == compared["rmse"]


@pytest.mark.parametrize("reason", EXACT)
def test_labels_in_an_array_file_stay_exact(reason):
    path = written(EXACT[reason]())
    report, restored = round_trip(path, "--max-error", 3)
    assert content(restored) == content(path) and reason in report["notices"][0]


@pytest.mark.parametrize("kind", NOT_WHOLE)
def test_values_that_do_not_fit_16_bits_stay_exact(kind):
    path = written(NOT_WHOLE[kind]())
    report, restored = round_trip(path, "--max-error", 3)
    assert content(restored) == content(path) and report["mode"] == "lossless"
    assert "not whole numbers" in report["notices"][0]


@pytest.mark.parametrize("kind", STORED)
def test_other_array_files_are_stored(kind):
    make, reason = STORED[kind]
    report, restored = round_trip(written(make()), "--ratio", 10)
    assert restored.read_bytes() == make() and reason in report["notices"][0]


def test_array_files_serve_to_train_compare_and_evaluate():
    volume = ct_pixels(4, 96)
    written(gzip.compress(nifti(volume.astype("f4"))), "in/a.nii.gz")
    written(npy(volume[::-1]), "in/b.npy")
    run("train", "in", "--vectors", "pixels", "--rate", 1, "-o", "own.model")
    [report] = run_json("encode", "in", "-m", "own.model", "--ratio", 20)
    written(nifti((volume + 2).astype("f4")), "other.nii")
    assert run_json("compare", "in/a.nii.gz", "other.nii")[0]["max_error"] == 2
    assert run_json("compare", "in", "in.tsvq")[0]["max_error"] == report["max_error"] > 0
    assert "ratio" in run("evaluate", "in").stdout.lower()


def test_a_time_series_of_files_is_smaller_than_its_volumes_and_comes_back():
    volumes = time_series(16, 5)
    write_volumes(volumes)
    [report] = run_json("encode", "in")
    run("decode", "in.tsvq", "-o", "out")
    [as_slices] = run_json("encode", written(npy(volumes.reshape(80, 40, 40))))
    assert contents("out") == contents("in") and report["bytes_out"] < 0.8 * as_slices["bytes_out"]


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_interleaved_frames_come_back_in_their_order(syntax):
    pixels = time_series(16, 5).reshape(80, 40, 40)
    data = enhanced_dataset(pixels, [*range(5)] * 16)
    if syntax:
        data.compress(syntax, encoding_plugin="pydicom")
    path = save(data, "a")
    report, restored = round_trip(path)
    assert restored.read_bytes() == path.read_bytes()
    [as_slices] = run_json("encode", written(npy(pixels), "b"))
    assert report["bytes_out"] < 0.8 * as_slices["bytes_out"]
    restored.unlink()
    assert judge(path, round_trip(path, "--max-error", 2)[1], 2) == "approximated"
    assert pydicom.dcmread(restored).NumberOfFrames == 80


def test_a_gzipped_time_series_is_coded_along_time():
    volumes = time_series(16, 5).astype("f4")
    path = written(gzip.compress(nifti(volumes)))
    report, restored = round_trip(path)
    [as_slices] = run_json("encode", written(nifti(volumes.reshape(80, 40, 40)), "b"))
    assert content(restored) == content(path) and report["bytes_out"] < 0.8 * as_slices["bytes_out"]
