"""Times 2x2 residual coding against OpenJPEG at the same rate, on one core.

    python benchmarks/blocks.py [TRAINING_FOLDER TEST_FOLDER]

Each series of the test folder gives its first slice and its first group.
"""

import math
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import imagecodecs
import numpy as np

import tsvq_codec
from tsvq_codec.formats.reading import find_series
from tsvq_codec.formats.series import load_group

RATE = 1.5


def seconds(job: Callable[[], object], rounds: int = 5) -> float:
    best = math.inf
    for _ in range(rounds):
        start = time.process_time()
        job()
        best = min(best, time.process_time() - start)
    return best


def openjpeg(stack: np.ndarray, level: int) -> list[bytes]:
    options = {"reversible": False, "codecformat": "j2k", "numthreads": 1}
    return [imagecodecs.jpeg2k_encode(image, level, **options) for image in stack]


def speed_ratios(pixels: np.ndarray, **options: object) -> tuple[float, float]:
    """OpenJPEG's time over tsvq's, to encode and to decode."""
    data = tsvq_codec.encode(pixels, threads=1, **options)
    stack = (pixels.astype(np.int32) - int(pixels.min())).astype(f"u{pixels.itemsize}")
    low, high = 2, 120
    while high - low > 1:  # the finest level that is no larger, since more bytes take longer
        level = (low + high) // 2
        fits = len(openjpeg(stack[:1], level)[0]) <= len(data) / len(stack)
        low, high = (level, high) if fits else (low, level)
    streams = openjpeg(stack, low)
    return (
        seconds(lambda: openjpeg(stack, low), 2)
        / seconds(lambda: tsvq_codec.encode(pixels, threads=1, **options)),
        seconds(lambda: [imagecodecs.jpeg2k_decode(stream, numthreads=1) for stream in streams])
        / seconds(lambda: tsvq_codec.decode(data, model=options["model"], threads=1)),
    )


def main() -> None:
    training, test = sys.argv[1:] or [Path(__file__).parents[1] / "sample_images/ct"] * 2
    start = time.process_time()
    model = tsvq_codec.train(training, rate=RATE, vectors="residuals", block=(2, 2), threads=1)
    print(f"training: {time.process_time() - start:.1f} s")
    rows: dict[str, list[tuple[float, float]]] = {}
    for series in find_series([test])[0]:
        group = load_group(series.groups[0])[:, 0]
        common = {"model": model, "padding": series.images[0].padding}
        for name, pixels in (("slice", group[:1]), ("group", group)):
            whole = 8 * len(tsvq_codec.encode(pixels, **common)) / pixels.size
            cases = {"entropy": {}, "raw": {"paths": "raw"}, "to a rate": {"rate": 0.8 * whole}}
            for case, options in cases.items():
                ratios = speed_ratios(pixels, **common, **options)
                rows.setdefault(f"{name}, {case}", []).append(ratios)
    for name, ratios in rows.items():
        encoding, decoding = map(geometric_mean, zip(*ratios, strict=True))
        print(f"{name:17} encode {encoding:.1f}x, decode {decoding:.1f}x OpenJPEG's speed")


if __name__ == "__main__":
    main()
