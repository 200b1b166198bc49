"""Sets the tree codec against OpenJPEG at equal error, on one core: bytes and speed.

    python benchmarks/tree.py [TRAINING_FOLDER_OR_MODEL TEST_FOLDER]

Each series of the test folder gives its first slice and its first group, at three rates.
"""

import math
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean

import imagecodecs
import numpy as np

import tsvq_codec
from tsvq_codec.formats.reading import find_series
from tsvq_codec.formats.series import load_group

RATES = 0.6, 1.2, 2.0


def best_seconds(*jobs: Callable[[], object]) -> list[float]:
    """They run in turn, so that drift hits all alike."""
    best = [math.inf] * len(jobs)
    for _ in range(3):
        for number, job in enumerate(jobs):
            start = time.process_time()
            job()
            best[number] = min(best[number], time.process_time() - start)
    return best


def openjpeg(stack: np.ndarray, psnr: int) -> list[bytes]:
    options = {"reversible": False, "codecformat": "j2k", "numthreads": 1}
    return [imagecodecs.jpeg2k_encode(image, psnr, **options) for image in stack]


def from_openjpeg(streams: list[bytes]) -> np.ndarray:
    return np.array([imagecodecs.jpeg2k_decode(stream, numthreads=1) for stream in streams])


def log_error(original: np.ndarray, decoded: np.ndarray) -> float:
    return math.log(np.square(original - decoded.astype(float)).mean() + 1e-3)


def compare(pixels: np.ndarray, model: tsvq_codec.Model, **options: object) -> list[float]:
    """Our bytes over OpenJPEG's, and its times over ours to encode and to decode."""

    def encode() -> bytes:
        return tsvq_codec.encode(pixels, model=model, threads=1, **options)

    def decode() -> np.ndarray:
        return tsvq_codec.decode(data, model=model, threads=1)

    data = encode()
    error = log_error(pixels, decode())
    stack = (pixels.astype(np.int32) - int(pixels.min())).astype(f"u{pixels.itemsize}")
    psnr = round(10 * math.log10(np.iinfo(stack.dtype).max ** 2 / math.exp(error)))
    codings = [openjpeg(stack, psnr + change) for change in (2, 0, -2)]
    errors = [log_error(stack, from_openjpeg(streams)) for streams in codings]
    size = np.exp(np.interp(error, errors, [math.log(sum(map(len, each))) for each in codings]))
    ours, theirs = best_seconds(encode, lambda: openjpeg(stack, psnr))
    ours_back, theirs_back = best_seconds(decode, lambda: from_openjpeg(codings[1]))
    return [len(data) / size, theirs / ours, theirs_back / ours_back]


def main() -> None:
    training, test = sys.argv[1:] or [Path(__file__).parents[1] / "sample_images/ct"] * 2
    if Path(training).is_file():
        model = tsvq_codec.Model.load(training)
    else:
        start = time.process_time()
        model = tsvq_codec.train(training, threads=1)
        print(f"training: {time.process_time() - start:.1f} s, {len(model.data):,} bytes")
    rows = defaultdict(list)
    for series in find_series([test])[0]:
        group, padding = load_group(series.groups[0])[:, 0], series.images[0].padding
        cases = {"slice": group[:1], "series": group} if len(group) > 1 else {"slice": group}
        for name, pixels in cases.items():
            for rate in RATES:
                rows[name, rate].append(compare(pixels, model, rate=rate, padding=padding))
    for (name, rate), figures in sorted(rows.items()):
        size, encoding, decoding = map(geometric_mean, zip(*figures, strict=True))
        print(
            f"{name:6} at {rate} bpp: {size:.3f} of OpenJPEG's bytes;"
            f" encode {encoding:.1f}x, decode {decoding:.1f}x its speed"
        )


if __name__ == "__main__":
    main()
