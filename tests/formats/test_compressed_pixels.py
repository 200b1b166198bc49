"""Compressed pixels are read right when they are transcoded or coded with loss."""

import io
import sys
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.pixels import pixel_array

from tests.command import SHARED, needs_shared, run
from tests.compressed_files import (
    by_imagecodecs,
    by_pydicom_rle,
    file_bytes,
    frames_of,
    image_of,
    picture,
    wrapped,
)
from tests.dicom_files import dataset
from tests.restored import quiet_pydicom
from tsvq_codec.formats.dicom import plugins
from tsvq_codec.formats.dicom.rebuilding import frame_bounds, split_frame
from tsvq_codec.formats.identify import envelope, read_frames
from tsvq_codec.formats.image import Unmodelled

pytestmark = [pytest.mark.usefixtures("here"), quiet_pydicom]
SYNTAXES = (
    uid.RLELossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.DeflatedExplicitVRLittleEndian,
)
COLOUR = picture("colour", 96, 160)


def compressed(syntax, pixels, **attributes):
    """All 16 bits are coded, whatever BitsStored says."""
    data = dataset(pixels, **attributes)
    if syntax == uid.DeflatedExplicitVRLittleEndian:
        data.file_meta.TransferSyntaxUID = syntax
        return file_bytes(data)
    if syntax == uid.RLELossless:
        whole = pydicom.dcmread(io.BytesIO(by_pydicom_rle(dataset(pixels))))
        return wrapped(data, syntax, pydicom.encaps.generate_frames(whole.PixelData))
    return by_imagecodecs(syntax, pixels, attributes=attributes)


def through_the_command(file, *options):
    Path("in.dcm").write_bytes(file)
    run("encode", "in.dcm", "-f", *options)
    run("decode", "in.dcm.tsvq", "-f", "-o", "back.dcm")
    restored = pydicom.dcmread("back.dcm")
    assert not restored.file_meta.TransferSyntaxUID.is_compressed
    return restored


def uncompressed(file):
    """The file as transcoding gives it back, whether or not that would save bytes."""
    image = image_of(file)
    head, tail = envelope(image)
    return pydicom.dcmread(
        io.BytesIO(head + b"".join(read_frames(image, 0, image.shape[0])) + tail)
    )


@pytest.mark.parametrize("options", [("--transcode",), ("--max-error", 8)])
@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_an_overlay_above_bits_stored_is_kept(syntax, options):
    pixels = picture("12-bit", 96, 160)
    pixels[20:50, 30:90] |= 1 << 12
    restored = through_the_command(compressed(syntax, pixels, BitsStored=12), *options)
    words = pixel_array(restored, correct_unused_bits=False)
    assert np.array_equal(words >> 12, pixels >> 12)
    assert np.abs(words.astype(int) - pixels).max() <= (8 if len(options) > 1 else 0)


@pytest.mark.parametrize("syntax", SYNTAXES, ids=lambda syntax: syntax.keyword)
def test_signed_padding_beyond_bits_stored_is_kept(syntax):
    pixels = picture("signed", 96, 160)
    pixels[pixels == -2000] = -3024
    file = compressed(syntax, pixels, BitsStored=12, PixelPaddingValue=-3024)
    assert through_the_command(file, "--transcode").PixelData == pixels.tobytes()


@pytest.mark.parametrize("syntax", SYNTAXES[:4], ids=lambda syntax: syntax.keyword)
def test_a_sign_that_was_not_extended_is_extended(syntax):
    pixels = picture("signed")
    file = compressed(syntax, pixels & 0xFFF, BitsStored=12)
    assert uncompressed(file).PixelData == pixels.tobytes()
    assert np.array_equal(next(frames_of(file))[1][..., 0], pixels)


def lossy_jpeg(photometric, **options):
    buffer = io.BytesIO()
    Image.fromarray(COLOUR).save(buffer, "JPEG", quality=98, **options)
    data = dataset(COLOUR, True, PhotometricInterpretation=photometric)
    return wrapped(data, uid.JPEGBaseline8Bit, [buffer.getvalue()])


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL", "YBR_FULL_422"])
@pytest.mark.parametrize("options", [{"subsampling": 1}, {"keep_rgb": True, "subsampling": 0}])
def test_the_codestream_decides_the_colours(photometric, options):
    restored = uncompressed(lossy_jpeg(photometric, **options))
    assert restored.PhotometricInterpretation == "RGB" and restored.LossyImageCompression == "01"
    assert np.abs(restored.pixel_array.astype(int) - COLOUR).mean() < 1.5


def test_ycbcr_labelled_rgb_keeps_its_colours_through_the_command():
    restored = through_the_command(lossy_jpeg("RGB"), "--ratio", 30, "--recompress")
    assert np.abs(restored.pixel_array.astype(int) - COLOUR).mean() < 4


def test_colours_that_readers_disagree_on_are_not_read():
    file = lossy_jpeg("RGB", subsampling=1).replace(b"JFIF", b"XXXX")
    with pytest.raises(Unmodelled, match="disagree on its colours"):
        uncompressed(file)


@pytest.mark.parametrize(
    ("syntax", "options", "before", "after"),
    [
        (uid.JPEG2000, {}, "00", "00"),
        (uid.JPEG2000, {}, None, "01"),  # it may have been cut short to meet a rate
        (uid.JPEG2000, {"reversible": False}, "00", "01"),
        (uid.JPEG2000Lossless, {"reversible": False}, None, "01"),
        (uid.JPEGLSNearLossless, {}, None, None),
        (uid.JPEGLSNearLossless, {"level": 2}, "00", "01"),
    ],
)
def test_the_codestream_decides_the_lossy_flag(syntax, options, before, after):
    flag = {"LossyImageCompression": before} if before else {}
    file = by_imagecodecs(syntax, picture("12-bit", 96, 160), attributes=flag, **options)
    assert uncompressed(file).get("LossyImageCompression") == after
    assert image_of(file).rebuildable == (not options or syntax == uid.JPEG2000Lossless)
    if not options:
        assert through_the_command(file, "--transcode").get("LossyImageCompression") == after


def test_htj2k_and_12_bit_jpeg_are_read():
    pixels = picture("12-bit")
    for syntax, stream, error in (
        (uid.HTJ2KLossless, imagecodecs.htj2k_encode(pixels, reversible=True), 0),
        (uid.JPEGExtended12Bit, imagecodecs.jpeg8_encode(pixels, 100, bitspersample=12), 4),
    ):
        file = wrapped(dataset(pixels, BitsStored=12), syntax, [stream])
        assert not image_of(file).rebuildable
        assert np.abs(uncompressed(file).pixel_array.astype(int) - pixels).max() <= error


@pytest.mark.parametrize("syntax", [*SYNTAXES[:4], uid.JPEGBaseline8Bit], ids=lambda s: s.keyword)
def test_a_frame_that_is_cut_short_is_refused_and_spoils_no_other(syntax):
    pixels = picture("8-bit", frames=3)
    if syntax == uid.JPEGBaseline8Bit:
        streams = [imagecodecs.jpeg8_encode(frame) for frame in pixels]
    else:
        whole = pydicom.dcmread(io.BytesIO(compressed(syntax, pixels)))
        streams = list(pydicom.encaps.generate_frames(whole.PixelData))
    streams[1] = streams[1][: len(streams[1]) * 2 // 3]
    image = image_of(wrapped(dataset(pixels), syntax, streams))
    with pytest.raises(Unmodelled, match="cannot be decoded"):
        next(read_frames(image, 1, 1))
    last = np.frombuffer(next(read_frames(image, 2, 1)), np.uint8).reshape(pixels[2].shape)
    assert np.abs(last.astype(int) - pixels[2]).mean() <= (syntax == uid.JPEGBaseline8Bit)


def test_a_decoder_that_aborts_costs_one_frame(monkeypatch):
    file = by_imagecodecs(uid.JPEG2000Lossless, picture("8-bit"))
    image = image_of(file)
    stored = file[slice(*frame_bounds(image))]
    plugins.end_idle_workers()
    with monkeypatch.context() as patch, pytest.raises(Unmodelled, match="decoder stopped"):
        patch.setattr(plugins, "WORKER", [sys.executable, "-c", "import os; os._exit(3)"])
        split_frame(image, stored)
    assert split_frame(image, stored)[0] == picture("8-bit").tobytes()


@pytest.mark.parametrize("frames", [1, 3])
def test_a_wrong_number_of_frames_is_refused(frames):
    attributes = {"NumberOfFrames": frames}
    pixels = picture("8-bit", frames=2)
    file = by_imagecodecs(uid.JPEGLSLossless, pixels, fragments=3, attributes=attributes)
    with pytest.raises(Unmodelled, match="more frames" if frames == 1 else "fewer frames"):
        frame_bounds(image_of(file))


def test_the_offset_table_finds_rle_frames_of_several_fragments():
    pixels = picture("8-bit", frames=2)
    whole = pydicom.dcmread(io.BytesIO(compressed(uid.RLELossless, pixels)))
    streams = pydicom.encaps.generate_frames(whole.PixelData)
    file = wrapped(dataset(pixels), uid.RLELossless, streams, fragments_per_frame=3)
    assert np.array_equal([samples[..., 0] for _, samples, _ in frames_of(file)], pixels)


@needs_shared
def test_real_files_give_what_pydicom_shows():
    compared = 0
    for path in (*SHARED.glob("formats/dicom/*"), *SHARED.glob("cases/*.dcm")):
        image = image_of(path.read_bytes())
        if not image or not image.recoded or image.frame_bytes > 1 << 20:
            continue
        ours = uncompressed(path.read_bytes()).pixel_array.astype(int)
        try:
            theirs = pydicom.dcmread(path).pixel_array
        except RuntimeError:  # it has no decoder for 12-bit JPEG
            continue
        # Lossy JPEG decoders round and interpolate in their own ways.
        assert np.abs(ours - theirs).mean() <= (1 if image.already_lossy else 0), path
        compared += 1
    assert compared >= 20
