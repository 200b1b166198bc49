"""What adding, erasing, repacking and verifying decode, and what they leave as it was."""

import io
from pathlib import Path

import numpy as np
import pytest
from pydicom.uid import RLELossless

import tsvq_codec
from tests.archive.records import data_records, flip
from tests.archive.test_matching import packed, present
from tests.archive.test_open import count_calls
from tests.dicom_files import ct_pixels, write_dicom, write_png, write_series
from tests.golden.digests import FOLDER, decoded, digest
from tests.golden.test_golden import MODELS, VALID
from tsvq_codec.archive import repack as repacking
from tsvq_codec.archive.archive import Archive
from tsvq_codec.archive.check import check, coded_groups
from tsvq_codec.archive.read import frames
from tsvq_codec.archive.repack import check_repacked, repack
from tsvq_codec.archive.write import pixels
from tsvq_codec.codestreams import recipe
from tsvq_codec.errors import DamageError, FormatError, NewerFormatError
from tsvq_codec.options import EncodeOptions

pytestmark = pytest.mark.usefixtures("here")


def repacked(base, **options):
    file = io.BytesIO()
    if result := repack(file, base, EncodeOptions(**options), threads=1):
        Path("new.tsvq").write_bytes(file.getvalue())
        check_repacked(new := Archive(file.getvalue()), base, result, threads=1)
        return new
    return None


def test_only_what_is_new_is_decoded(monkeypatch):
    write_series("in", 12, side=24)
    base, _ = packed(group=2)
    write_dicom("in/late")
    late = [file for file in present() if file.source.name == "late"]
    decodings = count_calls(monkeypatch, frames, "decode_group")
    added, result = packed(late, base)
    assert check(added, threads=1, decode=result.coded).files == {"lossless": 13}
    assert result.coded == {"late"} and len(decodings) == 1
    # The first file lends its header to the dictionary, so every record is packed again.
    erased, result = packed([], base, {base.names[0]})
    check(erased, threads=1, decode=result.coded)
    assert len(result.coded) == 1 and len(decodings) == 3
    check(erased, threads=1)


def test_the_checksums_of_what_is_not_decoded_are_checked():
    write_series("in", 4, side=24)
    tsvq_codec.encode_file("in", group=2)
    flip("in.tsvq", data_records(Path("in.tsvq").read_bytes())[0].end - 9)
    for decode in (False, set()):
        with pytest.raises(DamageError) as caught:
            check(Archive(Path("in.tsvq").read_bytes()), threads=1, decode=decode)
        assert len(caught.value.lost) == 2


@pytest.mark.parametrize("frames_in_file", [3, 20])
def test_verification_rebuilds_no_frame_again_and_still_sees_a_wrong_pixel(
    frames_in_file, monkeypatch
):
    write_dicom("in/rle", ct_pixels(frames_in_file, 32), RLELossless)
    archive, result = packed()
    rebuilt = count_calls(monkeypatch, recipe, "rebuild")
    assert check(archive, threads=1, proofs=result.proofs).files == {"lossless": 1} and not rebuilt
    encode = pixels.encode_group

    def wrong(values, *arguments):
        values[-1, 0, 5, 5] ^= 1
        return encode(values, *arguments)

    monkeypatch.setattr(pixels, "encode_group", wrong)
    archive, result = packed()
    with pytest.raises(FormatError):
        check(archive, threads=1, proofs=result.proofs)


@pytest.mark.parametrize("name", [n for n in VALID if "folder" in n or n[:3] not in ("v2-", "v3-")])
def test_a_golden_file_comes_back_the_same_once_it_is_repacked(name, monkeypatch):
    monkeypatch.setenv("TSVQ_MODEL_PATH", str(MODELS))
    base = Archive((FOLDER / "valid" / name).read_bytes())
    if repacked(base, effort="fast"):
        assert digest(decoded(Path("new.tsvq"))) == VALID[name]
    else:
        assert check(base, threads=1, decode=False).files.keys() <= {"lossy", "bounded", "lossless"}
        assert check(base, threads=1, decode=False).max_error or not base.entries


def test_repacking_copies_lossy_groups_and_keeps_what_is_known_of_each_file():
    write_series("in/lossy", 2, side=64)
    write_png("in/coded.png", side=64, compress_level=0)
    lossy, _ = packed([f for f in present() if f.source.name.startswith("lossy")], ratio=5)
    write_series("in/exact", 4, side=32, seed=1)
    write_dicom("in/rle", ct_pixels(side=64), RLELossless)
    new_files = [f for f in present() if f.source.name not in lossy.entries]
    mixed, _ = packed(new_files, lossy, transcode=True, effort="fast")
    write_png("in/kept.png", side=48, compress_level=0)
    base, _ = packed([f for f in present() if f.source.name == "kept.png"], mixed, remove=True)
    new = repacked(base, group=1)
    groups = list(map(bytes, coded_groups(new)))
    assert len(groups) == 1 + 4 + 2 and bytes(next(coded_groups(lossy))) in groups
    before, after = (
        {n: e._replace(start=0, end=0) for n, e in a.entries.items()} for a in (base, new)
    )
    assert after == before and after["kept.png"].mode == "stored" and after["rle"].source_hash


def test_a_repacking_that_changes_a_file_is_found_out(monkeypatch):
    write_series("in", 2)
    base, _ = packed()
    read = repacking._PutAside.__getitem__
    monkeypatch.setattr(
        repacking._PutAside, "__getitem__", lambda *a: read(*a).replace(b"PHANTOM", b"FANTOME")
    )
    with pytest.raises(FormatError, match="the same files"):
        repacked(base)


def test_what_cannot_be_repacked():
    assert repacked(Archive(tsvq_codec.encode(ct_pixels(), rate=2))) is None
    with pytest.raises(NewerFormatError):
        repacked(Archive((FOLDER / "valid/v2-skippable-record.tsvq").read_bytes()))


@pytest.mark.parametrize("dtype", ["i2", "f4"])
def test_a_target_that_cannot_be_met_gives_a_warning(dtype, recwarn):
    image = ct_pixels(side=64).astype(dtype)
    tsvq_codec.encode(image, rate=4)
    tsvq_codec.encode(image, psnr=300)
    assert not recwarn
    with pytest.warns(UserWarning, match="the target is not met.*too few bytes"):
        assert np.array_equal(tsvq_codec.decode(tsvq_codec.encode(image, rate=0.001)), image)
    with pytest.warns(UserWarning, match="the target is not met"):
        tsvq_codec.encode_slices([ct_pixels()], io.BytesIO(), tsvq_codec.Settings(rate=0.001))


def test_a_psnr_holds_for_each_of_many_tiny_slices():
    image = ct_pixels(6, 32).reshape(-1)[: 6 * 8 * 40 * 3].reshape(6, 8, 40, 3)
    error = tsvq_codec.decode(tsvq_codec.encode(image, psnr=30)) - image.astype(float)
    assert np.sqrt((error**2).mean(axis=(2, 3))).max() <= np.ptp(image) / 10 ** (30 / 20)


def test_an_array_is_repacked_into_other_groups():
    array = ct_pixels(60, 8).reshape(3, 20, 8, 8).astype(">i2")
    new = repacked(Archive(tsvq_codec.encode(array, channel_axis=0)), group=3)
    restored = tsvq_codec.decode(Path("new.tsvq").read_bytes())
    assert len(list(coded_groups(new))) == 7
    assert restored.dtype == array.dtype and np.array_equal(restored, array)
