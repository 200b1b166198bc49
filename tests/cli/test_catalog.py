"""The commands with a catalog."""

import os
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

import tsvq_codec
from tests.archive.records import data_records, flip
from tests.batch.studies import archived, files_in, image
from tests.command import contents, refused, run, run_json, start
from tsvq_codec.archive.read import frames
from tsvq_codec.storage.local import LocalPath

pytestmark = pytest.mark.usefixtures("here")
CATALOG = ("--catalog", "site.db")
SWEEP = ("encode", "in", "--by", "study", "--update", "--output-dir", "out", *CATALOG)
PEOPLE = {"1.1": "ANNA-4711", "1.2": "ANNA-4711", "1.3": "BORIS-0815"}


def arrive(study, number, **attributes):
    patient = PEOPLE[study]
    attributes |= {"PatientID": patient, "PatientName": f"Name^{patient}"}
    seed = 10 * int(study[-1]) + number
    return image(f"in/{study}-{number}", seed, study, AccessionNumber=f"A{study}", **attributes)


@pytest.fixture
def site():
    for study in PEOPLE:
        arrive(study, 0), arrive(study, 1)
    run(*SWEEP)


@pytest.fixture
def opened(monkeypatch):
    """The names of the archives that are opened."""
    names, open_file = [], LocalPath.open
    monkeypatch.setattr(LocalPath, "open", lambda self: names.append(self.name) or open_file(self))
    return names


@pytest.mark.parametrize("selectors", ["", "--patient ANNA-4711", "--glob *-1", "--accession A1.3"])
def test_list_gives_what_the_archives_give_without_opening_one(site, selectors, here, opened):
    listings = [("list", *selectors.split(), *form) for form in ((), ("--json",), ("-v",))]
    expected = [run(*listing, here / "out").stdout for listing in listings]
    opened.clear()
    assert [run(*listing, *CATALOG).stdout for listing in listings] == expected and not opened


def test_the_variable_names_the_catalog_and_other_archives_are_still_read(site, monkeypatch):
    monkeypatch.setenv("TSVQ_CATALOG", "site.db")
    assert len(run_json("list")) == 6 and Path("site.db").stat().st_mode & 0o077 == 0
    shutil.copy("out/1.3.tsvq", "copy.tsvq")
    assert len(run_json("list", "copy.tsvq", "--patient", "BORIS-0815")) == 2
    run("verify", "copy.tsvq")
    shutil.copy("copy.tsvq", "out/new.tsvq")
    assert len(run_json("list", "out/new.tsvq")) == 2
    Path("copy.tsvq").unlink()
    run("verify")


def test_decode_opens_only_what_it_needs_and_trusts_only_the_archive(site, opened):
    run("decode", *CATALOG, "--patient", "BORIS-0815", "--output-dir", "back")
    assert opened == ["1.3.tsvq"]
    assert files_in("back/out/1.3") == {k: v for k, v in files_in("in").items() if "1.3" in k}
    shutil.copy("out/1.1.tsvq", "out/1.3.tsvq")
    run("decode", *CATALOG, "--patient", "BORIS-0815", "--output-dir", "stale", status=1)
    assert not Path("stale").exists()
    assert "--output-dir" in refused("decode", *CATALOG, "--patient", "BORIS-0815", status=2)


def test_a_night_with_nothing_new_opens_no_archive(site, opened):
    assert {report["mode"] for report in run_json(*SWEEP)} == {"skipped"} and not opened
    arrive("1.2", 2)
    assert [report["mode"] == "skipped" for report in run_json(*SWEEP)] == [True, False, True]
    assert len(run_json("list", *CATALOG)) == 7


def test_a_late_file_decodes_no_old_group_unless_its_sources_are_to_go(site, monkeypatch):
    decoded, decode_group = [], frames.decode_group
    monkeypatch.setattr(frames, "decode_group", lambda *a: decoded.append(1) or decode_group(*a))
    arrive("1.2", 2)
    run(*SWEEP)
    assert len(decoded) == 1
    run("remove", *CATALOG, "--only", "1.2-2", "-f")
    assert len(decoded) == 1
    run(*SWEEP, "--rm")
    assert len(decoded) == 5 and not files_in("in")


def test_an_archive_that_was_written_but_not_entered_is_entered_by_the_next_run(site):
    arrive("1.3", 2)
    run(*SWEEP[: -len(CATALOG)], "--rm")
    arrive("1.1", 2)
    run(*SWEEP)
    assert len(run_json("list", *CATALOG)) == 8


def test_an_archive_that_has_gone_fails_until_it_is_forgotten(site):
    Path("out/1.2.tsvq").unlink()
    for command in (("verify", *CATALOG), ("catalog", "site.db"), ("list", *CATALOG)):
        assert "1.2.tsvq: missing" in run(*command, status=1).stderr
    run("list", *CATALOG, "--patient", "BORIS-0815")
    assert run_json("catalog", "site.db", "--forget-missing")[0]["forgotten"] == 1
    assert len(run_json("verify", *CATALOG)) == 2


def test_an_archive_that_has_lost_files_fails_but_not_one_that_remove_changed(site):
    older = Path("out/1.1.tsvq").read_bytes()
    arrive("1.1", 2)
    run(*SWEEP)
    run("remove", *CATALOG, "--only", "1.3-0", "-f")
    run("verify", *CATALOG)
    Path("out/1.1.tsvq").write_bytes(older)
    for _ in range(2):
        errors = run("verify", *CATALOG, "-q", status=1).stderr
        assert "1.1.tsvq: files have gone" in errors and errors.count("error") == 1


def test_the_audit_takes_the_oldest_first_and_resumes(site, monkeypatch):
    def audited(*options, status=0):
        results = run_json("verify", *CATALOG, "--older-than", 30, *options, status=status)
        return [Path(result["input"]).stem for result in results]

    now = time.time()
    for days_ago, study in ((40, "1.3"), (50, "1.2"), (10, "1.1")):
        with monkeypatch.context() as patch:
            patch.setattr(time, "time", lambda days=days_ago: now - 86400 * days)
            run("verify", f"out/{study}.tsvq", *CATALOG)
    assert audited("--quick") == ["1.2", "1.3"] and audited("--quick") == []
    next(tsvq_codec.verify_files(catalog="site.db", older_than=30, threads=1))
    assert audited() == ["1.3"] and audited() == []
    assert "--catalog" in refused("verify", "out", "--older-than", 1, status=2)


def test_an_archive_that_has_failed_is_due_every_night(site):
    run("verify", *CATALOG)
    path, status = Path("out/1.2.tsvq"), Path("out/1.2.tsvq").stat()
    flip(path, data_records(path.read_bytes())[0].end - 30)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    run("verify", *CATALOG, "--older-than", 90)
    run("verify", *CATALOG, "--quick", status=1)
    run("verify", *CATALOG, "--older-than", 90, status=1)


@pytest.mark.parametrize("meanwhile", ["erased", "added to"])
def test_a_slow_sweep_does_not_enter_what_another_run_has_since_changed(meanwhile):
    arrive("1.1", 0), arrive("1.3", 0)
    sweep = {"by": "study", "update": True, "output_dir": "out", "catalog": "site.db", "threads": 1}
    slow = tsvq_codec.encode_files("in", **sweep)
    next(slow)  # Both archives are written now, and the second is not yet entered.
    if meanwhile == "erased":
        run("remove", *CATALOG, "--patient", "BORIS-0815", "-f")
    else:
        arrive("1.3", 1)
        run(*SWEEP)
    list(slow)
    assert len(run_json("list", *CATALOG)) == (1 if meanwhile == "erased" else 3)
    assert (b"BORIS-0815" in Path("site.db").read_bytes()) == (meanwhile != "erased")


def test_an_empty_list_of_archives_does_not_stand_for_the_whole_catalog(site):
    with pytest.raises(tsvq_codec.errors.UsageError):
        tsvq_codec.remove_files([], patient="BORIS-0815", catalog="site.db")
    assert list(tsvq_codec.verify_files([])) == []


def test_a_quick_audit_finds_decay_without_decoding(site, monkeypatch):
    flip("out/1.2.tsvq", data_records(Path("out/1.2.tsvq").read_bytes())[0].end - 30)
    monkeypatch.setattr(frames, "decode_group", None)
    results = run_json("verify", "out", "--quick", status=1)
    assert ["error" in result for result in results] == [False, True, False]


def test_remove_finds_what_the_catalog_did_not_know_and_leaves_no_trace_in_it(site):
    arrive("1.1", 2)
    run("encode", "in/1.1-2", "--output-dir", "out/late")
    assert b"ANNA-4711" in Path("site.db").read_bytes()
    assert len(run_json("remove", *CATALOG, "--patient", "ANNA-4711", "-f")) == 5
    assert files_in("out").keys() == {"1.3.tsvq"}
    left = b"".join(path.read_bytes() for path in Path().glob("site.db*"))
    assert b"BORIS-0815" in left and b"ANNA-4711" not in left and b"A1.1" not in left
    run("verify", *CATALOG)


def test_remove_searches_the_files_without_identifiers_through_the_catalog(site):
    Path("in/letter").write_text("On Name^BORIS-0815.")
    run(*SWEEP)
    shown = run("remove", *CATALOG, "--patient", "BORIS-0815", "-qf", status=1).stderr
    assert "no-study.tsvq: letter stays" in shown


def test_restoring_and_removing_an_archive_is_no_loss(site):
    run("decode", "out/1.3.tsvq", "-o", "back", "--rm", *CATALOG)
    assert len(run_json("verify", *CATALOG)) == 2


def test_several_commands_may_use_one_catalog_at_once():
    for number in range(4):
        image(f"in{number}/a", number, f"1.{number}")
    commands = [start("encode", f"in{n}", "--output-dir", "out", *CATALOG) for n in range(4)]
    errors = [command.communicate(timeout=120)[1] for command in commands]
    assert [command.returncode for command in commands] == [0] * 4, errors
    assert len(run_json("list", *CATALOG)) == 4
    with closing(sqlite3.connect("site.db")) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@pytest.mark.parametrize("layout", [(), ("--each",), ("--by", "study")])
def test_a_catalog_among_the_inputs_is_neither_archived_nor_removed(layout):
    image("in/a", 0)
    for _ in range(2):
        run("encode", "in", "--output-dir", "out", "--catalog", "in/site.db", "--rm", "-f", *layout)
        image("in/a", 0)
    assert [file["name"] for file in run_json("list", "--catalog", "in/site.db")] == ["a"]


def test_a_file_that_is_named_like_the_catalog_is_not_silently_passed_over():
    image("a/1", 0), image("b/index", 1)
    assert "b/index" in refused("encode", "a", "b", "--catalog", "a/index", status=2)


def test_a_catalog_that_is_missing_or_is_another_file_gets_one_line():
    original = image("a", 0).read_bytes()
    for command in (("list",), ("verify",), ("remove", "--patient", "X", "-f")):
        refused(*command, *CATALOG)
    refused("catalog", "site.db")
    refused("encode", "a", "--catalog", "a", "--rm")
    assert contents(".") == {"a": original}


def test_repack_keeps_the_catalog_in_step(site, opened):
    before = archived("out/1.1.tsvq")
    run("repack", *CATALOG, "--group", 1)
    opened.clear()
    assert run_json("catalog", "site.db")[0]["unchanged"] == 3 and not opened
    assert archived("out/1.1.tsvq") == before
