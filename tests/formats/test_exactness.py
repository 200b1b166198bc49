"""Files that a lossy target must leave exact, and why."""

import shutil
import zlib
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.command import SHARED, contents, needs_shared, run, run_json
from tests.dicom_files import (
    ct_pixels,
    dataset,
    enhanced_dataset,
    item,
    save,
    write_dicom,
    write_png,
    write_series,
    write_structure_set,
)
from tests.restored import judge, quiet_pydicom, round_trip
from tsvq_codec.formats import image
from tsvq_codec.formats.dicom import header

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]
GREY = ct_pixels(side=96).astype("u2")
SIGNATURE = [item(MACIDNumber=1, Signature=b"\1\2")]


def grey(**attributes):
    return lambda: dataset(GREY, **attributes)


def mr(*image_type, **attributes):
    return grey(Modality="MR", ImageType=["ORIGINAL", "PRIMARY", *image_type], **attributes)


def ge_image(kind):
    data = mr("OTHER")()
    data.private_block(0x0043, "GEMS_PARM_01", create=True).add_new(0x2F, "SS", kind)
    return data


def phase_frames():
    data = enhanced_dataset(ct_pixels(2, 96), [0, 0], ComplexImageComponent="MIXED")
    parts = ("MAGNITUDE", "PHASE")
    for group, part in zip(data.PerFrameFunctionalGroupsSequence, parts, strict=True):
        group.MRImageFrameTypeSequence = [item(ComplexImageComponent=part)]
    return data


def signed_and_compressed():
    data = dataset(GREY, DigitalSignaturesSequence=SIGNATURE)
    data.compress(uid.RLELossless)
    data["DigitalSignaturesSequence"].is_undefined_length = True
    return data


def ultrasound(**region):
    return grey(Modality="US", SequenceOfUltrasoundRegions=[item(RegionFlags=0, **region)])


MAP_TERMS = """DIFFUSION_ANISO RCBF RCBV MTT TTP Z_SCORE T_TEST TEMPERATURE EFF_ATOMIC_NUM
    ELECTRON_DENSITY MAT_SPECIFIC MAT_REMOVED MAT_VALUE_BASED T2_STAR_MAP FAT_FRACTION"""
EXACT = [
    ("codes", grey(PixelValueMappingToCodedConceptSequence=[item(MappedPixelValue=0)])),
    ("bit fields", ultrasound(PixelComponentOrganization=0)),
    ("phase", mr("P", "ND")),
    ("phase", mr("PHASE MAP", "P", "FFE")),
    ("phase", lambda: ge_image(1)),
    ("phase", phase_frames),
    ("velocity", mr("VELOCITY")),
    ("parametric map", grey(SOPClassUID=uid.ParametricMapStorage)),
    ("parametric map", mr("T1 MAP")),
    ("parametric map", mr("DIFFUSION", "ADC")),
    *(("parametric map", mr("VOLUME", term)) for term in MAP_TERMS.split()),
    ("signed", grey(MACParametersSequence=[item(MACIDNumber=1)])),
    ("signed", grey(DigitalSignaturesSequence=SIGNATURE)),
    ("signed", signed_and_compressed),
    ("concatenation", grey(ConcatenationUID="1.2.3", InConcatenationNumber=1)),
    ("mammogram", grey(Modality="CR", BodyPartExamined="BREAST")),
    ("mammogram", grey(BodyPartExamined="BREAST", KVP=29)),
    ("mammogram", grey(BodyPartExamined="BREAST", SeriesDescription="L MLO Tomo")),
    ("mammogram", grey(Modality="OT", AnatomicRegionSequence=[item(CodeValue="76752008")])),
    ("mammogram", grey(ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS"], BodyPartExamined="")),
    ("mammogram", grey(SeriesDescription="R CC Breast Tomosynthesis Image")),
]
APPROXIMATED = [
    mr("M", "ND", BodyPartExamined="BREAST"),
    mr("PHASE CONTRAST M", "M", "PCA"),
    mr("DIFFUSION", "IN_PHASE"),
    grey(ImageType=["DERIVED", "PRIMARY", "AXIAL", "VMI"]),
    grey(BodyPartExamined="BREAST", KVP=120, SeriesDescription="Breast computed tomography"),
    grey(BodyPartExamined="BREAST"),
    lambda: ge_image(0),
    ultrasound(RegionDataType=1),
    grey(ImageType=["DERIVED", "PRIMARY", "TOMOSYNTHESIS"], BodyPartExamined="CHEST"),
]


@pytest.mark.parametrize(("reason", "make"), EXACT)
def test_what_loss_would_falsify_stays_exact(reason, make):
    path = save(make(), "a")
    report, restored = round_trip(path, "--ratio", 10)
    assert restored.read_bytes() == path.read_bytes() and reason in report["notices"][0]


@pytest.mark.parametrize("make", APPROXIMATED)
def test_similar_pictures_are_approximated(make):
    assert round_trip(save(make(), "a"), "--ratio", 10)[0]["mode"] == "lossy"


@pytest.mark.parametrize("declared", [None, 2])
def test_frames_that_the_header_does_not_count_are_coded(declared):
    pixels = ct_pixels(4, 96)
    report, restored = round_trip(write_dicom("a", pixels, NumberOfFrames=declared), "--ratio", 8)
    errors = np.abs(pydicom.dcmread(restored).pixel_array - pixels).max(axis=(1, 2))
    assert errors.all() and errors.max() == report["max_error"]
    assert report["bytes_out"] < pixels.nbytes / 8 + 1500


@pytest.mark.parametrize("syntax", [None, uid.RLELossless])
def test_a_file_that_is_cut_short_is_called_damaged(syntax):
    path = write_dicom("a", GREY, syntax)
    path.write_bytes(path.read_bytes()[:-3000])
    report, restored = round_trip(path)
    [notice] = report["notices"]
    assert "damaged" in notice and "cut short" in notice and "transcode" not in notice
    assert restored.read_bytes() == path.read_bytes()


@pytest.mark.parametrize("kind", [b"iDOT", b"dSIG", b"vpAg"])
def test_a_png_chunk_that_is_unsafe_to_copy_keeps_the_file_as_it_is(kind):
    path = write_png("a", compress_level=0)
    chunk = b"\0\0\0\2" + kind + b"hi" + zlib.crc32(kind + b"hi").to_bytes(4)
    path.write_bytes(path.read_bytes()[:33] + chunk + path.read_bytes()[33:])
    report, restored = round_trip(path, "--max-error", 2)
    if kind[3:].isupper():
        assert judge(path, restored, 0) == "identical" and kind.decode() in report["notices"][0]
    else:
        assert judge(path, restored, 2) == "approximated"


@needs_shared
@pytest.mark.parametrize("name", ["pixels-are-categories.dcm", "concatenation", "unsafe-chunk.png"])
def test_real_cases_come_back_as_they_were(name):
    case = SHARED / "cases" / name
    Path("in").mkdir()
    for file in sorted(case.iterdir()) if case.is_dir() else [case]:
        shutil.copyfile(file, Path("in", file.name))
    [report] = run_json("encode", "in", "--ratio", 8)
    run("decode", "in.tsvq", "-o", "out")
    assert contents("out") == contents("in") and report["notices"]


def changed_files(*inputs):
    """The names in the first input, a folder, that a lossy target alters."""
    run("encode", *inputs, "--ratio", 6, "--output-dir", "coded")
    run("decode", f"coded/{Path(inputs[0]).name}.tsvq", "-o", "out")
    before, after = contents(inputs[0]), contents("out")
    return {name for name in before if before[name] != after[name]}


@pytest.mark.parametrize("name", ["DICOMDIR;1", "DICOMDIR.dcm", "Dicomdir.;1"])
def test_a_dicomdir_above_is_seen_under_any_name(name):
    first, second = write_series("cd/DICOM/ct", 2, side=96)
    write_structure_set(f"cd/{name}", first)
    assert changed_files("cd/DICOM/ct") == {second.name}


def test_a_reference_from_another_input_is_seen():
    first, second = write_series("ct", 2, side=96)
    write_structure_set("seg/deep/a", first)
    assert changed_files("ct", "seg") == {second.name}


@pytest.mark.parametrize("bulk", ["PixelData", "ICCProfile"], ids=["after", "before"])
def test_a_reference_is_seen_in_a_deflated_file_past_the_limit(bulk, monkeypatch):
    monkeypatch.setattr(header, "MAX_HEADER_BYTES", 1 << 17)
    monkeypatch.setattr(image, "_LARGEST_PART_BYTES", 1000)
    first, second = write_series("ct", 2, side=96)
    data = pydicom.dcmread(write_structure_set("ct/seg", first))
    data.add_new(bulk, "OB", bytes(1 << 18))
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    save(data, "ct/seg")
    assert changed_files("ct") == {second.name}
