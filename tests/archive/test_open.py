"""`tsvq_codec.open`."""

import gzip
import io
import multiprocessing
import pickle
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.uid import RLELossless

import tsvq_codec
from tests.archive.records import CountingFile, data_records, flip
from tests.command import contents
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_png, write_series
from tsvq_codec.archive import lazy_array
from tsvq_codec.archive.read import frames
from tsvq_codec.codestreams import recipe
from tsvq_codec.errors import FormatError, InputError

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def slices():
    """The files of a series in the order of their positions, in a folder with other kinds."""
    files = write_series("in/ct", 20, side=32, SeriesInstanceUID="1.2.3")
    write_dicom("in/loop", ct_pixels(18, 16), SeriesInstanceUID="1.2.4")
    colours = (ct_pixels(3, 32) // 6).astype("u1").transpose(1, 2, 0)
    write_dicom("in/colour", colours, colour=True, SeriesInstanceUID="1.2.5")
    write_dicom(
        "in/overlay", ct_pixels().astype("u2") | 0x4000, BitsStored=12, SeriesInstanceUID=""
    )
    compressed = dataset(ct_pixels(side=64), SeriesInstanceUID="1.2.6")
    compressed.compress(RLELossless, generate_instance_uid=False)
    save(compressed, "in/rle")
    write_png("in/alpha.png", 4, compress_level=0)
    np.save("in/floats.npy", ct_pixels(2) / 3)
    volume = nibabel.Nifti1Image(ct_pixels(20, 24).T, np.eye(4))
    Path("in/volume.nii.gz").write_bytes(gzip.compress(volume.to_bytes()))
    Path("in/notes").write_text("stored")
    tsvq_codec.encode_file("in")
    return [f"ct/{file.name}" for file in files]


def count_calls(monkeypatch, module, name):
    calls, function = [], getattr(module, name)
    monkeypatch.setattr(module, name, lambda *a, **k: calls.append(a) or function(*a, **k))
    return calls


def test_everything_is_read_as_it_is_restored_with_no_temporary_file(slices, monkeypatch):
    tsvq_codec.decode_file("in.tsvq", "out")
    monkeypatch.setattr(tempfile, "tempdir", "missing")
    with tsvq_codec.open("in.tsvq") as archive:
        files = {name: data for name, data in contents("out").items() if data is not None}
        assert archive.names == sorted(files)
        assert {name: archive.read(name) for name in files} == files
        for name in (slices[0], "loop", "colour", "overlay", "rle"):
            original = pydicom.dcmread(f"in/{name}")
            assert archive.dataset(name) == original
            assert archive.pixels(name).dtype == original.pixel_array.dtype
            assert np.array_equal(archive.pixels(name), original.pixel_array)
        assert np.array_equal(archive.pixels("alpha.png"), Image.open("in/alpha.png"))
        assert np.array_equal(archive.pixels("floats.npy"), np.load("in/floats.npy"))
        assert np.array_equal(archive.pixels("volume.nii.gz"), ct_pixels(20, 24).T)


def test_a_volume_is_in_order_of_position_and_rebuilds_nothing(slices, monkeypatch):
    rebuilt = count_calls(monkeypatch, recipe, "rebuild")
    with tsvq_codec.open("in.tsvq") as archive:
        assert archive.series["1.2.3"] == slices != sorted(slices)
        assert np.array_equal(archive.volume("1.2.3"), ct_pixels(20, 32))
        shapes = [archive.volume(f"1.2.{number}").shape for number in (4, 5, 6)]
        assert shapes == [(18, 16, 16), (1, 32, 32, 3), (1, 64, 64)] and not rebuilt
        archive.read("rle")
        assert rebuilt


def test_what_is_not_there_is_named(slices):
    with tsvq_codec.open("in.tsvq") as archive:
        for ask in (archive.read, archive.pixels, archive.volume):
            with pytest.raises(KeyError, match="the archive holds no"):
                ask("ct")
        for ask in (archive.dataset, archive.pixels):
            with pytest.raises(InputError):
                ask("notes")


def test_the_cache_is_used_bounded_and_cannot_be_changed(slices, monkeypatch):
    decoded = count_calls(monkeypatch, frames, "decode_group")
    with tsvq_codec.open("in.tsvq") as archive:
        archive.pixels(slices[0])[:] = 0
        assert np.array_equal(archive.volume("1.2.3"), ct_pixels(20, 32)) and len(decoded) == 2
    with tsvq_codec.open("in.tsvq", cache_bytes=60_000) as archive:
        for name in (slices[0], slices[1], slices[-1], slices[0]):
            archive.pixels(name)
        assert len(decoded) == 2 + 3


def _total(archive, name):
    return int(archive.pixels(name).sum())


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("opener", [str, io.FileIO, lambda n: io.BytesIO(Path(n).read_bytes())])
def test_an_archive_serves_threads_pickles_and_forks(slices, opener):
    expected = ct_pixels(20, 32).sum(axis=(1, 2)).tolist()
    with tsvq_codec.open(opener("in.tsvq"), cache_bytes=0) as archive:
        with ThreadPoolExecutor(4) as pool:
            assert list(pool.map(_total, [archive] * 20, slices)) == expected
        with pickle.loads(pickle.dumps(archive)) as copy:
            assert _total(copy, slices[3]) == expected[3]
        context = multiprocessing.get_context("fork")
        results = context.Queue()
        for index in range(3):
            context.Process(
                target=lambda n=index: results.put((n, _total(archive, slices[n])))
            ).start()
        assert sorted(results.get(timeout=60) for _ in range(3)) == list(enumerate(expected[:3]))


def test_one_file_of_many_takes_a_few_small_reads():
    write_series("in/ct", 64, side=48)
    random = np.random.default_rng(0)
    for number in range(3000):
        Path(f"in/{number:04}").write_bytes(random.bytes(1000))
    tsvq_codec.encode_file("in", effort="fast")
    file = CountingFile("in.tsvq")
    with tsvq_codec.open(file) as archive:
        assert archive.read("ct/IM00040") == Path("in/ct/IM00040").read_bytes()
    assert len(file.reads) <= 6 and sum(file.reads) < 0.04 * Path("in.tsvq").stat().st_size


@pytest.mark.parametrize("end", [-20, -400])
def test_a_damaged_index_or_group_leaves_the_rest_readable(slices, end):
    flip("in.tsvq", end)
    flip("in.tsvq", next(r for r in data_records(Path("in.tsvq").read_bytes())[1:]).end - 9)
    with tsvq_codec.open("in.tsvq") as archive:
        outcomes = set()
        for name in slices:
            try:
                outcomes.add(archive.read(name) == Path("in", name).read_bytes())
            except FormatError:
                outcomes.add("damaged")
        assert outcomes == {True, "damaged"} and set(slices) < set(archive.names)


def test_an_archive_of_one_file_is_named_after_it():
    tsvq_codec.encode_file(write_dicom("a.dcm", SeriesInstanceUID="1.2"))
    with tsvq_codec.open("a.dcm.tsvq") as archive:
        assert archive.names == ["a.dcm"] and archive.series == {"1.2": ["a.dcm"]}
        assert archive.read("a.dcm") == Path("a.dcm").read_bytes()
        assert np.array_equal(archive.array, ct_pixels())


KEYS = [
    np.s_[40:44],
    np.s_[-1],
    np.s_[::-7, 2],
    np.s_[5:5],
    np.s_[..., 1],
    np.s_[[47, 0, 0], 1:],
    np.s_[[[1], [30]], [0, 2]],
    np.s_[:, 2, ::2],
    np.s_[None, 3],
    np.arange(48) % 5 == 0,
]


@pytest.mark.parametrize("dtype", [">i2", "f4"])
def test_an_array_is_indexed_as_numpy_does_it(dtype):
    pixels = ct_pixels(48, 40).astype(dtype)
    array = tsvq_codec.open(io.BytesIO(tsvq_codec.encode(pixels))).array
    assert (array.shape, array.dtype, len(array)) == (pixels.shape, pixels.dtype, 48)
    for key in KEYS:
        assert array[key].dtype == pixels.dtype and np.array_equal(array[key], pixels[key]), key
    with pytest.raises(IndexError):
        array[48]


def test_an_array_with_its_channels_first():
    pixels = ct_pixels(60, 8).reshape(3, 20, 8, 8)
    array = tsvq_codec.open(io.BytesIO(tsvq_codec.encode(pixels, channel_axis=0))).array
    for key in (np.s_[1], np.s_[:, 17:], np.s_[[0, 2], [19, 3]], np.s_[1, 4, 2]):
        assert np.array_equal(array[key], pixels[key])


@pytest.mark.parametrize(("dtype", "module"), [("i2", lazy_array), ("i4", frames)])
def test_an_array_decodes_only_the_groups_that_it_needs(dtype, module, monkeypatch):
    pixels = ct_pixels(48, 40).astype(dtype)
    Path("a.tsvq").write_bytes(tsvq_codec.encode(pixels))
    flip("a.tsvq", data_records(Path("a.tsvq").read_bytes())[0].end - 9)
    decoded = count_calls(monkeypatch, module, "decode_group")
    array = tsvq_codec.open("a.tsvq").array
    assert np.array_equal(array[40:44], pixels[40:44]) and len(decoded) == 1
    with pytest.raises(FormatError):
        array[0]


def test_an_array_of_version_1():
    shutil.copy(Path(__file__).parents[1] / "golden/valid/streamed.tsvq", "a.tsvq")
    whole = tsvq_codec.decode(Path("a.tsvq").read_bytes())
    assert np.array_equal(tsvq_codec.open("a.tsvq").array[15:18], whole[15:18])
