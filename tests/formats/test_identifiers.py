"""Every file that pydicom can read has its patient, and a version's fidelity is never overrated."""

import gzip
import io
import json
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.command import run
from tests.compressed_files import by_imagecodecs, file_bytes, image_of, picture, wrapped
from tests.dicom_files import dataset, item
from tests.pictures import mutations
from tests.restored import quiet_pydicom
from tsvq_codec.formats.dicom import header
from tsvq_codec.formats.dicom.rebuilding import frame_bounds
from tsvq_codec.formats.identify import fidelity_of, frame_in, identify, read_identifiers
from tsvq_codec.formats.image import Fidelity
from tsvq_codec.storage.source import Source

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]
PERSON = {"PatientID": "P7", "PatientName": "Doe^Jo", "PatientBirthDate": "19500131"}


def with_element_twice(data, keyword, first_value=None):
    file, element = file_bytes(data), data[keyword]
    at, _, end = header.parse_start(file).elements[element.tag]
    copy = file[at:end].replace(str(element.value).encode(), first_value or b"", bool(first_value))
    return file[:at] + copy + file[at:]


def bulky(syntax, nested):
    """A file with more than the limit before its patient, some of which names another patient."""
    data = dataset(**PERSON)
    data.file_meta.TransferSyntaxUID = syntax
    inner = item(PatientID="OTHER", EncapsulatedDocument=bytes(200_000))
    inner.is_undefined_length_sequence_item = nested
    data.ReferencedPatientSequence = [inner]
    data["ReferencedPatientSequence"].is_undefined_length = nested
    return file_bytes(data)


FILES = {
    "repeated element": lambda: with_element_twice(dataset(**PERSON), "Modality"),
    "repeated patient": lambda: with_element_twice(dataset(**PERSON), "PatientID", b"P8"),
    "gzipped": lambda: gzip.compress(file_bytes(dataset(**PERSON))),
    "long": lambda: bulky(uid.ExplicitVRLittleEndian, False),
    "long, nested": lambda: bulky(uid.ImplicitVRLittleEndian, True),
    "long, deflated": lambda: bulky(uid.DeflatedExplicitVRLittleEndian, True),
    "long, gzipped": lambda: gzip.compress(bulky(uid.ExplicitVRLittleEndian, True)),
}


@pytest.mark.parametrize("kind", FILES)
def test_an_odd_file_has_the_identifiers_that_pydicom_reads(kind, monkeypatch):
    monkeypatch.setattr(header, "MAX_HEADER_BYTES", 100_000)
    file = FILES[kind]()
    data = pydicom.dcmread(io.BytesIO(gzip.decompress(file) if "gzipped" in kind else file))
    found = identify(Source.of_bytes(file)).identifiers
    assert (found.patient, found.name, found.birth_date) == tuple(PERSON.values())
    assert (found.study, found.instance) == (data.StudyInstanceUID, data.SOPInstanceUID)
    assert found.number == data.InstanceNumber
    for size in (7, 1000, len(file)):
        assert read_identifiers(file[at : at + size] for at in range(0, len(file), size)) == found
    Path("in").mkdir()
    Path("in/a").write_bytes(file)
    run("encode", "in")
    assert "P7" in json.dumps(run("list", "in.tsvq", "--json").stdout)
    run("decode", "in.tsvq", "--patient", "P7", "-o", "back")
    assert Path("back/a").read_bytes() == file


@pytest.mark.parametrize("kind", ["gzipped", "long, nested", "long, deflated"])
def test_damage_never_makes_the_search_for_identifiers_fail(kind):
    file = FILES[kind]()
    for start in mutations(file[:1500], np.random.default_rng(0), 200):
        assert len(read_identifiers([start, file[1500:]]).patient) <= 256


def test_old_forms_of_dates_are_read():
    file = file_bytes(dataset(StudyDate="1997.04.24"))
    assert read_identifiers([file]).date == "19970424"


@pytest.mark.parametrize("keyword", ["Modality", "SOPInstanceUID"])
def test_a_file_with_a_repeated_element_is_coded_and_labelled(keyword):
    data = dataset()
    Path("a").write_bytes(with_element_twice(data, keyword))
    run("encode", "a", "--max-error", 8)
    run("decode", "a.tsvq", "-o", "back")
    restored = pydicom.dcmread("back")
    assert 0 < np.abs(restored.pixel_array - data.pixel_array).max() <= 8
    assert restored.LossyImageCompression == "01"
    # The old UID is left only where the new file names its original.
    assert Path("back").read_bytes().count(data.SOPInstanceUID.encode()) == 1


def test_a_file_whose_copies_of_an_element_differ_stays_exact():
    Path("a").write_bytes(with_element_twice(dataset(), "Modality", b"MG"))
    assert "two values" in run("encode", "a", "--max-error", 8).stderr
    run("decode", "a.tsvq", "-o", "back")
    assert Path("back").read_bytes() == Path("a").read_bytes()


@pytest.mark.parametrize(
    ("syntax", "options", "expected"),
    [
        (uid.JPEGLSLossless, {}, Fidelity.FULL),
        (uid.JPEGLSNearLossless, {}, Fidelity.FULL),
        (uid.JPEGLSNearLossless, {"level": 2}, Fidelity.LOSSY),
        (uid.JPEGLSLossless, {"level": 2}, Fidelity.LOSSY),
        (uid.JPEG2000Lossless, {}, Fidelity.FULL),
        (uid.JPEG2000Lossless, {"reversible": False}, Fidelity.LOSSY),
        (uid.JPEG2000, {"reversible": False}, Fidelity.LOSSY),
        (uid.JPEG2000, {"reversible": True, "level": 50}, Fidelity.UNCERTAIN),
    ],
)
def test_the_codestream_outranks_a_stale_flag(syntax, options, expected):
    stale = {"LossyImageCompression": "00"}
    file = by_imagecodecs(syntax, picture("12-bit"), attributes=stale, **options)
    assert fidelity_of(Source.of_bytes(file)) == expected


def test_an_unknown_syntax_is_distrusted():
    pixels = picture("8-bit")
    data = dataset(pixels, LossyImageCompression="00")
    file = wrapped(data, uid.JPEGBaseline8Bit, [imagecodecs.jpeg8_encode(pixels)])
    assert fidelity_of(Source.of_bytes(file)) == Fidelity.LOSSY
    unknown = fidelity_of(Source.of_bytes(file.replace(b"1.2.4.50", b"1.2.4.99")))
    assert not unknown.stands_for(unknown) and not unknown.stands_for(Fidelity.FULL)
    assert Fidelity.FULL.stands_for(unknown) and not Fidelity.LOSSY.stands_for(unknown)


def test_one_compressed_frame_is_read_without_the_others():
    pixels = picture("12-bit", frames=3)
    file = by_imagecodecs(uid.JPEGLSLossless, pixels, fragments=2)
    bounds = frame_bounds(image_of(file))
    assert np.array_equal(frame_in(file[: bounds[0]], file[bounds[1] : bounds[2]]), pixels[1])
