"""Compressed DICOM files, written by other people's encoders, and a way to take them apart."""

import io
import shutil
import subprocess
import sys
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.filewriter import correct_ambiguous_vr

from tests.dicom_files import dataset
from tests.pictures import outside_circle, scan
from tsvq_codec.formats.dicom.rebuilding import frame_bounds, split_frame
from tsvq_codec.formats.identify import identify
from tsvq_codec.storage.source import Source

PACKAGES = {"dcm": "dcmtk", "gdc": "libgdcm-tools", "opj": "libopenjp2-tools"}


def picture(kind, rows=45, columns=150, frames=1):
    """Noise, flat areas and sharp edges, with an axis of frames if there are several."""
    pixels = scan((frames, 3 if kind == "colour" else 1, rows, columns), noise=4).astype(int)
    pixels[..., outside_circle(rows, columns) & (np.arange(columns) < columns * 0.6)] = 700
    pixels = np.ascontiguousarray(pixels.transpose(0, 2, 3, 1).squeeze())
    if kind in ("colour", "8-bit"):
        return (pixels // 3 - 200).clip(0, 255).astype(np.uint8)
    if kind == "signed":
        return np.where(pixels == 700, -2000, pixels - 1024).astype(np.int16)
    return (pixels * {"12-bit": 3, "16-bit": 47}[kind]).astype(np.uint16)


def plain_dataset(kind, **size):
    bits = {"BitsStored": 12} if kind == "12-bit" else {}
    return dataset(picture(kind, **size), colour=kind == "colour", **bits)


def file_bytes(data):
    buffer = io.BytesIO()
    pydicom.dcmwrite(
        buffer, correct_ambiguous_vr(data, is_little_endian=True), enforce_file_format=True
    )
    return buffer.getvalue()


def wrapped(data, syntax, streams, **fragmenting):
    """The bytes of the file `data`, with these codestreams for its pixels."""
    data.file_meta.TransferSyntaxUID = syntax
    data.PixelData = encapsulate(list(map(bytes, streams)), **fragmenting)
    data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
    return file_bytes(data)


def by_imagecodecs(syntax, pixels, colour=False, fragments=1, attributes=None, **options):
    """`pixels` have an axis of frames if there are several."""
    frames = pixels.reshape(-1, *pixels.shape[-3 if colour else -2 :])
    unsigned = frames.view(f"u{frames.itemsize}")
    if syntax in (uid.JPEGLossless, uid.JPEGLosslessSV1):
        options = {"lossless": True, "bitspersample": 8 * frames.itemsize, **options}
        if colour:
            options |= {"colorspace": "RGB", "outcolorspace": "RGB"}
        streams = [imagecodecs.jpeg8_encode(frame, **options) for frame in unsigned]
    elif syntax in (uid.JPEGLSLossless, uid.JPEGLSNearLossless):
        streams = [imagecodecs.jpegls_encode(frame, **options) for frame in unsigned]
    else:
        options = {"codecformat": "J2K", "reversible": True, **options}
        streams = [imagecodecs.jpeg2k_encode(frame, **options) for frame in frames]
    data = dataset(pixels, colour, **(attributes or {}))
    return wrapped(data, syntax, streams, fragments_per_frame=fragments, has_bot=fragments == 1)


def by_pydicom_rle(data):
    data.compress(uid.RLELossless, encoding_plugin="pydicom", generate_instance_uid=False)
    return file_bytes(data)


def run_tool(command, source, suffixes=(".dcm", ".dcm")):
    """What a program writes for the bytes `source`. The test is skipped if it is missing."""
    name, *options = command.split()
    # The GDCM in Python's environment comes first, since Debian's is too old for HTJ2K.
    program = shutil.which(name, path=Path(sys.executable).parent) or shutil.which(name)
    if not program:
        pytest.skip(f"{name} is missing: install the Debian package {PACKAGES[name[:3]]}")
    with TemporaryDirectory() as folder:
        given, made = Path(folder, f"in{suffixes[0]}"), Path(folder, f"out{suffixes[1]}")
        given.write_bytes(source)
        files = ["-i", given, "-o", made] if name.startswith("opj") else [given, made]
        subprocess.run([program, *options, *files], check=True, capture_output=True)
        return made.read_bytes()


def by_openjpeg(kind, options, suffix=".j2k", **size):
    data, pixels = plain_dataset(kind, **size), picture(kind, **size)
    sign = "s" if kind == "signed" else "u"
    form = f"{data.Columns},{data.Rows},{data.SamplesPerPixel},{data.BitsStored},{sign}"
    planes = np.moveaxis(pixels, -1, 0) if kind == "colour" else pixels
    stream = run_tool(f"opj_compress -F {form} {options}", planes.tobytes(), (".rawl", suffix))
    return wrapped(data, uid.JPEG2000Lossless, [stream])


def image_of(file):
    return identify(Source.of_bytes(file)).image


def frames_of(file):
    """Each frame's stored bytes, samples and recipe."""
    image = image_of(file)
    assert image.rebuildable
    (_, channels, rows, columns), bounds = image.shape, frame_bounds(image)
    for start, end in pairwise(bounds):
        samples, recipe = split_frame(image, file[start:end])
        array = np.frombuffer(samples, image.dtype).reshape(rows, columns, channels)
        yield file[start:end], array, recipe
