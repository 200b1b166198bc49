"""`tsvq repack`."""

import os
import shutil
from pathlib import Path

import pytest

import tsvq_codec
from tests.archive.records import data_records, flip
from tests.batch.studies import archived, files_in, image
from tests.command import ROOT, contents, refused, run, run_json
from tests.dicom_files import ct_pixels, write_dicom, write_series
from tsvq_codec.archive.write import pixels
from tsvq_codec.batch import repack

pytestmark = pytest.mark.usefixtures("here")
GOLDEN = ROOT / "tests/golden"


def test_an_archive_is_replaced_only_if_it_shrinks_or_a_group_is_asked_for():
    write_series("s", 4, side=96)
    [fast] = run_json("encode", "s", "--effort", "fast", "--group", 1)
    [report] = run_json("repack", "s.tsvq")
    assert report["bytes_in"] == fast["bytes_out"] > report["bytes_out"]
    repacked = Path("s.tsvq").read_bytes()
    assert run_json("repack", "s.tsvq", "--effort", "fast")[0]["mode"] == "skipped"
    assert Path("s.tsvq").read_bytes() == repacked and len(repacked) == report["bytes_out"]
    run("repack", "s.tsvq", "--group", 1)
    assert len(data_records(Path("s.tsvq").read_bytes())) == 4
    assert archived("s.tsvq") == files_in("s")


def test_lossy_files_stay_as_they_are_and_still_count_for_their_target():
    write_series("s", 2, side=96)
    write_dicom("s/mammogram", ct_pixels(side=96), Modality="MG")
    run("encode", "s", "--ratio", 8, "--effort", "fast")
    before = archived("s.tsvq")
    assert run_json("repack", "s.tsvq", "--group", 1)[0]["files"] == {"lossy": 2, "lossless": 1}
    assert archived("s.tsvq") == before
    run("encode", "s", "--ratio", 8, "--skip-existing")


def test_one_file_keeps_its_time_and_mode():
    path = write_dicom("a", ct_pixels(side=96))
    path.chmod(0o640), os.utime(path, (10**9, 10**9))
    run("encode", "a", "--effort", "fast", "--rm")
    assert run_json("repack", "a.tsvq", "--effort", "best")[0]["mode"] == "lossless"
    run("decode", "a.tsvq")
    assert (path.stat().st_mtime, path.stat().st_mode & 0o777) == (10**9, 0o640)


@pytest.mark.parametrize("name", ["folder-lossless", "dicom-lossless"])
def test_an_archive_of_the_first_release_comes_back_as_before(name):
    shutil.copy(GOLDEN / f"valid/{name}.tsvq", "old.tsvq")
    before = archived("old.tsvq")
    [report] = tsvq_codec.repack_files("old.tsvq", group=2)
    assert tsvq_codec.describe_file("old.tsvq")["version"] == 3 and report.mode != "skipped"
    assert archived("old.tsvq") == before


def test_damage_and_a_faulty_encoder_change_nothing(monkeypatch):
    write_series("s", 2)
    run("encode", "s", "--rm")
    shutil.copy("s.tsvq", "damaged.tsvq")
    flip("damaged.tsvq", data_records(Path("s.tsvq").read_bytes())[0].end - 30)
    before, encode = contents("."), pixels.encode_group
    assert "damaged" in run("repack", "damaged.tsvq", "--group", 1, status=1).stderr
    monkeypatch.setattr(pixels, "encode_group", lambda values, *a: encode(values ^ 1, *a))
    assert "failed verification" in run("repack", "s.tsvq", "--group", 1, status=1).stderr
    assert "stream" in refused("repack", "-")
    assert contents(".") == before


@pytest.mark.parametrize("place", ["s.tsvq", "s3://archive/s.tsvq"])
def test_a_file_that_is_added_meanwhile_is_kept(place, monkeypatch, request):
    if place.startswith("s3"):
        request.getfixturevalue("s3")
    write_series("s", 2)
    run("encode", "s", "-o", place)
    image("s/late", 5)
    check = repack.check_repacked

    def overtaken(*arguments, **keywords):
        monkeypatch.setattr(repack, "check_repacked", check)
        tsvq_codec.encode_file("s", place, update=True)
        return check(*arguments, **keywords)

    monkeypatch.setattr(repack, "check_repacked", overtaken)
    run("repack", place, "--group", 1)
    assert archived(place) == files_in("s")
