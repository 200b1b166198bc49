"""`encode --update`."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import pytest

import tsvq_codec
from tests.batch.studies import archived, files_in, image, study
from tests.command import ROOT, contents, refused, run, run_json
from tests.dicom_files import write_structure_set
from tsvq_codec.batch import encode as encoding
from tsvq_codec.storage import local
from tsvq_codec.storage.store import Draft

pytestmark = pytest.mark.usefixtures("here")


def test_it_makes_the_archive_then_codes_only_what_is_new(monkeypatch):
    study("s", [0, 1])
    expected = files_in("s")
    run("encode", "s", "--update", "--rm")
    image("s/more/late", 2)
    expected |= files_in("s")
    packed, pack = [], encoding.pack
    monkeypatch.setattr(encoding, "pack", lambda *a, **k: packed.extend(a[1]) or pack(*a, **k))
    [report] = run_json("encode", "s", "--update", "--rm")
    assert archived("s.tsvq") == expected and contents(".").keys() == {"s.tsvq"}
    assert [file.source.name for file in packed] == ["more/late"]
    assert report["bytes_in"] == sum(map(len, expected.values()))


@pytest.mark.parametrize("options", [(), ("--each",), ("--max-error", 9)])
def test_with_nothing_new_it_writes_nothing(options):
    study("s", [0, 1], side=32)
    run("encode", "s", "--update", *options)
    before = {path: path.stat().st_ctime_ns for path in Path().rglob("*.tsvq")}
    assert {each["mode"] for each in run_json("encode", "s", "--update", *options)} == {"skipped"}
    assert {path: path.stat().st_ctime_ns for path in Path().rglob("*.tsvq")} == before


def test_another_version_under_an_archived_name_needs_force():
    image("s/a", 0, SOPInstanceUID="1.2.3"), image("s/b", 1)
    expected = files_in("s")
    run("encode", "s", "--rm")
    image("s/a", 0, SOPInstanceUID="1.2.3", PatientName="Corrected")
    assert "under the name a" in refused("encode", "s", "--update", "--rm")
    assert archived("s.tsvq") == expected
    expected |= files_in("s")
    run("encode", "s", "--update", "--rm", "-f")
    assert archived("s.tsvq") == expected


def test_an_archive_of_the_first_release_can_be_added_to():
    shutil.copy(ROOT / "tests/golden/valid/folder-lossless.tsvq", "s.tsvq")
    before = archived("s.tsvq")
    image("s/late", 0)
    run("encode", "s", "--update")
    assert archived("s.tsvq") == before | files_in("s")


def test_a_late_image_stays_exact_if_an_archived_object_points_to_it():
    late = image("late", 0, side=32)
    write_structure_set("s/contours", late)
    run("encode", "s", "--rm")
    Path("s").mkdir()
    original = late.rename("s/late").read_bytes()
    run("encode", "s", "--update", "--max-error", 9)
    assert archived("s.tsvq")["late"] == original


@pytest.mark.parametrize("place", ["disk", "s3"])
@pytest.mark.parametrize("exists", [True, False])
def test_updates_at_once_lose_nothing(place, exists, monkeypatch, request):
    output, expected = "all.tsvq", {}
    if place == "s3":
        request.getfixturevalue("s3")
        output = "s3://archive/all.tsvq"
    for seed, name in enumerate("abc"):
        expected[name] = image(f"{name}/{name}", seed).read_bytes()
    if exists:
        expected["d"] = image("d/d", 9).read_bytes()
        run("encode", "d", "-o", output, "--rm")
    together, publish, attempts = Barrier(3, timeout=60), Draft.publish, []

    def publish_together(draft):
        attempts.append(draft)
        if len(attempts) <= 3:
            together.wait()
        publish(draft)

    def update(name):
        return next(tsvq_codec.encode_files(name, output=output, update=True, remove=True))

    monkeypatch.setattr(Draft, "publish", publish_together)
    with ThreadPoolExecutor(3) as pool:
        outcomes = list(pool.map(update, "abc"))
    assert len(attempts) >= 5 and archived(output) == expected
    if place == "disk":  # on S3, a check that meets a replacement half way keeps its sources
        assert all(isinstance(outcome, tsvq_codec.Report) for outcome in outcomes), outcomes
        assert contents(".").keys() == {"all.tsvq"}


@pytest.mark.parametrize("last_image", [False, True])
@pytest.mark.parametrize("overtaken", ["update", "remove"])
def test_an_update_and_an_erasure_at_once_both_take_effect(overtaken, last_image, monkeypatch):
    image("s/erased", 0, PatientID="gone")
    expected = {} if last_image else {"kept": image("s/kept", 1).read_bytes()}
    run("encode", "s", "--rm")
    expected["late"] = image("s/late", 2).read_bytes()
    steps = {
        "update": lambda: list(tsvq_codec.encode_files("s", update=True, remove=True)),
        "remove": lambda: tsvq_codec.remove_files("s.tsvq", patient="gone"),
    }
    first, lock = steps.pop(overtaken), local.folder_lock

    def lock_after_the_other(folder):
        if steps:
            steps.popitem()[1]()
        return lock(folder)

    monkeypatch.setattr(local, "folder_lock", lock_after_the_other)
    first()
    assert not steps and archived("s.tsvq") == expected and contents(".").keys() == {"s.tsvq"}
