"""Any damage is detected, and in a folder archive it stays local."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tsvq_codec
from tests.command import contents, refused, run, run_json
from tests.dicom_files import ct_pixels, write_dicom, write_series
from tsvq_codec.archive.container import Container, Holds
from tsvq_codec.archive.model_store import ModelStore
from tsvq_codec.archive.reader import Archive
from tsvq_codec.batch.checking import check
from tsvq_codec.errors import DamageError, FormatError, LimitError
from tsvq_codec.models.model import Model

pytestmark = pytest.mark.usefixtures("here")


def corruptions(data):
    """Every truncation, every flipped bit, and one byte too many."""
    yield from (data[:length] for length in range(len(data)))
    for at, byte in enumerate(data):
        yield from (data[:at] + bytes([byte ^ 1 << bit]) + data[at + 1 :] for bit in range(8))
    yield data + b"\0"


def check_sums(data):
    """What `verify` does before it decodes, so damage must not need a decoder to be seen."""
    archive = Archive(Container.of_bytes(data), ModelStore(None), None)
    archive.read_catalogue()
    check(archive, threads=1, decode=False)


def small(kind):
    if kind == "array":
        return tsvq_codec.encode(ct_pixels(17, 3))
    if kind == "chunked array":
        return tsvq_codec.encode(ct_pixels(side=64), rate=2.2)
    if kind == "model":
        return Model.build("pixels", {"codewords": np.arange(99, dtype="<f4")}, {"rate": 1}).data
    write_dicom("in/a", ct_pixels(side=6))
    Path("in/b").write_text("stored")
    return Path(tsvq_codec.encode_file("in/a" if kind == "file" else "in").output).read_bytes()


@pytest.mark.parametrize("kind", ["array", "chunked array", "file", "folder", "model"])
def test_every_truncation_and_flipped_bit_is_detected(kind):
    data, read = small(kind), Model if kind == "model" else check_sums
    read(data)
    for damaged in corruptions(data):
        with pytest.raises((FormatError, LimitError)):
            read(damaged)
    print(f"{kind}: {9 * len(data) + 1} corruptions detected")


@pytest.mark.parametrize("command", ["decode", "verify", "info"])
def test_damage_gets_one_line_and_no_output(command, here):
    data = small("file")
    for damaged, cause in [
        (data[:-9], "truncated"),
        (data[:99] + b"?" + data[100:], "damaged"),
        (b"", "not a .tsvq file"),
        (data[:4] + b"\2" + data[5:], "newer tsvq"),
    ]:
        Path("bad.tsvq").write_bytes(damaged)
        assert cause in refused(command, "bad.tsvq")
        assert {path.name for path in here.iterdir()} == {"in", "bad.tsvq"}


@pytest.fixture
def study():
    """An archive of three groups: its bytes, its records, and each group's files."""
    groups = [{file.name for file in write_series("in", 3, 16, seed)} for seed in range(3)]
    tsvq_codec.encode_file("in")
    data = Path("in.tsvq").read_bytes()
    return data, list(Container.of_bytes(data).records()), groups


def salvage(data):
    """The names that were restored, and those that were reported lost."""
    Path("bad.tsvq").write_bytes(data)
    with pytest.raises(DamageError) as caught:
        tsvq_codec.decode_file("bad.tsvq", "out")
    restored = contents("out")
    assert restored.items() <= contents("in").items()
    return set(restored), set(caught.value.lost)


@pytest.mark.parametrize("harm", ["marker", "table", "body", "bytes missing", "record missing"])
def test_a_lost_group_costs_nothing_else(study, harm):
    data, records, (first, second, third) = study
    record = records[2]
    start, end, filler = {
        "marker": (record.start, record.start + 1, b"?"),
        "table": (record.body_start - 30, record.body_start - 20, bytes(10)),
        "body": (record.end - 300, record.end - 290, bytes(10)),
        "bytes missing": (record.body_start + 5, record.body_start + 500, b""),
        "record missing": (record.start, record.end, b""),
    }[harm]
    assert salvage(data[:start] + filler + data[end:]) == (first | third, second)


def test_a_lost_start_and_end_cost_nothing(study):
    data, records, groups = study
    assert [records[0].holds, records[-1].holds] == [Holds.CONTENTS] * 2
    middle = data[records[1].start : records[-1].start]
    assert salvage(bytes(records[1].start) + middle) == (set.union(*groups), set())


def test_the_command_names_what_a_truncation_lost(study):
    data, records, (first, second, third) = study
    Path("in.tsvq").write_bytes(data[: records[3].end - 10])
    [report] = run_json("verify", "in.tsvq", status=1)
    assert set(report["lost"]) == third and "6 of 9 files are intact" in report["error"]
    shown = run("decode", "in.tsvq", "-o", "out", "--rm", status=1).stderr
    assert all(name in shown for name in third) and contents("out").keys() == first | second
    run("decode", "in.tsvq", "-o", "one", "--only", min(first))
    assert contents("one").keys() == {min(first)} and Path("in.tsvq").exists()


def test_an_archive_within_an_archive_is_not_taken_for_its_records(study):
    Path("in.tsvq").rename("in/inner.tsvq")
    tsvq_codec.encode_file("in")
    data = Path("in.tsvq").read_bytes()
    start = list(Container.of_bytes(data).records())[-2].start
    restored, lost = salvage(data[:start] + b"?" + data[start + 1 :])
    assert lost == {"inner.tsvq"} and len(restored) == 9


def test_the_first_bytes_give_a_preview():
    pixels = ct_pixels(side=256).astype("u2")
    run("encode", write_dicom("a", pixels), "--rate", 2)
    data, errors = Path("a.tsvq").read_bytes(), []
    for share in (0.15, 0.5, 0.9):
        Path("a.tsvq").write_bytes(data[: int(share * len(data))])
        [report] = run_json("decode", "a.tsvq", "--partial", "-f")
        errors.append(np.std(np.array(Image.open(report["output"]), float) - pixels))
        assert report["psnr"] is None
    assert pixels.std() / 2 > errors[0] > errors[2] and errors[1] >= errors[2]
    assert "PNG only" in refused("decode", "a.tsvq", "--partial", "-o", "b.dcm", status=2)
    run("encode", "a", "-f")
    assert "no preview" in refused("decode", "a.tsvq", "--partial", "-f")
