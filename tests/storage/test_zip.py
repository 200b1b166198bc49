"""Zip files as other programs write them, and as accidents leave them."""

import io
import os
import random
import struct
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path

import pytest

from tests.batch.studies import archived, files_in
from tests.command import SHARED, contents, needs_shared, refused, run
from tsvq_codec.errors import TsvqError
from tsvq_codec.storage.locate import locate
from tsvq_codec.storage.sources import input_files

pytestmark = pytest.mark.usefixtures("here")
FILES = {"a/IM0": b"first", "a/IM1": b"second", "b": b"third"}
REMOVING = ("--rm", "--discard-originals")
NOON = 1_600_000_001  # odd, which a zip file's own field cannot hold


class Pipe(io.BytesIO):
    """`zipfile` then puts each file's size and checksum after its data."""

    def seek(self, *arguments):
        raise OSError


def zipped(files, kind=io.BytesIO, zip64=False, comment=b""):
    with zipfile.ZipFile(file := kind(), "w") as bundle:
        bundle.comment = comment
        for name, data in files.items():
            with bundle.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        zipped(FILES, Pipe),
        zipped(FILES, Pipe, zip64=True),
        zipped(FILES, zip64=True),
        zipped(FILES, comment=b"from a PACS"),
        zipped(FILES) + bytes(5000),
    ],
    ids=["streamed", "streamed zip64", "zip64", "comment", "padded"],
)
def test_a_whole_zip_is_accepted(data):
    Path("s.zip").write_bytes(data)
    run("encode", "s.zip")
    assert archived("s.tsvq") == FILES


@pytest.mark.parametrize(
    "data",
    [
        zipped(FILES) + zipped({"c": b"more"}),
        zipped(FILES) + zipped({"c": b"more"})[:-30],
        zipped({"c": b"outer", "inner.zip": zipped(FILES)}).rpartition(b"PK\5\6")[0][:-100],
    ],
    ids=["joined", "joined and cut", "cut after an inner zip"],
)
def test_a_zip_that_its_directory_does_not_cover_is_refused(data):
    Path("s.zip").write_bytes(data)
    assert "directory does not list all" in refused("encode", "s.zip", *REMOVING)
    assert contents(".") == {"s.zip": data}


def test_no_flipped_bit_drops_a_file_without_a_word():
    whole, generator = zipped(FILES), random.Random(0)
    for position in range(whole.index(b"PK\1\2"), len(whole)):
        data = bytearray(whole)
        data[position] ^= 1 << generator.randrange(8)
        Path(f"{position}.zip").write_bytes(data)
        with suppress(TsvqError), input_files(locate(f"{position}.zip")) as found:
            given = {file.name: file.read(0, 99) for file in found.files}
            assert given.items() <= FILES.items()
            assert {*given, *dict(found.left_out)} == FILES.keys()


@needs_shared
@pytest.mark.parametrize("name", ["joined.zip", "short-directory.zip"])
def test_real_zips_that_hide_images_are_refused(name):
    assert "does not list all" in refused("encode", SHARED / "cases/open" / name, "-o", "s.tsvq")


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("Müller/1".encode("cp850"),) * 2,
        ("Müller/1".encode(),) * 2,
        ("表示/能.dcm".encode("shift_jis"),) * 2,
        ("René\\1".encode(), "René/1".encode()),
        ("表示\\a\\1".encode("shift_jis"), "表示\\a/1".encode("shift_jis")),
    ],
)
def test_a_name_without_the_utf_8_flag_keeps_its_bytes(written, expected):
    stand_in = "x" * len(written)
    Path("s.zip").write_bytes(zipped({stand_in: b"1"}).replace(stand_in.encode(), written))
    run("encode", "s.zip")
    assert list(map(os.fsencode, archived("s.tsvq"))) == [expected]


@pytest.mark.parametrize(
    "extra",
    [
        struct.pack("<HHBi", 0x5455, 5, 3, NOON),
        struct.pack("<HHii", 0x5855, 8, 7, NOON),
        struct.pack("<HHIHHQQQ", 10, 32, 0, 1, 24, (NOON + 11_644_473_600) * 10**7, 0, 0),
    ],
    ids=["Info-ZIP", "macOS", "NTFS"],
)
def test_the_time_in_utc_is_preferred(extra):
    entry = zipfile.ZipInfo("a", (2020, 9, 13, 21, 26, 40))
    entry.extra = struct.pack("<HHB", 0x7875, 1, 1) + extra
    Path("s.zip").write_bytes(zipped({entry: b"1"}))
    run("encode", "s.zip"), run("decode", "s.tsvq")
    assert Path("s/a").stat().st_mtime == NOON


def test_deflate64_is_named():
    data = bytearray(zipped({"a": b"1"}))
    data[8] = data[data.index(b"PK\1\2") + 10] = 9
    Path("s.zip").write_bytes(data)
    assert "Deflate64; unpack it first" in refused("encode", "s.zip")


def test_deeply_nested_folders_are_refused_and_leave_nothing(here, monkeypatch):
    Path("tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(here / "tmp"))
    Path("s.zip").write_bytes(zipped({"d/" * depth + "a": b"1" for depth in range(1100)}))
    assert "nested" in refused("encode", "s.zip") and not contents("tmp")


def test_a_zip_stays_if_a_file_in_it_was_excluded():
    Path("s.zip").write_bytes(zipped(FILES))
    assert "not removed" in run("encode", "s.zip", "--exclude", "a", *REMOVING).stderr
    assert archived("s.tsvq") == {"b": b"third"} and files_in(".").keys() == {"s.zip", "s.tsvq"}
