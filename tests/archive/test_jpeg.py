"""Lossy JPEG frames in DICOM, TIFF and .jpg files, which are coded as codestreams."""

import io
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
import tifffile
from pydicom.encaps import generate_frames
from pydicom.uid import JPEGBaseline8Bit

import tsvq_codec
from tests.archive.records import data_records, flip
from tests.archive.test_open import count_calls
from tests.command import contents, run
from tests.compressed_files import wrapped
from tests.dicom_files import dataset
from tests.pictures import scan
from tsvq_codec.archive.write import jpeg
from tsvq_codec.codestreams.lossy_jpeg import decoder
from tsvq_codec.messages import NoticeKind

pytestmark = pytest.mark.usefixtures("here")


def pictures(count, side=64):
    return (scan((count, 1, side, side), noise=40)[:, 0] // 6).astype("u1")


def codestreams(count, side=64):
    return [bytes(imagecodecs.jpeg8_encode(each, level=90)) for each in pictures(count, side)]


def write_loop(path, streams, side=64, fragments=1, **attributes):
    data = dataset(pictures(len(streams), side).squeeze(), **attributes)
    Path(path).parent.mkdir(exist_ok=True)
    Path(path).write_bytes(wrapped(data, JPEGBaseline8Bit, streams, fragments_per_frame=fragments))
    return Path(path)


def write_slide(path, side=192, tile=32, label_bytes=2000):
    """Two levels of JPEG tiles, with a picture that is not JPEG between them."""
    colours = pictures(3, side).transpose(1, 2, 0)
    label = np.random.default_rng(0).integers(0, 4, (label_bytes // 100, 100), np.uint8)
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(colours, tile=(tile, tile), compression="jpeg", photometric="rgb")
        tiff.write(label)
        tiff.write(colours[::2, ::2], tile=(tile, tile), compression="jpeg", photometric="rgb")
    return Path(path)


@pytest.mark.parametrize("options", [{}, {"group": 3}, {"ratio": 20}, {"transcode": True}], ids=str)
@pytest.mark.parametrize("fragments", [1, 3])
def test_a_loop_shrinks_and_reads_as_before(options, fragments):
    file = write_loop("loop", codestreams(8), fragments=fragments)
    original = pydicom.dcmread(file)
    report = tsvq_codec.encode_file(file, **options)
    assert report.mode == "lossless" and report.bytes_out < 0.9 * report.bytes_in
    with tsvq_codec.open("loop.tsvq") as archive:
        assert archive.read("loop") == file.read_bytes()
        assert np.abs(archive.pixels("loop") - original.pixel_array.astype(int)).max() <= 1
        assert np.array_equal(archive.frame("loop", 5), archive.pixels("loop")[5])
        streams = generate_frames(original.PixelData, number_of_frames=8)
        assert [archive.frame_bytes("loop", n) for n in range(8)] == list(streams)
        assert archive.header("loop").NumberOfFrames == 8


def test_a_frame_that_cannot_be_rebuilt_is_stored_among_the_others():
    streams = codestreams(8)
    streams[3] = streams[3][:200]
    report = tsvq_codec.encode_file(write_loop("loop", streams))
    [notice] = report.notices
    assert report.mode == "lossless" and notice.startswith("1 of its frames stored byte for byte")
    assert tsvq_codec.open("loop.tsvq").read("loop") == Path("loop").read_bytes()


def test_a_file_with_no_frame_that_can_be_rebuilt_is_stored():
    [stream] = codestreams(1)
    report = tsvq_codec.encode_file(write_loop("still", [stream[:-400]]))
    assert report.mode == "stored" and report.notices[0].kind == NoticeKind.STORED


def test_stills_share_a_group_and_one_of_them_can_be_erased():
    for number, stream in enumerate(codestreams(4, 128)):
        write_loop(f"in/{number}", [stream], 128, SeriesInstanceUID="1.2", InstanceNumber=number)
        Path(f"in/{number}.jpg").write_bytes(stream)
    assert tsvq_codec.encode_file("in").files == {"lossless": 8}
    assert len(data_records(before := Path("in.tsvq").read_bytes())) == 2
    tsvq_codec.remove_files("in.tsvq", only=["1", "1.jpg"])
    tsvq_codec.decode_file("in.tsvq", "out")
    assert contents("out") == {k: v for k, v in contents("in").items() if k[0] != "1"}
    assert Path("in.tsvq").stat().st_size < 0.87 * len(before)


@pytest.mark.parametrize("most_end_bytes", [0, 1 << 18])
def test_one_tile_of_a_slide_takes_one_group(most_end_bytes, monkeypatch):
    monkeypatch.setattr(jpeg, "_MOST_END_BYTES", most_end_bytes)
    file = write_slide("slide.tif", label_bytes=300_000)
    assert tsvq_codec.encode_file(file, group=12).mode == "lossless"
    decoded = count_calls(monkeypatch, decoder, "decode_frames")
    with tsvq_codec.open("slide.tif.tsvq") as archive, tifffile.TiffFile(file) as original:
        stream, page = archive.stream("slide.tif"), original.pages[0]
        stream.seek(start := page.dataoffsets[30])
        assert stream.read(99) == file.read_bytes()[start : start + 99] and len(decoded) == 1
        assert np.array_equal(tifffile.imread(archive.stream("slide.tif")), page.asarray())
        assert archive.read("slide.tif") == file.read_bytes()


@pytest.mark.parametrize("position", ["start", "end"])
def test_damage_costs_a_slide_one_group(position):
    file = write_slide("slide.tif", side=256, tile=64)
    tsvq_codec.encode_file(file, "a.tsvq", group=4)
    record = data_records(Path("a.tsvq").read_bytes())[1]
    flip("a.tsvq", record.start + 15 if position == "start" else record.end - 20)
    assert "frames 5-8 blank" in run("decode", "a.tsvq", "--salvage", status=1).stderr
    with tifffile.TiffFile(file) as tiff:
        start, end = tiff.pages[0].dataoffsets[4:9:4]
    data = file.read_bytes()
    assert Path("a.damaged").read_bytes() == data[:start] + bytes(end - start) + data[end:]


def test_damage_costs_a_loop_one_group():
    file = write_loop("loop", codestreams(9), fragments=2)
    tsvq_codec.encode_file(file, "a.tsvq", group=3)
    flip("a.tsvq", data_records(Path("a.tsvq").read_bytes())[1].end - 20)
    assert "frames 4-6 blank" in run("decode", "a.tsvq", "--salvage", status=1).stderr
    expected = pydicom.dcmread(file).pixel_array
    expected[3:6] = 128
    salvaged = pydicom.dcmread(io.BytesIO(Path("a.damaged").read_bytes()))
    assert np.array_equal(salvaged.pixel_array, expected)


def test_a_bulky_header_does_not_keep_a_frame_from_being_coded():
    notes = pictures(8, 128).tobytes()
    report = tsvq_codec.encode_file(write_loop("a", codestreams(1, 128), 128, ICCProfile=notes))
    assert report.mode == "lossless"


@pytest.mark.parametrize("group", [4, 8])
def test_more_loss_never_takes_more_bytes_than_none(group):
    file = write_loop("loop", codestreams(8, 96), 96)
    exact = tsvq_codec.encode_file(file, "exact.tsvq", group=group)
    modes = set()
    for ratio in (1.5, 2, 2.5, 3, 3.5, 4, 12):
        report = tsvq_codec.encode_file(file, f"{ratio}", group=group, ratio=ratio, recompress=True)
        assert report.bytes_out <= exact.bytes_out
        modes.add(report.mode)
    assert modes == {"lossless", "lossy"}
