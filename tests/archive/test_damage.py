"""Any damage is detected, and in a folder archive it stays local."""

import shutil
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import RLELossless

import tsvq_codec
from tests.archive.records import CountingFile, data_records, flip, records_of
from tests.command import contents, refused, run, run_json
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_series
from tests.golden.digests import FOLDER as GOLDEN
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check
from tsvq_codec.archive.write import records as builder
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.container.framing import FOLDER, MARKER, FileHeader, RecordType
from tsvq_codec.errors import DamageError, FormatError, LimitError
from tsvq_codec.formats.identify import identify
from tsvq_codec.models.model import Model
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.listing import walk

pytestmark = pytest.mark.usefixtures("here")


def corruptions(data):
    """Every truncation, every flipped bit, and one byte too many."""
    yield from (data[:length] for length in range(len(data)))
    for at, byte in enumerate(data):
        yield from (data[:at] + bytes([byte ^ 1 << bit]) + data[at + 1 :] for bit in range(8))
    yield data + b"\0"


def check_sums(data):
    """What `verify` does before it decodes, so damage must not need a decoder to be seen."""
    check(Archive(data), threads=1, decode=False)


def small(kind):
    if kind == "array":
        return tsvq_codec.encode(ct_pixels(17, 3))
    if kind == "chunked array":
        return tsvq_codec.encode(ct_pixels(side=64), rate=2.2)
    if kind == "model":
        return Model.build("pixels", {"codewords": np.arange(99, dtype="<f4")}, {"rate": 1}).data
    write_dicom("in/a", ct_pixels(17 if kind == "long file" else 1, side=4))
    Path("in/b").write_text("stored")
    return Path(tsvq_codec.encode_file("in/a" if "file" in kind else "in").output).read_bytes()


@pytest.mark.parametrize("kind", ["array", "chunked array", "file", "long file", "folder", "model"])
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
        (data[:4] + b"\4" + data[5:], "newer tsvq"),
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
    return data, records_of(data), groups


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
    middle = data[records[1].start : records[3].end]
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
    start = data_records(data)[-1].start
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
    run("encode", "a", "-f", "-o", "a.tsvq")
    assert "no preview" in refused("decode", "a.tsvq", "--partial", "-f")


def test_a_flipped_bit_anywhere_costs_at_most_one_group():
    write_series("in", 12, side=8)
    shutil.copy("in/IM00003", "in/copy")
    for number in range(5):
        Path(f"in/{number}.txt").write_text(f"Note {number}")
    tsvq_codec.encode_file("in", group=2)
    data, everything = Path("in.tsvq").read_bytes(), contents("in").keys()
    assert RecordType.DICTIONARY in {record.type for record in records_of(data)}
    for record in records_of(data):
        for position in (record.start + 9, record.body_start - 1, record.end - 5):
            damaged = bytearray(data)
            damaged[position] ^= 4
            restored, lost = salvage(damaged)
            shutil.rmtree("out")
            assert restored | lost == everything and ("copy" in lost) == ("IM00003" in lost)
            assert len(lost - {"copy"}) <= (2 if record.type == RecordType.DATA else 0)


def test_a_flipped_bit_costs_at_most_sixteen_stored_files():
    Path("in").mkdir()
    for number in range(100):
        Path(f"in/{number}").write_bytes(np.random.default_rng(number).bytes(3000))
    run("encode", "in")
    flip("in.tsvq", 150_000)
    [report] = run_json("decode", "in.tsvq", "-o", "out", status=1)
    assert len(report["lost"]) == 16 and len(contents("out")) == 84


def loop_with_damage(source, record_index):
    frames = ct_pixels(40, 16)
    data = dataset(frames)
    if source.endswith("rle"):
        data.compress(RLELossless, generate_instance_uid=False)
    save(data, f"in/{Path(source).name}")
    run("encode", "in" if "/" not in source else source, "-o", "a.tsvq")
    flip("a.tsvq", data_records(Path("a.tsvq").read_bytes())[record_index].end - 20)
    return frames


@pytest.mark.parametrize("source", ["in/loop", "in/rle", "loop"])
def test_salvage_writes_the_frames_that_are_left(source):
    frames = loop_with_damage(source, 1)
    run("decode", "a.tsvq", "-o", "out", status=1)
    assert not list(Path().glob("out*"))
    shown = run("decode", "a.tsvq", "-o", "out", "--salvage", status=1).stderr
    [left] = Path().rglob("*.damaged")
    assert str(left) == ("out.damaged" if "/" in source else "out/loop.damaged")
    assert "frames 15-27 blank" in shown and not Path(str(left).removesuffix(".damaged")).exists()
    frames[14:27] = 0
    assert np.array_equal(pydicom.dcmread(left).pixel_array, frames)


@pytest.mark.parametrize("copy", [2, 4])
def test_a_long_file_outlives_one_copy_of_its_head(copy):
    loop_with_damage("in/loop", copy)
    assert "was restored" in refused("decode", "a.tsvq", "-o", "out")
    assert Path("out").read_bytes() == Path("in/loop").read_bytes()


def test_salvage_reads_version_1():
    shutil.copy(GOLDEN / "valid/frames-lossless.tsvq", "a.tsvq")
    run("decode", "a.tsvq", "-o", "whole")
    flip("a.tsvq", data_records(Path("a.tsvq").read_bytes())[1].end - 99)
    assert "frames 13-24 blank" in refused("decode", "a.tsvq", "--salvage")
    frames = pydicom.dcmread("whole").pixel_array
    frames[12:24] = 0
    assert np.array_equal(pydicom.dcmread("a.damaged").pixel_array, frames)


@pytest.mark.parametrize("kind", ["array", "file", "long file", "folder"])
def test_zeros_after_the_end_are_reported_and_cost_nothing(kind):
    Path("a.tsvq").write_bytes(data := small(kind))
    Path("b.tsvq").write_bytes(data + bytes(4096))
    Path("out").mkdir()
    run("decode", "a.tsvq", "-o", "out/a")
    assert "4,096 zero bytes" in run("decode", "b.tsvq", "-o", "out/b", "-q").stderr
    restored = contents("out")
    assert all(restored["a" + name[1:]] == restored["b" + name[1:]] for name in restored)
    assert "follow the end" in refused("verify", "b.tsvq")


def test_an_archive_that_is_followed_by_another_is_never_removed():
    Path("a.tsvq").write_bytes(small("file") * 2)
    assert "bytes follow the end" in refused("decode", "a.tsvq", "--rm")
    assert Path("a").read_bytes() == Path("in/a").read_bytes() and Path("a.tsvq").exists()


def test_damage_to_an_array_costs_one_group_and_damage_to_its_index_nothing():
    pixels = ct_pixels(48, 12)
    Path("a.tsvq").write_bytes(data := tsvq_codec.encode(pixels))
    flip("a.tsvq", -6)
    assert "was restored" in refused("decode", "a.tsvq")
    assert np.array_equal(np.load("a"), pixels)
    Path("b.tsvq").write_bytes(data)
    flip("b.tsvq", data_records(data)[1].end - 9)
    assert "frames 17-32 blank" in refused("decode", "b.tsvq", "--salvage")
    pixels[16:32] = 0
    assert np.array_equal(np.load("b.damaged"), pixels) and not Path("b").exists()


def test_a_patient_or_a_series_is_never_given_in_part_without_a_word(study):
    data, records, (first, second, third) = study
    Path("in.tsvq").write_bytes(data[: records[3].start + 20])
    [report] = run_json("decode", "in.tsvq", "--patient", "PHANTOM", "-o", "out", status=1)
    assert set(report["lost"]) == third and contents("out").keys() == first | second
    with pytest.raises(FormatError, match="may lack slices"), tsvq_codec.open("in.tsvq") as archive:
        archive.volume("1.2")
    Path("in.tsvq").write_bytes(data[: records[3].end])
    run("decode", "in.tsvq", "--patient", "PHANTOM", "-o", "all")


@pytest.mark.parametrize("start", [b"\x89TSV\1\1", b"\x89TSV\2\2", b"\x89TSV\2\0"])
def test_a_header_that_has_become_another_valid_one_costs_nothing(study, start):
    data, _, groups = study
    assert salvage(start + data[6:]) == (set.union(*groups), set())


def test_force_restores_what_is_left_of_a_damaged_archive(study):
    _, records, (_, second, _) = study
    flip("in.tsvq", records[2].body_start - 30)
    assert set(run_json("decode", "in.tsvq", "-f", status=1)[0]["lost"]) == second


def test_false_markers_do_not_make_the_search_quadratic():
    false_record = MARKER + bytes([0, 1, 0x80, 0x80, 0x04, 0])  # it claims a table of 64 kB
    Path("a.tsvq").write_bytes(FileHeader(FOLDER).data + false_record * 20_000)
    file = CountingFile("a.tsvq")
    assert Archive(file).faults and sum(file.reads) < 20 * Path("a.tsvq").stat().st_size


@pytest.mark.parametrize("forgery", ["hash", "mode", "entry"])
def test_an_index_that_disagrees_with_the_records_is_found_out(forgery, monkeypatch):
    write_series("in", 2, side=64)
    write_index = builder.write_index

    def forged(writer, entries, shared):
        *others, last = entries
        wrong = {"hash": {"sha256": last.sha256[:8] + bytes(24)}, "mode": {"mode": "lossless"}}
        write_index(
            writer, others + [last._replace(**w) for w in [wrong.get(forgery)] if w], shared
        )

    with monkeypatch.context() as patch, Path("a.tsvq").open("wb") as file:
        patch.setattr(builder, "write_index", forged)
        listing = walk(Path("in"))
        files = list(map(identify, listing.files))
        pack(file, files, listing.folders, EncodeOptions(max_error=2), threads=1)
    assert "damaged" in run("verify", "a.tsvq", status=1).stderr
    if forgery == "entry":
        assert "damaged" in refused("remove", "a.tsvq", "--patient", "PHANTOM", "-f")
