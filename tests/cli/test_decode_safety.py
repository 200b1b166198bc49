"""`decode` never drops the only copy of an image, and skips only what is really restored."""

import os
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.uid import RLELossless

import tsvq_codec
from tests.command import contents, refused, run, run_json
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_png, write_series
from tests.golden.digests import FOLDER as GOLDEN
from tsvq_codec.storage import local

pytestmark = pytest.mark.usefixtures("here")


def write_source(kind):
    Path("s").mkdir()
    if kind == "png":
        return write_png("s/a", compress_level=0)
    if kind == "npy":
        np.save("s/a.npy", ct_pixels(2, 64))
        return Path("s/a.npy")
    data = dataset(ct_pixels(20 if kind == "loop" else 1, 64))
    if kind == "rle":
        data.compress(RLELossless, generate_instance_uid=False)
    return save(data, "s/a")


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("slice", "--ratio 20"),
        ("slice", "--max-error 2 --keep-uids"),
        ("loop", "--ratio 20"),
        ("png", "--ratio 20"),
        ("npy", "--ratio 20"),
        ("rle", "--transcode"),
    ],
)
def test_an_original_is_not_replaced_by_its_altered_copy(kind, options, whole_folder):
    source = write_source(kind)
    source = source.parent if whole_folder else source
    run("encode", source, *options.split())
    before = contents(".")
    for place in ((), ("-o", source)):
        message = refused("decode", f"{source}.tsvq", "-f", *place)
        assert "is the original" in message and "--discard-originals" not in message
    assert contents(".") == before
    run("decode", f"{source}.tsvq", "-f", "--discard-originals")
    assert contents(".") != before
    run("decode", f"{source}.tsvq", "-f")


def test_an_original_with_a_corrected_header_is_not_replaced_either():
    run("encode", write_source("slice"), "--ratio", 20)
    data = pydicom.dcmread("s/a")
    data.PatientName = "Corrected"
    data.save_as("s/a")
    assert "is the original" in refused("decode", "s/a.tsvq", "-f")


def test_the_original_of_a_version_1_file_is_known_by_its_uid():
    run("decode", GOLDEN / "valid/dicom-lossless.tsvq", "-o", "a")
    assert "is the original" in refused(
        "decode", GOLDEN / "valid/dicom-lossy.tsvq", "-f", "-o", "a"
    )


def test_an_array_does_not_replace_what_may_be_its_original():
    np.save("a.npy", ct_pixels())
    Path("a.npy.tsvq").write_bytes(tsvq_codec.encode(ct_pixels(), ratio=8))
    assert "the original" in refused("decode", "a.npy.tsvq", "-f")
    assert np.array_equal(np.load("a.npy"), ct_pixels())


def test_another_image_is_replaced_only_under_a_name_that_the_user_gave():
    run("encode", write_dicom("s/IM1").parent)
    other = write_dicom("s/IM1", ct_pixels(seed=1)).read_bytes()
    assert "another image" in refused("decode", "s.tsvq", "-f")
    assert Path("s/IM1").read_bytes() == other
    run("decode", "s.tsvq", "-f", "-o", "s")
    assert Path("s/IM1").read_bytes() != other


def test_force_repairs_a_spoiled_file():
    files = write_series("s", 3)
    write_png("s/png", compress_level=0)
    run("encode", "s")
    before = [file.read_bytes() for file in files]
    files[0].write_bytes(before[0][:-100])
    files[1].write_bytes(b"")
    run("decode", "s.tsvq", "-f")
    assert [file.read_bytes() for file in files] == before


def test_skip_existing_finishes_a_restore_that_is_half_done():
    files = write_series("s/ct", 4)
    write_png("s/png", compress_level=0)
    Path("s/void").mkdir()
    run("encode", "s")
    assert run_json("decode", "s.tsvq", "--skip-existing")[0]["mode"] == "skipped"
    before, untouched = contents("s"), files[1].stat()
    files[0].unlink()
    Path("s/void").rmdir()
    [report] = run_json("decode", "s.tsvq", "--skip-existing", "--rm")
    assert report["files"] == {"lossless": 1} and contents("s") == before
    assert os.path.samestat(untouched, files[1].stat()) and not Path("s.tsvq").exists()


@pytest.mark.parametrize("kind", ["file", "folder", "array", "picture"])
def test_skip_existing_refuses_an_output_that_is_something_else(kind):
    write_dicom("s/a")
    run("encode", "s" if kind == "folder" else "s/a", "-o", "a.tsvq")
    if kind == "array":
        Path("a.tsvq").write_bytes(tsvq_codec.encode(ct_pixels()))
    command = ["decode", "a.tsvq", "--skip-existing", "-o", "b.png" if kind == "picture" else "b"]
    assert run_json(*command)[0]["mode"] != "skipped" == run_json(*command)[0]["mode"]
    Path("b/a" if kind == "folder" else command[-1]).write_bytes(b"")
    assert "exists, and is not" in refused(*command, *["--rm"] * (kind != "picture"))
    assert Path("a.tsvq").exists()


def test_a_restored_file_obeys_the_umask_and_the_folder_that_hid_its_archive():
    write_dicom("closed/s/a").chmod(0o644)
    run("encode", "closed/s")
    shutil.copy("closed/s.tsvq", "open.tsvq")
    Path("closed").chmod(0o700)
    run("decode", "closed/s.tsvq", "-o", "one")
    earlier = os.umask(0o077)
    try:
        run("decode", "open.tsvq", "-o", "two")
    finally:
        os.umask(earlier)
    assert not any(Path(name).stat().st_mode & 0o077 for name in ("one", "two", "two/a"))


def test_a_read_only_folder_can_be_restored_in_steps(monkeypatch):
    first, second = (f"ct/{file.name}" for file in write_series("cd/ct", 2))
    for folder in ("cd/ct", "cd"):
        Path(folder).chmod(0o555)
    run("encode", "cd")
    run("decode", "cd.tsvq", "--only", first, "-o", "out")
    modes, give_name = [], local.give_name
    monkeypatch.setattr(
        local,
        "give_name",
        lambda *a: modes.append(a[1].parent.stat().st_mode) or give_name(*a),
    )
    run("decode", "cd.tsvq", "--only", second, "-o", "out")
    assert contents("out") == contents("cd") and modes[0] & 0o200  # which root would not need
    assert [Path(name).stat().st_mode & 0o777 for name in ("out", "out/ct")] == [0o555] * 2
