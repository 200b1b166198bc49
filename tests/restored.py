"""Judges a restored file against its original, through pydicom and Pillow alone."""

import struct
from pathlib import Path

import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom.pixels import pixel_array

from tests.command import run, run_json

_LABELS = {
    "DerivationDescription",
    "ImageType",
    "LargestImagePixelValue",
    "LossyImageCompression",
    "LossyImageCompressionMethod",
    "LossyImageCompressionRatio",
    "PerFrameFunctionalGroupsSequence",
    "SharedFunctionalGroupsSequence",
    "SmallestImagePixelValue",
    "SOPInstanceUID",
    "SourceImageEvidenceSequence",
    "SourceImageSequence",
}
_ENCODING = {"PhotometricInterpretation", "PixelData", "PlanarConfiguration"}

quiet_pydicom = pytest.mark.filterwarnings("ignore::UserWarning")


def round_trip(path, *options):
    """The report of `encode`, and the restored file, beside the original."""
    [report] = run_json("encode", path, "-f", *options)
    restored = Path(f"{path}.restored")
    run("decode", report["output"], "-f", "-o", restored)
    return report, restored


def judge(original, restored, max_error):
    """Returns "identical", "same pixels" or "approximated"."""
    before, after = Path(original).read_bytes(), Path(restored).read_bytes()
    if before == after:
        return "identical"
    if before.startswith(b"\x89PNG"):
        assert _ancillary_chunks(before) == _ancillary_chunks(after)
        error = _judge_png(original, restored)
    else:
        error = _judge_dicom(*(pydicom.dcmread(path, force=True) for path in (original, restored)))
    assert error <= max_error
    return "approximated" if error else "same pixels"


def _ancillary_chunks(data):
    chunks, at = [], 33
    while at < len(data):
        length, kind = struct.unpack_from(">I4s", data, at)
        if kind != b"IDAT":
            chunks.append(data[at : at + length + 12])
        at += length + 12
    return chunks


def _judge_png(original, restored):
    with Image.open(original) as first, Image.open(restored) as second:
        assert (first.mode, first.size) == (second.mode, second.size)
        old, new = np.array(first, int), np.array(second, int)
        if first.mode.endswith("A"):
            assert np.array_equal(old[..., -1], new[..., -1])
        if isinstance(clear := first.info.get("transparency"), int):
            assert np.array_equal(old == clear, new == clear)
    return np.abs(old - new).max()


def values_of(data, keyword):
    value = data.get(keyword)
    return [] if value in (None, "") else [*value] if data[keyword].VM > 1 else [value]


def _values(data, as_rgb):
    return pixel_array(data, as_rgb=as_rgb).astype(int)


def _judge_dicom(old, new):
    assert not new.file_meta.TransferSyntaxUID.is_compressed
    for tag in old.keys() | new.keys():
        if tag.element and pydicom.datadict.keyword_for_tag(tag) not in _LABELS | _ENCODING:
            before, after = old.get_item(tag), new.get_item(tag)
            assert (before.VR, before.value) == (after.VR, after.value), tag
    as_rgb = new.PhotometricInterpretation == "RGB"
    assert as_rgb or new.PhotometricInterpretation == old.PhotometricInterpretation
    before, after = _values(old, as_rgb), _values(new, as_rgb)
    assert before.shape == after.shape
    if np.array_equal(before, after):
        assert new.SOPInstanceUID == old.SOPInstanceUID
        return 0
    assert before.min() <= after.min() and after.max() <= before.max()
    if "PixelPaddingValue" in old:
        ends = [old.PixelPaddingValue, old.get("PixelPaddingRangeLimit", old.PixelPaddingValue)]
        low, high = np.sort(np.array(ends).astype("i2" if old.PixelRepresentation else "u2"))
        padding = (low <= before) & (before <= high)
        assert np.array_equal(padding, (low <= after) & (after <= high))
        assert np.array_equal(before[padding], after[padding])
    _judge_labels(old, new, after)
    return np.abs(before - after).max()


def predecessors(data):
    """The last source that an image names: in its functional groups if it is enhanced."""
    groups = [
        *data.get("SharedFunctionalGroupsSequence", []),
        *data.get("PerFrameFunctionalGroupsSequence", []),
    ]
    steps = [g.DerivationImageSequence[-1] for g in groups if "DerivationImageSequence" in g]
    return {each.SourceImageSequence[-1].ReferencedSOPInstanceUID for each in steps or [data]}


def _judge_labels(old, new, pixels):
    assert new.LossyImageCompression == "01"
    *ratios, ratio = values_of(new, "LossyImageCompressionRatio")
    *methods, method = values_of(new, "LossyImageCompressionMethod")
    assert ratio > 0 and method == "TSVQ"
    assert ratios == (values_of(old, "LossyImageCompressionRatio") or ratios)
    assert methods == (values_of(old, "LossyImageCompressionMethod") or methods)
    _, *kinds = values_of(old, "ImageType") or ["", "SECONDARY"]
    assert values_of(new, "ImageType") == ["DERIVED", *kinds]
    assert all(e.value[0] == "DERIVED" for e in new.iterall() if e.keyword == "FrameType")
    assert "tsvq" in new.DerivationDescription
    old_uid = old.SOPInstanceUID or old.file_meta.MediaStorageSOPInstanceUID
    assert predecessors(new) == {old_uid}
    assert new.SOPInstanceUID != old_uid and new.SOPInstanceUID.is_valid
    assert new.file_meta.MediaStorageSOPInstanceUID == new.SOPInstanceUID
    assert new.get("SmallestImagePixelValue", pixels.min()) == pixels.min()
    assert new.get("LargestImagePixelValue", pixels.max()) == pixels.max()
