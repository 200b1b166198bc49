"""Times `encode`, with its verification, on files as archives hold them, against another checkout.

    python benchmarks/archives.py OTHER_CHECKOUT [WORD]

It needs ../shared. Everything runs on one thread, and times are the least CPU time of several
rounds, the decoder's process included. With a word, only the inputs that hold it are timed.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom import uid
from pydicom.encaps import encapsulate
from workbench import ROOT, TSVQ, best_of, scratch, write_series

ROUNDS = 3
STUDY_SLICES = 100
ARCHIVES = ROOT.parent / "shared/archives"
REAL = ("jpeg-2000", "rle", "jpeg-lossless", "jpeg-ls", "time-series", "other")
_JPEG_2000 = partial(imagecodecs.jpeg2k_encode, codecformat="J2K", numthreads=1)
# Studies that are made from CT slices: a syntax, an encoder (None for GDCM), and their length.
STUDIES: dict[str, tuple[str, Callable[[np.ndarray], bytes] | None, int]] = {
    "jpeg-2000 study": (uid.JPEG2000Lossless, partial(_JPEG_2000, reversible=True), STUDY_SLICES),
    "rle study": (uid.RLELossless, None, STUDY_SLICES),
    "jpeg-lossless study": (
        uid.JPEGLosslessSV1,
        lambda pixels: imagecodecs.jpeg8_encode(pixels.view("u2"), lossless=True, bitspersample=16),
        STUDY_SLICES,
    ),
    "lossy jpeg-2000 study": (uid.JPEG2000, partial(_JPEG_2000, reversible=False, level=80), 300),
    "htj2k study": (uid.HTJ2KLossless, partial(imagecodecs.htj2k_encode, reversible=True), 100),
}


def write_study(name: str) -> Path:
    syntax, encode, slices = STUDIES[name]
    write_series(name, slices)
    for path in Path(name).iterdir():
        data = pydicom.dcmread(path)
        if encode:
            data.PixelData = encapsulate([bytes(encode(data.pixel_array))])
            data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
            data.file_meta.TransferSyntaxUID = uid.UID(syntax)
        else:
            data.compress(syntax, encoding_plugin="gdcm")
        pydicom.dcmwrite(path, data, implicit_vr=False, little_endian=True)
    return Path(name)


def compare(name: str, folder: Path, other: Path) -> None:
    outputs = [Path("theirs.tsvq"), Path("ours.tsvq")]
    commands = [
        ("env", f"PYTHONPATH={checkout}", *TSVQ, "encode", folder, "-o", output, "-fq", "-T", 1)
        for checkout, output in zip((other, ROOT), outputs, strict=True)
    ]
    theirs, ours = (cost.cpu_seconds for cost in best_of(ROUNDS, *commands))
    megabytes = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6
    growth = outputs[1].stat().st_size / outputs[0].stat().st_size
    print(
        f"{name:22}{megabytes:6.1f} MB {megabytes / theirs:6.1f} -> {megabytes / ours:6.1f} MB/s"
        f" {theirs / ours:6.2f}x the speed {growth:7.3f}x the bytes",
        flush=True,
    )


def main(other: Path, word: str) -> None:
    with scratch():
        write_series("ct", STUDY_SLICES)
        if word in "uncompressed study":
            compare("uncompressed study", Path("ct"), other)
        for name in (*REAL, *STUDIES):
            if word in name:
                compare(name, write_study(name) if name in STUDIES else ARCHIVES / name, other)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), "".join(sys.argv[2:]))
