"""Options and departures from the standards that no installed encoder writes.

The reference encoders write them here, and other people's decoders vouch for what they wrote.
"""

import io
import re
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid

import tsvq_codec
from tests.codestreams.made_up import TABLE, codestream, rle_frame, segment
from tests.command import SHARED, needs_shared
from tests.compressed_files import frames_of, image_of, picture, run_tool, wrapped
from tests.dicom_files import dataset
from tests.restored import round_trip
from tsvq_codec.codestreams import jpeg_ls
from tsvq_codec.codestreams.jpeg_lossless import Habits, Scan, Signed
from tsvq_codec.codestreams.recipe import rebuild
from tsvq_codec.formats.identify import read_frames
from tsvq_codec.formats.image import Unmodelled

GREY = picture("16-bit", 40, 60)[..., None]
COLOUR = picture("colour", 40, 60)
EXTREMES = np.where(np.indices(GREY.shape).sum(axis=0) % 17 < 2, 0, GREY).astype(np.uint16)
BYTES = picture("8-bit", 40, 60)[..., None]
STANDARD = Habits()


def file_of(values, stream, syntax=uid.JPEGLossless):
    return wrapped(dataset(values.squeeze(), colour=values.shape[2] == 3), syntax, [stream])


def recipe_bytes(file, values):
    [(stored, samples, recipe)] = frames_of(file)
    assert np.array_equal(samples, values) and rebuild(recipe, samples) == stored
    return len(recipe)


def scan(channels=(0,), precision=16, predictor=1, restart_rows=0, habits=STANDARD):
    return Scan(channels, precision, 0, predictor, restart_rows, habits, (TABLE,) * len(channels))


@pytest.mark.parametrize(
    ("values", "scans"),
    [
        (GREY, [scan(predictor=6, restart_rows=1)]),
        (GREY, [scan(restart_rows=3, habits=Habits(padding_bit=0))]),
        (COLOUR, [scan((0, 1, 2), 8, 7, restart_rows=16)]),
        (COLOUR, [scan((k,), 8, k + 1) for k in range(3)]),
        (EXTREMES.astype(np.uint8), [scan(precision=8, habits=Habits(difference_bits=8))]),
        (BYTES, [scan(precision=8, habits=Habits(signed=Signed.BYTES))]),
        (BYTES, [scan(precision=8, predictor=4, habits=Habits(signed=Signed.BYTES_AND_START))]),
        (COLOUR, [scan((0, 1, 2), 8, restart_rows=16, habits=Habits(signed=Signed.BYTES))]),
    ],
)
def test_jpeg_lossless(values, scans):
    stream = codestream(values, scans[0].precision, scans)
    unconverted = {"colorspace": "RGB", "outcolorspace": "RGB"} if values is COLOUR else {}
    assert np.array_equal(imagecodecs.jpeg8_decode(stream, **unconverted), values.squeeze())
    assert recipe_bytes(file_of(values, stream), values) < 130 * len(scans) + 80 * (
        values is COLOUR
    )


@needs_shared
def test_differences_that_rely_on_the_modulus_cost_no_more_than_others(here):
    wrapping = SHARED / "cases/open/jpeg-lossless-wrapping"
    Path("usual").write_bytes(run_tool("dcmcjpeg", run_tool("dcmdjpeg", wrapping.read_bytes())))
    report, restored = round_trip(wrapping)
    assert restored.read_bytes() == wrapping.read_bytes() and report["mode"] == "lossless"
    assert report["bytes_out"] <= tsvq_codec.encode_file("usual").bytes_out + 20


@pytest.mark.parametrize("difference_bits", [16, 17])
def test_extra_bits_after_category_16(difference_bits):
    stream = codestream(EXTREMES, 16, [scan(habits=Habits(1, difference_bits, wide=True))])
    file = file_of(EXTREMES, stream)
    assert recipe_bytes(file, EXTREMES) < 130
    if difference_bits == 16:  # DCMTK skips the extra bits, so it knows only this form
        decoded = pydicom.dcmread(io.BytesIO(run_tool("dcmdjpeg +wc", file)))
        assert decoded.PixelData == EXTREMES.tobytes()


@pytest.mark.parametrize("predictor", [5, 6, 7])
def test_predictions_from_signed_values(predictor):
    values = picture("signed", 40, 60)[..., None]
    scans = [scan(predictor=predictor, habits=Habits(signed=Signed.WORDS))]
    file = file_of(values, codestream(values.view(np.uint16), 16, scans))
    assert recipe_bytes(file, values) < 130
    with pytest.raises(Unmodelled, match="readers disagree"):  # so it is never transcoded
        next(read_frames(image_of(file), 0, 1))
    if predictor == 6:  # the one that DCMTK has a workaround for
        decoded = pydicom.dcmread(io.BytesIO(run_tool("dcmdjpeg +w6", file)))
        assert decoded.PixelData == values.tobytes()


def test_fill_bytes_comments_and_trailing_bytes_cost_only_themselves():
    stream = codestream(GREY, 16, [scan(restart_rows=20)], b"\xff\xff" + segment(0xFE, b"\xff\xda"))
    stream = stream.replace(b"\xff\xd0", b"\xff\xff\xd0")[:-2] + b"\0\0\xff\xd9 trailing"
    assert recipe_bytes(file_of(GREY, stream), GREY) < 160


@pytest.mark.parametrize("by_sample", [False, True])
def test_jpeg_ls_restart_intervals(by_sample):
    stream = codestream(COLOUR, 8, [jpeg_ls.Scan((0, 1, 2), 0, by_sample, 3, 255, (3, 7, 21), 64)])
    assert np.array_equal(imagecodecs.jpegls_decode(stream), COLOUR)
    assert recipe_bytes(file_of(COLOUR, stream, uid.JPEGLSLossless), COLOUR) < 80


@pytest.mark.parametrize(
    ("precision", "presets", "highest", "thresholds"),
    [
        (16, b"", 65535, (258, 1027, 4356)),  # Java's JAI
        (16, segment(0xF8, b"\1" + (63000).to_bytes(2) + bytes(8)), 63000, (18, 67, 276)),
        (16, segment(0xF8, b"\1" + (63000).to_bytes(2) + bytes(8)), 65535, (18, 67, 276)),
        (5, b"", 31, (2, 3, 4)),
    ],
)
def test_jpeg_ls_defaults(precision, presets, highest, thresholds):
    values = np.minimum(EXTREMES, 63000) >> (16 - precision)
    scans = [jpeg_ls.Scan((0,), 0, False, 0, highest, thresholds, 64)]
    stream = codestream(values, precision, scans, presets)
    assert recipe_bytes(file_of(values, stream, uid.JPEGLSLossless), values) < 80


def packer(shortest_run, longest):
    def packets(data):
        pattern = rb"(?s)((.)\2{%d,%d})|(?:(?!(.)\3{%d}).){1,%d}"
        pattern %= (shortest_run - 1, longest - 1, shortest_run - 1, longest)
        return b"".join(
            bytes([257 - len(m[0])]) + m[2] if m[1] else bytes([len(m[0]) - 1]) + m[0]
            for m in re.finditer(pattern, data)
        )

    return packets


@pytest.mark.parametrize("across_rows", [False, True])
@pytest.mark.parametrize(("shortest_run", "longest"), [(2, 128), (3, 128), (3, 127), (4, 128)])
def test_the_habits_of_rle_encoders_are_learnt(shortest_run, longest, across_rows):
    pixels = picture("12-bit", 200, 700)
    stream = rle_frame(
        pixels.reshape(1, -1) if across_rows else pixels, packer(shortest_run, longest)
    )
    file = wrapped(dataset(pixels), uid.RLELossless, [stream])
    assert recipe_bytes(file, pixels[..., None]) < len(stream) / 500
