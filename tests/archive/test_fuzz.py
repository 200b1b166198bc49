"""Mutated input, with its checksums repaired, gets a result or one of the package's own errors.

TSVQ_FUZZ_RUNS and TSVQ_FUZZ_SEED lengthen and vary the run. Out-of-range access in a kernel shows
on the bounds-checked build, which `make fuzz` uses.
"""

import faulthandler
import hashlib
import os
import shutil
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from pydicom.uid import RLELossless

import tsvq_codec
from tests.archive.records import put_together, take_apart
from tests.archive.test_jpeg import codestreams, write_loop, write_slide
from tests.command import contents
from tests.dicom_files import (
    ct_pixels,
    dataset,
    save,
    write_dicom,
    write_model,
    write_png,
    write_series,
)
from tests.formats.test_odd_files import ODD
from tests.golden.digests import FOLDER as GOLDEN
from tests.pictures import mutations, outside_circle
from tsvq_codec.codecs import group_decoder
from tsvq_codec.codestreams.lossy_jpeg import decoder as jpeg_decoder
from tsvq_codec.container.framing import FOLDER, RecordType
from tsvq_codec.container.packed import dictionary_of, pack, unpack
from tsvq_codec.container.pieces import Body, read_table, write_table
from tsvq_codec.errors import TsvqError
from tsvq_codec.models.model import Model
from tsvq_codec.wire import Reader, Writer

pytestmark = pytest.mark.usefixtures("here")
RUNS = int(os.environ.get("TSVQ_FUZZ_RUNS", 100))
SEED = int(os.environ.get("TSVQ_FUZZ_SEED", 0))
PIXELS = np.where(outside_circle(40, 40), -2000, ct_pixels(3, 40))
COLOUR = (ct_pixels(3, 40) // 6).astype("u1")
ARRAYS = {
    "lossless": (PIXELS, {}),
    "sparse levels": (PIXELS[0] * 7, {}),
    "bounded": (PIXELS, {"max_error": 2, "padding": -2000}),
    "lossless colour": (COLOUR, {"channel_axis": 0}),
    "transform": (PIXELS[0], {"rate": 3, "padding": -2000}),
    "transform series": (ct_pixels(18, 24), {"rate": 2}),
    "transform colour": (COLOUR, {"rate": 3, "channel_axis": 0}),
}


@pytest.fixture
def rng():
    return np.random.default_rng(SEED)


@pytest.fixture
def attempt(request, monkeypatch):
    """Guards one run against hanging, and counts how the runs ended."""
    outcomes, read_canvas = Counter(), group_decoder.Canvas.read

    def counting(*arguments):
        """The canvas is the last thing that is read before a method's own decoder runs."""
        canvas = read_canvas(*arguments)
        outcomes["groups that reached a decoder"] += 1
        return canvas

    def counting_jpeg(data, decode=jpeg_decoder.decode_frames):
        outcomes["groups that reached a decoder"] += 1
        return decode(data)

    monkeypatch.setattr(group_decoder.Canvas, "read", counting)
    monkeypatch.setattr(jpeg_decoder, "decode_frames", counting_jpeg)

    @contextmanager
    def guard():
        faulthandler.dump_traceback_later(120, exit=True, file=2)
        try:
            yield
            outcomes["accepted"] += 1
        except TsvqError:
            outcomes["refused"] += 1
        finally:
            faulthandler.cancel_dump_traceback_later()

    yield guard
    print(f"{request.node.name}: {dict(outcomes)}")
    assert outcomes["refused"] and outcomes["groups that reached a decoder"] > RUNS // 10


def mutated(data, rng):
    return next(mutations(bytes(data), rng, 1)) if len(data) else rng.bytes(3)


def mutated_within(packed, rng):
    if dictionary_of(packed):
        return mutated(packed, rng)
    return pack(mutated(unpack(packed).rest(), rng))


def mutated_piece(piece, rng):
    field = rng.choice(["number", "first_slice", "slices", "position", "source_bytes", "flag"])
    if field == "flag":
        flag = rng.choice(["rebuilt", "by_frames", "jpeg"])
        return piece._replace(**{flag: not getattr(piece, flag)})
    change = int(rng.choice([-1, 1, 2, 300, 1 << 50]))
    return piece._replace(**{field: max(0, (getattr(piece, field) or 0) + change)})


def mutated_record(header, record, rng):
    """One field is changed, at a level above or below the packing."""
    table, body, choice = record["table"], record["body"], rng.integers(6)
    kind = record["record_type"]
    if choice == 0:
        others = {
            "record_type": rng.integers(7),
            "flags": 4 * rng.integers(8),
            "number": rng.integers(5),
        }
        return {**record, **{name: int(v) for name, v in others.items() if rng.random() < 0.5}}
    if kind == RecordType.CONTENTS:
        return {**record, "table": mutated_within(table, rng)}
    if kind == RecordType.INDEX and table:
        return {**record, "body": mutated_within(body[:-8], rng) + body[-8:]}
    if kind == RecordType.INDEX_PAGE:
        reader, writer = Reader(body), Writer()
        writer.counted(mutated_within(reader.counted(), rng))
        return {**record, "body": writer.data + reader.rest()}
    if choice == 1 and table:
        return {**record, "table": mutated(table, rng)}
    if choice == 2 or not table or kind != RecordType.DATA:
        return {**record, "body": mutated(body, rng)}
    pieces, name_bytes = read_table(table, header)
    if choice == 4 and header.version > 1:
        at = rng.integers(len(pieces))
        pieces[at] = mutated_piece(pieces[at], rng)
        return {**record, "table": write_table(pieces, named=header.kind == FOLDER)}
    if choice == 3 and name_bytes:
        return {**record, "table": table[:-name_bytes] + mutated_within(table[-name_bytes:], rng)}
    parts, which = list(Body.read(body)), rng.integers(3)
    parts[which] = (mutated_within if which == 2 else mutated)(parts[which], rng)
    return {**record, "body": Body(*parts).write()}


def mutated_files(data, rng):
    header, records = take_apart(data)
    for _ in range(RUNS):
        changed, at = list(records), rng.integers(len(records))
        changed[at] = mutated_record(header, records[at], rng)
        kind = header.kind if rng.random() < 0.95 else int(rng.integers(64))
        yield put_together(header._replace(kind=kind), changed)


def read_array(data, model, attempt):
    with attempt():
        tsvq_codec.decode(data, model=model, threads=1)
    with attempt():
        tsvq_codec.preview(data[: len(data) * 2 // 3], model=model)


@pytest.mark.parametrize("name", ARRAYS)
def test_arrays(name, rng, attempt):
    pixels, options = ARRAYS[name]
    for data in mutated_files(tsvq_codec.encode(pixels, **options), rng):
        read_array(data, None, attempt)


@pytest.fixture(scope="module", params=["pixels", "residuals", "transform"])
def model(request, tmp_path_factory):
    if request.param == "transform":
        return write_model(tmp_path_factory.mktemp("fuzz") / "model")
    return tsvq_codec.train([ct_pixels(4, 64)], rate=2.0, vectors=request.param, block=(2, 2))


def coded_with(model):
    return [
        tsvq_codec.encode(PIXELS[0], model=model, padding=-2000, paths=paths)
        for paths in (["entropy"] if model.kind == "transform" else ["entropy", "raw"])
    ]


def test_paths(model, rng, attempt):
    for original in coded_with(model):
        for data in mutated_files(original, rng):
            read_array(data, model, attempt)


def test_models(model, rng, attempt):
    files = [take_apart(data) for data in coded_with(model)]
    for _ in range(RUNS // 2):
        with attempt():
            other = mutated_model(model, rng)
            kind, [record] = files[rng.integers(len(files))]
            body = record["body"].replace(bytes.fromhex(model.id), bytes.fromhex(other.id), 1)
            tsvq_codec.decode(put_together(kind, [{**record, "body": body}]), model=other)
            tsvq_codec.encode(PIXELS[0], model=other)


def mutated_model(model, rng):
    if rng.random() < 0.2:
        body = mutated(model.data[:-32], rng)
        return Model(body + hashlib.sha256(body).digest())
    name = rng.choice(list(model.arrays))
    array = model.arrays[name].copy()
    if array.ndim and len(array) > 1 and rng.random() < 0.2:
        array = array[: rng.integers(1, len(array))]
    else:
        raw = array.reshape(-1).view(np.uint8)
        raw[rng.integers(raw.size, size=3)] = rng.choice([0, 1, 127, 128, 255, rng.integers(256)])
    return Model.build(model.kind, {**model.arrays, name: array}, model.facts)


def archive_of(source):
    if source.startswith("version 1"):
        return (GOLDEN / f"valid/{source.split()[-1]}.tsvq").read_bytes()
    write_series("in/ct", 8, side=16)
    shutil.copy("in/ct/IM00000", "in/copy")
    write_dicom("in/frames", ct_pixels(5, 8) << 1 | 1, BitsStored=12, HighBit=12)
    write_png("in/a.png", 4, side=48, compress_level=0)
    np.save("in/wide.npy", ct_pixels(3, 16).astype("f4"))
    loop = dataset(ct_pixels(3, 48))
    loop.compress(RLELossless, generate_instance_uid=False)
    save(loop, "in/rle")
    write_loop("in/jpeg", codestreams(3, 128), 128, fragments=2)
    write_slide("in/tiles", side=256, tile=128)
    Path("in/notes").write_text("stored " * 30)
    tsvq_codec.encode_file(source, "a.tsvq", max_error=int(source.endswith(".png")), group=2)
    return Path("a.tsvq").read_bytes()


def read_at_random(path):
    with tsvq_codec.open(path, threads=1) as archive:
        for name in archive.names[:3]:
            for ask in (archive.read, archive.pixels, archive.entry):
                with suppress(TsvqError):
                    ask(name)
            for ask in (archive.frame, archive.frame_bytes):
                with suppress(TsvqError):
                    ask(name, 1)
            stream = archive.stream(name)
            stream.seek(stream.seek(0, os.SEEK_END) * 2 // 3)
            stream.read()


@pytest.mark.parametrize(
    "source",
    [
        "in",
        "in/frames",
        "in/a.png",
        "in/wide.npy",
        "in/rle",
        "in/jpeg",
        "in/tiles",
        "version 1 folder-layouts",
        "version 1 frames-lossy",
    ],
)
def test_archives(source, rng, attempt):
    for data in mutated_files(archive_of(source), rng):
        Path("a.tsvq").write_bytes(data)
        Path("box").mkdir()
        with attempt():
            tsvq_codec.decode_file("a.tsvq", "box/out", threads=1, salvage=True)
        with attempt():
            tsvq_codec.describe_file("a.tsvq")
        with attempt():
            read_at_random("a.tsvq")
        list(tsvq_codec.list_files("a.tsvq"))
        if rng.random() < 0.3:
            tsvq_codec.remove_files("a.tsvq", glob="*1", only="jpeg", threads=1)
        assert {path.name for path in Path("box").iterdir()} <= {"out", "out.damaged"}
        shutil.rmtree("box")


@pytest.mark.parametrize("target", [{}, {"max_error": 2}], ids=str)
def test_any_damaged_image_can_be_archived(target, rng):
    seeds = [save(ODD[name](), "seed").read_bytes() for name in ("implicit", "enhanced", "planar")]
    for first in range(0, RUNS, 100):
        Path("in").mkdir()
        for number in range(first, min(first + 100, RUNS)):
            data = seeds[number % len(seeds)]
            start, end = rng.integers(128, 1200), 1500
            Path(f"in/{number}").write_bytes(
                data[:start] + mutated(data[start:end], rng) + data[end:]
            )
        report = tsvq_codec.encode_file("in", "in.tsvq", force=True, **target)
        tsvq_codec.decode_file("in.tsvq", "out")
        changed = contents("out").items() - contents("in").items()
        assert len(changed) == report.files.get("bounded", 0)
        assert contents("out").keys() == contents("in").keys()
        shutil.rmtree("in"), shutil.rmtree("out")
    print(f"damaged images, {target}: {RUNS} runs")
