"""Sizes and speeds of lossless and bounded coding, against JPEG-LS, and on two threads.

    python benchmarks/exact.py [FOLDER]

Each series of the folder gives its first group. Times are wall-clock, in ns a sample.
"""

import sys
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

import tsvq_codec
from tsvq_codec.formats.reading import find_series
from tsvq_codec.formats.series import load_group


def seconds(job: Callable[[], object]) -> float:
    return min(timeit.repeat(job, number=1, repeat=4))


def jpeg_ls(planes: np.ndarray, bound: int) -> list[bytes]:
    return [imagecodecs.jpegls_encode(plane, bound, out=3 * plane.size + 999) for plane in planes]


def measure(pixels: np.ndarray, padding: tuple[int, int] | None) -> list[float]:
    planes = pixels.reshape(-1, *pixels.shape[2:]).astype(np.int32)
    planes = (planes - min(planes.min(), 0)).astype(f"u{pixels.itemsize}")
    encode = partial(tsvq_codec.encode, pixels, padding=padding, channel_axis=1)
    sizes = [len(encode(max_error=n)) / sum(map(len, jpeg_ls(planes, n))) for n in (0, 2)]
    streams = jpeg_ls(planes, 0)
    times, gains = [], []
    for job, peer in (
        (encode, partial(jpeg_ls, planes, 0)),
        (
            partial(tsvq_codec.decode, encode()),
            lambda: list(map(imagecodecs.jpegls_decode, streams)),
        ),
    ):
        one, two = (seconds(partial(job, threads=threads)) for threads in (1, 2))
        times += [one * 1e9 / pixels.size, seconds(peer) * 1e9 / pixels.size]
        gains.append(one / two)
    return sizes + times + gains


def main() -> None:
    folders = sys.argv[1:] or [Path(__file__).parents[1] / "sample_images"]
    columns = "lossless", "bound 2", "encode", "CharLS", "decode", "CharLS", "2 enc", "2 dec"
    print(" " * 20, *(f"{name:>8}" for name in columns))
    rows = []
    for series in find_series(folders)[0]:
        pixels = load_group(series.groups[0])
        rows.append(measure(pixels, series.images[0].padding))
        print(f"{'x'.join(map(str, pixels.shape)):20}", *(f"{n:8.3g}" for n in rows[-1]))
    print(f"{'geometric mean':20}", *(f"{n:8.3g}" for n in np.exp(np.log(rows).mean(axis=0))))


if __name__ == "__main__":
    main()
