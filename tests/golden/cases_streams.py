"""Golden cases for recipes: a folder for each encoder, with a file for each of its options."""

import numpy as np
from pydicom import uid

from tests.codestreams.made_up import TABLE, codestream
from tests.compressed_files import (
    by_openjpeg,
    by_pydicom_rle,
    file_bytes,
    picture,
    plain_dataset,
    run_tool,
    wrapped,
)
from tests.dicom_files import dataset
from tsvq_codec.codestreams import jpeg_ls
from tsvq_codec.codestreams.jpeg_lossless import Habits, Scan, Signed

SIZE = {"rows": 96, "columns": 160}


def by_tool(command, kind):
    return run_tool(command, file_bytes(plain_dataset(kind, **SIZE)))


def by_reference(pixels, syntax, *scans):
    values = np.atleast_3d(pixels.view(f"u{pixels.itemsize}"))
    stream = codestream(values, 8 * pixels.itemsize, scans)
    return wrapped(dataset(pixels, colour=values.shape[2] == 3), syntax, [stream])


def jpeg_lossless_files():
    for predictor in range(1, 8):
        yield by_tool(f"dcmcjpeg +el +sv {predictor}", "signed")
    yield by_tool("dcmcjpeg +el +sv 4 +pt 2 +fs 1", "12-bit")
    yield by_tool("dcmcjpeg", "colour")
    grey, byte = picture("16-bit", **SIZE), picture("8-bit", **SIZE)
    grey[0, 0] = byte[5, 80] = 0
    overflowing = Scan((0,), 16, 0, 6, 0, Habits(signed=Signed.WORDS), (TABLE,))
    yield by_reference(picture("signed", **SIZE), uid.JPEGLossless, overflowing)
    for pixels, habits in (
        (grey, Habits(padding_bit=0)),
        (grey, Habits(difference_bits=17, wide=True)),
        (byte, Habits(difference_bits=8)),
    ):
        scan = Scan((0,), 8 * pixels.itemsize, 0, 1, 7, habits, (TABLE,))
        yield by_reference(pixels, uid.JPEGLossless, scan)


def jpeg_ls_files():
    yield by_tool("dcmcjpls", "signed")
    yield by_tool("dcmcjpls +t1 5 +t2 11 +t3 40 +rs 31 +fs 1", "12-bit")
    for interleaving in ("+il", "+is", "+in"):
        yield by_tool(f"dcmcjpls +pc {interleaving}", "colour")
    scan = jpeg_ls.Scan((0,), 0, False, 5, 255, (3, 7, 21), 64)
    yield by_reference(picture("8-bit", **SIZE), uid.JPEGLSLossless, scan)


def jpeg_2000_files():
    yield by_openjpeg("signed", "-r 20,8,3,1", **SIZE)
    yield by_openjpeg("colour", "-p RPCL -c [64,32] -n 3", ".jp2", **SIZE)
    yield by_openjpeg("12-bit", "-t 64,37 -d 33,7 -T 2,5 -n 4 -b 32,16", **SIZE)
    for style in (1, 14, 49):
        yield by_openjpeg("16-bit", f"-M {style}", **SIZE)


def rle_files():
    yield by_tool("dcmcrle", "signed")
    yield by_tool("gdcmconv --rle", "colour")
    yield by_pydicom_rle(plain_dataset("8-bit", frames=2, **SIZE))


def files(scratch):
    for name, make in {
        "jpeg-lossless": jpeg_lossless_files,
        "jpeg-ls": jpeg_ls_files,
        "jpeg-2000": jpeg_2000_files,
        "rle": rle_files,
    }.items():
        folder = scratch / f"rebuilt-{name}"
        folder.mkdir()
        for number, file in enumerate(make()):
            (folder / f"{number:02}.dcm").write_bytes(file)
        yield folder.name, folder, {}
