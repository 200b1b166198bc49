"""Folders as they come off a CD or out of a PACS."""

import os
import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.fileset import FileSet

import tsvq_codec
from tests.command import contents, refused, run, run_json
from tests.dicom_files import ct_pixels, write_dicom, write_png, write_series, write_structure_set
from tests.restored import judge, quiet_pydicom
from tsvq_codec.archive.archive import open_archive
from tsvq_codec.archive.read import frames
from tsvq_codec.archive.write import stored

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]
NAMES = [
    "with space",
    "Ångström",
    "new\nline",
    "-rf",
    "-",
    "a: b",
    "\x1b[31m",
    os.fsdecode(b"\xff"),
]


@pytest.fixture
def export(here):
    write_series("export", 18, side=24)
    write_series("export", 3, seed=1, EchoTime=10, SeriesInstanceUID="1.2.3")
    write_series("export", 3, seed=2, EchoTime=90, SeriesInstanceUID="1.2.3")
    write_dicom("export/scout", ImageOrientationPatient=[1, 0, 0, 0, 0, -1])
    for seed, name in enumerate(NAMES):
        write_dicom(Path("export/odd", name, name), ct_pixels(side=8, seed=seed))
    Path("export/void/void").mkdir(parents=True)
    Path("export/empty").touch()
    Path("export/viewer.exe").write_bytes(np.random.default_rng(0).bytes(5000))
    return here / "export"


def test_everything_comes_back_with_its_mode_and_time(export):
    (export / "scout").chmod(0o440)
    (export / "void").chmod(0o750)
    os.utime(export / "scout", ns=(0, -1234567891))
    [report] = run_json("encode", "export/")
    run("decode", "export.tsvq", "-o", "back")
    assert (report["mode"], report["files"]) == ("lossless", {"lossless": 33, "stored": 2})
    assert contents("back") == contents(export)
    for name in ["", *contents(export)]:
        old, new = (export / name).stat(), Path("back", name).stat()
        assert (old.st_mode, old.st_mtime_ns) == (new.st_mode, new.st_mtime_ns), name


def test_each_mirrors_the_tree(export):
    run("encode", export, "--each", "--output-dir", "coded")
    assert Path("coded/export/odd/-/-.tsvq").is_file()
    run("decode", "coded/export", "--output-dir", "back")
    expected = {name: data for name, data in contents(export).items() if "void" not in name}
    assert contents("back/export") == expected


def test_names_cannot_act_on_a_terminal(export):
    shown = run("encode", export, "--each", "-v").output
    run("encode", export)
    shown += run("info", "-v", "export.tsvq").output
    assert "\x1b" not in shown and "new\nline" not in shown and "new\\nline" in shown


@pytest.mark.parametrize("target", [{}, {"ratio": 5}, {"max_error": 2}], ids=str)
def test_threads_do_not_change_the_bytes(export, target):
    for threads in (1, 2, 7):
        tsvq_codec.encode_file(export, f"{threads}.tsvq", threads=threads, **target)
    assert len({Path(f"{threads}.tsvq").read_bytes() for threads in (1, 2, 7)}) == 1


def test_a_series_is_coded_in_groups_and_its_headers_together():
    files = write_series("study", 20)
    report = tsvq_codec.encode_file("study", ratio=6)
    with open_archive("study.tsvq") as archive:
        groups = [[piece.names[0].path for piece in data.pieces] for data in archive.records().data]
    assert groups == [[file.name for file in part] for part in (files[:10], files[10:])]
    assert 6 <= report.ratio < 6.4
    assert report.bytes_out - 20 * 48 * 48 * 2 / report.ratio < 20 * 300


@pytest.mark.parametrize("target", [("--psnr", 38), ("--max-error", 3)], ids=str)
def test_a_target_holds_for_every_slice(target):
    files = write_series("study", 20)
    run("encode", "study", *target)
    run("decode", "study.tsvq", "-o", "back")
    old = np.array([pydicom.dcmread(file).pixel_array for file in files], float)
    error = old - [pydicom.dcmread(Path("back", file.name)).pixel_array for file in files]
    worst_psnr = 20 * np.log10(np.ptp(old) / np.sqrt((error**2).mean(axis=(1, 2)).max()))
    assert 38 <= worst_psnr < 39 if target[0] == "--psnr" else np.abs(error).max() == 3


def test_one_series_range_does_not_flatter_anothers_psnr():
    write_dicom("in/wide", ct_pixels(side=96) * 20)
    write_dicom("in/narrow", (ct_pixels(side=96) // 6).astype("u1"))
    report = tsvq_codec.encode_file("in", psnr=32)
    assert report.files == {"lossy": 2} and 32 <= report.worst_psnr <= report.psnr < 32.5


def test_only_decodes_one_group(export, monkeypatch):
    run("encode", export)
    calls, decode = [], frames.decode_group
    monkeypatch.setattr(frames, "decode_group", lambda *a, **k: calls.append(1) or decode(*a, **k))
    run("decode", "export.tsvq", "--only", "IM00007", "-o", "one")
    assert contents("one") == {"IM00007": (export / "IM00007").read_bytes()} and len(calls) == 1
    run("decode", "export.tsvq", "--only", "odd/-rf/", "--only", "empty", "-o", "one")
    assert contents("one").keys() == {"IM00007", "empty", "odd", "odd/-rf", "odd/-rf/-rf"}
    assert "holds no IM9" in refused("decode", "export.tsvq", "--only", "IM9", "-o", "two")


def test_a_large_file_is_stored_in_pieces(monkeypatch):
    monkeypatch.setattr(stored, "STORED_RECORD_BYTES", 1000)
    Path("in").mkdir()
    for size in (0, 999, 1000, 1001, 3500, 10):
        Path("in", str(size)).write_bytes(np.random.default_rng(size).bytes(size))
    run("encode", "in")
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out") == contents("in")


def test_an_empty_folder_comes_back():
    Path("in").mkdir()
    run("encode", "in", "--rm")
    assert not Path("in").exists()
    run("decode", "in.tsvq")
    assert Path("in").is_dir()


def test_links_and_pipes_are_reported_and_left_alone():
    write_dicom("in/a")
    Path("secret").write_text("outside")
    Path("in/link").symlink_to("../secret")
    Path("in/loop").symlink_to("..")
    os.mkfifo("in/pipe")
    [report] = run_json("encode", "in", "--rm")
    assert [notice.split(":")[0] for notice in report["notices"]] == ["link", "loop", "pipe"]
    assert {path.name for path in Path("in").iterdir()} == {"loop", "pipe"}
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out").keys() == {"a", "link"} and Path("secret").exists()
    assert "link" in refused("encode", "in/loop") and "special" in refused("encode", "in/pipe")


def test_extraction_follows_no_link_in_its_target():
    write_dicom("in/below/a")
    write_png("in/b")
    run("encode", "in")
    Path("elsewhere").mkdir()
    Path("out").mkdir()
    Path("out/below").symlink_to("../elsewhere")
    Path("out/b").symlink_to("../elsewhere/b")
    assert "link" in refused("decode", "in.tsvq", "-o", "out", "-f")
    Path("out/below").unlink()
    run("decode", "in.tsvq", "-o", "out", "-f")
    assert not contents("elsewhere") and not Path("out/b").is_symlink()


def test_an_archive_is_no_more_readable_than_any_file_in_it():
    write_dicom("in/open").chmod(0o644)
    write_dicom("in/private").chmod(0o600)
    run("encode", "in")
    assert Path("in.tsvq").stat().st_mode & 0o777 == 0o600


def test_an_archive_within_its_folder_does_not_hold_itself():
    write_dicom("in/a")
    for _ in range(2):
        [report] = run_json("encode", "in", "-o", "in/all.tsvq", "-f")
        assert report["files"] == {"lossless": 1}


@pytest.mark.parametrize("way", [("in",), ("in", "--each"), ("in/IM00000", "in/IM00001")], ids=str)
def test_an_image_that_is_pointed_to_keeps_its_pixels(way):
    write_series("in", 2)
    write_structure_set("in/contours", "in/IM00000")
    notices = str(run_json("encode", *way, "--max-error", 2, "--output-dir", "coded"))
    run("decode", "coded", "--output-dir", "out")
    verdicts = [judge(f"in/{n}", next(Path("out").rglob(n)), 2) for n in ("IM00000", "IM00001")]
    assert verdicts == ["identical", "approximated"] and notices.count("--keep-uids") == 1
    assert "refers" not in str(run_json("encode", *way, "--max-error", 2, "--keep-uids"))


@pytest.mark.parametrize("named", ["cd", "cd/PT000000", "cd/PT000000/ST000000/SE000000/IM000000"])
def test_a_dicomdir_keeps_its_references(named):
    files = FileSet()
    for path in write_series("loose", 2):
        files.add(path)
    files.write("cd")
    shutil.rmtree("loose")
    [report] = run_json("encode", named, "--ratio", 5)
    assert report["max_error"] == 0 and "--keep-uids" in "".join(report["notices"])


@pytest.mark.parametrize("given", [str, Path, lambda name: Path().glob(name)])
def test_a_batch_takes_a_lone_path_or_an_iterator(given):
    write_series("study", slices=2)
    [encoded] = tsvq_codec.encode_files(given("study"))
    [verified] = tsvq_codec.verify_files(given("study.tsvq"))
    [decoded] = tsvq_codec.decode_files(given("study.tsvq"), output="back")
    assert encoded.files == verified.files == decoded.files == {"lossless": 2}


@pytest.mark.parametrize(
    "arguments",
    [
        "study.tsvq --reference study",
        "study.tsvq --only a.dcm --reference study/a.dcm",
        "study/a.dcm.tsvq --reference study/a.dcm",
    ],
)
def test_decode_never_replaces_the_original_that_it_measures_against(arguments):
    original = write_dicom("study/a.dcm")
    run("encode", "study", "--max-error", 5)
    run("encode", original, "--max-error", 5)
    before = contents("study")
    assert "replace the reference" in refused("decode", "-f", *arguments.split())
    assert contents("study") == before


@pytest.mark.parametrize("folder", ["each/study", "./each/study/"])
def test_a_folder_of_archives_is_measured_against_the_folder_that_it_mirrors(folder):
    pixels = ct_pixels()
    write_dicom("study/a.dcm", pixels)
    write_dicom("study/below/a.dcm", pixels)
    run("encode", "study", "--each", "--output-dir", "each")
    write_dicom("study/below/a.dcm", pixels + 3)
    reports = run_json("decode", folder, "--output-dir", "back", "--reference", "study")
    errors = {each["output"]: each["max_error"] for each in reports}
    assert errors == {"back/study/a.dcm": 0, "back/study/below/a.dcm": 3}
