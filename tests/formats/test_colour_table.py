"""Every syntax, colour space and interleaving that tsvq reads gives what DCMTK or GDCM shows."""

import io
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.pixels import convert_color_space

import tsvq_codec
from tests.codestreams.made_up import TABLE, codestream
from tests.command import run
from tests.compressed_files import file_bytes, image_of, run_tool, wrapped
from tests.dicom_files import dataset
from tests.formats.test_compressed_pixels import uncompressed
from tests.restored import quiet_pydicom
from tsvq_codec.codestreams.jpeg_lossless import Habits, Scan

pytestmark = [pytest.mark.usefixtures("here"), quiet_pydicom]
_Y, _X = np.indices((48, 80))
_NOISE = np.random.default_rng(0).integers(6, size=(48, 80, 1))
# The channels differ widely, so that no wrong conversion or order can pass.
RGB = (np.dstack([150 + _X, 30 + 3 * _Y, 140 - _X - _Y]) + _NOISE).astype("u1")
YBR = convert_color_space(RGB, "RGB", "YBR_FULL")
SAMPLES = {"RGB": RGB, "YBR_FULL": YBR, "YBR_FULL_422": YBR, "YBR_RCT": RGB, "YBR_ICT": RGB}
GDCM = "gdcmconv --raw"


def header(space, planar=0):
    return dataset(RGB, True, PhotometricInterpretation=space, PlanarConfiguration=planar)


def native(space, planar):
    data, samples = header(space, planar), SAMPLES[space]
    if space == "YBR_FULL_422":
        samples = samples.reshape(-1, 6)[:, [0, 3, 1, 2]]
    data.PixelData = (samples.transpose(2, 0, 1) if planar else samples).tobytes()
    return file_bytes(data)


def by_dcmtk(command, space, planar):
    return run_tool(command, native(space, planar))


def by_openjpeg(syntax, space, options, step=1):
    planes = [SAMPLES[space][:, :, 0], *SAMPLES[space][::step, ::step, 1:].transpose(2, 0, 1)]
    form = f"80,48,3,8,u@1x1:{step}x{step}:{step}x{step}"
    raw = b"".join(plane.tobytes() for plane in planes)
    stream = run_tool(f"opj_compress -n 3 -F {form} {options}", raw, (".raw", ".j2k"))
    return wrapped(header(space), syntax, [stream])


def htj2k(syntax, space, **options):
    return wrapped(header(space), syntax, [imagecodecs.htj2k_encode(SAMPLES[space], **options)])


def scan_for_each_channel(space):
    scans = [Scan((channel,), 8, 0, 1, 0, Habits(), (TABLE,)) for channel in range(3)]
    return wrapped(header(space), uid.JPEGLosslessSV1, [codestream(SAMPLES[space], 8, scans)])


def table():
    """The program that decompresses each file, and a function that makes the file."""
    commands = {
        "dcmconv +ti": "dcmconv +te",
        "dcmconv +te": "dcmconv +te",
        "dcmconv +tb": "dcmconv +te",
        "dcmconv +td": "dcmconv +te",
        "dcmcrle": "dcmdrle",
        "dcmcjpeg +e1": "dcmdjpeg +cn",
        "dcmcjpeg +el +sv 6": "dcmdjpeg +cn",
        **{f"dcmcjpls {m} {i}": "dcmdjpls" for m in ("+el", "+en") for i in ("+il", "+is", "+in")},
    }
    for space in ("RGB", "YBR_FULL"):
        for command, reader in commands.items():
            for planar in (0, 1) if command.startswith(("dcmconv", "dcmcrle")) else (0,):
                yield reader, partial(by_dcmtk, command, space, planar)
        yield "dcmdjpeg +cn", partial(scan_for_each_channel, space)
        yield GDCM, partial(by_openjpeg, uid.JPEG2000Lossless, space, "-mct 0")
        yield GDCM, partial(by_openjpeg, uid.JPEG2000, space, "-mct 0 -I")
        yield GDCM, partial(htj2k, uid.HTJ2KLossless, space, reversible=True, rgb=False)
    yield "dcmconv +te", partial(native, "YBR_FULL_422", 0)
    for process in ("+eb", "+ee"):
        for colour in ("+cr", "+cy +s4", "+cy +s2", "+cy +n2", "+cy +n1"):
            yield "dcmdjpeg", partial(by_dcmtk, f"dcmcjpeg {process} {colour}", "RGB", 0)
    for space in ("YBR_RCT", "RGB", "YBR_FULL"):
        yield GDCM, partial(by_openjpeg, uid.JPEG2000Lossless, space, "-mct 1")
    yield GDCM, partial(by_openjpeg, uid.JPEG2000, "YBR_ICT", "-mct 1 -I")
    yield GDCM, partial(htj2k, uid.HTJ2KLossless, "YBR_RCT", reversible=True)
    # Neither toolkit reads the rest, so they are compared with the picture itself.
    yield None, partial(htj2k, uid.HTJ2K, "YBR_ICT", reversible=False)
    for space in ("YBR_FULL", "YBR_FULL_422"):
        yield None, partial(by_openjpeg, uid.JPEG2000, space, "-mct 0", 2)


def name_of(make):
    return " ".join(map(str, [make.func.__name__, *make.args]))


@pytest.mark.parametrize(
    ("reader", "make"), [pytest.param(*row, id=name_of(row[1])) for row in table()]
)
def test_colours_are_those_of_other_readers(reader, make):
    Path("a").write_bytes(file := make())
    theirs = pydicom.dcmread(io.BytesIO(run_tool(reader, file))).pixel_array if reader else RGB
    theirs = theirs.astype(int)
    assert np.abs(theirs - RGB).mean() < 3
    # Lossy decoders round and interpolate in their own ways.
    tolerance = 2 if not reader else 1 if "+eb" in name_of(make) or "+ee" in name_of(make) else 0

    for options in ((), ("--transcode",)):
        run("encode", "a", "-f", "-o", f"{len(options)}.tsvq", *options)
        with tsvq_codec.open(f"{len(options)}.tsvq") as archive:
            assert np.abs(archive.pixels(archive.names[0]) - theirs).mean() <= tolerance
    if image_of(file).recoded:
        assert np.abs(uncompressed(file).pixel_array - theirs).mean() <= tolerance
    run("encode", "a", "--recompress", "--max-error", 6)
    run("decode", "a.tsvq", "-o", "back")
    if Path("back").read_bytes() != file:
        assert np.abs(pydicom.dcmread("back").pixel_array - theirs).mean() < 8


def with_marker(marker, stream):
    """A colour JPEG Lossless codestream that says of itself that it is RGB, or YCbCr."""
    stream = bytearray(stream)
    if marker == "JFIF":
        stream[2:2] = b"\xff\xe0\0\x10JFIF\0\1\1\0\0\1\0\1\0\0"
    else:
        frame, scan = stream.index(b"\xff\xc3"), stream.index(b"\xff\xda")
        stream[frame + 10 : frame + 19 : 3] = stream[scan + 5 : scan + 11 : 2] = b"RGB"
    return stream


@pytest.mark.parametrize("options", [(), ("--transcode",)])
@pytest.mark.parametrize("marker", ["JFIF", "RGB"])
@pytest.mark.parametrize("space", SAMPLES)
def test_the_header_gives_the_colours_of_lossless_jpeg_as_in_dcmtk(space, marker, options):
    stream = codestream(SAMPLES[space], 8, [Scan((0, 1, 2), 8, 0, 1, 0, Habits(), (TABLE,) * 3)])
    file = wrapped(header(space), uid.JPEGLosslessSV1, [with_marker(marker, stream)])
    Path("a").write_bytes(file)
    theirs = pydicom.dcmread(io.BytesIO(run_tool("dcmdjpeg", file))).pixel_array.astype(int)
    assert np.abs(theirs - RGB).mean() < 1

    run("encode", "a", *options)
    with tsvq_codec.open("a.tsvq") as archive:
        assert np.abs(archive.pixels("a") - theirs).mean() < 1
