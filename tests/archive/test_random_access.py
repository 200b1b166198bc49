"""Headers, frames, streams and volumes of an open archive, and what each of them costs."""

import gzip
import io
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from pydicom.encaps import generate_frames
from pydicom.uid import JPEG2000, RLELossless

import tsvq_codec
from tests.archive.records import CountingFile, put_together, take_apart
from tests.archive.test_open import count_calls
from tests.compressed_files import by_imagecodecs
from tests.dicom_files import ct_pixels, enhanced_dataset, item, save, write_dicom, write_series
from tests.golden.digests import FOLDER
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.read import frames
from tsvq_codec.archive.read.cache import GroupCache
from tsvq_codec.archive.read.files import heads
from tsvq_codec.archive.write import stored
from tsvq_codec.container.pieces import read_table, write_table
from tsvq_codec.errors import FormatError, InputError

pytestmark = pytest.mark.usefixtures("here")
LOOP = ct_pixels(40, 24)


def opened(source, **options):
    tsvq_codec.encode_file(source, "a.tsvq", **options)
    return tsvq_codec.open("a.tsvq")


@pytest.mark.parametrize("syntax", [None, RLELossless])
def test_a_header_decodes_nothing_and_a_frame_one_group(syntax, monkeypatch):
    original = pydicom.dcmread(write_dicom("in/loop", LOOP, syntax))
    with opened("in") as archive:
        decoded = count_calls(monkeypatch, frames, "decode_group")
        assert archive.header("loop") == pydicom.dcmread("in/loop", stop_before_pixels=True)
        assert not decoded
        archive.frame("loop", 39)[:] = 0
        assert np.array_equal(archive.frame("loop", 39), LOOP[39]) and len(decoded) == 1
        streams = list(generate_frames(original.PixelData)) if syntax else list(map(bytes, LOOP))
        assert [archive.frame_bytes("loop", n) for n in range(40)] == streams
        for number in (-1, 40):
            with pytest.raises(IndexError, match="the frames are 0 to 39"):
                archive.frame("loop", number)


def test_the_frames_of_a_stored_file(monkeypatch):
    monkeypatch.setattr(stored, "STORED_RECORD_BYTES", 1500)
    Path("lossy").write_bytes(by_imagecodecs(JPEG2000, LOOP[:6], reversible=False, level=50))
    original = pydicom.dcmread("lossy")
    with opened("lossy") as archive:
        assert archive.entry("a").mode == "stored" and archive.header("a").NumberOfFrames == 6
        assert np.array_equal(archive.frame("a", 4), original.pixel_array[4])
        assert archive.frame_bytes("a", 4) == list(generate_frames(original.PixelData))[4]


def test_frames_of_version_1():
    with tsvq_codec.open(FOLDER / "valid/frames-lossless.tsvq") as archive:
        [name] = archive.names
        whole = archive.pixels(name)
        assert np.array_equal([archive.frame(name, n) for n in range(len(whole))], whole)


@pytest.mark.parametrize("kind", ["plain", "lossy", "rebuilt", "gzipped", "stored", "old"])
def test_a_stream_reads_and_seeks_like_the_restored_file(kind, monkeypatch):
    monkeypatch.setattr(stored, "STORED_RECORD_BYTES", 5000)
    file = write_dicom("in/file", LOOP, RLELossless if kind == "rebuilt" else None)
    if kind == "gzipped":
        file.write_bytes(gzip.compress(nibabel.Nifti1Image(LOOP.T, np.eye(4)).to_bytes()))
    if kind == "stored":
        file.write_bytes(b"\xff" * 200 + LOOP.tobytes())
    tsvq_codec.encode_file("in", ratio=4 if kind == "lossy" else None)
    path = FOLDER / "valid/v2-long-file.tsvq" if kind == "old" else "in.tsvq"
    with tsvq_codec.open(path) as archive:
        [name] = archive.names
        expected, random = io.BytesIO(archive.read(name)), np.random.default_rng(0)
        stream, size = archive.stream(name), len(expected.getvalue())
        for start, count in random.integers(0, [size + 9, 9000], (30, 2)).tolist():
            assert stream.seek(start) == expected.seek(start)
            assert stream.read(count) == expected.read(count) and stream.tell() == expected.tell()
        assert stream.seek(-5, io.SEEK_END) == size - 5
        assert b"".join(archive.stream(name)) == expected.getvalue()


def test_a_seek_decodes_only_the_group_that_it_lands_in(monkeypatch):
    data = write_dicom("in", LOOP).read_bytes()
    with opened("in", group=4) as archive:
        decoded, stream = count_calls(monkeypatch, frames, "decode_group"), archive.stream("a")
        stream.seek(len(data) - 100)
        assert stream.read() == data[-100:] and len(decoded) == 1


def test_a_stream_takes_the_memory_of_a_few_groups():
    pixels = np.resize(ct_pixels(3, 128), (512, 128, 128))
    tsvq_codec.encode_file(write_dicom("in", pixels), effort="fast", group=4, verify=False)
    with tsvq_codec.open("in.tsvq", cache_bytes=1 << 19) as archive:
        stream = archive.stream("in")
        stream.read(1 << 18)
        tracemalloc.start()
        size = sum(map(len, iter(lambda: stream.read(1 << 16), b"")))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert size + (1 << 18) == Path("in").stat().st_size and peak < pixels.nbytes / 4


def test_a_stream_never_gives_all_of_a_file_that_fails_its_hash():
    size = write_dicom("in", LOOP).stat().st_size
    tsvq_codec.encode_file("in")
    header, records = take_apart(Path("in.tsvq").read_bytes())
    for record in records:
        pieces, _ = read_table(record["table"], header)
        wrong = [piece._replace(file_hash=bytes(len(piece.file_hash))) for piece in pieces]
        record["table"] = write_table(wrong, named=False)
    stream = tsvq_codec.open(io.BytesIO(put_together(header, records))).stream("")
    with pytest.raises(FormatError, match="hash"):
        stream.read(size)


def test_headers_are_read_without_the_pixels():
    files = write_series("in", 32, side=128)
    tsvq_codec.encode_file("in", effort="fast")
    file = CountingFile("in.tsvq")
    found = dict(heads(Archive(file)))
    assert found == {each.name: each.read_bytes()[: -2 * 128 * 128] for each in files}
    assert sum(file.reads) < 0.05 * Path("in.tsvq").stat().st_size


def test_threads_that_need_one_group_wait_for_one_decoding(monkeypatch):
    tsvq_codec.encode_file(write_dicom("in", LOOP[:8]))
    decode, calls, barrier = frames.decode_group, [], threading.Barrier(8)

    def slow(*arguments):
        calls.append(time.sleep(0.05))
        return decode(*arguments)

    def frame(number):
        barrier.wait()
        return archive.frame("in", number)

    monkeypatch.setattr(frames, "decode_group", slow)
    cache = GroupCache()
    with tsvq_codec.open("in.tsvq", cache=cache) as archive, ThreadPoolExecutor(8) as pool:
        assert np.array_equal(list(pool.map(frame, range(8))), LOOP[:8]) and len(calls) == 1
    assert not cache._items


def test_a_volume_takes_a_copy_once_and_keeps_time_points():
    files = write_series("in", 3, SeriesInstanceUID="1.2", InstanceNumber=7)
    for name, changes in {"same": {}, "new-uid": {"SOPInstanceUID": "1.9"}}.items():
        copy = pydicom.dcmread(files[1])
        copy.update({"ImageComments": name, **changes})
        save(copy, f"in/{name}")
    later = {"ImagePositionPatient": [0, 0, 4], "InstanceNumber": 8, "SeriesInstanceUID": "1.2"}
    write_dicom("in/later", ct_pixels(3)[2], **later)
    with opened("in") as archive:
        assert np.array_equal(archive.volume("1.2"), ct_pixels(3)[[0, 1, 2, 2]])


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        ({"ImageOrientationPatient": [1, 0, 0, 0, 0, -1]}, "odd lies in another plane"),
        ({"ImageOrientationPatient": None}, "odd lies in another plane"),
        ({"PixelSpacing": [9, 9]}, "odd has another pixel spacing"),
    ],
)
def test_a_scout_among_slices_is_no_volume(attributes, cause):
    write_series("in", 3, SeriesInstanceUID="1.2")
    write_dicom("in/odd", SeriesInstanceUID="1.2", **attributes)
    with opened("in") as archive, pytest.raises(InputError, match=cause):
        archive.volume("1.2")


def test_a_localizer_in_one_file_is_no_volume():
    data = enhanced_dataset(LOOP[:2], [0, 0], SeriesInstanceUID="1.2", ImageOrientationPatient=None)
    planes = [1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1]
    for group, plane in zip(data.PerFrameFunctionalGroupsSequence, planes, strict=True):
        group.PlaneOrientationSequence = [item(ImageOrientationPatient=plane)]
    with opened(save(data, "in")) as archive, pytest.raises(InputError, match="its other frames"):
        archive.volume("1.2")


def test_a_file_object_with_a_read_at_of_its_own():
    class ArrowFile(io.BytesIO):
        def read_at(self, nbytes, offset):
            return self.getvalue()[offset : offset + nbytes]

    assert np.array_equal(tsvq_codec.open(ArrowFile(tsvq_codec.encode(LOOP))).array, LOOP)
