"""Archives that change, go or decay while they are served."""

import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pydicom
import pytest
from starlette.exceptions import HTTPException

from tests.catalog.sites import archive_folder, write_study
from tests.command import run
from tests.serve.running import path_of, server
from tests.servers import s3_error
from tsvq_codec.archive.archive import open_archive
from tsvq_codec.archive.read import frames
from tsvq_codec.catalog.catalog import Catalog
from tsvq_codec.catalog.refresh import refresh
from tsvq_codec.serve.holdings import Holdings
from tsvq_codec.serve.metadata import metadata
from tsvq_codec.storage.locate import locate


def patients(served):
    return sorted(each["00100020"]["Value"][0] for each in served.search())


@pytest.mark.parametrize("arguments", [["cold"], ["--catalog", "catalog.db"]], ids=str)
def test_each_request_sees_updates_and_erasures(here, arguments):
    first, second, third = (pydicom.dcmread(write_study(f"{n}/{n}", n)[0]) for n in (1, 2, 3))
    shutil.move("2/2", "1")
    archive_folder("1", "cold/both.tsvq")
    archive_folder("3", "cold/3.tsvq")
    with Catalog("catalog.db", create=True) as catalog:
        refresh(catalog, [locate("cold")])
    with server(*arguments) as served:
        for data in (first, second, third):
            assert served.parts(f"{path_of(data)}/frames/1")[0][1] == data.PixelData
        shutil.rmtree("1/2")
        archive_folder("1", "cold/both.tsvq")
        served.get(f"{path_of(second)}/frames/1", status=404)
        Path("cold/3.tsvq").unlink()
        assert patients(served) == ["PATIENT1"]
        served.get(f"{path_of(third)}/frames/1", status=404)
        late = pydicom.dcmread(write_study("1/late", 1, 1, SeriesInstanceUID="2.25.1.2")[0])
        archive_folder("1", "cold/both.tsvq")
        for data in (late, first):
            assert served.parts(f"{path_of(data)}/frames/1")[0][1] == data.PixelData
        archive_folder("3", "cold/new.tsvq")
        if "--catalog" in arguments:
            with Catalog("catalog.db") as catalog:
                refresh(catalog)
                assert len(list(catalog.troubled())) == 2  # The audit still sees the losses.
        assert patients(served) == ["PATIENT1", "PATIENT3"]


def test_a_damaged_group_fails_only_its_own_requests(here):
    """The study is long enough that its response has begun before the damage is met."""
    paths = write_study("in", 1, slices=48, ImageComments="x" * 10000, ICCProfile=bytes(100_000))
    with open_archive(archive_folder("in", "study.tsvq")) as archive:
        last = archive.find(paths[-1].name)
    with server("study.tsvq") as served:
        status = Path("study.tsvq").stat()
        with Path("study.tsvq").open("r+b") as file:
            file.seek((last.start + last.end) // 2)
            file.write(b"decay")
        os.utime("study.tsvq", ns=(status.st_atime_ns, status.st_mtime_ns))
        intact, lost = map(pydicom.dcmread, (paths[0], paths[-1]))
        for path in (path_of(lost), f"{path_of(lost)}/frames/1"):
            assert "damaged" in served.get(path, status=500).text
        with pytest.raises(httpx.TransportError):
            served.get("/studies/2.25.1")
        assert served.parts(f"{path_of(intact)}/frames/1")[0][1] == intact.PixelData
        assert "cut short" in served.log.read_text()


def test_a_group_is_decoded_once_and_metadata_decodes_none(here, monkeypatch):
    write_study("in", 1, slices=16)
    holdings = Holdings(Catalog(None), [locate(archive_folder("in", "study.tsvq"))], threads=1)
    decoded, decode = [], frames.decode_group
    monkeypatch.setattr(frames, "decode_group", lambda *a: decoded.append(a) or decode(*a))
    holdings.refresh()
    instances = holdings.instances("2.25.1")

    def frame(instance):
        file = holdings.file(instance)
        return file.archive.frame_bytes(file.name, 0)

    assert len(list(metadata((holdings.file(each), "url") for each in instances))) == 16
    assert not decoded
    with ThreadPoolExecutor(16) as viewers:
        assert len(set(viewers.map(frame, instances))) == 16
    assert len(decoded) == 1


def test_from_an_object_store(here, s3, relay):
    first, second = (pydicom.dcmread(write_study(str(n), n)[0]) for n in (1, 2))
    for number in "12":
        s3.put_file(archive_folder(number, "made.tsvq"), f"archive/cold/{number}.tsvq")
    with server("s3://archive/cold") as served:
        assert served.parts(f"{path_of(first)}/frames/1")[0][1] == first.PixelData
        s3.rm_file("archive/cold/1.tsvq")
        served.get(f"{path_of(first)}/frames/1", status=404)
        is_cold = "GET /archive/cold/2.tsvq"
        relay.answer = lambda asked: is_cold in asked and s3_error(403, "InvalidObjectState")
        assert patients(served) == ["PATIENT2"]
        assert "recalled" in served.get(path_of(second), status=503).text


def test_idle_archives_are_closed_and_a_mount_that_was_down_comes_back(here, monkeypatch):
    def soon(condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def is_served():
        with suppress(HTTPException):
            return holdings.instances("2.25.1")

    monkeypatch.setattr("tsvq_codec.serve.holdings._IDLE_SECONDS", 0.1)
    write_study("in", 1)
    with Catalog("catalog.db", create=True) as catalog:
        refresh(catalog, [locate(archive_folder("in", "cold/study.tsvq"))])
        holdings = Holdings(catalog, [], threads=1)
        holdings.file(is_served()[0])
        soon(lambda: "study.tsvq" not in str(psutil.Process().open_files()))
        Path("cold").rename("unmounted")
        assert not is_served() and not list(catalog.troubled())
        Path("unmounted").rename("cold")
        soon(is_served)


def test_an_archive_that_is_cut_short_does_not_look_whole(here):
    first = pydicom.dcmread(write_study("in", 1, slices=48)[0])
    whole = archive_folder("in", "study.tsvq").read_bytes()
    with server("study.tsvq") as served:
        Path("study.tsvq").write_bytes(whole[: len(whole) // 2])
        for path in ("/studies/2.25.1", "/studies/2.25.1/metadata"):
            assert "damaged" in served.get(path, status=206).headers["Warning"]
        assert served.parts(f"{path_of(first)}/frames/1")[0][1] == first.PixelData
        Path("study.tsvq").write_text("nothing of it is left")
        assert patients(served) == []  # For all that is known, the patient has been erased.
        served.get(f"{path_of(first)}/frames/1", status=503)


def test_copies_parts_and_two_patients(here):
    write_study("first", 1)
    write_study("late", 1, 1, SeriesInstanceUID="2.25.1.2", PatientID="OTHER")
    for folder, name in (("first", "cold/1"), ("late", "cold/2"), ("first", "mirror/1")):
        archive_folder(folder, f"{name}.tsvq")
    run("catalog", "catalog.db", "cold", "mirror")
    with server("--catalog", "catalog.db", "cold") as served:
        assert len(served.search("/studies/2.25.1/metadata")) == 4
    with server("--catalog", "catalog.db") as served:
        assert sorted(each["00201208"]["Value"] for each in served.search()) == [[1], [3]]
        whole = served.get("/studies/2.25.1/metadata")
        assert len(whole.json()) == 4 and "Patient ID" in whole.headers["Warning"]
        Path("mirror/1.tsvq").unlink()
        Path("cold/2.tsvq").unlink()
        assert len(served.get("/studies/2.25.1/metadata", status=206).json()) == 3
