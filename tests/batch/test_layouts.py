"""Which archives the inputs become: by study, below --relative-to, and from zip and tar files."""

import io
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest

from tests.batch.studies import archived, files_in, image, study
from tests.command import contents, refused, run, run_json, spawn
from tests.dicom_files import write_structure_set
from tsvq_codec.storage import zip_tar

pytestmark = pytest.mark.usefixtures("here")
BY_STUDY = ("--by", "study", "--output-dir", "out")


def test_studies_are_gathered_from_hashed_folders_night_after_night():
    expected = {"1.2.1": {}, "1.2.2": {}, "no-study": {"notes.txt": b"text"}}
    Path("store").mkdir()
    Path("store/notes.txt").write_text("text")
    for night in range(2):
        for seed in range(4 * night, 4 * night + 4):
            name, uid = f"{seed // 2:02}/{seed:02}/file", f"1.2.{seed % 2 + 1}"
            expected[uid][name] = image(f"store/{name}", seed, uid).read_bytes()
        run("encode", "store", *BY_STUDY, "--update", "--rm")
        assert Path("store").is_dir() and not contents("store")
    assert {path.stem: archived(path) for path in Path("out").iterdir()} == expected


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_study_uid_is_never_a_path():
    image("in/a", 0, "../escaped")
    run("encode", "in", *BY_STUDY)
    assert [str(path) for path in Path().rglob("*.tsvq")] == ["out/no-study.tsvq"]


def test_one_name_in_two_inputs_is_a_copy_or_an_error():
    image("mon/a", 0), image("tue/a", 0), image("wed/a", 1)
    originals = {name: data for name, data in files_in(".").items() if name != "tue/a"}
    shown = run("encode", "mon", "wed", *BY_STUDY, "--rm", status=1).stderr
    assert "--relative-to keeps them apart" in shown
    run("encode", "mon", "wed/a", *BY_STUDY, "--relative-to", ".")
    assert archived("out/1.2.1.tsvq") == originals
    run("encode", "mon", "tue", "mon", "--by", "study", "--rm")
    assert archived("1.2.1.tsvq") == {"a": originals["mon/a"]}
    assert not contents("mon") and not contents("tue")


def test_archives_within_the_input_are_not_archived_again():
    image("in/a", 0)
    for _ in range(2):
        run("encode", "in", "--by", "study", "--output-dir", "in/out", "--update")
    assert contents("in/out").keys() == {"1.2.1.tsvq"}


@pytest.mark.parametrize(
    "arguments", ["ct seg", "ct seg --each", "ct seg --by study", "ct.zip seg", "ct seg.zip"]
)
def test_an_image_that_another_input_points_to_stays_exact(arguments):
    pointed_to, _ = study("ct", [0, 1], side=32)
    write_structure_set("seg/contours", pointed_to)
    shutil.make_archive("ct", "zip", "ct"), shutil.make_archive("seg", "zip", "seg")
    reports = run_json("encode", *arguments.split(), "--max-error", 9, "--output-dir", "out")
    assert str(reports).count("refers to") == 1 and any(r["max_error"] for r in reports)


@pytest.mark.parametrize(
    ("options", "names"),
    [((), "2024/01/s.tsvq 2024/02/s.tsvq"), (("--each",), "2024/01/s/IM0.tsvq 2024/02/s/IM0.tsvq")],
)
def test_relative_to_keeps_dated_trees_apart(options, names, here):
    study("in/2024/01/s", [0]), study("in/2024/02/s", [1]), study("other", [2])
    place = ("--relative-to", "in", "--output-dir", "out", *options)
    run("encode", "in/2024/01/s", here / "in/2024/02/s", *place)
    assert sorted(files_in("out")) == names.split()
    assert "not below in" in refused("encode", "other", *place)


def test_an_input_that_is_named_twice_is_done_once(here):
    study("s", [0])
    assert len(run_json("encode", "s", "./s/", here / "s", "--rm")) == 1


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "bztar", "xztar"])
def test_a_zip_or_tar_file_is_taken_as_its_folder(kind):
    study("in/series", [0, 1])
    bundle = Path(shutil.make_archive("s", kind, "in"))
    assert "--discard-originals" in refused("encode", bundle, "--rm", status=2)
    [report] = run_json("encode", bundle, "--rm", "--discard-originals")
    assert report["files"] == {"lossless": 2} and not bundle.exists()
    assert archived("s.tsvq") == files_in("in")


def test_a_bundle_may_be_piped_split_by_study_or_taken_file_by_file():
    study("in/series", [0, 1])
    bundle = Path(shutil.make_archive("s", "tar", "in"))
    spawn("encode", "-", "-o", "piped.tsvq", stdin_bytes=bundle.read_bytes())
    run("encode", bundle, *BY_STUDY)
    assert archived("piped.tsvq") == archived("out/1.2.1.tsvq") == files_in("in")
    run("encode", bundle, "--each")
    assert archived("s/series/IM1.tsvq") == Path("in/series/IM1").read_bytes()


def test_a_bundle_within_a_folder_is_an_ordinary_file():
    study("in", [0])
    shutil.make_archive("outer/s", "zip", "in")
    run("encode", "outer"), run("encode", "outer", "--each")
    assert archived("outer.tsvq")["s.zip"] == archived("outer/s.zip.tsvq")
    assert archived("outer/s.zip.tsvq") == Path("outer/s.zip").read_bytes()


def write_tar(*members):
    with tarfile.open("s.tar", "w") as bundle:
        for name, kind in members:
            entry = tarfile.TarInfo(name)
            entry.type, entry.linkname = kind, "a"
            entry.size = 600 if kind == tarfile.REGTYPE else 0
            bundle.addfile(entry, io.BytesIO(b"x" * entry.size))


@pytest.mark.parametrize(
    ("name", "cause"),
    [("../b", "leads out"), ("c/../../b", "leads out"), ("./a", "two files"), ("a/b", "unpacked")],
)
def test_a_bundle_with_a_bad_name_is_refused(name, cause):
    write_tar(("a", tarfile.REGTYPE), (name, tarfile.REGTYPE))
    assert cause in refused("encode", "s.tar") and contents(".").keys() == {"s.tar"}


def test_a_bundle_stays_if_something_in_it_was_left_out():
    write_tar(("a", tarfile.REGTYPE), ("hard", tarfile.LNKTYPE), ("soft", tarfile.SYMTYPE))
    shown = run("encode", "s.tar", "--rm", "--discard-originals", "-q").stderr
    assert "soft: left out" in shown and "not removed" in shown and Path("s.tar").exists()
    assert archived("s.tsvq") == {"a": b"x" * 600, "hard": b"x" * 600}


@pytest.mark.parametrize("length", [1000, 1536, 1600])
def test_a_tar_file_that_is_cut_short_is_refused(length):
    write_tar(("a", tarfile.REGTYPE), ("b", tarfile.REGTYPE))
    Path("s.tar").write_bytes(Path("s.tar").read_bytes()[:length])
    refused("encode", "s.tar", "--rm", "--discard-originals")
    assert contents(".").keys() == {"s.tar"}


def test_what_a_bundle_unpacks_to_is_bounded(monkeypatch):
    monkeypatch.setattr(zip_tar, "_FREE_BYTES", 1000)
    with zipfile.ZipFile("s.zip", "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("zeros", bytes(1 << 20))
    assert "unpack it first" in refused("encode", "s.zip")
