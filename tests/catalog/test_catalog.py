"""The catalog answers as the archives would, and remembers what they cannot."""

import gzip
import hashlib
import os
import pickle
import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.catalog.sites import archive_folder, write_study
from tests.command import ROOT, environment
from tests.servers import s3_error
from tsvq_codec.archive.archive import open_archive
from tsvq_codec.archive.selection import pick
from tsvq_codec.catalog import refresh as refreshing
from tsvq_codec.catalog.catalog import Catalog
from tsvq_codec.catalog.contents import describe
from tsvq_codec.catalog.entering import Contents, Picture
from tsvq_codec.catalog.refresh import refresh
from tsvq_codec.container.entries import Entry, Target
from tsvq_codec.errors import FormatError, NewerFormatError
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.selection import Selection
from tsvq_codec.storage.locate import locate

ALL = Selection()
GOLDEN = Path(__file__).with_name("schema-1.db.gz")


@pytest.fixture
def catalog(here):
    """It knows three studies in the folder `cold`, whose originals are in `in`."""
    for number in (1, 2, 3):
        write_study(f"in/{number}/ct", number, Modality="MR" if number == 3 else "CT")
        Path(f"in/{number}/notes.txt").write_text(f"note {number}")
        archive_folder(f"in/{number}", f"cold/{number}.tsvq")
    with Catalog("catalog.db", create=True) as made:
        assert refresh(made, [locate("cold")]).entered == 3
        yield made


def names(archives):
    return [Path(each.location).name for each in archives]


def errors(result):
    return {Path(failure.input).name: failure.error for failure in result.failures}


def version(path):
    return locate(path).stat().version


@pytest.mark.parametrize(
    "selectors",
    [
        {},
        {"patient": ["PATIENT1", "PATIENT3"]},
        {"patient": "PATIENT1", "accession": "ACCESSION2"},
        {"patient": "' OR 1 --"},
        {"study": "2.25.2"},
        {"series": "2.25.3.1", "modality": "mr"},
        {"date": ["-20240215", "2024-04-01-"]},
        {"issuer": "elsewhere"},
        {"only": "ct"},
        {"only": "."},
        {"only": "notes.txt"},
        {"only": "ct/IM20001", "modality": "CT"},
        {"glob": "*0002"},
    ],
    ids=str,
)
def test_it_selects_what_the_archives_do(catalog, here, selectors):
    selection, expected = Selection.given(**selectors), []
    for path in sorted((here / "cold").iterdir()):
        with open_archive(path) as archive:
            entries = map(archive.find, sorted(pick(archive, selection).files))
            expected += [(str(path), entry._replace(start=0, end=0)) for entry in entries]
    shutil.rmtree("cold")
    assert list(catalog.files(selection)) == expected
    assert [each.location for each in catalog.archives(selection)] == sorted(dict(expected))
    totals = [total for study in catalog.studies(selection) for _, total in study]
    assert sum(total.files for total in totals) == len(expected)
    assert sum(total.size for total in totals) == sum(entry.size for _, entry in expected)


def test_an_instance_is_found_with_its_hash(catalog):
    [(_, entry)] = catalog.files(Selection.given(only="ct/IM20001"))
    [(location, found)] = catalog.files(Selection.given(instance=entry.identifiers.instance))
    assert location.endswith("cold/2.tsvq") and found.identifiers.name == "Name2^Given"
    assert found.sha256 == hashlib.sha256(Path("in/2/ct/IM20001").read_bytes()).digest()


def test_a_study_in_two_archives_is_one_study(catalog):
    write_study("late", 1, SeriesInstanceUID="2.25.1.2", StudyDate="")
    write_study("between", 9, PatientID="PATIENT1", StudyDate="20000101")
    archive_folder("late", "cold2/late.tsvq")
    archive_folder("between", "cold2/between.tsvq")
    refresh(catalog, [locate("cold2")])
    studies = catalog.studies(Selection.given(patient="PATIENT1"))
    found = [[Path(location).name for location, _ in study] for study in studies]
    assert found == [["between.tsvq"], ["1.tsvq", "late.tsvq"]]
    assert names(catalog.archives(within=[locate("cold")])) == ["1.tsvq", "2.tsvq", "3.tsvq"]
    many = [locate(f"cold2/{name}.tsvq") for name in ("late", *range(3000))]
    assert names(catalog.archives(within=many)) == ["late.tsvq"]


def test_the_nightly_question(catalog):
    Path(os.fsdecode(b"in/1/caf\xe9")).write_text("a name that is not UTF-8")
    path = archive_folder("in/1", os.fsdecode(b"cold/caf\xe9.tsvq"), ratio=3)
    with open_archive(path) as archive:
        contents = pickle.loads(pickle.dumps(describe(archive)))
    assert any(entry.target for entry in contents.entries)
    assert catalog.entries(locate(path), version(path)) is None
    catalog.enter(locate(path), version(path), contents)
    expected = sorted(entry._replace(start=0, end=0) for entry in contents.entries)
    assert catalog.entries(locate(path), version(path)) == expected
    assert catalog.entries(locate(path), "another") is None


def test_a_refresh_reads_only_what_has_changed(catalog, monkeypatch):
    read = []
    monkeypatch.setattr(refreshing, "describe", lambda *a: read.append(a) or describe(*a))
    write_study("in/2/late", 2, slices=1, SeriesInstanceUID="2.25.2.2")
    archive_folder("in/2", "cold/2.tsvq")
    result = refresh(catalog)
    assert (result.entered, result.unchanged, result.failures, len(read)) == (1, 2, [], 1)
    assert len(list(catalog.files(Selection.given(study="2.25.2")))) == 4


def test_a_refresh_goes_on_after_an_interruption(catalog):
    def interrupt(share):
        raise KeyboardInterrupt

    for number in range(40):
        shutil.copy("cold/1.tsvq", f"cold/copy{number}.tsvq")
    with pytest.raises(KeyboardInterrupt):
        refresh(catalog, progress=interrupt)
    result = refresh(catalog)
    assert 0 < result.entered < 40 and result.entered + result.unchanged == 43


def test_an_archive_that_has_gone_is_an_error_until_it_is_forgotten(catalog):
    Path("cold/2.tsvq").rename("aside")
    for _ in range(2):
        assert errors(refresh(catalog))["2.tsvq"].startswith("missing")
    Path("aside").rename("cold/2.tsvq")
    assert not refresh(catalog).failures
    Path("cold/2.tsvq").unlink()
    result = refresh(catalog, forget_missing=True)
    assert (result.forgotten, result.failures) == (1, [])
    assert names(catalog.archives()) == ["1.tsvq", "3.tsvq"]
    assert b"PATIENT2" not in Path("catalog.db").read_bytes()


def test_an_archive_outside_every_place_is_watched_too(catalog):
    refresh(catalog, [locate(archive_folder("in/1", "single.tsvq"))])
    assert len(catalog.places()) == 1 and refresh(catalog).unchanged == 4
    Path("single.tsvq").unlink()
    assert list(errors(refresh(catalog))) == ["single.tsvq"]


def test_an_unreachable_place_is_not_an_empty_one(catalog):
    Path("cold").rename("unmounted")
    result = refresh(catalog, forget_missing=True)
    assert "name it with" in errors(result)["cold"] and not result.is_complete
    assert len(names(catalog.archives())) == 3 and not names(catalog.troubled())
    assert refresh(catalog, [locate("cold")], forget_missing=True).forgotten == 3
    assert catalog.places() == []


def test_it_reports_what_was_not_searched(catalog):
    Path("cold/link").symlink_to("../in")
    Path("cold/bad.tsvq").write_text("not an archive")
    result = refresh(catalog)
    assert set(errors(result)) == {"link", "bad.tsvq"} and not result.is_complete


def test_lost_files_are_remembered(catalog):
    whole = Path("cold/1.tsvq").read_bytes()
    Path("in/1/ct/IM10000").unlink()
    Path("in/1/ct/IM10001").rename("in/1/renamed")
    Path("in/1/notes.txt").write_text("corrected")
    archive_folder("in/1", "cold/1.tsvq")
    for _ in range(2):
        [failure] = refresh(catalog).failures
        assert failure.input.endswith("1.tsvq") and failure.lost == ("ct/IM10000",)
    catalog.record_pass(locate("cold/1.tsvq"), version("cold/1.tsvq"), quick=False)
    assert "1.tsvq" in names(catalog.due(30, quick=False))
    Path("cold/1.tsvq").write_bytes(whole)
    assert not refresh(catalog).failures
    archive_folder("in/1", "cold/1.tsvq")
    assert refresh(catalog).failures and not refresh(catalog, forget_missing=True).failures
    assert not refresh(catalog).failures


def test_audits_take_the_oldest_first(catalog, monkeypatch):
    now = time.time()
    for name, days_ago, quick in (("3", 50, False), ("1", 40, False), ("2", 1, True)):
        monkeypatch.setattr(time, "time", lambda days=days_ago: now - days * 86400)
        catalog.record_pass(locate(f"cold/{name}.tsvq"), version(f"cold/{name}.tsvq"), quick)
    monkeypatch.setattr(time, "time", lambda: now)
    assert names(catalog.due(30, quick=True)) == ["3.tsvq", "1.tsvq"]
    assert names(catalog.due(45, quick=False)) == ["2.tsvq", "3.tsvq"]
    assert names(catalog.due(None, quick=True)) == ["3.tsvq", "1.tsvq", "2.tsvq"]
    archive_folder("in/1", "cold/1.tsvq")
    refresh(catalog)
    assert names(catalog.due(45, quick=True)) == ["1.tsvq", "3.tsvq"]
    catalog.record_failure(locate("cold/2.tsvq"))
    assert names(catalog.due(60, quick=True)) == ["1.tsvq", "2.tsvq"]


def test_erasure_leaves_no_trace(here):
    """Enough rows that SQLite has split and moved its pages. Some files were lost earlier."""
    random_numbers = random.Random(0).sample(range(10**6, 10**7), 600)

    def contents(*numbers):
        def entry(n):
            texts = dict.fromkeys(("patient", "accession", "study", "series", "instance"), f"#{n}#")
            return Entry(f"#{n}#", 0, 0, "stored", identifiers=Identifiers(**texts, name=f"#{n}#"))

        return Contents(1, list(map(entry, numbers)), {}, {})

    pairs = list(zip(random_numbers[::2], random_numbers[1::2], strict=True))
    with Catalog("catalog.db", create=True) as catalog:
        with catalog.database.writing():
            for kept, erased in pairs:
                catalog.enter(locate(f"{kept}.tsvq"), "1", contents(kept, erased))
            for kept, erased in pairs:
                named = [f"#{erased}#"] if kept % 2 else []
                catalog.enter(locate(f"{kept}.tsvq"), "2", contents(kept), named)
        assert names(catalog.troubled())
        catalog.finish_erasure(Selection.given(patient=[f"#{erased}#" for _, erased in pairs]))
        left = b"".join(path.read_bytes() for path in here.iterdir())
        assert all(b"#%d#" % kept in left and b"#%d#" % gone not in left for kept, gone in pairs)
        assert not names(catalog.troubled())


def test_erasing_an_archive_hides_no_earlier_loss(catalog):
    Path("in/1/notes.txt").unlink()
    archive_folder("in/1", "cold/1.tsvq")
    refresh(catalog)
    for number in (1, 2):
        catalog.forget(locate(f"cold/{number}.tsvq"))
    catalog.finish_erasure(Selection.given(patient=["PATIENT1", "PATIENT2"]))
    assert names(catalog.troubled()) == ["1.tsvq"]
    assert b"PATIENT1" not in Path("catalog.db").read_bytes()


def test_an_erasure_silences_no_alarm_about_others(catalog):
    Path("in/1/ct/IM10000").unlink()
    archive_folder("in/1", "cold/1.tsvq")
    refresh(catalog)
    catalog.finish_erasure(Selection.given(modality="CT", only="ct"))
    catalog.finish_erasure(Selection.given(patient="PATIENT1"), [locate("cold/2.tsvq")])
    assert names(catalog.troubled()) == ["1.tsvq"]


def test_an_array_is_entered_without_decoding(here, monkeypatch):
    np.save("pixels.npy", pixels := np.arange(600, dtype="i2").reshape(2, 20, 15))
    Path("pixels.tsvq").write_bytes(tsvq_codec.encode(pixels))
    monkeypatch.delattr("tsvq_codec.archive.read.tally.decode_group")
    with open_archive("pixels.tsvq") as archive:
        [entry] = describe(archive).entries
    assert (entry.mode, entry.size) == ("lossless", Path("pixels.npy").stat().st_size)


def test_a_repacked_file_is_no_newer():
    def single(mtime_ns):
        return Contents(1, [Entry("", 0, mtime_ns, "lossless", 1, b"hash")], {}, {})

    with Catalog(None) as catalog:
        catalog.enter("/one.tsvq", "1", single(100))
        catalog.enter("/one.tsvq", "2", single(200))
        assert [entry.mtime_ns for _, entry in catalog.files(ALL)] == [100]


def test_commands_share_it_while_one_is_slow_to_read(catalog):
    waiting = catalog.files(ALL)
    next(waiting)
    with open_archive("cold/1.tsvq") as archive:
        contents = describe(archive)

    def enter(number):
        for path in ("catalog.db", "new.db"):
            with Catalog(path, create=True) as other:
                other.enter(locate(f"{number}.tsvq"), "1", contents)

    with ThreadPoolExecutor(6) as threads:
        list(threads.map(enter, range(6)))
    assert len(list(waiting)) == 11 and len(names(catalog.archives())) == 9


def test_the_file_is_private(catalog):
    with catalog.database.writing():
        catalog.forget(locate("cold/1.tsvq"))
        assert [path.stat().st_mode & 0o777 for path in Path().glob("catalog.db*")] == [0o600] * 2


def test_other_files_are_refused_and_left_alone(catalog):
    with closing(sqlite3.connect("other.db")) as other:
        other.execute("CREATE TABLE other (value)")
    for path in map(Path, ("other.db", "cold/1.tsvq", "in/1/notes.txt")):
        before = path.read_bytes()
        with pytest.raises(FormatError, match=f"^{path}: not a catalog$"):
            Catalog(path, create=True)
        assert path.read_bytes() == before
    with pytest.raises(FileNotFoundError):
        Catalog("absent.db")
    catalog.database.run("PRAGMA user_version = 2")
    with pytest.raises(NewerFormatError, match="needs a newer tsvq"):
        Catalog("catalog.db")


def test_a_query_imports_no_heavy_library():
    code = "import sys, tsvq_codec.catalog.catalog; print({'numpy', 'pydicom'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=environment()) == b"set()\n"


def test_archives_of_every_release_are_entered():
    paths = sorted((ROOT / "tests/golden/valid").rglob("*.tsvq"))
    with Catalog(None) as catalog:
        result = refresh(catalog, [locate(ROOT / "tests/golden/valid")])
        assert paths and (result.entered, result.failures) == (len(paths), [])


def test_requests_to_an_object_store(here, s3, relay):
    for number in (1, 2):
        write_study(f"in/{number}", number)
        s3.put_file(archive_folder(f"in/{number}", "made.tsvq"), f"archive/cold/{number}.tsvq")
    with Catalog(None) as catalog:
        assert refresh(catalog, [locate("s3://archive/cold")]).entered == 2
        relay.reset()
        assert refresh(catalog).unchanged == 2 and len(relay.listings) == 1
        assert not [request for request in relay.log if ".tsvq" in str(request)]
        relay.answer = lambda request: s3_error(403, "AccessDenied")
        result = refresh(catalog, forget_missing=True)
        assert not result.is_complete and names(catalog.archives()) == ["1.tsvq", "2.tsvq"]


def golden_contents(number, *more):
    study = f"2.25.{number}"
    texts = (f"PATIENT{number}", "20240101", "A1", "CT", study, f"{study}.1")
    series = Identifiers(*texts, issuer="CLINIC", birth_date="19700101", name="Müller^Zoë")
    names = ["ct/1.dcm", *more]
    entries = [Entry("ct", 0o750, 10**18, "folder")]
    for index, name in enumerate(names):
        found = series._replace(instance=f"{study}.1.{index}", position_um=-1500, number=index + 1)
        hashes = hashlib.sha256(name.encode()).digest(), b"original"
        target = Target("ratio", 10.0)
        entries.append(Entry(name, 0o640, 10**18, "lossy", 1000, *hashes, found, target=target))
    picture = Picture("1.2.840.10008.5.1.4.1.1.2", "1.2.840.10008.1.2.1", 16, 16, 16)
    return Contents(500, entries, dict.fromkeys(names, picture), {series: {"series_number": "2"}})


def test_a_catalog_of_schema_1_opens_whole(here):
    """The file must never change. Its archive 1 has lost a file, 2 has passed, and 3 has gone."""
    Path("old.db").write_bytes(gzip.decompress(GOLDEN.read_bytes()))
    with Catalog("old.db") as catalog:
        assert catalog.places() == ["/cold"]
        states = [(each.location, each.is_missing, each.lost) for each in catalog.archives()]
        assert states == [("/cold/1.tsvq", 0, 1), ("/cold/2.tsvq", 0, 0), ("/cold/3.tsvq", 1, 0)]
        assert catalog.lost_names(catalog.archive("/cold/1.tsvq")) == ("lost.dcm",)
        assert names(catalog.due(None, quick=False))[-1] == "2.tsvq"
        assert catalog.entries(locate("/cold/2.tsvq"), "v2") == golden_contents(2).entries
        selection = Selection.given(instance="2.25.2.1.0", only="ct", issuer="CLINIC")
        assert list(catalog.files(selection)) == [("/cold/2.tsvq", golden_contents(2).entries[1])]
        catalog.enter(locate("/cold/1.tsvq"), "v3", golden_contents(1, "lost.dcm"))
        assert names(catalog.troubled()) == ["3.tsvq"]
