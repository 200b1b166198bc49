"""What other people's encoders write is rebuilt from the right pixels, with a small recipe.

A wrong encoder would still round-trip, through a patch that holds the whole frame. So the size
of the recipe is what these tests are about.
"""

import io

import numpy as np
import pydicom
import pytest
import zstandard
from pydicom import uid

from tests.command import SHARED, needs_shared
from tests.compressed_files import (
    by_imagecodecs,
    by_openjpeg,
    by_pydicom_rle,
    file_bytes,
    frames_of,
    image_of,
    picture,
    plain_dataset,
    run_tool,
)
from tests.reference import recipes as reference
from tests.restored import quiet_pydicom
from tsvq_codec.codestreams.recipe import Encoder, rebuild
from tsvq_codec.formats.samples import split_samples
from tsvq_codec.wire import Reader

pytestmark = quiet_pydicom
KINDS = ("8-bit", "12-bit", "16-bit", "signed", "colour")
LOSSLESS = (
    uid.JPEGLossless,
    uid.JPEGLosslessSV1,
    uid.JPEGLSLossless,
    uid.JPEG2000Lossless,
    uid.RLELossless,
)
MARKER_BYTES = 160  # what the headers of a codestream may take


def literal_bytes(recipe):
    """How many bytes of the codestream the patch spells out."""
    reader = Reader(recipe)
    reader.unsigned(), reader.unsigned(), reader.counted()
    for fields_each in (2, 3):
        for _ in range(fields_each * reader.unsigned()):
            reader.unsigned()
    return reader.remaining


def check(file, pixels, most_literals):
    frames = list(frames_of(file))
    assert np.array_equal(np.squeeze([samples for _, samples, _ in frames]), pixels)
    for stored, samples, recipe in frames:
        assert rebuild(recipe, samples, threads=2) == stored
        assert literal_bytes(recipe) <= most_literals
        if recipe[0] == Encoder.RLE:
            assert len(recipe) < 40 + len(stored) / 100


@pytest.mark.parametrize(
    ("command", "kinds"),
    [
        ("dcmcjpeg", KINDS),
        *((f"dcmcjpeg +el +sv {n}", ("signed", "colour")) for n in range(2, 8)),
        ("dcmcjpeg +fs 1 -ot", ["16-bit"]),
        ("dcmcjpls", KINDS),
        ("dcmcjpls +pc +pz +fs 1 -ot", ("12-bit", "colour")),
        ("dcmcjpls +t1 5 +t2 11 +t3 40 +rs 31", ("8-bit", "16-bit")),
        *((f"dcmcjpls +pc {mode}", ["colour"]) for mode in ("+il", "+is", "+in")),
        ("dcmcrle", KINDS),
        ("dcmcrle -ot", ["signed"]),
        *((f"gdcmconv --{codec}", KINDS) for codec in ("jpeg", "jpegls", "j2k", "rle")),
        ("gdcmconv --j2k -n 3", ["12-bit"]),
    ],
)
def test_dcmtk_and_gdcm(command, kinds):
    for kind in kinds:
        file = run_tool(command, file_bytes(plain_dataset(kind, frames=2)))
        check(file, picture(kind, frames=2), 300 if "j2k" in command else MARKER_BYTES)


def test_a_point_transform():
    file = run_tool("dcmcjpeg +el +sv 4 +pt 3", file_bytes(plain_dataset("12-bit")))
    check(file, picture("12-bit") >> 3 << 3, MARKER_BYTES)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, "") for kind in KINDS),
        *(("16-bit", f"-M {style}") for style in (1, 2, 4, 5, 8, 16, 17, 20, 21, 32, 63)),
        *(("colour", f"-p {order} -c [64,32] -n 3") for order in ("RLCP", "RPCL", "PCRL", "CPRL")),
        ("colour", "-mct 0"),
        ("signed", "-n 1"),
        ("signed", "-b 512,8"),
        ("signed", "-b 8,128"),
        ("12-bit", "-t 67,40 -n 3"),
        ("12-bit", "-t 64,37 -d 33,7 -T 2,5 -n 4"),
        ("12-bit", "-t 100,44 -n 3 -TP R"),
        ("16-bit", "-r 20,10,4,2,1"),
        ("16-bit", "-r 8,1 -M 1 -SOP -EPH -PLT -TLM"),
    ],
)
def test_openjpeg(kind, options):
    file = by_openjpeg(kind, options, rows=90)
    packet_headers = len(file) * (0.05 if options else 0.02)
    check(file, picture(kind, rows=90), MARKER_BYTES + packet_headers)


def test_jp2_boxes():
    check(by_openjpeg("12-bit", "", ".jp2"), picture("12-bit"), 2 * MARKER_BYTES)


@pytest.mark.parametrize("kind", KINDS)
def test_imagecodecs_and_pydicom(kind):
    pixels, colour = picture(kind), kind == "colour"
    for predictor in range(1, 8):
        file = by_imagecodecs(uid.JPEGLossless, pixels, colour, predictor=predictor)
        check(file, pixels, MARKER_BYTES)
    check(by_imagecodecs(uid.JPEGLSLossless, pixels, colour, fragments=3), pixels, MARKER_BYTES)
    for options in ({}, {"codecformat": "JP2", "resolutions": 2}, {"mct": False}):
        check(by_imagecodecs(uid.JPEG2000Lossless, pixels, colour, **options), pixels, 350)
    check(by_pydicom_rle(plain_dataset(kind)), pixels, 0)


@pytest.mark.parametrize("shape", [(1, 1), (1, 70), (70, 1), (2, 3), (5, 300)])
def test_thin_frames_of_extreme_values(shape):
    pixels = np.random.default_rng(0).choice([0, 0, 0, 1, 32768, 65535], shape).astype(np.uint16)
    for syntax in (uid.JPEGLosslessSV1, uid.JPEGLSLossless, uid.JPEG2000Lossless):
        room = {"out": 9000} if syntax == uid.JPEGLSLossless else {}
        check(by_imagecodecs(syntax, pixels, **room), pixels.squeeze(), MARKER_BYTES)


def lossless_files():
    for path in sorted(SHARED.rglob("*.dcm")):
        if "time-series" not in path.parts:
            with path.open("rb") as file:
                start = file.read(600)
            if any(syntax.encode() in start for syntax in LOSSLESS):
                yield path


@needs_shared
def test_every_real_lossless_file():
    shares = {}
    for path in lossless_files():
        file = path.read_bytes()
        if path.name == "cut-short.dcm":
            continue
        image, frames = image_of(file), list(frames_of(file))
        data = b"".join(samples.tobytes() for _, samples, _ in frames)
        values = split_samples(data, image.shape[1:], image.dtype, image.layout, image.padding)[0]
        if path.parent.name == "dicomobjects42-ct":  # its predictor overflowed, which DCMTK knows
            assert data == pydicom.dcmread(io.BytesIO(run_tool("dcmdjpeg +w6", file))).PixelData
        elif len(file) < 1_200_000:  # pydicom's decoders are slow
            shown = pydicom.pixels.pixel_array(pydicom.dcmread(io.BytesIO(file)), raw=True)
            assert np.array_equal(values.transpose(0, 2, 3, 1).squeeze(), shown), path
        stored, samples, recipe = frames[-1]
        assert rebuild(recipe, samples) == stored, path
        if len(stored) < 8000:
            assert reference.rebuild(recipe, samples) == stored, path
        cost = len(zstandard.compress(b"".join(recipe for _, _, recipe in frames), 9))
        shares[path.name, path.parent.name] = (cost - MARKER_BYTES) / sum(len(f[0]) for f in frames)
    assert len(shares) > 60
    # In this small picture of 16 tiles and six layers, the packet headers are a tenth of the bytes.
    assert shares.pop(("GDCMJ2K_TextGBR.dcm", "dicom")) < 0.23
    assert max(shares.values()) < 0.02 and np.median(list(shares.values())) < 0.001
