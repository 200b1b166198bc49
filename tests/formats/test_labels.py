"""What the header of an approximated DICOM file says of it."""

import io

import pydicom
import pytest
from pydicom import uid

from tests.command import ROOT, run
from tests.dicom_files import ct_pixels, enhanced_dataset, item, save, write_dicom
from tests.restored import judge, predecessors, quiet_pydicom, round_trip, values_of
from tsvq_codec.formats.identify import predecessors_in

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]


def approximated(path, *options):
    restored = round_trip(path, "--max-error", 2, *options)[1]
    return pydicom.dcmread(restored), restored


def with_undefined_lengths(data):
    for element in data.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = True
            for each in element.value:
                each.is_undefined_length_sequence_item = True


@pytest.mark.parametrize("form", ["explicit", "implicit", "undefined lengths", "nothing shared"])
def test_an_enhanced_image_names_its_source_in_its_functional_groups(form):
    old = enhanced_dataset(ct_pixels(3), range(3))
    if form == "implicit":
        old.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    elif form == "undefined lengths":
        with_undefined_lengths(old)
    elif form == "nothing shared":
        old.SharedFunctionalGroupsSequence = []
    new, restored = approximated(save(old, "a"))
    assert judge("a", restored, 2) == "approximated" and "SourceImageSequence" not in new
    [derivation] = new.SharedFunctionalGroupsSequence[0].DerivationImageSequence
    assert derivation.DerivationCodeSequence[0].CodeValue == "113040"
    assert derivation.SourceImageSequence[0].PurposeOfReferenceCodeSequence[0].CodeValue == "121320"
    [study] = new.SourceImageEvidenceSequence
    [series] = study.ReferencedSeriesSequence
    assert study.StudyInstanceUID == old.StudyInstanceUID
    assert series.SeriesInstanceUID == old.SeriesInstanceUID
    assert series.ReferencedSOPSequence[0].ReferencedSOPInstanceUID == old.SOPInstanceUID
    assert new.PerFrameFunctionalGroupsSequence == old.PerFrameFunctionalGroupsSequence
    assert predecessors_in(restored.read_bytes()) == {old.SOPInstanceUID}


def test_a_derivation_that_is_per_frame_stays_per_frame():
    old = enhanced_dataset(ct_pixels(3), range(3))
    for group in old.PerFrameFunctionalGroupsSequence:
        source = item(ReferencedSOPInstanceUID="1.2.3")
        group.DerivationImageSequence = [item(SourceImageSequence=[source])]
    new, restored = approximated(save(old, "a"))
    assert "DerivationImageSequence" not in new.SharedFunctionalGroupsSequence[0]
    assert [len(g.DerivationImageSequence) for g in new.PerFrameFunctionalGroupsSequence] == [2] * 3
    assert predecessors(new) == predecessors_in(restored.read_bytes()) == {old.SOPInstanceUID}


@pytest.mark.parametrize(
    ("ratios", "methods", "expected"),
    [
        ([10], [], ["UNKNOWN"]),
        ([], ["ISO_10918_1"], ["ISO_10918_1"]),
        ([10, 3], ["ISO_10918_1"], ["ISO_10918_1", "UNKNOWN"]),
    ],
)
def test_ratios_and_methods_pair(ratios, methods, expected):
    earlier = {"LossyImageCompressionRatio": ratios, "LossyImageCompressionMethod": methods}
    path = write_dicom("a", LossyImageCompression="01", **earlier)
    new, _ = approximated(path, "--recompress")
    assert values_of(new, "LossyImageCompressionMethod") == [*expected, "TSVQ"]
    *before, own = values_of(new, "LossyImageCompressionRatio")
    assert before == (ratios or [""]) and own > 1


def test_an_image_that_keeps_its_uid_is_not_its_own_predecessor():
    new, restored = approximated(write_dicom("a"), "--keep-uids")
    assert new.LossyImageCompression == "01" and "SourceImageSequence" not in new
    assert predecessors_in(restored.read_bytes()) == set()


@pytest.mark.parametrize(("start", "kept"), [(b"II*\0\x08", False), (b"a note", True)])
def test_a_tiff_preamble_is_cleared(start, kept):
    path, preamble = write_dicom("a"), start.ljust(128, b"\1")
    path.write_bytes(preamble + path.read_bytes()[128:])
    assert approximated(path)[0].preamble == (preamble if kept else bytes(128))


def test_only_a_file_that_tsvq_labelled_has_predecessors():
    purpose = [item(CodeValue="121320")]
    source = item(ReferencedSOPInstanceUID="1.2.3", PurposeOfReferenceCodeSequence=purpose)
    assert predecessors_in(write_dicom("a", SourceImageSequence=[source]).read_bytes()) == set()
    path = write_dicom("b", SourceImageSequence=[item(ReferencedSOPInstanceUID="1.2.3")])
    _, first = approximated(path)
    second = round_trip(first, "--max-error", 5, "--recompress")[1]
    uids = {pydicom.dcmread(each).SOPInstanceUID for each in (path, first)}
    assert predecessors_in(second.read_bytes()) == uids


def test_the_labels_of_the_first_release_give_the_predecessor(here):
    run("decode", ROOT / "tests/golden/valid/dicom-lossy.tsvq", "-o", "a")
    data = (here / "a").read_bytes()
    assert predecessors_in(data) == predecessors(pydicom.dcmread(io.BytesIO(data))) != set()
