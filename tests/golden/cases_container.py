"""Golden cases for each kind of file, record and piece."""

import shutil

from PIL import Image

import tsvq_codec
from tests.archive.records import put_together, renumbered, take_apart
from tests.archive.test_jpeg import codestreams, write_loop, write_slide
from tests.dicom_files import ct_pixels, write_dicom, write_series
from tests.golden.digests import FOLDER
from tsvq_codec.container.entries import Target
from tsvq_codec.container.framing import SKIPPABLE, RecordType
from tsvq_codec.container.pieces import read_table, write_table

_LATER_TYPE = 40


def arrays():
    yield "array", ct_pixels(side=24), {}
    yield "array-with-index", ct_pixels(18, 10), {}
    yield "array-chunked", ct_pixels(side=64), {"rate": 2.5}
    yield "array-of-floats", ct_pixels(20, 10).astype("f4").reshape(2, 10, 10, 10), {}


def files(scratch):
    study = scratch / "study"
    series = write_series(study / "ct", 8, side=12)
    shutil.copy(series[0], study / "copy of a slice")
    colours = (ct_pixels(4, 32) // 6).astype("u1").transpose(1, 2, 0)
    Image.fromarray(colours).save(study / "alpha.png", compress_level=0)
    (study / "notes é.txt").write_text("Simulated. " * 50)
    (study / "void").mkdir()
    loop = write_dicom(study / "loop", ct_pixels(17, 24))
    large = write_dicom(scratch / "large", ct_pixels(side=64))
    (scratch / "stored").mkdir()
    (scratch / "stored/long").write_bytes(b"0123456789abcdef" * 2**20 + b"end")
    write_series(scratch / "lossy", 3, side=64)
    yield "dicom", series[0], {}
    yield "dicom-lossy", large, {"ratio": 8}
    yield "png", study / "alpha.png", {}
    yield "long-file", loop, {}
    yield "long-file-lossy", loop, {"ratio": 5}
    yield "folder", study, {}
    yield "folder-with-dictionary", study / "ct", {"group": 2}
    yield "folder-with-long-stored-file", scratch / "stored", {}
    yield "long-file-with-positions", loop, {"group": 9}
    yield "dicom-with-target", large, {"psnr": 35}
    yield "folder-with-targets", scratch / "lossy", {"max_error": 2}
    (scratch / "jpeg").mkdir()
    streams = codestreams(4, side=96)
    write_loop(scratch / "jpeg/loop", streams[:3], side=96, fragments=2)
    (scratch / "jpeg/still.jpg").write_bytes(streams[3])
    yield "folder-of-jpeg", scratch / "jpeg", {}
    yield "long-file-of-tiles", write_slide(scratch / "slide.tif", 160, 80), {"group": 2}
    yield "folder-with-model", scratch / "lossy", {"model": FOLDER / "models/residuals.model"}


def changed(scratch):
    """Valid files that `encode` alone does not write."""
    shutil.copy(FOLDER / "valid/folder-lossy.tsvq", scratch / "erased.tsvq")
    tsvq_codec.remove_files(scratch / "erased.tsvq", only="ct/002.dcm")
    yield "folder-after-erasing", (scratch / "erased.tsvq").read_bytes()
    shutil.copy(FOLDER / "valid/folder-lossy.tsvq", scratch / "unknown.tsvq")
    tsvq_codec.remove_files(scratch / "unknown.tsvq", only="ct/001.dcm")
    yield "folder-with-unknown-target", (scratch / "unknown.tsvq").read_bytes()
    yield "skippable-record", _with_later_record(SKIPPABLE)


def _with_later_record(flags):
    header, records = take_apart((FOLDER / "valid/v2-dicom.tsvq").read_bytes())
    later = {"record_type": _LATER_TYPE, "body": b"from the future", "flags": flags}
    return put_together(header, renumbered([later, *records]))


def _with_pieces(name, **changes):
    """A valid archive of one file, with some fields of each piece changed by these functions."""
    header, records = take_apart((FOLDER / f"valid/{name}.tsvq").read_bytes())
    for record in records:
        pieces = [
            piece._replace(**{key: new(getattr(piece, key)) for key, new in changes.items()})
            for piece in read_table(record["table"], header)[0]
        ]
        record["table"] = write_table(pieces, named=False)
    return put_together(header, records)


def invalid():
    yield "record-that-may-not-be-skipped", _with_later_record(0)
    header, records = take_apart((FOLDER / "valid/v2-long-file.tsvq").read_bytes())
    yield "file-piece-missing", put_together(header, renumbered(records[1:]))
    yield (
        "file-wrong-whole-hash",
        _with_pieces("v2-long-file", file_hash=lambda old: bytes(len(old))),
    )
    moved = _with_pieces("v3-long-file-with-positions", position=lambda old: old and old + 1)
    yield "piece-out-of-position", moved
    negative = Target("ratio", -8)
    yield "target-out-of-range", _with_pieces("v3-dicom-with-target", target=lambda old: negative)
    folder = (FOLDER / "valid/v2-folder-with-dictionary.tsvq").read_bytes()
    header, records = take_apart(folder)
    yield "folder-without-index", folder[:-100]
    others = [r for r in records if r["record_type"] != RecordType.DICTIONARY]
    yield "folder-without-dictionary", put_together(header, renumbered(others))
    first, second, *_ = (n for n, r in enumerate(records) if r["record_type"] == RecordType.DATA)
    records[first], records[second] = records[second], records[first]
    yield "folder-index-out-of-date", put_together(header, renumbered(records))
    header, records = take_apart((FOLDER / "valid/v2-array-with-index.tsvq").read_bytes())
    yield "array-group-missing", put_together(header, renumbered(records[1:]))
