"""What a second thread gains on a series, on a single group of slices, and on one large picture."""

import time
from functools import partial

import numpy as np
from workbench import ct_slices, large_picture, moving_slices

import tsvq_codec


def gain(job: partial[object]) -> float:
    best = {1: np.inf, 2: np.inf}
    for threads in [1, 2] * 25:
        start = time.perf_counter()
        job(threads=threads)
        best[threads] = min(best[threads], time.perf_counter() - start)
    return best[1] / best[2]


def main() -> None:
    series = np.array(list(moving_slices(ct_slices()[1], 64)))
    inputs = {"64 slices": series, "12 slices": series[:12], "large picture": large_picture()}
    for name, pixels in inputs.items():
        for target in ({"ratio": 12}, {"max_error": 0}):
            encode = partial(tsvq_codec.encode, pixels, **target)
            decode = partial(tsvq_codec.decode, encode())
            print(f"{name:14} {target!s:17} encode {gain(encode):.2f}x, decode {gain(decode):.2f}x")


if __name__ == "__main__":
    main()
