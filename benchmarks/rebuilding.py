"""The rebuilding encoders against the libraries', and a JPEG Lossless folder against a plain one.

    python benchmarks/rebuilding.py [encoders] [folder]

Everything runs on one thread. Times are the best of several, in ns a pixel. The libraries do a
little more than rebuilding has to: libjpeg-turbo makes a first pass for its Huffman table, and
OpenJPEG writes packet headers.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
from pydicom.encaps import encapsulate
from workbench import TSVQ, best_of, ct_slices, large_picture, scratch, write_series

from tsvq_codec.codestreams.parsing import jpeg_2000, jpeg_lossless, jpeg_ls
from tsvq_codec.codestreams.recipe import Encoder, make_recipe, rebuild

FOLDER_SLICES = 300
ROUNDS = 5


def jpeg_lossless_stream(pixels: np.ndarray) -> bytes:
    return imagecodecs.jpeg8_encode(pixels, lossless=True, predictor=1, bitspersample=16)


PEERS = {
    Encoder.JPEG_LOSSLESS: ("libjpeg-turbo", jpeg_lossless_stream),
    Encoder.JPEG_LS: ("CharLS", imagecodecs.jpegls_encode),
    Encoder.JPEG_2000: (
        "OpenJPEG",
        partial(imagecodecs.jpeg2k_encode, codecformat="J2K", reversible=True, numthreads=1),
    ),
}


def parameters(encoder: Encoder, stream: bytes, shape: tuple[int, ...]) -> bytes:
    if encoder == Encoder.JPEG_2000:
        return jpeg_2000.encoder_parameters(jpeg_2000.read_headers(stream))
    parser = jpeg_ls if encoder == Encoder.JPEG_LS else jpeg_lossless
    return parser.parse(stream, shape).parameters


def best_seconds(*jobs: Callable[[], object]) -> np.ndarray:
    """The jobs run in turn, so that drift hits all alike."""
    return np.min([[timeit.timeit(job, number=1) for job in jobs] for _ in range(ROUNDS)], axis=0)


def encoders() -> None:
    ct = ct_slices()[1][0]
    pictures = {"CT": ct - ct.min(), "X-ray": large_picture()[512:1536, 512:1536]}
    for encoder, (peer, encode) in PEERS.items():
        for name, picture in pictures.items():
            pixels = np.ascontiguousarray(picture, np.uint16)
            stream, samples = encode(pixels), pixels[..., None]
            found = parameters(encoder, stream, samples.shape)
            recipe, _ = make_recipe([stream], samples, encoder, 16, found)
            assert rebuild(recipe, samples)[8:] == stream
            ours, theirs = best_seconds(partial(rebuild, recipe, samples), partial(encode, pixels))
            print(
                f"{encoder.name:14}{name:6} {ours * 1e9 / pixels.size:6.2f}  {peer:14}"
                f"{theirs * 1e9 / pixels.size:6.2f}  {theirs / ours:5.2f} times as fast"
            )


def folder() -> None:
    with scratch():
        write_series("plain", FOLDER_SLICES)
        Path("packed").mkdir()
        for path in Path("plain").iterdir():
            data = pydicom.dcmread(path)
            data.PixelData = encapsulate([jpeg_lossless_stream(data.pixel_array.view(np.uint16))])
            data["PixelData"].VR, data["PixelData"].is_undefined_length = "OB", True
            data.file_meta.TransferSyntaxUID = pydicom.uid.JPEGLosslessSV1
            pydicom.dcmwrite(Path("packed", path.name), data, implicit_vr=False, little_endian=True)
        names = ("plain", "packed")
        jobs = [(*TSVQ, "encode", name, "-o", f"{name}.tsvq", "-fq", "-T", 1) for name in names]
        costs = best_of(3, *jobs)
        for name, cost in zip(names, costs, strict=True):
            print(f"{FOLDER_SLICES} slices, {name:7}{cost} {Path(f'{name}.tsvq').stat().st_size:,}")
        wall, cpu, _ = np.divide(costs[1], costs[0])
        print(f"JPEG Lossless takes {wall:.2f} times as long, and {cpu:.2f} times the CPU time")


if __name__ == "__main__":
    for part in (encoders, folder):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
