"""What `formats.identify` tells of DICOM and PNG files, and the arrays that it makes of them."""

import io
from contextlib import suppress

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid

from tests.command import SHARED, needs_shared
from tests.dicom_files import ct_pixels, dataset, save, write_dicom, write_png, write_structure_set
from tests.formats.test_odd_files import ODD
from tests.pictures import mutations
from tests.restored import quiet_pydicom
from tsvq_codec.errors import InputError
from tsvq_codec.formats.dicom.header import parse_start, read_header
from tsvq_codec.formats.identifiers import Identifiers
from tsvq_codec.formats.identify import (
    Approximation,
    array_in,
    envelope,
    frame_count,
    identifiers_in,
    identify,
    label_lossy,
    predecessors_in,
    read_frames,
    shape_frames,
    with_blank_frames,
)
from tsvq_codec.formats.samples import split_samples
from tsvq_codec.storage.source import Source

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]


def found_in(data, **keywords):
    return identify(Source.of_bytes(data), **keywords)


def test_identifiers_are_those_of_the_header():
    place = {"ImagePositionPatient": [1, 2, -7.5], "InstanceNumber": 12}
    person = {"IssuerOfPatientID": "H", "PatientBirthDate": "19500131", "PatientName": "Doe^Jo"}
    study = {"StudyDate": "20240229", "AccessionNumber": "A7"}
    path = write_dicom("a", PatientID="P 1", **person, **study, **place)
    data = pydicom.dcmread(path)
    uids = (data.StudyInstanceUID, data.SeriesInstanceUID, data.SOPInstanceUID)
    expected = Identifiers("P 1", "20240229", "A7", "CT", *uids, -7500, 12, *person.values())
    found = identify(Source.of(path))
    assert (
        found.identifiers
        == identifiers_in(path.read_bytes()[: read_header(found.source).end])
        == expected
    )
    other = identify(Source.of(write_structure_set("b", path)))
    assert other.image is None and other.identifiers.modality == "RTSTRUCT"
    assert identifiers_in(write_png("c").read_bytes()) == identifiers_in(b"") == Identifiers()


@pytest.mark.parametrize(
    ("character_set", "text"),
    [
        ("ISO_IR 100", "Åström"),
        ("ISO_IR 144", "Люкс"),
        ("ISO_IR 192", "山田é"),
        (["", "ISO 2022 IR 87"], "山田"),
    ],
)
def test_text_is_decoded_by_its_character_set(character_set, text):
    name = f"Doe^{text}={text}^{text}"
    path = write_dicom("a", SpecificCharacterSet=character_set, PatientID=text, PatientName=name)
    found = identify(Source.of(path)).identifiers
    assert (found.patient, found.name) == (text, name)


def test_identifiers_are_bounded():
    odd = {"PatientID": "a\0" * 400, "ImagePositionPatient": [0, 0, 1e20]}
    found = identify(Source.of(write_dicom("a", **odd))).identifiers
    assert (found.patient, found.position_um) == ("a" * 256, 2**40)


def deflated():
    data = dataset()
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    return save(data, "a")


@pytest.mark.parametrize(
    "write",
    [
        lambda: write_dicom("a"),
        lambda: write_dicom("a", ct_pixels().astype("u4")),
        lambda: write_dicom("a", ct_pixels(3), uid.RLELossless),
        deflated,
        lambda: write_structure_set("a", write_dicom("b")),
        lambda: write_png("a"),
    ],
    ids=["plain", "32-bit", "RLE", "deflated", "no image", "PNG"],
)
def test_a_file_that_ends_early_is_cut_short(write):
    data = write().read_bytes()
    assert not found_in(data).cut_short
    for size in (203, len(data) * 3 // 4 + 1, len(data) - 9, len(data) - 3):
        assert found_in(data[:size]).cut_short, size
    assert found_in(data[:-3]).identifiers == found_in(data).identifiers


@pytest.mark.parametrize("kind", ["enhanced", "implicit", "foreign text"])
def test_a_damaged_header_gives_an_answer_or_a_reason(kind):
    data = save(ODD[kind](), "a").read_bytes()
    size = parse_start(data).end
    for start in mutations(data[132:size], np.random.default_rng(0), 400):
        damaged = data[:132] + start + data[size:]
        found = found_in(damaged, with_references=True)
        assert found.image or found.reason
        if found.image and not found.image.recoded:
            result = Approximation(5.0, 1, 0, 9, b"")
            head, _ = label_lossy(found.image, *envelope(found.image), result, keep_uid=False)
            assert b"TSVQ" in head
            predecessors_in(head)


def test_sequences_nested_without_end_are_refused():
    start = write_dicom("a").read_bytes()
    sequence = b"\x09\0\x10\x10SQ\0\0" + b"\xff" * 4 + b"\xfe\xff\0\xe0" + b"\xff" * 4
    data = start[: parse_start(start).end] + sequence * 100_000
    assert "nested too deeply" in found_in(data).reason


def assert_arrays_are(path, expected):
    assert np.array_equal(array_in(path.read_bytes()), expected), path.name
    image = identify(Source.of(path)).image
    if image and not (image.recoded or image.layout.alpha):
        samples = b"".join(read_frames(image, 0, image.shape[0]))
        values, _, layout = split_samples(samples, image.shape[1:], image.dtype, image.layout, None)
        head, _ = envelope(image)
        assert np.array_equal(shape_frames(head, values, layout), expected), path.name
        assert shape_frames(head, values[1:], layout) is None and frame_count(head) == len(values)


@pytest.mark.parametrize("kind", sorted(ODD.keys() - {"padding beyond BitsStored"}))
def test_arrays_are_those_of_pydicom(kind):
    path = save(ODD[kind](), "a")
    assert_arrays_are(path, pydicom.dcmread(path).pixel_array)


@pytest.mark.parametrize(("channels", "dtype"), [(1, "u2"), (3, "u1"), (4, "u1")])
def test_arrays_are_those_of_pillow(channels, dtype):
    path = write_png("a", channels, dtype)
    assert_arrays_are(path, np.array(Image.open(path)))


@needs_shared
def test_arrays_of_real_files_are_those_of_pydicom():
    compared = 0
    for path in SHARED.glob("formats/dicom/*"):
        expected = None
        with suppress(Exception):
            data = pydicom.dcmread(path, force=True)
            if not data.file_meta.TransferSyntaxUID.is_compressed:
                expected = data.pixel_array
        if expected is not None:
            assert_arrays_are(path, expected)
            compared += 1
    assert compared > 30


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_ycbcr_comes_as_rgb(syntax):
    pixels = np.moveaxis(ct_pixels(3) // 6, 0, -1).astype("u1", order="C")
    path = write_dicom("a", pixels, syntax, colour=True, PhotometricInterpretation="YBR_FULL")
    assert_arrays_are(path, pydicom.dcmread(path).pixel_array)
    assert not np.array_equal(array_in(path.read_bytes()), pixels)


def test_a_file_without_pixels_has_no_array():
    for data in (b"text", write_structure_set("a", write_dicom("b")).read_bytes()):
        with pytest.raises(InputError, match="no pixels"):
            array_in(data)


@pytest.mark.parametrize("tail_is_lost", [False, True])
@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_salvaged_file_is_valid_and_its_lost_frames_blank(syntax, tail_is_lost):
    pixels = (ct_pixels(5, 31) // 6).astype("u1")
    path = write_dicom("a", pixels, syntax, DataSetTrailingPadding=b"\0\0")
    data, image = path.read_bytes(), identify(Source.of(path)).image
    if syntax:
        table = data.index(b"\xfe\xff\0\xe0", parse_start(data).end)
        head = data[: table + 8 + int.from_bytes(data[table + 4 : table + 8], "little")]
        tail = data[data.rindex(b"\xfe\xff\xdd\xe0") :]
    else:
        head, tail = envelope(image)
    frames = {number: pixels[number].tobytes() for number in (0, 3, 4)}
    parts, blank = with_blank_frames(head, frames, None if tail_is_lost else tail, image.layout)
    salvaged = pydicom.dcmread(io.BytesIO(b"".join(parts)))
    pixels[1:3] = 0
    assert blank == [1, 2] and np.array_equal(salvaged.pixel_array, pixels)
    assert len(salvaged.PixelData) == pixels.size + 1 and frame_count(head) == 5
    assert ("DataSetTrailingPadding" in salvaged) != tail_is_lost
