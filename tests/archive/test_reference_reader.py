"""The plain reader that follows docs/format.md agrees with the package."""

import os
from pathlib import Path

import numpy as np
import pytest

import tsvq_codec
from tests.command import contents
from tests.dicom_files import ct_pixels, write_dicom, write_model, write_png, write_series
from tests.reference import container
from tests.restored import judge
from tsvq_codec.models import builtin
from tsvq_codec.models.model import Model

pytestmark = pytest.mark.usefixtures("here")
TARGETS = pytest.mark.parametrize("target", [{}, {"max_error": 2}, {"ratio": 3}], ids=str)


def reference(data):
    models = map(Model.load, builtin.FOLDER.glob("*.model"))
    return container.decode(data, {model.id: model.data for model in models})


@TARGETS
@pytest.mark.parametrize(
    ("pixels", "axis"),
    [
        (ct_pixels(side=40), None),
        (ct_pixels(18, 8).astype(">i2"), None),
        (ct_pixels(3, 12).transpose(1, 2, 0), -1),
        (ct_pixels(4, 8).reshape(2, 2, 8, 8), 0),
    ],
)
@pytest.mark.filterwarnings("ignore:the target is not met")
def test_arrays(pixels, axis, target):
    data = tsvq_codec.encode(pixels, channel_axis=axis, **target)
    slow, fast = reference(data), tsvq_codec.decode(data)
    assert slow.dtype == fast.dtype and np.array_equal(slow, fast)


@TARGETS
def test_a_folder_with_every_layout(target):
    write_series("in/ct", 2, side=20)
    write_dicom("in/frames", ct_pixels(17, 8))
    write_dicom("in/overlay", ct_pixels(side=20) << 2 | 1, BitsStored=12, HighBit=13)
    colours = (ct_pixels(3, 12) // 6).astype("u1").transpose(1, 2, 0)
    write_dicom("in/planar", colours, colour=True, PlanarConfiguration=1)
    write_png("in/alpha.png", 4, side=12, compress_level=0)
    write_png("in/deep.png", 1, "u2", side=20, compress_level=0)
    Path("in/notes").write_text("stored")
    model = write_model("model") if "ratio" in target else None
    tsvq_codec.encode_file("in", model=model, **target)
    tsvq_codec.decode_file("in.tsvq", "out")
    files = reference(Path("in.tsvq").read_bytes())
    assert set(map(os.fsdecode, files)) == contents("in").keys() - {"ct"}
    for name, data in files.items():
        Path("slow").write_bytes(data)
        assert judge(Path("out", os.fsdecode(name)), "slow", 0) in ("identical", "same pixels")
        assert name.endswith(b".png") or data == Path("out", os.fsdecode(name)).read_bytes()


@TARGETS
def test_a_file(target):
    tsvq_codec.encode_file(write_dicom("a", ct_pixels(side=32)), **target)
    tsvq_codec.decode_file("a.tsvq", "b")
    assert reference(Path("a.tsvq").read_bytes()) == Path("b").read_bytes()


def test_the_index_says_what_list_does():
    person = {"IssuerOfPatientID": "RIS", "PatientBirthDate": "19700101", "PatientName": "Doe^Jo"}
    write_series("in/ct", 3, side=64, AccessionNumber="A1", **person)
    for number in range(1100):
        Path(f"in/{number}").write_text(str(number))
    tsvq_codec.encode_file("in", max_error=2)
    index = container.read_index(Path("in.tsvq").read_bytes())
    assert len(index) == 1103
    for file in tsvq_codec.list_files("in.tsvq"):
        known = [file.patient, file.accession, file.study, file.series, file.instance]
        expected = {"mode": file.mode, "bytes": file.bytes, "sha256": file.sha256}
        expected["identifiers"] = [each or "" for each in known]
        expected["person"] = ["RIS", "19700101", "Doe^Jo"] if file.patient else ["", "", ""]
        expected["target"] = ("max_error", 2, "", False) if file.patient else None
        assert index[file.name.encode()] == expected
