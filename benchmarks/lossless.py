"""Sizes and speeds of the three lossless efforts, beside the standard lossless codecs.

    python benchmarks/lossless.py [FOLDER]

Each series of the folder gives its first group, and figures are geometric means over those. Sizes
are over JPEG-LS's. Speeds are wall-clock, in Mpixel/s on one thread, and then the gain of two.
"""

import math
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import numpy as np

import tsvq_codec
from tsvq_codec.formats.reading import find_series, training_groups

Job = Callable[[], object]

EFFORTS = "fast", "default", "best"
PEERS = {
    "CharLS": (
        lambda plane, bound=0: imagecodecs.jpegls_encode(plane, bound, out=3 * plane.size + 999),
        imagecodecs.jpegls_decode,
    ),
    "OpenJPH": (partial(imagecodecs.htj2k_encode, reversible=True), imagecodecs.htj2k_decode),
    "OpenJPEG": (
        partial(imagecodecs.jpeg2k_encode, reversible=True, codecformat="j2k", numthreads=1),
        partial(imagecodecs.jpeg2k_decode, numthreads=1),
    ),
}
COLUMNS = "lossless", "bound 2", "encode", "decode", "2 encode", "2 decode"
ROUNDS = 3


def best_seconds(jobs: dict[str, list[Job]]) -> dict[str, np.ndarray]:
    """The jobs run in turn, so that drift hits all alike."""
    best = {name: np.full(len(own), math.inf) for name, own in jobs.items()}
    for _ in range(ROUNDS):
        for name, own in jobs.items():
            for index, job in enumerate(own):
                start = time.perf_counter()
                job()
                best[name][index] = min(best[name][index], time.perf_counter() - start)
    return best


def each(function: Callable[..., object], items: list) -> list:
    return [function(item) for item in items]


def measure(pixels: np.ndarray, padding: tuple[int, int] | None) -> dict[str, list[float]]:
    """A row of COLUMNS for each codec. What a peer does not have is not a number."""
    signed = pixels.reshape(-1, *pixels.shape[2:]).astype(np.int32)
    planes = list((signed - min(signed.min(), 0)).astype(f"u{pixels.itemsize}"))
    jpeg_ls = [sum(len(PEERS["CharLS"][0](plane, bound)) for plane in planes) for bound in (0, 2)]
    sizes, jobs = {}, {}
    for effort in EFFORTS:
        encode = partial(tsvq_codec.encode, pixels, padding=padding, channel_axis=1, effort=effort)
        data = encode()
        sizes[effort] = len(data), len(encode(max_error=2))
        both = encode, partial(tsvq_codec.decode, data)
        jobs[effort] = [partial(job, threads=threads) for threads in (1, 2) for job in both]
    for name, (encode_plane, decode_plane) in PEERS.items():
        streams = each(encode_plane, planes)
        sizes[name] = sum(map(len, streams)), jpeg_ls[1] if name == "CharLS" else math.nan
        jobs[name] = [partial(each, encode_plane, planes), partial(each, decode_plane, streams)]

    rows = {}
    for name, seconds in best_seconds(jobs).items():
        gains = seconds[:2] / seconds[2:] if name in EFFORTS else [math.nan] * 2
        rows[name] = [*np.divide(sizes[name], jpeg_ls), *(pixels.size / 1e6 / seconds[:2]), *gains]
    return rows


def main() -> None:
    folders = sys.argv[1:] or [Path(__file__).parents[1] / "sample_images"]
    groups = [training_groups(series)[0] for series in find_series(folders)[0]]
    tables = [measure(group.load(), group.padding) for group in groups]
    print(" " * 10, *(f"{name:>9}" for name in COLUMNS))
    for name in tables[0]:
        means = np.exp(np.log([table[name] for table in tables]).mean(axis=0))
        print(f"{name:10}", *(" " * 9 if math.isnan(n) else f"{n:9.3g}" for n in means))


if __name__ == "__main__":
    main()
