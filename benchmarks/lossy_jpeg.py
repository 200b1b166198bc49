"""Lossy JPEG against Lepton, and a slide of very many tiles.

    python benchmarks/lossy_jpeg.py peer FILE...
    python benchmarks/lossy_jpeg.py slide

`peer` needs lepton-jpeg-python, and takes DICOM files of 8 bits. It times whole files for tsvq,
without verification, and their frames for Lepton: the least CPU time of three, on one thread.
"""

import sys
import time
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import tifffile
from pydicom.encaps import generate_frames
from workbench import TSVQ, large_picture, run, scratch

import tsvq_codec

SETTINGS = [{"effort": "fast"}, {}, {"effort": "best"}, {"group": 16}]
TILE = 32


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, timer=time.process_time, number=1, repeat=3))


def against_lepton(path: Path) -> None:
    import lepton_jpeg_python as lepton

    dataset = pydicom.dcmread(path)
    count = int(dataset.get("NumberOfFrames", 1))
    frames = list(generate_frames(dataset.PixelData, number_of_frames=count))
    coded = [lepton.compress_bytes(frame) for frame in frames]
    encoding = seconds(lambda: [lepton.compress_bytes(frame) for frame in frames])
    decoding = seconds(lambda: [lepton.decompress_bytes(each) for each in coded])
    print(f"{path.name}: Lepton {sum(map(len, coded)) / sum(map(len, frames)):.3f} of the frames")
    common = {"threads": 1, "force": True}
    for settings in SETTINGS:
        encode = partial(tsvq_codec.encode_file, path, "a.tsvq", verify=False, **common, **settings)
        decode = partial(tsvq_codec.decode_file, "a.tsvq", "restored", **common)
        speeds = encoding / seconds(encode), decoding / seconds(decode)
        assert Path("restored").read_bytes() == path.read_bytes()
        share = Path("a.tsvq").stat().st_size / path.stat().st_size
        print(f"  {settings!s:20} {share:.3f} of the file; speed {speeds[0]:.2f}, {speeds[1]:.2f}")


def tiles(count: int) -> Iterator[bytes]:
    picture = large_picture()
    picture = ((picture - picture.min()) * (255 / np.ptp(picture))).astype(np.uint8)
    corners = np.random.default_rng(0).integers(np.subtract(picture.shape, TILE), size=(count, 2))
    for top, left in corners:
        yield imagecodecs.jpeg8_encode(picture[top : top + TILE, left : left + TILE], level=90)


def slide() -> None:
    for count in (25_000, 100_000):
        form = {"shape": (count // 250 * TILE, 250 * TILE), "dtype": "u1", "tile": (TILE, TILE)}
        tifffile.imwrite("slide.tif", tiles(count), compression="jpeg", bigtiff=True, **form)
        print(f"{count} tiles, {Path('slide.tif').stat().st_size} bytes")
        print("  encode", run(*TSVQ, "encode", "slide.tif", "-o", "a.tsvq", "--force"))
        print("  decode", run(*TSVQ, "decode", "a.tsvq", "-o", "restored", "--force"))
        assert Path("restored").read_bytes() == Path("slide.tif").read_bytes()


if __name__ == "__main__":
    paths = [Path(name).resolve() for name in sys.argv[2:]]
    with scratch():
        if sys.argv[1] == "slide":
            slide()
        for each in paths:
            against_lepton(each)
