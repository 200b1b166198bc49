"""Mutated input, with its checksums repaired, gets a result or one of the package's own errors.

TSVQ_FUZZ_RUNS and TSVQ_FUZZ_SEED lengthen and vary the run. Out-of-range access in a kernel shows
on the bounds-checked build, which `make fuzz` uses.
"""

import faulthandler
import hashlib
import os
import shutil
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.archive.records import put_together, take_apart
from tests.command import contents
from tests.dicom_files import ct_pixels, save, write_dicom, write_model, write_png, write_series
from tests.formats.test_odd_files import ODD
from tests.pictures import mutations, outside_circle
from tsvq_codec.archive import pieces
from tsvq_codec.archive.container import Holds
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
def attempt(request):
    """Guards one run against hanging, and counts how the runs ended."""
    outcomes = Counter()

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
    print(f"{request.node.name}: {outcomes.total()} runs, {dict(outcomes)}")
    assert outcomes["refused"]


def mutated(data, rng):
    return next(mutations(bytes(data), rng, 1)) if len(data) else rng.bytes(3)


def mutated_within(packed, rng):
    return pieces.pack(mutated(pieces.unpack(packed).rest(), rng))


def mutated_record(record, rng):
    """One field is changed, at a level above or below the packing."""
    table, body, choice = record["table"], record["body"], rng.integers(6)
    if choice == 0:
        flags = {"holds": rng.integers(4), "last": rng.random() < 0.5, "number": rng.integers(5)}
        return {
            **record,
            **{name: int(value) for name, value in flags.items() if rng.random() < 0.5},
        }
    if record["holds"] == Holds.CONTENTS:
        return {**record, "table": mutated_within(table, rng)}
    if choice == 1:
        return {**record, "table": mutated(table, rng)}
    if choice == 2 or not table or record["holds"] == Holds.MODEL:
        return {**record, "body": mutated(body, rng)}
    reader = Reader(table)
    for _ in range(reader.unsigned()):
        [reader.unsigned() for _ in range(8)], reader.raw(32)
    if choice == 3 and reader.remaining:
        return {**record, "table": table[: reader.position] + mutated_within(reader.rest(), rng)}
    parts, which, writer = list(pieces.read_body(body)), rng.integers(3), Writer()
    parts[which] = (mutated_within if which == 2 else mutated)(parts[which], rng)
    writer.counted(parts[0]), writer.counted(parts[1]), writer.raw(parts[2])
    return {**record, "body": writer.data}


def mutated_files(data, rng):
    kind, records = take_apart(data)
    for _ in range(RUNS):
        changed, at = list(records), rng.integers(len(records))
        changed[at] = mutated_record(records[at], rng)
        yield put_together(kind if rng.random() < 0.95 else int(rng.integers(64)), changed)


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


@pytest.mark.parametrize("source", ["in", "in/frames", "in/a.png"])
def test_archives(source, rng, attempt):
    write_series("in/ct", 2, side=16)
    write_dicom("in/frames", ct_pixels(17, 8) << 1 | 1, BitsStored=12, HighBit=12)
    write_png("in/a.png", 4, side=16, compress_level=0)
    Path("in/notes").write_text("stored")
    tsvq_codec.encode_file(source, "a.tsvq", max_error=1)
    for data in mutated_files(Path("a.tsvq").read_bytes(), rng):
        Path("a.tsvq").write_bytes(data)
        Path("box").mkdir()
        with attempt():
            tsvq_codec.decode_file("a.tsvq", "box/out", threads=1)
        with attempt():
            tsvq_codec.describe_file("a.tsvq")
        assert {path.name for path in Path("box").iterdir()} <= {"out"}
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
        report = tsvq_codec.encode_file("in", force=True, **target)
        tsvq_codec.decode_file("in.tsvq", "out")
        changed = contents("out").items() - contents("in").items()
        assert len(changed) == report.files.get("bounded", 0)
        assert contents("out").keys() == contents("in").keys()
        shutil.rmtree("in"), shutil.rmtree("out")
    print(f"damaged images, {target}: {RUNS} runs")
