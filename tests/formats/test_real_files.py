"""Public files of every kind. TSVQ_TEST_CORPUS=all takes the whole corpus, not a sample of it."""

import os
import shutil
from collections import Counter
from pathlib import Path

import pydicom
import pytest

from tests.command import SHARED, contents, needs_shared, run, run_json
from tests.restored import judge, quiet_pydicom, round_trip

pytestmark = [needs_shared, quiet_pydicom]
TARGETS = {"default": (), "ratio 8": ("--ratio", 8), "max-error 2": ("--max-error", 2)}
NEVER_APPROXIMATED = {
    "CT1_JLSN.dcm": "already lossy",
    "JPEGLSNearLossless_16.dcm": "already lossy",
    "SC_ybr_full_uncompressed.dcm": "already lossy",
    "MR_truncated.dcm": "damaged",
    "OT-PAL-8-face.dcm": "palette",
    "gdcm-US-ALOKA-16.dcm": "palette",
    "basn3p08.png": "palette",
    "basn2c16.png": "16-bit PNG",
    "dcmqi_ct_01.dcm": "--keep-uids",
    "liver.dcm": "segmentation",
    "parametric_map_float.dcm": "float",
    "rtdose.dcm": "dose",
    "SC_rgb_32bit.dcm": "32-bit",
    "test-SR.dcm": "not an image",
}


@pytest.fixture(scope="module", params=["formats", "corpus"])
def folder(request, tmp_path_factory):
    files = [f for f in sorted((SHARED / request.param).rglob("*")) if f.suffix in (".dcm", ".png")]
    if request.param == "corpus" and os.environ.get("TSVQ_TEST_CORPUS") != "all":
        files = [f for f in files if "test" in f.parts[-4:] and f.stem <= "002"]
        files = [f for f in files if f.stat().st_size < 1_000_000]
    copy = tmp_path_factory.mktemp("real") / request.param
    for file in files:
        place = copy / file.relative_to(SHARED / request.param)
        place.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, place)
    return copy


def outcome(original, restored, notice, max_error, target):
    verdict = judge(original, restored, max_error)
    assert verdict != "same pixels" or original.suffix == ".png"
    if target == "default":
        assert verdict != "approximated"
    elif original.name in NEVER_APPROXIMATED:
        assert verdict == "identical" and NEVER_APPROXIMATED[original.name] in notice
    else:
        assert verdict == "approximated" or notice, original
    assert target != "max-error 2" or max_error <= 2
    return verdict


@pytest.mark.parametrize("target", TARGETS)
def test_each_file_alone(folder, target, here):
    reports = run_json("encode", folder, "--each", "--output-dir", "coded", *TARGETS[target])
    run("decode", f"coded/{folder.name}", "--output-dir", "back")
    counts = Counter()
    for report in reports:
        original = Path(report["input"])
        restored = here / "back" / original.relative_to(folder.parent)
        notice = "".join(report["notices"])
        verdict = outcome(original, restored, notice, report["max_error"], target)
        assert (verdict == "approximated") == (report["mode"] in ("lossy", "bounded"))
        if verdict == "approximated" and target == "ratio 8":
            assert report["ratio"] >= 8
        assert notice or report["mode"] != "stored"
        counts[report["mode"]] += 1
    print(f"{folder.name}, alone, {target}: {dict(counts)}")
    assert counts.total() == sum(data is not None for data in contents(folder).values())
    assert counts[{"default": "lossless", "ratio 8": "lossy"}.get(target, "bounded")] >= 15


@pytest.mark.parametrize("target", TARGETS)
def test_all_in_one_archive(folder, target, here):
    [report] = run_json("encode", folder, "-o", "all.tsvq", *TARGETS[target])
    run("decode", "all.tsvq")
    names = contents(folder)
    assert contents("all").keys() == names.keys()
    notices = dict(notice.split(": ", 1) for notice in report["notices"])
    verdicts = Counter(
        outcome(folder / n, here / "all" / n, notices.get(n, ""), report["max_error"], target)
        for n, data in names.items()
        if data is not None
    )
    print(f"{folder.name}, as a folder, {target}: {report['files']}")
    approximated = report["files"].get("lossy", 0) + report["files"].get("bounded", 0)
    assert verdicts["approximated"] == approximated


@pytest.mark.parametrize(
    ("name", "lossy"),
    [
        ("JPEGLSNearLossless_16", True),
        ("GDCMJ2K_TextGBR", False),
        ("HTJ2KLossless_08_RGB", False),
        ("J2K_pixelrep_mismatch", False),
        ("JLSL_16_15_1_1F", False),
        ("JPEG-LL", False),
        ("MR_small_RLE", False),
        ("emri_small_jpeg_ls_lossless", False),
        ("image_dfl", False),
    ],
)
def test_transcoding_keeps_pixels_and_uid(name, lossy, here):
    original = SHARED / f"formats/dicom/{name}.dcm"
    [report] = run_json("encode", original, "--transcode", "-o", "a.tsvq")
    run("decode", "a.tsvq")
    assert report["mode"] == "lossless" and judge(original, "a", 0) == "same pixels"
    assert (pydicom.dcmread("a").get("LossyImageCompression") == "01") == lossy


@pytest.mark.parametrize(
    ("name", "method"),
    [
        ("CT1_JLSN", "ISO_14495_1"),
        ("SC_jpeg_no_color_transform", "ISO_10918_1"),
        ("SC_rgb_jpeg", "ISO_10918_1"),
    ],
)
def test_a_lossy_file_is_recoded_only_where_that_saves_bytes(name, method, here):
    original = shutil.copyfile(SHARED / f"formats/dicom/{name}.dcm", here / "a")
    assert judge(original, round_trip(original, "--transcode")[1], 0) == "identical"
    (here / "a.restored").unlink()
    _, restored = round_trip(original, "--ratio", 400, "--recompress")
    data = pydicom.dcmread(restored)
    assert data.LossyImageCompressionMethod == [method, "TSVQ"]
    assert len(data.LossyImageCompressionRatio) == 2
