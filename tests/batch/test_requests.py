"""What the commands cost on S3, in requests and bytes, against MinIO."""

from pathlib import Path

import pytest

import tsvq_codec
from tests.batch.studies import files_in, image
from tests.command import run, run_json
from tests.servers import s3_error

PLACE, CATALOG = "s3://archive/pacs", ("--catalog", "catalog.db")
SWEEP = ("encode", "in", "--by", "study", "--update", "--effort", "fast", "--output-dir", PLACE)
FIRST, SECOND = "/archive/pacs/1.2.1.tsvq", "/archive/pacs/1.2.2.tsvq"


def write_studies(slices=2, side=8):
    for n in (1, 2):
        own = {"PatientID": f"P{n}", "AccessionNumber": f"A{n}", "SeriesInstanceUID": f"1.3.{n}"}
        for i in range(slices):
            image(f"in/{n}/IM{i}", 100 * n + i, f"1.2.{n}", side, **own)


@pytest.fixture
def swept(here, relay):
    write_studies()
    run(*SWEEP, *CATALOG)
    relay.reset()


def objects_asked_for(relay):
    return {each.split()[1].partition("?")[0] for each in relay.log if each not in relay.listings}


def test_indexes_and_headers_are_a_small_share(here, s3, relay):
    write_studies(slices=24, side=256)
    run(*SWEEP)
    assert s3.du("archive") > 1_500_000
    for command in (SWEEP, ("list", PLACE), ("catalog", "catalog.db", PLACE)):
        relay.reset()
        run(*command)
        assert relay.downloaded < 100_000 and relay.uploaded < 50_000
    relay.reset()
    assert len(list(tsvq_codec.list_files(f"s3:/{FIRST}"))) == 24
    assert relay.log.count(f"GET {FIRST}") <= 2


def test_a_first_sweep_takes_few_requests(here, relay):
    write_studies()
    run(*SWEEP, *CATALOG)
    assert len([request for request in relay.log if ".tsvq" in request]) <= 2 * 5


@pytest.mark.parametrize("command", [(*SWEEP, *CATALOG), ("catalog", "catalog.db")])
def test_a_night_with_nothing_new_takes_one_listing(swept, relay, command):
    run(*command)
    assert relay.log == relay.listings and relay.requests == 1


def test_a_late_file_touches_only_its_own_study(swept, relay):
    image("in/2/late", 7, "1.2.2", PatientID="P2")
    run(*SWEEP, *CATALOG)
    assert objects_asked_for(relay) == {SECOND} and relay.log.count(f"PUT {SECOND}") == 1


def test_finding_takes_no_request(swept, relay):
    assert [file["name"] for file in run_json("list", *CATALOG, "--accession", "A2")] == [
        "2/IM0",
        "2/IM1",
    ]
    assert relay.log == []


def test_a_recall_opens_only_its_own_archive(swept, relay):
    run("decode", *CATALOG, "--accession", "A2", "--output-dir", "back")
    assert set(relay.log) == {f"GET {SECOND}"}
    assert sorted(files_in("back").values()) == sorted(files_in("in/2").values())


def test_cold_archives_are_found_and_swept_and_all_named_for_recall(swept, relay):
    cold = (f"GET {FIRST}", f"GET {SECOND}")
    relay.answer = lambda request: request in cold and s3_error(403, "InvalidObjectState")
    run(*SWEEP, *CATALOG), run("list", *CATALOG, "--patient", "P1")
    both = ("--patient", "P1", "--patient", "P2")
    shown = run("decode", *CATALOG, *both, "--output-dir", "back", status=1).stderr
    assert FIRST in shown and SECOND in shown and "restore-object" in shown
    assert not Path("back").exists() or not files_in("back")


def test_an_audit_reads_what_is_due_and_sees_a_loss(swept, s3, relay):
    run("verify", *CATALOG, "--older-than", 30)
    relay.reset()
    run("verify", *CATALOG, "--older-than", 30)
    assert relay.log == relay.listings
    s3.rm_file(FIRST[1:])
    assert FIRST in run("verify", *CATALOG, "--older-than", 30, status=1).stderr


def test_an_erasure_opens_only_the_patients_archives(swept, s3, relay):
    run("remove", *CATALOG, "--patient", "P2", "-f")
    assert objects_asked_for(relay) == {SECOND} and s3.find("archive") == [FIRST[1:]]
