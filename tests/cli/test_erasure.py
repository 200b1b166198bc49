"""`remove` erases exactly what was meant, and exit status 0 means that the patient is gone."""

import bz2
import gzip
import lzma
import shutil
import sqlite3
import zipfile
import zlib
from contextlib import closing
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

import tsvq_codec
from tests.batch.studies import archived, files_in, image
from tests.command import SHARED, contents, needs_shared, refused, run, run_json
from tsvq_codec.cli import tsvq

pytestmark = pytest.mark.usefixtures("here")
ANNA = {"PatientID": "1001", "PatientName": "Adler^Anna", "study": "1.2.840.99.1"}
BORIS = {"PatientID": "1002", "PatientName": "Bauer^Boris", "study": "1.2.840.99.2"}


def test_a_name_is_a_name_in_every_archive_and_glob_takes_patterns():
    image("a/IM[1].dcm", 0), image("a/other", 1), image("b/IM1.dcm", 2), image("b/other", 3)
    run("encode", "a", "b", "--output-dir", "out")
    run("remove", "out", "--only", "IM[1].dcm", "-f")
    assert archived("out/a.tsvq").keys() == {"other"} and archived("out/b.tsvq") == files_in("b")
    assert "no archived file matches" in refused("remove", "out", "--only", "IM*", "-f")
    run("remove", "out", "--glob", "IM*", "-f")
    assert archived("out/b.tsvq").keys() == {"other"}


@pytest.mark.parametrize(
    ("first", "second", "picks_first"),
    [
        ({"IssuerOfPatientID": "NORTH"}, {"IssuerOfPatientID": "SOUTH"}, ("--issuer", "NORTH")),
        (
            {"PatientBirthDate": "19500101"},
            {"PatientBirthDate": "19770707"},
            ("--study", ANNA["study"]),
        ),
        ({"PatientBirthDate": "19500101"}, {}, ("--study", ANNA["study"])),
    ],
    ids=["issuers", "birth dates", "names alone"],
)
def test_one_id_of_two_people_is_refused_until_one_is_picked(first, second, picks_first):
    image("a/1", 0, **ANNA, **first)
    image("b/1", 1, **{**BORIS, "PatientID": "1001"}, **second)
    run("encode", "a", "b", "--output-dir", "out")
    before = contents("out")
    error = refused("remove", "out", "--patient", "1001", "-f")
    assert all(text in error for text in ("Adler^Anna", "Bauer^Boris", *first.values()))
    [failure] = tsvq_codec.remove_files("out", patient="1001")
    assert "several people" in failure.error and contents("out") == before
    run("remove", "out", "--patient", "1001", *picks_first, "-f")
    assert contents("out") == {"b.tsvq": before["b.tsvq"]}


@needs_shared
def test_the_shared_case_of_two_issuers_is_refused():
    run("encode", SHARED / "cases/open/two-issuers", "-o", "two.tsvq")
    assert "several people" in refused("remove", "two.tsvq", "--patient", "1001", "-f")


def test_a_file_without_issuer_or_birth_date_is_no_second_person():
    image("a/1", 0, **ANNA, IssuerOfPatientID="NORTH", PatientBirthDate="19500101")
    image("a/2", 1, **{**ANNA, "PatientName": "MARRIED^ANNA"}, PatientBirthDate="")
    run("encode", "a")
    shown = CliRunner().invoke(tsvq, ["remove", "a.tsvq", "--patient", "1001"], "y\n").stderr
    question = shown.index("Erase 2 files")
    assert all(shown.index(text) < question for text in ("Adler^Anna", "19500101", "NORTH"))
    assert not Path("a.tsvq").exists()


def test_picking_an_issuer_names_the_patients_files_that_have_none():
    image("a/north", 0, **ANNA, IssuerOfPatientID="NORTH")
    image("a/unknown", 1, **{**ANNA, "study": "1.2.840.99.3"})
    image("a/south", 2, **{**BORIS, "PatientID": "1001"}, IssuerOfPatientID="SOUTH")
    run("encode", "a")
    shown = run("remove", "a.tsvq", "--patient", "1001", "--issuer", "NORTH", "-qf", status=1)
    assert "unknown" in shown.stderr and "south" not in shown.stderr
    assert archived("a.tsvq").keys() == {"south", "unknown"}


@pytest.mark.parametrize("target", ["../elsewhere", "unmounted"])
@pytest.mark.parametrize("command", [("list",), ("list", "-v"), ("remove", "-f")], ids=str)
def test_what_was_not_searched_is_an_error(command, target):
    image("a/1", 0, **ANNA)
    run("encode", "a", "--output-dir", "out")
    shutil.copytree("out", "elsewhere")
    Path("out/2023").symlink_to(target)
    shown = run(*command, "out", "--patient", "1001", status=1).stderr
    assert "error: out/2023: not searched" in shown
    assert Path("out/a.tsvq").exists() == (command[0] == "list")


def write_database(path, text):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE tags (value)")
        database.execute("INSERT INTO tags VALUES (?)", [text])


def write_zip(path, text):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as bundle:
        bundle.writestr("inner", f"{text} " * 9)


@pytest.mark.parametrize(
    "write",
    [
        lambda path, who: write_database(path, who["PatientName"].upper()),
        lambda path, who: write_database(path, who["study"]),
        lambda path, who: path.write_text("." * ((1 << 20) - 5) + who["study"] + "\0"),
        lambda path, who: path.write_bytes(gzip.compress(who["PatientName"].encode() * 9)),
        lambda path, who: path.write_text(who["PatientName"].replace("^", ", ")),
        lambda path, who: write_zip(path, who["study"]),
        lambda path, who: path.write_bytes(lzma.compress(who["study"].encode())),
        lambda path, who: path.write_bytes(bz2.compress(who["study"].encode())),
        lambda path, who: path.write_bytes(
            (13).to_bytes(8, "little") + zlib.compress(f"{who['study']} ".encode() * 9)
        ),
        lambda path, who: path.write_text(who["PatientName"] + ".", "utf-16"),
    ],
    ids=[
        "name",
        "study",
        "across parts",
        "gzip",
        "letter",
        "zip",
        "xz",
        "bz2",
        "Orthanc",
        "UTF-16",
    ],
)
def test_files_without_identifiers_are_searched_for_the_patient(write):
    image("in/a", 0, **ANNA), image("in/b", 1, **BORIS)
    write(Path("in/hers"), ANNA), write(Path("in/his"), BORIS)
    Path("in/longer-uid").write_text(ANNA["study"] + "7")
    run("encode", "in", "--by", "study", "--output-dir", "out")
    [error] = run("remove", "out", "--patient", "1001", "-qf", status=1).stderr.splitlines()
    assert "out/no-study.tsvq: hers " in error
    run("remove", "out/no-study.tsvq", "--only", "hers", "-f")
    assert {file["name"] for file in run_json("list", "out")} == {"b", "his", "longer-uid"}


def test_a_gzipped_image_is_found_and_erased_with_its_patient():
    data = image("in/a", 0, **ANNA).read_bytes()
    Path("in/a.gz").write_bytes(gzip.compress(data))
    image("in/b", 1, **BORIS)
    run("encode", "in", "--by", "study", "--output-dir", "out")
    run("remove", "out", "--patient", "1001", "-f")
    assert [file["name"] for file in run_json("list", "out")] == ["b"]


@pytest.mark.parametrize("selector", ["only", "patient", "study", "instance", "date"])
def test_an_empty_list_does_not_restore_everyone(selector):
    image("a/1", 0, **ANNA)
    run("encode", "a")
    for decode in (tsvq_codec.decode_file, tsvq_codec.decode_files):
        with pytest.raises(tsvq_codec.errors.UsageError, match="no values"):
            decode("a.tsvq", output="back", **{selector: []})
    assert not Path("back").exists()


@pytest.mark.parametrize(
    ("selectors", "names"),
    [
        ("--date 20240301", "ct"),
        ("--date 2024-03-01", "ct"),
        ("--date 20240101-20241231", "ct mr"),
        ("--date 2024-03-02-", "mr"),
        ("--date -20240301", "ct old"),
        ("--modality MR", "mr"),
        ("--modality CT --date 20240101-", "ct"),
    ],
)
def test_every_command_selects_by_date_and_modality(selectors, names):
    image("in/old", 0, "1.1", StudyDate="20190505")
    image("in/ct", 1, "1.2", StudyDate="20240301")
    image("in/mr", 2, "1.3", StudyDate="20241111", Modality="MR")
    run("encode", "in")
    assert [
        file["name"] for file in run_json("list", "in.tsvq", *selectors.split())
    ] == names.split()
    run("decode", "in.tsvq", "-o", "back", *selectors.split())
    run("remove", "in.tsvq", "-f", *selectors.split())
    assert sorted(files_in("back")) == names.split()
    assert archived("in.tsvq").keys() == files_in("in").keys() - set(names.split())


def test_an_archive_within_an_archive_is_searched():
    image("in/a", 0, **ANNA), image("in/b", 1, **BORIS)
    run("encode", "in/a", "in/b")
    run("encode", "in")
    [error] = run("remove", "in.tsvq", "--patient", "1001", "-qf", status=1).stderr.splitlines()
    assert "a.tsvq stays" in error


@pytest.mark.parametrize(("copied", "status"), [("a.tsvq", 1), ("b.tsvq", 0)])
def test_the_draft_of_a_killed_run_is_an_error_if_it_holds_the_patient(copied, status):
    image("a/1", 0, **ANNA), image("b/1", 1, **BORIS)
    run("encode", "a", "b")
    Path(".0123.tsvq-part").write_bytes(Path(copied).read_bytes()[:-100])
    shown = run("remove", ".", "--patient", "1001", "-qf", status=status).stderr
    assert ".0123.tsvq-part: not removed" in shown


def test_the_names_in_a_zip_are_searched():
    image("in/a", 0, **ANNA)
    with zipfile.ZipFile("in/letters.zip", "w") as bundle:
        bundle.writestr("ADLER_ANNA.pdf", "A letter.")
    run("encode", "in")
    assert "letters.zip stays" in run("remove", ".", "--patient", "1001", "-f", status=1).stderr


@pytest.mark.parametrize("change", ["moved", "gained"])
def test_an_archive_that_changes_while_the_user_is_asked_is_an_error(change, monkeypatch):
    image("a/1", 0, **ANNA), image("a/2", 1, **BORIS)
    run("encode", "a")

    def agree_later(*arguments, **keywords):
        if change == "moved":
            return Path("a.tsvq").rename("b.tsvq")
        image("a/3", 2, **ANNA)
        return tsvq_codec.encode_file("a", update=True)

    monkeypatch.setattr(click, "confirm", agree_later)
    assert "erased 1" not in run("remove", ".", "--patient", "1001", status=1).stderr
