"""Files of kinds that the public sets lack."""

from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom import uid

from tests.command import refused, run, run_json
from tests.dicom_files import ct_pixels, dataset, save, write_dicom
from tests.pictures import outside_circle
from tests.restored import judge, quiet_pydicom, round_trip, values_of

pytestmark = [quiet_pydicom, pytest.mark.usefixtures("here")]
LOSSY = pytest.mark.parametrize("target", [("--ratio", 5), ("--max-error", 2)], ids=str)
GREY = ct_pixels(side=96).astype("u2")
CORNERS = outside_circle(96, 96)
OVERLAY = (np.indices(GREY.shape)[0] // 8 % 2 << 15).astype("u2")
NOISE = np.random.default_rng(0).integers(0, 16, GREY.shape, "u2")
SIGNED = GREY.astype("i2") - 1000


def padded(pixels, values, vr, *ends, **attributes):
    data = dataset(np.where(CORNERS, values, pixels).astype(pixels.dtype), **attributes)
    for tag, end in zip((0x00280120, 0x00280121), ends, strict=False):
        data.add_new(tag, vr, end)
    return data


def planar():
    colours = np.stack([GREY // 6, GREY // 7, 250 - GREY // 6]).astype("u1")
    data = dataset(colours.transpose(1, 2, 0), colour=True, PlanarConfiguration=1)
    data.PixelData = colours.tobytes()
    return data


def enhanced():
    data, group, frame = dataset(ct_pixels(3)), pydicom.Dataset(), pydicom.Dataset()
    frame.FrameType = ["ORIGINAL", "PRIMARY", "VOLUME", "NONE"]
    group.CTImageFrameTypeSequence = [frame]
    data.PerFrameFunctionalGroupsSequence = [group] * 3
    return data


def foreign_text():
    data = dataset(GREY, SpecificCharacterSet="ISO_IR 192", PatientName="Ångström^山田")
    data.private_block(0x0009, "MAKER", create=True).add_new(1, "OB", b"\xe0\x7f\x10\0" * 3)
    return data


def implicit():
    data = dataset(GREY, SmallestImagePixelValue=0, LargestImagePixelValue=9)
    data.file_meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian
    return data


ODD = {
    "overlay": lambda: dataset(GREY | OVERLAY, BitsStored=12),
    "signed, with an overlay": lambda: dataset(SIGNED & 4095 | OVERLAY.view("i2"), BitsStored=12),
    "sign not extended": lambda: dataset(SIGNED & 4095, BitsStored=12),
    "sign extended": lambda: dataset(SIGNED, BitsStored=12),
    "beyond BitsStored": lambda: dataset(GREY + 4096 * CORNERS.astype("u2"), BitsStored=12),
    "padding as US": lambda: padded(SIGNED, -2000, "US", 63536),
    "padding range": lambda: padded(GREY, NOISE // 8 * OVERLAY // 4096, "US", 15, 0),
    "padding amid values": lambda: padded(SIGNED, 0, "SS", 0),
    "padding beyond BitsStored": lambda: padded(SIGNED, -32768, "SS", -32768, BitsStored=12),
    "MONOCHROME1": lambda: dataset(GREY, PhotometricInterpretation="MONOCHROME1"),
    "odd frames": lambda: dataset((ct_pixels(3, 61) // 6).astype("u1")),
    "many frames": lambda: dataset(ct_pixels(35), DataSetTrailingPadding=b"\0" * 10),
    "planar": planar,
    "enhanced": enhanced,
    "foreign text": foreign_text,
    "implicit": implicit,
}
KEPT = {
    "mammogram": lambda: dataset(GREY, Modality="MG"),
    "already lossy": lambda: dataset(GREY, LossyImageCompression="01"),
    "segmentation": lambda: dataset(GREY, SOPClassUID=uid.SegmentationStorage),
    "dose grid": lambda: dataset(GREY, Modality="RTDOSE"),
    "palette": lambda: dataset(GREY, PhotometricInterpretation="PALETTE COLOR"),
    "unusual HighBit": lambda: dataset(GREY << 4, BitsStored=12, HighBit=15),
    "readers disagree": lambda: dataset(GREY, BitsStored=12, HighBit=15),
    "HighBit": lambda: dataset(GREY, BitsStored=12, HighBit=3),
    "beyond BitsStored": lambda: dataset(SIGNED + 5000 * CORNERS.astype("i2"), BitsStored=12),
    "32-bit": lambda: dataset(GREY.astype("u4")),
    "cut short": lambda: dataset(GREY, Rows=97),
    "kept exact": lambda: dataset(np.full((40, 40), 7, "u2")),
}
EXACT_ONLY = {"junk": lambda: dataset(GREY | NOISE << 12, BitsStored=12)}


@pytest.mark.parametrize("make", [*ODD.values(), *KEPT.values(), *EXACT_ONLY.values()])
def test_the_default_gives_back_every_byte(make):
    path = save(make(), "a")
    assert round_trip(path)[1].read_bytes() == path.read_bytes()


@LOSSY
@pytest.mark.parametrize("kind", ODD)
def test_approximated_and_labelled(kind, target):
    path = save(ODD[kind](), "a")
    report, restored = round_trip(path, *target)
    assert judge(path, restored, report["max_error"]) == "approximated"
    assert report["ratio"] >= 5 if target[0] == "--ratio" else report["max_error"] <= 2
    assert report["psnr"] > 25


@LOSSY
@pytest.mark.parametrize("reason", KEPT)
def test_kept_exact_with_the_reason(reason, target):
    path = save(KEPT[reason](), "a")
    report, restored = round_trip(path, *target)
    assert restored.read_bytes() == path.read_bytes()
    assert reason in report["notices"][0] and report["psnr"] is None


def words(path):
    return np.frombuffer(pydicom.dcmread(path).PixelData, "<u2").reshape(GREY.shape)


@pytest.mark.parametrize("pixels", [GREY | OVERLAY, GREY | NOISE << 12])
def test_bits_outside_the_value_stay_exact(pixels):
    path = write_dicom("a", pixels, BitsStored=12)
    after = words(round_trip(path, "--max-error", 3)[1])
    assert np.array_equal(after >> 12, pixels >> 12)
    assert np.abs(after.astype(int) - pixels).max() == 3


@LOSSY
def test_padding_beyond_bits_stored_stays_exact(target):
    path = save(padded(GREY, 63536, "US", 63536, BitsStored=12), "a")
    after = words(round_trip(path, *target)[1])
    assert np.array_equal(after == 63536, CORNERS) and not np.array_equal(after, words(path))


def test_an_earlier_loss_is_appended_to():
    earlier = {
        "LossyImageCompression": "01",
        "LossyImageCompressionRatio": 10.5,
        "LossyImageCompressionMethod": "ISO_10918_1",
        "DerivationDescription": "JPEG",
    }
    report, restored = round_trip(write_dicom("a", GREY, **earlier), "--ratio", 6, "--recompress")
    after = pydicom.dcmread(restored)
    assert values_of(after, "LossyImageCompressionMethod") == ["ISO_10918_1", "TSVQ"]
    assert after.LossyImageCompressionRatio == [10.5, pytest.approx(report["ratio"], rel=0.02)]
    assert after.DerivationDescription.startswith("JPEG; ")


def test_a_mammogram_loses_only_when_that_is_allowed():
    path = write_dicom("a", GREY, SOPClassUID=uid.DigitalMammographyXRayImageStorageForPresentation)
    assert round_trip(path, "--ratio", 6)[0]["mode"] == "lossless"
    Path("a.restored").unlink()
    assert round_trip(path, "--ratio", 6, "--lossy-mammograms")[0]["mode"] == "lossy"


def test_the_new_uid_follows_from_the_old_one_and_the_pixels():
    def new_uid(*options):
        restored = round_trip("a", *options)[1]
        found = pydicom.dcmread(restored).SOPInstanceUID
        restored.unlink()
        return found

    old = pydicom.dcmread(write_dicom("a", GREY)).SOPInstanceUID
    assert new_uid("--max-error", 2) == new_uid("--max-error", 2) != new_uid("--max-error", 1)
    assert new_uid("--max-error", 2, "--keep-uids") == old


@pytest.mark.parametrize("frames", [1, 20])
def test_loss_never_makes_a_compressed_file_larger(frames):
    data = dataset(np.repeat(ct_pixels(frames, 64)[..., :1, :], 64, axis=-2))
    data.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    path = save(data, "a")
    report, restored = round_trip(path, "--rate", 3)
    assert report["bytes_out"] < path.stat().st_size + 100
    assert judge(path, restored, report["max_error"]) != "same pixels"


@pytest.mark.parametrize("frames", [1, 20])
def test_compressed_frames_are_stored_transcoded_or_approximated(frames):
    data = dataset(ct_pixels(frames))
    data.compress(uid.RLELossless)
    path = save(data, "a")
    for options, verdict in [
        ((), "identical"),
        (("--transcode",), "same pixels"),
        (("--ratio", 5), "approximated"),
    ]:
        report, restored = round_trip(path, *options)
        assert judge(path, restored, report["max_error"]) == verdict
        restored.unlink()


@pytest.mark.parametrize("cut", [0, 132], ids=["no preamble", "no file meta"])
def test_dicom_is_known_by_its_content(cut, here):
    data = write_dicom("a", GREY).read_bytes()
    (here / "a").write_bytes(data[data.index(b"\x08\0\x08\0CS") if cut else 128 :])
    report, restored = round_trip("a")
    assert report["mode"] == "lossless" and restored.read_bytes() == (here / "a").read_bytes()


def test_a_named_file_must_be_an_image_file(here):
    (here / "notes.dcm").write_text("not an image\n" * 50)
    (here / "empty").touch()
    assert "neither DICOM nor PNG" in refused("encode", "notes.dcm")
    assert "empty" in refused("encode", "empty")
    assert "No such file" in refused("encode", "missing")
    assert {path.name for path in here.iterdir()} == {"notes.dcm", "empty"}


def test_the_reference_is_measured_as_the_encoder_measured():
    path = save(ODD["padding as US"](), "a")
    [encoded] = run_json("encode", path, "--ratio", 8)
    [decoded] = run_json("decode", "a.tsvq", "-o", "b", "--reference", "a")
    error = (pydicom.dcmread("b").pixel_array - SIGNED)[~CORNERS].astype(float)
    psnr = 20 * np.log10(np.ptp(SIGNED[~CORNERS]) / np.sqrt(np.mean(error**2)))
    assert decoded["psnr"] == pytest.approx(psnr) == encoded["psnr"]
    assert f"PSNR {psnr:.2f} dB" in run("decode", "a.tsvq", "-o", "c").stderr
