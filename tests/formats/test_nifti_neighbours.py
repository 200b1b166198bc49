"""What the name of a NIfTI file, the files beside it, and the end of its gzip stream change."""

import gzip
import json
from pathlib import Path

import nibabel
import numpy as np
import pytest

from tests.command import run, run_json
from tests.dicom_files import ct_pixels

pytestmark = pytest.mark.usefixtures("here")
VOLUME = ct_pixels(3, 64).T


def write(name, kind=nibabel.Nifti1Image):
    nibabel.save(kind(VOLUME, np.eye(4)), name)
    return Path(name)


@pytest.mark.parametrize(
    ("stem", "sidecar", "reason"),
    [
        ("sub-01_part-phase_bold", None, "phase"),
        ("sub-01_phasediff", None, "phase"),
        ("gre_5_e2_ph", None, "phase"),
        ("sub-01_T1map", None, "map"),
        ("sub-01_fieldmap", None, "map"),
        ("dwi_ADC", None, "map"),
        ("sub-01_label-GM_probseg", None, "segmentation"),
        ("scan.1", {"ImageType": ["ORIGINAL", "PRIMARY", "P", "ND"]}, "phase"),
        ("scan", {"ImageType": ["DERIVED", "PRIMARY", "DIFFUSION", "FA"]}, "map"),
        ("scan", {"Units": "rad"}, "phase"),
        ("scan", {"Units": "Hz"}, "map"),
        ("sub-01_part-mag_bold", {"ImageType": ["ORIGINAL", "PRIMARY", "M"]}, None),
        ("sub-01_task-map_acq-FA_T1w", [1, 2], None),
        ("sub-01_magnitude1", "not an object", None),
        ("sub-01_pet", {"Units": "Bq/mL", "ImageType": None}, None),
    ],
)
@pytest.mark.parametrize("extension", [".nii", ".nii.gz"])
def test_phase_and_maps_stay_exact(stem, sidecar, reason, extension):
    path = write(stem + extension)
    if sidecar:
        Path(f"{stem}.json").write_text(json.dumps(sidecar), encoding="utf-8-sig")
    [report] = run_json("encode", path, "--max-error", 5)
    run("decode", f"{path}.tsvq", "-o", f"back{extension}")
    is_exact = np.array_equal(nibabel.load(f"back{extension}").dataobj, VOLUME)
    assert is_exact == bool(reason)
    assert not reason or reason in report["notices"][0]


@pytest.mark.parametrize("zeros", [1, 100_000])
def test_zeros_after_a_gzip_member_are_no_damage(zeros):
    content = write("a.nii").read_bytes()
    members = (gzip.compress(part) + bytes(zeros) for part in (content[:5000], content[5000:]))
    Path("a.nii.gz").write_bytes(b"".join(members))
    [report] = run_json("encode", "a.nii.gz")
    run("decode", "a.nii.gz.tsvq", "-o", "back.nii.gz")
    assert report["mode"] == "lossless"
    assert gzip.decompress(Path("back.nii.gz").read_bytes()) == content


@pytest.mark.parametrize("kind", [nibabel.Nifti1Pair, nibabel.Nifti2Pair])
@pytest.mark.parametrize("ending", ["", ".gz"])
def test_a_two_file_image_is_called_what_it_is(kind, ending):
    write(f"a.img{ending}", kind)
    for name in (f"a.hdr{ending}", f"a.img{ending}"):
        [report] = run_json("encode", name, "--ratio", 5)
        run("decode", f"{name}.tsvq", "-fo", "back")
        assert "two-file NIfTI" in report["notices"][0]
        assert Path("back").read_bytes() == Path(name).read_bytes()
