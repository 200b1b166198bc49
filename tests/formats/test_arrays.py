"""NIfTI and .npy files, judged by nibabel and NumPy."""

import gzip
import io
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.dicom_files import ct_pixels
from tests.pictures import mutations
from tsvq_codec.errors import InputError
from tsvq_codec.formats import array_format, gzipped
from tsvq_codec.formats.identify import (
    array_in,
    envelope,
    frame_count,
    identify,
    read_frames,
    shape_frames,
    with_blank_frames,
)
from tsvq_codec.formats.npy import describe_array
from tsvq_codec.formats.reading import open_image, read_display
from tsvq_codec.formats.samples import WIDE_TYPES, SampleLayout, join_samples, split_samples
from tsvq_codec.storage.source import Source

pytestmark = pytest.mark.usefixtures("here")
VOLUME = ct_pixels(6, 40)[:, :, :36]
COLOUR = np.moveaxis(VOLUME[:3] // 6, 0, -1).astype("u1", order="C")
ATLAS = np.kron(np.random.default_rng(0).integers(0, 90, (4, 10, 10)), np.ones((1, 4, 4), int))


def npy(pixels):
    file = io.BytesIO()
    np.save(file, pixels)
    return file.getvalue()


def nifti(pixels, kind=nibabel.Nifti1Image, intent=0, note=b""):
    """`pixels` has its slowest axis first, so the file's axes are in the opposite order."""
    header = kind.header_class(endianness=">" if pixels.dtype.str[0] == ">" else "<")
    image = kind(pixels.T, np.eye(4), header, dtype=pixels.dtype)
    image.header.set_intent(intent)
    if note:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", note))
    return image.to_bytes()


def values_in(data):
    data = gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    if data.startswith(b"\x93NUMPY"):
        return np.load(io.BytesIO(data))
    kind = nibabel.Nifti2Image if data[4:7] == b"n+2" else nibabel.Nifti1Image
    return kind.from_bytes(data).dataobj.get_unscaled()


def with_value(value):
    pixels = VOLUME.astype("f4")
    pixels[-1, -1, -1] = value
    return pixels


CODED = {
    "NIfTI-1": lambda: nifti(VOLUME),
    "NIfTI-2, big-endian": lambda: nifti(VOLUME.astype(">u2"), nibabel.Nifti2Image),
    "NIfTI, 4-D, with an extension": lambda: nifti(VOLUME.reshape(2, 3, 40, 36), note=b"a note"),
    "NIfTI of floats": lambda: nifti(VOLUME.astype(">f4") - 1000),
    "NIfTI in colour": lambda: nifti(COLOUR.view([(c, "u1") for c in "RGB"])[None, ..., 0]),
    "NIfTI, gzipped": lambda: gzip.compress(nifti(VOLUME.astype("i4") + 10**6) + b"tail", mtime=0),
    "npy": lambda: npy(VOLUME),
    "npy of one axis": lambda: npy(VOLUME.ravel()),
    "npy of five axes": lambda: npy(VOLUME.reshape(2, 1, 3, 40, 36).astype(">i2")),
    "npy in Fortran order": lambda: npy(np.asfortranarray(VOLUME.T)),
    "npy in colour": lambda: npy(COLOUR),
    "npy of tiny frames": lambda: npy(VOLUME.reshape(-1, 5, 6)),
    "npy of far integers": lambda: npy(VOLUME.astype("i8") - 2**62),
    "npy of doubles": lambda: npy(VOLUME * 50.0),
    "npy of halves": lambda: npy(VOLUME.astype("f2")),
}
EXACT = {
    "a mask": lambda: npy(VOLUME > 1000),
    "a label map, never": lambda: nifti(VOLUME, intent="label"),
    "a parametric map": lambda: nifti(VOLUME, intent="z score"),
    "by its values": lambda: gzip.compress(nifti(ATLAS.astype("f4")), mtime=0),
    "a mask or a label map": lambda: npy((VOLUME % 5).astype("u1")),
    "floats too large": lambda: npy(VOLUME.astype("f4") * 4 + 2**25),
}
NOT_WHOLE = {
    "fractions": lambda: gzip.compress(nifti(with_value(0.5)), mtime=0),
    "minus zero": lambda: npy(with_value(-0.0)),
    "NaN": lambda: npy(with_value(np.nan)),
    "infinity": lambda: npy(with_value(np.inf)),
    "a wide span": lambda: npy(with_value(VOLUME.min() + 65536.0)),
    "huge": lambda: npy(VOLUME.astype("u8") + 2**63),
}
STORED = {
    "complex": (lambda: nifti(VOLUME.astype("c8")), "complex64"),
    "text": (lambda: npy(np.array(["a", "bc"])), "str64"),
    "empty": (lambda: npy(VOLUME[:0]), "empty"),
}


def taken_apart(image):
    head, tail = envelope(image)
    samples = b"".join(read_frames(image, 0, image.shape[0]))
    values, spare, layout = split_samples(samples, image.shape[1:], image.dtype, image.layout, None)
    assert spare is None and values.shape == image.shape
    return head, values, layout, tail


def assert_same(found, expected):
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
    assert found.tobytes() == expected.tobytes()


@pytest.mark.parametrize("kind", [*CODED, *EXACT, *NOT_WHOLE])
def test_a_file_is_a_head_values_and_a_tail(kind):
    data = (CODED | EXACT | NOT_WHOLE)[kind]()
    image = identify(Source.of_bytes(data)).image
    head, values, layout, tail = taken_apart(image)
    content = gzip.decompress(data) if layout.gzip else data
    assert head + join_samples(values, None, layout) + tail == content
    assert bool(image.never_lossy) == (kind not in CODED) and not image.recoded
    assert frame_count(head) == len(values)
    assert_same(array_in(data), values_in(data))
    assert_same(shape_frames(head, values, layout), values_in(data))
    assert shape_frames(head, values[..., 1:], layout) is None


@pytest.mark.parametrize("kind", STORED)
def test_other_values_are_no_image_but_can_be_read(kind):
    make, reason = STORED[kind]
    found = identify(Source.of_bytes(make()))
    assert found.image is None and reason in found.reason and not found.cut_short
    assert_same(array_in(make()), values_in(make()))


class Trap:
    def __reduce__(self):
        return Path("unpickled").touch, ()


def test_nothing_is_unpickled():
    data = npy(np.array([Trap()]))
    assert "pickled" in identify(Source.of_bytes(data)).reason
    with pytest.raises(InputError, match="pickled"):
        array_in(data)
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("kind", ["NIfTI-1", "NIfTI, gzipped", "npy of doubles"])
def test_damage_gives_a_reason(kind):
    data = CODED[kind]()
    for size in (len(data) // 2, len(data) - 1):
        found = identify(Source.of_bytes(data[:size]))
        assert found.cut_short and "cut short" in found.reason
    for damaged in mutations(data, np.random.default_rng(0), 150):
        found = identify(Source.of_bytes(damaged))
        if found.image:
            head, values, layout, tail = taken_apart(found.image)
            content = gzip.decompress(damaged) if layout.gzip else damaged
            assert head + join_samples(values, None, layout) + tail == content
        else:
            assert found.reason


def test_inflation_is_bounded(monkeypatch):
    monkeypatch.setattr(array_format, "MAX_HEADER_BYTES", 1 << 20)
    data = gzip.compress(nifti(VOLUME) + bytes(1 << 23))[:-8]  # its end is never reached
    assert "besides its pixels" in identify(Source.of_bytes(data)).reason
    claim = bytearray(nifti(VOLUME))
    claim[42:48] = b"\xff\x7f" * 3
    assert "would inflate" in identify(Source.of_bytes(gzip.compress(claim))).reason


def test_any_part_of_a_gzip_file_of_several_members_can_be_read(monkeypatch):
    monkeypatch.setattr(gzipped, "_OUTPUT_BYTES", 500)
    monkeypatch.setattr(gzipped, "_INPUT_BYTES", 300)
    rng, data = np.random.default_rng(0), VOLUME.tobytes() + bytes(5000)
    members = (data[:7000], b"", data[7000:])
    content = gzipped.GzipContent(Source.of_bytes(b"".join(map(gzip.compress, members))))
    for start, count in rng.integers(len(data) + 100, size=(60, 2)).tolist():
        assert content.read(start, count) == data[start : start + count]
    assert content.measure(len(data)) == len(data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("wide", WIDE_TYPES)
@pytest.mark.parametrize("offset", [-(2**63), 2**63 - 1])
def test_any_offset_can_be_joined(wide, offset):
    values = np.array([0, 65535], "u2").reshape(1, 1, 1, 2)
    joined = join_samples(values, None, SampleLayout(wide=wide, offset=offset))
    assert len(joined) == 2 * np.dtype(wide).itemsize


@pytest.mark.parametrize(
    ("axis", "shape"),
    [
        (None, (240, 1, 36, 3)),
        (-1, (6, 3, 40, 36)),
        (1, (6, 3, 40, 36)),
        (2, (6, 1, 40, 108)),
        (0, (18, 1, 40, 36)),
    ],
)
def test_a_caller_names_the_channel_axis_and_the_padding(axis, shape, monkeypatch):
    monkeypatch.setattr(array_format, "_FEWEST_FRAME_SAMPLES", 1)
    pixels = np.stack([VOLUME.astype("i4") + 10**6] * 3, -1 if axis is None else axis)
    low = int(pixels.min())
    image = describe_array(pixels, channel_axis=axis, padding=(0, low + 2)).image
    assert (image.shape, image.padding) == (shape, (0, 2))
    head, values, layout, _ = taken_apart(image)
    assert_same(shape_frames(head, values, layout), pixels)


def test_lost_frames_are_blank():
    image = identify(Source.of_bytes(nifti(VOLUME))).image
    frames = {number: VOLUME[number].tobytes() for number in (0, 1, 2, 5)}
    parts, blank = with_blank_frames(envelope(image)[0], frames, None, image.layout)
    salvaged = values_in(b"".join(parts)).T
    assert blank == [3, 4] and not salvaged[3:5].any()
    assert np.array_equal(salvaged[[0, 1, 2, 5]], VOLUME[[0, 1, 2, 5]])


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_the_scaling_is_that_of_the_header(kind):
    image = kind(VOLUME.T, np.eye(4))
    image.header.set_slope_inter(2, -1024)
    image.to_filename("a.nii.gz")
    assert read_display(open_image("a.nii.gz")).rescale == (2, -1024)
