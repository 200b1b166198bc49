"""An original goes only when the archive holds what this command would have made, or better."""

import gzip
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.batch.studies import archived, files_in, image
from tests.batch.test_existing import refused_unharmed
from tests.command import run, run_json
from tests.dicom_files import (
    ct_pixels,
    write_dicom,
    write_model,
    write_png,
    write_series,
    write_structure_set,
)
from tests.formats.test_arrays import nifti

pytestmark = pytest.mark.usefixtures("here")
DISCARD = ("--rm", "--discard-originals")


def test_a_coarse_series_does_not_hide_behind_a_larger_fine_one():
    coarse = write_series("s/coarse", 2, side=96)
    run("encode", "s", "--ratio", 60)
    write_series("s/fine", 12, side=96, seed=1)
    run("encode", "s", "--ratio", 5, "--update", *DISCARD, status=1)
    assert all(path.exists() for path in coarse)


def test_a_model_alone_does_not_accept_any_loss_and_accepts_its_own():
    write_series("s", 4, side=96)
    run("train", "s", "-o", "pixels.model", "--vectors", "pixels", "--rate", 0.3)
    run("encode", "s", "--ratio", 60)
    assert "more loss" in refused_unharmed("encode", "s", "-m", "pixels.model", *DISCARD)
    for target in (("-m", "pixels.model"), ("-m", "pixels.model", "--rate", 1)):
        run("encode", "s", "-f", *target)
        assert run_json("encode", "s", *target, "--skip-existing")[0]["mode"] == "skipped"


def test_a_mammogram_goes_only_if_this_run_allows_its_loss():
    write_dicom("s/a", ct_pixels(side=96), Modality="MG")
    run("encode", "s", "--ratio", 8, "--lossy-mammograms")
    refused_unharmed("encode", "s", "--ratio", 8, *DISCARD)
    run("encode", "s", "--ratio", 8, "--lossy-mammograms", *DISCARD)
    assert not Path("s").exists()


def test_force_gives_a_finer_copy_in_place_of_a_coarse_one():
    write_series("s", 2, side=96)
    coarse = run_json("encode", "s", "--ratio", 40)[0]["psnr"]
    assert run_json("encode", "s", "--ratio", 5, "--update", "-f", *DISCARD)[0]["psnr"] > coarse + 3


def test_a_slice_whose_neighbour_was_erased_is_still_lossy():
    first, *_ = write_series("s", 4, side=96)
    run("encode", "s", "--ratio", 30)
    first.unlink()
    run("remove", "s.tsvq", "--only", first.name, "-f")
    assert {file["mode"] for file in run_json("list", "s.tsvq")} == {"lossy"}
    refused_unharmed("encode", "s", "--ratio", 5, *DISCARD)


@pytest.mark.parametrize("options", ["-f", "-f --rm", "--update -f --rm"])
def test_another_patients_image_of_the_same_uid_replaces_nothing(options):
    image("s/a", 0, SOPInstanceUID="1.2.3", PatientID="ANNA")
    run("encode", "s", "--rm")
    image("s/a", 1, "1.2.2", SOPInstanceUID="1.2.3", PatientID="BORIS")
    assert "is not replaced" in refused_unharmed("encode", "s", *options.split())


def test_a_corrected_patient_with_the_same_pixels_replaces_the_old_one():
    image("s/a", 0, SOPInstanceUID="1.2.3", PatientID="ANNA")
    run("encode", "s", "--rm")
    image("s/a", 0, SOPInstanceUID="1.2.3", PatientID="BORIS")
    run("encode", "s", "-f")
    assert archived("s.tsvq") == files_in("s")


def test_a_lossy_copy_with_a_stale_flag_does_not_replace_its_original():
    path = write_dicom("s/a", ct_pixels(side=96), LossyImageCompression="00")
    data = pydicom.dcmread(path)
    run("encode", "s", "--rm")
    data.compress(uid.JPEG2000, j2k_cr=[20], generate_instance_uid=False)
    Path("s").mkdir()
    data.save_as(path)
    assert "is not replaced" in refused_unharmed("encode", "s", "-f", "--rm")


def write_deflated_files():
    Path("s").mkdir()
    write_png("s/a.png", compress_level=1)
    volume = nifti(np.asarray(ct_pixels(4, 48)))
    Path("s/b.nii.gz").write_bytes(gzip.compress(volume, 1, mtime=7))
    return files_in("s")


@pytest.mark.parametrize("layout", [(), ("--each", "--output-dir", "out")])
def test_rm_keeps_the_bytes_of_png_and_gzipped_files(layout):
    originals = write_deflated_files()
    assert "--discard-originals" in run("encode", "s", "--rm", *layout).stderr
    assert not Path("s/a.png").exists()
    if layout:
        assert {name: archived(f"out/s/{name}.tsvq") for name in originals} == originals
    else:
        assert archived("s.tsvq") == originals


@pytest.mark.parametrize("options", [(), ("--update",)])
def test_rm_leaves_files_whose_bytes_an_older_archive_lacks(options):
    originals = write_deflated_files()
    image("s/c", 0)
    run("encode", "s")
    shown = run("encode", "s", "--rm", "-q", *options).stderr
    assert "a.png, b.nii.gz: not removed" in shown and files_in("s") == originals
    run("encode", "s", *DISCARD, *options)
    assert not Path("s").exists()


def test_a_late_object_that_names_a_replaced_uid_is_shown_under_quiet():
    first = write_dicom("s/a", ct_pixels(side=96))
    run("encode", "s", "--ratio", 8)
    write_structure_set("s/contours", first)
    first.unlink()
    assert "contours: warning" in run("encode", "s", "--ratio", 8, "--update", "-q").stderr


def test_a_late_file_with_an_archived_uid_and_another_patient_is_shown_under_quiet():
    image("s/a", 0, SOPInstanceUID="1.2.3", PatientID="ANNA")
    run("encode", "s", "--rm")
    image("s/corrected", 0, SOPInstanceUID="1.2.3", PatientID="BORIS")
    shown = run("encode", "s", "--update", "-q").stderr
    assert "corrected: warning" in shown and "tsvq remove" in shown


@pytest.mark.parametrize("layout", [(), ("--each",), ("--by", "study")])
def test_what_is_excluded_is_neither_archived_nor_removed(layout):
    image("s/a", 0), image("s/cache/b", 1)
    Path("s/index").write_text("a database")
    Path("s/index-wal").write_text("its journal")
    excluded = ("--exclude", "index*", "--exclude", "cache")
    run("encode", "s", "--output-dir", "out", "--rm", *excluded, *layout)
    assert files_in("s").keys() == {"index", "index-wal", "cache/b"}
    assert [file["name"] for file in run_json("list", "out")] == ["a"]


@pytest.mark.parametrize("options", [(), ("--update",)])
def test_a_source_goes_only_if_the_model_lies_beside_its_archive(options):
    write_dicom("s/a", ct_pixels(side=96))
    model = write_model("own.model")
    arguments = ("encode", "s/a", "-m", "own.model", "--ratio", 8, *options)
    run(*arguments)
    Path(f"s/tsvq-{model.id}.model").unlink()
    run(*arguments, *DISCARD)
    assert not Path("s/a").exists() and run_json("verify", "s/a.tsvq")[0]["mode"] == "lossy"
