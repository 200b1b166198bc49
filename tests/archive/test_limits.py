"""A file that claims too much, or names a place outside its folder, is refused at once."""

import resource
import struct
from pathlib import Path

import numpy as np
import pytest
import zstandard

import tsvq_codec
from tests.archive.records import put_together, take_apart
from tests.command import contents, run, run_json, spawn
from tests.dicom_files import write_dicom, write_png
from tsvq_codec import limits
from tsvq_codec.container import pieces
from tsvq_codec.container.framing import ARRAY, FILE, LAST, FileHeader
from tsvq_codec.errors import DamageError, LimitError
from tsvq_codec.storage import listing
from tsvq_codec.wire import Writer

pytestmark = pytest.mark.usefixtures("here")


def numbers(*values):
    writer = Writer()
    writer.unsigned(*values)
    return bytes(writer.data)


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))


def test_claims_past_a_limit_are_refused_under_a_memory_cap():
    tsvq_codec.encode_file(write_dicom("a"))
    _, [record] = take_apart(Path("a.tsvq").read_bytes())
    stream = zstandard.ZstdCompressor().compressobj(size=1 << 40)
    bomb = stream.compress(b"\0") + stream.flush(zstandard.COMPRESSOBJ_FLUSH_BLOCK)
    body = pieces.Body.read(record["body"])
    start = record["body"][: -len(body.envelopes)]
    pixels = {
        "number": 0,
        "record_type": 0,
        "flags": LAST,
        "body": numbers(16, 15, 1 << 23, 1 << 23),
    }
    claims = {
        "pixels": put_together(FileHeader(ARRAY + 8), [pixels]),
        "record": FileHeader(FILE).data + numbers(8, 0, 0, 1 << 40) + bytes(99),
        "table": FileHeader(FILE).data + numbers(8, 0, 1 << 40, 0) + bytes(99),
        "header": put_together(
            FileHeader(FILE), [{**record, "body": start + bytes(b + 1 & 255 for b in bomb)}]
        ),
        "lzma": put_together(
            FileHeader(FILE),
            [{**record, "body": start + bytes(b + 1 & 255 for b in numbers(0, 1 << 40))}],
        ),
        "frames": put_together(
            FileHeader(FILE), [{**record, "table": numbers(1, 9, 1 << 30) + bytes(38)}]
        ),
    }
    for name, data in claims.items():
        Path(f"{name}.tsvq").write_bytes(data)
    with Path("huge.model").open("wb") as file:
        file.write(b"\x89TSM")
        file.truncate(1 << 33)
    names = [*(f"{name}.tsvq" for name in claims), "huge.model"]
    _, shown = spawn("verify", *names, "-q", "-T1", status=1, preexec_fn=cap_memory)
    lines = shown.decode().splitlines()
    assert len(lines) == len(names)
    assert all("limit" in line or "at most" in line or "out of range" in line for line in lines)


def test_an_image_that_claims_too_much_is_stored_under_a_memory_cap():
    write_dicom("in/pixels", Rows=65535, Columns=65535)
    write_dicom("in/frames", NumberOfFrames=2_000_000_000)
    png = write_png("in/png")
    png.write_bytes(png.read_bytes().replace(struct.pack(">2I", 64, 64), b"\x7f\0\0\0" * 2))
    _, shown = spawn("encode", "in", "-v", "-T1", preexec_fn=cap_memory)
    assert shown.count(b"limit") == 3
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out") == contents("in")


def test_a_folder_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 2)
    for name in "abc":
        write_dicom(f"in/{name}")
    assert "at most 2 files" in run_json("encode", "in", status=1)[0]["error"]


def test_an_array_past_the_limit_is_refused():
    for shape in [(1 << 15, 1 << 14), (limits.MAX_FRAMES + 1, 1, 1), (1, limits.MAX_SIDE + 1)]:
        with pytest.raises(LimitError):
            tsvq_codec.encode(np.broadcast_to(np.uint8(0), shape))


@pytest.mark.parametrize("name", ["../up", "{here}/absolute", "a/../../up", "", ".", "a//b", "a\0"])
def test_a_name_cannot_lead_outside_the_folder(name, here):
    write_dicom("in/good")
    Path("in/bad").write_text("must not be written")
    tsvq_codec.encode_file("in")
    kind, records = take_apart(Path("in.tsvq").read_bytes())
    [piece], _ = pieces.read_table(records[2]["table"], kind)
    piece = piece._replace(names=(piece.names[0]._replace(path=name.format(here=here)),))
    records[2]["table"] = pieces.write_table([piece], named=True)
    Path("in.tsvq").write_bytes(put_together(kind, records))
    before = contents(here).keys()
    with pytest.raises(DamageError, match="outside"):
        tsvq_codec.decode_file("in.tsvq", "out")
    assert contents(here).keys() - before == {"out", "out/good"}
