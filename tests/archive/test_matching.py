"""Whether an archive holds what given options would make of some files, or better."""

import io
import shutil
from pathlib import Path

import pydicom
import pytest
from pydicom.uid import JPEGLSNearLossless, RLELossless

import tsvq_codec
from tests.dicom_files import (
    ct_pixels,
    dataset,
    save,
    write_dicom,
    write_model,
    write_png,
    write_series,
    write_structure_set,
)
from tests.golden.digests import FOLDER
from tsvq_codec.archive import match
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check
from tsvq_codec.archive.read.files import Assembler
from tsvq_codec.archive.write import files as file_packing
from tsvq_codec.archive.write.packer import pack
from tsvq_codec.container.entries import Target
from tsvq_codec.formats.identify import identify
from tsvq_codec.messages import NoticeKind, for_command
from tsvq_codec.options import EncodeOptions
from tsvq_codec.storage.listing import walk

pytestmark = pytest.mark.usefixtures("here")


def present():
    return [identify(source) for source in walk(Path("in")).files]


def packed(files=None, base=None, drop=frozenset(), **options):
    file, files = io.BytesIO(), present() if files is None else files
    folders = walk(Path("in")).folders
    result = pack(file, files, folders, EncodeOptions(**options), threads=1, base=base, drop=drop)
    return Archive(file.getvalue()), result


def compared(archive, referenced=frozenset(), **options):
    result = match.compare(archive, present(), EncodeOptions(**options), referenced)
    if options.keys() != {"max_error"}:
        is_held = match.holds_all(archive.entries, present(), EncodeOptions(**options), referenced)
        assert is_held == (len(result.held) == len(present()))
    return result


@pytest.mark.parametrize(
    ("made", "asked", "is_held"),
    [
        ({"ratio": 5}, {"ratio": 5}, True),
        ({"ratio": 5}, {"ratio": 8}, True),
        ({"ratio": 8}, {"ratio": 5}, False),
        ({"ratio": 5}, {"rate": 3.2}, True),
        ({"ratio": 5}, {"rate": 3.3}, False),
        ({"rate": 2}, {"ratio": 8}, True),
        ({"ratio": 5}, {}, False),
        ({"ratio": 5}, {"max_error": 1000}, False),
        ({"ratio": 5}, {"ratio": 5, "keep_uids": True}, False),
        ({"ratio": 5, "keep_uids": True}, {"ratio": 5}, True),
        ({"psnr": 35}, {"psnr": 30}, True),
        ({"psnr": 30}, {"psnr": 35}, False),
        ({"max_error": 2}, {"max_error": 3}, True),
        ({"max_error": 3}, {"max_error": 2}, False),
        ({"model": "a"}, {"model": "a"}, True),
        ({"model": "a"}, {"model": "b"}, False),
        ({"ratio": 40}, {"model": "a"}, False),
        ({"model": "a", "rate": 1}, {"model": "a", "rate": 1}, True),
        ({"model": "a", "rate": 1}, {"rate": 1}, False),
        ({}, {"ratio": 5}, True),
    ],
    ids=str,
)
def test_a_copy_is_held_if_its_target_was_as_fine(made, asked, is_held):
    write_series("in", 2, side=64)
    made, asked = (
        {key: write_model(value, value) if key == "model" else value for key, value in each.items()}
        for each in (made, asked)
    )
    result = compared(packed(**made)[0], **asked)
    assert (len(result.held), len(result.coarser)) == ((2, 0) if is_held else (0, 2))
    assert not result.lacking


def test_each_file_is_judged_by_its_own_target():
    coarse = write_series("in/old", 2, side=64)
    first, _ = packed(ratio=40)
    write_series("in/new", 8, side=64, seed=1)
    both, _ = packed(compared(first, ratio=5).new, first, ratio=5)
    result = compared(both, ratio=5)
    assert set(result.coarser) == {f"old/{file.name}" for file in coarse} and len(result.held) == 8
    assert "made for ratio 40" in min(result.coarser.values())


def test_a_file_that_must_now_stay_exact_is_not_held():
    image = write_dicom("in/image", ct_pixels(side=64), Modality="MG")
    archive, _ = packed(ratio=5, lossy_mammograms=True)
    assert compared(archive, ratio=5, lossy_mammograms=True).held
    assert "a mammogram" in compared(archive, ratio=5).coarser["image"]
    referenced = {pydicom.dcmread(image).SOPInstanceUID.encode()}
    assert compared(archive, referenced, ratio=5, lossy_mammograms=True).coarser


def test_a_transcoded_copy_is_held_only_where_transcoding_is_allowed():
    write_dicom("in/rle", ct_pixels(side=64), RLELossless)
    archive, _ = packed(transcode=True)
    assert compared(archive, transcode=True).held and compared(archive, ratio=5).held
    assert compared(archive).coarser == {"rle": "a transcoded copy"}


@pytest.mark.parametrize("is_recorded", [True, False])
def test_a_lossy_slice_stays_lossy_when_its_group_is_coded_again(is_recorded, monkeypatch):
    write_series("in", 3, side=64)
    with monkeypatch.context() as patch:
        if not is_recorded:
            patch.setattr(file_packing, "target_of", lambda options: None)
        archive, _ = packed(ratio=5)
    smaller, _ = packed([], archive, {archive.names[0]})
    assert check(smaller, threads=1).files == {"lossy": 2}
    expected = Target("ratio", 5) if is_recorded else Target("unknown")
    assert {entry.target for entry in smaller.entries.values()} == {expected}
    assert len(compared(smaller, ratio=5).held) == (2 if is_recorded else 0)
    assert not compared(smaller, max_error=1000).held


def test_without_a_record_only_a_bound_can_be_proved(monkeypatch):
    write_series("in", 2, side=64)
    monkeypatch.setattr(file_packing, "target_of", lambda options: None)
    bounded, lossy = packed(max_error=3)[0], packed(ratio=5)[0]
    assert len(compared(bounded, max_error=3).held) == 2 and not compared(bounded, max_error=2).held
    assert "not recorded" in min(compared(lossy, ratio=100).coarser.values())


def test_a_png_is_held_as_content_unless_its_bytes_were_kept():
    Path("in").mkdir()
    write_png("in/a.png", side=96, compress_level=0)
    coded, (kept, result) = packed()[0], packed(remove=True)
    assert compared(coded).as_content == {"a.png"}
    assert compared(kept).held and not compared(kept).as_content
    assert b"".join(Assembler(kept).parts("a.png")) == (Path("in/a.png").read_bytes())
    [notice] = result.notices
    saving = int(for_command(notice).partition("--discard-originals would save about ")[2][:-2])
    assert abs(saving - 100 * (1 - coded.size / Path("in/a.png").stat().st_size)) < 5


def _lossy_with_a_stale_flag(data):
    data.compress(JPEGLSNearLossless, jls_error=3, generate_instance_uid=False)
    data.LossyImageCompression = "00"


@pytest.mark.parametrize(
    ("seed", "attributes", "change", "is_only_copy"),
    [
        (1, {}, None, False),
        (1, {"PatientID": "OTHER"}, None, True),
        (1, {"StudyInstanceUID": "1.2.9"}, None, True),
        (0, {"PatientID": "CORRECTED"}, None, False),
        (0, {}, _lossy_with_a_stale_flag, True),
    ],
)
def test_another_version_stands_for_a_file_only_if_it_is_the_same_image(
    seed, attributes, change, is_only_copy
):
    write_dicom("in/a", ct_pixels().astype("u2"), SOPInstanceUID="1.2.3")
    archive, _ = packed()
    version = dataset(ct_pixels(seed=seed).astype("u2"), SOPInstanceUID="1.2.3", **attributes)
    if change:
        change(version)
    save(version, "in/a")
    assert match.only_copies(archive, compared(archive)) == (["a"] if is_only_copy else [])


def test_late_arrivals_get_warnings():
    image = write_dicom("in/a", ct_pixels(side=64), SOPInstanceUID="1.2.3")
    archive, _ = packed(ratio=5)
    write_structure_set("in/contours", image)
    write_dicom("in/corrected", SOPInstanceUID="1.2.3", PatientID="RIGHT")
    write_dicom("in/harmless")
    notices = packed(compared(archive, ratio=5).new, archive)[1].notices
    contours, corrected = (n for n in notices if n.kind == NoticeKind.WARNING)
    assert contours.name == "contours" and "lossy coding has replaced" in contours
    assert corrected.name == "corrected" and "tsvq remove ARCHIVE --only a" in corrected


def test_an_index_of_version_2_gains_its_people_when_it_is_rewritten():
    shutil.copy(FOLDER / "valid/v2-folder-with-dictionary.tsvq", "old.tsvq")
    old = Archive(Path("old.tsvq").read_bytes())
    Path("in").mkdir()
    with tsvq_codec.open("old.tsvq") as opened:
        name = str(opened.header(old.names[0]).PatientName)
        assert name and opened.entry(old.names[1]).identifiers.name == name
    assert {entry.identifiers.name for entry in old.entries.values()} == {""}
    assert {e.identifiers.name for e in packed([], old)[0].entries.values()} == {name}
